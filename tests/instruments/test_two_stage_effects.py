"""Instruments beside absorbed effects."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from two_stage_oracle import ExactTwoStages, beside

import truefit
from truefit import CollinearityWarning, DataError

FORMULA = "y ~ x | firm + year | p + q ~ z1 + z2 + z3"


def test_the_answer_of_fixest(reference):
    answer = json.loads((reference / "applied/answers.json").read_text())["effects"][-1]
    formula, data = answer["formula"], reference / f"applied/{answer['data']}.csv"
    fit, clustered = truefit.lm(formula, data), truefit.lm(formula, data, cluster="state")
    names = [fit.names[0], f"fit_{fit.names[1]}"]
    for found, expected in [
        (fit.params, answer["coef"]),
        (fit.se, answer["se"]),
        (truefit.lm(formula, data, cov="HC1").se, answer["se_hc1"]),
        (clustered.se, answer["cluster"][0]["se"]),
        (clustered.p, answer["cluster"][0]["p"]),
    ]:
        assert_allclose(found, [expected[name] for name in names], rtol=1e-8)
    assert fit.nobs == answer["nobs"]
    # fixest's fitted values and R-squared have the first stage's price in place of the real one.
    gaps = fit.params[1] * fit.first_stage[fit.names[1]].residuals(data)
    assert_allclose((fit.predict(data) - gaps)[:5], answer["fitted_head"], rtol=1e-9)
    ratio = np.sum((fit.residuals(data) + gaps) ** 2) / np.sum(fit.residuals(data) ** 2)
    theirs = 1 - ratio * (1 - np.array([fit.r2, fit.r2_within]))
    assert_allclose(theirs, [answer["r2"], answer["r2_within"]], rtol=1e-9)


@pytest.mark.parametrize(
    "options", [{}, {"cov": "HC1", "weights": "w"}, {"cluster": "region", "frequencies": "count"}]
)
def test_as_with_dummies(market, options):
    data = market | {"count": market["count"] + 1}
    fit = truefit.lm(FORMULA, data, **options)
    dummies = truefit.lm(
        FORMULA.replace("| firm + year", "+ factor(firm) + factor(year)"), data, **options
    )
    pairs = zip(fit.first_stage.values(), dummies.first_stage.values(), strict=True)
    for own, other in [(fit, dummies), *pairs]:
        places = [other.names.index(name) for name in own.names]
        assert_allclose([own.params, own.se], [other.params[places], other.se[places]], rtol=1e-9)
        assert_allclose(
            [own.r2, own.adj_r2, own.df_resid], [other.r2, other.adj_r2, other.df_resid]
        )
        assert_allclose(own.predict(data), other.predict(data), atol=1e-9)
        assert_allclose(own.residuals(data), other.residuals(data), atol=1e-9)
    for column in "value", "df1", "df2":
        assert_allclose(fit.iv_tests()[column], dummies.iv_tests()[column], rtol=1e-8)
    years = fit.fixed_effects().filter(pl.col("factor") == "year")["estimate"]
    assert_allclose(years[1:], dummies.params[-7:-2], atol=1e-9)


def test_intervals_with_one_factor_are_as_with_dummies(market):
    fit, dummies = (truefit.lm(f"y ~ x {x} | p ~ z1", market) for x in ("| firm", "+ factor(firm)"))
    assert_allclose(fit.predict_interval(market), dummies.predict_interval(market))


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from([1, 1e-4]), st.sampled_from([0, 1e6]))
def test_ten_digits_on_a_chain_of_firms(seed, strength, size):
    """Each worker links one firm to the next, and the effects may dwarf all the rest."""
    rng, worker = np.random.default_rng(seed), np.repeat(np.arange(12), 4)
    firm = worker + np.tile([0, 0, 1, 1], 12)
    dummies = np.c_[np.eye(12, dtype=int)[worker, 1:], np.eye(13, dtype=int)[firm, 1:]]
    x, z, other, shock = rng.normal(size=(4, 48))
    span = np.linalg.qr(np.c_[np.ones(48), dummies, x, z, other])[0]
    p = strength * z + shock - span @ (span.T @ shock)
    table = {"y": x - p + shock, "x": x, "p": p, "z": z, "other": other}
    table = {name: own + size * dummies @ rng.normal(size=23) for name, own in table.items()}
    fit = truefit.lm(
        "y ~ x | worker + firm | p ~ z + other", table | {"worker": worker, "firm": firm}
    )
    instruments = beside(table["z"], table["other"])
    exact = ExactTwoStages(beside(dummies, table["x"]), table["p"], instruments, table["y"])
    error = np.linalg.norm(fit.params - exact.params[-2:]) / np.linalg.norm(exact.params[-2:])
    assert error <= 2 * 10**-fit.digits <= 2e-10
    assert_allclose(fit.se, exact.se[-2:], rtol=1e-8)


def test_an_instrument_that_the_effects_absorb_is_named(market):
    data = market | {"distance": np.sqrt(market["firm"]) + market["year"] / 7}
    with pytest.raises(DataError, match="under-identified.*the effects.*'distance'"):
        truefit.lm("y ~ x | firm + year | p ~ distance", data)
    with pytest.raises(DataError, match="Nothing is left to instrument: 'distance'"):
        truefit.lm("y ~ x | firm + year | distance ~ z1", data)
    with pytest.warns(CollinearityWarning, match="'distance'"):
        fit = truefit.lm("y ~ 1 | firm + year | p ~ distance + z1", data, cluster="firm")
    other = truefit.lm("y ~ 1 | firm + year | p ~ z1", data, cluster="firm")
    assert_allclose([fit.params, fit.se], [other.params, other.se])


def test_only_an_exogenous_category_is_absorbed_unasked():
    rng, n = np.random.default_rng(0), 12_600
    g, judge, shock = np.arange(n) // 3, rng.integers(0, 60, n), rng.normal(size=n)
    p = judge / 20 + shock + rng.normal(size=n)
    data = {"y": p + shock + g % 5, "p": p, "g": g, "judge": judge}
    fit = truefit.lm("y ~ factor(g) | p ~ factor(judge)", data)
    other = truefit.lm("y ~ 1 | g | p ~ factor(judge)", data)
    assert len(fit.names) == 4201
    assert_allclose([fit.params[-1], fit.se[-1]], [other.params[0], other.se[0]])
    assert fit.iv_tests().equals(other.iv_tests())
    assert "factor(g)[1]" in truefit.side_by_side(fit)


def test_files_with_singletons_and_saving(market, tmp_path):
    frame = pl.DataFrame(market)[5:]
    for k, part in enumerate(frame.iter_slices(100)):
        part.write_parquet(tmp_path / f"{k}.parquet")
    fit = truefit.lm(FORMULA, tmp_path / "*.parquet", cluster="firm")
    whole = truefit.lm(FORMULA, frame[1:], cluster="firm")
    assert_allclose([fit.params, fit.se], [whole.params, whole.se], rtol=1e-10)
    fit.save(tmp_path / "model.json")
    for copy in truefit.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit)):
        assert copy.summary() == fit.summary()
        assert_allclose(copy.predict(frame[1:].drop("y", "z1")), whole.predict(frame[1:]))
        assert_allclose(
            copy.first_stage["q"].residuals(frame)[1:], whole.first_stage["q"].residuals(frame[1:])
        )
    assert "Two-stage least squares" in fit.report(frame)
