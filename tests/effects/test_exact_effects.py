"""Absorbed fits against the exact fit with dummies, and against fixest's answers."""

import json

import numpy as np
import pytest
from exact_effects import SHAPES, exact_fit, panel
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracle import to_float

import truefit
from truefit.base import threads
from truefit.solvers.effects import gradients, rank


def absorbed(table, factors, **options):
    return truefit.lm(f"y ~ x + z | {' + '.join(factors)}", table, **options)


def check_slopes(fit, exact):
    error = exact.error(fit.params)
    assert error < 1e-10
    assert 10 <= fit.digits <= -np.log10(max(error, 1e-17))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "counts", [{}, {"weights": "w"}, {"frequencies": "f"}, {"weights": "w", "frequencies": "f"}]
)
def test_every_statistic_is_that_of_the_fit_with_dummies(shape, counts):
    table, factors = panel(shape, n=60)
    (exact, rows), fit = exact_fit(table, factors, **counts), absorbed(table, factors, **counts)
    check_slopes(fit, exact)
    assert fit.names == ["x", "z"]
    assert (fit.nobs, fit.df_resid, fit.rank) == (exact.n, exact.df, exact.rank + 2)
    assert_allclose([fit.r2, fit.r2_within], [exact.r2, exact.r2_within], 1e-11)
    assert_allclose(fit.adj_r2, 1 - (1 - exact.r2) * (exact.n - 1) / exact.df, 1e-11)
    assert_allclose(fit.se, exact.se(), 1e-9)
    residuals = fit.residuals(table)
    assert_allclose(residuals[rows], exact.residuals, 0, 1e-10)
    assert np.isnan(np.delete(residuals, rows)).all()
    for cov in ("HC0", "HC1", "HC2", "HC3")[: 4 if shape == "one" else 2]:
        assert_allclose(absorbed(table, factors, cov=cov, **counts).se, exact.se(cov), 1e-9)
    for ways in ["a"], ["g"], [factors[-1], "g"]:
        wanted = exact.clustered_se([table[name][rows] for name in ways])
        assert_allclose(absorbed(table, factors, cluster=ways, **counts).se, wanted, 1e-8)


@settings(max_examples=40)
@given(
    st.sampled_from(SHAPES),
    st.integers(0, 10**6),
    st.sampled_from([1, 1e3, 1e7, 1e11]),
    st.lists(st.sampled_from([-140, -7, 0, 12, 140]), min_size=3, max_size=3),
    st.sampled_from([None, 1, 8]),
)
def test_units_large_effects_and_uneven_weights_cost_no_digits(
    shape, seed, effects, powers, uneven
):
    table, factors = panel(shape, seed, effects=effects)
    for name, power in zip("xzy", powers, strict=True):
        table[name] = table[name] * 10.0**power
    table["w"] = table["w"] ** (uneven or 0) * 10.0 ** powers[0]
    options = {"weights": "w"} if uneven else {}
    exact, fit = exact_fit(table, factors, **options)[0], absorbed(table, factors, **options)
    check_slopes(fit, exact)
    assert fit.df_resid == exact.df
    assert_allclose(fit.se, exact.se(), 1e-8)
    assert_allclose(absorbed(table, factors, cov="HC1", **options).se, exact.se("HC1"), 1e-8)


@pytest.mark.parametrize("shape", ["one", "chained", "cohorts"])
@pytest.mark.parametrize("gap", [1e-3, 1e-6, 1e-9])
def test_columns_that_are_nearly_collinear_within_levels_keep_ten_digits(shape, gap):
    table, factors = panel(shape)
    table["z"] = table["x"] + gap * table["z"] + table["a"]
    (exact, rows), fit = exact_fit(table, factors), absorbed(table, factors, cluster="g")
    check_slopes(fit, exact)
    assert_allclose(fit.se, exact.clustered_se([table["g"][rows]]), 1e-8)


