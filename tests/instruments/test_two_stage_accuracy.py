"""Two-stage least squares against exact arithmetic, and against R's ivreg."""

import json
import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracle import conditioned, floats, root
from two_stage_oracle import ExactTwoStages, beside

import truefit

FORMULA = "y ~ x | p + q ~ z1 + z2 + z3"


def exact_of(data, weights=None, intercept=True):
    X, D, Z = (beside(*map(data.get, x.split())) for x in ("x", "p q", "z1 z2 z3"))
    return ExactTwoStages(X, D, Z, data["y"], weights, intercept)


def roots(covariance):
    return [root(covariance[j, j]) for j in range(covariance.nrows())]


def values_of(fit):
    return dict(fit.iv_tests().select("test", "value").rows())


@pytest.mark.parametrize("which", range(3))
def test_answers_of_ivreg(reference, which):
    answer = json.loads((reference / "applied/answers.json").read_text())["instruments"][which]
    formula, data = answer["formula"], reference / f"applied/{answer['data']}.csv"
    fit = truefit.lm(formula, data)

    def check(values, expected):
        names = ["(Intercept)", *fit.names[1:]]
        assert sorted(names) == sorted(expected)
        assert_allclose(values, [expected[name] for name in names], rtol=1e-9)

    assert (fit.nobs, fit.r2) == (answer["nobs"], pytest.approx(answer["r2"], rel=1e-9))
    check(fit.params, answer["coef"])
    check(fit.se, answer["se"])
    check(truefit.lm(formula, data, cov="HC1").se, answer["se_hc1"])
    if cluster := answer["cluster"]:
        check(truefit.lm(formula, data, cluster=cluster["by"]).se, cluster["se"])
    found = fit.iv_tests().filter(pl.col("test") != "Cragg-Donald").fill_nan(None).drop("test")
    expected = [[x["statistic"], x["df1"], x["df2"], x["p-value"]] for x in answer["tests"]]
    assert_allclose(np.array(found.rows(), float), np.array(expected, float), rtol=1e-8)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weights", [None, "w"])
def test_classical_figures(market, intercept, weights):
    data = {name: column[:60] for name, column in market.items()}
    formula = FORMULA if intercept else FORMULA.replace("x", "0 + x")
    fit, exact = (
        truefit.lm(formula, data, weights=weights),
        exact_of(data, data.get(weights), intercept),
    )
    assert_allclose(fit.params, exact.params, rtol=1e-13)
    assert_allclose(fit.vcov, floats(exact.inverse * exact.variance), rtol=1e-11)
    assert_allclose(fit.f.value, exact.wald(np.eye(exact.k)[intercept:], [0] * 3), rtol=1e-11)
    assert_allclose(fit.test("p = q").value, exact.wald([[0, 0, 1, -1][-exact.k :]], [0]))
    assert values_of(fit) == pytest.approx(
        {
            "first-stage F (p)": exact.first_stage_f(0),
            "first-stage F (q)": exact.first_stage_f(1),
            "Cragg-Donald": exact.cragg_donald(),
            "Wu-Hausman": exact.wu_hausman(),
            "Sargan": exact.sargan(),
        },
        rel=1e-10,
    )
    for stage, theirs in zip(fit.first_stage.values(), exact.stages, strict=True):
        assert_allclose([stage.params, stage.se], [theirs.params, theirs.se], rtol=1e-12)


@pytest.mark.parametrize("cluster", [None, "firm"])
def test_robust_figures(market, cluster):
    data = {name: column[:72] for name, column in market.items()}
    data["w"] = data["w"].round(1) * 8 // 1
    fit = truefit.lm(FORMULA, data, weights="w", cov="HC0", cluster=cluster)
    exact, tests = exact_of(data, data["w"]), values_of(fit)

    def covariance(each):
        return each.sandwich(0, data["firm"]) * 12 / 11 if cluster else each.sandwich()

    assert_allclose(fit.vcov, floats(covariance(exact)), rtol=1e-10)
    assert_allclose(fit.first_stage["q"].se, roots(covariance(exact.stages[1])), rtol=1e-10)
    assert_allclose(tests["first-stage F (q)"], exact.first_stage_f(1, covariance), rtol=1e-10)
    assert_allclose(tests["Wu-Hausman"], exact.wu_hausman(covariance), rtol=1e-10)
    assert_allclose(tests["Sargan"], exact.sargan(), rtol=1e-10)
    if not cluster:
        assert_allclose(tests["Hansen J"], exact.hansen(), rtol=1e-10)


