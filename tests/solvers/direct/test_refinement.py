"""Many columns that are correlated, aliased or fitted perfectly, without the exact tier."""

import numpy as np
import pytest
from hard_problems import TWISTS, check, problem
from oracle import Exact, conditioned

import truefit
from truefit.moments import float_factor, rereading
from truefit.solvers.direct import normal_equations as direct


@pytest.fixture
def refining_is_free(monkeypatch):
    monkeypatch.setattr(rereading, "_LEAST_SHORTCUT_WORK", 0)
    monkeypatch.setattr(direct, "_NARROW", 0)


def was_refined(fit):
    return fit.solution.route == "refined"


@pytest.mark.parametrize("twist", TWISTS)
@pytest.mark.parametrize("condition", [1, 3e3])
def test_ten_digits(refining_is_free, condition, twist):
    X, y, weights, intercept = problem(3001, 4, condition, twist)
    fit = truefit.fit(X, y, weights=weights, intercept=intercept)
    check(fit, Exact(X, y, weights, intercept))
    assert was_refined(fit) or (condition, twist) not in [(1, "near-perfect"), (3e3, "plain")]


def test_ridge_and_timestamps(refining_is_free):
    rng = np.random.default_rng(0)
    start, lag = 17 * 10**17 + rng.integers(0, 10**6, 9001), rng.integers(0, 900, 9001)
    X, y = np.c_[start, start + lag], lag + rng.normal(size=9001)
    for ridge in 0.0, 1e5:
        fit = truefit.fit(X, y, ridge=ridge)
        assert Exact(X, y, ridge=ridge).error(fit.slopes) < 10**-fit.digits < 1e-10


def test_what_is_derived_from_the_moments_is_mended_too(refining_is_free, tmp_path):
    rng = np.random.default_rng(1)
    X = rng.normal(5, 1, (3001, 4))
    y = X @ [1, 2, 3, 0] + 1e-8 * rng.normal(size=3001)
    fit, exact = truefit.fit(X, y), Exact(X, y)
    fit.save(tmp_path / "model.json")
    assert was_refined(fit)
    for each in fit, truefit.load(tmp_path / "model.json"):
        np.testing.assert_allclose(each.se, exact.se, rtol=1e-8)
        last = float(Exact(X[:, :3], y).rss - exact.rss)
        np.testing.assert_allclose(each.anova()["sum_sq"][3], last, rtol=1e-7)
    covariance = exact.sandwich()
    expected = np.sqrt([float(covariance[j, j]) for j in range(5)])
    np.testing.assert_allclose(truefit.fit(X, y, cov="HC0").se, expected, rtol=1e-8)


def planted(n, p, seed):
    """Whole numbers, and residuals that cancel between twin rows, so the slopes are known."""
    rng = np.random.default_rng(seed)
    half, noise = rng.integers(-99, 99, (n // 2, p)), rng.integers(-99, 99, n // 2)
    return np.r_[half, half].astype(float), np.r_[noise, -noise], rng.integers(1, 9, p)


@pytest.mark.parametrize("noise", [0, 1])
def test_many_correlated_columns(noise):
    X, residuals, slopes = planted(3000, 140, 2)
    X += 100 * X[:, :1]
    fit = truefit.fit(X, X @ slopes + 7 + noise * residuals)
    assert np.linalg.norm(fit.slopes - slopes) / np.linalg.norm(slopes) < 10**-fit.digits < 1e-10
    assert fit.sigma == pytest.approx(noise * (residuals @ residuals / 2859) ** 0.5, abs=1e-9)
    assert was_refined(fit)


@pytest.mark.parametrize("n", [400, 6000])
@pytest.mark.parametrize("mode", ["drop", "min_norm"])
def test_aliased_among_many_columns(n, mode):
    X, residuals, slopes = planted(n, 140, 3)
    X[:, 70], X[:, 100], X[:, 120] = X[:, 3], X[:, 5] - X[:, 130], 4.0
    slopes[[70, 120, 130]] = 0
    with pytest.warns(truefit.CollinearityWarning):
        fit = truefit.fit(X, X @ slopes + residuals, collinear=mode)
    expected = np.linalg.lstsq(X - X.mean(axis=0), X @ slopes)[0]
    if mode == "drop":
        expected = np.where(slopes, slopes, np.nan)
    assert fit.aliased == ["x70", "x120", "x130"]
    np.testing.assert_allclose(fit.slopes, expected, atol=1e-10)


@pytest.mark.parametrize("n", [400, 6000])
def test_nearly_aliased_among_many_columns(n):
    X, residuals, slopes = planted(n, 140, 4)
    X[:, 70] = X[:, 3] + X[:, 70] * 2.0**-30
    fit = truefit.fit(X, X @ slopes + residuals)
    assert not fit.aliased
    assert np.linalg.norm(fit.slopes - slopes) / np.linalg.norm(slopes) < 10**-fit.digits < 1e-10


def test_many_responses():
    X, residuals, _ = planted(4000, 7, 5)
    slopes = np.random.default_rng(5).integers(-9, 9, (7, 30))
    Y = X @ slopes + np.outer(residuals, np.arange(1, 31))
    fits = truefit.fit_many(X[:3000], Y[:3000])
    resumed = truefit.Accumulator.resume(*fits).add(X[3000:], Y[3000:])
    sigmas = np.arange(1, 31) * (residuals @ residuals / 3992) ** 0.5
    for fits in truefit.fit_many(X, Y), resumed.fit_many():
        np.testing.assert_allclose([fit.slopes for fit in fits], slopes.T, atol=1e-11)
        np.testing.assert_allclose([fit.sigma for fit in fits], sigmas, rtol=1e-10)


@pytest.mark.parametrize("noise", [0, 1])
def test_resuming_with_an_aliased_column(noise):
    X, residuals, slopes = planted(30_000, 20, 6)
    X[:, -1], slopes[-1] = X[:, 0], slopes[0]
    y = X @ slopes + noise * residuals
    with pytest.warns(truefit.CollinearityWarning):
        fit = truefit.Accumulator.resume(truefit.fit(X[500:], y[500:])).add(X[:500], y[:500]).fit()
    np.testing.assert_allclose(fit.slopes, slopes, rtol=1e-11)


@pytest.mark.parametrize("width", [80, 140])
def test_the_last_term_s_f_is_its_t_squared_in_a_close_fit(width):
    rng = np.random.default_rng(0)
    X = conditioned(rng, 400, width, 300)
    fit = truefit.fit(X, X[:, :3] @ [1.0, 2, 3] + 1e-9 * rng.normal(size=400))
    assert fit.anova()["f"][width - 1] == pytest.approx(fit.t[-1] ** 2, rel=1e-8)


@pytest.mark.parametrize("limit", [0, 1000])
def test_either_float64_factor(monkeypatch, limit):
    monkeypatch.setattr(float_factor, "OWN_COLUMNS", limit)
    rng = np.random.default_rng(0)
    X, y = rng.integers(-99, 99, (300, 70)), rng.integers(-99, 99, 300)
    check(truefit.fit(X, y), Exact(X, y))
    wide = truefit.fit(X.T, y[:70], intercept=False, ridge=1.0).slopes
    np.testing.assert_allclose(wide, X @ np.linalg.solve(X.T @ X + np.eye(70), y[:70]), atol=1e-13)
