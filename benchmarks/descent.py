"""Gradient descent beside scikit-learn's SGD and the vectorised NumPy loop."""

import time
from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import truefit
from benchmarks.harness import Target, best_time, digits, race, verdict
from truefit import GradientDescent
from truefit.sklearn import GradientDescentRegressor

SHAPES = [(1_000_000, 10), (200_000, 100)]
UNIT = "% over the least loss"
LAYOUTS = {
    "C order": np.ascontiguousarray,
    "frame": pd.DataFrame,
    "float32": partial(np.asarray, dtype=np.float32),
}


def make(rows, columns, raw=False, correlation=0.0):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, columns))
    if correlation:
        X = X * (1 - correlation) ** 0.5 + random.normal(size=(rows, 1)) * correlation**0.5
    y = X @ random.normal(size=columns) + 3 + random.normal(size=rows)
    if raw:
        X = (X + random.uniform(-5, 20, columns)) * np.logspace(-2, 4, columns)
    return X, y


def excess(X, y):
    least = truefit.fit(X, y).loss
    return lambda model: 100 * (np.mean((model.predict(X) - y) ** 2) / 2 / least - 1)


def five_epochs(rows, columns, layout="C order"):
    X, y = make(rows, columns)
    X = LAYOUTS[layout](X)
    textbook = GradientDescent(1, learning_rate=1e-4, epochs=5, tol=0)
    for name, solver in ("textbook", textbook), ("automatic", GradientDescent(1, epochs=5, tol=0)):
        race(
            f"Five {name} SGD epochs, {rows:,}×{columns}, {layout}",
            {
                "truefit": partial(truefit.fit, X, y, solver=solver),
                "SGDRegressor": lambda: SGDRegressor(max_iter=5, tol=None, random_state=0).fit(
                    X, y
                ),
            },
            excess(X, y),
            [Target(3, "SGDRegressor")],
            passes=lambda percent: percent < 1,
            unit=UNIT,
        )


def to_tolerance(rows, columns, correlation=0.0):
    X, y = make(rows, columns, raw=True, correlation=correlation)
    peer = make_pipeline(StandardScaler(), SGDRegressor(random_state=0))
    for solver in "sgd", "minibatch":
        race(
            f"Automatic {solver} on raw units, {rows:,}×{columns}, correlation {correlation}",
            {
                "truefit": partial(truefit.fit, X, y, solver=solver),
                "scaler and SGDRegressor": partial(peer.fit, X, y),
            },
            excess(X, y),
            [Target(3, "StandardScaler and SGDRegressor")],
            passes=lambda percent: percent <= 0.1,
            unit=UNIT,
        )


def in_batches(rows, columns, batches):
    X, y = make(rows, columns)
    parts = list(zip(np.split(X, batches), np.split(y, batches), strict=True))

    def fitted(kind):
        model = kind(random_state=0)
        for part in parts:
            model.partial_fit(*part)
        return model

    race(
        f"partial_fit on {batches} batches, {rows:,}×{columns}",
        {
            "truefit": partial(fitted, GradientDescentRegressor),
            "SGDRegressor": partial(fitted, SGDRegressor),
        },
        excess(X, y),
        [Target(2, "SGDRegressor")],
        passes=lambda percent: percent <= 0.1,
        unit=UNIT,
    )


def numpy_loop(X, y, rate, epochs):
    intercept, slopes = 0.0, np.zeros(X.shape[1])
    for _ in range(epochs):
        residuals = X @ slopes + (intercept - y)
        intercept -= rate * residuals.mean()
        slopes -= rate / len(y) * (residuals @ X)
    return np.r_[intercept, slopes]


def batch_epochs(rows, columns):
    X, y = make(rows, columns)
    solver = GradientDescent(learning_rate=0.002, epochs=1000, tol=0)
    ours, fit = best_time(partial(truefit.fit, X, y, solver=solver))
    started = time.perf_counter()
    params = numpy_loop(X, y, 0.002, 1000)  # too slow to repeat
    theirs, agreement = time.perf_counter() - started, digits(fit.params, params)
    print(f"\n1,000 batch epochs, {rows:,}×{columns}")
    print(
        f"  truefit {ours * 1e3:.3f} ms, NumPy loop {theirs * 1e3:.0f} ms, {agreement:.1f} digits"
    )
    if agreement < 10:
        raise SystemExit("truefit and the loop disagree")
    verdict("100× the NumPy loop", f"{theirs / ours:.0f}×", theirs / ours >= 100)


def run():
    for shape in SHAPES:
        five_epochs(*shape)
    for layout in "frame", "float32":
        five_epochs(300_000, 45, layout)
    for shape in [*SHAPES, (200_000, 30, 0.9), (10_000, 10)]:
        to_tolerance(*shape)
    batch_epochs(*SHAPES[0])
    for rows in 20_000, 1_000_000:
        in_batches(rows, 17, 10)
