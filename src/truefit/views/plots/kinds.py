"""The kinds of picture, and the calls that choose and draw one."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from truefit.base.arguments import check_choice
from truefit.base.errors import Error, listed
from truefit.result import Fit
from truefit.views.plots import by_row, descent, residuals
from truefit.views.plots.canvas import Picture
from truefit.views.plots.coefficients import coefficients
from truefit.views.plots.line import line, lone_variable, plane
from truefit.views.plots.rates import learning_rates
from truefit.views.plots.saving import image_format, save_figure
from truefit.views.plots.subject import Subject
from truefit.views.plots.survey import AXES

if TYPE_CHECKING:
    from truefit.api.comparison import Comparison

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
KINDS = ("auto", *_DRAWINGS)


def plot_fit(fit: Fit, data: tuple[Any, ...] = (), kind: str = "auto", **options: Any) -> Figure:
    """A picture of one fit. `data` is `(X, y)` or `(table,)`, and `options` go to its reader."""
    return _draw(subject_of(fit, data, options), kind)


def plot_comparison(
    comparison: "Comparison", data: tuple[Any, ...] = (), kind: str = "auto", **options: Any
) -> Figure:
    """A picture of several methods' fits to one problem."""
    return _draw(subject_of(comparison, data, options), kind)


def plot_rates(fit: Fit, *data: Any, rates: Any = None, epochs: int = 50, **options: Any) -> Figure:
    """Textbook descent on the problem that `fit` solved, whichever solver that used.

    `rates` defaults to one that is too small, one that is right and one that is too large.
    `save_figure(figure, "rates.gif")` animates the result.
    """
    return plot_fit(fit, data, "rates", rates=rates, epochs=epochs, **options)


def save_plot(
    subject: "Fit | Comparison",
    data: tuple[Any, ...],
    path: str | os.PathLike[str],
    kind: str = "auto",
    **options: Any,
) -> None:
    """Draw a picture and write it. For a .gif, "auto" is "path" if one was kept, else "rates"."""
    check_plot(path, kind)
    chosen = subject_of(subject, data, options)
    if kind == "auto" and image_format(path) == "gif":
        runs: list[Any] = [*chosen.fits.values(), *chosen.diverged.values()]
        kind = "path" if any(run.path is not None for run in runs) else "rates"
    save_figure(_draw(chosen, kind), path)


def check_plot(path: str | os.PathLike[str], kind: str = "auto") -> None:
    """Refuse what `save_plot` would, so that a caller can find out before a long fit."""
    check_choice("kind", kind, KINDS)
    if image_format(path) == "gif" and kind not in ("auto", *_MOVING):
        raise Error(f"Only {listed(list(_MOVING))} can be animated. Save {kind!r} as .png.")


def subject_of(source: "Fit | Comparison", data: tuple[Any, ...], options: dict) -> Subject:
    if isinstance(source, Fit):
        label = source.solver if len(source.history) else "fitted"
        return Subject({label: source}, data, options)
    fits = source.fits or {"exact": source.exact}
    return Subject(fits, data, options, True, source.failures, source.diverged)


def _draw(subject: Subject, kind: str) -> Figure:
    check_choice("kind", kind, KINDS)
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


def _suited(subject: Subject) -> str:
    has_losses = subject.diverged or any(len(fit.history) for fit in subject.fits.values())
    if not subject.data and has_losses:
        return "loss"
    if lone_variable(subject):
        return "line"
    if subject.has_categories or not subject.predicts_everywhere:
        return "rows"
    return {1: "line", 2: "plane"}.get(len(subject.fit.slopes), "rows")
