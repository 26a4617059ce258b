"""The exercises of "Inside the GPU". Each is a kernel, and none needs a GPU."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from cudamem.exercises.kernels import Out, Trial, blocks, kernel_task, sectors_of, small_floats

Trials = Iterator[Trial]
NO_CONFLICTS: dict[str, float] = {"wavefronts from bank conflicts": 0}


def _once(reads: list[np.ndarray], writes: list[np.ndarray]) -> dict[str, float]:
    return {"sectors loaded": sectors_of(*reads), "sectors stored": sectors_of(*writes)}


@kernel_task("Count the threads of the earlier blocks too, and do nothing past the end.")
def halve(rng: Generator, _: str) -> Trials:
    for n in (256, 1, 1003):
        x = small_floats(rng, n)
        yield Trial(f"n = {n}", blocks(n), 256, (x, Out(x / 2), n), _once([x], [x]))


@kernel_task("Load each value into a variable once, and store only the finished result.")
def fuse(rng: Generator, _: str) -> Trials:
    for n in (1, 1003):
        a, b = small_floats(rng, 2, n)
        yield Trial(f"n = {n}", blocks(n), 256, (a, b, Out(a * a - b * b), n), _once([a, b], [a]))


@kernel_task("Start at the thread's own number, and step by the number of threads in the launch.")
def any_length(rng: Generator, _: str) -> Trials:
    for n, grid, block in ((5, 2, 64), (1003, 2, 64), (3001, 3, 96)):
        x = small_floats(rng, n)
        label = f"n = {n} and {grid} blocks of {block}"
        yield Trial(label, grid, block, (x, Out(-x), n), _once([x], [x]))


@kernel_task("Keep the running total in a local variable, which will be a register.")
def column_sums(rng: Generator, _: str) -> Trials:
    for rows, columns in ((1, 3), (37, 264)):
        x = small_floats(rng, rows, columns)
        args = (x, Out(x.sum(axis=0)), rows, columns)
        yield Trial(f"{rows} × {columns}", blocks(columns), 256, args, _once([x], [x[0]]))


@kernel_task("Nothing obliges you to read the rows from the first to the last.")
def horner(rng: Generator, _: str) -> Trials:
    for terms, n in ((1, 5), (13, 264)):
        c = small_floats(rng, terms, n)
        args = (c, Out((2.0 ** np.arange(terms) @ c).astype(np.float32)), terms, n)
        budget = {"bytes of local memory": 0, "sectors loaded": sectors_of(c)}
        yield Trial(f"{terms} terms and n = {n}", blocks(n), 256, args, budget)


@kernel_task("Multiply out the square. Only the sum and the sum of squares are needed.")
def spread(rng: Generator, _: str) -> Trials:
    x = rng.integers(-9, 9, (96, 264), dtype=np.int32)
    expected = ((96 * x - x.sum(axis=0)) ** 2).sum(axis=0).astype(np.int32)
    budget = {"bytes of spills": 0, "bytes of local memory": 0, "registers": 32}
    yield Trial("n = 264", 2, 256, (x, Out(expected), 264), budget | _once([x], [expected]))


@kernel_task("Neighbouring lanes differ in threadIdx.x, so take the column from that.")
def mirror(rng: Generator, _: str) -> Trials:
    for rows, columns in ((3, 5), (45, 72)):
        x, tiles = small_floats(rng, rows, columns), blocks(max(rows, columns), 32)
        args, budget = (x, Out(x[:, ::-1]), rows, columns), _once([x], [x]) if rows > 3 else {}
        yield Trial(f"{rows} × {columns}", (tiles, tiles), (32, 32), args, budget)


@kernel_task("Cast the output to float2*, and store both values with one instruction.")
def interleave(rng: Generator, _: str) -> Trials:
    for n in (1, 1003):
        x, y = small_floats(rng, 2, n)
        pairs = np.stack([x, y], axis=1)
        yield Trial(f"n = {n}", blocks(n), 256, (x, y, Out(pairs), n), _once([x, y], [pairs]))


@kernel_task(
    "Take n / 4 whole float4s, and then give the n % 4 floats that are left a thread each."
)
def add_wide(rng: Generator, _: str) -> Trials:
    for n in (3, 1024, 4099):
        a, b = small_floats(rng, n), small_floats(rng, n)
        warps = n // 128 + 3
        budget = {"global load requests": 2 * warps, "global store requests": warps}
        yield Trial(f"n = {n}", blocks(n, 1024), 256, (a, b, Out(a + b), n), budget)


@kernel_task("The pitch is in bytes. Find the row through a char*, and stop at the width.")
def clear_rows(rng: Generator, _: str) -> Trials:
    for rows, width, pitch in ((2, 128, 512), (5, 301, 1536)):
        before = small_floats(rng, rows, pitch // 4) + 100
        after = np.where(np.arange(pitch // 4) < width, np.float32(0), before)
        budget = {"sectors stored": rows * blocks(width, 8)}
        label = f"{rows} rows of {width} and a pitch of {pitch}"
        yield Trial(label, rows, 128, (Out(after, before), pitch, width), budget)


@kernel_task("Deal each row out to the lanes like cards, and add their sums at the end.")
def row_sums(rng: Generator, _: str) -> Trials:
    for rows, columns in ((1, 5), (7, 1000)):
        x = small_floats(rng, rows, columns)
        budget = {"sectors loaded": sectors_of(x), "global atomic requests": rows}
        args = (x, Out(x.sum(axis=1), np.zeros(rows)), columns)
        yield Trial(f"{rows} × {columns}", rows, 32, args, budget)


@kernel_task("Each turn needs two barriers: after the write, and after the neighbour's read.")
def pass_along(rng: Generator, _: str) -> Trials:
    for turns in (1, 5):
        x = small_floats(rng, 96)
        args = (Out(np.roll(x, -turns), x), turns)
        yield Trial(f"turns = {turns}", 1, 96, args, _once([x], [x]))


@kernel_task("The lanes read down a column of the tile. Make its rows one element longer.")
def tile_sums(rng: Generator, _: str) -> Trials:
    x = small_floats(rng, 3 * 32, 32)
    yield Trial("three tiles", 3, 32, (x, Out(x.sum(axis=1))), NO_CONFLICTS | _once([x], [x[:3]]))


@kernel_task("Fold the top half onto the bottom half, so that the busy threads are neighbours.")
def block_max(rng: Generator, _: str) -> Trials:
    for n in (256, 700):
        x = small_floats(rng, n) - 100 + rng.random(n, dtype=np.float32)
        largest = np.maximum.reduceat(x, np.arange(0, n, 256))
        budget = NO_CONFLICTS | {"sectors loaded": sectors_of(x) + 8, "sectors stored": blocks(n)}
        yield Trial(f"n = {n}", blocks(n), 256, (x, Out(largest), n), budget)


@kernel_task("Load the block's 256 values and 8 more on each side, with zeros past the ends.")
def blur(rng: Generator, _: str) -> Trials:
    for n in (5, 1003):
        x = small_floats(rng, n)
        sums = np.convolve(x, np.ones(17, np.float32))[8:-8]
        budget = {"sectors loaded": sectors_of(x) + 4 * blocks(n)} | NO_CONFLICTS
        yield Trial(f"n = {n}", blocks(n), 256, (x, Out(sums), n), budget)


@kernel_task("Clear 256 shared counters, count into them, and add each to the total once.")
def count_bytes(rng: Generator, _: str) -> Trials:
    for n in (3, 10_007):
        x = rng.integers(0, 256, n, dtype=np.uint8)
        counts = Out(np.bincount(x, minlength=256).astype(np.uint32), np.zeros(256))
        yield Trial(f"n = {n}", 2, 256, (x, counts, n), {"global atomic requests": 16})


@kernel_task("Declare __constant__ float weights[9] outside the kernel. The grader will fill it.")
def weigh(rng: Generator, source: str) -> Trials:
    for n in (1, 300):
        x, weights = small_floats(rng, 9, n), small_floats(rng, 9)
        symbols = {"weights": weights} if "__constant__" in source else {}
        budget = {"global load requests": 9 * blocks(n, 32)}
        args = (x, weights, Out(weights @ x), n)
        yield Trial(f"n = {n}", blocks(n), 256, args, budget, symbols)


@kernel_task("Copy the table to shared memory once, an entry to a thread, and look up there.")
def translate(rng: Generator, _: str) -> Trials:
    table = rng.permutation(256).astype(np.int32)
    for n in (3, 5003):
        x = rng.integers(0, 256, n, dtype=np.uint8)
        budget = {"turns at constant memory": 2 * 256}
        yield Trial(f"n = {n}", 2, 256, (x, Out(table[x]), n), budget, {"table": table})


@kernel_task("Subtract a half, split with floorf, and clamp both neighbours' indices.")
def by_hand(rng: Generator, _: str) -> Trials:
    for length in (1, 13):
        table, at = small_floats(rng, length), rng.uniform(-3, length + 3, 100).astype(np.float32)
        blend = np.interp(at - 0.5, np.arange(length), table).astype(np.float32)
        args = (table, length, at, Out(blend, tolerance=1e-3), 100)
        yield Trial(f"a table of {length}", 1, 128, args, {"global load requests": 16})


@kernel_task("There is one difference fewer than there are values.")
def differences(rng: Generator, _: str) -> Trials:
    for n in (2, 257, 1003):
        x = small_floats(rng, n)
        yield Trial(f"n = {n}", blocks(n), 256, (x, Out(np.diff(x)), n))


@kernel_task("Read the neighbour's value into a register, wait, and only then add it.")
def running_total(rng: Generator, _: str) -> Trials:
    x = small_floats(rng, 2, 128)
    yield Trial("two blocks", 2, 128, (x, Out(x.cumsum(axis=1))), NO_CONFLICTS | _once([x], [x]))


@kernel_task("Step through k a tile at a time. Load zeros past the edge, but let no thread return.")
def multiply(rng: Generator, _: str) -> Trials:
    for n in (3, 17, 40):
        a, b, tiles = small_floats(rng, n, n), small_floats(rng, n, n), blocks(n, 16)
        budget = {"sectors loaded": tiles * sectors_of(a, b)} | NO_CONFLICTS if n == 40 else {}
        yield Trial(f"n = {n}", (tiles, tiles), (16, 16), (a, b, Out(a @ b), n), budget)
