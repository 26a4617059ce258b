"""One look for every figure, and one colour for each kind of memory."""

import functools
import io
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ParamSpec

import matplotlib as mpl
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

# From the Okabe-Ito palette, whose colours stay apart for colour-blind readers.
PAGEABLE = "#E69F00"
PINNED = "#0072B2"
DEVICE = "#009E73"
ZERO_COPY = "#56B4E9"
SHARED = "#CC79A7"
LOCAL = "#D55E00"
# From Paul Tol's palettes, made for the same readers.
REGISTERS = "#882255"
CONSTANT = "#997700"
TEXTURE = "#332288"
MANAGED = "#AA4499"
INK = "#22262B"
NEUTRAL = "#6B7480"
WIDTH = 7.0
DPI = 160

_COLOUR_OF_WORD = {
    "managed": MANAGED,
    "zero-copy": ZERO_COPY,
    "pageable": PAGEABLE,
    "pinned": PINNED,
    "local": LOCAL,
    "registers": REGISTERS,
    "register": PINNED,  # The verb, as in cudaHostRegister.
    "shared": SHARED,
    "constant": CONSTANT,
    "texture": TEXTURE,
    "device": DEVICE,
    "global": DEVICE,
    "cudamem.": INK,
}
RC: dict[Any, Any] = {
    "font.family": "DejaVu Sans",
    "font.size": 11,
    "text.color": INK,
    "text.parse_math": False,
    "figure.facecolor": "white",
    "axes.facecolor": "white",
    "axes.edgecolor": NEUTRAL,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.axisbelow": True,
    "xtick.color": INK,
    "ytick.color": INK,
    "grid.color": "#E3E6EA",
    "legend.frameon": False,
    "legend.fontsize": 10,
}


def colour_of(label: str, otherwise: str = NEUTRAL) -> str:
    """The colour of the kind of memory that a label names."""
    return next(
        (colour for word, colour in _COLOUR_OF_WORD.items() if word in label.lower()), otherwise
    )


def is_dark(colour: str) -> bool:
    """Whether white text on it is clearer than black."""
    red, green, blue = (channel**2.2 for channel in to_rgb(colour))
    return bool(0.21 * red + 0.72 * green + 0.07 * blue < 0.18)


def tint(colour: str, strength: float = 0.2) -> tuple[float, float, float]:
    red, green, blue = (1 - strength * (1 - channel) for channel in to_rgb(colour))
    return red, green, blue


def new_figure(height: float) -> Figure:
    return Figure(figsize=(WIDTH, height), layout="constrained")


@dataclass(frozen=True)
class Picture:
    """A finished figure, which a notebook shows when it is a cell's last value."""

    png: bytes = field(repr=False)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.png, {"width": round(WIDTH * 100)}


Arguments = ParamSpec("Arguments")


def picture(draw: Callable[Arguments, Figure]) -> Callable[Arguments, Picture]:
    """Draw in the book's style, and leave the reader's matplotlib settings as they were."""

    @functools.wraps(draw)
    def render(*args: Arguments.args, **keywords: Arguments.kwargs) -> Picture:
        png = io.BytesIO()
        with mpl.rc_context(RC):
            draw(*args, **keywords).savefig(png, format="png", dpi=DPI)
        return Picture(png.getvalue())

    return render
