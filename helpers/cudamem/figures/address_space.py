"""The diagrams of unified addresses, managed memory and structs."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from cudamem.figures.sketch import Sketch
from cudamem.figures.style import DEVICE, MANAGED, NEUTRAL, PAGEABLE, ZERO_COPY, colour_of, picture
from cudamem.units import format_bytes


@picture
def address_map(allocations: Mapping[str, tuple[int, int]]) -> Figure:
    """Each named (address, size), highest first, with the gaps between them."""
    ordered = sorted(allocations.items(), key=lambda item: item[1], reverse=True)
    sketch = Sketch(9 * len(ordered) - 2)
    for row, (name, (address, nbytes)) in enumerate(ordered):
        top = 1 + 9 * row
        sketch.text((30, top + 2.5), f"{address:#016x}", "right", family="monospace")
        sketch.box((33, top), (52, 5), f"{name}, {format_bytes(nbytes)}", colour_of(name))
        if row:
            gap = ordered[row - 1][1][0] - address - nbytes
            words = f"{format_bytes(gap)} between" if gap else "next to each other"
            sketch.text((59, top - 2), words, size=9.5)
    return sketch.figure


@picture
def three_ways() -> Figure:
    sketch = Sketch(43)
    ways = (
        ("Device memory", "you copy;\nthe CPU may not touch", DEVICE, (False, True)),
        ("Zero-copy", "the pages stay;\neach access crosses", ZERO_COPY, (True, False)),
        ("Managed", "the pages move\nto whoever touches them", MANAGED, (True, True)),
    )
    for place, (title, words, colour, homes) in enumerate(ways):
        left = 1 + 33 * place
        sketch.region((left, 1), (32, 41), title)
        for side, (name, is_home) in enumerate(zip(("CPU", "GPU"), homes, strict=True)):
            x = left + 2 + 17 * side
            sketch.box((x, 7), (11, 6), name)
            sketch.box((x, 23), (11, 8), "pages" if is_home else "", colour if is_home else NEUTRAL)
            if is_home:
                sketch.arrow((x + 5.5, 13), (x + 5.5, 23))
        if not homes[1]:
            sketch.arrow((left + 23, 13), (left + 11, 23))
        if all(homes):
            sketch.arrow((left + 13, 27), (left + 19, 27), both=True)
        sketch.text((left + 16, 36.5), words, size=9.5)
    return sketch.figure


def _pages(sketch: Sketch, left: float, top: float, host: str, device: str) -> None:
    """Two rows of pages, in which "#" is present."""
    for row, (name, pages) in enumerate((("host", host), ("GPU", device))):
        sketch.text((left + 1.5, top + 2.2 + 11 * row), name, "left", size=9.5)
        for index, page in enumerate(pages):
            corner = (left + 9 + 4.2 * index, top + 11 * row)
            sketch.cell(corner, (4.2, 4.4), colour=MANAGED if page == "#" else None)


@picture
def page_fault() -> Figure:
    sketch = Sketch(36)
    stages = (
        ("1. A fault", "#####", ".....", "a warp touches a page\nthat is not there, and waits"),
        ("2. A migration", "#..##", ".##..", "the driver moves it,\nand some neighbours"),
        ("3. A replay", "#..##", ".##..", "the load is tried again,\nand finds the page"),
    )
    for place, (title, host, device, words) in enumerate(stages):
        left = 1 + 33 * place
        sketch.region((left, 1), (32, 34), title)
        _pages(sketch, left, 7.5, host, device)
        sketch.text((left + 16, 29.5), words, size=9.5)
    for left, mark in ((1, "?"), (67, "✓")):
        sketch.text((left + 15.3, 20.8), mark, bold=True)
    for index in (1, 2):
        sketch.arrow((45.1 + 4.2 * index, 12), (45.1 + 4.2 * index, 18.5))
    return sketch.figure


@picture
def advice() -> Figure:
    sketch = Sketch(36)
    hints = (
        ("ReadMostly", "#####", "a reader gets a copy;\na write destroys the others"),
        ("PreferredLocation", ".....", "on a fault, map the page\nwhere it is, if possible"),
        ("AccessedBy", ".....", "keep it mapped in advance,\nso that there is no fault"),
    )
    for place, (title, device, words) in enumerate(hints):
        left = 1 + 33 * place
        sketch.region((left, 1), (32, 34), title)
        _pages(sketch, left, 7.5, "#####", device)
        sketch.text((left + 16, 29.5), words, size=9.5)
        for index in ((), (1,), range(5))[place]:
            x = left + 11.1 + 4.2 * index
            sketch.arrow((x, 18.5), (x, 12), dashed=True)
    return sketch.figure


@picture
def struct_layouts(dtypes: Mapping[str, np.dtype]) -> Figure:
    """Each record's bytes in a row. Those that no field covers are padding."""
    byte = 96 / max(dtype.itemsize for dtype in dtypes.values())
    sketch = Sketch(14.5 * len(dtypes))
    for row, (title, dtype) in enumerate(dtypes.items()):
        top = 5 + 14.5 * row
        sketch.text((2, top - 2.5), f"{title}: {dtype.itemsize} bytes", "left", bold=True)
        for index in range(dtype.itemsize):
            sketch.cell((2 + byte * index, top), (byte, 5))
        for name, (field, offset, *_) in (dtype.fields or {}).items():
            sketch.cell((2 + byte * offset, top), (byte * field.itemsize, 5), name, NEUTRAL)
            sketch.text((2.2 + byte * offset, top + 7), str(offset), "left", size=9)
    return sketch.figure


@picture
def shallow_and_deep() -> Figure:
    sketch = Sketch(47)
    for top, title in ((1, "A shallow copy: the pointer still leads home"), (24.5, "A deep copy")):
        sketch.region((1, top), (98, 21.5), title)
        for left, colour in ((4, PAGEABLE), (56, DEVICE)):
            for place, name in enumerate(("id", "length", "name")):
                sketch.cell((left + 9 * place, top + 6), (9, 4.5), name, colour)
        sketch.cell((20, top + 15), (16, 4.5), "'walrus'", PAGEABLE)
        sketch.arrow((26.5, top + 10.5), (26.5, top + 15))
        sketch.text((4, top + 17.3), "host", "left", size=10)
        sketch.text((96, top + 8.3), "device", "right", size=10)
    sketch.arrow((78.5, 11.5), (36, 18.5), dashed=True, bend=-0.08)
    sketch.cell((72, 39.5), (16, 4.5), "'walrus'", DEVICE)
    sketch.arrow((78.5, 35), (78.5, 39.5))
    return sketch.figure


@picture
def flattened() -> Figure:
    words = ("ox", "walrus", "emu")
    starts = np.cumsum([0, *map(len, words)])
    sketch = Sketch(22)
    sketch.text((1, 3.5), "starts", "left", bold=True)
    sketch.text((1, 18), "letters", "left", bold=True)
    for place, start in enumerate(starts):
        sketch.cell((14 + 12 * place, 1), (12, 5), str(start), DEVICE)
        sketch.arrow((20 + 12 * place, 6), (14 + 7 * start, 15.5))
    for place, letter in enumerate("".join(words)):
        sketch.cell((14 + 7 * place, 15.5), (7, 5), letter, DEVICE)
    return sketch.figure
