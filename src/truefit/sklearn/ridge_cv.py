"""`RidgeCV`."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import indexable

from truefit.api.fitting import fit_source
from truefit.api.options import read_arrays, read_options
from truefit.base.arguments import check_choice
from truefit.base.errors import Error
from truefit.model.penalties import Ridge
from truefit.moments import MAX_COLUMNS
from truefit.result import Fit
from truefit.sklearn.base import Linear, read_alphas, take_rows
from truefit.sklearn.direct import fit_targets
from truefit.solvers.automatic import short_source
from truefit.solvers.direct.normal_equations import solve_source
from truefit.sources.arrays import read_responses
from truefit.sources.memory import array_source


class RidgeCV(MultiOutputMixin, Linear):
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

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: Literal["auto", "svd", "eigen"] | None = None,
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
        """Choose alpha, and fit with it on all the rows.

        Args:
            X: n×p: an array, a frame or a sparse matrix.
            y: n, or n×k for several targets.
            sample_weight: A precision weight for each row, or one number for all.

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
        alphas, fits = read_alphas("alphas", self.alphas), None
        check_choice("gcv_mode", self.gcv_mode or "auto", ("auto", "svd", "eigen"))
        if self.cv is None:
            fits = self._leave_one_out(columns, y, weights, alphas)
        elif self.store_cv_results or self.alpha_per_target:
            raise Error("store_cv_results and alpha_per_target need cv=None.")
        else:
            scores = np.mean(list(self._fold_scores(X, y, weights, alphas)), axis=0)
            self._choose(alphas, scores)
        if not fits:
            ridges = np.resize(self.alpha_, y.shape[1:]).ravel().tolist()
            fits = fit_targets(columns, y, ridges, weights=weights, intercept=self.fit_intercept)
        return self._keep(fits, y, flatten=True)

    def _choose(self, alphas: np.ndarray, scores: np.ndarray) -> None:
        """An alpha that could not be scored comes last."""
        self.alpha_ = alphas[np.fmax(scores, -np.inf).argmax(axis=-1)]
        self.best_score_ = np.fmax.reduce(scores, axis=-1)

    def _fold_scores(
        self, X: Any, y: np.ndarray, weights: Any, alphas: np.ndarray
    ) -> Iterator[list[float]]:
        """For each fold, by alpha. The alphas share one pass over its rows."""
        (X, y, weights), scorer = indexable(X, y, weights), check_scoring(self, self.scoring)
        for train, test in check_cv(self.cv).split(X, y):
            seen, unseen = (take_rows(X, rows) for rows in (train, test))
            own, extra = None, {}
            if weights is not None:
                own, extra = weights[train], {"sample_weight": weights[test]}
            columns = self._columns(seen, reset=False)
            arrays = read_arrays(columns, y[train], intercept=self.fit_intercept, weights=own)
            source = array_source(arrays, read_responses(arrays.y))
            fits = (fit_source(source, read_options(ridge=alpha)) for alpha in alphas)
            yield [
                scorer(self._keep(each, y, flatten=True), unseen, y[test], **extra) for each in fits
            ]

    def _leave_one_out(
        self, X: Any, y: np.ndarray, weights: Any, alphas: np.ndarray
    ) -> list[Fit] | None:
        """Choose `alpha_`. Returns the fits with it, if the same moments give them."""
        from truefit.inference.leave_one_out import leave_one_out
        from truefit.solvers.dual.rotation import rotated

        if not alphas.all():
            raise Error("alphas must be above 0 for leave-one-out validation.")
        arrays = read_arrays(X, y, intercept=self.fit_intercept, weights=weights)
        source = array_source(arrays, read_responses(y))
        if short := short_source(source):
            source = rotated(short, Ridge(float(alphas.min())))[0]
        elif source.width > MAX_COLUMNS:
            raise Error("There are too many columns for leave-one-out validation. Give cv=5.")
        unpenalised = solve_source(source, drop=True)
        assert unpenalised[0].factor
        rows, moments = source.rows, unpenalised[0].factor.moments
        scores = self._scores(leave_one_out(unpenalised, rows, alphas), y, weights)
        if not (self.alpha_per_target and len(scores) > 1):
            scores = scores[0]
        self._choose(alphas, scores)
        if short or np.ndim(self.alpha_):
            return None
        return fit_source(source.with_moments(moments), read_options(ridge=self.alpha_))

    def _scores(self, runs: Iterator[np.ndarray], y: np.ndarray, weights: Any) -> np.ndarray:
        """By target and alpha, or with one row for all the targets together."""
        sums, kept, done = np.zeros(1), [], 0
        for residuals in runs:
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
