"""Several solvers on one problem, side by side."""

import importlib.util
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count
from typing import TYPE_CHECKING, Any, TypeVar

from numba.core import event

from truefit.api.fitting import fit_source
from truefit.api.options import RidgeChoice, read_arrays, read_options, read_roles
from truefit.base.arguments import check_choice
from truefit.base.errors import DivergenceError, Error, listed
from truefit.base.forks import fork_safe
from truefit.model.descent_settings import SHORTHANDS, GradientDescent
from truefit.model.iterative_settings import Iterative
from truefit.model.source import Source
from truefit.result import Fit
from truefit.solvers.descent.traces import Trace, trace_of_divergence
from truefit.solvers.registry import BY_NAME, SolverChoice
from truefit.sources.arrays import read_responses
from truefit.sources.memory import array_source

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from truefit.views.text import Summary

Result = TypeVar("Result")

_PEER = "scikit-learn"
_QUICK_SECONDS = 1.0


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """What each solver made of one problem. Every dict is by label, in the order run."""

    fits: dict[str, Fit]
    seconds: dict[str, float]  # summarising the rows and solving, without compiling
    failures: dict[str, str]  # why a solver has no fit
    exact: Fit  # the direct solution, whether or not it is among `fits`
    diverged: dict[str, Trace]  # how far those among the failures got

    def __repr__(self) -> str:
        failed = f"; {listed(list(self.failures))} failed" if self.failures else ""
        return f"<Comparison of {listed(list(self.fits))}{failed}>"

    @property
    def distances(self) -> dict[str, float]:
        """From the exact slopes, relative to them, with each weighted by its column's spread."""
        exact = self.exact.solution
        return {
            label: 0.0 if fit.solver == "direct" else exact.distance_to(fit.solution.line)
            for label, fit in self.fits.items()
        }

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, with None for NaN."""
        distances = self.distances
        fits = {
            label: {
                "solver": fit.solver,
                "params": [_plain(value) for value in fit.params],
                "loss": _plain(fit.loss),
                "distance": _plain(distances[label]),
                "epochs": len(fit.history),
                "converged": bool(fit.converged),
                "seconds": self.seconds[label],
            }
            for label, fit in self.fits.items()
        }
        return {
            "formula": self.exact.formula,
            "names": self.exact.names,
            "nobs": self.exact.nobs,
            "n_dropped": self.exact.n_dropped,
            "ridge": self.exact.ridge,
            "least_loss": _plain(self.exact.loss),
            "fits": fits,
            "failures": dict(self.failures),
        }

    def summary(self) -> "Summary":
        """A column for each solver: coefficients, loss, distance, epochs and time."""
        from truefit.views.comparison import summarise_comparison

        return summarise_comparison(self)

    @fork_safe(lambda comparison: comparison.exact.formula is not None)
    def plot(self, *data: Any, kind: str = "auto", **options: Any) -> "Figure":
        """A Matplotlib figure of the fits on the data, their loss curves or their paths."""
        from truefit.views.plots import plot_comparison

        return plot_comparison(self, data, kind, **options)


@fork_safe(lambda X: isinstance(X, str))
def compare(
    X: Any,
    y: Any,
    solvers: Sequence[SolverChoice] | Mapping[str, SolverChoice] | None = None,
    *,
    learning_rate: Any = "auto",
    epochs: int | None = None,
    keep_path: Any = False,
    intercept: bool = True,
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
) -> Comparison:
    """Run several solvers on `X, y` as in `fit`, or on a formula and data as in `lm`.

    Args:
        solvers: A list, or a dict by label, of what `fit` takes as `solver`, or "scikit-learn".
            By default: "direct", "bgd", "sgd", "minibatch", and "scikit-learn" if installed.
        learning_rate: A number makes "bgd", "sgd" and "minibatch" the textbook methods.
        epochs: Makes those three run exactly so many epochs.
        keep_path: Keep every descent's path, as in `GradientDescent`.

    A solver that diverges is listed in the result's `failures`, and the others still run.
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
    }
    open_source = _opener(X, y, intercept, weights, frequencies, reader)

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
        started = time.perf_counter()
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
            failures[label], seconds[label] = str(error), time.perf_counter() - started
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
    X: Any, y: Any, intercept: bool, weights: Any, frequencies: Any, reader: dict[str, Any]
) -> Callable[[], Source]:
    if X is None or isinstance(X, str):
        from truefit.formula.source import TableSource
        from truefit.tables import open_table

        if intercept is not True:
            raise Error("With a formula, leave out the intercept by writing '- 1' in it.")
        roles = read_roles(weights=weights, frequencies=frequencies)
        return partial(TableSource, X, open_table(y, **reader), roles)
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
    started = time.perf_counter()
    with event.install_timer("numba:compiler_lock", compiling.append):
        result = call()
    return result, max(time.perf_counter() - started - sum(compiling), 0.0)


def _plain(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
