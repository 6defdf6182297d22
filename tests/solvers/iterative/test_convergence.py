"""The iterative solver reaches the least loss or says not, and names what is undetermined."""

import warnings
from functools import partial

import dask.array as da
import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from oracle import Exact, to_float

import truefit
from truefit import CollinearityWarning, ConvergenceWarning, Iterative
from truefit.solvers.iterative import accuracy

CUBIC = "t + I(t^2) + I(t^3)"
LEAST_SQUARES = 25_151.96  # of y on factor(g) and the cubic, in exact arithmetic
lm = partial(truefit.lm, solver="iterative")  # or the largest category would be absorbed


@pytest.fixture(scope="module")
def panel():
    r = np.random.default_rng(35)
    g, t = r.integers(0, 5000, 30000), 1.7e9 + r.integers(0, 30 * 86400, 30000)
    y = r.normal(size=5000)[g] + ((t - t.mean()) / t.std()) ** 3 + r.normal(size=30000)
    z, x = r.normal(size=5000)[g], r.normal(size=30000)
    return pl.DataFrame({"y": y, "g": g, "t": t, "z": z, "x": x, "region": g // 50})


def squares(fit, *data):
    return np.sum(fit.residuals(*data) ** 2)


def as_sparse(panel):
    g, t = np.unique(panel["g"], return_inverse=True)[1], panel["t"].to_numpy()
    levels = sp.csr_array((np.ones(len(g)), (np.arange(len(g)), g)))[:, 1:]
    return sp.hstack([levels, np.c_[t, t**2, t**3]], format="csr"), panel["y"].to_numpy()


def test_powers_of_a_timestamp_beside_many_levels(panel):
    fit = lm(f"y ~ factor(g) + {CUBIC}", panel)
    assert (fit.solver, fit.converged) == ("iterative", True)
    assert squares(fit, panel) == pytest.approx(LEAST_SQUARES, abs=0.005)
    assert fit.loss * 2 * fit.nobs == pytest.approx(LEAST_SQUARES, abs=0.005)
    assert fit.digits > 6


@pytest.mark.parametrize("on_dask", [False, True])
def test_the_same_as_a_sparse_matrix(panel, on_dask):
    X, y = as_sparse(panel)
    fit = truefit.fit(da.from_array(X, (11_000, -1), asarray=False) if on_dask else X, y)
    assert fit.converged and squares(fit, X, y) == pytest.approx(LEAST_SQUARES, abs=0.005)


def test_descent_is_judged_against_the_true_least_loss(panel):
    with pytest.warns(ConvergenceWarning):
        fit = truefit.fit(*as_sparse(panel), solver=truefit.GradientDescent(epochs=300))
    assert not fit.converged


@pytest.mark.parametrize("formula", ["y ~ z + factor(g) + {}", "y ~ factor(g) + {} + z"])
def test_a_column_that_is_constant_within_levels(panel, formula, tmp_path):
    with pytest.warns(CollinearityWarning, match=r"'z' is a linear combination of .*'factor\(g\)'"):
        fit = lm(formula.format(CUBIC), panel)
    fit.save(tmp_path / "model.json")
    for each in fit, truefit.load(tmp_path / "model.json"):
        assert each.aliased == ["z"] and np.isnan(each.params[each.names.index("z")])
        assert "'z' is a linear combination" in each.summary()
        assert squares(each, panel) == pytest.approx(LEAST_SQUARES, abs=0.005)
        with pytest.warns(CollinearityWarning):
            assert np.isnan(each.predict(panel.head(3).with_columns(pl.col("z") + 0.01))).all()


@pytest.mark.parametrize("size", [50, 10])
def test_nested_categories_leave_slopes_and_new_pairs_undetermined(panel, size):
    panel = panel.with_columns(region=pl.col("g") // size)
    with pytest.warns(CollinearityWarning, match=r"(?=.*'factor\(g\)')(?=.*'factor\(region\)')"):
        fit = lm("y ~ x + factor(region) + factor(g)", panel)
    regions = [name for name in fit.names if "region" in name]
    assert set(regions) <= set(fit.aliased) and np.isnan(fit.slopes[1 : 1 + len(regions)]).all()
    assert size == 10 or fit.aliased == regions  # few are left out, and the rest then determined
    x, y = (panel.select(pl.col(v) - pl.col(v).mean().over("g"))[v].to_numpy() for v in "xy")
    assert fit.converged and np.isnan(fit.digits) == (size == 10)
    assert fit.slopes[0] == pytest.approx(x @ y / (x @ x), rel=1e-9)
    assert np.isfinite(fit.predict(panel)).all()
    with pytest.warns(CollinearityWarning):
        moved = fit.predict(panel.head(50).with_columns((pl.col("region") + 1) % 100))
    assert np.isnan(moved).all()


def test_an_empty_cell_among_many(panel):
    data = panel.with_columns(half=pl.col("x") > 0, g=pl.col("g") // 2)
    with pytest.warns(CollinearityWarning):
        fit = lm("y ~ factor(g) * half", data)
    cells = data.group_by("g", "half").agg(pl.col("y").mean())
    np.testing.assert_allclose(fit.predict(cells), cells["y"], atol=1e-8)
    lone = cells.filter(pl.len().over("g") == 1).with_columns(~pl.col("half"))
    with pytest.warns(CollinearityWarning):
        assert len(lone) and np.isnan(fit.predict(lone)).all()


def test_float32_shares_that_add_up_to_one():
    r = np.random.default_rng(0)
    shares = sp.random_array((20_000, 2500), density=0.01, format="csr", rng=r)
    X = (shares / shares.sum(axis=1)[:, None]).tocsr().astype(np.float32)
    with pytest.warns(CollinearityWarning, match="do not determine"):
        fit = truefit.fit(X, X @ r.normal(size=2500) + r.normal(size=20_000))
    assert fit.converged and np.abs(fit.slopes).max() < 30


def hard_problem(seed):
    """Levels beside some of the columns that make flat directions."""
    r, n = np.random.default_rng(seed), 120
    g, x = r.permutation(n) % 12, r.normal(size=n)
    t, z = r.choice([0, 2000, 1.7e9]) + r.integers(0, 3e6, n), r.normal(size=12)[g]
    rare = r.normal(size=n) * (r.random(n) < 0.15)
    choices = [
        np.c_[t, t**2, t**3],
        z + 10.0 ** -r.integers(2, 9) * r.normal(size=n),
        np.c_[rare, rare * (1 + 10.0 ** -r.integers(2, 7) * r.normal(size=n))],
        np.eye(12)[g][:, 1:3] * t[:, None],
        x * 10.0 ** r.integers(-100, 100),
    ]
    X = np.column_stack([np.eye(12)[g][:, 1:], *(c for c in choices if r.random() < 0.5)])
    y = z + x + ((t - t.mean()) / t.std()) ** 3 + r.normal(size=n)
    options = {"intercept": r.random() < 0.8, "ridge": 10.0 ** r.integers(-6, 2) * (seed % 3 == 0)}
    return X, y, options | {"weights": r.lognormal(size=n) if seed % 2 else np.ones(n)}


@pytest.mark.parametrize("seed", range(40))
def test_converged_means_the_least_loss_and_digits_is_honest(seed, monkeypatch):
    monkeypatch.setattr(accuracy, "_CHECKED_COLUMNS", 0)
    X, y, options = hard_problem(seed)
    fit, exact = (
        truefit.fit(sp.csr_array(X), y, solver="iterative", **options),
        Exact(X, y, **options),
    )
    slopes = exact.params[int(options["intercept"]) :]
    least = to_float(exact.rss) + options["ridge"] * slopes @ slopes
    reached = options["weights"] @ fit.residuals(X, y) ** 2 + fit.ridge * fit.slopes @ fit.slopes
    assert fit.converged and reached == pytest.approx(least, rel=1e-7)
    assert min(exact.error(fit.slopes), 1) <= 10**-fit.digits


def flat_pair(width):
    r = np.random.default_rng(1)
    X = sp.random_array((3 * width, width - 2), density=10 / width, format="csr", rng=r)
    rare, gap = r.normal(size=(2, 3 * width)) * (r.random(3 * width) < 0.1)
    y = gap + 0.1 * r.normal(size=3 * width)
    pair, plain = (sp.hstack([X, np.c_[rare, v]], "csr") for v in (rare + 1e-7 * gap, gap))
    return pair, y, truefit.fit(plain, y, solver="iterative").loss


def test_a_small_gradient_is_not_taken_for_the_least_loss():
    X, y, least = flat_pair(600)
    assert truefit.fit(X, y, solver="iterative").loss == pytest.approx(least, rel=1e-6)
    with pytest.warns(ConvergenceWarning, match="loss may not be the least"):
        assert not truefit.fit(X, y, solver=Iterative(tol=1e-4, max_iterations=20)).converged


def test_auto_turns_to_an_exact_solver_where_iterations_fail():
    r = np.random.default_rng(2)
    X = sp.random_array((1500, 3000), density=0.01, format="csr", rng=r) * np.logspace(-9, 9, 3000)
    y = r.normal(size=1500)
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        fit = truefit.fit(X[:, ::-1].tocsr(), y)
    assert fit.solver == "dual" and [each.category for each in given] == [CollinearityWarning]
    np.testing.assert_allclose(fit.predict(X[:, ::-1].tocsr()), y, atol=1e-6)


def test_settings_compare_by_value():
    assert (
        Iterative(start=[1, 2]) == Iterative(start=np.array([1.0, 2.0])) != Iterative(start=[1, 3])
    )


def test_a_rare_flag_that_is_constant_within_levels(panel):
    with pytest.warns(CollinearityWarning, match="is a linear combination of"):
        fit = lm("y ~ rare + factor(g)", panel.with_columns(rare=pl.col("g") % 20 == 0))
    assert fit.aliased == ["rare[True]"]


@pytest.mark.filterwarnings("ignore::truefit.CollinearityWarning")
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("column", "step"), [("single", 0.01), ("year", 1), ("stamp", 1), ("zero", 1e-3)]
)
def test_a_small_step_off_a_relation_has_no_prediction(panel, weights, column, step):
    data = panel.with_columns(
        single=(50 + 10 * pl.col("z")).cast(pl.Float32),
        year=pl.lit(2020, pl.Float32),
        stamp=1.7e9 + (1e7 * pl.col("z")).round(),
        zero=0.0,
        w=(2 * pl.col("x").reverse()).exp(),
    )
    fit = lm("y ~ x + single + year + stamp + zero + factor(g)", data, weights=weights)
    assert np.isfinite(fit.predict(data.with_columns(pl.col("x") + 100))).all()
    assert np.isnan(fit.predict(data.with_columns(pl.col(column) + step))).all()


@pytest.mark.filterwarnings("ignore::truefit.CollinearityWarning")
def test_new_pairs_have_a_prediction_only_within_a_connected_set():
    r = np.random.default_rng(3)
    worker = np.arange(24_000) % 6000
    firm = r.integers(0, 300, 24_000) + 300 * (worker % 2)
    data = pl.DataFrame({"y": r.normal(size=24_000), "worker": worker, "firm": firm})
    fit = lm("y ~ factor(worker) + factor(firm)", data)
    assert np.isfinite(fit.predict({"worker": worker, "firm": np.roll(firm, 2)})).all()
    assert np.isnan(fit.predict({"worker": worker, "firm": np.roll(firm, 1)})).all()


def test_every_cell_beside_an_intercept_loses_only_the_last(panel):
    with pytest.warns(CollinearityWarning):
        fit = lm("y ~ factor(g):factor(k)", panel.with_columns(k=pl.col("g") % 2))
    assert np.isfinite(fit.params).sum() == panel["g"].n_unique()
