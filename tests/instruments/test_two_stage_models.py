"""What a formula with instruments means, and what a fit with them can do."""

import json
import pickle
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import truefit
from truefit import CollinearityWarning, DataError, Error, FormulaError

FORMULA = "y ~ x | p + q ~ z1 + z2 + z3"


def by_numpy(y, X, D, Z):
    """The slopes, the projected columns and the structural residuals, with an intercept."""
    regressors, instruments = (np.column_stack([np.ones(len(y)), *X, *more]) for more in (D, Z))
    projected = instruments @ np.linalg.lstsq(instruments, regressors)[0]
    params = np.linalg.lstsq(projected, y)[0]
    return params, projected, y - regressors @ params


def assert_alike(fit, other):
    assert_allclose([fit.params, fit.se], [other.params, other.se], rtol=1e-9)
    assert_allclose(fit.iv_tests()["value"], other.iv_tests()["value"], rtol=1e-9)


def test_categories_and_interactions_on_every_side(market):
    m, others = market, [market["region"] == level for level in ("north", "south")]
    fit = truefit.lm("y ~ x | treated + treated:x + poly(q, 2) ~ z1*x + region*z3", m)
    yes, q = m["treated"] == "yes", m["q"]
    instruments = [m["z1"], m["z1"] * m["x"], m["z3"], *others, *(m["z3"] * x for x in others)]
    _, _, residuals = by_numpy(m["y"], [m["x"]], [yes, yes * m["x"], q, q**2], instruments)
    assert_allclose(fit.residuals(m), residuals, atol=1e-9)
    assert list(fit.first_stage) == fit.names[2:]
    for stage in fit.first_stage.values():
        assert_allclose(np.linalg.norm(stage.residuals(m)), stage.sigma * stage.df_resid**0.5)
    stage = fit.first_stage["x:treated[yes]"]
    assert_allclose(stage.predict(m) + stage.residuals(m), yes * m["x"], atol=1e-12)


@pytest.mark.parametrize("options", [{}, {"cov": "HC1"}, {"cluster": "year"}])
def test_many_levels_as_against_their_dummies(market, options):
    dummies = {f"d{k}": (market["firm"] == k) * 1.0 for k in range(1, 40)}
    written = " + ".join(dummies)
    for formula in "y ~ x + {} | p ~ z1 + z2", "y ~ x | p ~ z1 + {}":
        sparse = truefit.lm(formula.format("factor(firm)"), market, **options)
        assert_alike(sparse, truefit.lm(formula.format(written), market | dummies, **options))


@pytest.mark.parametrize("options", [{}, {"cov": "HC1"}, {"cluster": ["firm", "year"]}])
def test_frequencies_are_repeated_rows(market, options):
    repeated = {name: np.repeat(column, market["count"]) for name, column in market.items()}
    fit = truefit.lm(FORMULA, market, frequencies="count", weights="w", **options)
    assert_alike(fit, truefit.lm(FORMULA, repeated, weights="w", **options))


def test_a_first_stage_is_the_fit_that_its_formula_gives(market):
    fit = truefit.lm("y ~ x + offset(q) | log(w) ~ z1 + region", market, cluster="firm")
    stage = fit.first_stage["log(w)"]
    assert stage.formula == "log(w) ~ x + z1 + region"
    assert stage.summary() == truefit.lm(stage.formula, market, cluster="firm").summary()
    test = stage.test("z1, region[north], region[south]")
    assert_allclose(fit.iv_tests().row(0)[1:], test)
    assert_alike(fit, truefit.lm("I(y - q) ~ x | log(w) ~ z1 + region", market, cluster="firm"))


def test_every_stage_drops_the_same_rows(market):
    holes = market | {"y": market["y"].copy(), "z1": market["z1"].copy()}
    holes["y"][0] = holes["z1"][1] = np.nan
    fit = truefit.lm(FORMULA, holes, subset="year > 2001 | firm == 0")
    kept = (np.arange(240) > 1) & ((market["year"] > 2001) | (market["firm"] == 0))
    assert_alike(fit, truefit.lm(FORMULA, {name: x[kept] for name, x in market.items()}))
    for each in fit, fit.first_stage["p"]:
        assert_array_equal(np.isfinite(each.residuals(holes)), kept)
        assert each.n_dropped == 2


def test_predictions_use_the_columns_as_given(market):
    fit, new = truefit.lm(FORMULA, market, cov="HC1"), {"x": [1.0], "p": [2.0], "q": [3.0]}
    row = np.array([1, 1, 2, 3])
    assert_allclose(fit.predict(new), row @ fit.params)
    (lower, upper), *_ = fit.predict_interval(new, "confidence")
    quantile = np.ptp(fit.conf_int()[0]) / fit.se[0]
    assert_allclose(upper - lower, quantile * np.sqrt(row @ fit.vcov @ row))
    assert_allclose(fit.estimate("p + q")["se"], np.sqrt(fit.vcov[2:, 2:].sum()))
    rows = fit.diagnostics(market)
    assert_allclose(rows["fitted"] + rows["residual"], market["y"])
    assert rows["leverage"].is_nan().all()
    assert np.isnan([fit.loglik, fit.aic, fit.bic]).all()


