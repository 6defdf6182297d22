"""Slopes from the moments by conjugate gradients, with the factor left until it is needed."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from hard_problems import TWISTS, check, problem
from oracle import Exact

import truefit
from truefit.solvers.direct import well_conditioned


@pytest.fixture
def on_few_columns(monkeypatch):
    monkeypatch.setattr(well_conditioned, "_LEAST_COLUMNS", 0)
    monkeypatch.setattr(well_conditioned, "_COLUMNS_A_STEP", 0.1)


def has_factor(fit):
    return getattr(fit.solution.factor.inverses, "made", True) is not None


@pytest.mark.parametrize("twist", TWISTS)
@pytest.mark.parametrize("condition", [1, 10, 1e6])
def test_ten_digits(on_few_columns, condition, twist):
    X, y, weights, intercept = problem(1001, 7, condition, twist)
    fit, exact = (f(X, y, weights=weights, intercept=intercept) for f in (truefit.fit, Exact))
    if twist in ("plain", "offsets", "units", "weights", "no-intercept"):
        assert has_factor(fit) == (condition > 10)
    check(fit, exact)
    assert fit.intercept == pytest.approx(exact.params[0] * intercept, rel=1e-9)


def test_ridge_and_several_responses(on_few_columns):
    X, y, *_ = problem(1001, 7, 3, "offsets")
    Y, centred = np.c_[y, y[::-1]], X - X.mean(axis=0)
    values = np.linalg.svd(centred, compute_uv=False) ** 2
    fits = truefit.fit_many(X, Y, ridge=300.0, solver="direct")
    assert not has_factor(fits[0])
    for fit, y in zip(fits, Y.T, strict=True):
        exact = Exact(X, y, ridge=300.0)
        assert exact.error(fit.slopes) < 10**-fit.digits < 1e-10
        assert fit.df_resid == pytest.approx(1000 - np.sum(values / (values + 300)), rel=1e-9)
        assert fit.sigma**2 * fit.df_resid == pytest.approx(float(exact.rss), rel=1e-10)


def test_a_dual_ridge_keeps_its_degrees_of_freedom(on_few_columns):
    X = np.random.default_rng(0).normal(size=(60, 2000))
    values = np.linalg.svd(X - X.mean(axis=0), compute_uv=False) ** 2
    fit = truefit.fit(X, X[:, 0], ridge=900.0)
    assert fit.df_resid == pytest.approx(59 - np.sum(values / (values + 900)), rel=1e-9)


def planted(p=420, n=6000):
    """Sparse whole numbers, and residuals that cancel between twin rows."""
    rng = np.random.default_rng(0)
    half = rng.integers(1, 99, (n // 2, p)) * (rng.random((n // 2, p)) < 0.03)
    noise = rng.integers(-99, 99, n // 2)
    return np.r_[half, half].astype(float), np.r_[noise, -noise], rng.integers(1, 9, p)


def test_errors_wait_until_they_are_asked_for(tmp_path):
    X, residuals, slopes = planted()
    fit = truefit.fit(scipy.sparse.csr_array(X), X @ slopes + 7 + residuals)
    assert np.linalg.norm(fit.slopes - slopes) / np.linalg.norm(slopes) < 10**-fit.digits < 1e-10
    assert not has_factor(fit)
    A = np.c_[np.ones(len(X)), X]
    se = np.sqrt(np.linalg.inv(A.T @ A).diagonal() * (residuals @ residuals) / (6000 - 421))
    fit.save(tmp_path / "model.json")
    for each in truefit.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit)), fit:
        np.testing.assert_allclose(each.se, se, rtol=1e-10)


@pytest.mark.parametrize("gap", [0.0, 2.0**-20])
def test_a_consistent_singular_system_is_not_taken_for_full_rank(gap):
    X, residuals, slopes = planted()
    X[:, 400] = X[:, 3] + X[:, 5] + gap * X[:, 400]
    X, y = scipy.sparse.csr_array(X), X @ slopes + residuals
    if gap:
        np.testing.assert_allclose(truefit.fit(X, y).slopes, slopes, rtol=1e-9)
    else:
        with pytest.warns(truefit.CollinearityWarning, match="x400"):
            assert truefit.fit(X, y).aliased == ["x400"]


def test_the_bound_on_the_least_eigenvalue():
    for least in 0.5, 0.05, 1e-3, 1e-9:
        values = np.r_[least, np.linspace(0.7, 1.3, 999)]
        direction = residual = np.random.default_rng(0).normal(size=1000)
        steps = []
        while (squares := residual @ residual) > 1e-23:
            length = squares / (direction @ (values * direction))
            residual = residual - length * values * direction
            steps.append((length, residual @ residual / squares))
            direction = residual + steps[-1][1] * direction
        bound = well_conditioned._least_eigenvalue(np.array(steps), squares**0.5)
        assert least / 4 - 1e-3 < bound <= least
