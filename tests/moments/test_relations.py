"""Summing the auxiliary residuals of nearly reproduced columns gives the exact tier's answers."""

import numpy as np
import pytest
from hard_problems import TWISTS, check, problem
from oracle import Exact

import truefit
from truefit.moments import rereading

N = 3001


@pytest.fixture(autouse=True)
def samples_are_free(monkeypatch):
    """Otherwise the route is taken only on more rows than the oracle can solve quickly."""
    monkeypatch.setattr(rereading, "_CALL_WORK", 0)
    monkeypatch.setattr(rereading, "_LEAST_SHORTCUT_WORK", 0)
    monkeypatch.setattr(rereading, "_SCREENING_COST", 1.0)
    monkeypatch.setattr(rereading, "_SAMPLING_COST", 2.0)


def went_by_relations(fit):
    return fit.solution.route == "relations"


@pytest.mark.parametrize("twist", TWISTS)
@pytest.mark.parametrize("condition", [1e5, 1e8, 1e10])
def test_ten_digits(condition, twist):
    X, y, weights, intercept = problem(N, 4, condition, twist)
    fit = truefit.fit(X, y, weights=weights, intercept=intercept)
    check(fit, Exact(X, y, weights, intercept))
    assert went_by_relations(fit) or twist not in ("plain", "offsets", "units", "weights")


@pytest.mark.parametrize("noise", [1e-6, 1e-9])
def test_a_near_perfect_fit(noise):
    rng = np.random.default_rng(0)
    X = rng.normal(3, 1, (N, 4))
    y = X @ [1, -2, 3, 0] + noise * rng.normal(size=N)
    fit = truefit.fit(X, y)
    check(fit, Exact(X, y))
    assert went_by_relations(fit)


def test_a_perfect_fit_on_whole_numbers():
    X = np.random.default_rng(0).integers(-99, 99, (N, 3))
    fit = truefit.fit(X, X @ [3, -7, 11] + 5)
    np.testing.assert_allclose(fit.params, [5, 3, -7, 11], rtol=1e-15)
    assert went_by_relations(fit) and (fit.se < 1e-15).all()


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i2", "g"])
@pytest.mark.parametrize("intercept", [True, False])
def test_an_aliased_column(dtype, intercept):
    rng = np.random.default_rng(1)
    X = rng.normal(300, 100, (N, 5)).astype(dtype)
    X[:, 3] = X[:, 0] + 3 * X[:, 2]
    y = X[:, :3].astype(float) @ [1, 2, 3] + 100 * rng.normal(size=N)
    with pytest.warns(truefit.CollinearityWarning, match="'x3' is a linear combination"):
        fit = truefit.fit(X, y, intercept=intercept, collinear="drop")
    exact, kept = Exact(X[:, [0, 1, 2, 4]], y, None, intercept), ~np.isnan(fit.params)
    assert fit.aliased == ["x3"] and went_by_relations(fit)
    assert exact.error(np.delete(fit.slopes, 3)) < 10**-fit.digits < 1e-10
    np.testing.assert_allclose(fit.se[kept], exact.se, rtol=1e-8)


@pytest.mark.parametrize("offset", [0, 10**12, 17 * 10**17])
def test_timestamps_a_few_ticks_apart(offset):
    rng = np.random.default_rng(2)
    start, lag = offset + rng.integers(0, 10**9, N), rng.integers(0, 5, N)
    X, y = np.c_[start, start + lag], lag + rng.normal(size=N)
    check(truefit.fit(X, y), Exact(X, y))


@pytest.mark.parametrize("gap", [1e-6, 1.0, 1e9, 1e100])
def test_a_relation_that_one_unsampled_row_breaks(gap):
    rng = np.random.default_rng(3)
    X, y = rng.normal(size=(N, 3)), rng.normal(size=N)
    X[:, 2] = X[:, 0] - X[:, 1]
    X[1, 2] += gap
    check(truefit.fit(X, y), Exact(X, y))


@pytest.mark.parametrize("weight", [0.0, 1e-60])
def test_huge_values_on_light_rows(weight):
    X, y, _, _ = problem(N, 3, 1e7, "plain")
    weights = np.ones(N)
    X[5::50], weights[5::50] = X[5::50] * 1e25, weight
    check(truefit.fit(X, y, weights=weights), Exact(X, y, weights))


def test_the_first_bad_value_is_named():
    X, y, _, _ = problem(N, 3, 1e7, "plain")
    X[1001, 1] = X[2000:, 0] = np.nan
    with pytest.raises(truefit.DataError, match="'x1' is NaN .* row 1001"):
        truefit.fit(X, y)
    X[2000:, 0] = X[2000:, 2]
    with pytest.raises(truefit.DataError, match="'x1' is NaN .* row 1001"):
        truefit.fit(X, y)


def test_ridge_several_responses_and_robust_errors():
    X, y, _, _ = problem(N, 3, 1e7, "plain")
    Y = np.c_[y, X @ [1, 2, 3] + 1e-7 * y[::-1]]
    for fit, column in zip(truefit.fit_many(X, Y, ridge=1e-9), Y.T, strict=True):
        assert Exact(X, column, ridge=1e-9).error(fit.slopes) < 1e-10
    covariance = Exact(X, y).sandwich()
    expected = [float(covariance[j, j]) ** 0.5 for j in range(4)]
    np.testing.assert_allclose(truefit.fit(X, y, cov="HC0").se, expected, rtol=1e-8)
