"""`GradientDescentRegressor`."""

import numbers
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.extmath import row_norms

import truefit
from truefit.descent import GradientDescent
from truefit.result import Fit
from truefit.routing import CHEAP_SUMMARY
from truefit.sklearn.base import Linear, as_matrix

_PASSED_ON = "batch_size learning_rate schedule epochs tol momentum nesterov adam average shuffle"


class GradientDescentRegressor(Linear):
    """Gradient descent that needs no scaling or tuning. `alpha` is as in `Ridge`, and the other
    parameters as in `truefit.GradientDescent`, except that steps take one row by default."""

    def __init__(
        self,
        *,
        alpha: float = 0.0,
        fit_intercept: bool = True,
        batch_size: Any = 1,
        learning_rate: Any = "auto",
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
        goes_on = self.warm_start and hasattr(self, "coef_")
        X, y, weights = self._read(X, y, sample_weight, reset=not goes_on)
        y, solver, self._steps = _one_target(y), self._solver(goes_on), 0
        fit = truefit.fit(
            X, y, weights=weights, solver=solver, ridge=self.alpha, intercept=self.fit_intercept
        )
        self._accumulator = (
            truefit.Accumulator().add(X, y, weights) if self._keeps_summary(solver) else None
        )
        return self._finish(fit, y, solver)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> "GradientDescentRegressor":
        """Go on from the present coefficients.

        At the automatic rate, batch descent runs on a summary of all the rows so far, so small or
        sorted batches do no harm. At a numeric rate, or past 500 columns, it is one epoch on these.
        """
        goes_on = hasattr(self, "coef_")
        X, y, weights = self._read(X, y, sample_weight, reset=not goes_on)
        y, solver = _one_target(y), self._solver(goes_on)
        settings: dict[str, Any] = {"ridge": self.alpha, "intercept": self.fit_intercept}
        if self._keeps_summary(solver):
            self._accumulator = getattr(self, "_accumulator", None) or truefit.Accumulator()
            fit = self._accumulator.add(X, y, weights).fit(
                solver=replace(solver, batch_size=None), **settings
            )
            return self._finish(fit, y, solver)
        done, schedule = getattr(self, "_steps", 0), solver.schedule
        if solver.is_automatic:
            # One batch says little about the columns' scales, but no row can overshoot this rate.
            self._longest = max(
                getattr(self, "_longest", 0.0), _longest_row(X, weights) + self.alpha / len(y)
            )
            solver = replace(solver, learning_rate=1 / (1 + self._longest))
        if schedule:
            solver = replace(solver, schedule=lambda step: schedule(done + step))
        solver = replace(solver, epochs=1, tol=0, seed=solver.seed + done)
        with warnings.catch_warnings():  # a column may well be constant within one batch
            warnings.simplefilter("ignore", truefit.CollinearityWarning)
            fit = truefit.fit(X, y, weights=weights, solver=solver, **settings)
        return self._finish(fit, y, solver)

    def _solver(self, goes_on: bool) -> GradientDescent:
        start = np.r_[[self.intercept_] * self.fit_intercept, self.coef_] if goes_on else None
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31)
        return GradientDescent(
            start=start, seed=seed, **{name: getattr(self, name) for name in _PASSED_ON.split()}
        )

    def _keeps_summary(self, solver: GradientDescent) -> bool:
        return solver.is_automatic and self.n_features_in_ <= CHEAP_SUMMARY

    def _finish(
        self, fit: Fit, y: np.ndarray, solver: GradientDescent
    ) -> "GradientDescentRegressor":
        self.n_iter_, batch = len(fit.history), solver.rows_in_batch(len(y))
        self._steps = getattr(self, "_steps", 0) + self.n_iter_ * -(-len(y) // batch)
        return self._keep([fit], y)


def _one_target(y: np.ndarray) -> np.ndarray:
    return y if y.ndim == 1 else column_or_1d(y, warn=True)


def _longest_row(X: Any, weights: Any) -> float:
    rows = check_array(as_matrix(X), accept_sparse="csr", dtype=float)
    lengths = 1 + row_norms(rows, squared=True)
    return float((lengths if weights is None else lengths * weights / np.mean(weights)).max())
