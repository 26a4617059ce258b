"""What CUDA knows about an address."""

import operator
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np

from cudamem.runtime.api import driver
from cudamem.runtime.installation import require_gpu

Kind = Literal["pageable", "pinned", "device", "managed"]
_KIND_OF_MEMORY_TYPE: dict[int, Kind] = {0: "pageable", 1: "pinned", 2: "device"}


@dataclass(frozen=True)
class Location:
    """Where an address points.

    Attributes:
        kind: "pageable", "pinned", "device" or "managed".
        address: the address that was asked about.
        device: the GPU that allocated or registered it; None for pageable memory.
        device_address: the same byte's address in a kernel; None where CUDA has not mapped it.
        allocation: the addresses of the whole allocation; empty for pageable memory.
    """

    kind: Kind
    address: int
    device: int | None
    device_address: int | None
    allocation: range


@cache
def _attributes() -> list[Any]:
    require_gpu()
    names = (
        "MEMORY_TYPE",
        "IS_MANAGED",
        "DEVICE_ORDINAL",
        "DEVICE_POINTER",
        "RANGE_START_ADDR",
        "RANGE_SIZE",
    )
    return [getattr(driver.CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{name}") for name in names]


def gpu_interface(thing: Any) -> dict[str, Any] | None:
    """Its CUDA array interface, if it has one. CuPy's own fails for records with a union."""
    if type(thing).__module__.startswith("cupy") and getattr(thing, "dtype", np.dtype("u1")).names:
        layout = {"shape": thing.shape, "strides": thing.strides, "typestr": thing.dtype.str}
        return {"version": 2, "data": (thing.data.ptr, False), **layout}
    return getattr(thing, "__cuda_array_interface__", None)


def address_of(thing: Any) -> int:
    if isinstance(thing, np.ndarray):
        return int(thing.ctypes.data)
    if interface := gpu_interface(thing):
        return int(interface["data"][0])
    if type(thing).__name__ == "CUdeviceptr":
        return int(thing)
    try:
        address = operator.index(thing)
    except TypeError:
        raise TypeError(f"expected an array or an address, not {type(thing).__name__}") from None
    if not 0 <= address < 1 << 64:
        raise ValueError(f"{address} is not a 64-bit address")
    return address


def where(array_or_pointer: Any) -> Location:
    """Say which kind of memory holds an array's first element, or the byte at an address."""
    address = address_of(array_or_pointer)
    attributes = _attributes()
    answers = driver.cuPointerGetAttributes(len(attributes), attributes, address)
    memory_type, managed, device, device_address, start, size = map(int, answers)
    kind = "managed" if managed else _KIND_OF_MEMORY_TYPE[memory_type]
    if kind == "pageable":
        return Location(kind, address, None, None, range(0))
    if device_address:
        # The range is given in device addresses, which registered memory need not share.
        start += address - device_address
    return Location(kind, address, device, device_address or None, range(start, start + size))
