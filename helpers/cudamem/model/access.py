"""What one warp's memory access costs, as Nsight Compute counts it."""

import operator
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

LANES = 32
SECTOR_BYTES = 32
LINE_BYTES = 128
BANKS = 32
BANK_BYTES = 4
WIDTHS = (1, 2, 4, 8, 16)

Offsets = Iterable[int | None]


def _lanes(offsets: Offsets, width: int) -> list[int | None]:
    """Check an access, and return its 32 offsets."""
    if isinstance(width, bool | float) or width not in WIDTHS:
        raise ValueError(f"width is the bytes a lane, one of {WIDTHS}, not {width!r}")
    lanes = list(islice(offsets, LANES + 1))
    if len(lanes) > LANES:
        raise ValueError(f"a warp has {LANES} lanes, and more offsets than that were given")
    for lane, given in enumerate(lanes):
        if given is None:
            continue
        try:
            lanes[lane] = offset = operator.index(given)
        except TypeError:
            raise TypeError(
                f"lane {lane}: an offset is an integer or None, not {given!r}"
            ) from None
        if offset < 0:
            raise ValueError(
                f"lane {lane}: offset {offset} is negative. Use None for an idle lane."
            )
        if offset % width:
            raise ValueError(
                f"lane {lane}: offset {offset} is misaligned. Offsets are in bytes, "
                f"and a GPU faults unless they are multiples of the width, {width}."
            )
    return lanes + [None] * (LANES - len(lanes))


class Footprint(NamedTuple):
    """What one warp's access to global memory touches, and how many different bytes it wants."""

    sectors: int
    lines: int
    useful_bytes: int


def footprint(offsets: Offsets, width: int) -> Footprint:
    """The arguments are those of `sectors`."""
    starts = {offset for offset in _lanes(offsets, width) if offset is not None}
    return Footprint(
        sectors=len({start // SECTOR_BYTES for start in starts}),
        lines=len({start // LINE_BYTES for start in starts}),
        useful_bytes=len(starts) * width,
    )


def sectors(offsets: Offsets, width: int) -> int:
    """Count the 32-byte sectors that one warp's access to global memory touches.

    `offsets` are the lanes' byte offsets from an aligned base, and each lane moves `width` bytes.
    A lane is idle if its offset is None, or if the list ends before it.
    """
    return footprint(offsets, width).sectors


class Schedule(NamedTuple):
    """How the banks serve one warp's load.

    Attributes:
        group: how many consecutive lanes may share a pass.
        wavefronts: how many passes there are.
        passes: the pass that serves each lane, from 0; None for an idle lane. The count was checked
            against the hardware, but the order within a group is only one that would do.
    """

    group: int
    wavefronts: int
    passes: tuple[int | None, ...]


def _pairs_agree(lanes: Sequence[int | None], distance: int) -> bool:
    for lane, mine in enumerate(lanes):
        theirs = lanes[lane ^ distance]
        if mine != theirs and mine is not None and theirs is not None:
            return False
    return True


def schedule(lanes: Sequence[int | None], width: int) -> Schedule:
    """Serve all 32 `lanes`, whose offsets must be valid: `wavefronts` is the one that checks."""
    group = BANKS * BANK_BYTES // max(width, BANK_BYTES)
    if group < LANES and (_pairs_agree(lanes, 1) or _pairs_agree(lanes, 2)):
        group *= 2
    passes: list[int | None] = []
    total = 0
    for first in range(0, LANES, group):
        next_pass_of_bank = [total] * BANKS
        pass_of_word: dict[int, int] = {}
        for offset in lanes[first : first + group]:
            if offset is None:
                passes.append(None)
                continue
            # An aligned wide access covers a run of banks, and its first is as busy as the others.
            word = offset // BANK_BYTES
            if word not in pass_of_word:
                bank = word % BANKS
                pass_of_word[word] = next_pass_of_bank[bank]
                next_pass_of_bank[bank] += 1
            passes.append(pass_of_word[word])
        total = max(next_pass_of_bank)
    return Schedule(group, total, tuple(passes))


def wavefronts(offsets: Offsets, width: int) -> int:
    """Count the passes through the banks that one warp's load from shared memory takes.

    The arguments are those of `sectors`. A bank serves one 32-bit word a pass, to any number of
    lanes. Loads of 8 and 16 bytes are served in groups of 16 and 8 lanes, or twice that many when
    every lane has the address of lane `i ^ 1`, or every lane that of lane `i ^ 2`.
    """
    return schedule(_lanes(offsets, width), width).wavefronts
