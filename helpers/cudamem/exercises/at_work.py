"""The exercises of "Memory at work"."""

import itertools
from collections import deque
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from cudamem.exercises.functions import Answer, python_task
from cudamem.exercises.inputs import Inputs
from cudamem.exercises.kernels import Out, Trial, blocks, kernel_task, sectors_of
from cudamem.exercises.task import compare_values, require, with_peak
from cudamem.units import format_bytes


@python_task("Build the result in place, and add the product a few rows at a time.")
def frugal(answer: Answer) -> None:
    inputs = Inputs(is_plain=True).floats(2, 1003, 257)
    a, b = given = inputs.copy()
    result, peak = with_peak(lambda: answer(a, b))
    require(np.array_equal(given, inputs), "It changes an input.")
    compare_values("The result", result, (a - b) ** 2 + a * b)
    extra = peak - a.nbytes
    require(
        extra <= 0.27 * a.nbytes,  # Python's own objects take a little.
        f"Its temporaries peak at {format_bytes(extra)}, for a result of {format_bytes(a.nbytes)}.",
    )
    for shape in ((1, 3), (5, 64), (67, 2)):
        a, b = Inputs(is_plain=False).floats(2, *shape).astype(np.float64)
        expected = (a - b) ** 2 + a * b
        compare_values(f"For {shape} doubles, the result", answer(a, b), expected, 1e-6)


@python_task("Place the largest first, each at the lowest offset that is free for all of its life.")
def plan_arena(answer: Answer) -> None:
    rng = np.random.default_rng(1)
    for count in (1, 60):
        drawn = rng.integers((1, 0, 0), (100, 40, 6), (count, 3)).tolist()
        arrays = [(512 * size, first, first + life) for size, first, life in drawn]
        offsets = list(answer(list(arrays)))
        require(len(offsets) == count and min(offsets) >= 0, "Give each an offset, of 0 or more.")
        ends = [offset + array[0] for offset, array in zip(offsets, arrays, strict=True)]
        for i, j in itertools.combinations(range(count), 2):
            together = arrays[i][1] <= arrays[j][2] and arrays[j][1] <= arrays[i][2]
            apart = ends[i] <= offsets[j] or ends[j] <= offsets[i]
            require(apart or not together, f"{arrays[i]} and {arrays[j]} overlap.")
        peak = max(sum(n for n, a, b in arrays if a <= step <= b) for step in range(46))
        require(max(ends) <= 1.1 * peak, f"It takes {max(ends):,} bytes, for a peak of {peak:,}.")


@python_task("Each axis moves one end by (size - 1) * stride. The last element has a width too.")
def reach(answer: Answer) -> None:
    whole = np.zeros((7, 10), np.float32)
    views: tuple[np.ndarray, ...] = (
        whole,
        whole[2:5, ::3],
        whole.T,
        whole[::-1, 4],
        whole[::-2, ::-1],
        whole[3, 3:4].reshape(()),
    )
    views += (whole.view(np.float64), whole.view(np.uint8)[:, ::-3], whole[:, :0])
    views += (whole.view(np.complex64), whole.view(np.float16).reshape(7, 4, 5)[1::2, ::-1, 1:])
    for view in (*views, np.broadcast_to(whole[1], (4, 10)), whole[:0]):
        expected = byte_bounds(view) if view.size else (0, 0)
        got = tuple(answer(view.__array_interface__))  # The two interfaces have the same keys.
        layout = f"the shape {view.shape} and the strides {view.strides}"
        require(got == expected, f"With {layout}, it gives {got}, not {expected}.")


class _Consumer:
    """The far side of a ring. It reads a slot at once, and is slow to hand it back."""

    def __init__(self, slots: int) -> None:
        self.contents: list[int | None] = [None] * slots
        self.queued: list[tuple[int, int]] = []
        self.holding: deque[int] = deque()
        self.seen: list[int | None] = []
        self.most_held = 0

    def write(self, slot: int, item: int) -> None:
        require(slot not in self.holding, f"It writes to slot {slot}, which the consumer holds.")
        self.queued.append((slot, item))

    def finish(self) -> None:
        for slot, item in self.queued:
            self.contents[slot] = item
        self.queued.clear()

    def send(self, slot: int) -> None:
        is_queued = any(slot == place for place, _ in self.queued)
        require(not is_queued, f"It sends slot {slot} before the GPU has written it.")
        self.seen.append(self.contents[slot])
        self.holding.append(slot)
        self.most_held = max(self.most_held, len(self.holding))

    def receive(self) -> int:
        require(self.holding, "It waits for a slot when the consumer has none: a deadlock.")
        self.holding.rotate(-1)  # It need not finish with them in order.
        return self.holding.popleft()


