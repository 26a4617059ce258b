"""`Tracker`: the peak of a piece of CuPy code, and the lines that are to blame for it."""

import linecache
import sys
from collections.abc import Hashable, Mapping
from functools import cache
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple, Self

from cudamem.memory.holdings import Holdings
from cudamem.runtime.installation import require_gpu
from cudamem.units import format_bytes

# What allocates on its caller's behalf.
_LIBRARIES = (
    "cupy.",
    "cupyx.",
    "numpy.",
    "cudamem.memory.",
    "cudamem.structs.",
    "cudamem.transfer.",
)
_MOST_ROWS = 8


class Holder(NamedTuple):
    """A line of code, and the memory that it allocated and that was still in use.

    Attributes:
        nbytes: how much, rounded up as the pool rounds it.
        file: the line's file; "" for the memory that was in use before the block.
        line: its number.
        function: the function that it is in.
        code: its text.
    """

    nbytes: int
    file: str = ""
    line: int = 0
    function: str = ""
    code: str = ""

    def __str__(self) -> str:
        if not self.file:
            return "in use before the block"
        # A notebook's cell is a file whose name is a hash.
        file = "a cell" if "ipykernel" in self.file else Path(self.file).name
        where = file if self.function == "<module>" else f"{self.function}, {file}"
        return f"{where}, line {self.line}: {self.code}"


@cache
def _is_library(module: str | None) -> bool:
    return f"{module}.".startswith(_LIBRARIES)


@cache
def _hook_class() -> Any:
    class Hook(require_gpu().cuda.MemoryHook):  # type: ignore[misc]
        def __init__(self, holdings: Holdings, device: int) -> None:
            self.name = f"cudamem.Tracker {id(self)}"  # CuPy allows one hook of each name.
            self.holdings, self.device, self.start = holdings, device, perf_counter()

        def malloc_postprocess(self, device_id: int, mem_size: int, mem_ptr: int, **_: int) -> None:
            if mem_ptr and device_id == self.device:  # A failed or empty allocation has no address.
                frame = sys._getframe(1)
                while _is_library(frame.f_globals.get("__name__")) and frame.f_back:
                    frame = frame.f_back
                place = frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name
                self.holdings.allocate(mem_ptr, mem_size, place, perf_counter() - self.start)

        def free_postprocess(self, device_id: int, mem_size: int, mem_ptr: int, **_: int) -> None:
            if device_id == self.device:
                self.holdings.release(mem_ptr, mem_size, perf_counter() - self.start)

    return Hook


def _holders(held: Mapping[Hashable, int]) -> list[Holder]:
    def holder(place: Any, nbytes: int) -> Holder:
        if place is None:
            return Holder(nbytes)
        file, line, function = place
        return Holder(nbytes, file, line, function, linecache.getline(file, line).strip())

    return sorted((holder(*each) for each in list(held.items()) if each[1]), reverse=True)


def _table(holders: list[Holder]) -> list[str]:
    rows = [(each.nbytes, str(each)) for each in holders[:_MOST_ROWS]]
    if rest := holders[_MOST_ROWS:]:
        rows.append((sum(each.nbytes for each in rest), f"{len(rest)} more"))
    return [f"{format_bytes(nbytes):>12}  {words}" for nbytes, words in rows]


class Tracker:
    """In a `with` block, follows what this thread takes from CuPy's pool on the current GPU.

    Print it for a report. It keeps no array alive, and stays readable after an error. It does not
    see other threads, PyTorch, or memory that bypasses the pool.
    """

    def __init__(self) -> None:
        self._holdings = Holdings(0)
        self._hook: Any = None
        self._pool: Any = None
        self._unseen = 0

    def __enter__(self) -> Self:
        if self._hook:
            raise RuntimeError("this Tracker is running already. To nest blocks, make another.")
        cuda = require_gpu().cuda
        self._pool = getattr(cuda.get_allocator(), "__self__", None)
        if not isinstance(self._pool, cuda.MemoryPool):
            raise RuntimeError(
                "Tracker needs CuPy's allocator to be a MemoryPool, and it has been replaced. Put "
                "the block inside `with cupy.cuda.using_allocator(cupy.cuda.MemoryPool().malloc):`."
            )
        self._holdings, self._unseen = Holdings(self._pool.used_bytes()), 0
        self._hook = _hook_class()(self._holdings, cuda.Device().id)
        self._hook.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        hook, pool = self._hook, self._pool
        self._hook = self._pool = None
        hook.__exit__(None, None, None)
        self._holdings.points.append((perf_counter() - hook.start, self._holdings.used))
        with require_gpu().cuda.Device(hook.device):
            self._unseen = abs(pool.used_bytes() - self._holdings.used)

    @property
    def peak_bytes(self) -> int:
        """The most that the pool had in use at once, counting what was in use before the block."""
        return self._holdings.peak

    @property
    def timeline(self) -> list[tuple[float, int]]:
        """The seconds, on the host's clock, and the bytes in use after each change.

        Past 10,000 changes, it keeps the highest point of each stretch.
        """
        return list(self._holdings.points)

    @property
    def at_peak(self) -> list[Holder]:
        """The lines that held memory when the peak was first reached, the largest first."""
        return _holders(self._holdings.at_peak)

    @property
    def at_end(self) -> list[Holder]:
        """The lines that held memory when the block ended, or that do so now if it has not."""
        return _holders(self._holdings.held)

    def __repr__(self) -> str:
        lines = [f"At the peak: {format_bytes(self.peak_bytes)}", *_table(self.at_peak)]
        lines += [f"At the end: {format_bytes(self._holdings.used)}", *_table(self.at_end)]
        if self._unseen:
            lines.append(
                f"The pool's own figure differs by {format_bytes(self._unseen)}: "
                "another thread or another pool was at work."
            )
        return "\n".join(lines)
