"""Problems of a chosen condition, each with a twist that breaks some method."""

import math

import numpy as np
from oracle import conditioned

CONDITIONS = [1, 30, 1e3, 1e5, 1e7, 1e9, 1e10]
TWISTS = [
    "plain",
    "offsets",
    "units",
    "weights",
    "sorted",
    "near-perfect",
    "no-signal",
    "no-intercept",
    "repeats",
    "outlier",
]


def problem(n, p, condition, twist, seed=0):
    rng = np.random.default_rng([seed, n, p, int(condition), TWISTS.index(twist)])
    X, weights = conditioned(rng, n, p, condition), None
    if twist == "repeats":  # equal products round the same way each time, so errors pile up
        X = conditioned(rng, p + 3, p, condition)[np.arange(n) * (p + 3) // n]
    if twist == "outlier":
        X[n // 3] *= min(1e6, 1e10 / condition)
    noise = {"near-perfect": 1e-8}.get(twist, 1.0)
    y = X @ rng.normal(size=p) * (twist != "no-signal") + noise * rng.normal(size=n)
    if twist == "no-signal":
        y -= X @ np.linalg.lstsq(X, y)[0]
    if twist == "offsets":
        X, y = X + rng.uniform(-1, 1, p) * min(1e9, 1e12 / condition), y + 1e7
    if twist == "units":
        X = X * 10.0 ** rng.integers(-150, 150, p)
    if twist == "weights":
        weights = rng.lognormal(0, 2, n) * (rng.random(n) < 0.9)
    if twist == "sorted":
        order = np.argsort(X[:, 0])
        X, y = X[order], y[order]
    return X, y, weights, twist != "no-intercept"


def check(fit, exact):
    error = exact.error(fit.slopes)
    assert error < 1e-10
    actual = -math.log10(max(error, 1e-16))
    assert actual - 5 <= fit.digits <= actual, (fit.digits, actual)
    np.testing.assert_allclose(fit.se, exact.se, rtol=1e-8)
