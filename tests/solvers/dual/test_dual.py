"""Dense problems with more columns than rows."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from flint import fmpq_mat
from hypothesis import given
from hypothesis import strategies as st
from oracle import Exact, floats, matrix, shortest_slopes

import truefit

pytestmark = pytest.mark.filterwarnings("ignore::truefit.CollinearityWarning")


def error(fit, X, exact):
    scales = np.abs(X - X[0]).max(axis=0)
    return np.linalg.norm((fit.slopes - exact) * scales) / np.linalg.norm(exact * scales)


@given(
    st.integers(0, 10**6),
    st.integers(2, 9),
    st.sampled_from([0, 2, 9, 100]),
    st.sampled_from([0, 1e6]),
)
def test_shortest_slopes_in_any_units(seed, n, spread, offset):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, 25)) + offset) * 10.0 ** rng.integers(-spread, spread + 1, 25)
    y = rng.normal(size=n)
    fit = truefit.fit(X, y, solver="dual")
    assert (fit.solver, fit.rank) == ("dual", n)
    assert error(fit, X, shortest_slopes(X, y)) < min(1e-10, 10**-fit.digits)
    np.testing.assert_allclose(fit.predict(X), y, atol=1e-9)


@pytest.mark.parametrize("unit", [1, 1e9, 1e200])
@pytest.mark.parametrize("ridge", [1e-6, 30.0])
def test_ridge_with_weights_and_a_repeated_row(unit, ridge):
    rng = np.random.default_rng(1)
    X, y, weights = rng.normal(size=(7, 15)), rng.normal(size=7), rng.lognormal(size=7)
    X[:, 3], weights[0] = X[:, 3] * unit, 0
    X[5] = X[4]
    for intercept in True, False:
        fit = truefit.fit(X, y, weights=weights, ridge=ridge, intercept=intercept, solver="dual")
        exact = Exact(X, y, weights, intercept, ridge)
        assert exact.error(fit.slopes) < min(1e-10, 10**-fit.digits)
        np.testing.assert_allclose(fit.params, exact.params, rtol=1e-7)


@pytest.mark.parametrize("unit", [1, 1e9])
def test_auto_on_thousands_of_columns(unit):
    rng = np.random.default_rng(2)
    X, y = rng.integers(0, 3, (12, 5000)) * 1.0, rng.normal(size=12)
    X[:, 7] = X[:, 8] = rng.normal(size=12) * unit
    with pytest.warns(
        truefit.CollinearityWarning, match="12 observations determine only 12 of 5,001"
    ):
        fit = truefit.fit(pd.DataFrame(X), y)
    assert fit.solver == "dual"
    assert error(fit, X, shortest_slopes(X, y)) < 1e-11
    assert "do not determine" in fit.summary() and "use ridge" in fit.summary()
    with pytest.raises(truefit.Error, match="Use solver='dual'"):
        truefit.fit(X, y, solver="direct")


def test_rows_of_low_rank():
    rng = np.random.default_rng(3)
    left, right, y = (
        rng.integers(-5, 6, (20, 3)),
        rng.integers(-5, 6, (3, 600)),
        rng.normal(size=20),
    )
    fit, R = truefit.fit(left @ right, y), matrix(right)
    reduced = fmpq_mat([[value] for value in Exact(left, y).beta.entries()[1:]])
    assert fit.rank == 4
    assert (
        error(fit, left @ right, floats(R.transpose() * (R * R.transpose()).solve(reduced))[:, 0])
        < 1e-12
    )


def test_weights_equal_repeated_rows():
    r = np.random.default_rng(9)
    X, y, w = r.normal(size=(8, 12)), r.normal(size=8), np.array([2, 0, 1, 3, 0, 1, 1, 2.0])
    fit = truefit.fit(X, y, weights=w, solver="dual")
    assert fit.slopes[:3] == pytest.approx([-0.00932426, -0.0410551, 0.224164], rel=5e-6)


def test_automatic_ridge_and_several_responses_match_the_direct_solver():
    rng = np.random.default_rng(4)
    X = rng.normal(size=(30, 3)) @ rng.normal(size=(3, 60)) + rng.normal(size=(30, 60))
    Y = X[:, :2] + 9 * rng.normal(size=(30, 2))
    pairs = zip(
        *(truefit.fit_many(X, Y, ridge="auto", solver=s) for s in ("dual", "direct")), strict=True
    )
    for dual, direct in pairs:
        np.testing.assert_allclose(
            [dual.ridge, dual.df_resid, *dual.params],
            [direct.ridge, direct.df_resid, *direct.params],
            rtol=1e-4,
        )


def test_bad_values_and_constant_rows():
    X = np.ones((4, 900))
    assert truefit.fit(X, [1, 2, 3, 6]).params.tolist() == [3] + [0] * 900
    X[2, 700] = np.nan
    for weights in None, [1, 1, 0, 1]:
        with pytest.raises(truefit.DataError, match="'x700' is NaN .* row 2"):
            truefit.fit(X, [1, 2, 3, 6], weights=weights)


@pytest.mark.parametrize("unit", [1, 10**9])
def test_timestamps_and_small_sparse_matrices(unit):
    rng = np.random.default_rng(5)
    X, y = rng.integers(0, 100, (15, 600)) * (rng.random((15, 600)) < 0.3), rng.normal(size=15)
    X[:, 0], X[:, 1] = X[:, 0] + 1_700_000_000_000_000_100, X[:, 1] * unit
    for data in X, scipy.sparse.csr_array(X):
        fit = truefit.fit(data, y)
        assert fit.solver == "dual"
        np.testing.assert_allclose(fit.predict(data), y, atol=1e-11)


@pytest.mark.parametrize("seed", range(20))
def test_ridge_on_two_rows_that_nearly_coincide(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(6, 130)), rng.normal(size=6)
    X[1] = X[0] + 3e-7 * X[1]
    expected = X.T @ np.linalg.solve(X @ X.T + 500 * np.eye(6), y)  # the condition is below 2
    slopes = truefit.fit(X, y, ridge=500.0, intercept=False).slopes
    assert np.linalg.norm(slopes - expected) < 1e-13 * np.linalg.norm(expected)
