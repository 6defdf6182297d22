"""`Ridge` and `RidgeCV` as probes from embeddings to many targets, and on many float32 columns."""

import pickle
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
from sklearn import linear_model

import truefit
import truefit.sklearn
from benchmarks.harness import Target, digits, race

HOMES = {"truefit": truefit.sklearn, "scikit-learn": linear_model}
CHECKED = 3  # targets whose digits are counted


def embeddings(count: int, width: int, targets: int, dtype: str) -> tuple[np.ndarray, np.ndarray]:
    """Correlated columns with means of their own, and targets that they partly explain."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count, width)) + rng.normal(size=width)
    X += rng.normal(size=(count, 32)) @ rng.normal(size=(32, width)) / 4
    Y = X @ rng.normal(size=(width, targets)) / width**0.5 + rng.normal(size=(count, targets))
    return X.astype(dtype), (Y if targets > 1 else Y[:, 0]).astype(dtype)


def exact_slopes(X: np.ndarray, Y: np.ndarray, alpha: float) -> np.ndarray:
    """Of the first targets, refined with residuals in long double."""
    x, y = (each.astype(np.longdouble) for each in (X, Y.reshape(len(Y), -1)[:, :CHECKED]))
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    rounded, slopes = x.astype(float), np.zeros((x.shape[1], y.shape[1]), np.longdouble)
    factor = scipy.linalg.cho_factor(rounded.T @ rounded + alpha * np.eye(len(slopes)))
    for _ in range(3):
        gradient = x.T @ (y - x @ slopes) - alpha * slopes
        slopes += scipy.linalg.cho_solve(factor, gradient.astype(float))
    return slopes.T.astype(float)


def fit_race(name: str, X: np.ndarray, Y: np.ndarray, ratio: float) -> None:
    def score(model: Any) -> float:
        exact = exact_slopes(X, Y, float(model.alpha_ if name == "RidgeCV" else model.alpha))
        return digits(np.atleast_2d(model.coef_)[:CHECKED], exact.ravel())

    targets = f"{Y.shape[1]:,} targets" if Y.ndim == 2 else "one target"
    race(
        f"{name}, {len(X):,}×{X.shape[1]:,} in {X.dtype}, {targets}",
        {label: partial(getattr(home, name)().fit, X, Y) for label, home in HOMES.items()},
        score,
        [Target(ratio, "scikit-learn")],
    )


def predict_race(X: np.ndarray, Y: np.ndarray) -> None:
    slopes = exact_slopes(X, Y, 1.0)
    exact = (X - X.mean(axis=0, dtype=float)) @ slopes.T + Y[:, :CHECKED].mean(axis=0, dtype=float)
    race(
        f"Ridge.predict, {len(X):,}×{X.shape[1]} in {X.dtype}, {Y.shape[1]:,} targets",
        {label: partial(home.Ridge().fit(X, Y).predict, X) for label, home in HOMES.items()},
        lambda predictions: digits(predictions[:, :CHECKED], exact.ravel()),
        [Target(1, "scikit-learn")],
    )


def plain_call_race(X: np.ndarray, Y: np.ndarray) -> None:
    exact = exact_slopes(X, Y, 1.0)
    race(
        f"fit_many, {len(X):,}×{X.shape[1]} in {X.dtype}, a Fit for each of {Y.shape[1]:,} targets",
        {
            "truefit": lambda: [fit.slopes for fit in truefit.fit_many(X, Y, ridge=1.0)],
            "scikit-learn": lambda: linear_model.Ridge().fit(X, Y).coef_,
        },
        lambda slopes: digits(slopes[:CHECKED], exact.ravel()),
        [],
    )


def pickle_sizes() -> None:
    X, Y = embeddings(2000, 1536, 30, "f8")
    print("\nMegabytes in a pickled Ridge on 1,536 columns")
    for title, alpha, y in ("one target", 1, Y[:, 0]), ("30 alphas", np.logspace(0, 3, 30), Y):
        for label, home in HOMES.items():
            size = len(pickle.dumps(home.Ridge(alpha).fit(X, y)))
            print(f"  {f'{label}, {title}':<28}{size / 1e6:>11.3f}", flush=True)


def probes(count: int, dtype: str) -> None:
    X, Y = embeddings(count, 768, 1000, dtype)
    for name in "Ridge", "RidgeCV":
        fit_race(name, X, Y, 2 if dtype == "f8" else 1)
    predict_race(X, Y)
    if dtype == "f8":
        plain_call_race(X, Y)


def many_columns() -> None:
    fit_race("Ridge", *embeddings(10_000, 3000, 1, "f4"), 1)


def run() -> None:
    for count in 300, 5000:
        for dtype in "f4", "f8":
            probes(count, dtype)
    many_columns()
    pickle_sizes()
