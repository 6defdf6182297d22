"""Subsets, and weights and clusters that are expressions, against columns made beforehand."""

import datetime
import pickle

import numpy as np
import polars as pl
import pytest

import truefit

year, firm, x, v = map(pl.col, ["year", "firm", "x", "v"])


@pytest.fixture(scope="module")
def panel():
    rng, n = np.random.default_rng(1), 240
    return pl.DataFrame(
        {
            "y": rng.normal(size=n),
            "x": rng.normal(size=n),
            "v": rng.uniform(1, 3, n),
            "year": rng.integers(1995, 2007, n),
            "firm": rng.choice(list("abcdef"), n),
            "day": np.datetime64("2024-01-01T00", "ms") + rng.integers(0, 240, n) * 3_600_000,
        }
    ).with_columns(gap=pl.when(v > 1.3).then(x + v), flag=v > 2)


@pytest.fixture(params=["frame", "csv", "dask"])
def stored(request, panel, tmp_path):
    if request.param == "csv":
        panel.write_csv(tmp_path / "panel.csv")
        return tmp_path / "panel.csv"
    if request.param == "dask":
        return pytest.importorskip("dask.dataframe").from_pandas(panel.to_pandas(), npartitions=3)
    return panel


def assert_same(fit, expected):
    assert (fit.names, fit.nobs) == (expected.names, expected.nobs)
    np.testing.assert_allclose([fit.params, fit.se], [expected.params, expected.se], rtol=1e-9)


SUBSETS = {
    "year > 2000": year > 2000,
    'firm != "a" & year %in% 1998:2004': (firm != "a") & year.is_between(1998, 2004),
    'day >= "2024-01-03 12:00"': pl.col("day") >= datetime.datetime(2024, 1, 3, 12),
    "gap > 2 | v < 1.1": (pl.col("gap") > 2) | (v < 1.1),
    "!is.na(gap)": v > 1.3,
    "flag": v > 2,
}


@pytest.mark.parametrize("subset", SUBSETS)
def test_a_subset_is_taken_before_anything_is_learnt(subset, stored, panel):
    formula = "y ~ poly(x, 2) + firm"
    fit = truefit.lm(formula, stored, subset=subset, cluster="year")
    assert_same(fit, truefit.lm(formula, panel.filter(SUBSETS[subset]), cluster="year"))


def test_rows_outside_the_subset_are_not_computed_or_counted_as_missing(panel):
    fit = truefit.lm("y ~ log(x) + gap", panel, subset="x > 0", weights="sqrt(x)")
    assert fit.n_dropped == len(panel.filter(x > 0, v <= 1.3))
    outside = len(panel.filter(x <= 0))
    assert f"The subset 'x > 0' leaves out {outside} of 240 rows." in fit.summary()


def test_a_subset_that_cannot_be_decided_drops_the_row(panel):
    fit = truefit.lm("y ~ x", panel, subset="gap > 1")
    assert fit.dropped.by_variable == {"the subset": panel["gap"].null_count()}


def test_the_model_keeps_its_subset_for_residuals_but_predicts_any_row(panel, tmp_path):
    fit = truefit.lm("y ~ x", panel, subset="year > 2000")
    fit.save(tmp_path / "model.json")
    for each in fit, truefit.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit)):
        assert np.array_equal(np.isnan(each.residuals(panel)), panel["year"] <= 2000)
        assert np.isfinite(each.predict(panel.select("x"))).all()


def test_compare_takes_a_subset(panel):
    runs = truefit.compare("y ~ x", panel, ["direct"], subset="year > 2000")
    assert_same(runs.exact, truefit.lm("y ~ x", panel.filter(year > 2000)))


@pytest.mark.parametrize(
    ("option", "text", "column"),
    [
        ("weights", "1 / v^2", 1 / v**2),
        ("weights", "abs(gap)", pl.col("gap").abs()),
        ("weights", 'ifelse(firm == "a", 0, v)', pl.when(firm == "a").then(0).otherwise(v)),
        ("frequencies", "year - 1995", year - 1995),
        ("cluster", "year %/% 2", year // 2),
        ("cluster", "factor(firm)", firm),
        ("cluster", "round(gap)", pl.col("gap").round()),
        ("cluster", "firm^year", pl.concat_str(firm, year)),
        ("cluster", "year:flag", pl.concat_str(year, "flag")),
        ("cluster", "interaction(firm, year > 2000)", pl.concat_str(firm, year > 2000)),
    ],
)
def test_an_expression_acts_as_its_column(option, text, column, stored, panel):
    made = panel.with_columns(made=column)
    fit = truefit.lm("y ~ scale(x) + firm", stored, **{option: text})
    expected = truefit.lm("y ~ scale(x) + firm", made, **{option: "made"})
    assert_same(fit, expected)
    fit = pickle.loads(pickle.dumps(fit))
    np.testing.assert_allclose(fit.residuals(panel), expected.residuals(made), atol=1e-12)
    np.testing.assert_allclose(fit.predict(panel), expected.predict(made), atol=1e-12)


def test_new_rows_have_the_weights_that_the_expression_gives(panel):
    fit = truefit.lm("y ~ x", panel, weights="1 / v", cov="classical")
    np.testing.assert_allclose(
        fit.predict_interval(panel), fit.predict_interval(panel, weights=1 / panel["v"])
    )
    with pytest.raises(truefit.DataError, match="new row's weight"):
        fit.predict_interval(panel.select("x"))


def test_residuals_need_no_column_that_only_makes_clusters(panel):
    fit = truefit.lm("y ~ x", panel, cluster="firm:year")
    assert np.array_equal(fit.residuals(panel.select("x", "y")), fit.residuals(panel))


@pytest.mark.parametrize("name", ["1 / v", "x - v", "weight (kg)", "a`b", "TRUE"])
def test_a_column_is_taken_by_its_name_however_odd(name, panel):
    fit = truefit.lm("y ~ x", panel.with_columns(year.alias(name)), weights=name, cluster=name)
    assert_same(fit, truefit.lm("y ~ x", panel, weights="year", cluster="year"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subset": "yaer > 2000"}, "no column 'yaer'. Did you mean 'year'"),
        ({"subset": "year = 2000"}, "equality is '=='"),
        ({"subset": "year"}, "true or false"),
        ({"subset": "year > 3000"}, "the subset 'year > 3000' holds in none"),
        ({"subset": "scale(x) > 0"}, r"before 'scale\(x\)' can be learnt"),
        ({"subset": "x > 0 and year > 2000"}, "Tests use '&'"),
        ({"subset": [True, False]}, "subset is an expression"),
        ({"weights": "1 / w"}, "no column 'w'"),
        ({"weights": "my year"}, "no column 'my year'. Did you mean 'year'"),
        ({"weights": "1 / (v + 1"}, r"'\)' is missing"),
        ({"weights": "2 * x"}, r"negative, but '2 \* x' is .* in row \d+"),
        ({"weights": "1 / (year - 2000)"}, r"no finite value in row \d+"),
        ({"cluster": "v + year"}, "To cluster in two ways"),
        ({"cluster": "v / year"}, "To cluster in two ways"),
        ({"cluster": "v & year"}, "To cluster in two ways"),
    ],
)
def test_mistakes_are_named(options, message, panel):
    with pytest.raises(truefit.Error, match=message):
        truefit.lm("y ~ x", panel, **options)
