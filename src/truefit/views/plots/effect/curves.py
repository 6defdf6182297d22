"""The fitted curve over a column of numbers, for each level of a category."""

from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from truefit.base.rows import Rows
from truefit.formula.calls import function_of
from truefit.formula.syntax import Node
from truefit.views.plots.canvas import COLOURS, MUTED, Picture, describe, line_style, plain_ticks
from truefit.views.plots.effect.lines import Lines
from truefit.views.plots.effect.view import MOST_COLOURED, View
from truefit.views.plots.fitted import (
    CURVE_POINTS,
    DASH,
    draw_band,
    draw_fits,
    title_of,
    where_defined,
)
from truefit.views.plots.marks import draw_clouds, halo
from truefit.views.text import counted

_MOST_LINES, _LEAST_POINTS = 60, 20
_MOST_VALUES = 2**22  # in the rows of all the curves
_WIDEST_LINEAR = 100  # ratio of the largest value to the least, of a column taken in logarithms


def curves(view: View, *size: float) -> Picture:
    subject, lines, name = view.subject, Lines(view), view.x.name
    # Points are thinned evenly along the axis that they may be drawn on.
    in_logs = all(_takes_logs(node, name) for node in view.variables.nodes.values())
    for x, by, y, counts in view.points():
        with np.errstate(all="ignore"):
            lines.add(np.log(x) if in_logs else x, y, by, counts)
    lines.finish()
    width = 1 + len(subject.model.slopes)
    most = np.clip(_MOST_VALUES // (width * _LEAST_POINTS), MOST_COLOURED, _MOST_LINES)
    labels, ends = lines.choose(most)
    if in_logs:
        ends = np.exp(ends)
        for cloud in lines.clouds:
            cloud.points[0] = np.exp(cloud.points[0])
    observed = np.concatenate([cloud.points[0] for cloud in lines.clouds])
    low, high = observed.min(), observed.max()
    is_log = in_logs and high > _WIDEST_LINEAR * low
    count = np.clip(_MOST_VALUES // (width * len(labels)), _LEAST_POINTS, CURVE_POINTS)
    x = (np.geomspace if is_log else np.linspace)(low, high, count)
    if lines.levels:
        x = np.union1d(x, ends[np.isfinite(ends)])

    counts = np.concatenate([cloud.counts for cloud in lines.clouds])
    middle = np.quantile(observed, 0.5, weights=counts, method="inverted_cdf")
    if view.within:
        x = np.union1d(x, middle)

    def rows_at(values: np.ndarray) -> Rows:
        view.grid.hold(name, values)
        if view.within:
            origin = int(np.abs(values - middle).argmin())
            view.within.measure_from(origin, len(values), "the median")
        return view.rows()

    x, rows, is_continuous = where_defined(view.heights, observed, rows_at, x)
    is_drawn = (ends[:, :1] <= x) & (x <= ends[:, 1:])  # no level is drawn beyond its own rows
    axes = (picture := subject.picture(*size)).panel()
    if name in view.design.date_columns:
        x = dates.date2num(view.as_dates(x))
        for cloud in lines.clouds:
            cloud.points[0] = dates.date2num(view.as_dates(cloud.points[0]))
        locator = dates.AutoDateLocator()
        axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    elif is_log:
        axes.set_xscale("log")
        plain_ticks(axes.xaxis)
    marks = draw_clouds(axes, lines.clouds)
    if view.by:
        marks |= _draw_levels(axes, view, labels, x, rows, is_drawn, is_continuous)
    else:
        marks |= draw_fits(axes, view.heights, x, rows, is_continuous, lines.clouds[0].is_thinned)
    describe(axes, title_of(subject), name + " (log scale)" * bool(is_log), view.response)
    view.explain(
        axes,
        lines.remark,
        f"the {most} commonest of {lines.levels:,} levels" * bool(lines.levels > most),
    )
    subject.add_legend(picture, marks)
    return picture


def _draw_levels(
    axes: Axes,
    view: View,
    labels: list[str | None],
    x: np.ndarray,
    rows: Rows,
    is_drawn: np.ndarray,
    is_continuous: bool,
) -> dict[str, Artist]:
    """The bands of many lines would hide each other, so those have none."""
    subject, marks, last = view.subject, dict[str, Artist](), dict[str, Artist]()
    heights = view.heights.of(subject.model, rows).reshape(is_drawn.shape)
    limits = view.heights.limits(rows) if all(labels) else None
    for k, (label, own) in enumerate(zip(labels, is_drawn, strict=True)):
        is_line = is_continuous and own.sum() > 1
        look: dict[str, Any] = {"gid": "fitted", **({} if is_line else DASH)}
        if label is None:
            style = line_style(0, color=MUTED, linewidth=0.7, alpha=0.6, zorder=1.5, **look)
            (last[counted(labels.count(None), "other level")],) = axes.plot(
                x[own], heights[k, own], **style
            )
            continue
        style = line_style(position := len(marks), path_effects=halo(3.4), **look)
        # Labels that were shortened may be alike.
        (marks[label + " " * position],) = axes.plot(x[own], heights[k, own], **style)
        if limits is not None:
            band = limits.reshape(2, *is_drawn.shape)[:, k, own]
            draw_band(axes, x[own], band, is_line, COLOURS[position])
            last[f"95% band for {view.heights.limited}"] = Patch(
                color=MUTED, alpha=0.25, linewidth=0
            )
    return marks | last


def _takes_logs(node: Node, column: str) -> bool:
    """Whether an expression uses a column only through its logarithm, if at all."""
    if function_of(node) in ("log", "log2", "log10") and node.parts[0].form == "name":
        return True
    if function_of(node) == "ifelse":  # whose logarithm may not be of every row
        return all(part.value != column for part in node.walk())
    is_column = node.form == "name" and node.value == column
    return not is_column and all(_takes_logs(part, column) for part in node.parts)
