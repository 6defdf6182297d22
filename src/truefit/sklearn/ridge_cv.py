"""`RidgeCV`."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.utils import indexable

from truefit.base.arguments import check_choice
from truefit.base.errors import Error
from truefit.sklearn.base import read_alphas, take_rows
from truefit.sklearn.direct import PicklesWithoutMoments, Ridge
from truefit.sklearn.routing import route, splits_of
from truefit.sklearn.targets import Targets
from truefit.solvers.ridge.system import Detail


class RidgeCV(PicklesWithoutMoments, linear_model.RidgeCV):
    """Ridge with the alpha that does best in exact leave-one-out validation, or else by `cv`.

    Args:
        alphas: The penalties to try.
        fit_intercept: Whether to fit one. It is never penalised.
        scoring: A scorer or its name. None is squared error for leave-one-out, and R² with `cv`.
        cv: A count of folds or a splitter. None is leave-one-out.
        gcv_mode: Changes nothing: each gives the one exact answer.
        store_cv_results: Keep each row's leave-one-out results as `cv_results_`.
        alpha_per_target: Choose an alpha for each target, by leave-one-out.

    Attributes:
        coef_: The slopes, with a row for each target if there are several.
        intercept_: The intercept, or one for each target.
        fit_: The `truefit.Fit`, or a list of them if `y` has two dimensions.
        alpha_: The alpha chosen.
        best_score_: Its score.

    Examples:
        >>> model = truefit.sklearn.RidgeCV([0.1, 10]).fit([[1], [2], [3], [4]], [2, 4, 7, 9])
        >>> float(model.alpha_)
        0.1
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose alpha, and fit with it on all the rows.

        Args:
            X: n×p: an array, a frame or a sparse matrix.
            y: n, or n×k for several targets.
            sample_weight: A precision weight for each row, or one number for all.
            **params: `groups` for the splitter, or whatever metadata routing has been asked for.

        Returns:
            The estimator itself.

        Raises:
            truefit.Error: For a parameter out of its range, or data that cannot be fitted.

        Examples:
            >>> model = truefit.sklearn.RidgeCV([5]).fit([[1], [2], [3], [4]], [2, 4, 7, 9])
            >>> model.coef_.round(3)
            array([1.2])
        """
        columns, y, weights = self._read(X, y, sample_weight)
        alphas, scorer = read_alphas("alphas", self.alphas), check_scoring(self, self.scoring)
        check_choice("gcv_mode", self.gcv_mode or "auto", ("auto", "svd", "eigen"))
        for_splitter, for_scorer = route(self, weights, params, scorer)
        targets = Targets(columns, y, weights, self.fit_intercept, self.n_features_in_)
        if self.cv is None:
            if for_splitter:
                raise Error("groups need a cv that uses them, such as GroupKFold().")
            scores = self._left_out_scores(targets, y, weights, alphas, for_scorer)
        elif self.store_cv_results or self.alpha_per_target:
            name = "store_cv_results" if self.store_cv_results else "alpha_per_target"
            raise Error(f"cv!=None and {name}=True are incompatible: it needs leave-one-out.")
        else:
            folds = self._fold_scores(X, y, weights, alphas, for_splitter, for_scorer)
            scores = np.mean(list(folds), axis=0)
        # An alpha that could not be scored comes last.
        self.alpha_ = alphas[np.fmax(scores, -np.inf).argmax(axis=-1)]
        self.best_score_ = np.fmax.reduce(scores, axis=-1)
        return self._keep(targets.fit(np.resize(self.alpha_, targets.count)), y, flatten=True)

    def _fold_scores(
        self,
        X: Any,
        y: np.ndarray,
        weights: Any,
        alphas: np.ndarray,
        for_splitter: dict[str, Any],
        for_scorer: dict[str, Any],
    ) -> Iterator[list[float]]:
        """For each fold, by alpha. The alphas share one pass over its rows."""
        (X, y, weights), scorer = indexable(X, y, weights), check_scoring(self, self.scoring)
        model = Ridge(fit_intercept=self.fit_intercept)
        for train, test in splits_of(self.cv, X, y, for_splitter):
            columns, unseen = model._columns(take_rows(X, train), reset=True), take_rows(X, test)
            own = None if weights is None else weights[train]
            targets = Targets(columns, y[train], own, self.fit_intercept, self.n_features_in_)
            extra = {
                name: take_rows(value, test) if np.shape(value)[:1] == (len(y),) else value
                for name, value in for_scorer.items()
            }
            scores = []
            for alpha in alphas:
                model.alpha = alpha
                model._finish(targets.fit(np.full(targets.count, alpha)), y)
                scores.append(scorer(model, unseen, y[test], **extra))
            yield scores

    def _left_out_scores(
        self,
        targets: Targets,
        y: np.ndarray,
        weights: Any,
        alphas: np.ndarray,
        for_scorer: dict[str, Any],
    ) -> np.ndarray:
        """By alpha, with a row for each target if each is to have its own."""
        if not alphas.all():
            raise Error("alphas must be above 0 for leave-one-out validation.")
        is_per_target = self.alpha_per_target and targets.count > 1
        needs_rows = self.store_cv_results or self.scoring is not None
        detail: Detail = "rows" if needs_rows else "responses" if is_per_target else "best"
        squares, residuals, _ = targets.leave_one_out(alphas, detail)
        if self.scoring is None:
            if residuals is not None:
                weighted = residuals**2 * (1 if weights is None else weights[:, None, None])
                self.cv_results_ = weighted.reshape(*y.shape, -1)
            return -(squares if is_per_target else squares.mean(axis=0)) / len(y)
        assert residuals is not None
        predictions = y[..., None] - residuals.reshape(*y.shape, -1)
        if self.store_cv_results:
            self.cv_results_ = predictions
        scorer = check_scoring(self, self.scoring)

        def scores(predicted: np.ndarray, observed: np.ndarray) -> list[float]:
            by_alpha = np.moveaxis(predicted, -1, 0)
            return [scorer(_Echo(), each, observed, **for_scorer) for each in by_alpha]

        if is_per_target:
            return np.array(list(map(scores, predictions.swapaxes(0, 1), y.T)))
        return np.array(scores(predictions, y))


class _Echo(RegressorMixin, BaseEstimator):
    """Lets a scorer judge predictions that are already made."""

    def predict(self, predictions: np.ndarray) -> np.ndarray:
        return predictions
