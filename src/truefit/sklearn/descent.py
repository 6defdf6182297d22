"""`GradientDescentRegressor`."""

import numbers
import warnings
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
from sklearn.utils import check_array, check_random_state
from sklearn.utils.extmath import row_norms

import truefit
from truefit.base.errors import DataError
from truefit.model.descent_settings import GradientDescent
from truefit.result import Fit
from truefit.sklearn.base import Linear, as_matrix, one_target, read_alphas
from truefit.sklearn.fitted import EachFitted
from truefit.solvers.descent.solver import CHEAP_MOMENTS

_PASSED_ON = "batch_size learning_rate schedule epochs tol momentum nesterov adam average shuffle"


class _Seen(NamedTuple):
    """What `partial_fit` needs of the calls before it, where it keeps no moments."""

    steps: int = 0
    rows: int = 0  # with any weight
    weight: float = 0.0
    longest: float = 0.0  # of a row's squared length times its weight

    def with_rows(self, count: int, weights: np.ndarray | None) -> "_Seen":
        if weights is None:
            return self._replace(rows=self.rows + count, weight=self.weight + count)
        if len(weights) != count or not (np.isfinite(weights) & (weights >= 0)).all():
            raise DataError("sample_weight needs a finite number, not negative, for each row.")
        rows, weight = int(np.count_nonzero(weights)), float(weights.sum(dtype=float))
        return self._replace(rows=self.rows + rows, weight=self.weight + weight)