def hard_market(seed, n, collinear, log_condition, strength, noise):
    """With nearly collinear columns of one kind, or with all kinds nearly alike."""
    rng = np.random.default_rng(seed)

    def columns(kind, count):
        return conditioned(rng, n, count, 10.0 ** (log_condition * (kind == collinear)))

    X, Z, shock = columns("exogenous", 2), columns("instruments", 3), rng.normal(size=n)
    signal = np.linalg.qr(Z)[0] * math.sqrt(n)
    V = rng.normal(size=(n, 2)) + shock[:, None]
    span = np.linalg.qr(np.c_[np.ones(n), X, Z])[0]
    V -= span @ (span.T @ V)  # so that the strength is as given
    D = strength * signal @ rng.normal(size=(3, 2)) + V
    if collinear == "instrumented":
        D[:, 1] = D[:, 0] + D[:, 1] / 10.0**log_condition
    if collinear == "across":
        D[:, 0], Z[:, 0] = (X[:, 0] + each[:, 0] / 10.0**log_condition for each in (D, Z))
    return X, D, Z, X.sum(axis=1) + D @ [1, -2] + noise * shock


def as_table(X, D, Z, y):
    names = "x1", "x2", "p", "q", "z1", "z2", "z3"
    return dict(zip(names, [*X.T, *D.T, *Z.T], strict=True)) | {"y": y}


HARD = "y ~ x1 + x2 | p + q ~ z1 + z2 + z3"


@settings(max_examples=40)
@given(
    st.integers(0, 10**6),
    st.sampled_from(["exogenous", "instrumented", "instruments", "across"]),
    st.sampled_from([0, 3, 6, 9]),
    st.sampled_from([1, 1e-2, 1e-4]),
    st.sampled_from([1, 1e-4, 1e-9]),
    st.sampled_from([1, 100]),
)
def test_ten_digits_and_an_honest_count(seed, collinear, log_condition, strength, noise, copies):
    """Many copies of the rows have the same solution, and are summed by the fast tier."""
    X, D, Z, y = hard_market(seed, 30, collinear, log_condition, strength, noise)
    table = {name: np.tile(x, copies) for name, x in as_table(X, D, Z, y).items()}
    fit, exact = truefit.lm(HARD, table, cov="HC0"), ExactTwoStages(X, D, Z, y)
    error = exact.error(fit.slopes)
    assert error <= 10**-fit.digits
    if 10**log_condition / strength <= 1e9:
        assert error < 1e-10
        assert fit.digits >= 9.5
        assert_allclose(fit.se * math.sqrt(copies), roots(exact.sandwich()), rtol=1e-8)
        assert_allclose(values_of(fit)["Sargan"] / copies, exact.sargan(), rtol=1e-6)


@pytest.mark.parametrize("strength", [1, 1e-6])
def test_files_are_summed_again_for_weak_instruments(tmp_path, strength):
    X, D, Z, y = hard_market(1, 30, "none", 0, strength, 1)
    for part in range(2):
        pl.concat([pl.DataFrame(as_table(X, D, Z, y))] * 150).write_parquet(
            tmp_path / f"{part}.parquet"
        )
    fit, exact = truefit.lm(HARD, tmp_path / "*.parquet"), ExactTwoStages(X, D, Z, y)
    assert exact.error(fit.slopes) <= 10**-fit.digits <= 1e-10
    assert (fit.solution.route == "exact") == (strength < 1)


@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_units_and_offsets_cost_nothing(market, cov):
    plain = market | {name: (market[name] * 100).astype(int) for name in ("p", "z1")}
    wild = plain | {
        "x": plain["x"] * 2.0**-600,
        "q": plain["q"] * 2.0**300,
        "z2": plain["z2"] * 2.0**-650,
        "p": plain["p"] + 1_700_000_000_000_000_000,
        "z1": plain["z1"] + 1_700_000_000_000_000_000,
    }
    fit, other = (truefit.lm(FORMULA, data, cov=cov) for data in (plain, wild))
    units = [2.0**-600, 1, 2.0**300]
    assert_allclose(other.slopes * units, fit.slopes, rtol=1e-12)
    assert_allclose(other.se[1:] * units, fit.se[1:], rtol=1e-10)
    assert values_of(other) == pytest.approx(values_of(fit), rel=1e-10)


def test_very_uneven_noise_leaves_small_errors_their_digits(market):
    data = {name: column[:60] for name, column in market.items()}
    loud = np.arange(60) < 30
    X, D, Z = (
        np.column_stack([data[name] * side for name in names for side in (loud, ~loud)])
        for names in (["x"], ["p"], ["z1", "z2"])
    )
    y = X.sum(axis=1) + D.sum(axis=1) + data["q"] * np.where(loud, 1, 1e-7)
    names = "x1", "x2", "p", "q", "z1", "z2", "z3", "z4"
    table = dict(zip(names, [*X.T, *D.T, *Z.T], strict=True)) | {"y": y}
    fit = truefit.lm("y ~ 0 + x1 + x2 | p + q ~ z1 + z2 + z3 + z4", table, cov="HC0")
    assert_allclose(fit.se, roots(ExactTwoStages(X, D, Z, y, None, False).sandwich()), rtol=1e-8)
