"""Each way in, on shapes, layouts and dtypes that nothing was tuned to."""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from sklearn.linear_model import LinearRegression, SGDRegressor
from threadpoolctl import threadpool_limits

import truefit
import truefit.sklearn
from benchmarks.dense import IntelRegression, by_polars_ds
from benchmarks.harness import Target, best_time, digits, peak_megabytes, race, verdict
from benchmarks.problems import regression, right_slopes


def fit(
    title: str,
    X: Any,
    y: np.ndarray,
    weights: Any = None,
    *,
    ratio: float = 2,
    if_right: bool = False,
    pooled: bool = True,
) -> None:
    """Against the libraries that can be fastest: statsmodels never is."""
    plain = np.asarray(X, float)
    entrants = {
        "truefit": lambda: truefit.fit(X, y, weights=weights).slopes,
        "scikit-learn": lambda: LinearRegression().fit(X, y, weights).coef_,
    }
    # Its threads cannot be narrowed once they have started, and its weights fail under Polars 2.
    if pooled and weights is None:
        entrants["polars-ds"] = by_polars_ds(plain, y)
    if IntelRegression:
        entrants["scikit-learn-intelex"] = lambda: (
            IntelRegression(n_jobs=None if pooled else 1).fit(X, y, weights).coef_
        )
    score = partial(
        digits, exact=right_slopes(plain, np.asarray(y, float), weights), scales=plain.std(axis=0)
    )
    label = "the fastest library" + " with 10 digits" * if_right
    race(title, entrants, score, [Target(ratio, label, if_right=if_right)])


def widths() -> None:
    for n, p in (
        (3_000_000, 2),
        (100_000, 2),
        (100_000, 7),
        (900_000, 17),
        (100_000, 45),
        (250_000, 70),
        (60_000, 250),
        (1000, 100),
        (2000, 500),
    ):
        fit(f"{n:,} × {p}", *regression(n, p))


def forms(n: int = 700_000, p: int = 17) -> None:
    X, y = regression(n, p)
    fit("Fortran order", np.asfortranarray(X), y)
    fit("A strided view", np.repeat(X, 2, axis=1)[:, ::2], y)
    fit("float32", X.astype("f4"), y.astype("f4"), ratio=1)
    for dtype in "i8", "i2":
        fit(f"Integers, {dtype}", (X * 1000).astype(dtype), y)
    fit("A pandas frame", pd.DataFrame(X).add_prefix("x"), y)
    fit("A Polars frame", pl.DataFrame(X), y)
    fit("Weights", X, y, np.random.default_rng(0).uniform(0.5, 2, n))
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "X.npy"), X)
        fit("A memory map", np.load(path, mmap_mode="r"), y)
    with threadpool_limits(1), truefit.base.threads.alone():
        fit("One thread", X, y, pooled=False)


def forms_at_the_smallest() -> None:
    X, y = regression(100_000, 4)
    for name, form in (
        ("float64", X),
        ("int64", (X * 1000).astype("i8")),
        ("pandas", pd.DataFrame(X)),
    ):
        fit(f"100,000 × 4 as {name}", form, y)


def hard_data(n: int = 700_000, p: int = 17) -> None:
    for rows, condition in (n, 100), (n, 1000), (100_000, 1000):
        fit(
            f"Condition {condition}, {rows:,} × {p}", *regression(rows, p, condition), if_right=True
        )
    fit("R² of 0.999999", *regression(n, p, noise=p**0.5 / 1000), if_right=True)
    X, y = regression(n, p)
    dummies = np.eye(30)[np.random.default_rng(0).integers(0, 30, n)]
    fit("29 dummies", np.c_[X[:, :5], dummies[:, 1:]], y)
    fit("No noise at all", *regression(n, p, noise=0))
    for condition in 1e3, 1e5:
        fit(
            f"Condition {condition:g}, 10,000 × 600",
            *regression(10_000, 600, condition),
            if_right=True,
        )
    for rows, width in (n, p), (20_000, 200):
        X, y = regression(rows, width)
        X[:, -1] = X[:, 0] + X[:, 1]
        shortest(f"An aliased column, {rows:,} × {width}", X, y)
    for rows, width in (20, 100), (100, 450), (300, 1000):
        shortest(f"More columns than rows, {rows} × {width:,}", *regression(rows, width))


def shortest(title: str, X: np.ndarray, y: np.ndarray) -> None:
    entrants = {
        "truefit": lambda: truefit.fit(X, y).slopes,
        "scikit-learn": lambda: LinearRegression().fit(X, y).coef_,
    }
    if IntelRegression:
        entrants["scikit-learn-intelex"] = lambda: IntelRegression().fit(X, y).coef_
    score = partial(digits, exact=np.linalg.lstsq(X - X.mean(axis=0), y, rcond=1e-10)[0])
    race(title, entrants, score, [Target(2, "the fastest library with 10 digits", if_right=True)])


