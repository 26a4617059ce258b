"""What a matrix product's tile sizes buy in reuse, and what they cost in room on an SM."""

from typing import NamedTuple

from matplotlib.figure import Figure

from cudamem.figures.explorers.controls import Control, tabulate
from cudamem.figures.explorers.output import Explorer, assemble
from cudamem.figures.explorers.still import Still
from cudamem.figures.style import REGISTERS, SHARED, picture, tint
from cudamem.integers import ceil_div
from cudamem.model.residency import LARGEST_BLOCK, MOST_REGISTERS, occupancy
from cudamem.units import KiB

_TITLE = "Tile sizes of a float32 matrix product"
_CARDS = {"sm_75": "sm_75: T4", "sm_89": "sm_89: L4, RTX 4090", "sm_90": "sm_90: H100, H200"}
_BLOCK_SIDES, _THREAD_SIDES = (32, 64, 128, 256), (1, 2, 4, 8, 16)
_SIZES = (
    Control("rows", "Block's tile: rows", _BLOCK_SIDES, 128, "buttons"),
    Control("columns", "Block's tile: columns", _BLOCK_SIDES, 128, "buttons"),
    Control("down", "Thread's tile: rows", _THREAD_SIDES, 8, "buttons"),
    Control("across", "Thread's tile: columns", _THREAD_SIDES, 8, "buttons"),
    Control("depth", "Depth: values of k a turn", (8, 16, 32), 8, "buttons"),
    Control("buffers", "Buffers", (1, 2), 2, "buttons"),
)
_ARCH = Control("arch", "Architecture", list(_CARDS), "sm_90", "menu", _CARDS)
_EXAMPLES = {
    "Version 3": {"rows": 32, "columns": 32, "down": 1, "across": 1, "depth": 32, "buffers": 1},
    "Version 5": {"buffers": 1},
    "Version 6": {},
    "Long and thin": {"rows": 256, "columns": 64, "down": 16, "across": 4},
    "Too many sums": {"down": 16, "across": 16},
}
_OTHER_REGISTERS = 20  # For addresses and counters. A test holds the total near the compiler's.


class Needs(NamedTuple):
    """A block's needs. `registers` are a thread's, and are an estimate."""

    threads: int
    shared_bytes: int
    registers: int


def needs(rows: int, columns: int, down: int, across: int, depth: int, buffers: int) -> Needs:
    threads, floats = rows * columns // (down * across), (rows + columns) * depth
    # A thread holds the operands of two values of k, and its share of tiles that are on their way.
    held = 2 * (down + across) + (buffers - 1) * ceil_div(floats, threads)
    return Needs(threads, 4 * buffers * floats, down * across + held + _OTHER_REGISTERS)


def _reuse(rows: int, columns: int) -> float:
    """The multiply-adds for each float that is loaded to make a tile."""
    return rows * columns / (rows + columns)


def _residents(
    rows: int, columns: int, down: int, across: int, depth: int, buffers: int, arch: str
) -> tuple[int, float, str]:
    """The blocks on an SM, their occupancy, and the reason in words."""
    threads, shared_bytes, registers = needs(rows, columns, down, across, depth, buffers)
    if threads > LARGEST_BLOCK:
        return 0, 0, f"It cannot launch: a block may have {LARGEST_BLOCK:,} threads."
    held = occupancy(min(registers, MOST_REGISTERS), threads, shared_bytes, arch)
    limits = " and ".join(held.limited_by)
    if not held.blocks:
        return 0, 0, f"An SM has not enough {limits} for one block."
    if registers > MOST_REGISTERS:
        spill = f"It would spill: a thread gets {MOST_REGISTERS} registers at most."
        return held.blocks, held.share, spill
    return held.blocks, held.share, f"The blocks on an SM are limited by {limits}."


@picture
def _still(threads_across: int, settings: str, result: str, facts: list[str]) -> Figure:
    sheet = Still(58, _TITLE, settings, result)
    left, top, side = 5, Still.TOP + 4, 36
    step = side / threads_across
    sheet.tiles([(1, top)], (2.5, side), SHARED)
    sheet.tiles([(left, Still.TOP)], (side, 2.5), SHARED)
    places = range(threads_across)
    corners = [(left + x * step, top + y * step) for y in places for x in places]
    sheet.tiles(corners, (step - 0.3, step - 0.3), tint(REGISTERS))
    sheet.tiles(corners[:1], (step - 0.3, step - 0.3), REGISTERS)
    for number, fact in enumerate(facts):
        sheet.text((44, top + 2 + 6 * number), fact, "left", size=9.5)
    return sheet.figure


def tile_explorer() -> Explorer:
    """Change the block's and the thread's tiles, and see the reuse and the occupancy."""
    rows, columns, down, across, depth, buffers = (control.opening for control in _SIZES)
    used = needs(rows, columns, down, across, depth, buffers)
    _, share, reason = _residents(rows, columns, down, across, depth, buffers, _ARCH.opening)
    settings = (
        f"{rows} × {columns} sums a block, {down} × {across} a thread; "
        f"depth {depth}; {buffers} buffers; {_ARCH.opening}."
    )
    result = f"{share:.0%} occupancy. {reason}"
    facts = [
        f"{_reuse(rows, columns):g} multiply-adds a float from global memory",
        f"{_reuse(down, across):g} multiply-adds a float from shared memory",
        f"{used.threads} threads a block: a square for each",
        f"{used.shared_bytes / KiB:g} KiB of shared memory a block",
        f"{used.registers} registers a thread, estimated",
    ]
    return assemble(
        "tiles",
        title=_TITLE,
        controls=(*_SIZES, _ARCH),
        examples=_EXAMPLES,
        data={
            "blockReuse": tabulate(_reuse, *_SIZES[:2]),
            "threadReuse": tabulate(_reuse, *_SIZES[2:4]),
            "needs": tabulate(needs, *_SIZES),
            "mostRegisters": MOST_REGISTERS,
            "residents": tabulate(_residents, *_SIZES, _ARCH),
        },
        note="The registers are estimated, not compiled: the sums, the operands of two values of "
        f"k, the next tiles if there are two buffers, and {_OTHER_REGISTERS} more. Padding is left "
        "out, and over 48 KiB of shared memory must be dynamic.",
        still=_still(columns // across, settings, result, facts),
        alt=f"{_TITLE}, drawn as a square for each thread. {settings} {result} {'. '.join(facts)}.",
    )
