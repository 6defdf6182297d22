"""`LinearRegression` and `Ridge`."""

from typing import Any, Literal, Self, get_args

import numpy as np
from sklearn.base import MultiOutputMixin

import truefit
from truefit.accumulator import finer_accumulator
from truefit.base.arguments import check_choice
from truefit.base.errors import Error
from truefit.result import Fit
from truefit.sklearn.base import Linear, read_alphas

# scikit-learn's names for ways to reach the one ridge solution, which truefit reaches its own way.
RidgeSolver = Literal["auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"]


def fit_targets(X: Any, y: np.ndarray, ridges: list[float], **settings: Any) -> list[Fit]:
    """A fit for each target, with its own ridge."""
    if len(set(ridges)) == 1:
        return truefit.fit_many(X, y, ridge=ridges[0], **settings)
    pairs = zip(y.T, ridges, strict=True)
    return [truefit.fit(X, column, ridge=ridge, **settings) for column, ridge in pairs]


class _Direct(MultiOutputMixin, Linear):
    positive: bool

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
        fits = fit_targets(X, y, self._ridges(y), weights=weights, **self._settings())
        # `partial_fit` may follow, with another alpha, and by then the rows are gone.
        self._accumulator = finer_accumulator(fits, X, y, weights)
        return self._finish(fits, y)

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
        ridges, accumulator = self._ridges(y), getattr(self, "_accumulator", None)
        accumulator = accumulator or (
            truefit.Accumulator() if is_first else truefit.Accumulator.resume(*self._fits)
        )
        # A copy, so that a call that is refused leaves no rows behind to be counted twice.
        accumulator = truefit.Accumulator().merge(accumulator).add(X, y, weights)
        if accumulator.nobs:
            settings = self._settings()
            fits = {ridge: accumulator.fit_many(ridge=ridge, **settings) for ridge in set(ridges)}
            self._finish([fits[ridge][which] for which, ridge in enumerate(ridges)], y)
        self._accumulator = accumulator
        return self

    def _settings(self) -> dict[str, Any]:
        return {"intercept": self.fit_intercept, "positive": self.positive}

    def _ridges(self, y: np.ndarray) -> list[Any]:
        return [0.0] * (y.shape[1] if y.ndim == 2 else 1)

    def _finish(self, fits: list[Fit], y: np.ndarray) -> Any:
        return self._keep(fits, y)


class LinearRegression(_Direct):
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

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept, self.copy_X, self.tol = fit_intercept, copy_X, tol
        self.n_jobs, self.positive = n_jobs, positive

    @property
    def rank_(self) -> int | None:
        """Of the centred predictors, so without the intercept."""
        rank = self._fits[0].rank
        return None if rank is None else rank - self._fits[0].design.intercept

    @property
    def singular_(self) -> np.ndarray:
        """The singular values of the centred, weighted predictors, after a direct fit."""
        from truefit.solvers.direct.penalised import singular_values

        factor = self._fits[0].solution.factor
        if factor is None:
            raise AttributeError(f"The {self._fits[0].solver} solver finds no singular values.")
        return singular_values(factor)


class Ridge(_Direct):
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

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: RidgeSolver = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha, self.fit_intercept, self.copy_X, self.max_iter = (
            alpha,
            fit_intercept,
            copy_X,
            max_iter,
        )
        self.tol, self.solver, self.positive, self.random_state = (
            tol,
            solver,
            positive,
            random_state,
        )

    def _ridges(self, y: np.ndarray) -> list[Any]:
        check_choice("solver", self.solver, get_args(RidgeSolver))
        alphas, count = read_alphas("alpha", self.alpha), len(super()._ridges(y))
        if len(alphas) not in (1, count):
            raise Error(f"alpha has {len(alphas)} values, but there are {count} targets.")
        return np.resize(alphas, count).tolist()

    def _finish(self, fits: list[Fit], y: np.ndarray) -> Any:
        self.solver_ = fits[0].solver
        self.n_iter_ = np.array([max(len(fit.history), 1) for fit in fits])
        return self._keep(fits, y, flatten=True)