class GradientDescentRegressor(Linear):
    """Gradient descent that needs no scaling or tuning.

    Args:
        alpha: The penalty on ‖coef‖², as in `Ridge`.
        fit_intercept: Whether to fit one.
        batch_size: Rows in each step. None is all of them.
        learning_rate: "auto", or a number for the textbook method.
        schedule: A function from the step's number to a multiple of the rate.
        epochs: The most passes over the rows. None runs until converged.
        tol: Stop once the loss is within this share of the least.
        momentum: The share of each move that is carried into the next.
        nesterov: Use Nesterov's form of that momentum.
        adam: Use Adam.
        average: Report the mean of the positions after every step.
        shuffle: Visit the rows in a new random order in each epoch.
        warm_start: Start `fit` from the present coefficients.
        random_state: For the order of the rows.

    Attributes:
        coef_: The slopes.
        intercept_: The intercept.
        fit_: The `truefit.Fit`, whose `history` has the loss after each epoch.
        n_iter_: The epochs run.

    Examples:
        >>> model = truefit.sklearn.GradientDescentRegressor().fit([[1], [2], [3]], [3, 5, 7])
        >>> model.coef_.round(2)
        array([2.])
    """

    def __init__(
        self,
        *,
        alpha: float = 0.0,
        fit_intercept: bool = True,
        batch_size: int | Literal["auto"] | None = 1,
        learning_rate: float | Literal["auto"] = "auto",
        schedule: Any = None,
        epochs: int | None = None,
        tol: float = 1e-3,
        momentum: float = 0.0,
        nesterov: bool = False,
        adam: bool = False,
        average: bool = False,
        shuffle: bool = True,
        warm_start: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.alpha, self.fit_intercept, self.batch_size = alpha, fit_intercept, batch_size
        self.learning_rate, self.schedule, self.epochs, self.tol = (
            learning_rate,
            schedule,
            epochs,
            tol,
        )
        self.momentum, self.nesterov, self.adam, self.average = momentum, nesterov, adam, average
        self.shuffle, self.warm_start, self.random_state = shuffle, warm_start, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "GradientDescentRegressor":
        """Descend on these rows alone.

        Args:
            X: n×p: an array, a frame or a sparse matrix.
            y: n.
            sample_weight: A precision weight for each row, or one number for all.

        Returns:
            The estimator itself.

        Raises:
            truefit.Error: For a parameter out of its range, or data that cannot be fitted.

        Examples:
            >>> model = truefit.sklearn.GradientDescentRegressor().fit([[1], [2]], [3, 5])
            >>> model.fit_.converged
            True
        """
        goes_on = self.warm_start and hasattr(self, "coef_")
        X, y, weights = self._read(X, y, sample_weight, reset=not goes_on)
        y, solver = one_target(y), self._solver(goes_on)
        fit = truefit.fit(
            X, y, weights=weights, solver=solver, ridge=self.alpha, intercept=self.fit_intercept
        )
        self._accumulator = (
            truefit.Accumulator().add(X, y, weights) if self._keeps_moments() else None
        )
        self._seen = _Seen(_steps(fit, solver)).with_rows(len(y), weights)
        return self._finish(fit, y)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> "GradientDescentRegressor":
        """Go on from the present coefficients.

        At the automatic rate, batch descent runs on the moments of all the rows so far, so small or
        sorted batches do no harm. At a numeric rate, or past 500 columns, it is one epoch on these.

        Args:
            X: n×p: an array, a frame or a sparse matrix.
            y: n.
            sample_weight: A precision weight for each row, or one number for all.

        Returns:
            The estimator itself.

        Raises:
            truefit.Error: For a parameter out of its range, or data that cannot be fitted.

        Examples:
            >>> model = truefit.sklearn.GradientDescentRegressor().fit([[1], [2]], [3, 5])
            >>> model.partial_fit([[3]], [7]).coef_.round(2)
            array([2.])
        """
        goes_on = hasattr(self, "coef_")
        X, y, weights = self._read(X, y, sample_weight, reset=not goes_on)
        y = one_target(y)
        if weights is not None and len(weights) == len(y) and not weights.any():
            return self
        if not self._keeps_moments():
            return self._finish(self._epoch(X, y, weights, self._solver(goes_on)), y)
        solver = self._solver(goes_on, batch_size=None)
        # A copy, so that a call that is refused leaves no rows behind to be counted twice.
        before = getattr(self, "_accumulator", None) or truefit.Accumulator()
        accumulator = truefit.Accumulator().merge(before).add(X, y, weights)
        fit = accumulator.fit(solver=solver, ridge=self.alpha, intercept=self.fit_intercept)
        self._accumulator = accumulator
        return self._finish(fit, y)

    def _epoch(self, X: Any, y: np.ndarray, weights: Any, solver: GradientDescent) -> Fit:
        """Steps on these rows, toward the least loss on all the rows so far."""
        before, (alpha,) = getattr(self, "_seen", _Seen()), read_alphas("alpha", self.alpha)
        batch, seen = _Seen().with_rows(len(y), weights), before.with_rows(len(y), weights)
        mean_weight, rate, schedule = seen.weight / seen.rows, solver.learning_rate, solver.schedule
        if rate == "auto":
            # One batch says little about the columns' scales, but no row can overshoot this rate.
            seen = seen._replace(longest=max(seen.longest, _longest_row(X, weights)))
            rate = 1 / (1 + seen.longest / mean_weight + alpha / seen.weight)
        solver = replace(
            solver,
            # A fit scales its own weights to a mean of 1, which would make every batch as heavy.
            learning_rate=rate * (batch.weight / batch.rows / mean_weight),
            schedule=schedule and (lambda step: schedule(before.steps + step)),
            epochs=1,
            tol=0,
            seed=solver.seed + before.steps,
        )
        ridge = alpha * batch.rows / seen.rows
        with warnings.catch_warnings():  # a column may well be constant within one batch
            warnings.simplefilter("ignore", truefit.CollinearityWarning)
            fit = truefit.fit(
                X, y, weights=weights, solver=solver, ridge=ridge, intercept=self.fit_intercept
            )
        self._seen = seen._replace(steps=seen.steps + _steps(fit, solver))
        return fit

    def _solver(self, goes_on: bool, **changes: Any) -> GradientDescent:
        settings = {name: getattr(self, name) for name in _PASSED_ON.split()}
        if goes_on:
            settings["start"] = np.append([self.intercept_] * self.fit_intercept, self.coef_)
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31)
        return GradientDescent(seed=seed, **settings | changes)

    def _keeps_moments(self) -> bool:
        return self.learning_rate == "auto" and self.n_features_in_ <= CHEAP_MOMENTS

    def _finish(self, fit: Fit, y: np.ndarray) -> "GradientDescentRegressor":
        self.n_iter_ = len(fit.history)
        return self._keep(EachFitted([fit]), y)


def _steps(fit: Fit, solver: GradientDescent) -> int:
    return len(fit.history) * solver.steps_in_epoch(fit.nobs)


def _longest_row(X: Any, weights: Any) -> float:
    rows = check_array(as_matrix(X), accept_sparse="csr", dtype=float)
    lengths = 1 + row_norms(rows, squared=True)
    return float((lengths if weights is None else lengths * weights).max())
