"""Runs kernels of "Inside the GPU" in the X-ray, for their values.

The chapters X-ray others themselves. Those that read a clock or a texture cannot be run this way.
"""

import re

import numpy as np
import pytest

from cudamem import xray
from tests.book.sources import strings

pytestmark = pytest.mark.nvrtc
LITERALS = [(place.partition(":")[0], text) for place, text, _ in strings()]


def run(chapter, name, *launch, **options):
    defines = re.compile(rf"__global__ void {name.partition('<')[0]}\(")
    source = next(text for home, text in LITERALS if home == chapter and defines.search(text))
    return xray(source, name, *launch, **options)


@pytest.fixture
def x(rng):
    return rng.integers(0, 100, 16384 + 3).astype(np.float32)


@pytest.fixture
def out(x):
    return np.full_like(x, np.nan)


def test_the_ring_and_the_roofline(x, out):
    run("memory-hierarchy", "circle", 1, 256, (x, 1024, out))
    assert np.array_equal(out[:256], 8 * x[:4096].reshape(4, 256, 4).sum(axis=(0, 2)))
    run("memory-hierarchy", "churn", 1, 256, (x, out, 1, 1, 37))
    assert np.array_equal(out[:1024], x[:1024] + 37)


@pytest.mark.parametrize("loads", [1, 16])
def test_the_copy_with_loads_in_flight(x, out, loads):
    run("registers", f"copy<{loads}>", 3, 128, (x, out, 16384))
    assert np.array_equal(out[:16384], x[:16384])


def test_strided_reads():
    indices, sums = np.arange(4096 * 3 + 1, dtype=np.uint32), np.zeros(256, np.uint32)
    run("global-memory", "read<true>", 1, 256, (indices, 3, 1, False, sums))
    assert np.array_equal(sums, indices[1::3].reshape(16, 256).sum(axis=0))


def test_records_and_columns(x):
    records = x[:2048].reshape(256, 8)
    column, expected = records[:, 0].copy(), records[:, 0] + records[:, 3]
    run("global-memory", "columns", 1, 256, (column, records[:, 3].copy()))
    run("global-memory", "records", 1, 256, (records,))
    assert np.array_equal([column, records[:, 0]], [expected, expected])


def test_whole_particles_from_either_layout(x, out, rng):
    picks = rng.integers(0, 2048, 256, dtype=np.int32)
    for flag, fields in (("true", x[:16384].reshape(-1, 8)), ("false", x[:16384].reshape(8, -1).T)):
        run("global-memory", f"whole<{flag}>", 1, 256, (x, 2048, picks, out))
        assert np.array_equal(out[:256], fields[picks].sum(axis=1))


def test_the_vector_kernels(x, out):
    run("global-memory", "copy", 17, 256, (x, out, len(x)))
    assert np.array_equal(out, x)
    run("global-memory", "triad", 17, 256, (x, x, 2, out, len(x)))
    assert np.array_equal(out, 3 * x)
    run("global-memory", "twice_four", 1, 256, (x, out))
    run("global-memory", "copy_one<char>", 1, 256, (x, out))
    assert np.array_equal(out[:1024], np.append(x[:64], 2 * x[64:1024]))


@pytest.mark.parametrize("x_is_row", [False, True])
def test_negating(x, out, x_is_row):
    run("global-memory", "negate", (1, 4), (32, 8), (x, out, 32, x_is_row))
    assert np.array_equal(out[:1024], -x[:1024])


def test_pitched_rows_and_the_global_counter(x, out):
    run("global-memory", "add_one", 2, 32, (x, out, 256, 41))
    assert np.array_equal(out[64:106], [*(x[64:105] + 1), np.nan], equal_nan=True)
    large = np.zeros(1, np.uint32)
    run("global-memory", "count_large", 2, 256, (x,), symbols={"large": large})
    assert large[0] == np.count_nonzero(x[:512])


def test_reversing_races_only_without_its_barrier():
    numbers = np.arange(256, dtype=np.int32)
    racing = run("shared-memory", "reverse", 1, 256, (numbers.copy(), False), check=False)
    assert "race" in {fault.kind for fault in racing.faults}
    run("shared-memory", "reverse", 1, 256, (numbers, True))
    run("shared-memory", "reverse_any", 1, 64, (numbers, 100), 400)
    assert numbers.tolist() == [*range(156, 256), *range(155, -1, -1)]


def test_the_last_transpose_and_the_reduction(x, out):
    run("shared-memory", "transpose", 4, (32, 8), (x, out, 67, 101))
    assert np.array_equal(out[:6767].reshape(101, 67), x[:6767].reshape(67, 101).T)
    total = np.zeros(1)
    run("shared-memory", "add_up", 2, 512, (x, len(x), total))
    assert total[0] == x.sum(dtype=float)


@pytest.mark.parametrize("is_shared", ["false", "true"])
def test_the_histogram(x, is_shared):
    counts = np.zeros(256, np.uint32)
    run("shared-memory", f"histogram<{is_shared}>", 1, 256, (x / 256, counts))
    assert np.array_equal(counts, np.bincount(x[:16384].astype(int), minlength=256))


def test_the_plain_rivals_of_the_textures(x, out):
    run("constant-and-texture", "rotate<false>", (1, 4), (32, 8), (0, x, 32, np.pi / 2, out))
    assert np.allclose(out[:1024].reshape(32, 32), np.rot90(x[:1024].reshape(32, 32)), atol=0.01)
    run("constant-and-texture", "add_rows<false>", 1, 256, (0, x, 256, out))
    assert np.array_equal(out[:256], x[:2048].reshape(8, 256).sum(axis=0))
