"""Which dtypes and shapes a GPU array can have."""

import operator
from functools import lru_cache
from typing import Any

import numpy as np


def checked_shape(shape: Any, name: str = "shape") -> tuple[int, ...]:
    try:
        sizes = tuple(operator.index(size) for size in (shape if np.iterable(shape) else [shape]))
    except TypeError:
        raise TypeError(f"{name} must be an integer or a sequence of them, not {shape!r}") from None
    if any(size < 0 for size in sizes):
        raise ValueError(f"{name} {sizes} has a negative size")
    return sizes


def native_layout(shape: Any, dtype: Any, name: str = "shape") -> tuple[tuple[int, ...], np.dtype]:
    """The shape and dtype of an array that both sides will read as it lies."""
    dtype = np.dtype(dtype)
    if device_dtype(dtype.base) != dtype.base:
        raise TypeError(f"dtype {dtype} is not in the GPU's byte order")
    return checked_shape(shape, name) + dtype.shape, dtype.base


@lru_cache(maxsize=256)
def device_dtype(dtype: np.dtype) -> np.dtype:
    """Return `dtype` in the GPU's byte order, or raise TypeError if it has no place on a GPU."""
    if dtype.hasobject or dtype.kind in "SUT":
        what = "Python objects" if dtype.hasobject and dtype.kind != "T" else "strings"
        raise TypeError(
            f"dtype {dtype} holds {what}, which a GPU array cannot. Encode them as numbers first."
        )
    if dtype.kind in "mM":
        raise TypeError(f"a GPU array cannot hold dtype {dtype}. Use .view('int64') for the ticks.")
    if dtype.char in "gG":
        raise TypeError(
            f"a GPU has no long double ({dtype}). Convert to float64 or complex128 first."
        )
    # A record calls itself native even when a field of it is an array in the other byte order.
    return dtype.newbyteorder("=") if dtype.names or not dtype.isnative else dtype


def is_plain(array: np.ndarray) -> bool:
    """Whether the array's bytes, as they lie, are what the GPU's copy of it holds."""
    return array.flags.c_contiguous and device_dtype(array.dtype) == array.dtype
