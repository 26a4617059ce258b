"""Checks the rows that are to be appended to an array."""

from typing import Any

import numpy as np

from cudamem.runtime.installation import require_gpu
from cudamem.runtime.pointers import gpu_interface


def _from_list(given: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Python's numbers have no width of their own, so it is their values that must fit."""
    if dtype.kind in "iu" and given.dtype.kind in "iu":
        limits = np.iinfo(dtype)
        for value in (int(given.min()), int(given.max())):
            if not limits.min <= value <= limits.max:
                raise OverflowError(f"{value} does not fit in {dtype}")
        return given.astype(dtype)
    if dtype.kind not in "fc" or not np.can_cast(given.dtype, dtype, "same_kind"):
        return given
    with np.errstate(over="ignore"):
        converted = given.astype(dtype)
    if (lost := np.isfinite(given) & ~np.isfinite(converted)).any():
        raise OverflowError(f"{given[lost][0]} does not fit in {dtype}")
    return converted


def checked_rows(rows: Any, row_shape: tuple[int, ...], dtype: np.dtype) -> Any:
    """`rows` as a C-contiguous NumPy or CuPy array of `dtype`."""
    is_list = isinstance(rows, list | tuple)
    if any(isinstance(each, np.ma.MaskedArray) for each in (rows if is_list else [rows])):
        raise TypeError("a masked array would lose its mask. Append its .filled() values.")
    library = require_gpu() if gpu_interface(rows) else np
    given = rows if type(rows) is library.ndarray else library.asarray(rows)
    if given.ndim == 0 or given.shape[1:] != row_shape:
        wanted = ", ".join(map(str, ("n", *row_shape)))
        hint = " For one row, pass [row] or row[None]." if given.shape == row_shape else ""
        raise ValueError(f"rows must have the shape ({wanted}), not {given.shape}.{hint}")
    if given.dtype == dtype and given.flags.c_contiguous:
        return given
    if given.size:
        given = _from_list(given, dtype) if is_list else given
        # NumPy would match a record's fields by their places, whatever their names.
        if given.dtype.names != dtype.names or not np.can_cast(given.dtype, dtype):
            raise TypeError(
                f"rows of {given.dtype} could lose values as {dtype}. Convert with .astype()."
            )
    return library.ascontiguousarray(given, dtype)
