"""The promises about digits, for rows on a device, against exact arithmetic."""

import json
import math

import numpy as np
import pytest
from flint import fmpq, fmpq_mat
from oracle import Exact, conditioned, floats, matrix, rational, to_float
from solvers.direct.test_accuracy import NIST, TWISTS, problem

import truefit
from truefit.backends.device.inputs import Inputs
from truefit.backends.device.summing import sum_rows
from truefit.base.rows import Rows


def check(fit, exact):
    error = exact.error(fit.slopes)
    assert error < 1e-10
    assert 0 <= -math.log10(max(error, 1e-16)) - fit.digits < 5.5
    np.testing.assert_allclose(fit.se, exact.se, rtol=1e-8)


def summary(put, X, y, weights, exact):
    X = put(X)
    inputs = Inputs(X)
    given = {"X": X, "y": put(y), "weights": put(weights)}
    x, y, weights = (inputs.readable(array, label) for label, array in given.items())
    rows = Rows(len(x), [f"x{j}" for j in range(x.shape[1])], [x], [y], weights=weights)
    return sum_rows(inputs.rows(rows), exact=exact)


def errors_over_noise(moments, X, y, weights, copies):
    """Each entry's error in the moments of copies of these rows, as a share of its bound."""
    scales = [fmpq(2) ** -int(exponent) for exponent in moments.scaling.exponents]
    shifts = [rational(shift) for shift in moments.scaling.shifts]
    rows = [
        [value * scale - shift for value, scale, shift in zip(row, scales, shifts, strict=True)]
        for row in matrix([[1, *row, last] for row, last in zip(X, y, strict=True)]).tolist()
    ]
    unit = copies * fmpq(2) ** -moments.weight_exponent
    weights = np.ones(len(y)) if weights is None else weights
    weighted = [[rational(w) * unit * v for v in row] for w, row in zip(weights, rows, strict=True)]
    exact = fmpq_mat(weighted).transpose() * fmpq_mat(rows)
    return [
        abs(to_float(sum(map(rational, moments.gram[:, at])) - exact[int(i), int(j)]))
        / math.sqrt(moments.noise[i] * moments.noise[j])
        for at, (i, j) in enumerate(zip(*np.tril_indices(moments.width), strict=True))
    ]


@pytest.mark.parametrize("twist", TWISTS)
@pytest.mark.parametrize("condition", [30, 1e10])
def test_ten_digits_at_once_and_in_batches(put, small_blocks, condition, twist):
    X, y, weights, intercept = problem(1801, 4, condition, twist)
    exact, halves = Exact(X, y, weights, intercept), truefit.Accumulator()
    check(truefit.fit(put(X), put(y), weights=put(weights), intercept=intercept), exact)
    for part in np.split(np.arange(len(y)), [1, 1, 1750]):
        halves.add(put(X[part]), put(y[part]), None if weights is None else put(weights[part]))
    check(halves.fit(intercept=intercept), exact)


@pytest.mark.parametrize("condition", [1, 1e10])
def test_wide_problems(put, condition):
    X, y, _, _ = problem(90, 40, condition, "plain")
    check(truefit.fit(put(X), put(y)), Exact(X, y))


@pytest.mark.parametrize("name", NIST.split())
def test_nist(put, reference, name):
    certified = json.loads((reference / "nist/certified.json").read_text())[name]
    exact = json.loads((reference / "nist/exact_float64.json").read_text())[name]["coef"]
    table = np.loadtxt(reference / f"nist/{name}.csv", delimiter=",", skiprows=1)
    y, X = table[:, 0], table[:, 1:]
    if X.shape[1] == 1:
        X = np.vander(X[:, 0], certified["degree"] + 1, increasing=True)[:, 1:]
    fit = truefit.fit(put(X), put(y), intercept=certified["intercept"])
    np.testing.assert_allclose(fit.params, exact, rtol=1e-14)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("p", "copies"), [(2, 1024), (2, 40_000), (20, 512)])
def test_noise_covers_roundings_that_pile_up(put, p, copies, is_weighted, exact):
    rng = np.random.default_rng([p, copies])
    X, y = rng.normal(size=(4, p)), rng.normal(size=4)
    weights = rng.lognormal(0, 2, 4) if is_weighted else None
    repeated = [None if array is None else array.repeat(copies, 0) for array in (X, y, weights)]
    moments = summary(put, *repeated, exact)
    assert moments.is_exact == exact
    assert max(errors_over_noise(moments, X, y, weights, copies)) < 1


@pytest.mark.parametrize("seed", range(8))
def test_digits_is_honest_on_repeated_rows(put, seed):
    rng = np.random.default_rng(seed)
    X = conditioned(rng, 4, 2, [5, 50, 500, 1e10][seed % 4])
    y, copies = X @ rng.normal(size=2) + rng.normal(size=4), [2048, 50_000][seed // 4]
    fit = truefit.fit(put(X.repeat(copies, axis=0)), put(y.repeat(copies)))
    assert Exact(X, y).error(fit.slopes) < min(1e-10, 10**-fit.digits)


@pytest.mark.parametrize("condition", [1e11, 1e13])
@pytest.mark.parametrize("twist", ["plain", "weights", "no-intercept"])
def test_digits_stays_honest_past_the_promise(put, condition, twist):
    X, y, weights, intercept = problem(60, 4, condition, twist)
    fit = truefit.fit(put(X), put(y), weights=put(weights), intercept=intercept)
    assert Exact(X, y, weights, intercept).error(fit.slopes) < 10**-fit.digits


def test_ordinary_data_needs_only_the_fast_tier(put):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(20_000, 8)) + 1e6, np.arange(20_000) == 7]
    y = X @ rng.normal(size=9) + rng.normal(size=20_000)
    for fit in truefit.fit(put(X), put(y)), truefit.Accumulator().add(put(X), put(y)).fit():
        assert not fit.solution.factor.moments.is_exact


