"""The data with each fit's line (one predictor) or plane (two)."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from truefit.base.errors import Error
from truefit.base.rows import Rows
from truefit.inference.fitted import FittedModel
from truefit.inference.parts import parts_of
from truefit.views.plots.canvas import BLUE, INK, MUTED, Picture, describe, line_style, shortened
from truefit.views.plots.fitted import Heights, draw_fits, response_of, title_of, where_defined
from truefit.views.plots.marks import cloud_label, draw_cloud, draw_clouds
from truefit.views.plots.subject import Subject
from truefit.views.plots.thinning import Cloud
from truefit.views.text import counted

_MESH_LINES = 7


def line(subject: Subject) -> Picture:
    cloud, picture = _read_predictors(subject, "line", 1), subject.picture()
    axes, names = picture.panel(), subject.model.design.predictors
    marks, heights = draw_clouds(axes, [cloud]), Heights(subject)
    x, rows, is_continuous = where_defined(
        heights, cloud.points[0], lambda values: Rows(len(values), names, [values])
    )
    marks |= draw_fits(axes, heights, x, rows, is_continuous, cloud.is_thinned)
    describe(axes, title_of(subject), _predictors(subject)[0], response_of(subject))
    subject.add_legend(picture, marks)
    return picture


def plane(subject: Subject) -> Picture:
    model, cloud, picture = (
        subject.model,
        _read_predictors(subject, "plane", 2),
        subject.picture(6.8, 5.6),
    )
    # Matplotlib would put the whole plane before or behind all points. Three layers do better.
    axes: Any = subject.axes or picture.add_subplot(projection="3d", facecolor="white")
    axes.computed_zorder = False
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
    describe(axes, title_of(subject), *(shortened(name, 36) for name in _predictors(subject)))
    axes.set_zlabel(shortened(response_of(subject), 36), fontsize=10, color=INK)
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


def _predictors(subject: Subject) -> list[str]:
    design = subject.model.design
    return [
        name + " less its effects" * bool(design.absorbed_factors) for name in design.predictors
    ]
