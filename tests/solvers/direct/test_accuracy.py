"""Ten digits by every route, an honest `digits`, and indifference to units."""

import json

import numpy as np
import pytest
import scipy.sparse
from hard_problems import CONDITIONS, TWISTS, check, problem
from hypothesis import given
from hypothesis import strategies as st
from oracle import Exact, conditioned, floats

import truefit


def accumulated(X, y, weights, cuts):
    halves = truefit.Accumulator(), truefit.Accumulator()
    for number, part in enumerate(np.split(np.arange(len(y)), cuts)):
        halves[number % 2].add(X[part], y[part], None if weights is None else weights[part])
    return halves[0].merge(halves[1])


@pytest.mark.parametrize("twist", TWISTS)
@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize(("n", "p"), [(25, 3), (4001, 5)])
def test_ten_digits_in_memory_and_in_chunks(n, p, condition, twist):
    X, y, weights, intercept = problem(n, p, condition, twist)
    exact = Exact(X, y, weights, intercept)
    check(truefit.fit(X, y, weights=weights, intercept=intercept), exact)
    check(accumulated(X, y, weights, [1, n // 2, n // 2]).fit(intercept=intercept), exact)


@pytest.mark.parametrize("condition", [1, 1e2, 1e4, 1e10])
def test_wide_problems(condition):
    X, y, _, _ = problem(150, 70, condition, "plain")
    check(truefit.fit(X, y), Exact(X, y))


@pytest.mark.parametrize("condition", [1, 100, 1e8])
def test_threaded_sums(condition):
    # Copies of a small table have its exact solution, and are the worst case for rounding.
    X, y, _, _ = problem(100, 6, condition, "plain")
    fit = truefit.fit(np.repeat(X, 4000, axis=0), np.repeat(y, 4000))
    error = Exact(X, y).error(fit.slopes)
    assert error < min(1e-10, 10**-fit.digits)


@given(
    st.integers(0, 10**6),
    st.sampled_from(CONDITIONS),
    st.sampled_from(TWISTS),
    st.lists(st.integers(0, 40), max_size=8),
)
def test_any_split_into_chunks(seed, condition, twist, cuts):
    X, y, weights, intercept = problem(40, 4, condition, twist, seed)
    fit = accumulated(X, y, weights, sorted(cuts)).fit(intercept=intercept)
    check(fit, Exact(X, y, weights, intercept))


def test_well_conditioned_blocks_whose_union_is_not():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(9000, 3)) + np.repeat([0, 1e8, 3e8], 3000)[:, None] * [1, 1, 0]
    y = X @ [1, -1, 2] + rng.normal(size=9000)
    check(accumulated(X, y, None, [3000, 6000]).fit(), Exact(X, y))


@pytest.mark.parametrize("condition", [1e11, 1e12, 1e13])
def test_digits_stays_honest_past_the_promise(condition):
    X, y, _, _ = problem(60, 4, condition, "plain")
    fit = truefit.fit(X, y)
    assert 1e-5 < Exact(X, y).error(fit.slopes) * 10**fit.digits < 1


@pytest.mark.parametrize("condition", [10, 1e9])
def test_condition(condition):
    X, y, _, _ = problem(80, 5, condition, "offsets")
    centred = X - X[0] - (X - X[0]).mean(axis=0)
    assert truefit.fit(X, y).condition == pytest.approx(
        np.linalg.cond(centred / centred.std(axis=0)), rel=1e-4
    )


NIST = "Norris Pontius NoInt1 NoInt2 Filip Longley Wampler1 Wampler2 Wampler3 Wampler4 Wampler5"


@pytest.mark.parametrize("name", NIST.split())
def test_nist(reference, name):
    certified = json.loads((reference / "nist/certified.json").read_text())[name]
    exact = json.loads((reference / "nist/exact_float64.json").read_text())[name]["coef"]
    table = np.loadtxt(reference / f"nist/{name}.csv", delimiter=",", skiprows=1)
    y, X, intercept = table[:, 0], table[:, 1:], certified["intercept"]
    if X.shape[1] == 1:
        X = np.vander(X[:, 0], certified["degree"] + 1, increasing=True)[:, 1:]
    by_row = accumulated(X, y, None, np.arange(len(y))).fit(intercept=intercept)
    for fit in truefit.fit(X, y, intercept=intercept), by_row:
        np.testing.assert_allclose(fit.params, exact, rtol=1e-14)
        # Rounding Filip's powers to float64 changes the problem in its eighth digit.
        close = {
            "rtol": 1e-7 if name == "Filip" else 1e-12,
            "atol": 1e-14 * (name in ("Wampler1", "Wampler2")),
        }
        np.testing.assert_allclose(fit.se, np.array(certified["se"], float), **close)
        np.testing.assert_allclose(fit.sigma, float(certified["residual_sd"]), **close)
        np.testing.assert_allclose(fit.r2, float(certified["r_squared"]), **close)


@pytest.mark.parametrize("n", [30, 5000])
@pytest.mark.parametrize("unit", [1e-200, 1e-30, 1e30, 1e200])
def test_units_change_no_fitted_value(n, unit):
    X, y, _, _ = problem(n, 3, 100, "plain")
    plain, scale = truefit.fit(X, y), np.array([1, unit, 1 / unit])
    scaled = truefit.fit(X * scale, y)
    np.testing.assert_allclose(scaled.predict(X * scale), plain.predict(X), atol=1e-11)
    np.testing.assert_allclose(scaled.t, plain.t, rtol=1e-9)
    response = truefit.fit(X, y * unit, weights=np.full(n, 1 / unit))
    np.testing.assert_allclose(response.se, plain.se * unit, rtol=1e-9)
    assert response.sigma == pytest.approx(plain.sigma * unit**0.5, rel=1e-9)
    assert response.r2 == pytest.approx(plain.r2, rel=1e-9)


def test_values_at_the_ends_of_float64():
    x, y = np.array([-1.7, 1.7, 0.3, 1.0]), np.array([1.0, -1.5, 0.2, -1.1])
    for unit in 1e308, 1e-310:
        fit = truefit.fit(x * unit, y * unit)
        assert Exact(x * unit, y * unit).error(fit.slopes) < 1e-15


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_a_slope_that_float64_cannot_hold_is_refused(unit):
    with pytest.raises(truefit.DataError, match="outside float64's range"):
        truefit.fit(np.array([1, 2, 4]) * unit, np.array([1, 2, 3]) / unit)


@pytest.mark.parametrize("size", [1e-250, 1.0, 1e250])
def test_a_rare_value_that_the_sample_misses(size):
    rng = np.random.default_rng(2)
    X, y = (
        np.c_[rng.normal(size=6000), np.zeros(6000), rng.normal(size=6000)],
        rng.normal(size=6000),
    )
    X[1234, 1], X[4321, 2] = size, size
    check(truefit.fit(X, y), Exact(X, y))


@pytest.mark.parametrize("n", [20, 9000])
@pytest.mark.parametrize("dtype", ["i8", "u8", "M8[ns]"])
def test_timestamps_lose_nothing(n, dtype):
    rng = np.random.default_rng(3)
    ticks = 1_700_000_000_123_456_789 + np.arange(n) * 3 + rng.integers(0, 2, n)
    y = np.arange(n) + rng.normal(size=n)
    fit, exact = truefit.fit(ticks.astype(dtype), y), Exact(ticks, y)
    check(fit, exact)
    np.testing.assert_allclose(
        fit.predict(ticks.astype(dtype)), floats(exact.A * exact.beta)[:, 0], atol=1e-9
    )


@pytest.mark.parametrize("width", [1, 6])
@pytest.mark.parametrize("level", [2**50, 2**53])
def test_a_rare_integer_that_a_float_would_round(width, level):
    rng = np.random.default_rng(4)
    X = level - rng.integers(1000, 2000, (9000, width))
    X[1234, 0] = 2**53 + 1
    y = X[:, 0] - level + rng.normal(size=9000) * X[:, 0].std() / 3
    check(truefit.fit(X, y), Exact(X, y))


@pytest.mark.parametrize("seed", [2, 3, 11, 20, 28])
def test_one_far_row_at_the_limit_of_the_promise(seed):
    rng = np.random.default_rng(seed)
    X = conditioned(rng, 1001, 4, 1e4)
    X[300] *= 3e7
    y = X @ rng.normal(size=4) + rng.normal(size=1001)
    check(truefit.fit(X, y), Exact(X, y))


@pytest.mark.parametrize("width", range(1, 7))
@pytest.mark.parametrize(("order", "dtype"), [("C", "f8"), ("F", "f8"), ("C", "i8")])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_few_columns_and_a_ragged_last_tile(width, order, dtype, is_weighted):
    rng = np.random.default_rng(width)
    n = 7168 + 3 * width
    X = rng.normal(1e5, 30, (n, width)).astype(dtype, order=order)
    y, weights = X.sum(axis=1) + rng.normal(0, 30, n), rng.uniform(1, 9, n) if is_weighted else None
    fit = truefit.fit(X, y, weights=weights)
    assert fit.solution.route == "fast"
    check(fit, Exact(X, y, weights))


@pytest.mark.parametrize("spread", [0.0, 1.0, 30.0])
@pytest.mark.parametrize("unit", [1e-250, 1.0, 1e250])
def test_the_likelihood_counts_every_weight(spread, unit):
    rng = np.random.default_rng(5)
    x, y, weights = *rng.normal(size=(2, 1003)), rng.lognormal(0, spread, 1003) * unit
    weights[700] = 0.0
    sums = truefit.fit(x, y, weights=weights).solution.sums
    assert sums.nobs == 1002
    logs = np.log(weights[weights > 0]).sum()
    assert sums.log_weights == pytest.approx(logs, rel=1e-13, abs=1e-11)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_heavy_rows_that_never_occurred_change_nothing(form):
    rng = np.random.default_rng(6)
    X, y, weights = rng.normal(size=(20, 2)), rng.normal(size=20), np.full(20, 100.0)
    X[rng.random(X.shape) < 0.6] = 0.0
    accumulator = truefit.Accumulator().add(form(X[:10]), y[:10], weights[:10])
    accumulator.add(form(X[10:]), y[10:], weights[10:], frequencies=np.zeros(10))
    np.testing.assert_allclose(
        accumulator.fit().params, np.linalg.lstsq(np.c_[np.ones(10), X[:10]], y[:10])[0], atol=1e-12
    )


def test_rows_of_weight_zero_may_hold_anything_finite():
    X, y, _, _ = problem(5000, 2, 10, "plain")
    weights = (np.arange(5000) % 7 == 3) * 1.0
    X[weights == 0], y[weights == 0] = 1e300, -1e300
    check(truefit.fit(X, y, weights=weights), Exact(X[3::7], y[3::7]))


def test_a_perfect_fit_has_tiny_errors_and_no_nan():
    X = np.random.default_rng(4).normal(size=(5000, 3))
    fit = truefit.fit(X, X @ [1, 2, 3] + 4)
    assert (fit.se < 1e-15).all()
    assert fit.r2 == 1


@pytest.mark.parametrize("seed", range(20))
def test_digits_allows_for_roundings_that_pile_up(seed):
    rng = np.random.default_rng(seed)
    X = conditioned(rng, 4, 2, rng.choice([50, 500, 1e10]))
    y, copies = X @ rng.normal(size=2) + rng.normal(size=4), rng.choice([2048, 100_000])
    fit = truefit.fit(X.repeat(copies, axis=0), y.repeat(copies))
    assert Exact(X, y).error(fit.slopes) < min(1e-10, 10**-fit.digits)


@pytest.mark.filterwarnings("ignore::truefit.CollinearityWarning")
@pytest.mark.parametrize("within", [1, 1e-8])
def test_nested_categories_on_many_rows(within):
    rng = np.random.default_rng(5)
    town = rng.integers(0, 6, 6000)
    X = rng.normal(size=(6000, 2)) * [within, 1] + town[:, None] / 3
    y = X[:, 1] + rng.normal(size=6000)
    table = {"y": y, "a": X[:, 0], "b": X[:, 1], "town": town, "region": town // 3}
    fit = truefit.lm("y ~ a + b + factor(town) + factor(region)", table)
    assert fit.aliased == ["factor(region)[1]"]
    exact = Exact(np.c_[X, town[:, None] == np.arange(1, 6)], y)
    assert exact.error(fit.slopes[:-1]) < min(1e-10, 10**-fit.digits)


@pytest.mark.parametrize("dtype", ["f8", "i2"])
def test_hundreds_of_columns(dtype):
    # Residuals of opposite sign on pairs of equal rows leave the planted slopes exactly right.
    rng = np.random.default_rng(6)
    X, slopes = rng.integers(0, 999, (1250, 450)).repeat(2, axis=0), rng.integers(-9, 9, 450)
    y, weights = (
        X @ slopes + rng.integers(1, 9999, 1250).repeat(2) * np.tile([1, -1], 1250),
        rng.random(1250),
    )
    fit = truefit.fit(X.astype(dtype), y, weights=weights.repeat(2))
    assert np.linalg.norm(fit.slopes - slopes) / np.linalg.norm(slopes) < 10**-fit.digits < 1e-10
