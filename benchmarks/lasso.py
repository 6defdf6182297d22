"""The lasso at one penalty, and on a path with five folds. Peers keep their default tolerances."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import celer
import numpy as np
import scipy.sparse
from sklearn.linear_model import Lasso, LassoCV

import truefit
from benchmarks import r
from benchmarks.harness import Target, Timed, digits, race

_SHARE = 0.1  # of the least penalty that leaves no slope
_DENSE_IN_R = "library(glmnet); X <- matrix(X, length(y))"
_SPARSE_IN_R = (
    "library(glmnet); X <- Matrix::sparseMatrix(i = i, p = starts, x = x, index1 = FALSE, "
    "dims = c(length(y), length(starts) - 1))"
)


def correlated(n: int, p: int) -> tuple[np.ndarray, np.ndarray]:
    """Neighbouring columns have correlation 0.5, and 20 have a slope."""
    rng = np.random.default_rng([n, p])
    X = rng.standard_normal((p, n))
    for j in range(1, p):
        X[j] = 0.5 * X[j - 1] + 0.75**0.5 * X[j]
    y = rng.standard_normal(20) @ X[rng.choice(p, 20, replace=False)] + rng.standard_normal(n)
    return np.ascontiguousarray(X.T), y


def documents(n: int, p: int) -> tuple[scipy.sparse.csr_matrix, np.ndarray]:
    """About 90 words a row, by Zipf's law and weighted by tf-idf. 200 common ones have a slope."""
    rng = np.random.default_rng([n, p])
    starts = np.r_[0, np.cumsum(rng.integers(50, 150, n))].astype(np.int32)
    words = rng.permutation(p).astype(np.int32)[(p ** rng.random(starts[-1])).astype(int) - 1]
    X = scipy.sparse.csr_matrix((np.ones(starts[-1]), words, starts), shape=(n, p))
    X.sum_duplicates()
    counts = np.bincount(X.indices, minlength=p)
    X.data *= 1 + np.log(n / counts[X.indices])
    X.data /= np.sqrt(np.add.reduceat(X.data**2, X.indptr[:-1])).repeat(np.diff(X.indptr))
    chosen = rng.choice(np.argsort(-counts)[:2000], 200, replace=False)
    return X, X[:, chosen] @ rng.normal(0, 10, 200) + rng.standard_normal(n)


def optimum(X: Any, y: np.ndarray, penalty: float, guess: np.ndarray) -> np.ndarray:
    """The slopes with a guess's signs, by NumPy, once they are seen to meet every condition."""
    active, slopes, centred = np.flatnonzero(guess), np.zeros(len(guess)), y - y.mean()
    columns = X[:, active].toarray() if scipy.sparse.issparse(X) else X[:, active]
    columns, signs = columns - columns.mean(axis=0), np.sign(guess[active])
    for _ in range(3):
        excesses = columns.T @ (centred - columns @ slopes[active]) - len(y) * penalty * signs
        slopes[active] += np.linalg.solve(columns.T @ columns, excesses)
    pulls = np.abs(X.T @ (centred - columns @ slopes[active])) / len(y)
    assert (np.sign(slopes[active]) == signs).all() and pulls.max() <= penalty * (1 + 1e-9)
    return slopes


def glmnet(X: Any, y: np.ndarray, call: str, **more: np.ndarray) -> dict[str, Callable[[], Timed]]:
    if not r.has_package("glmnet"):
        return {}
    vectors, setup = {"X": X}, _DENSE_IN_R
    if scipy.sparse.issparse(X):
        X = X.tocsc()
        vectors, setup = {"i": X.indices, "starts": X.indptr, "x": X.data}, _SPARSE_IN_R
    return {"glmnet": partial(r.timed_in_r, vectors | more | {"y": y}, setup, call)}


def one_penalty(X: Any, y: np.ndarray, ratio: float) -> None:
    penalty = _SHARE * np.abs(X.T @ (y - y.mean())).max() / len(y)
    exact = optimum(X, y, penalty, truefit.fit(X, y, lasso=penalty).slopes)
    call = "as.numeric(glmnet(X, y, lambda = penalty, standardize = FALSE)$beta)"
    kind = "sparse " * scipy.sparse.issparse(X)
    race(
        f"Lasso on {kind}{len(y):,} × {X.shape[1]:,}, with {np.count_nonzero(exact)} slopes",
        {
            "truefit": lambda: truefit.fit(X, y, lasso=penalty).slopes,
            "scikit-learn": lambda: Lasso(penalty).fit(X, y).coef_,
            "celer": lambda: celer.Lasso(penalty).fit(X, y).coef_,
            **glmnet(X, y, call, penalty=np.array([penalty])),
        },
        partial(digits, exact=exact),
        [Target(ratio, "the fastest")],
    )


def path_and_folds(X: np.ndarray, y: np.ndarray, ratio: float) -> None:
    """All take truefit's penalties and the same folds. The digits are those of the chosen slopes,
    so a peer that picks another penalty has few."""
    folds = np.random.default_rng(0).permutation(len(y)) % 5
    splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(5)]
    path = truefit.lasso_path(X, y, folds=folds)
    penalties = np.array(path.penalties)
    exact = optimum(X, y, path.best.lasso, path.best.slopes)
    call = (
        "as.numeric(coef(cv.glmnet(X, y, lambda = penalties, foldid = folds + 1, "
        "standardize = FALSE), s = 'lambda.min'))[-1]"
    )
    race(
        f"100 penalties and five folds on {len(y):,} × {X.shape[1]:,}",
        {
            "truefit": lambda: truefit.lasso_path(X, y, folds=folds).best.slopes,
            "scikit-learn": lambda: LassoCV(alphas=penalties, cv=splits).fit(X, y).coef_,
            **glmnet(X, y, call, penalties=penalties, folds=folds),
        },
        partial(digits, exact=exact),
        [Target(ratio, "the fastest")],
    )


def run() -> None:
    warnings.simplefilter("ignore")
    for n, p, single, path in (500_000, 50, 4, 20), (20_000, 500, 1.5, 5), (200, 10_000, 1.5, 2):
        X, y = correlated(n, p)
        one_penalty(X, y, single)
        path_and_folds(X, y, path)
    one_penalty(*documents(20_000, 1_000_000), 2)
