"""Turns Python values into a kernel's arguments, or says why that is not safe."""

import math
import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from cudamem.runtime.pointers import address_of, gpu_interface, where
from cudamem.runtime.signature import Parameter


@cache
def _integers(dtype: np.dtype) -> range:
    return range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1) if dtype.kind in "iu" else range(0)


def checked_number(value: Any, dtype: np.dtype) -> Any:
    if type(value) is int and value in _integers(dtype):
        return value
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, bool | np.bool_):
        return bool(value)
    wanted: Any = {"f": numbers.Real, "b": bool}.get(dtype.kind, numbers.Integral)
    if not isinstance(value, wanted):
        on_gpu = hasattr(value, "__cuda_array_interface__")
        advice = " on the GPU. For its one value, pass .item()" if on_gpu else ""
        raise TypeError(f"got {type(value).__name__}{advice}")
    number: Any = float(value) if dtype.kind == "f" else int(value)
    if dtype.kind == "f":
        fits = not float(np.finfo(dtype).max) < abs(number) < np.inf
    else:
        fits = number in _integers(dtype)
    if not fits:
        raise ValueError(f"{value} is out of its range")
    return number


def by_value(parameter: Parameter, value: Any) -> np.ndarray:
    if parameter.kind == "V":
        is_one = isinstance(value, np.generic | np.ndarray) and value.size == 1
        if not (is_one and _holds(parameter, value.dtype)):
            raise TypeError(
                "pass one NumPy record of that size, with aligned fields in native byte order"
            )
        return np.array(value)
    values = [value] if parameter.components == 1 else list(np.ravel(np.array(value, object)))
    if len(values) != parameter.components:
        raise TypeError(f"got {len(values)} values")
    return np.array([checked_number(each, parameter.dtype) for each in values], parameter.dtype)


def _is_like_c(dtype: np.dtype, offset: int = 0) -> bool:
    """Whether a C compiler could have made this layout. A struct's members are not known."""
    dtype = dtype.base
    if dtype.fields:
        return all(_is_like_c(field[0], offset + field[1]) for field in dtype.fields.values())
    return dtype.isnative and not dtype.hasobject and offset % dtype.alignment == 0


def is_packed(shape: tuple[int, ...], strides: tuple[int, ...] | None, itemsize: int) -> bool:
    return (
        strides is None
        or 0 in shape
        or all(
            size == 1 or stride == itemsize * math.prod(shape[axis + 1 :])
            for axis, (size, stride) in enumerate(zip(shape, strides, strict=True))
        )
    )


def _holds(parameter: Parameter, dtype: np.dtype) -> bool:
    match parameter.kind:
        case "v":
            return True
        case "V":
            return dtype.kind in "Vc" and dtype.itemsize == parameter.size and _is_like_c(dtype)
        case "c":  # Plain char is signed on x86 and unsigned on Arm.
            return dtype.kind in "iu" and dtype.itemsize == 1
        case _:
            return dtype == parameter.dtype


def dtype_of(array: Any, interface: dict[str, Any]) -> np.dtype:
    """An interface's own description loses a record's fields."""
    dtype = getattr(array, "dtype", None)
    return dtype if isinstance(dtype, np.dtype) else np.dtype(interface["typestr"])


def check_layout(parameter: Parameter, array: Any, interface: dict[str, Any]) -> None:
    dtype = dtype_of(array, interface)
    if not _holds(parameter, dtype):
        raise TypeError(
            f"got an array of {dtype}. Convert its values with .astype(), "
            "or reinterpret its bytes with .view()"
        )
    if not is_packed(interface["shape"], interface.get("strides"), dtype.itemsize):
        raise ValueError(
            "got a strided or transposed array, which the kernel would read as if it were "
            "packed in C order. Pass ascontiguousarray() of it"
        )
    if interface["data"][1] and not parameter.is_const:
        raise ValueError("got a read-only array, and the parameter is not const")


def _by_address(parameter: Parameter, value: Any, device: int | None) -> int:
    if value is None:
        return 0
    on_host = isinstance(value, np.ndarray)
    # An interface is built anew each time that it is asked for, so ask once.
    if interface := value.__array_interface__ if on_host else gpu_interface(value):
        check_layout(parameter, value, interface)
        if 0 in interface["shape"]:
            return 0
    address = int(interface["data"][0]) if interface else address_of(value)
    if address % parameter.alignment:
        raise ValueError(f"address {address:#x} is not a multiple of {parameter.alignment}")
    location = where(address)
    if location.device_address is None:
        if not on_host:
            raise TypeError(
                f"{address:#x} is not an address in memory that CUDA allocated or registered"
            )
        raise TypeError(
            "got an array in pageable host memory. Copy it with cudamem.upload(), "
            "or allocate it with cudamem.pinned_empty()"
        )
    if on_host and address + value.nbytes > location.allocation.stop:
        raise ValueError("only part of this host array is pinned")
    if location.kind == "device" and location.device != device:
        raise ValueError(f"its memory is on GPU {location.device}, and GPU {device} is current")
    return location.device_address


def check_count(name: str, parameters: tuple[Parameter, ...], args: Any) -> None:
    if not isinstance(args, tuple | list):
        raise TypeError(f"{name}: args must be a tuple, not {type(args).__name__}")
    if len(args) != len(parameters):
        expected = ", ".join(map(str, parameters))
        raise TypeError(
            f"{name} takes {len(parameters)} arguments ({expected}), but got {len(args)}"
        )


@contextmanager
def naming_argument(name: str, index: int, parameter: Parameter) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, OverflowError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name}, argument {index + 1} ({parameter}): {error}.") from None


def pack_arguments(
    name: str, parameters: tuple[Parameter, ...], args: Any, device: int | None = None
) -> list[np.ndarray]:
    """Return one small array for each argument, holding the bytes that the kernel receives."""
    check_count(name, parameters, args)
    packed = []
    for index, (parameter, value) in enumerate(zip(parameters, args, strict=True)):
        with naming_argument(name, index, parameter):
            if parameter.is_pointer:
                packed.append(np.array(_by_address(parameter, value, device), np.uint64))
            else:
                packed.append(by_value(parameter, value))
    return packed