def responses() -> None:
    for n, count in (300_000, 3), (300_000, 40), (20_000, 400):
        X, y = regression(n, 12)
        Y = y[:, None] + np.random.default_rng(0).standard_normal((n, count))
        entrants = {
            "truefit": lambda X=X, Y=Y: truefit.fit_many(X, Y)[-1].slopes,
            "scikit-learn": lambda X=X, Y=Y: LinearRegression().fit(X, Y).coef_[-1],
        }
        if IntelRegression:
            entrants["scikit-learn-intelex"] = lambda X=X, Y=Y: (
                IntelRegression().fit(X, Y).coef_[-1]
            )
        score = partial(digits, exact=right_slopes(X, Y[:, -1]))
        race(f"{count} responses, {n:,} × 12", entrants, score, [Target(2, "the fastest library")])


def other_doors(n: int = 700_000, p: int = 17) -> None:
    X, y = regression(n, p)
    exact = right_slopes(X[:200], y[:200])
    entrants = {
        "truefit": lambda: truefit.sklearn.LinearRegression().fit(X[:200], y[:200]).coef_,
        "scikit-learn": lambda: LinearRegression().fit(X[:200], y[:200]).coef_,
    }
    race(
        "The estimator on 200 rows",
        entrants,
        partial(digits, exact=exact),
        [Target(2, "scikit-learn")],
    )
    for size, rows in (50, 20_000), (5000, n):
        batches = [
            (X[start : start + size], y[start : start + size]) for start in range(0, rows, size)
        ]

        def streamed(model: Any, method: str, batches: list = batches) -> Any:
            for batch in batches:
                getattr(model, method)(*batch)
            return model

        entrants = {
            "truefit.Accumulator": lambda: streamed(truefit.Accumulator(), "add").fit().slopes,
            "SGDRegressor": lambda: streamed(SGDRegressor(), "partial_fit").coef_,
        }
        score = partial(digits, exact=right_slopes(X[:rows], y[:rows]))
        race(f"{len(batches)} batches of {size} rows", entrants, score, [Target(2, "partial_fit")])


def wide_batches(n: int = 20_000, p: int = 500, size: int = 1000) -> None:
    X, y = regression(n, p)

    def ours() -> np.ndarray:
        accumulator = truefit.Accumulator()
        for start in range(0, n, size):
            accumulator.add(X[start : start + size], y[start : start + size])
        return accumulator.fit().slopes

    def by_hand() -> np.ndarray:
        gram = np.zeros((p + 2, p + 2))
        for start in range(0, n, size):
            A = np.column_stack([np.ones(size), X[start : start + size], y[start : start + size]])
            gram += A.T @ A
        return np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])[1:]

    entrants = {"truefit.Accumulator": ours, "by hand": by_hand}
    score = partial(digits, exact=right_slopes(X, y))
    race(f"{n // size} batches of {size} × {p}", entrants, score, [Target(1, "by hand")])


def predictions() -> None:
    X, y = regression(2_000_000, 10)
    ours, estimator, theirs = (
        truefit.fit(X, y),
        truefit.sklearn.LinearRegression().fit(X, y),
        LinearRegression().fit(X, y),
    )
    for rows, ratio in (X, 2), (X[:1], 5):
        for name, model in ("Fit.predict", ours), ("The estimator's predict", estimator):
            entrants = {
                "truefit": partial(model.predict, rows),
                "scikit-learn": partial(theirs.predict, rows),
            }
            score = partial(digits, exact=theirs.predict(rows))
            race(f"{name}, {len(rows):,} × 10", entrants, score, [Target(ratio, "scikit-learn")])


def starting() -> None:
    def python(*arguments: str, **environment: str) -> subprocess.CompletedProcess:
        return subprocess.run(
            [sys.executable, *arguments],
            env=os.environ | environment,
            capture_output=True,
            check=True,
        )

    entrants = {
        "truefit --help": partial(python, "-m", "truefit", "--help"),
        "import sklearn.linear_model": partial(python, "-c", "import sklearn.linear_model"),
    }
    race(
        "Starting",
        entrants,
        lambda done: done.returncode,
        [Target(3, "the import")],
        passes=lambda code: not code,
        unit="exit status",
    )
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        done = python("-m", "truefit", "fit", "examples/houses.csv", NUMBA_CACHE_DIR=folder)
        seconds = time.perf_counter() - began
    verdict(
        "a first run under 15 s, with notice",
        f"{seconds:.1f} s",
        seconds < 15 and b"compiling" in done.stderr,
    )


def scaling() -> None:
    X, y = regression(10_000_000, 7)
    short, long = (best_time(partial(truefit.fit, X[:n], y[:n]))[0] for n in (1_000_000, len(X)))
    print("\nTen times the rows")
    verdict("at most 12× the time", f"{long / short:.1f}×", long <= 12 * short)
    setup = "import numpy as np, truefit; X = np.random.default_rng(0).random((10**7, 8))\n"
    before, after = peak_megabytes(
        setup + "truefit.fit(X[:10**6, 1:], X[:10**6, 0])", "truefit.fit(X[:, 1:], X[:, 0])"
    )
    verdict("no more working memory", f"{after - before:.1f} MB more", after - before < 1)


def run() -> None:
    warnings.simplefilter("ignore", truefit.CollinearityWarning)
    parts = widths, forms, forms_at_the_smallest, hard_data, responses, other_doors
    for part in *parts, wide_batches, predictions, starting, scaling:
        part()
