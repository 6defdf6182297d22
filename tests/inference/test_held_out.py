"""Scores on any rows against scikit-learn's, and what else a fit shows of itself."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import truefit
from truefit.tables.frames import memory


def table(seed, n=80):
    rng = np.random.default_rng(seed)
    x, g = rng.normal(size=n), rng.choice(["a", "b", "c"], n)
    y = np.exp(x / 2 + rng.normal(size=n))
    return pl.DataFrame({"x": x, "g": g, "y": y, "w": rng.uniform(1, 3, n), "k": np.arange(n) % 3})


def assert_scores(score, y, predicted, weights=None):
    measures = metrics.r2_score, metrics.root_mean_squared_error, metrics.mean_absolute_error
    expected = [measure(y, predicted, sample_weight=weights) for measure in measures]
    np.testing.assert_allclose([score.r2, score.rmse, score["mae"]], expected, rtol=1e-10)


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ 0 + x", "y ~ poly(x, 2) + offset(w)"])
def test_new_rows_in_many_blocks(formula, monkeypatch):
    fit, new = truefit.lm(formula, table(0)), table(1)
    monkeypatch.setattr(memory, "BATCH_ROWS", 7)
    monkeypatch.setattr(memory, "_MOST_CONVERTED_ROWS", 7)
    assert_scores(fit.score(new), new["y"], fit.predict(new))


def test_weights_count_where_the_data_has_them():
    fit, new = truefit.lm("y ~ x", table(0), weights="1 / w", frequencies="k"), table(1)
    assert fit.score(table(0)).r2 == pytest.approx(fit.r2)
    assert_scores(fit.score(new), new["y"], fit.predict(new), new["k"] / new["w"])
    assert fit.score(new).nobs == new["k"].sum()
    assert_scores(fit.score(new.select("x", "y")), new["y"], fit.predict(new))


def test_rows_outside_the_subset_are_scored_and_incomplete_ones_are_not():
    fit, new = truefit.lm("y ~ x", table(0), subset="k > 0"), table(0).filter(k=0)
    holed = pl.concat([new, new.clear(3)])
    assert_scores(fit.score(holed), new["y"], fit.predict(new))
    with pytest.raises(truefit.DataError, match="no rows to score"):
        fit.score(new.clear(3))


def test_on_either_scale():
    fit, new = truefit.lm("log(y) ~ x", table(0)), table(1)
    assert_scores(fit.score(new), np.log(new["y"]), fit.predict(new))
    assert_scores(fit.score(new, scale="response"), new["y"], np.exp(fit.predict(new)))


def test_arrays():
    old, new = table(0), table(1)
    fit = truefit.fit(old["x", "k"], old["y"])
    score = fit.score(new["x", "k"], new["y"], weights=new["w"])
    assert_scores(score, new["y"], fit.predict(new), new["w"])
    assert np.isnan(fit.score([[1, 1], [2, 0], [3, 0]], [0.1, 0.1, 0.1]).r2)
    with pytest.raises(truefit.DataError, match="row 1"):
        fit.score([[1, 1], [2, 0]], [5, np.nan])


def test_undetermined_rows_are_left_out_with_a_warning():
    with pytest.warns(truefit.CollinearityWarning):
        fit = truefit.lm("y ~ x + z", {"x": [1, 2, 3], "z": [2, 4, 6], "y": [1, 2, 3]})
    with pytest.warns(truefit.CollinearityWarning):
        score = fit.score({"x": [4, 5], "z": [8, 0], "y": [6, 0]})
    assert (score.nobs, score.mae) == (1, pytest.approx(2))


@given(st.integers(-200, 200))
def test_units_do_not_matter(exponent):
    old, new = (table(seed).with_columns(z=pl.col("y") * 10.0**exponent) for seed in (0, 1))
    plain, scaled = (truefit.lm(f"{y} ~ x", old).score(new) for y in "yz")
    np.testing.assert_allclose([scaled.r2, scaled.rmse / 10.0**exponent], [plain.r2, plain.rmse])


def test_an_offset_in_the_response_costs_no_digits():
    x, y = np.arange(6), np.array([1, 0, 4, 3, 9, 8])
    assert truefit.fit(x, y + 2**60).score(x, y + 2**60).r2 == pytest.approx(truefit.fit(x, y).r2)


def test_the_summary_names_each_baseline():
    assert "Baselines: g[a], factor(k, ref = 2)[2]." in (
        truefit.lm("y ~ g + factor(k, ref = 2)", table(0)).summary()
    )
    assert "Baseline" not in truefit.lm("y ~ 0 + g", table(0)).summary()


def test_diagnostics_are_null_for_dropped_rows_and_nan_where_undetermined():
    data = {"y": [1, 2, None, 4, 9], "g": ["a", "a", "a", "a", "b"]}
    found = truefit.lm("y ~ g", data).diagnostics(data)
    assert set(found.row(2)) == {None}
    assert found["cooks"].is_nan().to_list() == [False, False, None, False, True]


def test_a_notebook_shows_the_summary():
    fit, runs = truefit.lm("y ~ x", table(0)), truefit.compare("y ~ x", table(0), ["direct"])
    assert (fit._repr_html_(), runs._repr_html_()) == (fit.summary().html, runs.summary().html)


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ g | x ~ w + k", {}), ("y ~ g + x", {"time": "t", "cov": truefit.NeweyWest(2)})],
)
def test_instruments_and_times_are_not_needed(formula, options):
    fit = truefit.lm(formula, table(0).with_row_index("t"), **options)
    new = table(1).select("y", "x", "g")
    assert_scores(fit.score(new), new["y"], fit.predict(new))


def test_many_weighted_rows():
    new = table(1, 70_000)
    fit = truefit.lm("y ~ x", table(0), weights="w", frequencies="k")
    assert_scores(score := fit.score(new), new["y"], fit.predict(new), new["w"] * new["k"])
    assert score.nobs == new["k"].sum()
