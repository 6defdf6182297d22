"""A lasso's slopes and its held-out error, against the penalty."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from truefit.base.errors import Error
from truefit.model.design import Design
from truefit.solvers.lasso.paths import TracedPath
from truefit.views.plots.canvas import (
    BLUE,
    COLOURS,
    INK,
    MUTED,
    InAxes,
    Picture,
    describe,
    line_style,
    plain_ticks,
    signed,
    subtitle,
)
from truefit.views.text import counted

_MOST_DRAWN = 1000  # slopes, of which only the largest have a colour and a name
_WIDEST_LINEAR = 100  # ratio of the greatest held-out error to the least


def draw_path(path: TracedPath, design: Design, kind: str, ax: Any) -> Picture:
    if ax is not None and not isinstance(ax, Axes):
        raise Error(f"ax must be Matplotlib's Axes, not {type(ax).__name__}.")
    if ax is not None and kind == "auto":
        raise Error("Both panels cannot go in one ax. Give kind='path' or kind='error'.")
    kinds = ["path", "error"] if kind == "auto" else [kind]
    picture = Picture(7.2, 2.2 + 2.5 * len(kinds)) if ax is None else InAxes(ax)
    entries: dict[str, Artist] = {}
    for place, each in enumerate(kinds, 1):
        axes = picture.panel(len(kinds), 1, place)
        _scale_penalties(axes, path.penalties)
        if each == "path":
            entries |= _draw_slopes(axes, path, design)
        else:
            _draw_errors(axes, path, design)
        choices = _mark_choices(axes, path)
    picture.add_legend(entries | choices, 3 if entries else 2)
    return picture.finished()


def _scale_penalties(axes: Axes, penalties: np.ndarray) -> None:
    """Falling to the right, so that the model grows as one reads."""
    if penalties.min() > 0:
        axes.set_xscale("log")
    elif penalties.any():
        axes.set_xscale("symlog", linthresh=penalties[penalties > 0].min())
    if penalties.min() == penalties.max() > 0:
        axes.set_xlim(penalties[0] / 10, penalties[0] * 10)
    plain_ticks(axes.xaxis)
    axes.xaxis.set_inverted(True)


def _draw_slopes(axes: Axes, path: TracedPath, design: Design) -> dict[str, Artist]:
    order = np.argsort(path.penalties)
    penalties, slopes = path.penalties[order], path.params[order, 1:] * path.spreads
    at_best = np.abs(path.params[path.best, 1:] * path.spreads)
    ranked = np.lexsort((-np.abs(slopes).max(axis=0), -at_best))[:_MOST_DRAWN]
    named, others, lines = ranked[: len(COLOURS)], ranked[len(COLOURS) :], dict[str, Artist]()
    axes.axhline(0, color=MUTED, linewidth=1)
    curves = [np.column_stack([penalties, slopes[:, j]]) for j in others]
    axes.add_collection(LineCollection(curves, colors=MUTED, linewidths=0.7, alpha=0.4))
    for position, j in enumerate(named):
        style = line_style(position, marker="o" if len(penalties) < 10 else "", markersize=4)
        (lines[design.predictors[path.columns[j]]],) = axes.plot(penalties, slopes[:, j], **style)
    mixed = f"Elastic net path, l1_ratio {path.l1_ratio:g}"
    title = {1.0: "Lasso path", 0.0: "Ridge path"}.get(path.l1_ratio, mixed)
    spread = "standard deviation" if design.intercept else "root mean square"
    describe(axes, title, "penalty", f"slope × {spread}")
    if len(others):
        subtitle(axes, f"Of {len(path.columns):,} columns with a slope, the largest are named")
    return lines


def _draw_errors(axes: Axes, path: TracedPath, design: Design) -> None:
    order = np.argsort(path.penalties)
    penalties, errors, se = path.penalties[order], path.cv_error[order], path.cv_se[order]
    if errors.max() > _WIDEST_LINEAR * errors.min() > 0:
        axes.set_yscale("log")
        plain_ticks(axes.yaxis)
    lower = np.maximum(errors - se, errors / 10)
    axes.fill_between(penalties, lower, errors + se, color=BLUE, alpha=0.18, linewidth=0)
    axes.plot(penalties, errors, ".-", color=BLUE, markersize=4, linewidth=1.5, gid="errors")
    describe(axes, f"Held-out error of {design.response}", "penalty", "mean squared error")
    subtitle(axes, f"Over {path.folds:,} folds, with a band of one standard error")


def _mark_choices(axes: Axes, path: TracedPath) -> dict[str, Artist]:
    marks: dict[str, Artist] = {}
    for name, at, dashes in ("best", path.best, "-"), ("one_se", path.one_se, ":"):
        label = f"{name}: {signed(path.penalties[at])}, {counted(path.nonzero.item(at), 'slope')}"
        marks[label] = axes.axvline(path.penalties[at], color=INK, linewidth=1, linestyle=dashes)
    return marks
