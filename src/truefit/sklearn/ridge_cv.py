"""`RidgeCV`."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV

from truefit.errors import Error
from truefit.options import check_choice
from truefit.sklearn.base import Linear, read_alphas
from truefit.sklearn.direct import Ridge


class RidgeCV(MultiOutputMixin, Linear):
    """Ridge with the alpha that does best in exact leave-one-out validation, or else by `cv`."""

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
    ) -> None:
        self.alphas, self.fit_intercept, self.scoring, self.cv = alphas, fit_intercept, scoring, cv
        self.gcv_mode, self.store_cv_results, self.alpha_per_target = (
            gcv_mode,
            store_cv_results,
            alpha_per_target,
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "RidgeCV":
        columns, y, weights = self._read(X, y, sample_weight)
        alphas, ridge = read_alphas("alphas", self.alphas), Ridge(fit_intercept=self.fit_intercept)
        check_choice("gcv_mode", self.gcv_mode or "auto", ("auto", "svd", "eigen"))
        if self.cv is None:
            scores = self._leave_one_out_scores(columns, y, weights, alphas)
            if not (self.alpha_per_target and len(scores) > 1):
                scores = scores[0]
            self.alpha_, self.best_score_ = alphas[scores.argmax(axis=-1)], scores.max(axis=-1)
        elif self.store_cv_results or self.alpha_per_target:
            raise Error("store_cv_results and alpha_per_target need cv=None.")
        else:
            search = GridSearchCV(
                ridge, {"alpha": alphas}, cv=self.cv, scoring=self.scoring, refit=False
            )
            search.fit(X, y, **({} if weights is None else {"sample_weight": weights}))
            self.alpha_, self.best_score_ = search.best_params_["alpha"], search.best_score_
        return self._keep(
            ridge.set_params(alpha=self.alpha_).fit(X, y, weights)._fits, y, flatten=True
        )

    def _leave_one_out_scores(
        self, X: Any, y: np.ndarray, weights: Any, alphas: np.ndarray
    ) -> np.ndarray:
        """By target and alpha, or with one row for all the targets together."""
        from truefit.inference.leave_one_out import leave_one_out

        if not alphas.all():
            raise Error("alphas must be above 0 for leave-one-out validation.")
        sums, kept, done = np.zeros(1), [], 0
        for residuals in leave_one_out(X, y, alphas, self.fit_intercept, weights):
            rows = slice(done, done := done + residuals.shape[2])
            squares = residuals**2 if weights is None else residuals**2 * weights[rows]
            sums = sums + squares.sum(axis=2)
            if self.scoring is not None:
                kept.append(y.reshape(len(y), -1)[rows, :, None] - residuals.transpose(2, 0, 1))
            elif self.store_cv_results:
                kept.append(squares.transpose(2, 0, 1))
        results = np.concatenate(kept).reshape(*y.shape, -1) if kept else np.zeros(0)
        if self.store_cv_results:
            self.cv_results_ = results
        if self.scoring is None:
            return -(sums if self.alpha_per_target else sums.mean(axis=0, keepdims=True)) / len(y)
        scorer, extra = (
            check_scoring(self, self.scoring),
            {} if weights is None else {"sample_weight": weights},
        )
        pairs: Any = (
            zip(results.swapaxes(0, 1), y.T, strict=True)
            if self.alpha_per_target and y.ndim == 2
            else [(results, y)]
        )
        return np.array(
            [
                [scorer(_Echo(), guess, truth, **extra) for guess in np.moveaxis(guesses, -1, 0)]
                for guesses, truth in pairs
            ]
        )


class _Echo(RegressorMixin, BaseEstimator):
    """Lets a scorer judge predictions that are already made."""

    def predict(self, predictions: np.ndarray) -> np.ndarray:
        return predictions
