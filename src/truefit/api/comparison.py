"""Several solvers on one problem, side by side."""

import importlib.util
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count
from time import perf_counter
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

from numba.core import event

from truefit.api.fitting import fit_source
from truefit.api.options import RidgeChoice, read_arrays, read_options, read_roles
from truefit.base.arguments import check_choice
from truefit.base.errors import DivergenceError, Error, listed
from truefit.base.forks import fork_safe
from truefit.model.descent_settings import SHORTHANDS, GradientDescent
from truefit.model.iterative_settings import Iterative
from truefit.model.keywords import explains_keywords
from truefit.model.source import Source
from truefit.result import Fit
from truefit.solvers.descent.traces import Trace, trace_of_divergence
from truefit.solvers.registry import BY_NAME, SolverChoice
from truefit.sources.arrays import read_responses
from truefit.sources.memory import array_source
from truefit.views.comparison import ComparedModels, comparison_summary
from truefit.views.plain import comparison_as_dict
from truefit.views.plot_kinds import PlotKind
from truefit.views.text import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Result = TypeVar("Result")
Compared: TypeAlias = SolverChoice | Literal["scikit-learn"]

_PEER = "scikit-learn"
_QUICK_SECONDS = 1.0


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """What each solver made of one problem, from `compare`. Dicts are by label, in the order run.

    Attributes:
        fits: The `Fit` of each solver that finished.
        seconds: The time to read the rows and solve, without compiling.
        failures: Why, for each solver that diverged or could not run.
        exact: The direct solver's fit, whether or not it is among `fits`.
        diverged: For each that diverged, its `times` in epochs, its `losses` from the start, and
            its `path` if that was kept.
    """

    fits: dict[str, Fit]
    seconds: dict[str, float]
    failures: dict[str, str]
    exact: Fit
    diverged: dict[str, Trace]

    def __repr__(self) -> str:
        failed = f"; {listed(list(self.failures))} failed" if self.failures else ""
        return f"<Comparison of {listed(list(self.fits))}{failed}>"

    def _repr_html_(self) -> str:
        return self.summary().html

    if not TYPE_CHECKING:  # or a type checker would accept any attribute

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_") or not hasattr(Fit, name):
                return object.__getattribute__(self, name)
            raise AttributeError(
                f"A Comparison has no attribute {name!r}. "
                f"Each of its fits does: use .fits[label].{name} or .exact.{name}."
            )

    @property
    def record(self) -> ComparedModels:
        """What truefit's own layers work with. It may change in any release."""
        models = {label: fit.record for label, fit in self.fits.items()}
        return ComparedModels(models, self.seconds, self.failures, self.exact.record, self.diverged)

    @property
    def distances(self) -> dict[str, float]:
        """From the exact slopes, relative to them, with each weighted by its column's spread."""
        record = self.record
        return {label: record.distance(label) for label in self.fits}

    def to_dict(self) -> dict[str, Any]:
        """The results as plain values for JSON, with None for NaN and infinity.

        Returns:
            `formula`, `names`, `nobs`, `n_dropped`, `ridge`, `least_loss`, `failures` and `fits`.
            Each fit has `solver`, `params`, `loss`, `distance`, `epochs`, `converged` and
            `seconds`.

        Examples:
            >>> runs = truefit.compare([1, 2, 3, 4], [2, 5, 5, 8], ["bgd"], epochs=3)
            >>> runs.to_dict()["fits"]["bgd"]["epochs"]
            3
        """
        return comparison_as_dict(self.record)

    def summary(self) -> Summary:
        """A column for each solver, with its coefficients, loss, distance, epochs and time.

        Returns:
            Text to print, which a notebook shows as a table.

        Examples:
            >>> print(truefit.compare([1, 2, 3, 4], [2, 5, 5, 8], ["direct", "bgd"]).summary())
            Least squares: y on 1 predictor
            4 observations
            ...
            Intercept  0.5  0.5
            ...
        """
        return comparison_summary(self.record)

    @fork_safe(lambda comparison: comparison.exact.formula is not None)
    def plot(
        self,
        *data: Any,
        kind: PlotKind = "auto",
        x: str | None = None,
        ax: "Axes | None" = None,
        **options: Any,
    ) -> "Figure":
        """Draw the fits together.

        Args:
            *data: As given to `compare`: a table, or `X, y`. "coefficients" and "loss" need none.
            kind: "auto", "effect", "line", "plane", "rows", "coefficients", "loss", "path" or
                "rates", as in `Fit.plot`. "path" needs `keep_path`.
            x, ax: As in `Fit.plot`.
            **options: For the reader, as in `Fit.plot`.

        Returns:
            A Matplotlib figure, made without pyplot. A notebook shows it.

        Raises:
            Error: For a picture of one fit, such as "qq", or as in `Fit.plot`.

        Examples:
            >>> runs = truefit.compare([1, 2, 3, 4], [2, 5, 5, 8], ["direct", "bgd", "sgd"])
            >>> runs.plot(kind="loss").savefig("loss.png")
        """
        from truefit.views.plots.kinds import draw
        from truefit.views.plots.subject import Subject

        return draw(Subject.of(self.record, data, options), kind, x, ax=ax)