def test_a_dot_leaves_out_the_columns_of_the_other_parts(market):
    table = {name: market[name] for name in ("y", "x", "p", "z1", "region")}
    assert truefit.lm("y ~ . | p ~ z1", table).formula == "y ~ x + region | p ~ z1"


def test_an_exogenous_term_may_be_listed_as_its_own_instrument(market):
    assert_alike(truefit.lm("y ~ x | p ~ x + z1", market), truefit.lm("y ~ x | p ~ z1", market))


def test_lags_and_newey_west(market):
    m = market | {"t": np.arange(240)}
    shuffled = {name: x[np.random.default_rng(0).permutation(240)] for name, x in m.items()}
    fit = truefit.lm("y ~ x | p ~ z1 + lag(p)", shuffled, time="t", cov=truefit.NeweyWest(2))
    params, projected, u = by_numpy(
        m["y"][1:], [m["x"][1:]], [m["p"][1:]], [m["z1"][1:], m["p"][:-1]]
    )
    scores = np.linalg.pinv(projected) * u
    weights = np.maximum(1 - np.abs(np.subtract.outer(range(239), range(239))) / 3, 0)
    assert_allclose(fit.params, params)
    assert_allclose(fit.vcov, scores @ weights @ scores.T * 239 / 236)


def test_driscoll_kraay(market):
    m = market
    fit = truefit.lm(
        "y ~ x | p ~ z1 + z2", m, time="year", unit="firm", cov=truefit.DriscollKraay(1)
    )
    _, projected, u = by_numpy(m["y"], [m["x"]], [m["p"]], [m["z1"], m["z2"]])
    sums = (np.linalg.pinv(projected) * u).reshape(3, 40, 6).sum(axis=1)
    weights = np.eye(6) + (np.eye(6, k=1) + np.eye(6, k=-1)) / 2
    assert_allclose(fit.vcov, sums @ weights @ sums.T * 6 / 5 * 239 / 237)


def test_instruments_that_cannot_tell_two_columns_apart_are_weak(market):
    m, noise = market, np.random.default_rng(0).normal(size=(2, 240))
    data = m | {"p": m["z1"] + m["z2"] + noise[0], "q": m["z1"] + m["z2"] + noise[1]}
    fit = truefit.lm("y ~ x | p + q ~ z1 + z2", data)
    assert fit.iv_tests()["value"][:2].min() > 100
    assert "The instruments are weak: the Cragg-Donald F" in fit.summary()
    assert "weak" not in truefit.lm(FORMULA, market).summary()
    assert "below 10 for 'p'" in truefit.lm("y ~ x | p ~ z3", market).summary()


def test_an_invalid_instrument_is_noticed(market):
    assert "may be invalid" in truefit.lm("y ~ x | p ~ z1 + q", market).summary()


def test_a_combination_that_is_exogenous_adds_no_test(market):
    """As experience is age less schooling."""
    data = market | {"age": np.round(market["z2"] * 9), "school": np.round(market["p"])}
    data["experience"] = data["age"] - data["school"]
    both = truefit.lm("y ~ x | school + experience ~ z1 + age", data).iv_tests()
    one = truefit.lm("y ~ x + age | school ~ z1", data).iv_tests()
    assert_allclose(both.row(3)[1:], one.row(2)[1:])


def test_perfect_stages(market):
    data = market | {"copy": market["p"] / 3, "exact": market["x"] - market["p"]}
    fit = truefit.lm("y ~ x | p ~ copy", data, cov="HC1")
    assert_allclose(fit.se, truefit.lm("y ~ x + p", data, cov="HC1").se)
    assert fit.iv_tests()["value"][0] == np.inf
    tests = truefit.lm("exact ~ x | p ~ z1 + z2", data, cov="HC1").iv_tests()
    assert tests["value"].is_nan().to_list() == [False, False, True, True, True]


def test_aliased_columns_are_named_and_left_out(market):
    data, plain = (
        market | {"twice": 2 * market["x"]},
        truefit.lm("y ~ x | p ~ z1", market, cov="HC1"),
    )
    for formula in "y ~ x + twice | p ~ z1", "y ~ x | twice + p ~ z1", "y ~ x | p ~ twice + z1":
        with pytest.warns(CollinearityWarning, match="'twice'"):
            fit = truefit.lm(formula, data, cov="HC1")
        kept = np.isfinite(fit.params)
        assert_allclose([fit.params[kept], fit.se[kept]], [plain.params, plain.se])
        assert "'twice'" in fit.summary()
        assert list(fit.first_stage) == ["p"]
        with pytest.raises(DataError, match="'twice'"):
            truefit.lm(formula, data, collinear="error")


