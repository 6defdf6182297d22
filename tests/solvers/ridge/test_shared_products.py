"""Ridge by shared products, against exact arithmetic."""

import math
import pickle

import numpy as np
import polars as pl
import pytest
import scipy.sparse
from hard_problems import TWISTS, problem
from oracle import Exact, conditioned

import truefit
from truefit.api.ridges import as_fits, read_rows
from truefit.moments.precision import TooCoarse
from truefit.solvers.ridge.dual import Dual
from truefit.solvers.ridge.float32 import Float32Primal
from truefit.solvers.ridge.primal import Primal
from truefit.solvers.ridge.problem import Problem
from truefit.sources.memory import Arrays

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 12)) * RNG.uniform(0.1, 9, 12) + 5
Y = X @ RNG.normal(size=(12, 250)) + RNG.normal(size=(300, 250))
WEIGHTS = RNG.uniform(1, 9, 300) * (RNG.random(300) < 0.9)


def system_of(kind, X, Y, weights=None, intercept=True):
    design, rows = read_rows(Arrays(X, Y, intercept, weights))
    return design, kind(Problem(rows, intercept))


def check(fit, exact):
    assert exact.error(fit.slopes) <= 10**-fit.digits <= 1.01e-10


@pytest.mark.parametrize("twist", [each for each in TWISTS if each != "units"])
@pytest.mark.parametrize(
    ("kind", "count", "width", "second_ridge"),
    [
        (Primal, 90, 5, 1),
        (Primal, 90, 5, 3),
        (Dual, 7, 9, 1),
        (Dual, 7, 9, 3),
        (Float32Primal, 90, 5, 1),
    ],
)
def test_ten_honest_digits_or_none(kind, count, width, second_ridge, twist):
    solved = 0
    for condition, share in (1, 1), (30, 1e-4), (300, 1e-7), (1e5, 1e-3), (1e5, 1e-11):
        x, y, weights, intercept = problem(90, width, condition, twist)
        x, y, weights = x[:count], y[:count], None if weights is None else weights[:count]
        if kind is Float32Primal:
            x = (x - x[0] * (twist == "offsets") + 9).astype("f4")
        ridges = (
            share * count * (x.var(axis=0, dtype=float).mean() or 1) * np.array([1, second_ridge])
        )
        try:
            design, system = system_of(kind, x, np.c_[y, y], weights, intercept)
            fit = as_fits(design, ["a", "b"], system.solve(ridges))[1]
        except TooCoarse:
            continue
        exact, solved = Exact(x, y, weights, intercept, ridges[1]), solved + 1
        check(fit, exact)
        sums = fit.solution.sums
        assert sums.in_user_units(sums.residual) == pytest.approx(
            float(exact.rss), abs=2e-8 * sums.in_user_units(sums.residual + sums.penalty)
        )
    assert solved >= (1 if twist == "no-signal" else 2)


@pytest.mark.parametrize(("kind", "count"), [(Primal, 60), (Dual, 9)])
def test_refinement_reaches_ten_digits(kind, count):
    x = conditioned(np.random.default_rng(1), 60, 9, 300)[:count]
    y = x @ np.arange(9.0) + 1e-3 * np.cos(np.arange(count))
    design, system = system_of(kind, x, y)
    found = system.solve(np.array([1e-7]))
    assert not found.is_precise
    check(as_fits(design, ["y"], found)[0], Exact(x, y, ridge=1e-7))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("kind", "count", "tried"), [(Primal, 30, 6), (Dual, 9, 6), (Dual, 9, 9)])
def test_leaving_out_is_refitting(kind, count, tried, store, intercept):
    x = X[:count] * (np.random.default_rng(0).random((count, 12)) < np.linspace(2, 0, 12))
    y, weights, ridges = Y[:count, :3], WEIGHTS[:count] + 1, np.logspace(-1, 3, tried)
    system = system_of(kind, store(x), y, weights, intercept)[1]
    found = system.leave_one_out(system.problem.ridges(ridges), "rows")
    design = np.c_[np.full(count, intercept), x]
    for row, (which, ridge) in zip(range(count), [*enumerate(ridges)] * 5, strict=False):
        weighted = design.T * weights * (np.arange(count) != row)
        penalty = np.diag([not intercept, *[ridge] * 12])
        expected = y[row] - design[row] @ np.linalg.solve(weighted @ design + penalty, weighted @ y)
        np.testing.assert_allclose(found.residuals[row, :, which], expected, rtol=1e-7)


def test_ridges_that_are_passed_over_are_not_the_best():
    passed_over = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        x = rng.standard_t(rng.choice([2, 30]), (60, rng.integers(2, 40)))
        y = x @ rng.normal(size=(len(x.T), 4)) * rng.lognormal(-1, 2) + rng.standard_t(3, (60, 4))
        system = system_of(Primal, x, y, rng.lognormal(0, seed % 2, 60))[1]
        ridges = rng.lognormal(rng.normal(1, 2), rng.choice([0.05, 3]), 9)
        quick, whole = (
            system.leave_one_out(ridges, detail).squares.sum(axis=0)
            for detail in ("best", "responses")
        )
        assert (quick.argmin(), quick.min()) == (whole.argmin(), whole.min())
        passed_over += np.isinf(quick).sum()
    assert passed_over > 30


