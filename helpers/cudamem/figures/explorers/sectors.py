"""One warp's load from global memory, in sectors."""

from matplotlib.figure import Figure

from cudamem.figures.explorers.controls import Control, tabulate
from cudamem.figures.explorers.output import Explorer, assemble
from cudamem.figures.explorers.still import Still
from cudamem.figures.style import DEVICE, picture, tint
from cudamem.model.access import LANES, LINE_BYTES, SECTOR_BYTES, WIDTHS, Footprint, footprint

_TITLE = "One warp loads from global memory"
_STRIDE = Control("stride", "Stride, in elements", range(34), 2)
_OFFSET = Control("offset", "Offset, in elements", range(33), 0)
_WIDTH = Control("width", "Width, in bytes", WIDTHS, 4, "buttons")
_CONTROLS = (_STRIDE, _OFFSET, _WIDTH)
_EXAMPLES = {
    "Neighbours": {"stride": 1},
    "Off by one": {"stride": 1, "offset": 1},
    "Every other": {},
    "A sector each": {"stride": 8},
    "All the same": {"stride": 0},
}


def _addresses(stride: int, offset: int, width: int) -> list[int]:
    return [(offset + lane * stride) * width for lane in range(LANES)]


def _footprint(stride: int, offset: int, width: int) -> Footprint:
    return footprint(_addresses(stride, offset, width), width)


@picture
def _still(addresses: list[int], width: int, settings: str, result: str) -> Figure:
    lines = sorted({address // LINE_BYTES for address in addresses})
    sheet = Still(Still.TOP + 8 * len(lines) + 7, _TITLE, settings, result)
    byte = 0.675

    def corner(address: int) -> tuple[float, float]:
        line, within = divmod(address, LINE_BYTES)
        x = 10 + within * byte + within // SECTOR_BYTES * 0.8
        return x, Still.TOP + 3 + 8 * lines.index(line)

    for line in lines:
        sheet.text((1, corner(line * LINE_BYTES)[1] + 2), f"line {line}", "left", size=9)
    for sector in sorted({address // SECTOR_BYTES for address in addresses}):
        x, y = corner(sector * SECTOR_BYTES)
        sheet.tiles([(x, y)], (SECTOR_BYTES * byte, 4), tint(DEVICE))
        sheet.text((x, y - 1.4), f"sector {sector}", "left", size=8)
    sheet.tiles(map(corner, addresses), (width * byte, 4), DEVICE)
    for lane, (x, y) in enumerate(map(corner, addresses)):
        sheet.label((x + width * byte / 2, y + 2), lane)
    key = "Solid: used by that lane. Pale: fetched, but wasted."
    sheet.text((1, Still.TOP + 8 * len(lines) + 5.2), key, "left", size=8)
    return sheet.figure


def sector_explorer() -> Explorer:
    """Change a load's stride, offset and width, and see which sectors its lanes land in."""
    stride, offset, width = (control.opening for control in _CONTROLS)
    touched = _footprint(stride, offset, width)
    fetched = touched.sectors * SECTOR_BYTES
    settings = f"Lane i reads element {offset} + i × {stride}, of {width} bytes."
    result = (
        f"{touched.sectors} sectors in {touched.lines} lines: {touched.useful_bytes} of "
        f"{fetched} bytes are used, or {touched.useful_bytes / fetched:.0%}."
    )
    return assemble(
        "sectors",
        title=_TITLE,
        controls=_CONTROLS,
        examples=_EXAMPLES,
        data={
            "lanes": LANES,
            "sectorBytes": SECTOR_BYTES,
            "lineBytes": LINE_BYTES,
            "footprints": tabulate(_footprint, *_CONTROLS),
        },
        note=f"The array starts on a {LINE_BYTES}-byte line.",
        still=_still(_addresses(stride, offset, width), width, settings, result),
        alt=f"{_TITLE}, drawn as rows of sectors with each lane's bytes marked. "
        f"{settings} {result}",
    )