@pytest.mark.parametrize(
    ("formula", "kind", "words"),
    [
        ("y ~ x | p + q ~ z1", DataError, "under-identified.*'p', 'q'.*1 for 2"),
        ("y ~ x | region ~ z1", DataError, r"under-identified.*'region\[north\]'"),
        ("y ~ x | p ~ I(2*x)", DataError, r"under-identified.*'I\(2 \* x\)'"),
        ("y ~ x | p ~ x", FormulaError, "under-identified"),
        ("y ~ 1 | year ~ firm", DataError, "exactly uncorrelated"),
        ("y ~ 1 | I(year/7) ~ I(firm/3)", DataError, "exactly uncorrelated"),
        ("y ~ copy | p ~ z1", DataError, "Nothing is left to instrument: 'p'"),
        ("y ~ x + p | p ~ z1", FormulaError, "'p' is instrumented"),
        ("y ~ x + x:p | p ~ z1", FormulaError, "'x:p' depends on the instrumented 'p'"),
        ("y ~ I(p^2) | p ~ z1", FormulaError, "depends on the instrumented"),
        ("y ~ diff(p) | p ~ z1", FormulaError, "depends on the instrumented"),
        ("y ~ w | log(w) ~ z1", FormulaError, "depends on the instrumented"),
        ("y ~ x | p ~ p + z1", FormulaError, "cannot instrument itself"),
        ("y ~ x | p ~ y + z1", FormulaError, "The response can be neither"),
        ("y ~ x | p ~ 0 + z1", FormulaError, "among the main terms"),
        ("y ~ x | p ~ 1", FormulaError, "A term is needed"),
        ("y ~ x | p ~ zz1", FormulaError, "Did you mean 'z1'"),
    ],
)
def test_models_that_cannot_be_fitted(market, formula, kind, words):
    with pytest.raises(kind, match=words):
        truefit.lm(formula, market | {"copy": market["p"]})


@pytest.mark.parametrize(
    "options",
    [
        {"ridge": 1},
        {"lasso": 1},
        {"positive": True},
        {"solver": "sgd"},
        {"solver": "iterative"},
        {"collinear": "min_norm"},
        {"cov": "HC3"},
    ],
)
def test_options_that_do_not_apply_are_refused(options):
    with pytest.raises(Error, match="with instruments"):
        truefit.lm(FORMULA, "never opened.csv", **options)


def test_calls_that_do_not_apply_are_refused(market):
    fit, plain = truefit.lm(FORMULA, market), truefit.lm("y ~ x", market)
    with pytest.raises(FormulaError, match="Only lm"):
        truefit.compare(FORMULA, market)
    with pytest.raises(Error, match=r"test\(\)"):
        fit.f_test(plain)
    with pytest.raises(Error, match="needs a fit with instruments"):
        plain.iv_tests()
    assert plain.first_stage == {}


@pytest.mark.parametrize("rows", [4, 5, 6])
def test_hardly_any_rows(market, rows):
    data = {name: column[:rows] for name, column in market.items()}
    fit = truefit.lm("y ~ x | p ~ z1 + z2", data, cov="HC1")
    m = data
    assert_allclose(fit.params, by_numpy(m["y"], [m["x"]], [m["p"]], [m["z1"], m["z2"]])[0])
    assert "Two-stage" in fit.summary()


@pytest.mark.parametrize("options", [{}, {"cluster": "firm", "weights": "w"}])
def test_saving_keeps_the_first_stages_and_tests(market, tmp_path, options):
    fit = truefit.lm("y ~ scale(x) | treated + q ~ poly(z1, 2) + z3 + region", market, **options)
    fit.save(tmp_path / "model.json")
    fit.first_stage["q"].save(tmp_path / "stage.json")
    assert truefit.load(tmp_path / "stage.json").summary() == fit.first_stage["q"].summary()
    for copy in truefit.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit)):
        assert copy.summary() == fit.summary()
        assert copy.iv_tests().equals(fit.iv_tests())
        assert_allclose(copy.predict_interval(market), fit.predict_interval(market), rtol=1e-12)
        for name, stage in copy.first_stage.items():
            assert_array_equal(stage.residuals(market), fit.first_stage[name].residuals(market))
            assert_allclose(stage.se, fit.first_stage[name].se, rtol=1e-12)


def test_the_command_and_the_report(market, tmp_path):
    pl.DataFrame(market).write_csv(tmp_path / "market.csv")
    words = ["fit", "market.csv", "y ~ x | p ~ z3", "--json", "--report", "report.html"]
    run = subprocess.run(
        [sys.executable, "-m", "truefit", *words], cwd=tmp_path, capture_output=True, check=True
    )
    found, fit = json.loads(run.stdout), truefit.lm(words[2], market)
    assert_allclose(found["first_stage"]["p"]["se"], fit.first_stage["p"].se)
    assert [test["test"] for test in found["iv_tests"]] == fit.iv_tests()["test"].to_list()
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "The instruments are weak" in page
    assert "HC3" not in re.sub('base64,[^"]*', "", page)