@python_task("Finish before you send, and write only to a slot that is new or has come back.")
def take_turns(answer: Answer) -> None:
    for count, slots in ((7, 3), (2, 3), (4, 1)):
        far = _Consumer(slots)
        answer(count, slots, far.write, far.finish, far.send, far.receive)
        require(far.seen == list(range(count)), f"The consumer read {far.seen}.")
        require(not far.holding, "It returns while the consumer still holds a slot.")
        require(far.most_held == min(count, slots), "It waits while a slot is unused.")


@kernel_task(
    faults={
        "out of bounds": "Guard the load: the last block may have threads past the end.",
        "unwritten": "Give `best` a value, and compare only the values that were loaded.",
        "race": "Put a barrier between each write to shared memory and another thread's read.",
    }
)
def largest_rise(inputs: Inputs, _: str) -> Iterator[Trial]:
    for n in inputs.choose([1, 1003], [2, 256, 514]):
        x = inputs.ints(n)
        if n == 256:
            x[::-1].sort()  # It only falls.
        rises = [np.diff(x[start : start + 256]).max(initial=0) for start in range(0, n, 256)]
        yield Trial(f"n = {n}", blocks(n), 256, (x, Out(np.array(rises, np.int32)), n))


@kernel_task("Start each thread at its own number, and step by the size of the block.")
def invert(inputs: Inputs, _: str) -> Iterator[Trial]:
    for rows, width in inputs.choose([(1, 8), (3, 1000)], [(2, 1), (2, 129)]):
        x = inputs.floats(rows, width)
        budget = dict.fromkeys(("sectors loaded", "sectors stored"), sectors_of(x))
        yield Trial(f"{rows} × {width}", rows, 128, (x, Out(255 - x), width), budget)


_TWO_TILES = "Use two tiles in turn, so that the next store cannot disturb this turn's loads."


@kernel_task(_TWO_TILES, faults={"race": _TWO_TILES})
def flip_tiles(inputs: Inputs, _: str) -> Iterator[Trial]:
    for tiles in inputs.choose([1, 5], [2, 12]):
        x = inputs.ints(tiles, 256)
        args = (x, Out(x[:, ::-1].copy()), tiles)
        budget = {"sectors loaded": sectors_of(x), "barriers": tiles + 1}
        yield Trial(f"tiles = {tiles}", 1, 256, args, budget, shared_bytes=x.nbytes)


class _Pipeline:
    """Copies land as late as `wait` allows."""

    def __init__(self, tiles: int, stages: int) -> None:
        self.tiles, self.stages, self.used = tiles, stages, 0
        self.slots: list[int | None] = [None] * stages
        self.groups: deque[list[tuple[int, int]]] = deque([[]])  # The last is still open.

    def copy(self, tile: int, slot: int) -> None:
        require(0 <= tile < self.tiles, f"It copies tile {tile} of {self.tiles}.")
        self.slots[slot] = None
        self.groups[-1].append((tile, slot))

    def commit(self) -> None:
        self.groups.append([])

    def wait(self, most: int) -> None:
        while len(self.groups) - 1 > most:
            for tile, slot in self.groups.popleft():
                self.slots[slot] = tile

    def use(self, slot: int) -> None:
        when = f"With {self.tiles} tiles and {self.stages} stages, at tile {self.used},"
        require(self.slots[slot] == self.used, f"{when} it has not landed in slot {slot}.")
        self.used += 1
        flying, wanted = sum(map(len, self.groups)), min(self.stages - 1, self.tiles - self.used)
        complaint = f"{when} {flying} copies are in flight, and {wanted} could be."
        hint = "Request stages - 1 tiles before the loop, and one more at each turn."
        require(flying == wanted, complaint, hint)


@python_task("Commit at every turn, even with nothing to copy, or the count is wrong at the end.")
def schedule(answer: Answer) -> None:
    for tiles, stages in ((9, 4), (2, 4), (5, 2)):
        pipe = _Pipeline(tiles, stages)
        answer(tiles, stages, pipe.copy, pipe.commit, pipe.wait, pipe.use)
        require(pipe.used == tiles, f"It uses {pipe.used} of {tiles} tiles.")


_PAGES = "The token's number splits into a place in the table, and a place in the page."