@pytest.mark.parametrize("n", [30, 3000])
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units(device, put, n, unit):
    X, y, _, _ = problem(n, 3, 10, "plain")
    X, weights = X * [1, unit, 1 / unit], np.linspace(1, 2, n) * unit
    fit, exact = truefit.fit(put(X), put(y), weights=put(weights)), Exact(X, y, weights)
    check(fit, exact)
    fitted = floats(exact.A * exact.beta)[:, 0]
    np.testing.assert_allclose(device.fetch(fit.predict(put(X))), fitted, atol=1e-11)


def test_values_at_the_ends_of_float64(put):
    x, y = np.array([-1.7, 1.7, 0.3, 1.0]), np.array([1.0, -1.5, 0.2, -1.1])
    for unit in 1e308, 1e-310:
        fit = truefit.fit(put(x * unit), put(y * unit))
        assert Exact(x * unit, y * unit).error(fit.slopes) < 1e-15


@pytest.mark.parametrize("size", [1e-250, 1e20, 1e250])
@pytest.mark.parametrize("others", [0, 1])
def test_a_rare_value_that_the_sample_misses(put, size, others):
    rng = np.random.default_rng(2)
    X, y = rng.normal(size=(4000, 2)) * [1, others], rng.normal(size=4000)
    X[1234, 1] = size
    check(truefit.fit(put(X), put(y)), Exact(X, y))


@pytest.mark.parametrize("n", [20, 7000])
@pytest.mark.parametrize(
    ("dtype", "epoch"), [("i8", 17 * 10**17 + 1), ("i8", -(2**63)), ("u8", 2**64 - 30_000)]
)
def test_timestamps_lose_nothing(device, put, n, dtype, epoch):
    rng = np.random.default_rng(3)
    ticks = np.array(epoch, dtype) + (np.arange(n) * 3 + rng.integers(0, 2, n)).astype(dtype)
    y = np.arange(n) + rng.normal(size=n)
    fit, exact = truefit.fit(put(ticks), put(y)), Exact(ticks, y)
    check(fit, exact)
    fitted = floats(exact.A * exact.beta)[:, 0]
    np.testing.assert_allclose(device.fetch(fit.predict(put(ticks))), fitted, atol=1e-9)


@pytest.mark.parametrize("dtype", ["f4", "i1", "u2", "i4", "i8", "?"])
@pytest.mark.parametrize("n", [40, 4000])
def test_arithmetic_is_float64_whatever_the_dtype(put, dtype, n):
    rng = np.random.default_rng(4)
    X = (rng.uniform(0, 100, (n, 2)) * rng.integers(0, 2, (n, 2))).astype(dtype)
    y = (X @ [0.3, -0.7] + rng.normal(size=n)).astype("f4")
    weights = rng.random(n).astype("f4")
    exact = Exact(X.astype(float), y.astype(float), weights.astype(float))
    check(truefit.fit(put(X), put(y), weights=put(weights)), exact)


@pytest.mark.parametrize("condition", [1, 1e9])
def test_weights_with_frequencies(put, small_blocks, condition):
    X, y, weights, _ = problem(2500, 3, condition, "weights")
    counts = np.arange(2500) % 3
    weights[0], X[counts * weights == 0], X[0] = 1e308, 1e300, -1e300
    fit = truefit.fit(put(X), put(y), weights=put(weights), frequencies=put(counts))
    repeated = [array.repeat(counts, axis=0) for array in (X, y, weights)]
    check(fit, Exact(*repeated))
    on_cpu = truefit.fit(*repeated[:2], weights=repeated[2])
    assert (fit.nobs, fit.loglik) == (on_cpu.nobs, pytest.approx(on_cpu.loglik, rel=1e-10))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_aliasing_is_judged_in_the_arrays_own_dtype(put, dtype):
    X = np.random.default_rng(5).normal(size=(3000, 5)).astype(dtype)
    X[:, 2], X[:, 3] = X[:, 0] / 3 + X[:, 1], 0.1
    with pytest.warns(truefit.CollinearityWarning):
        fit = truefit.fit(put(X[:, :4]), put(X[:, 4]), collinear="drop")
    assert fit.aliased == ["x2", "x3"]
    assert Exact(X[:, :2].astype(float), X[:, 4].astype(float)).error(fit.slopes[:2]) < 1e-10


def test_predictions_whose_terms_cancel(device, put, small_blocks):
    X, y, _, _ = problem(700, 4, 1e10, "offsets")
    fit, exact = truefit.fit(X, y - 1e7), Exact(X, y - 1e7)
    assert fit.solution.line.cancels
    fitted = floats(exact.A * exact.beta)[:, 0]
    np.testing.assert_allclose(device.fetch(fit.predict(put(X))), fitted, rtol=0, atol=1e-10)
