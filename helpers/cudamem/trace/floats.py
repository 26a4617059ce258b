"""Floating-point arithmetic that NumPy lacks: a fused multiply-add, and directed rounding.

A result is worked out as a float64 and the error left over, and is then rounded once.
"""

import numpy as np

Array = np.ndarray
Exact = tuple[Array, Array]
MODES = ("rn", "rz", "rm", "rp")
_SPLITTER = 2.0**27 + 1


def _doubles(*values: Array) -> list[Array]:
    return [np.asarray(value, np.float64) for value in values]


def exact_sum(a: Array, b: Array) -> Exact:
    a, b = _doubles(a, b)
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _halves(value: Array) -> Exact:
    high = _SPLITTER * value - (_SPLITTER * value - value)
    return high, value - high


def exact_product(a: Array, b: Array) -> Exact:
    is_short = a.itemsize < 8
    a, b = _doubles(a, b)
    if is_short:
        return a * b, np.zeros(1)
    # Without their exponents, the halves cannot overflow.
    (x, x_power), (y, y_power) = np.frexp(a), np.frexp(b)
    (xh, xl), (yh, yl) = _halves(x), _halves(y)
    error = ((xh * yh - x * y) + xh * yl + xl * yh) + xl * yl
    return a * b, np.ldexp(error, x_power + y_power)


def _to_odd(value: Array, error: Array) -> Array:
    """Mark an inexact value by its last bit, so that rounding it again cannot meet a false tie."""
    moves = (np.abs(error) > 0) & (value.view(np.int64) & 1 == 0)
    return (
        np.where(moves, np.nextafter(value, np.copysign(np.inf, error)), value)
        if moves.any()
        else value
    )


def exact_fma(a: Array, b: Array, c: Array) -> Exact:
    product, low = exact_product(a, b)
    total, error = exact_sum(product, c)
    if a.itemsize < 8:
        return total, error
    rest = _to_odd(*exact_sum(error, low))
    fused, left = exact_sum(total, rest)
    return np.where(np.abs(rest) > 0, fused, total), left


def rounded(exact: Exact, dtype: np.dtype, mode: str | None) -> Array:
    value, error = exact
    nearest = (value if dtype.itemsize == 8 else _to_odd(value, error)).astype(dtype)
    if mode in (None, "rn"):
        return nearest
    short_by = (value - nearest) + error
    up = (short_by > 0) & ((mode == "rp") | (mode == "rz") & (nearest < 0))
    down = (short_by < 0) & ((mode == "rm") | (mode == "rz") & (nearest > 0))
    towards = np.where(up, np.inf, -np.inf).astype(dtype)
    return np.where(up | down, np.nextafter(nearest, towards), nearest)


def flushed(value: Array) -> Array:
    """Subnormal float32 numbers as zeros."""
    if value.dtype != np.float32:
        return value
    return np.where(np.abs(value) < np.finfo(np.float32).tiny, value * np.float32(0), value)