@fork_safe(lambda X: X is None or isinstance(X, str))
@explains_keywords
def compare(
    X: Any,
    y: Any,
    solvers: Sequence[Compared] | Mapping[str, Compared] | None = None,
    *,
    learning_rate: float | Literal["auto"] = "auto",
    epochs: int | None = None,
    keep_path: bool | Literal["steps"] = False,
    intercept: bool = True,
    subset: str | None = None,
    time: str | None = None,
    unit: str | None = None,
    weights: Any = None,
    frequencies: Any = None,
    ridge: RidgeChoice = 0.0,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: Any = None,
    sheet: str | int | None = None,
    date_format: str | None = None,
    missing: Sequence[str | float] | None = None,
    skip: int | Sequence[int] | None = None,
    rows: int | None = None,
    text: Sequence[str] | None = None,
    strip: Sequence[str] | None = None,
) -> Comparison:
    """Run several solvers on `X, y` as in `fit`, or on a formula and data as in `lm`.

    Args:
        X: The predictors, or a formula.
        y: The response, or the formula's data.
        solvers: A list, or a dict by label, of what `fit` takes as `solver`, or "scikit-learn".
            By default: "direct", "bgd", "sgd", "minibatch", and "scikit-learn" if installed.
        learning_rate: A number makes "bgd", "sgd" and "minibatch" the textbook methods.
        epochs: Makes those three run exactly so many epochs.
        keep_path: Keep every descent's path, as in `GradientDescent`.
        intercept, weights, frequencies, ridge: As in `fit`, or with a formula as in `lm`.
        subset, time, unit: With a formula, as in `lm`.
        separator, decimal, encoding, header, sheet, date_format, missing, skip, rows, text, strip:
            For a file, as in `lm`.

    Returns:
        The fits, times and failures. A solver that diverges is listed in `failures`, and the
        others still run.

    Raises:
        DataError: As in `fit` and `lm`.
        Error: For an unknown solver, or an option that applies to none of the solvers.

    Examples:
        >>> x, y = [1, 2, 3, 4, 5, 6], [2, 4, 7, 9, 10, 11]
        >>> runs = truefit.compare(x, y, ["direct", "bgd"], learning_rate=0.01, epochs=50)
        >>> runs.exact.params.round(3), runs.fits["bgd"].params.round(3)
        (array([0.667, 1.857]), array([0.465, 1.904]))
        >>> truefit.compare(x, y, ["direct", "bgd"], learning_rate=1.0)
        <Comparison of 'direct'; 'bgd' failed>
    """
    read_options(ridge=ridge)
    named = _labelled(solvers)
    shared = GradientDescent(learning_rate=learning_rate, epochs=epochs, keep_path=keep_path)
    if (epochs or not shared.is_automatic) and not any(
        isinstance(solver, str) and solver in SHORTHANDS for solver in named.values()
    ):
        raise Error("learning_rate and epochs apply to 'bgd', 'sgd' and 'minibatch': none is here.")
    reader = {
        "separator": separator,
        "decimal": decimal,
        "encoding": encoding,
        "header": header,
        "sheet": sheet,
        "date_format": date_format,
        "missing": missing,
        "skip": skip,
        "rows": rows,
        "text": text,
        "strip": strip,
    }
    of_rows = {"subset": subset, "time": time, "unit": unit}
    open_source = _opener(X, y, intercept, weights, frequencies, of_rows, reader)

    def read() -> Source:
        source = open_source()
        source.moments()
        return source

    def from_rows(solver: SolverChoice) -> Fit:
        return _fit(open_source(), solver, exact.ridge)

    source, reading = _timed(read)
    if reading < _QUICK_SECONDS:  # most of which may have gone on imports
        source, reading = _timed(read)
    exact, solving = _timed(partial(_fit, source, "direct", ridge))

    fits, seconds, failures, diverged = {}, {}, {}, {}
    for label, solver in named.items():
        started = perf_counter()
        try:
            if solver in ("auto", "direct"):
                fits[label], seconds[label] = exact, reading + solving
            elif solver == _PEER:
                from truefit.api.scikit_learn import fit_by_scikit_learn

                fits[label], seconds[label] = fit_by_scikit_learn(source, exact.ridge)
            elif not isinstance(solver, GradientDescent) and solver not in SHORTHANDS:
                fits[label], seconds[label] = _timed(partial(from_rows, solver))
            else:
                settings = _settled(solver, shared)
                fits[label], descending = _timed(partial(_fit, source, settings, ridge))
                seconds[label] = reading + descending
        except (ValueError, MemoryError) as error:
            if solver != _PEER and not isinstance(error, DivergenceError):
                raise
            failures[label], seconds[label] = str(error), perf_counter() - started
            if solver != _PEER:
                diverged[label] = trace_of_divergence(source, settings, exact.ridge, error)
    return Comparison(fits, seconds, failures, exact, diverged)


