"""The data with each fit's line or curve (one predictor) or plane (two)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from truefit.base.errors import DataError, Error
from truefit.base.rows import Rows
from truefit.inference.estimability import Estimability, determined
from truefit.inference.fitted import FittedModel
from truefit.inference.intervals import interval_function
from truefit.views.plots.canvas import (
    BLUE,
    INK,
    MUTED,
    Picture,
    describe,
    line_style,
    shortened,
    signed,
)
from truefit.views.plots.marks import cloud_label, draw_cloud, halo
from truefit.views.plots.subject import Subject, parts_of
from truefit.views.plots.thinning import Cloud
from truefit.views.text import counted

_CURVE_POINTS = 200
_MESH_LINES = 7
_POINTS = {"linestyle": "", "marker": "_", "ms": 16, "mew": 2}  # for fitted values with no line


def lone_variable(subject: Subject) -> str | None:
    """The column of numbers or dates that all of a formula's predictors are made from, if any."""
    design = subject.model.design
    variables = design.variables
    if len(variables) != 1 or not design.predictors:
        return None
    return None if design.has_categories or design.has_offset else variables[0]


def line(subject: Subject) -> Picture:
    model, picture = subject.model, Picture()
    axes = picture.panel()
    if name := lone_variable(subject):
        cloud, rows_at = _read_variable(subject, name, axes)
    else:
        cloud, name = _read_predictors(subject, "line", 1), model.design.predictors[0]

        def rows_at(values: np.ndarray) -> Rows:
            return Rows(len(values), model.design.predictors, [values])

    marks: dict[str, Artist] = {cloud_label(cloud): draw_cloud(axes, cloud)}
    x = np.linspace(cloud.points[0].min(), cloud.points[0].max(), _CURVE_POINTS)
    try:
        rows = rows_at(x)
    except DataError:  # a transform is undefined somewhere between the data's own values
        rows = rows_at(x := np.unique(cloud.points[0]))
    look: dict[str, Any] = {}
    if np.isnan(subject.fitted(model, rows)).any():  # too few distinct values to determine a curve
        rows, look = rows_at(x := np.unique(cloud.points[0])), _POINTS
    for position, (label, each) in enumerate(subject.models.items()):
        heights = subject.fitted(each, rows)
        if subject.is_comparison and len(model.slopes) == 1:  # the lines may all but coincide
            label = f"{label}: {_equation(each)}"
        edge = halo(3.4) if cloud.is_thinned and not position else []
        (marks[label],) = axes.plot(
            x, heights, gid="fitted", path_effects=edge, **line_style(position, **look)
        )
    if not subject.is_comparison and model.has_inference and model.df_resid:
        limits = interval_function(model, "confidence", 0.95)(rows)
        lower, upper = determined(Estimability.of_intervals(model.solution), rows, limits).T
        style: dict[str, Any] = {"color": BLUE, "alpha": 0.18, "gid": "band"}
        if look:
            marks["95% interval for the mean"] = axes.vlines(x, lower, upper, linewidth=9, **style)
        else:
            marks["95% band for the mean"] = axes.fill_between(x, lower, upper, lw=0, **style)
    describe(axes, _title(subject), name, _response(subject))
    subject.add_legend(picture, marks)
    return picture