@kernel_task(values=_PAGES, faults={"out of bounds": f"A spare block must do nothing. {_PAGES}"})
def unpage(inputs: Inputs, _: str) -> Iterator[Trial]:
    for length in inputs.choose([1, 53], [16, 17, 64]):
        pages = inputs.floats(7, 16, 64)
        table = np.array(inputs.choose([5, 0, 6, 2], [1, 6, 1, 3]), np.int32)[: blocks(length, 16)]
        tokens = pages[table].reshape(-1, 64)[:length]
        yield Trial(f"length = {length}", length + 3, 64, (pages, table, length, Out(tokens)))


def _check_sharing(answer: Answer, page: int) -> None:
    start = tuple(range(8))
    sequences = [(*start, 1, 2), (*start, 1, 2), start, (9, 9, 9, 9, *start[4:]), start[:5], (3,)]
    sequences += [(*start, 7, 7, 7, 7), (8, *start[1:], 7, 7, 7, 7)]
    tables = answer(list(sequences), page)
    sizes = [blocks(len(tokens), page) for tokens in sequences]
    require([len(table) for table in tables] == sizes, f"The tables should have {sizes} pages.")
    contents: dict[Any, Any] = {}
    for s, (tokens, table) in enumerate(zip(sequences, tables, strict=True)):
        for place, number in enumerate(table):
            end = page * (place + 1)
            history = tokens[:end] if end <= len(tokens) else s
            complaint = f"Page {place} of {tokens} cannot be shared as it is."
            require(contents.setdefault(number, history) == history, complaint)
    least = len(set(contents.values()))
    require(len(contents) == least, f"It uses {len(contents)} pages, where {least} would do.")


@python_task("Name a full page by all the tokens up to its end, and any other by its sequence.")
def share_pages(answer: Answer) -> None:
    for page in (4, 3, 1):
        _check_sharing(answer, page)


class _Column:
    def __init__(self, values: np.ndarray, most: int) -> None:
        self._values, self._most, self.read = values, most, 0

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, rows: slice) -> np.ndarray:
        require(isinstance(rows, slice), "The data may only be sliced.")
        part = self._values[rows].copy()
        require(len(part) <= self._most, f"It reads {len(part):,} at once, not {self._most:,}.")
        self.read += len(part)
        return part


@python_task("Keep a count, a mean and a sum of squared distances from that mean, in float64.")
def one_pass(answer: Answer) -> None:
    noise = np.random.default_rng(1).standard_normal(200_007)
    values = (1e6 + noise + np.linspace(0, 3, len(noise))).astype(np.float32)
    data, exact = _Column(values, 1000), values.astype(np.float64)
    got, peak = with_peak(lambda: answer(data, 1000))
    require(peak < values.nbytes / 2, f"It holds {format_bytes(peak)} at once. Let each slice go.")
    require(data.read == len(data), f"It reads {data.read:,} values, of {len(data):,}.")
    compare_values("(mean, variance)", got, np.array([exact.mean(), exact.var()]), 1e-6)
    for few in (values[:1], -values[:23]):
        exact = few.astype(np.float64)
        expected = np.array([exact.mean(), exact.var()])
        compare_values("(mean, variance)", answer(_Column(few, 7), 7), expected, 1e-6)


class _Loader:
    """Both the items and the executor, to see how far ahead of its consumer an answer runs."""

    def __init__(self, count: int, depth: int) -> None:
        self.count, self.depth = count, depth
        self.submitted = self.used = 0

    def items(self) -> Iterator[int]:
        for item in range(self.count):
            require(item <= self.used + self.depth + 1, "It takes more items than it needs yet.")
            yield item

    def submit(self, item: int) -> SimpleNamespace:
        def result() -> int:
            # A whole queue may wait for its oldest, and only then submit the next.
            is_busy = self.submitted >= min(item + self.depth, self.count)
            require(is_busy, f"It waits for item {item} before it has submitted the later ones.")
            return -item

        self.submitted += 1
        return SimpleNamespace(result=result)


@python_task("Keep the futures in a queue, and yield the oldest whenever it is too long.")
def read_ahead(answer: Answer) -> None:
    for count, depth in ((50, 3), (2, 5), (4, 0)):
        loader, results = _Loader(count, depth), []
        for result in itertools.islice(answer(loader.submit, loader.items(), depth), count + 1):
            results.append(result)
            loader.used += 1
            ahead, wanted = loader.submitted - loader.used, min(depth, count - loader.used)
            require(ahead == wanted, f"It is {ahead} ahead, and should be {wanted}.")
        compare_values("The results", results, -np.arange(count))
