"""Estimates with their confidence intervals, or several methods' estimates side by side."""

import re

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator

from truefit.inference.fitted import FittedModel
from truefit.views.collapsing import long_terms
from truefit.views.plots.canvas import (
    BLUE,
    INK,
    MUTED,
    Picture,
    describe,
    line_style,
    plain_ticks,
    shortened,
    signed,
)
from truefit.views.plots.subject import Subject

_MOST_SHOWN, _MOST_TICKS = 30, 500
_WIDEST_LINEAR = 1000  # ratio of the largest estimate to the smallest


def coefficients(subject: Subject, width: float = 7.2) -> Picture:
    model, count = subject.model, len(subject.models)
    shown, collapsed, title = _choose(model)
    height = len(shown) + len(collapsed)
    picture = subject.picture(width, 1.3 + 0.4 * (count > 1) + height * (0.19 + 0.07 * count))
    axes, rows = picture.panel(), np.arange(len(shown))
    axes.axvline(0, color=MUTED, linewidth=1)
    across = "estimate"
    if subject.is_comparison:
        marks = {}
        for position, (label, each) in enumerate(subject.models.items()):
            dodge, colour = _dodge(position, count), line_style(position)["color"]
            (marks[label],) = axes.plot(
                each.params[shown], rows + dodge, "osD^v"[position % 5], color=colour, ms=5
            )
        subject.add_legend(picture, marks)
    else:
        axes.plot(model.params[shown], rows, "o", color=BLUE, ms=5, gid="estimates")
        if model.has_inference and np.isfinite(limits := model.conf_int()[shown]).any():
            axes.hlines(rows, *limits.T, color=BLUE, linewidth=2, gid="intervals")
            unsure = (limits[:, 0] <= 0) & (limits[:, 1] >= 0)
            axes.plot(model.params[shown][unsure], rows[unsure], "o", mec=BLUE, mfc="white", ms=5)
            across = "estimate and 95% interval"
        values = axes.secondary_yaxis("right")
        words = [_in_words(value) for value in model.params[shown]]
        values.set_ticks(
            range(height), words + [f"{len(own):,} slopes" for own in collapsed.values()]
        )
        values.tick_params(length=0, colors=MUTED, labelsize=9)
        values.spines[:].set_visible(False)
    for row, positions in enumerate(collapsed.values(), len(shown)):
        _draw_collapsed(axes, subject, row, positions)
    ends = [np.fmax.reduce(np.abs(model.slopes[positions])) for positions in collapsed.values()]
    # An estimate that is tiny by chance says nothing of its units, and its error does.
    errors = model.se[shown] if model.has_inference else 0.0
    if _spread_out(axes, np.r_[np.fmax(np.abs(model.params[shown]), errors), ends]):
        across += " (log scale)"
    names = model.names
    labels = [_label(name, round(4.5 * width)) for name in [*(names[k] for k in shown), *collapsed]]
    axes.set_yticks(range(height), labels, color=INK)
    for text in axes.get_yticklabels():
        if "\n" in text.get_text():
            text.set(fontsize=7, linespacing=1)
    axes.set_ylim(height - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    describe(axes, title, across, "")
    return picture


def _label(name: str, letters: int) -> str:
    """A long interaction takes two lines, since its middle is what tells it from the others."""
    if len(name) <= letters or not (parts := re.fullmatch(r"(.*[])]:)(.+)", name)):
        return shortened(name, letters)
    return "\n".join(shortened(part, letters + 5) for part in parts.groups())


def _choose(model: FittedModel) -> tuple[np.ndarray, dict[str, np.ndarray], str]:
    """Positions in `params`, those in `slopes` of each term that is collapsed into one row, and the
    title. The intercept is left out, because it would dwarf the rest."""
    if not len(model.slopes):
        return np.arange(1), {}, "Intercept"
    collapsed = {
        term: np.array(own) for term, own in long_terms(model.design, _MOST_SHOWN, 1).items()
    }
    if len(collapsed) >= _MOST_SHOWN or [len(own) for own in collapsed.values()] == [
        len(model.slopes)
    ]:
        collapsed = {}  # which would leave no room, or no other term to make room for
    is_shown = np.ones(len(model.slopes), bool)
    for positions in collapsed.values():
        is_shown[positions] = False
    slopes, most = np.flatnonzero(is_shown) + model.design.intercept, _MOST_SHOWN - len(collapsed)
    if len(slopes) <= most:
        return slopes, collapsed, "Slopes"
    has_t = model.has_inference and np.isfinite(model.t).any()
    sizes = np.abs(model.t if has_t else model.params)[slopes]
    largest = np.sort(slopes[np.argsort(-sizes, kind="stable")[:most]])
    title = f"{most} of {len(slopes):,} slopes, largest by {'|t|' if has_t else 'size'}"
    return largest, collapsed, title


def _draw_collapsed(axes: Axes, subject: Subject, row: int, positions: np.ndarray) -> None:
    """A tick for each slope, or for evenly spaced ranks of very many."""
    for position, model in enumerate(subject.models.values()):
        slopes = model.slopes[positions]
        slopes = np.sort(slopes[~np.isnan(slopes)])
        if len(slopes) > _MOST_TICKS:
            slopes = np.quantile(slopes, np.linspace(0, 1, _MOST_TICKS), method="nearest")
        heights = np.full(len(slopes), row + _dodge(position, len(subject.models)))
        colour, size = line_style(position)["color"], 9 / len(subject.models)
        axes.plot(slopes, heights, "|", color=colour, ms=size, alpha=0.45, gid="collapsed")


def _dodge(position: int, count: int) -> float:
    return 0.7 * ((position + 0.5) / count - 0.5)


def _in_words(estimate: float) -> str:
    return "aliased" if np.isnan(estimate) else signed(estimate)


def _spread_out(axes: Axes, estimates: np.ndarray) -> bool:
    """Slopes in unlike units need a logarithmic axis, or the small ones all look like zero."""
    sizes = np.abs(estimates[np.abs(estimates) > 0])
    if not len(sizes) or sizes.max() / _WIDEST_LINEAR <= np.quantile(sizes, 0.2, method="lower"):
        return False
    linear = 10 ** np.floor(np.log10(max(sizes.min(), sizes.max() / 1e8)))
    axes.set_xscale("symlog", linthresh=linear)
    step = 1 + int(np.log10(sizes.max() / linear)) // 2  # in decades, so that labels never touch
    ticks = linear * 10.0 ** np.arange(step - 1, 20, step)
    axes.xaxis.set_major_locator(FixedLocator([*-ticks[::-1], 0, *ticks]))
    plain_ticks(axes.xaxis)
    return True
