"""`LassoCV` and `ElasticNetCV`."""

import numbers
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.model_selection import KFold, check_cv

from truefit.api.options import read_arrays
from truefit.base.arguments import check_flag, real_number
from truefit.base.errors import Error, warn
from truefit.inference.fitted import FittedModel
from truefit.result import Fit
from truefit.sklearn.base import one_target, read_alphas
from truefit.sklearn.lasso import Sparsifying, read_l1_ratio
from truefit.sklearn.routing import route, splits_of
from truefit.solvers.lasso.engine import explained
from truefit.solvers.lasso.folds import Folds, Listed, Splits
from truefit.solvers.lasso.problem import Form, Penalties
from truefit.solvers.lasso.validation import Validation
from truefit.sources.arrays import read_responses
from truefit.sources.memory import array_source

_ANY_ALPHA = 1e-15  # scikit-learn's, for a target that no column helps to explain


class _CrossValidated(Sparsifying):
    alphas: Any
    cv: Any
    eps: float

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose the penalty by cross-validation, and fit with it on all the rows.

        Args:
            X: n×p: an array, a frame or a sparse matrix.
            y: n.
            sample_weight: A weight for each row, or one number for all.
            **params: `groups` for the splitter, or whatever metadata routing has been asked for.

        Returns:
            The estimator itself.

        Raises:
            truefit.Error: For a parameter out of its range, or data that cannot be fitted.

        Examples:
            >>> X, y = [[1], [2], [3], [4]], [2, 4, 7, 9]
            >>> truefit.sklearn.LassoCV(alphas=[0.1, 5], cv=2).fit(X, y).coef_.round(3)
            array([2.32])
        """
        check_flag("positive", self.positive)
        ratios, (columns, y, weights) = self._l1_ratios(), self._read(X, y, sample_weight)
        if y.ndim == 2 and y.shape[1] > 1:
            raise Error(f"For multi-task outputs, use MultiTask{type(self).__name__}.")
        y = one_target(y)
        arrays = read_arrays(columns, y, intercept=self.fit_intercept, weights=weights)
        source = array_source(arrays, read_responses(y))
        folds = self._folds(X, y, weights, route(self, weights, params)[0])
        study = Validation(source, Form(arrays.intercept, False, bool(self.positive)), folds)
        grids = np.array([self._alphas(study, ratio) for ratio in ratios])
        errors = np.array(
            [
                study.held_out(Penalties.mixed(*each)).errors
                for each in zip(grids, ratios, strict=True)
            ]
        )
        best = np.unravel_index(errors.mean(axis=1).argmin(), grids.shape)
        self.alpha_, self.mse_path_ = grids[best], np.squeeze(errors.swapaxes(1, 2))
        self.alphas_ = grids if len(grids) > 1 and self._grid_size() else grids[0]
        self._keep_l1_ratio(ratios[best[0]])
        penalty, design = Penalties.mixed([float(self.alpha_)], ratios[best[0]]), source.designs[0]
        solution = explained(study.whole.solution(penalty), design)
        for warning in solution.warnings:
            warn(warning)
        return self._finish([Fit(FittedModel(design, solution, None, source.dropped))], y)

    def _folds(self, X: Any, y: np.ndarray, weights: Any, for_splitter: dict[str, Any]) -> Folds:
        splitter = check_cv(self.cv)
        is_in_order = type(splitter) is KFold and not splitter.shuffle and not for_splitter
        if is_in_order and weights is None and splitter.n_splits <= len(y):
            # Listing the rows of these folds would take longer than summing them.
            size, larger = divmod(len(y), splitter.n_splits)
            codes = np.arange(splitter.n_splits)
            return Listed(codes.repeat(size + (codes < larger)))
        return Splits(splits_of(splitter, X, y, for_splitter))

    def _grid_size(self) -> int | None:
        """None where the alphas themselves are given."""
        count = self.alphas
        if count is None or isinstance(count, str) and count == "warn":  # before scikit-learn 1.9
            count = getattr(self, "n_alphas", 100)
            return int(count) if isinstance(count, numbers.Integral) else 100
        if not isinstance(count, numbers.Integral):
            return None
        return int(real_number("alphas", count, "a count above 0, or a list of penalties", 1))

    def _alphas(self, study: Validation, l1_ratio: float) -> np.ndarray:
        """From the largest down."""
        if not (count := self._grid_size()):
            return np.sort(read_alphas("alphas", self.alphas))[::-1]
        if not l1_ratio:
            raise Error(
                "Automatic alpha grid generation is not supported for l1_ratio=0, as no ridge "
                "makes every slope 0. Give a list of alphas."
            )
        eps = real_number("eps", self.eps, "a number above 0", 1e-300)
        top = study.whole.largest_penalty() / l1_ratio
        return (
            np.sort(np.geomspace(top, top * eps, count))[::-1]
            if top
            else np.full(count, _ANY_ALPHA)
        )

    def _l1_ratios(self) -> list[float]:
        return [1.0]

    def _keep_l1_ratio(self, ratio: float) -> None:
        """A lasso has none to report."""


class LassoCV(_CrossValidated, linear_model.LassoCV):
    """The exact lasso with the alpha that does best in cross-validation.

    Tall data is read once for all the alphas and folds.

    Args:
        eps: The least alpha of the grid, over the one at which every slope is 0.
        alphas: How many to try, or a list of them.
        fit_intercept: Whether to fit one. It is never penalised.
        cv: A count of folds, a splitter, or pairs of training and test rows. None is five folds.
        positive: Keep every slope at 0 or above.
        precompute, max_iter, tol, copy_X, verbose, n_jobs, random_state, selection: Change nothing:
            each fit is the optimum itself, and threads follow OMP_NUM_THREADS.

    Attributes:
        alpha_: The alpha chosen.
        alphas_: Those tried, from the largest down.
        mse_path_: The held-out mean squared error, by alpha and fold.
        coef_, intercept_, dual_gap_, fit_: As in `ElasticNet`.

    Examples:
        >>> X, y = [[1], [2], [3], [4]], [2, 4, 7, 9]
        >>> float(truefit.sklearn.LassoCV(alphas=[0.01, 5], cv=2).fit(X, y).alpha_)
        0.01
    """


class ElasticNetCV(_CrossValidated, linear_model.ElasticNetCV):
    """The exact elastic net with the alpha and l1_ratio that do best in cross-validation.

    Args:
        l1_ratio: The lasso's share of the penalty, or a list of shares to try.
        eps, alphas, fit_intercept, cv, positive: As in `LassoCV`.
        precompute, max_iter, tol, copy_X, verbose, n_jobs, random_state, selection: Change nothing.

    Attributes:
        l1_ratio_: The share chosen.
        alpha_, alphas_, mse_path_: As in `LassoCV`, with a first axis for several shares.
        coef_, intercept_, dual_gap_, fit_: As in `ElasticNet`.

    Examples:
        >>> X, y = [[1], [2], [3], [4]], [2, 4, 7, 9]
        >>> truefit.sklearn.ElasticNetCV(l1_ratio=[0.1, 1], alphas=[0.1], cv=2).fit(X, y).l1_ratio_
        1.0
    """

    def _l1_ratios(self) -> list[float]:
        if not (ratios := np.ravel(self.l1_ratio).tolist()):
            raise Error("l1_ratio must be a number from 0 to 1, or a list of at least one.")
        return [read_l1_ratio(each) for each in ratios]

    def _keep_l1_ratio(self, ratio: float) -> None:
        self.l1_ratio_ = ratio
