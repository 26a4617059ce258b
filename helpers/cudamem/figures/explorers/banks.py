"""One warp's load from shared memory, in banks and passes."""

from functools import cache

from matplotlib.figure import Figure

from cudamem.figures.explorers.controls import Control, tabulate
from cudamem.figures.explorers.output import Explorer, assemble
from cudamem.figures.explorers.still import EMPTY, Still
from cudamem.figures.style import NEUTRAL, SHARED, picture
from cudamem.model.access import BANK_BYTES, BANKS, LANES, WIDTHS, Schedule, schedule

_TITLE = "One warp loads from shared memory"
_ROW = 32  # elements in a row of the tile
_SWIZZLE = "XOR"
_STRIDE = Control("stride", "Stride, in elements", range(34), _ROW)
_OFFSET = Control("offset", "Offset, in elements", range(8), 0)
_WIDTH = Control("width", "Width, in bytes", WIDTHS, 4, "buttons")
_PADDING = Control("padding", "Padding a row, or swizzle", (*range(5), _SWIZZLE), 0, "buttons")
_CONTROLS = (_STRIDE, _OFFSET, _WIDTH, _PADDING)
_EXAMPLES: dict[str, dict[str, int | str]] = {
    "A row": {"stride": 1},
    "A column": {},
    "Padded": {"padding": 1},
    "Swizzled": {"padding": _SWIZZLE},
    "All the same": {"stride": 0},
}


@cache
def _places(padding: int | str) -> tuple[int, ...]:
    """Where each element that the controls can reach is stored, counted in elements."""
    last = max(_OFFSET.values) + (LANES - 1) * max(_STRIDE.values)
    cells = (divmod(element, _ROW) for element in range(last + 1))
    if isinstance(padding, int):
        return tuple(row * (_ROW + padding) + column for row, column in cells)
    return tuple(row * _ROW + (column ^ row) % _ROW for row, column in cells)


def _addresses(stride: int, offset: int, width: int, padding: int | str) -> list[int]:
    places = _places(padding)
    read = places[offset::stride][:LANES] if stride else [places[offset]] * LANES
    return [place * width for place in read]


def _schedule(stride: int, offset: int, width: int, padding: int | str) -> Schedule:
    return schedule(_addresses(stride, offset, width, padding), width)


@picture
def _still(addresses: list[int], served: Schedule, settings: str, result: str) -> Figure:
    left, top, across, down = 8.0, Still.TOP + 1.7, 2.85, 1.75
    sheet = Still(top + down * served.wavefronts + 4, _TITLE, settings, result)
    size = (across - 0.25, down - 0.2)
    sheet.label((4, top - 1.2), "bank", NEUTRAL)
    for bank in range(0, BANKS, 4):
        sheet.label((left + bank * across + size[0] / 2, top - 1.2), bank, NEUTRAL)
    for number in (1, *range(8, served.wavefronts + 1, 8)):
        sheet.label((4, top + (number - 0.5) * down), f"pass {number}", NEUTRAL)
    rows = [top + number * down for number in range(served.wavefronts)]
    columns = [(left + bank * across, top) for bank in range(BANKS)]
    sheet.tiles(columns, (size[0], rows[-1] + size[1] - top), EMPTY)
    corners = [
        (left + address // BANK_BYTES % BANKS * across, rows[number])
        for address, number in zip(addresses, served.passes, strict=True)
        if number is not None
    ]
    sheet.tiles(corners, size, SHARED)
    for lane, (x, y) in enumerate(corners):
        sheet.label((x + size[0] / 2, y + size[1] / 2), lane)
    sheet.text((1, rows[-1] + down + 2.2), "Each numbered tile is a lane's word.", "left", size=8)
    return sheet.figure


def bank_explorer() -> Explorer:
    """Change a load's stride, offset, width and padding, and see its lanes queue at the banks."""
    stride, offset, width, padding = opening = [control.opening for control in _CONTROLS]
    served = _schedule(*opening)
    settings = (
        f"Lane i reads element {offset} + i × {stride}, of {width} bytes: "
        f"a column of a tile {_ROW} wide, with padding {padding}."
    )
    result = f"{served.wavefronts} wavefronts: every lane wants a different word of the same bank."
    return assemble(
        "banks",
        title=_TITLE,
        controls=_CONTROLS,
        examples=_EXAMPLES,
        data={
            "banks": BANKS,
            "bankBytes": BANK_BYTES,
            "row": _ROW,
            "swizzle": _SWIZZLE,
            "places": tabulate(_places, _PADDING),
            "schedules": tabulate(_schedule, *_CONTROLS),
        },
        note="The model counts the passes; the hardware may take them in another order.",
        still=_still(_addresses(*opening), served, settings, result),
        alt=f"{_TITLE}, drawn with a column for each bank and a row for each pass. "
        f"{settings} {result}",
    )
