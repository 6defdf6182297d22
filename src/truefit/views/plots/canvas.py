"""Figures and their shared look. Nothing here touches pyplot or Matplotlib's global settings."""

import io
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator, FuncFormatter, NullFormatter

from truefit.views.plots.fonts import families_for
from truefit.views.text import number, printable

INK, MUTED, FAINT = "#1f2933", "#66727f", "#e4e8ec"
# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
BLUE, RED, GREEN = COLOURS[:3]
_DASHES = ("-", (0, (5, 2)), (0, (1, 1.5)), (0, (6, 2, 1, 2)), (0, (2, 4)))


class Track(NamedTuple):
    """A line that an animation draws bit by bit."""

    line: Line2D
    times: np.ndarray  # when each of its points appears, in epochs


class Picture(Figure):
    """A figure that a notebook shows without pyplot, and that knows which of its lines can move."""

    def __init__(self, width: float = 7.2, height: float = 4.6) -> None:
        layout = ConstrainedLayoutEngine(h_pad=0.07, w_pad=0.08)
        super().__init__(figsize=(width, height), dpi=120, layout=layout, facecolor="white")
        FigureCanvasAgg(self)
        self.tracks: list[Track] = []

    def panel(self, *place: Any, **settings: Any) -> Axes:
        axes = self.add_subplot(*place, facecolor="white", axisbelow=True, **settings)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[:].set_color(MUTED)
        axes.tick_params(colors=MUTED, labelsize=9, labelfontfamily=families_for(""))
        axes.grid(color=FAINT, linewidth=0.7)
        return axes

    def add_legend(self, entries: Mapping[str, Artist], columns: int = 3) -> None:
        """A legend below the panels, where it can hide no data."""
        legend = self.legend(
            list(entries.values()),
            [""] * len(entries),
            loc="outside lower center",
            ncols=columns,
            frameon=False,
            fontsize=9,
            handlelength=2.8,
        )
        _name(legend, entries, round(self.get_figwidth() * 16.7) // columns + 10)

    def finished(self) -> "Picture":
        """With every text taken literally, in fonts that have its characters."""
        texts = self.findobj(Text)
        families = families_for("".join(text.get_text() for text in texts))
        for text in texts:
            text.set(parse_math=False, usetex=False, fontfamily=families)
        return self

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


class InAxes(Picture):
    """Stands in for a picture of one panel, and draws in the user's axes. Their style and their
    own texts stay as they are."""

    def __init__(self, axes: Axes) -> None:
        super().__init__()
        self._target = axes
        self._earlier = {text: text.get_text() for text in axes.findobj(Text)}

    def panel(self, *place: Any, **settings: Any) -> Axes:
        return self._target

    def colorbar(self, *mappable: Any, **settings: Any) -> Any:
        return self._target.figure.colorbar(*mappable, **settings)

    def add_legend(self, entries: Mapping[str, Artist], columns: int = 3) -> None:
        legend = self._target.legend(entries.values(), [""] * len(entries), loc="best", fontsize=8)
        _name(legend, entries, 40)

    def finished(self) -> Any:
        """The user's figure."""
        texts = [x for x in self._target.findobj(Text) if self._earlier.get(x) != x.get_text()]
        fallbacks = families_for("".join(text.get_text() for text in texts))
        for text in texts:
            families = list(dict.fromkeys([*text.get_fontfamily(), *fallbacks]))
            text.set(parse_math=False, usetex=False, fontfamily=families)
        return self._target.figure.figure  # which is not a subfigure


def _name(legend: Legend, labels: Iterable[str], most: int) -> None:
    """Afterwards, because a legend may leave out labels that start with an underscore."""
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(shortened(label, most))


def describe(axes: Axes, title: str, across: str, up: str) -> None:
    axes.set_title(
        shortened(title, min(_letters(axes, 13), 70)), loc="left", fontsize=11, color=INK
    )
    axes.set_xlabel(shortened(across, 70), fontsize=10, color=INK)
    axes.set_ylabel(shortened(up, 44), fontsize=10, color=INK)


def subtitle(axes: Axes, words: str) -> None:
    """A line of small print under the title."""
    if words:
        axes.set_title(axes.get_title("left"), loc="left", fontsize=11, color=INK, pad=18)
        place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points"}
        look: dict[str, Any] = {"fontsize": 8.5, "color": MUTED, "in_layout": False}
        axes.annotate(shortened(words, _letters(axes, 17)), (0, 1), (0, 5), **place, **look)


def _letters(axes: Axes, per_inch: int) -> int:
    """About how many fit across a panel."""
    inches = axes.bbox.width / axes.figure.dpi
    if isinstance(axes.yaxis.get_major_locator(), FixedLocator):  # names, which take the room
        names = "\n".join(text.get_text() for text in axes.get_yticklabels()).split("\n")
        inches -= max(map(len, names)) / 20
    return max(round(inches * per_inch), 24)


def say(axes: Axes, message: str) -> None:
    """Explain an empty panel."""
    axes.text(0.5, 0.5, message, transform=axes.transAxes, ha="center", va="center", color=MUTED)
    axes.set(xticks=[], yticks=[])


def shortened(text: str, most: int) -> str:
    text = printable(text)
    # The end is kept because that is where the levels of one category differ.
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def line_style(position: int, **changes: Any) -> dict[str, Any]:
    """Methods that agree draw the same line, so each has its own dashes as well as its colour."""
    return {
        "color": COLOURS[position % len(COLOURS)],
        "linestyle": _DASHES[position % len(_DASHES)],
        "linewidth": 2.0,
        **changes,
    }


def signed(value: float, digits: int = 3) -> str:
    return number(value, digits).replace("-", "\N{MINUS SIGN}")


def plain_ticks(axis: Any) -> None:
    """For logarithmic axes, whose usual labels go through a parser that threads cannot share."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: signed(value, 6)))
    axis.set_minor_formatter(NullFormatter())