@pytest.mark.parametrize("noise", [1e-5, 1e-9])
def test_a_close_fit_keeps_its_standard_errors(noise):
    table, factors = panel("chained")
    table["y"] = table["x"] + table["a"] + noise * table["y"]
    exact = exact_fit(table, factors)[0]
    for cov in "classical", "HC1":
        assert_allclose(absorbed(table, factors, cov=cov).se, exact.se(cov), 1e-8)


def test_timestamps_lose_nothing():
    table, factors = panel("unbalanced")
    table["x"] = 1_700_000_000 * 10**9 + table["a"] * 10**9 + (table["x"] * 100).astype(np.int64)
    exact, fit = exact_fit(table, factors)[0], absorbed(table, factors)
    check_slopes(fit, exact)
    assert_allclose(fit.se, exact.se(), 1e-9)


@pytest.mark.parametrize(("name", "scale"), [("y", 1e12), ("x", 1e-7)])
def test_a_long_chain_of_firms_is_solved_in_any_units(name, scale):
    rng, worker = np.random.default_rng(0), np.arange(1200) // 4
    firm = worker + np.arange(1200) % 2
    x = rng.normal(size=1200) + np.cumsum(rng.normal(size=301))[firm]
    table = {"a": worker, "b": firm, "x": x, "y": x + firm + rng.normal(size=1200)}
    table[name] = table[name] * scale
    fit, dummies = (truefit.lm(f"y ~ x {x}", table) for x in ("| a + b", "+ factor(a) + factor(b)"))
    assert fit.df_resid == dummies.df_resid == 599
    assert_allclose([*fit.params, *fit.se], [dummies.params[1], dummies.se[1]], 1e-10)
    assert_allclose(fit.predict(table), dummies.predict(table), 0, 1e-10 * table["y"].std())


def test_leverages_and_intervals_with_one_factor_are_those_with_dummies():
    table, _ = panel("one")
    exact, rows = exact_fit(table, ["a"], "w")
    table = {name: column[rows] for name, column in table.items()}
    fit, dummies = (
        truefit.lm(f"y ~ x + z {x}", table, weights="w") for x in ("| a", "+ factor(a)")
    )
    assert_allclose(fit.diagnostics(table)["leverage"], [*map(to_float, exact.leverages)], 1e-10)
    assert_allclose(fit.diagnostics(table).to_numpy(), dummies.diagnostics(table).to_numpy(), 1e-8)
    for kind in "confidence", "prediction":
        assert_allclose(fit.predict_interval(table, kind), dummies.predict_interval(table, kind))
    assert_allclose([fit.aic, fit.bic, fit.sigma], [dummies.aic, dummies.bic, dummies.sigma])


def test_an_estimate_that_rests_on_a_row_of_leverage_one_has_no_hc3_error():
    table, _ = panel("one")
    table["z"] = 1.0 * (np.arange(90) == np.flatnonzero(table["a"] == 1)[0])
    with_dummies = truefit.lm("y ~ x + z + factor(a)", table, cov="HC3").se[1:3]
    assert np.isnan(with_dummies[1])
    assert_allclose(absorbed(table, ["a"], cov="HC3").se, with_dummies, 1e-9)


@pytest.mark.parametrize("shape", ["three", "cohorts", "four"])
def test_past_its_limit_the_rank_is_a_bound_that_the_summary_owns_to(shape, monkeypatch):
    monkeypatch.setattr(rank, "_by_elimination", lambda *_: None)
    table, factors = panel(shape)
    exact, fit = exact_fit(table, factors)[0], absorbed(table, factors)
    check_slopes(fit, exact)
    assert exact.df - 3 <= fit.df_resid <= exact.df
    assert "rank at most" in str(fit.summary())


