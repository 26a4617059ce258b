"""Plots of measurements. A series takes the colour of the kind of memory that its label names."""

from collections import Counter
from collections.abc import Callable, Mapping
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from cudamem.figures.style import INK, NEUTRAL, colour_of, is_dark, new_figure, picture
from cudamem.units import format_bytes, format_seconds

_FORMATS: dict[str, Callable[[float], str]] = {
    "bytes": format_bytes,
    "seconds": format_seconds,
    "share": lambda share: f"{share * 100:.3g}%",
}


def _format(value: float, unit: str) -> str:
    if unit in _FORMATS:
        return _FORMATS[unit](value)
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def label_axis(axis: Axis, label: str, unit: str | None, log: bool) -> None:
    axis.set_label_text(label)
    if log:
        low, high = axis.get_data_interval()
        step = 4 if high / low < 5000 else 16 if high / low < 1e6 else 32
        base = {"bytes": step, "doublings": 2}.get(unit or "", 10)
        multiples = (1, 2, 5) if base == 10 and high / low < 100 else (1,)
        axis.set_major_locator(LogLocator(base=base, subs=multiples, numticks=12))
        axis.set_minor_locator(NullLocator())
    write = _FORMATS.get(unit or "", "{:g}".format)
    axis.set_major_formatter(FuncFormatter(lambda value, _: write(value) if value else "0"))


class Ceiling(NamedTuple):
    label: str
    gbps: float


def _ceiling(link: Any, peak: float | None) -> Ceiling | None:
    if link:
        return Ceiling(f"{link} signals at {link.gbps:.1f} GB/s", link.gbps)
    return Ceiling(f"device memory peaks at {peak:,.0f} GB/s", peak) if peak else None


def draw_bars(
    axes: Axes,
    values: Mapping[str, float],
    unit: str,
    ceiling: Ceiling | None = None,
    kind: str = "",
) -> None:
    longest = max(*values.values(), ceiling.gbps if ceiling else 0)
    for place, (label, value) in enumerate(values.items()):
        colour, is_inside = colour_of(label, otherwise=colour_of(kind)), value > 0.6 * longest
        if label.startswith("model"):
            colour = "white"
        axes.barh(label, value, 0.66, color=colour, edgecolor=INK if colour == "white" else None)
        axes.annotate(
            _format(value, unit),
            (value, place),
            (-5 if is_inside else 5, 0),
            textcoords="offset points",
            ha="right" if is_inside else "left",
            va="center_baseline",
            color="white" if is_inside and is_dark(colour) else "black",
        )
    axes.set_ylim(len(values) - 0.45, -0.55)
    axes.set_xlim(0, longest * 1.02)
    axes.xaxis.set_visible(False)
    axes.spines["bottom"].set_visible(False)
    axes.tick_params(left=False)
    if ceiling:
        axes.axvline(ceiling.gbps, color=NEUTRAL, linestyle="--", linewidth=1, zorder=0)
        axes.annotate(
            ceiling.label,
            (ceiling.gbps, 0),
            (0, -3),
            ("data", "axes fraction"),
            "offset points",
            ha="right",
            va="top",
            color=NEUTRAL,
            fontsize=10,
        )


@picture
def bars(
    values: Mapping[str, float],
    unit: str,
    title: str,
    link: Any = None,
    peak: float | None = None,
    kind: str = "",
) -> Figure:
    """One labelled bar a value, which is hollow if its label starts with "model".

    `unit` is "seconds" or any text. `link` draws PCIe's ceiling, and `peak` device memory's.
    `kind` names the memory of the bars whose labels name none.
    """
    ceiling = _ceiling(link, peak)
    figure = new_figure(0.6 + 0.42 * len(values) + 0.25 * bool(ceiling))
    figure.suptitle(title, x=0.01, ha="left", fontsize=11, fontweight="bold")
    draw_bars(figure.add_subplot(), values, unit, ceiling, kind)
    return figure


@picture
def curves(
    series: Mapping[str, Mapping[Any, float]],
    x: str,
    y: str,
    *,
    units: tuple[str | None, str | None] = (None, None),
    log: str = "",
    link: Any = None,
    peak: float | None = None,
    marks: Mapping[str, float] | None = None,
) -> Figure:
    """One line for each `{x: y}` in `series`. A label that starts with "model" gets no markers.

    `units` are "bytes", "seconds", "share", "doublings" or None; `log` holds "x", "y" or both;
    `marks` are labelled places on the x axis.
    """
    ceiling = _ceiling(link, peak)
    figure = new_figure(3.9)
    axes = figure.add_subplot()
    uses: Counter[str] = Counter()
    # Each line has its own marker, so that none is told from another by colour alone.
    for (label, points), marker in zip(series.items(), cycle("os^Dv")):
        colour = INK if label.startswith("model") else colour_of(label)
        line = ("-", "--", ":")[uses[colour] % 3]
        uses[colour] += 1
        style: dict[str, Any] = {
            "color": colour,
            "linestyle": line,
            "marker": marker,
            "markersize": 4.5,
        }
        if label.startswith("model"):
            style = {"color": INK, "linewidth": 1, "linestyle": line}
        axes.plot(list(points), list(points.values()), label=label, **style)
    axes.set_xscale("log" if "x" in log else "linear")
    axes.set_yscale("log" if "y" in log else "linear")
    if ceiling:
        axes.axhline(ceiling.gbps, color=NEUTRAL, linestyle="--", linewidth=1)
        axes.annotate(
            ceiling.label,
            (0.01, ceiling.gbps),
            (0, 3),
            ("axes fraction", "data"),
            "offset points",
            color=NEUTRAL,
            fontsize=10,
        )
    for label, place in (marks or {}).items():
        axes.axvline(place, color=NEUTRAL, linestyle=":", linewidth=1.2)
        axes.annotate(
            label,
            (place, 0.97),
            (-4, 0),
            ("data", "axes fraction"),
            "offset points",
            ha="right",
            va="top",
            color=NEUTRAL,
            fontsize=10,
        )
    if "y" not in log:
        axes.set_ylim(0, axes.get_ylim()[1] * 1.05)
    if "x" not in log:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    label_axis(axes.xaxis, x, units[0], "x" in log)
    label_axis(axes.yaxis, y, units[1], "y" in log)
    axes.grid()
    columns = len(series) if sum(len(label) + 8 for label in series) < 80 else 2
    figure.legend(loc="outside upper center", ncols=columns, handlelength=2.6)
    return figure


@picture
def images(pictures: Mapping[str, np.ndarray]) -> Figure:
    """Images side by side, each under its title. One without colour channels is from 0 to 1."""
    height, width = next(iter(pictures.values())).shape[:2]
    figure = new_figure(0.4 + 6.8 / len(pictures) * height / width)
    for axes, (title, pixels) in zip(
        figure.subplots(1, len(pictures), squeeze=False)[0], pictures.items(), strict=True
    ):
        axes.imshow(pixels, interpolation="nearest", cmap="YlGnBu_r", vmin=0, vmax=1)
        axes.set_title(title)
        axes.set_axis_off()
    return figure
