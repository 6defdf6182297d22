"""`LinearRegression` and `Ridge`."""

import copy
from typing import Any, Self, TypeAlias

import numpy as np
from sklearn import linear_model

import truefit
from truefit.accumulator import finer_accumulator
from truefit.base.arguments import check_choice
from truefit.base.errors import Error
from truefit.sklearn.base import Linear, read_alphas
from truefit.sklearn.fitted import EachFitted, Fitted, FittedTogether
from truefit.sklearn.targets import BULKY_COLUMNS, Targets
from truefit.solvers.direct.penalised import singular_values
from truefit.sources.arrays import RESPONSES_AT_ONCE

# scikit-learn's names for ways to reach the one ridge solution, which truefit reaches its own way.
_SOLVERS = "auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"
_MOST_COPIED = 1 << 23  # values

_Batch: TypeAlias = tuple[Any, np.ndarray, Any]  # X, y and the weights


class PicklesWithoutMoments(Linear):
    """On many columns. Those of `partial_fit` stay, as it is likely to be called again."""

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_fitted" in state and self._fitted.slopes.shape[1] >= BULKY_COLUMNS:
            state["_fitted"] = self._fitted.without_moments().state()
            state.pop("_finer", None)
        return state


class _Direct(Linear):
    positive: bool
    _accumulator: truefit.Accumulator | None  # of `partial_fit`
    # What `fit` leaves for `partial_fit`, if its own moments are too coarse.
    _finer: truefit.Accumulator | _Batch | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on these rows alone.

        Args:
            X: n×p: an array, a frame or a sparse matrix.
            y: n, or n×k for several targets.
            sample_weight: A precision weight for each row, or one number for all.

        Returns:
            The estimator itself.

        Raises:
            truefit.Error: For a parameter out of its range, or data that cannot be fitted.

        Examples:
            >>> model = truefit.sklearn.LinearRegression().fit([[1], [2], [3]], [3, 5, 7])
            >>> model.coef_.round(3)
            array([2.])
        """
        X, y, weights = self._read(X, y, sample_weight)
        targets = Targets(X, y, weights, self.fit_intercept, self.n_features_in_)
        fitted = targets.fit(self._ridges(y), positive=self.positive, is_once=True)
        # `partial_fit` may follow, with another alpha, and by then the rows are gone.
        self._accumulator, self._finer = None, _finer_moments(fitted, X, y, weights)
        return self._finish(fitted, y)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows to those seen so far, by `fit` too. The result is the exact fit on them all.

        Args:
            X: n×p: an array, a frame or a sparse matrix.
            y: n, or n×k for several targets.
            sample_weight: A precision weight for each row, or one number for all.

        Returns:
            The estimator itself.

        Raises:
            truefit.Error: For a parameter out of its range, or data that cannot be fitted.

        Examples:
            >>> model = truefit.sklearn.LinearRegression().fit([[1], [2]], [3, 5])
            >>> model.partial_fit([[3]], [10]).coef_.round(3)
            array([3.5])
        """
        is_first = not hasattr(self, "_accumulator")
        X, y, weights = self._read(X, y, sample_weight, reset=is_first)
        ridges, accumulator = self._ridges(y).tolist(), truefit.Accumulator()
        # A copy, so that a call that is refused leaves no rows behind to be counted twice.
        accumulator = accumulator if is_first else accumulator.merge(self._rows_so_far())
        if accumulator.add(X, y, weights).nobs:
            settings: Any = {"intercept": self.fit_intercept, "positive": self.positive}
            fits = {ridge: accumulator.fit_many(ridge=ridge, **settings) for ridge in set(ridges)}
            self._finish(EachFitted([fits[ridge][which] for which, ridge in enumerate(ridges)]), y)
        self._accumulator, self._finer = accumulator, None
        return self

    def _rows_so_far(self) -> truefit.Accumulator:
        if kept := self._accumulator or self._finer:
            return truefit.Accumulator().add(*kept) if isinstance(kept, tuple) else kept
        try:
            return truefit.Accumulator.resume(*self._fitted.fits)
        except Error as error:
            raise Error(
                "partial_fit cannot go on from this fit, which has not kept its rows' moments. "
                "Give all the rows to partial_fit, from the first batch on."
            ) from error

    def _ridges(self, y: np.ndarray) -> np.ndarray:
        return np.zeros(y.shape[1] if y.ndim == 2 else 1)

    def _finish(self, fitted: Fitted, y: np.ndarray) -> Self:
        return self._keep(fitted, y)


