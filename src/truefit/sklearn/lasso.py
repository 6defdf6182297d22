"""`Lasso` and `ElasticNet`."""

import math
from typing import Any, Self

import numpy as np
from sklearn import linear_model

import truefit
from truefit.base.arguments import real_number
from truefit.base.errors import Error
from truefit.result import Fit
from truefit.sklearn.direct import PicklesWithoutMoments
from truefit.sklearn.fitted import EachFitted


class Sparsifying(PicklesWithoutMoments):
    """What the lasso's estimators share."""

    positive: bool

    def _finish(self, fits: list[Fit], y: np.ndarray) -> Self:
        fitted, gaps = EachFitted(fits), np.nan_to_num([fit.solution.gap for fit in fits])
        own = 0 if len(fits) == 1 else slice(None)
        self.dual_gap_, self.n_iter_ = gaps[own], fitted.iterations.tolist()[own]
        return self._keep(fitted, y, flatten=True)


class ElasticNet(Sparsifying, linear_model.ElasticNet):
    """The exact elastic net, with scikit-learn's arguments.

    It minimises half the mean squared residual, plus alpha·l1_ratio·‖coef‖₁ and
    alpha·(1 - l1_ratio)·‖coef‖²/2.

    Args:
        alpha: The penalty.
        l1_ratio: The lasso's share of it, from 0 to 1.
        fit_intercept: Whether to fit one. It is never penalised.
        positive: Keep every slope at 0 or above.
        precompute, max_iter, copy_X, tol, warm_start, random_state, selection: Change nothing:
            the answer is the optimum itself.

    Attributes:
        coef_: The slopes, with a row for each target if there are several.
        sparse_coef_: The same, as a sparse matrix.
        intercept_: The intercept, or one for each target.
        dual_gap_: A bound on how far the loss is from the least. It is 0 at the exact optimum.
        fit_: The `truefit.Fit`, or a list of them if `y` has two dimensions.

    Examples:
        >>> model = truefit.sklearn.ElasticNet(alpha=0.5).fit([[1], [2], [3], [4]], [2, 4, 7, 9])
        >>> model.coef_.round(3)
        array([1.833])
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit each target on these rows.

        Args:
            X: n×p: an array, a frame or a sparse matrix.
            y: n, or n×k for several targets.
            sample_weight: A weight for each row, or one number for all.
            check_input: Changes nothing, as the checks cost no pass over the rows.

        Returns:
            The estimator itself.

        Raises:
            truefit.Error: For a parameter out of its range, or data that cannot be fitted.

        Examples:
            >>> truefit.sklearn.ElasticNet(alpha=9).fit([[1], [2], [3]], [3, 5, 7]).coef_
            array([0.])
        """
        alpha = real_number("alpha", self.alpha, "a finite number that is not negative", 0)
        l1_ratio, (X, y, weights) = read_l1_ratio(self.l1_ratio), self._read(X, y, sample_weight)
        # scikit-learn's alpha goes with the mean square, and a ridge with the sum of squares.
        total = len(y) if weights is None else float(np.sum(weights, dtype=float))
        ridge = alpha * (1 - l1_ratio) * total if 0 < total < math.inf else 0.0
        fits = truefit.fit_many(
            X,
            y,
            weights=weights,
            intercept=self.fit_intercept,
            positive=self.positive,
            lasso=alpha * l1_ratio,
            ridge=ridge,
        )
        return self._finish(fits, y)


class Lasso(ElasticNet, linear_model.Lasso):
    """The exact lasso, with scikit-learn's arguments.

    It minimises half the mean squared residual, plus alpha·‖coef‖₁.

    Args:
        alpha: The penalty.
        fit_intercept: Whether to fit one. It is never penalised.
        positive: Keep every slope at 0 or above.
        precompute, max_iter, copy_X, tol, warm_start, random_state, selection: Change nothing:
            the answer is the optimum itself.

    Attributes:
        coef_, sparse_coef_, intercept_, dual_gap_, fit_: As in `ElasticNet`.

    Examples:
        >>> X, y = [[1, 1], [2, 0], [3, 0], [4, 1]], [2, 4, 7, 9]
        >>> truefit.sklearn.Lasso(alpha=0.5).fit(X, y).coef_.round(3)
        array([2., 0.])
    """


def read_l1_ratio(given: Any) -> float:
    wanted = "a number from 0 to 1"
    if (ratio := real_number("l1_ratio", given, wanted, 0)) > 1:
        raise Error(f"l1_ratio must be {wanted}, not {given!r}.")
    return ratio
