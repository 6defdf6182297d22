"""The response against a predictor, each less what the other predictors explain of it."""

import math

import numpy as np
from matplotlib.axes import Axes

from truefit.base.errors import Error, FormulaError, listed
from truefit.inference.aliasing import involvement
from truefit.inference.fitted import FittedModel
from truefit.inference.partialling import partial_residuals
from truefit.inference.parts import parts_of
from truefit.views.plots.canvas import Picture, describe, line_style, shortened, signed, subtitle
from truefit.views.plots.fitted import draw_band
from truefit.views.plots.marks import draw_cloud, halo, name_rows
from truefit.views.plots.subject import Subject
from truefit.views.plots.thinning import Cloud, LargestRows

_MOST_PANELS = 9


def has_added_variable(model: FittedModel) -> bool:
    return model.has_inference and not model.instrumentation and bool(_determined(model))


def added_variable(subject: Subject, *size: float, x: str | None = None) -> Picture:
    """A panel for each slope of `x`, or of the first few numbers. With a `size`, only the first."""
    model = subject.model
    if not model.has_inference or model.instrumentation:
        raise Error(
            "An added-variable plot is of a least-squares slope, so it needs a direct fit with no "
            "penalty, constraint or instruments."
        )
    positions = _chosen(model, x)
    if subject.axes and x is not None and len(positions) > 1:
        names = [model.design.predictors[position] for position in positions]
        raise Error(f"ax has room for one slope. Give one of {listed(names)} as x.")
    positions = positions[: 1 if size or subject.axes else _MOST_PANELS]
    partialled = partial_residuals(model.covariance, positions)
    clouds, standouts = [Cloud() for _ in positions], [LargestRows(3) for _ in positions]
    for part in parts_of(subject.blocks()):
        rows = part.rows
        residuals = subject.determined(model, rows, model.solution.line.residuals(rows))
        weights = (part.counts > 0) * (1.0 if rows.weights is None else np.asarray(rows.weights))
        for k, across in enumerate(partialled(rows)):
            up = residuals + model.slopes[positions[k]] * across
            clouds[k].add(across, up, counts=part.counts)
            influence = np.abs(across * (residuals / (model.sigma or 1))) * weights
            standouts[k].add(influence, rows.locate, {"x": across, "y": up})
    columns = 2 if len(positions) == 4 else min(len(positions), 3)
    lines = math.ceil(len(positions) / columns)
    picture = Picture(3.7 * columns, 3.1 * lines) if columns > 1 else subject.picture(*size)
    for k, position in enumerate(positions):
        axes = picture.panel(lines, columns, k + 1)
        _draw(axes, model, position, clouds[k], 34 if columns > 1 or size else 44)
        marked = standouts[k].rows * (not model.solution.sums.is_perfect)
        name_rows(axes, marked, [(row.values["x"], row.values["y"]) for row in marked])
    return picture


def _draw(axes: Axes, model: FittedModel, position: int, cloud: Cloud, letters: int) -> None:
    slope, limits = model.slopes[position], model.conf_int()[position + model.design.intercept]
    draw_cloud(axes, cloud)
    x = np.array([cloud.points[0].min(initial=0), 0, cloud.points[0].max(initial=0)])
    edge = halo(3.4) if cloud.is_thinned else []
    axes.plot(x, slope * x, gid="fitted", path_effects=edge, **line_style(0))
    names = model.design.predictors[position], model.design.response
    describe(
        axes,
        f"Slope {signed(slope)}",
        *(f"{shortened(name, letters - 9)} | others" for name in names),
    )
    if np.isfinite(limits).all():
        draw_band(axes, x, np.outer(limits, x), True)
        subtitle(axes, f"95% interval {signed(limits[0])} to {signed(limits[1])}")
    axes.locator_params(nbins=6)


def _determined(model: FittedModel) -> list[int]:
    """The positions of the slopes that stand on their own."""
    factor = model.covariance.factor
    columns = factor.kept
    if len(factor.aliased) and model.solution.if_aliased != "drop":
        columns = columns[~involvement(factor).any(axis=0)]
    return sorted((columns[columns > 0] - 1).tolist())


def _chosen(model: FittedModel, x: object) -> list[int]:
    design, determined = model.design, _determined(model)
    if x is None:
        alone = {own[0] for name, own in design.terms.items() if design.predictors[own[0]] == name}
        positions = [position for position in determined if position in alone] or determined
    elif isinstance(x, str) and (x in design.predictors or x in design.terms):
        own = [design.predictors.index(x)] if x in design.predictors else design.terms[x]
        positions = sorted(set(own).intersection(determined))
    else:
        raise FormulaError(
            f"The fit has no slope or term named {x!r:.80}. It has {listed(list(design.terms))}."
        )
    if not positions:
        raise Error(f"The data determine no slope{'' if x is None else f' of {x!r}'} to draw.")
    return positions