def _finer_moments(
    fitted: Fitted, X: Any, y: np.ndarray, weights: Any
) -> truefit.Accumulator | _Batch | None:
    if isinstance(fitted, FittedTogether):
        found = fitted.found
        if found.is_precise or not found.products or len(found.slopes) > RESPONSES_AT_ONCE:
            return None
        # Finer sums take longer than the fit did, and are seldom wanted. No pickle has the copy.
        values = len(y) * sum(found.slopes.shape)
        if found.slopes.shape[1] >= BULKY_COLUMNS and values <= _MOST_COPIED:
            return copy.deepcopy((X, y, weights))
        return truefit.Accumulator().add(X, y, weights)
    return finer_accumulator(fitted.fits, X, y, weights)


class LinearRegression(_Direct, linear_model.LinearRegression):
    """Ordinary least squares, with scikit-learn's arguments.

    Args:
        fit_intercept: Whether to fit one.
        copy_X: Changes nothing, as X is never written to or copied.
        tol: Changes nothing, as the rank needs no tolerance.
        n_jobs: Changes nothing, as threads follow OMP_NUM_THREADS.
        positive: Keep every slope at 0 or above.

    Attributes:
        coef_: The slopes, with a row for each target if there are several.
        intercept_: The intercept, or one for each target.
        fit_: The `truefit.Fit`, or a list of them if `y` has two dimensions.

    Examples:
        >>> model = truefit.sklearn.LinearRegression().fit([[1], [2], [3], [4]], [2, 4, 7, 9])
        >>> model.coef_.round(3), model.fit_.se.round(3)
        (array([2.4]), array([0.387, 0.141]))
    """

    @property
    def rank_(self) -> int | None:
        """Of the centred predictors, so without the intercept."""
        rank = self._fitted.fits[0].rank
        return None if rank is None else rank - self._fitted.fits[0].design.intercept

    @property
    def singular_(self) -> np.ndarray:
        """The singular values of the centred, weighted predictors, after a direct fit."""
        factor = self._fitted.fits[0].solution.factor
        if factor is None:
            raise AttributeError(
                f"The {self._fitted.fits[0].solver} solver finds no singular values."
            )
        return singular_values(factor)


class Ridge(_Direct, PicklesWithoutMoments, linear_model.Ridge):
    """Least squares plus alpha·‖coef‖², with scikit-learn's arguments.

    Args:
        alpha: The penalty, or one for each target.
        fit_intercept: Whether to fit one. It is never penalised.
        copy_X: Changes nothing, as X is never written to or copied.
        max_iter: Changes nothing.
        tol: Changes nothing.
        solver: Changes nothing: each gives the one exact solution.
        positive: Keep every slope at 0 or above.
        random_state: Changes nothing.

    Attributes:
        coef_: The slopes, with a row for each target if there are several.
        intercept_: The intercept, or one for each target.
        fit_: The `truefit.Fit`, or a list of them if `y` has two dimensions.

    Examples:
        >>> truefit.sklearn.Ridge(alpha=5).fit([[1], [2], [3], [4]], [2, 4, 7, 9]).coef_.round(3)
        array([1.2])
    """

    def _ridges(self, y: np.ndarray) -> np.ndarray:
        check_choice("solver", self.solver, _SOLVERS)
        alphas, count = read_alphas("alpha", self.alpha), len(super()._ridges(y))
        if len(alphas) not in (1, count):
            raise Error(f"alpha has {len(alphas)} values, but there are {count} targets.")
        return alphas.repeat(count // len(alphas))

    def _finish(self, fitted: Fitted, y: np.ndarray) -> Self:
        self.solver_, self.n_iter_ = fitted.solver, fitted.iterations
        return self._keep(fitted, y, flatten=True)
