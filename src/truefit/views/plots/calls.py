"""The public calls that draw. They take a `Fit` or a `Comparison`, and use only its record."""

import os
from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

from matplotlib.figure import Figure

from truefit.base.errors import Error
from truefit.base.forks import fork_safe
from truefit.inference.fitted import FittedModel
from truefit.views.comparison import ComparedModels
from truefit.views.plot_kinds import PlotKind
from truefit.views.plots.kinds import check_kind, draw
from truefit.views.plots.saving import image_format, save_figure
from truefit.views.plots.subject import Subject


@runtime_checkable
class FitOrComparison(Protocol):
    @property
    def record(self) -> FittedModel | ComparedModels: ...


def _has_formula(given: object) -> bool:
    record = given.record if isinstance(given, FitOrComparison) else None
    model = record.exact if isinstance(record, ComparedModels) else record
    return model is not None and model.design.formula is not None


@fork_safe(_has_formula)
def plot_rates(
    fit: FitOrComparison,
    *data: Any,
    rates: Sequence[float] | None = None,
    epochs: int = 50,
    **options: Any,
) -> Figure:
    """Draw textbook batch descent from zero at several learning rates.

    Args:
        fit: A `Fit` by any solver, or a `Comparison`. Descent runs on the problem that it solved.
        *data: Its data: a table after `lm`, or `X, y` after `fit`.
        rates: One to five learning rates. By default, one that is too small, one that is about
            right and one that is too large.
        epochs: How long each descent runs.
        **options: For the reader, as in `Fit.plot`.

    Returns:
        A figure of each path on the loss's contours, above the loss curves. `save_figure`
        animates it as a .gif.

    Raises:
        DataError: If columns are collinear, so that the loss has no single lowest point.
        Error: Without the data, or for a model with one parameter.

    Examples:
        >>> from truefit.views.plots import plot_rates
        >>> x, y = [1, 2, 3, 4, 5, 6], [2, 4, 7, 9, 10, 11]
        >>> figure = plot_rates(truefit.fit(x, y), x, y, rates=[0.002, 0.13], epochs=12)
        >>> [axes.get_title("left") for axes in figure.axes[:2]]
        ['Too small: rate 0.002', 'Too large: rate 0.13']
    """
    options |= {"rates": rates, "epochs": epochs}
    return draw(_subject("plot_rates", fit, data, options), "rates")


@fork_safe(_has_formula)
def save_plot(
    subject: FitOrComparison,
    data: tuple[Any, ...],
    path: str | os.PathLike[str],
    kind: PlotKind = "auto",
    *,
    x: str | None = None,
    by: str | None = None,
    **options: Any,
) -> None:
    """Draw a picture and write it, as the command's --plot does.

    Args:
        subject: A `Fit` or a `Comparison`.
        data: `(table,)` after `lm`, `(X, y)` after `fit`, or `()` if the kind needs none.
        path: The file, whose suffix chooses the format, as in `save_figure`.
        kind: As in `Fit.plot`. For a .gif, "auto" is "path" if one was kept, and else "rates".
        x, by: As in `Fit.plot`.
        **options: For the reader, as in `Fit.plot`.

    Raises:
        Error: For what `check_plot` or `Fit.plot` refuses.
        OSError: If the file cannot be written.

    Examples:
        >>> from truefit.views.plots import save_plot
        >>> houses = "examples/houses.csv"
        >>> save_plot(truefit.lm("price ~ area", houses), (houses,), "line.svg")
    """
    check_plot(path, kind)
    if not isinstance(data, tuple | list):
        raise Error("save_plot takes its data as a tuple: (table,) or (X, y).")
    chosen = _subject("save_plot", subject, data, options)
    if kind == "auto" and image_format(path) == "gif":
        kind = "path" if chosen.has_path else "rates"
    save_figure(draw(chosen, kind, x, by), path)


def check_plot(path: str | os.PathLike[str], kind: PlotKind = "auto") -> None:
    """Refuse a file's name or a kind as `save_plot` would, to find out before a long fit.

    Args:
        path: The file, which is not touched.
        kind: One of `KINDS`.

    Raises:
        Error: For an unknown suffix or kind, or a .gif of a picture that does not move.

    Examples:
        >>> from truefit.views.plots import check_plot
        >>> check_plot("descent.gif", "path")
        >>> check_plot("residuals.gif", "qq")
        Traceback (most recent call last):
        truefit.base.errors.Error: Only 'loss', 'path', 'rates' can be animated...
    """
    check_kind(kind, is_animated=image_format(path) == "gif")


def _subject(call: str, given: object, data: tuple[Any, ...], options: dict[str, Any]) -> Subject:
    if not isinstance(given, FitOrComparison):
        advice = " To write a figure, use save_figure." * isinstance(given, Figure)
        raise Error(f"{call} takes a Fit or a Comparison first.{advice}")
    return Subject.of(given.record, data, options)