def test_the_rank_of_workers_firms_and_years_is_exact_at_any_size():
    """Firms come in pairs, and one worker of each pair's two moves between them."""
    worker, year = np.divmod(np.arange(24_000), 4)
    firm = worker // 2 * 2 + ((worker % 2 == 0) & (year > 1))
    x, y = np.random.default_rng(0).normal(size=(2, 24_000))
    table = {"x": x, "y": y, "worker": worker, "firm": firm, "year": year}
    fit = truefit.lm("y ~ x | worker + firm + year", table)
    assert fit.df_resid == 24_000 - 1 - (6000 + 3000 + 3)
    assert "at most" not in str(fit.summary())


@pytest.mark.parametrize("width", [1, 3, 4, 7, 8, 17])
def test_any_number_of_columns_is_demeaned_on_any_number_of_threads(width, monkeypatch, tmp_path):
    monkeypatch.setattr(threads, "_LEAST_SHARED_WORK", 1)
    monkeypatch.setattr(threads, "_HEAD_START", 0)
    monkeypatch.setattr(threads, "thread_count", lambda: 1 if threads.is_alone() else 4)
    rng = np.random.default_rng(width)
    a, b, X = rng.integers(0, 30, 1003), rng.integers(0, 9, 1003), rng.normal(size=(width, 1003))
    table = {f"x{j}": x for j, x in enumerate(X)} | {"a": a, "b": b, "y": rng.normal(size=1003)}
    design = np.column_stack([*X, np.eye(30)[a], np.eye(9)[b]])
    wanted = np.linalg.lstsq(design, table["y"])[0]
    truefit.lm("y ~ . | a + b", table).save(tmp_path / "fit.json")
    fit = truefit.load(tmp_path / "fit.json")
    assert_allclose(fit.params, wanted[:width], 0, 1e-12)
    assert_allclose(fit.predict(table), design @ wanted, 0, 1e-11)


@pytest.mark.parametrize("which", range(4))
def test_fixest_agrees_to_eight_digits(reference, which):
    folder = reference / "applied"
    answer = json.loads((folder / "answers.json").read_text())["effects"][which]
    data = folder / f"{answer['data']}.csv"

    def fitted(**options):
        return truefit.lm(answer["formula"], data, weights=answer["weights"], **options)

    def check(values, wanted):
        assert_allclose(values, [wanted[name] for name in fit.names], 1e-8)

    fit = fitted()
    assert fit.nobs == answer["nobs"]
    check(fit.params, answer["coef"])
    check(fit.se, answer["se"])
    check(fitted(cov="HC1").se, answer["se_hc1"])
    assert_allclose([fit.r2, fit.r2_within], [answer["r2"], answer["r2_within"]], 1e-8)
    assert_allclose(fit.predict(data)[:5], answer["fitted_head"], 1e-8)
    for clustered in answer["cluster"]:
        own = fitted(cluster=clustered["by"])
        check(own.se, clustered["se"])
        assert_allclose(own.p, [clustered["p"][name] for name in fit.names], 1e-6)


def test_one_worker_at_thousands_of_firms_that_are_thinly_linked(monkeypatch):
    monkeypatch.setattr(gradients, "_MOST_STEPS", 20)  # with the warning as an error
    firm = np.arange(1, 8000)
    links = np.c_[np.where(firm < 4000, 0, firm - 1), firm]  # half a star, and half a chain
    x, y = np.random.default_rng(0).normal(size=(2, 4 * len(firm)))
    table = {"x": x, "y": y, "firm": firm.repeat(4), "worker": links.ravel().repeat(2)}
    fit = truefit.lm("y ~ x | worker + firm", table)
    # On a tree the effects fit each cell's mean, which leaves the differences in its pair of rows.
    dx, dy = x[::2] - x[1::2], y[::2] - y[1::2]
    slope = dx @ dy / (dx @ dx)
    assert_allclose(fit.params, [slope], 1e-11)
    assert_allclose(fit.residuals(table)[::2], (dy - slope * dx) / 2, 0, 1e-10)
