"""Draws measured spans of work."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from cudamem.figures.style import DEVICE, INK, NEUTRAL, PAGEABLE, PINNED, new_figure, picture, tint

Spans = Sequence[tuple[str, str, float, float]]


def _colour(row: str, title: str) -> str:
    """A copy takes the colour of the host memory that the panel's title names."""
    if row in ("upload", "download"):
        return PAGEABLE if "pageable" in title.lower() else PINNED
    return NEUTRAL if row.startswith("CPU") else DEVICE


@picture
def timelines(panels: Mapping[str, Spans], same_scale: bool = True) -> Figure:
    """One panel for each list of (row, label, start, end), with times in seconds."""
    rows = {title: list(dict.fromkeys(row for row, *_ in spans)) for title, spans in panels.items()}
    heights = [len(names) for names in rows.values()]
    figure = new_figure(0.5 + 0.3 * sum(heights) + (0.4 if same_scale else 0.6) * len(panels))
    grid = figure.subplots(len(panels), squeeze=False, sharex=same_scale, height_ratios=heights)[
        :, 0
    ]
    ends = {title: max(end for *_, end in spans) for title, spans in panels.items()}
    for axes, (title, spans) in zip(grid, panels.items(), strict=True):
        longest = max(ends.values()) if same_scale else ends[title]
        for row, label, start, end in spans:
            place, colour = rows[title].index(row), _colour(row, title)
            axes.barh(
                place,
                (end - start) * 1e3,
                0.76,
                start * 1e3,
                color=tint(colour, 0.45),
                edgecolor=colour,
                linewidth=0.8,
            )
            if (end - start) / longest > 0.006 + 0.011 * len(label):
                axes.text(
                    (start + end) * 500,
                    place,
                    label,
                    ha="center",
                    va="center_baseline",
                    fontsize=8.5,
                    color=INK,
                )
        axes.set_yticks(range(len(rows[title])), rows[title])
        axes.set_ylim(len(rows[title]) - 0.5, -0.5)
        axes.set_xlim(0, longest * 1.01e3)
        axes.set_title(title)
        axes.tick_params(left=False)
        axes.grid(axis="x")
    grid[-1].set_xlabel("milliseconds")
    return figure
