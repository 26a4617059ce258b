"""Boxes and arrows on a sheet 100 units wide, for the book's diagrams."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch, Rectangle

from cudamem.figures.style import INK, NEUTRAL, WIDTH, tint

Point = tuple[float, float]


class Sketch:
    def __init__(self, height: float) -> None:
        self.figure = Figure(figsize=(WIDTH, WIDTH * height / 100))
        self._axes = self.figure.add_axes((0, 0, 1, 1), xlim=(0, 100), ylim=(height, 0))
        self._axes.set_axis_off()

    def text(
        self,
        at: Point,
        words: str,
        align: str = "center",
        bold: bool = False,
        size: float = 10.5,
        family: str = "DejaVu Sans",
    ) -> None:
        self._axes.text(
            *at,
            words,
            ha=align,
            va="center",
            fontsize=size,
            fontfamily=family,
            fontweight="bold" if bold else "normal",
        )

    def _rectangle(self, corner: Point, size: Point, **style: Any) -> None:
        self._axes.add_patch(
            FancyBboxPatch(corner, *size, boxstyle="round,pad=0,rounding_size=0.9", **style)
        )

    def cell(self, corner: Point, size: Point, words: str = "", colour: str | None = None) -> None:
        """A small square-cornered box, for rows and grids of them. Without a colour it is empty."""
        face = tint(colour, 0.5) if colour else "white"
        self._axes.add_patch(
            Rectangle(corner, *size, facecolor=face, edgecolor=NEUTRAL, linewidth=0.6)
        )
        self.text((corner[0] + size[0] / 2, corner[1] + size[1] / 2 + 0.1), words, size=9)

    def line(self, start: Point, end: Point, width: float = 0.8) -> None:
        self._axes.plot(*zip(start, end, strict=True), color=INK, linewidth=width)

    def box(self, corner: Point, size: Point, words: str = "", colour: str = NEUTRAL) -> None:
        self._rectangle(corner, size, facecolor=tint(colour), edgecolor=colour, linewidth=1.5)
        self.text((corner[0] + size[0] / 2, corner[1] + size[1] / 2), words)

    def region(self, corner: Point, size: Point, title: str = "") -> None:
        self._rectangle(corner, size, facecolor="#F7F8FA", edgecolor="#C5CAD1", zorder=0)
        self.text((corner[0] + 1.5, corner[1] + 2.6), title, "left", bold=True)

    def arrow(
        self,
        start: Point,
        end: Point,
        *,
        both: bool = False,
        width: float = 1.5,
        bend: float = 0,
        dashed: bool = False,
    ) -> None:
        self._axes.add_patch(
            FancyArrowPatch(
                start,
                end,
                arrowstyle="<|-|>" if both else "-|>",
                mutation_scale=11 + width,
                connectionstyle=f"arc3,rad={bend}",
                color=INK,
                linewidth=width,
                linestyle=(0, (3, 2)) if dashed else "-",
                shrinkA=1,
                shrinkB=1,
                joinstyle="miter",
            )
        )

    def pipe(self, corner: Point, size: Point) -> None:
        """A connection whose thickness stands for its bandwidth."""
        self._axes.bar(
            corner[0], size[1], size[0], corner[1], align="edge", color=NEUTRAL, zorder=0.5
        )
