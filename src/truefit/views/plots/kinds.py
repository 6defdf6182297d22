"""The kinds of picture, and the choice among them."""

from collections.abc import Callable
from typing import Any, get_args

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from truefit.base.arguments import check_choice
from truefit.base.errors import Error, listed
from truefit.views.plot_kinds import PlotKind
from truefit.views.plots import by_row, descent, residuals
from truefit.views.plots.added_variable import added_variable
from truefit.views.plots.canvas import Picture
from truefit.views.plots.coefficients import coefficients
from truefit.views.plots.line import line, plane
from truefit.views.plots.rates import learning_rates
from truefit.views.plots.residual_analysis import AXES
from truefit.views.plots.subject import Subject

_MOST_SLOPES = 100_000  # for an effect, each of whose points is a dense row


def effect(subject: Subject, *size: float, x: str | None = None, by: str | None = None) -> Picture:
    from truefit.views.plots.effect import draw_effect  # which loads Polars

    return draw_effect(subject, *size, x=x, by=by)


_MOVING: dict[str, Callable[..., Picture]] = {
    "loss": descent.loss,
    "path": descent.path,
    "rates": learning_rates,
}
_OF_ONE_FIT: dict[str, Callable[..., Picture]] = {
    "added_variable": added_variable,
    "observed": by_row.observed,
    **{kind: residuals.one_plot(kind) for kind in AXES},
    "diagnostics": residuals.diagnostics,
}
_DRAWINGS: dict[str, Callable[..., Picture]] = {
    "line": line,
    "plane": plane,
    "effect": effect,
    "rows": by_row.rows,
    "coefficients": coefficients,
    **_MOVING,
    **_OF_ONE_FIT,
}
KINDS: tuple[PlotKind, ...] = get_args(PlotKind)
"""Every `kind` of picture."""


def check_kind(kind: PlotKind, *, is_animated: bool = False) -> None:
    check_choice("kind", kind, KINDS)
    if is_animated and kind not in ("auto", *_MOVING):
        raise Error(f"Only {listed(list(_MOVING))} can be animated. Save {kind!r} as .png.")


def draw(
    subject: Subject, kind: PlotKind, x: str | None = None, by: str | None = None, ax: Any = None
) -> Figure:
    check_kind(kind)
    if subject.is_comparison and kind in _OF_ONE_FIT:
        raise Error(f"{kind!r} is a picture of one fit. Take one from the comparison's .fits.")
    own = ("rates", "epochs") if kind == "rates" else ()
    settings = {name: subject.options.pop(name) for name in own if name in subject.options}
    if subject.options and not subject.data:
        raise Error(f"{listed(list(subject.options))} can only describe data, and none are given.")
    chosen = {name: value for name, value in (("x", x), ("by", by)) if value is not None}
    subject.axes = ax
    is_default = kind == "auto" and not chosen
    if kind == "auto":
        kind = "effect" if chosen else _suited(subject)
    elif kind == "line" and _has_one_number(subject):
        kind = "effect"
    if unused := chosen.keys() - {"effect": ("x", "by"), "added_variable": ("x",)}.get(kind, ()):
        raise Error(f"kind={kind!r} takes no {min(unused)}, which is for kind='effect'.")
    if ax is not None:
        _check_axes(ax, kind)
    if is_default and kind == "effect":
        picture = usual_effect(subject) or by_row.rows(subject)
    else:
        picture = _DRAWINGS[kind](subject, **settings, **chosen)
    if subject.diverged and kind not in _MOVING and ax is None:
        descent.add_losses(picture, subject)  # such a run has no line or slopes to draw
    subject.report_undetermined()
    return picture.finished()


def _check_axes(ax: Any, kind: PlotKind) -> None:
    if not isinstance(ax, Axes):
        raise Error(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")
    if kind in ("diagnostics", "rates"):
        single = listed(list(AXES) if kind == "diagnostics" else ["loss", "path"])
        raise Error(f"{kind!r} has several panels, so it takes no ax. Draw one of {single}.")
    if (ax.name == "3d") != (kind == "plane"):
        raise Error("Axes with projection='3d' are needed for 'plane', and suit no other kind.")


def usual_effect(subject: Subject, *size: float) -> Picture | None:
    """None where it would not suit or cannot be drawn, as when a term is undefined at a mean."""
    try:
        return effect(subject, *size) if _suits_effect(subject) else None
    except Error:  # a fault of the data itself stops the next picture too
        return None


def _suits_effect(subject: Subject) -> bool:
    """Whether the columns that the picture does not show can be held still as the others vary."""
    model = subject.model
    design, factor = model.design, model.solution.factor
    if _has_one_number(subject):
        return True
    if not design.formula or subject.is_comparison or design.has_lags:
        return False
    is_free = not factor.is_varying(factor.aliased).any() if factor else subject.predicts_everywhere
    shows_all = design.has_categories and len(design.variables) <= 2
    has_slopes = len(model.aliased) < len(model.slopes) <= _MOST_SLOPES
    return has_slopes and (is_free or shows_all)


def _has_one_number(subject: Subject) -> bool:
    """Whether all of a formula's predictors are made from one column of numbers or dates."""
    design = subject.model.design
    is_plain = not (design.has_categories or design.absorbed_factors)
    return len(design.variables) == 1 and bool(design.predictors) and is_plain


def _suited(subject: Subject) -> PlotKind:
    has_losses = subject.diverged or any(
        len(model.solution.history) for model in subject.models.values()
    )
    if not subject.data and has_losses:
        return "loss"
    if getattr(subject.axes, "name", None) == "3d":
        return "plane"
    if _suits_effect(subject):
        return "effect"
    if subject.model.design.has_categories or not subject.predicts_everywhere:
        return "rows"
    count = len(subject.model.slopes)
    return "line" if count == 1 else "plane" if count == 2 and subject.axes is None else "rows"
