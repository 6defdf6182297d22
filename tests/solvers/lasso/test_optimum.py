"""Single fits, against the optimality conditions in exact arithmetic."""

import json

import numpy as np
import pytest
import scipy.sparse
from exact_lasso import ExactLasso
from hard_problems import TWISTS, problem
from hypothesis import given
from hypothesis import strategies as st

import truefit


@pytest.mark.parametrize("twist", TWISTS)
@pytest.mark.parametrize("condition", [1, 1e3, 1e7, 1e10])
def test_ten_digits_at_any_condition(condition, twist):
    X, y, weights, intercept = problem(300, 7, condition, twist)
    for standardize in True, False:
        exact = ExactLasso(X, y, weights, intercept, standardize)
        for share in 0.3, 1e-3, 1e-7, 1e-13:
            options = {"weights": weights, "intercept": intercept, "standardize": standardize}
            exact.check(truefit.fit(X, y, lasso=share * exact.largest_penalty(), **options))


@given(
    seed=st.integers(0, 10**6),
    n=st.integers(3, 25),
    p=st.integers(1, 30),
    decades=st.floats(0.01, 5),
    ridge=st.sampled_from([0.0, 0.0, 1e-6, 3.0]),
    flags=st.tuples(*[st.booleans()] * 5),
)
def test_any_shape_and_form(seed, n, p, decades, ridge, flags):
    intercept, standardize, positive, is_weighted, is_sparse = flags
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) + 1) * rng.lognormal(size=p)
    y = X[:, :3].sum(axis=1) + rng.normal(size=n)
    weights, counts = (
        (rng.lognormal(size=n), rng.integers(1, 4, n)) if is_weighted else (None, None)
    )
    repeats = counts if is_weighted else 1
    rows = [None if each is None else each.repeat(repeats, 0) for each in (X, y, weights)]
    exact = ExactLasso(*rows, intercept, standardize, positive)
    fit = truefit.fit(
        scipy.sparse.csr_array(X) if is_sparse else X,
        y,
        lasso=exact.largest_penalty() * 10**-decades,
        ridge=ridge,
        intercept=intercept,
        standardize=standardize,
        positive=positive,
        weights=weights,
        frequencies=counts,
    )
    optimum = exact.check(fit, ridge)
    assert fit.intercept == pytest.approx(exact.intercept(optimum), rel=1e-8, abs=1e-9)


@pytest.mark.parametrize(("n", "p"), [(150, 70), (60, 90)])
@pytest.mark.parametrize("ridge", [0.0, 0.5])
def test_many_active_columns(n, p, ridge):
    rng = np.random.default_rng(p)
    X, y = rng.integers(-9, 10, (n, p)), rng.integers(-99, 100, n)
    ExactLasso(X, y).check(truefit.fit(X, y, lasso=0.05, ridge=ridge), ridge)


def test_glmnet_on_the_hitters(reference):
    answers = json.loads((reference / "applied/answers.json").read_text())["lasso"]
    for answer in answers["fits"]:
        fit = truefit.lm("Salary ~ .", reference / "applied/Hitters.csv", lasso=answer["penalty"])
        expected = np.array(list(answer["coef"].values()))
        np.testing.assert_allclose(fit.params, expected, rtol=1e-6)
        assert fit.lasso == answer["penalty"]


def test_powers_of_x_and_tiny_units():
    x = np.linspace(1, 100, 200)
    X = np.column_stack([x, x**2, x**3])
    y = 3 - 0.1 * x + 0.02 * x**2 + np.random.default_rng(0).normal(size=200)
    fit = truefit.fit(X, y, lasso=0.01)
    ExactLasso(X, y).check(fit)
    for unit in 1e-8, 1e-150, 1e150:
        scaled = truefit.fit(X, y * unit, lasso=0.01 * unit)
        np.testing.assert_allclose(scaled.params, fit.params * unit, rtol=1e-10)


