"""Estimates with their confidence intervals, or several methods' estimates side by side."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator

from truefit.result import Fit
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

_MOST_SHOWN = 30
_WIDEST_LINEAR = 1000  # ratio of the largest estimate to the smallest


def coefficients(subject: Subject, width: float = 7.2) -> Picture:
    fit, count = subject.fit, len(subject.fits)
    shown, title = _choose(fit)
    picture = Picture(width, 1.3 + 0.4 * (count > 1) + len(shown) * (0.19 + 0.07 * count))
    axes, rows = picture.panel(), np.arange(len(shown))
    axes.axvline(0, color=MUTED, linewidth=1)
    across = "estimate"
    if subject.is_comparison:
        marks = {}
        for position, (label, each) in enumerate(subject.fits.items()):
            nudge, colour = 0.7 * ((position + 0.5) / count - 0.5), line_style(position)["color"]
            (marks[label],) = axes.plot(
                each.params[shown], rows + nudge, "osD^v"[position % 5], color=colour, ms=5
            )
        subject.key(picture, marks)
    else:
        axes.plot(fit.params[shown], rows, "o", color=BLUE, ms=5, gid="estimates")
        if fit.has_inference and np.isfinite(limits := fit.conf_int()[shown]).any():
            axes.hlines(rows, *limits.T, color=BLUE, linewidth=2, gid="intervals")
            unsure = (limits[:, 0] <= 0) & (limits[:, 1] >= 0)
            axes.plot(fit.params[shown][unsure], rows[unsure], "o", mec=BLUE, mfc="white", ms=5)
            across = "estimate and 95% interval"
        values = axes.secondary_yaxis("right")
        values.set_ticks(rows, [_in_words(value) for value in fit.params[shown]])
        values.tick_params(length=0, colors=MUTED, labelsize=9)
        values.spines[:].set_visible(False)
    if _spread_out(axes, fit.params[shown]):
        across += " (log scale)"
    names = fit.names
    axes.set_yticks(rows, [shortened(names[k], round(4.5 * width)) for k in shown], color=INK)
    axes.set_ylim(len(shown) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    describe(axes, title, across, "")
    return picture


def _choose(fit: Fit) -> tuple[np.ndarray, str]:
    """Positions in `params`. The intercept is left out, because it would dwarf the rest."""
    if not len(fit.slopes):
        return np.arange(1), "Intercept"
    slopes = np.arange(int(fit.design.intercept), len(fit.params))
    if len(slopes) <= _MOST_SHOWN:
        return slopes, "Slopes"
    has_t = fit.has_inference and np.isfinite(fit.t).any()
    sizes = np.abs(fit.t if has_t else fit.params)[slopes]
    largest = np.sort(slopes[np.argsort(-sizes, kind="stable")[:_MOST_SHOWN]])
    return (
        largest,
        f"{_MOST_SHOWN} of {len(slopes):,} slopes, largest by {'|t|' if has_t else 'size'}",
    )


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
