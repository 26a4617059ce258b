"""The sheet for an explorer's still picture, which stands in wherever scripts do not run."""

from collections.abc import Iterable

from matplotlib.collections import PolyCollection
from matplotlib.typing import ColorType

from cudamem.figures.sketch import Point, Sketch

EMPTY = "#EEF0F3"


class Still(Sketch):
    """A title, the settings and the result, above a drawing that starts at `TOP`."""

    TOP = 14.0

    def __init__(self, height: float, title: str, settings: str, result: str) -> None:
        super().__init__(height)
        self.text((1, 2.5), title, "left", bold=True, size=11)
        self.text((1, 6.3), settings, "left", size=10)
        self.text((1, 10), result, "left", bold=True, size=10)
        self.text((99, height - 1.8), "From cudamem.model, not a measurement", "right", size=8)

    def tiles(self, corners: Iterable[Point], size: Point, colour: ColorType) -> None:
        wide, high = size
        outlines = [
            [(x, y), (x + wide, y), (x + wide, y + high), (x, y + high)] for x, y in corners
        ]
        self._axes.add_collection(PolyCollection(outlines, facecolors=[colour]), autolim=False)

    def label(self, at: Point, words: object, colour: str = "black") -> None:
        self._axes.text(*at, str(words), ha="center", va="center_baseline", size=7.5, color=colour)
