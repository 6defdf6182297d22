"""Generated problems, and their right answers by a method that shares nothing with truefit's."""

import numpy as np
import scipy.linalg
import scipy.sparse


def regression(
    n: int, p: int, condition: float = 1, noise: float = 1
) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng([n, p])
    X = rng.standard_normal((n, p))
    if condition > 1:
        X = (
            X
            * np.logspace(0, -np.log10(condition), p)
            @ np.linalg.qr(rng.standard_normal((p, p)))[0]
        )
    X += rng.uniform(-2, 2, p) * X[:1000].std(axis=0)
    return X, 3 + X @ rng.standard_normal(p) + noise * rng.standard_normal(n)


def right_slopes(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None, ridge: float = 0
) -> np.ndarray:
    """QR, refined with gradients in long double. Where that type has 64 bits of mantissa, as on
    x86-64, the answer has about three digits more than float64 methods can reach."""
    weights = np.ones(len(y)) if weights is None else weights
    centre, level = np.average(X, 0, weights), np.average(y, 0, weights)
    A = np.column_stack([np.ones(len(y)), X - centre]) * np.sqrt(weights)[:, None]
    penalties = np.r_[0, np.full(X.shape[1], ridge)]
    upper = np.linalg.qr(
        np.vstack([np.linalg.qr(A, mode="r"), np.diag(np.sqrt(penalties))]), mode="r"
    )
    params = scipy.linalg.cho_solve((upper, False), A.T @ ((y - level) * np.sqrt(weights)))
    for _ in range(2):
        gradient = -penalties * params.astype(np.longdouble)
        for rows in (slice(start, start + 2000) for start in range(0, len(y), 2000)):
            block = np.column_stack([np.ones(len(y[rows])), X[rows].astype(np.longdouble) - centre])
            residuals = y[rows].astype(np.longdouble) - level - block.dot(params)
            gradient += (residuals * weights[rows]).dot(block)
        params = params + scipy.linalg.cho_solve((upper, False), gradient.astype(float))
    return params[1:]


def sparse_regression(n: int, p: int) -> tuple[scipy.sparse.csr_array, np.ndarray]:
    """6 to 10 positive entries a row. A few columns are common and most are rare, as with words."""
    rng = np.random.default_rng([n, p])
    starts = np.r_[0, np.cumsum(rng.integers(6, 11, n))].astype(np.int32)
    columns = rng.permutation(p).astype(np.int32)[(p * rng.random(starts[-1]) ** 3).astype(int)]
    X = scipy.sparse.csr_array((rng.uniform(0.5, 1.5, starts[-1]), columns, starts), shape=(n, p))
    X.sum_duplicates()
    return X, 3 + X @ rng.standard_normal(p) + rng.standard_normal(n)
