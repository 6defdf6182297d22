"""What the estimators share: reading arguments, keeping a fit, and predicting."""

import math
import numbers
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.utils import _safe_indexing, check_array, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from truefit.base.arguments import check_flag
from truefit.base.errors import DataError, Error
from truefit.moments.products import affine_map
from truefit.sklearn.fitted import Fitted, restore_fitted

# truefit's kernels find a NaN as they read, so scikit-learn need not make a pass for it.
_UNCHECKED = {"accept_sparse": True, "ensure_all_finite": False}


class Linear(RegressorMixin, BaseEstimator):
    """An estimator with a namesake in scikit-learn inherits that after this, for its parameters and
    so that meta-estimators know it."""

    fit_intercept: bool
    coef_: np.ndarray
    intercept_: Any

    def predict(self, X: Any) -> np.ndarray:
        """Fitted values.

        Args:
            X: n×p, with the columns that `fit` had.

        Returns:
            n values, or n×k for several targets.

        Raises:
            sklearn.exceptions.NotFittedError: Before `fit`.
            ValueError: For other columns, NaN or infinity.

        Examples:
            >>> truefit.sklearn.LinearRegression().fit([[1], [2]], [3, 5]).predict([[4]]).round(3)
            array([9.])
        """
        if not hasattr(self, "coef_"):  # which is much quicker than the check itself
            check_is_fitted(self)
        X = self._columns(X, reset=False)
        fitted = getattr(self, "_fitted", None)
        if fitted is None or fitted.is_plain or not self._is_as_fitted(fitted):
            return _predict_plainly(as_matrix(X), self.coef_, self.intercept_)
        predictions = fitted.predict(X)
        return predictions[0] if np.ndim(self.coef_) == 1 else predictions.T

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on any rows.

        Args:
            X: n×p, with the columns that `fit` had.
            y: The observed values.
            sample_weight: A weight for each row.

        Returns:
            R², averaged over the targets.

        Raises:
            sklearn.exceptions.NotFittedError: Before `fit`.
            ValueError: For other columns, NaN or infinity.

        Examples:
            >>> model = truefit.sklearn.LinearRegression().fit([[1], [2]], [3, 5])
            >>> round(model.score([[3], [4]], [7, 10]), 3)
            0.778
        """
        y = as_matrix(y)
        predictions, observed = self.predict(X), _plain_array(y)
        if sample_weight is None and observed is not None and observed.shape == predictions.shape:
            with np.errstate(all="ignore"):
                deviations = np.array(observed.T, float, order="C", ndmin=2)
                errors = deviations - predictions.T
                deviations -= deviations.mean(axis=1, keepdims=True)
                lost, total = (np.einsum("ij,ij->i", each, each) for each in (errors, deviations))
                if math.isfinite(score := float(np.mean(1 - lost / total))):
                    return score
        # Its checks take longer than the sums, but it knows every odd case.
        return r2_score(y, predictions, sample_weight=sample_weight)

    @property
    def fit_(self) -> Any:
        """The `truefit.Fit`, or a list of them if `y` had two dimensions."""
        if not hasattr(self, "_fitted"):
            raise NotFittedError(f"This {type(self).__name__} has no fit_ before it is fitted.")
        return self._fitted.fits if self._has_columns_of_targets else self._fitted.fits[0]

    def _is_as_fitted(self, fitted: Fitted) -> bool:
        """False once a caller has set `coef_` or `intercept_`, as scikit-learn's users may."""
        if np.asarray(self.coef_).tobytes() != fitted.slopes.tobytes():
            return False
        intercepts = np.asarray(self.intercept_)
        return intercepts.tobytes() == fitted.intercepts.tobytes() or not (
            intercepts.any() or fitted.intercepts.any()
        )

    def _columns(self, X: Any, *, reset: bool) -> Any:
        """Checked as scikit-learn expects, and for a numeric frame not copied into one array."""
        is_frame = hasattr(X, "columns") and hasattr(X, "dtypes") and min(X.shape) > 0
        is_array = type(X) is np.ndarray and X.ndim == 2 and _plain_array(X) is not None
        if is_array or _is_polars(X) or (is_frame and all(map(_is_plain_number, set(X.dtypes)))):
            labels = [] if is_array else _labels(X)
            if not self._note_columns(X.shape[1], labels, reset):
                validate_data(self, X, reset=reset, skip_check_array=True)
            # scikit-learn takes columns by position unless their labels are text.
            is_named = not labels or isinstance(labels[0], str)
            return X if is_named else X.set_axis(range(len(labels)), axis=1)
        checked = validate_data(self, X, reset=reset, **_UNCHECKED)
        names = getattr(self, "feature_names_in_", None)
        if is_frame and names is not None and isinstance(checked, np.ndarray):
            return dict(zip(names, checked.T, strict=True))
        return checked

    def _note_columns(self, width: int, names: list[Any], reset: bool) -> bool:
        """What `validate_data` does, far sooner. False where it may have something to say."""
        if not reset:
            fitted = list(getattr(self, "feature_names_in_", ()))
            return width == getattr(self, "n_features_in_", None) and names == fitted
        if len({name for name in names if type(name) is str}) < len(names):
            return False
        self.n_features_in_ = width
        self.__dict__.pop("feature_names_in_", None)
        if names:
            self.feature_names_in_ = np.array(names, object)
        return True

    def _read(
        self, X: Any, y: Any, sample_weight: Any, *, reset: bool = True
    ) -> tuple[Any, np.ndarray, Any]:
        check_flag("fit_intercept", self.fit_intercept)
        if y is None:
            raise DataError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        X, y = self._columns(X, reset=reset), as_matrix(y)
        if (plain := _plain_array(y)) is None:
            plain = check_array(y, ensure_2d=False, input_name="y", ensure_all_finite=False)
        y = plain
        if isinstance(sample_weight, numbers.Real):
            sample_weight = np.full(len(y), sample_weight)
        elif sample_weight is not None and np.ndim(sample_weight := np.asarray(sample_weight)) != 1:
            raise DataError("sample_weight must be a number, or have one dimension.")
        return X, y, sample_weight

    def _keep(self, fitted: Fitted, y: np.ndarray, *, flatten: bool = False) -> Self:
        """`flatten` gives a single column of targets a `coef_` of one dimension."""
        self._fitted, self._has_columns_of_targets = fitted, y.ndim == 2
        slopes, intercepts = fitted.slopes.copy(), fitted.intercepts.copy()
        self.coef_ = slopes[0] if y.ndim == 1 or (flatten and len(slopes) == 1) else slopes
        self.intercept_ = (
            0.0 if not self.fit_intercept else intercepts if y.ndim == 2 else intercepts[0]
        )
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | {"_fitted": self._fitted.state()} if "_fitted" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_fitted" in state:
            self._fitted = restore_fitted(state["_fitted"])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.array_api_support = True, False
        return tags


