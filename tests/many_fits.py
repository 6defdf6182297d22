"""Awkward data for `by_group` and `rolling`, and the comparison of each fit with a single one."""

import warnings

import numpy as np
from hypothesis import strategies as st

import truefit

SHAPES = [
    "plain",
    "timestamps",
    "drift",
    "outliers",
    "steps",
    "collinear",
    "nearly collinear",
    "perfect",
    "units",
    "float32",
]


def awkward(shape, rng, n, p):
    X = rng.normal(size=(n, p))
    if shape == "drift":
        X = X.cumsum(axis=0) + 1e3 * np.arange(n)[:, None] * (np.arange(p) == 0)
    elif shape == "steps":
        X[:, -1] = np.arange(n) // 37 % 3 == 1
    elif shape == "collinear":
        X[:, -1] = np.where(np.arange(n) < n // 2, 3 * X[:, 0] + 1, X[:, -1])
    elif shape == "nearly collinear":
        X[:, -1] = X[:, 0] + 1e-7 * X[:, -1]
    y = X @ rng.normal(size=p) + 5 + rng.normal(size=n) * (1e-7 if shape == "perfect" else 1)
    if shape == "outliers":
        X[rng.integers(n, size=2), 0], y[rng.integers(n)] = [1e9, -1e5], 1e8
    elif shape == "units":
        X, y = X * np.resize([1e150, 1e-120, 1], p), y * 1e-100
    elif shape == "timestamps":
        X = np.round(X * 1000).astype(np.int64)
        X[:, 0] += 1_700_000_000_123_456_789
    return X.astype(np.float32) if shape == "float32" else X, y


@st.composite
def problems(draw, most_rows=700):
    """X, y and the options that `fit` shares."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    n, p = draw(st.sampled_from([9, 70, most_rows])), draw(st.sampled_from([1, 3]))
    shape = draw(st.sampled_from(SHAPES))
    X, y = awkward(shape, rng, n, p)
    options = {"intercept": shape == "timestamps" or draw(st.sampled_from([True, True, False]))}
    if draw(st.booleans()):
        options["weights"] = rng.lognormal(0, 2, n) * (rng.random(n) > 0.1)
    if draw(st.booleans()):
        options["frequencies"] = rng.integers(0, 4, n) + (np.arange(n) < 3)
    if shape != "units" and draw(st.integers(0, 3)) == 0:
        options["ridge"] = 2.5
    return X, y, options


def quietly(call, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", truefit.CollinearityWarning)
        return call(*arguments, **options)


def single(X, y, options, rows, decay=None):
    """The fit on some rows, or None if they hold no observation."""
    own = {key: x[rows] if isinstance(x, np.ndarray) else x for key, x in options.items()}
    if decay is not None:
        own["weights"] = own.get("weights", 1) * decay
    if not np.any(own.get("weights", 1) * own.get("frequencies", 1) * np.ones(len(y[rows]))):
        return None
    return quietly(truefit.fit, X[rows], y[rows], collinear="drop", solver="direct", **own)


def assert_same(fits, position, expected, digits=9.5):
    """To the promised digits, which are of the slopes together, each weighted by its spread."""
    params = fits.params[position]
    if expected is None:
        assert np.isnan(params).all()
        assert fits.nobs[position] == 0
        return
    assert fits.nobs[position] == expected.nobs
    np.testing.assert_array_equal(np.isnan(params), np.isnan(expected.params))
    factor, first = expected.record.solution.factor, len(params) - len(expected.slopes)
    exponents = factor.moments.scaling.exponents
    spreads = np.ldexp(factor.spreads[1:-1], exponents[1:-1] - exponents[-1])
    size = max(np.linalg.norm(np.nan_to_num(spreads * expected.slopes)), factor.spreads[-1] / 1000)
    gaps = np.nan_to_num(spreads * (params[first:] - expected.slopes))
    assert np.linalg.norm(gaps) <= 10**-digits * size
    if first:
        np.testing.assert_allclose(params[0], expected.intercept, rtol=1e-6)
    np.testing.assert_allclose(fits.r2[position], expected.r2, atol=1e-9)
    if expected.r2 < 1 - 1e-18 and expected.df_resid > 0.01:
        np.testing.assert_allclose(fits.sigma[position], expected.sigma, rtol=2e-8)
        if not expected.ridge:
            np.testing.assert_allclose(fits.se[position], expected.se, rtol=3e-8)
    elif not expected.df_resid:
        assert np.isnan(fits.sigma[position])
