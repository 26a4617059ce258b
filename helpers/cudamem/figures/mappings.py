"""The diagrams of virtual memory: addresses above, physical memory below, mappings between."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from cudamem.figures.sketch import Sketch
from cudamem.figures.style import DEVICE, picture

# Whether there are addresses, memory and a mapping, and what the mapping is called.
_STATES = {
    "create": (False, True, False, ""),
    "reserve": (True, True, False, ""),
    "map": (True, True, True, "no access"),
    "set access": (True, True, True, "read, write"),
    "unmap": (True, True, False, ""),
    "release": (True, False, False, ""),
    "free": (False, False, False, ""),
}


@picture
def mapping(*steps: str) -> Figure:
    """The state of things after each of the steps, side by side."""
    sketch = Sketch(27)
    for place, step in enumerate(steps):
        left = 50.5 + 33 * (place - len(steps) / 2)
        has_addresses, has_memory, is_mapped, access = _STATES[step]
        sketch.region((left, 1), (32, 25), f"After {step}")
        if has_addresses:
            sketch.cell((left + 3, 6.5), (26, 5), "addresses")
        if has_memory:
            sketch.cell((left + 3, 18.5), (26, 5), "physical memory", DEVICE)
        if is_mapped:
            sketch.arrow((left + 10, 11.5), (left + 10, 18.5), dashed=step == "map")
            sketch.text((left + 12, 15), access, "left", size=10)
        if not (has_addresses or has_memory):
            sketch.text((left + 16, 15), "nothing is left", size=10)
    return sketch.figure


@picture
def page_table(addresses: Sequence[str], memory: Sequence[str]) -> Figure:
    """A row of addresses and a row of memory. An address is joined to the memory of its name."""
    sketch = Sketch(24)
    sketch.text((1, 3.5), "addresses", "left", bold=True)
    sketch.text((1, 20), "memory", "left", bold=True)
    width = min(16, 82 / max(len(addresses), len(memory)))
    for place, name in enumerate(memory):
        sketch.cell((17 + width * place, 17.5), (width, 5), name, DEVICE if name else None)
    for place, name in enumerate(addresses):
        sketch.cell((17 + width * place, 1), (width, 5), name)
        if name and name in memory:
            start, end = (17 + width * (index + 0.5) for index in (place, memory.index(name)))
            sketch.arrow((start, 6), (end, 17.5))
    return sketch.figure


@picture
def remap_or_share() -> Figure:
    sketch = Sketch(33)
    sketch.region((1, 1), (48, 31), "Remapping: two memories")
    sketch.cell((15, 7), (20, 5), "one address")
    for left, name, when in ((4, "GPU 0", "before"), (28, "GPU 1", "after")):
        sketch.cell((left, 24), (18, 5), f"on {name}", DEVICE)
        sketch.arrow((25, 12), (left + 9, 24), dashed=when == "before")
        sketch.text((left + (5 if when == "before" else 13), 17), when, size=10)
    sketch.region((51, 1), (48, 31), "Sharing: one")
    sketch.cell((66, 24), (18, 5), "on GPU 0", DEVICE)
    for left, name in ((54, "GPU 0"), (78, "GPU 1")):
        sketch.cell((left, 7), (18, 5), f"{name}'s access")
        sketch.arrow((left + 9, 12), (75, 24))
    return sketch.figure