def _labelled(solvers: Any) -> dict[str, SolverChoice]:
    has_peer = importlib.util.find_spec("sklearn") is not None
    if solvers is None:
        solvers = ["direct", *SHORTHANDS, *[_PEER] * has_peer]
    if not isinstance(solvers, Mapping | list | tuple) or not solvers:
        raise Error(f"solvers must be a list of solvers, or a dict by label, not {solvers!r}.")
    for solver in solvers.values() if isinstance(solvers, Mapping) else solvers:
        if not isinstance(solver, GradientDescent | Iterative):
            check_choice("solver", solver, (*BY_NAME, _PEER))
        if solver == _PEER and not has_peer:
            raise Error("scikit-learn is not installed. Install truefit[sklearn].")
    if isinstance(solvers, Mapping):
        if not all(isinstance(label, str) for label in solvers):
            raise Error("The labels in solvers must be text.")
        return dict(solvers)
    named: dict[str, SolverChoice] = {}
    for solver in solvers:
        name = solver if isinstance(solver, str) else solver.method
        labels = chain([name], (f"{name} {number}" for number in count(2)))
        named[next(label for label in labels if label not in named)] = solver
    return named


def _opener(
    X: Any,
    y: Any,
    intercept: bool,
    weights: Any,
    frequencies: Any,
    of_rows: dict[str, Any],
    reader: dict[str, Any],
) -> Callable[[], Source]:
    if X is None or isinstance(X, str):
        from truefit.formula.source import TableSource
        from truefit.tables import open_table

        if intercept is not True:
            raise Error("With a formula, leave out the intercept by writing '- 1' in it.")
        roles = read_roles(weights=weights, frequencies=frequencies, **of_rows)
        return partial(TableSource, X, open_table(y, **reader), roles)
    if given := [name for name, value in of_rows.items() if value is not None]:
        raise Error(f"{' and '.join(given)} can only go with a formula, not with arrays.")
    if given := [name for name, value in reader.items() if value is not None]:
        raise Error(f"{listed(given)} can only go with a formula and a file, not with arrays.")
    arrays = read_arrays(X, y, intercept=intercept, weights=weights, frequencies=frequencies)
    return partial(array_source, arrays, read_responses(y, 1))


def _settled(solver: SolverChoice, shared: GradientDescent) -> GradientDescent:
    if isinstance(solver, str):
        tol = 0.0 if shared.epochs else shared.tol
        return replace(shared, batch_size=SHORTHANDS[solver].batch_size, tol=tol)
    assert isinstance(solver, GradientDescent)
    return replace(solver, keep_path=solver.keep_path or shared.keep_path)


def _fit(source: Source, solver: SolverChoice, ridge: RidgeChoice) -> Fit:
    return fit_source(source, read_options(solver=solver, ridge=ridge))[0]


def _timed(call: Callable[[], Result]) -> tuple[Result, float]:
    """A call's result and its seconds, less those that Numba spent compiling or loading code."""
    compiling: list[float] = []
    started = perf_counter()
    with event.install_timer("numba:compiler_lock", compiling.append):
        result = call()
    return result, max(perf_counter() - started - sum(compiling), 0.0)
