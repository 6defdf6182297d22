"""scikit-learn's answer to a problem, as a `Fit` that is measured like any descent's."""

import time

import numpy as np
from sklearn.linear_model import LinearRegression, Ridge

from truefit.base.rows import Rows
from truefit.inference.fitted import FittedModel
from truefit.inference.selection import dense_columns
from truefit.model.source import Source
from truefit.result import Fit
from truefit.solvers.given import solutions_at

_MOST_BYTES = 1 << 30  # of rows to gather for it, which it then copies


def fit_by_scikit_learn(source: Source, ridge: float) -> tuple[Fit, float]:
    """`LinearRegression`, or `Ridge`, with their defaults; and the seconds that it took."""
    design, started = source.designs[0], time.perf_counter()
    if not design.predictors:
        raise ValueError("It needs at least one predictor.")
    parts, size = [], 0
    for rows in source.blocks():
        if (size := size + 8 * rows.count * len(rows.names)) > _MOST_BYTES:
            raise MemoryError("Not run: it needs every row in memory, and they exceed a gigabyte.")
        parts.append(_arrays(rows))
    X, y, weights = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    model = Ridge(alpha=ridge) if ridge else LinearRegression()
    model.set_params(fit_intercept=design.intercept)
    with np.errstate(all="ignore"):
        model.fit(X, y, sample_weight=weights if len(weights) else None)
    seconds = time.perf_counter() - started

    params = np.r_[[model.intercept_] * design.intercept, model.coef_].astype(float)
    if not np.isfinite(params).all():
        raise ValueError("Its coefficients are not finite.")
    (solution,) = solutions_at(source, "scikit-learn", params[None], ridge)
    return Fit(FittedModel(design, solution, None, source.dropped)), seconds


def _arrays(rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """X, y, and the weights times the frequencies, which are empty if there are neither."""
    rows = rows.part(0, rows.count)  # which joins a column's chunks
    is_whole = rows.sparse is None and len(rows.dense) == 1 and rows.dense[0].ndim == 2
    X = rows.dense[0] if is_whole else np.column_stack(dense_columns(rows))
    X = X if rows.sparse is None else X.astype(float, copy=False)
    factors = [array for array in (rows.weights, rows.frequencies) if array is not None]
    weights = np.prod(factors, axis=0, dtype=float) if factors else np.zeros(0)
    return X, rows.responses[0].ravel(), weights