def plane(subject: Subject) -> Picture:
    model, cloud, picture = subject.model, _read_predictors(subject, "plane", 2), Picture(6.8, 5.6)
    # Matplotlib would put the whole plane before or behind all points. Three layers do better.
    axes: Any = picture.add_subplot(projection="3d", computed_zorder=False, facecolor="white")
    names = model.design.predictors

    def heights(each: FittedModel, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        rows = Rows(x.size, names, [x.ravel(), y.ravel()])
        return subject.fitted(each, rows).reshape(x.shape)

    is_above = cloud.points[2] > heights(model, *cloud.points[:2])
    marks: dict[str, Artist] = {cloud_label(cloud): draw_cloud(axes, cloud, ~is_above)}
    x, y = np.meshgrid(*(np.linspace(a.min(), a.max(), _MESH_LINES) for a in cloud.points[:2]))
    z = heights(model, x, y)
    is_plane = not np.isnan(z).any()
    for position, (label, each) in enumerate(subject.models.items()):
        style = line_style(position, linewidth=0.9, zorder=4, gid="fitted")
        if is_plane:
            marks[label] = axes.plot_wireframe(x, y, heights(each, x, y), **style)
        else:  # collinear predictors lie on a line, above which alone the plane is determined
            along = cloud.points[:2, np.lexsort(cloud.points[:2])]
            (marks[label],) = axes.plot(*along, heights(each, *along), **style | {"linewidth": 2})
    if is_plane:
        axes.plot_surface(x, y, z, color=BLUE, alpha=0.2, shade=False, linewidth=0, zorder=3)
    if is_plane and not subject.is_comparison:
        marks[label] = Patch(facecolor=(BLUE, 0.2), edgecolor=BLUE)
    draw_cloud(axes, cloud, is_above, layer=3.5)
    if len(cloud.counts) <= 60:  # stalks tie each point to the plane, which shows its depth
        for a, b, c, foot in zip(*cloud.points, heights(model, *cloud.points[:2]), strict=True):
            axes.plot([a, a], [b, b], [c, foot], color=MUTED, linewidth=0.7, zorder=3.4)
    # Seen from its lowest corner, a plane faces the viewer, and is never edge on.
    rising = z[0, -1] >= z[0, 0], z[-1, 0] >= z[0, 0]
    corner = np.degrees(np.arctan2(-1 if rising[1] else 1, -1 if rising[0] else 1))
    axes.view_init(elev=18, azim=corner + 22)
    axes.set_box_aspect((4, 4, 3.6), zoom=0.97)
    describe(axes, _title(subject), shortened(names[0], 36), shortened(names[1], 36))
    axes.set_zlabel(shortened(_response(subject), 36), fontsize=10, color=INK)
    for axis in (axes.xaxis, axes.yaxis, axes.zaxis):
        axis.set_major_locator(MaxNLocator(5))
        axis.set_pane_color("#f8f9fb")
    axes.tick_params(colors=MUTED, labelsize=9)
    subject.add_legend(picture, marks)
    return picture


def _read_predictors(subject: Subject, kind: str, count: int) -> Cloud:
    if (found := len(subject.model.slopes)) != count:
        raise Error(
            f"A {kind} needs {counted(count, 'predictor')}, but this fit has {found:,}. "
            "Use kind='rows' or 'observed'."
        )
    cloud = Cloud(count + 1)
    for part in parts_of(subject.blocks()):
        cloud.add(*map(part.predictor, range(count)), part.response(), counts=part.counts)
    return cloud


def _read_variable(
    subject: Subject, name: str, axes: Axes
) -> tuple[Cloud, Callable[[np.ndarray], Rows]]:
    from truefit.views.plots.variable import Variable  # which loads Polars

    variable, cloud = Variable(subject, name), Cloud()
    for part, values in variable.parts():
        cloud.add(values, part.response(), counts=part.counts)
    if variable.is_date:
        locator = AutoDateLocator()
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    return cloud, variable.rows_at


def _title(subject: Subject) -> str:
    model = subject.model
    if subject.is_comparison:
        return model.design.formula or "Each method's fit"
    title = model.design.formula or _equation(model)
    return title if np.isnan(model.r2) else f"{shortened(title, 56)}   (R² {signed(model.r2)})"


def _equation(model: FittedModel) -> str:
    terms = [signed(model.intercept, 4)] * model.design.intercept + [
        f"{signed(slope, 4)} {shortened(name, 16)}"
        for name, slope in zip(model.design.predictors, np.nan_to_num(model.slopes), strict=True)
    ]
    right = " + ".join(terms).replace("+ \N{MINUS SIGN}", "\N{MINUS SIGN} ")
    return f"{shortened(model.design.response, 16)} = {right}"


def _response(subject: Subject) -> str:
    design = subject.model.design
    return design.response + " less its offset" * design.has_offset
