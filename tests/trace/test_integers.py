"""Integer instructions, against Python's own integers."""

import numpy as np
import pytest

from tests.trace.launching import C_TYPES, combinations, evaluate

pytestmark = pytest.mark.nvrtc


def awkward(rng, dtype):
    limits = np.iinfo(dtype)
    values = [0, 1, 2, 3, 7, 31, 32, 33, 63, -1, -2, -7, limits.min, limits.min + 1, limits.max]
    chosen = np.array([each % 2**64 for each in values], np.uint64).astype(dtype)
    return np.append(chosen, rng.integers(limits.min, limits.max, 12, dtype))


def check(rules, dtype, *inputs):
    """A rule gives None where C++ leaves the result undefined."""
    modulus = 256 ** np.dtype(dtype).itemsize
    for expression, results in evaluate(rules, dtype, *inputs).items():
        for got, *given in zip(results.tolist(), *(each.tolist() for each in inputs), strict=True):
            wanted = rules[expression](*given)
            assert wanted is None or (got - wanted) % modulus == 0, (expression, given, got)


def quotient(x, y):
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


def signed(x, bits):
    return (x + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


@pytest.mark.parametrize("dtype", [name for name in C_TYPES if "int" in name])
def test_arithmetic(rng, dtype):
    top = np.iinfo(dtype).bits - 1
    rules = {
        "x + y": lambda x, y: x + y,
        "x - y": lambda x, y: x - y,
        "x * y + x": lambda x, y: x * y + x,
        "x / y": lambda x, y: quotient(x, y) if y else None,
        "y % x": lambda x, y: y - quotient(y, x) * x if x else None,
        "x / 7": lambda x, y: quotient(x, 7),
        "x % 10": lambda x, y: x - quotient(x, 10) * 10,
        "x / 8": lambda x, y: quotient(x, 8),
        f"x << (y & {top})": lambda x, y: x << (y & top),
        f"x >> (y & {top})": lambda x, y: x >> (y & top),
        "x >> 3 & 15": lambda x, y: x >> 3 & 15,
        "(x & ~y) ^ (x | 5)": lambda x, y: (x & ~y) ^ (x | 5),
        "x < y ? x : y": min,
        "x > y ? x : y": max,
        "(x <= y) + 2 * (x != y)": lambda x, y: (x <= y) + 2 * (x != y),
        "x < 0 ? -x : x": lambda x, y: abs(x),
        "(signed char)x": lambda x, y: signed(x, 8),
        "(short)x + (unsigned char)y": lambda x, y: signed(x, 16) + y % 256,
    }
    check(rules, dtype, *combinations(awkward(rng, dtype), 2))


def reversed_bits(x, bits):
    return int(f"{x:0{bits}b}"[::-1], 2)


def byte(x, place):
    return x >> 8 * place & 255


def test_intrinsics_of_32_bits(rng):
    rules = {
        "__popc(x)": lambda x, y, z: x.bit_count(),
        "__clz(x)": lambda x, y, z: 32 - x.bit_length(),
        "__ffs(x)": lambda x, y, z: (x & -x).bit_length(),
        "__brev(x)": lambda x, y, z: reversed_bits(x, 32),
        "__umulhi(x, y)": lambda x, y, z: x * y >> 32,
        "__mulhi(x, y)": lambda x, y, z: signed(x, 32) * signed(y, 32) >> 32,
        "__mul24(x, y)": lambda x, y, z: signed(x, 24) * signed(y, 24),
        "__usad(x, y, z)": lambda x, y, z: abs(x - y) + z,
        "__sad(x, y, z)": lambda x, y, z: abs(signed(x, 32) - signed(y, 32)) + z,
        "__urhadd(x, y)": lambda x, y, z: x + y + 1 >> 1,
        "__funnelshift_l(x, y, z)": lambda x, y, z: (y << 32 | x) << z % 32 >> 32,
        "__funnelshift_rc(x, y, z)": lambda x, y, z: (y << 32 | x) >> min(z, 32),
        "__byte_perm(x, y, z)": lambda x, y, z: sum(
            byte(y << 32 | x, z >> 4 * n & 7) << 8 * n for n in range(4)
        ),
        "__dp4a((int)x, (int)y, (int)z)": lambda x, y, z: (
            z + sum(signed(byte(x, n), 8) * signed(byte(y, n), 8) for n in range(4))
        ),
    }
    check(rules, "uint32", *combinations(awkward(rng, "uint32")[::2], 3))


def test_intrinsics_of_64_bits(rng):
    rules = {
        "__popcll(x)": lambda x, y: x.bit_count(),
        "__clzll(x)": lambda x, y: 64 - x.bit_length(),
        "__ffsll(x)": lambda x, y: (x & -x).bit_length(),
        "__brevll(x)": lambda x, y: reversed_bits(x, 64),
        "__umul64hi(x, y)": lambda x, y: x * y >> 64,
        "__mul64hi(x, y)": lambda x, y: signed(x, 64) * signed(y, 64) >> 64,
        "x << 13 | x >> 51": lambda x, y: x << 13 | x >> 51,
        "(long long)(int)x * (int)y": lambda x, y: signed(x, 32) * signed(y, 32),
    }
    check(rules, "uint64", *combinations(awkward(rng, "uint64"), 2))