def _predict_plainly(X: Any, coef: Any, intercept: Any) -> np.ndarray:
    coef = coef.toarray() if hasattr(coef, "toarray") else np.asarray(coef)
    X = X if type(X) is np.ndarray else check_array(X, accept_sparse="csr", input_name="X")
    if isinstance(X, np.ndarray) and coef.ndim == 2 and coef.shape[1] == X.shape[1]:
        intercepts = np.broadcast_to(intercept, len(coef)).astype(float)
        if (predictions := affine_map(X, coef, intercepts)) is not None:
            return predictions
    return check_array(X, accept_sparse="csr", input_name="X") @ coef.T + intercept


def _is_polars(X: Any) -> bool:
    """Such a frame is only ever read a column at a time. Whatever scikit-learn does with it goes to
    Polars' threads, and in a forked worker never returns."""
    return hasattr(type(X), "get_columns") and X.width > 0


def as_matrix(X: Any) -> Any:
    """One array in place of a Polars frame, or of the dict that `Linear._columns` may give."""
    if _is_polars(X):
        return np.column_stack([column.to_numpy() for column in X])
    return np.column_stack(list(X.values())) if isinstance(X, dict) else X


def take_rows(X: Any, rows: Any) -> Any:
    if _is_polars(X):
        return type(X)({column.name: column.to_numpy()[rows] for column in X})
    return _safe_indexing(X, rows)


def _labels(frame: Any) -> list[Any]:
    return frame.columns if isinstance(frame.columns, list) else frame.columns.tolist()


def _plain_array(values: Any) -> np.ndarray | None:
    """An array or a pandas series of numbers, if scikit-learn would take it as it is."""
    if hasattr(values, "iloc") and isinstance(getattr(values, "dtype", None), np.dtype):
        values = values.to_numpy()
    is_plain = type(values) is np.ndarray and values.ndim in (1, 2) and values.dtype.kind in "fiu"
    return values if is_plain and values.size else None


def _is_plain_number(dtype: Any) -> bool:
    dtype = getattr(dtype, "numpy_dtype", dtype)  # of pandas' nullable and Arrow columns
    return isinstance(dtype, np.dtype) and dtype.kind in "fiub"


def one_target(y: np.ndarray) -> np.ndarray:
    return y if y.ndim == 1 else column_or_1d(y, warn=True)


def read_alphas(name: str, given: Any) -> np.ndarray:
    alphas = np.ravel(given)
    if (
        not len(alphas)
        or alphas.dtype.kind not in "fiu"
        or not (np.isfinite(alphas) & (alphas >= 0)).all()
    ):
        raise Error(f"{name} must be finite and not negative, not {given!r}.")
    return alphas.astype(float)
