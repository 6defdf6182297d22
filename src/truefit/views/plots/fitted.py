"""Fitted curves with their bands, and the words that go with them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from truefit.base.errors import DataError
from truefit.base.rows import Rows
from truefit.inference.estimability import Estimability, determined
from truefit.inference.fitted import FittedModel
from truefit.inference.intervals import interval_function
from truefit.views.plots.canvas import BLUE, line_style, shortened, signed
from truefit.views.plots.marks import halo
from truefit.views.plots.subject import Subject

CURVE_POINTS = 200
DASH = {"linestyle": "", "marker": "_", "ms": 16, "mew": 2}  # for fitted values with no line


class Heights:
    """The fitted values of rows, and their limits."""

    limited = "the mean"  # what the limits are for

    def __init__(self, subject: Subject) -> None:
        self.subject, model = subject, subject.model
        self.has_limits = not subject.is_comparison and model.has_inference and model.df_resid > 0

    def of(self, model: FittedModel, rows: Rows) -> np.ndarray:
        return self.subject.fitted(model, rows)

    def limits(self, rows: Rows) -> np.ndarray | None:
        """The lower and the upper 95% limits, if there are any."""
        model = self.subject.model
        if not self.has_limits or model.solution.absorbed:
            return None
        limits = interval_function(model, "confidence", 0.95)(rows)
        return determined(Estimability.of_intervals(model.solution), rows, limits).T


def where_defined(
    heights: Heights, observed: np.ndarray, rows_at: Callable[[np.ndarray], Rows], x: Any = None
) -> tuple[np.ndarray, Rows, bool]:
    """Values across the `observed` ones, their rows, and whether a line may join them."""
    x = np.linspace(observed.min(), observed.max(), CURVE_POINTS) if x is None else x
    own = np.unique(observed)
    if len(own) > len(x):
        own = np.quantile(own, np.linspace(0, 1, len(x)), method="nearest")
    try:
        rows = rows_at(x)
    except DataError:  # a transform is undefined somewhere between the data's own values
        rows = rows_at(x := own)
    if np.isnan(heights.of(heights.subject.model, rows)).reshape(-1, len(x)).any(axis=1).all():
        return own, rows_at(own), False  # too few distinct values to determine a curve
    return x, rows, True


def draw_fits(
    axes: Axes, heights: Heights, x: np.ndarray, rows: Rows, is_continuous: bool, is_crowded: bool
) -> dict[str, Artist]:
    """A curve for each fit, and a single fit's band. Returns the legend's entries."""
    subject, marks = heights.subject, dict[str, Artist]()
    for position, (label, model) in enumerate(subject.models.items()):
        if subject.is_comparison and len(model.slopes) == 1:  # the lines may all but coincide
            label = f"{label}: {_equation(model)}"
        style = line_style(position, **{} if is_continuous else DASH)
        edge = halo(3.4) if is_crowded and not position else []
        y = heights.of(model, rows)
        (marks[label],) = axes.plot(x, y, gid="fitted", path_effects=edge, **style)
    if (limits := heights.limits(rows)) is not None:
        label = f"95% {'band' if is_continuous else 'interval'} for {heights.limited}"
        marks[label] = draw_band(axes, x, limits, is_continuous)
    return marks


def draw_band(
    axes: Axes, x: np.ndarray, limits: np.ndarray, is_continuous: bool, colour: str = BLUE
) -> Artist:
    style: dict[str, Any] = {"color": colour, "alpha": 0.18, "gid": "band"}
    if is_continuous:
        return axes.fill_between(x, *limits, lw=0, **style)
    return axes.vlines(x, *limits, linewidth=9, **style)


def title_of(subject: Subject) -> str:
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


def response_of(subject: Subject, effects: str = " less its effects") -> str:
    design = subject.model.design
    return (
        design.response
        + " less its offset" * design.has_offset
        + effects * bool(design.absorbed_factors)
    )
