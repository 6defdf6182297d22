"""The tier between the fast and the exact one, on rows in memory and on batches."""

import numpy as np
import pytest
from hard_problems import TWISTS, check, problem
from oracle import Exact, conditioned, matrix, rational

import truefit
from truefit.base.rows import Rows
from truefit.kernels.triangle import index_of
from truefit.moments import batches, factorising, rereading
from truefit.moments.summing import compensated_scaling, sum_compensated, sum_rows


@pytest.fixture
def on_few_columns(monkeypatch):
    for name in "_LEAST_SHORTCUT_WORK", "_FEW_COLUMNS":
        monkeypatch.setattr(rereading, name, 0)
    monkeypatch.setattr(rereading.RereadRows, "by_relations_in", lambda *_: None)
    for name in "_MANY_COLUMNS", "_LEAST_WORK":
        monkeypatch.setattr(batches, name, 0)


@pytest.mark.parametrize("twist", ["plain", "repeats", "outlier", "units"])
def test_the_sums_are_within_their_bound(twist):
    X, y, *_ = problem(1100, 7, 30, twist)
    rows = Rows(len(y), list("abcdefg"), [X], [y])
    moments = sum_compensated(rows, compensated_scaling(sum_rows(rows, exact=False)))
    assert not moments.scaling.shifts.any()
    A = matrix(np.c_[np.ones(len(y)), X, y] * moments.scaling.scales)
    exact, bounds = A.transpose() * A, np.sqrt(moments.noise)
    for i, j in np.ndindex(9, 9):
        summed = sum(map(rational, moments.gram[:, index_of(i, j)]))
        assert abs(summed - exact[i, j]) < rational(bounds[i] * bounds[j])


@pytest.mark.parametrize("twist", TWISTS)
@pytest.mark.parametrize("condition", [1e5, 1e7])
def test_ten_digits(on_few_columns, condition, twist):
    X, y, weights, intercept = problem(1001, 7, condition, twist)
    fit = truefit.fit(X, y, weights=weights, intercept=intercept)
    check(fit, Exact(X, y, weights, intercept))
    assert fit.solution.route == "compensated" or twist not in ("plain", "offsets", "units")


def test_a_shift_that_would_round_leaves_it_to_the_exact_tier(on_few_columns):
    X, y, *_ = problem(20_001, 3, 1e6, "plain")
    X += 1000
    X[7] = 1e-3 / 3
    check(fit := truefit.fit(X, y), Exact(X, y))
    assert fit.solution.route == "exact"


def test_an_aliased_column_is_named(on_few_columns):
    X, y, *_ = problem(1001, 7, 1e5, "plain")
    with pytest.warns(truefit.CollinearityWarning):
        fit = truefit.fit(np.c_[X, X[:, 0] - X[:, 2]], y, collinear="drop")
    assert fit.aliased == ["x7"]
    assert Exact(X, y).error(fit.slopes[:7]) < 10**-fit.digits < 1e-10


@pytest.mark.parametrize("size", [20, 500])
@pytest.mark.parametrize("twist", ["plain", "offsets", "units", "sorted", "outlier", "repeats"])
@pytest.mark.parametrize("condition", [100, 1e10])
def test_batches(on_few_columns, condition, twist, size):
    X, y, *_ = problem(1001, 7, condition, twist)
    accumulator = truefit.Accumulator()
    for start in range(0, len(y), size):
        accumulator.add(X[start : start + size], y[start : start + size])
    check(fit := accumulator.fit(), Exact(X, y))
    assert twist != "plain" or (fit.solution.route == "exact") == (condition > 100)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
def test_a_short_batch_with_a_wild_value(on_few_columns, value):
    X, y, *_ = problem(210, 7, 10, "plain")
    X[205, 3], accumulator = value, truefit.Accumulator().add(X[:200], y[:200])
    if np.isfinite(value):
        assert Exact(X, y).error(accumulator.add(X[200:], y[200:]).fit().slopes) < 1e-10
    else:
        with pytest.raises(truefit.DataError, match="'x3' is .* at row 5"):
            accumulator.add(X[200:], y[200:])


@pytest.mark.parametrize("aliased", [None, 5, 63, 64, 99])
def test_a_second_thread_changes_no_bit_of_the_factor(monkeypatch, aliased):
    X = conditioned(np.random.default_rng(0), 150, 100, 1e6)
    if aliased:
        X[:, aliased - 1] = 1e6 * X[:, 0] - 1e6 * X[:, 1] if aliased % 2 else X[:, 2]
    moments = sum_rows(Rows(150, [""] * 100, [X], [X[::-1, 0]]), exact=True)
    alone = factorising.factorise(moments, True)
    monkeypatch.setattr(factorising, "_SHARED_COLUMNS", 0)
    shared = factorising.factorise(moments, True)
    assert shared.aliased.tolist() == [aliased] * bool(aliased)
    for name in "inverse", "covariance", "relations", "relation_residuals":
        np.testing.assert_array_equal(getattr(shared, name), getattr(alone, name))
