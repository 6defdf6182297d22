"""The kinds of picture, and the choice among them."""

from collections.abc import Callable
from typing import get_args

from matplotlib.figure import Figure

from truefit.base.arguments import check_choice
from truefit.base.errors import Error, listed
from truefit.views.plot_kinds import PlotKind
from truefit.views.plots import by_row, descent, residuals
from truefit.views.plots.canvas import Picture
from truefit.views.plots.coefficients import coefficients
from truefit.views.plots.line import line, lone_variable, plane
from truefit.views.plots.rates import learning_rates
from truefit.views.plots.residual_analysis import AXES
from truefit.views.plots.subject import Subject

_MOVING: dict[str, Callable[..., Picture]] = {
    "loss": descent.loss,
    "path": descent.path,
    "rates": learning_rates,
}
_OF_ONE_FIT: dict[str, Callable[..., Picture]] = {
    "observed": by_row.observed,
    **{kind: residuals.one_plot(kind) for kind in AXES},
    "diagnostics": residuals.diagnostics,
}
_DRAWINGS: dict[str, Callable[..., Picture]] = {
    "line": line,
    "plane": plane,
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


def draw(subject: Subject, kind: PlotKind) -> Figure:
    check_kind(kind)
    if subject.is_comparison and kind in _OF_ONE_FIT:
        raise Error(f"{kind!r} is a picture of one fit. Take one from the comparison's .fits.")
    own = ("rates", "epochs") if kind == "rates" else ()
    settings = {name: subject.options.pop(name) for name in own if name in subject.options}
    if subject.options and not subject.data:
        raise Error(f"{listed(list(subject.options))} can only describe data, and none are given.")
    kind = _suited(subject) if kind == "auto" else kind
    picture = _DRAWINGS[kind](subject, **settings)
    if subject.diverged and kind not in _MOVING:  # such a run has no line or slopes to draw
        descent.add_losses(picture, subject)
    subject.report_undetermined()
    return picture.finished()


def _suited(subject: Subject) -> PlotKind:
    has_losses = subject.diverged or any(
        len(model.solution.history) for model in subject.models.values()
    )
    if not subject.data and has_losses:
        return "loss"
    if lone_variable(subject):
        return "line"
    if subject.model.design.has_categories or not subject.predicts_everywhere:
        return "rows"
    count = len(subject.model.slopes)
    return "line" if count == 1 else "plane" if count == 2 else "rows"