def test_standardised_slopes_follow_the_units_and_ignore_offsets():
    X, y, _, _ = problem(100, 4, 30, "plain")
    X = np.rint(X * 1000).astype(np.int64)
    fit = truefit.fit(X, y, lasso=0.05, ridge=2.0, standardize=True)
    units = np.array([1e-200, 1, 1e200, 7])
    scaled = truefit.fit(X * units, y, lasso=0.05, ridge=2.0, standardize=True)
    np.testing.assert_allclose(scaled.slopes * units, fit.slopes, rtol=1e-10)
    shifted = truefit.fit(X + 2**60, y, lasso=0.05, ridge=2.0, standardize=True)
    np.testing.assert_allclose(shifted.slopes, fit.slopes, rtol=1e-10)


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 2, 1, 0], [2, 0, 3, 1]])
def test_of_copies_the_first_has_the_slope(order):
    rng = np.random.default_rng(1)
    a, b = rng.normal(size=(2, 500))
    y = 2 * a - b + rng.normal(size=500)
    X = np.column_stack([a, b, -a, 1.8 * b + 32])[:, order]
    firsts = sorted(min(order.index(k), order.index(k + 2)) for k in (0, 1))
    with pytest.warns(truefit.CollinearityWarning, match="many optima"):
        fit = truefit.fit(X, y, lasso=0.1, standardize=True)
    alone = truefit.fit(X[:, firsts], y, lasso=0.1, standardize=True)
    np.testing.assert_allclose(fit.slopes[firsts], alone.slopes, rtol=1e-12)
    assert fit.aliased == [f"x{j}" for j in range(4) if j not in firsts]
    assert np.count_nonzero(fit.slopes) == 2 and fit.digits > 10
    with pytest.raises(truefit.DataError, match="many optima"):
        truefit.fit(X, y, lasso=0.1, standardize=True, collinear="error")


def test_collinear_columns_with_one_optimum_need_no_warning():
    rng = np.random.default_rng(2)
    a, b = rng.integers(-50, 50, (2, 200))
    X, y = np.column_stack([a, b, a + b, 2 * a, np.full(200, 7)]), 3 * a + b + rng.normal(size=200)
    ExactLasso(X, y).check(truefit.fit(X, y, lasso=1.0))
    copies = np.column_stack([a, a, b])
    shared = truefit.fit(copies, y, lasso=1.0, ridge=1e-3)
    ExactLasso(copies, y).check(shared, 1e-3)


def test_a_correlation_that_equals_the_penalty_gives_an_exact_zero():
    X = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]]) * 0.1
    assert truefit.fit(X, X @ [50.0, 25.0], lasso=0.25).slopes[1] == 0
    assert truefit.fit(X, [3, 3, 3, 3], lasso=0.25).params.tolist() == [3, 0, 0]


def test_a_constant_column_is_not_penalised_once_standardised():
    X, y, _, _ = problem(50, 3, 30, "offsets")
    fit = truefit.fit(np.c_[np.ones(50), X], y, lasso=0.1, standardize=True, intercept=False)
    expected = truefit.fit(X, y, lasso=0.1, standardize=True).params
    np.testing.assert_allclose(fit.params, expected, rtol=1e-8)


@pytest.mark.parametrize("positive", [False, True])
def test_standardised_ridge(positive):
    X, y, weights, _ = problem(80, 6, 1e3, "weights")
    X *= [1, 10, 100, 1e3, 1e4, 1e5]
    fit = truefit.fit(X, y, weights=weights, ridge=4.0, standardize=True, positive=positive)
    ExactLasso(X, y, weights, standardize=True, positive=positive).check(fit, 4.0)


def test_float32_with_as_many_slopes_as_the_rows_allow_has_no_false_ties():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 120)).astype(np.float32), rng.normal(size=40)
    paths = [
        truefit.lasso_path(x, y, penalties=np.geomspace(1e-3, 1e-6, 300))
        for x in (X, X.astype(float))
    ]
    np.testing.assert_allclose(paths[0].params, paths[1].params, atol=1e-10)
    assert paths[0].table()["nonzero"].max() == 39


@pytest.mark.parametrize(("n", "p"), [(60, 8), (20, 150)])
def test_a_chosen_ridge_is_that_of_the_standardised_columns(n, p):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    y, X = X[:, 0] + 2 * rng.normal(size=n), X * rng.lognormal(0, 5, p)
    fit = truefit.fit(X, y, ridge="auto", standardize=True)
    expected = truefit.fit(X / X.std(axis=0), y, ridge="auto")
    assert (fit.ridge, fit.df_resid) == pytest.approx((expected.ridge, expected.df_resid), rel=1e-4)
    np.testing.assert_allclose(fit.predict(X), expected.predict(X / X.std(axis=0)), rtol=1e-4)