@pytest.mark.parametrize("intercept", [True, False])
def test_fit_many_gives_whole_fits(intercept, tmp_path):
    x = np.c_[X, np.zeros(300)]
    options = {"weights": WEIGHTS * 1e6, "frequencies": np.arange(300) % 3, "ridge": 5e7}
    frame = pl.DataFrame(x, schema=list("abcdefghijklm"))
    fits = truefit.fit_many(frame, Y, intercept=intercept, **options)
    for which in 0, 249:
        fit, alone = fits[which], truefit.fit(frame, Y[:, which], intercept=intercept, **options)
        fit.save(tmp_path / "model.json")
        for each in fit, truefit.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit)):
            assert (each.names, each.aliased, each.nobs) == (alone.names, ["m"], alone.nobs)
            for name in ["params", "r2", "sigma", "df_resid", "aic", "loss", "condition"]:
                np.testing.assert_allclose(getattr(each, name), getattr(alone, name), rtol=1e-9)
            np.testing.assert_allclose(each.predict(frame), alone.predict(frame), atol=1e-10)
        assert "ridge" in str(fit.summary()).lower()


def test_rows_can_be_added_to_shared_fits():
    fits = truefit.fit_many(X[:250] + 1e7, Y[:250, :200], ridge=2.0)
    assert fits[0].solution.factor.moments.gram[1].max() == 0  # so they were summed in float64
    more = truefit.Accumulator.resume(*fits).add(X[250:] + 1e7, Y[250:, :200]).fit_many(ridge=2.0)
    check(more[-1], Exact(X + 1e7, Y[:, 199], ridge=2.0))


@pytest.mark.parametrize(
    "column",
    [
        1_700_000_000_000_000_000 + np.arange(300) ** 2,
        X[:, 0] * 1e-170,
        X[:, 0] * 1e170,
        X[:, 1] + 1e-7 * X[:, 0],
    ],
    ids=["timestamp", "tiny", "huge", "collinear"],
)
def test_hard_columns_go_to_the_direct_solver(column):
    fits = truefit.fit_many({"a": column, "b": X[:, 1]}, Y, ridge=1e-12)
    exact = Exact(np.array([column.tolist(), X[:, 1].tolist()], object).T, Y[:, -1], ridge=1e-12)
    assert exact.error(fits[-1].slopes) < 1e-10


@pytest.mark.parametrize("count", [300, 20])
@pytest.mark.parametrize(("where", "message"), [(0, "x3.*row 7"), (1, "y3.*row 7"), (2, "row 7")])
def test_bad_values_are_named(where, message, count):
    arrays = [np.tile(X, 10)[:count], Y[:count].copy(), np.ones((count, 4))]
    arrays[where][7, 3] = math.nan
    with pytest.raises(truefit.DataError, match=message):
        truefit.fit_many(*arrays[:2], weights=arrays[2][:, 3], ridge=1.0)


def test_a_constant_column_under_a_ridge():
    x = np.c_[X[:, :2], np.ones(300)]
    assert truefit.fit(x, Y[:, 0], ridge=1.0).slopes[2] == 0  # and warnings are errors
    with pytest.raises(truefit.DataError, match="x2"):
        truefit.fit(x, Y[:, 0], ridge=1.0, collinear="error")
    with pytest.warns(truefit.CollinearityWarning, match="x2"):
        assert np.isnan(truefit.fit(x, Y[:, 0], ridge=1.0, collinear="drop").slopes[2])


def test_a_ridge_names_a_column_that_varies_only_within_its_roundings():
    seconds = (1.7e9 + np.arange(300)).astype("f4")
    with pytest.warns(truefit.CollinearityWarning, match="'time' is constant"):
        truefit.fit({"time": seconds, "x": X[:, 0]}, Y[:, 0], ridge=1.0)


@pytest.mark.parametrize("offset", [0, 1e4])
def test_a_ridge_on_short_data_takes_float32_values_as_given(offset):
    x = (X[:8, :2] @ Y[:2, :12] / 1e4 + offset).astype("f4")
    fit = truefit.fit(x, Y[:8, 0], ridge=1e-6, solver="dual")
    assert Exact(x, Y[:8, 0], ridge=1e-6).error(fit.slopes) <= min(10**-fit.digits, 1e-10)


@pytest.mark.parametrize("offset", [0, 1e7])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", [Primal, Dual])
def test_repeats_under_a_small_ridge_keep_ten_digits(kind, intercept, offset):
    x = X[[0, 1, 2, 3, 4, 5, 0, 1]] if kind is Dual else np.c_[X[:, :3], X[:, 0] + X[:, 1]]
    x, y = x + offset * intercept, Y[: len(x), 0] + 50 * np.cos(np.arange(len(x)))
    design, system = system_of(kind, x, y, None, intercept)
    (fit,) = as_fits(design, ["y"], system.solve(np.array([1e-4])))
    check(fit, Exact(x, y, None, intercept, 1e-4))
