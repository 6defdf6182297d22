"""Combinations, adjusted means and their differences."""

import datetime
import itertools
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from flint import fmpq, fmpq_mat
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracle import Exact, rational, root, to_float
from scipy import stats

import truefit
from truefit.inference.studentized_range import StudentizedRange

HOUSES = pl.read_csv(
    Path(__file__).parents[2] / "examples/houses.csv", null_values="NA"
).with_columns(old=pl.col("age") > 30)
BOTH = ["estimate", "se"]


def table(seed=0, n=90):
    r = np.random.default_rng(seed)
    columns = {"x": r.uniform(1, 5, n), "z": r.normal(size=n), "k": r.integers(1, 5, n)}
    labels = {"g": r.permutation(np.resize(list("abc"), n)), "h": r.random(n) < 0.4}
    return pl.DataFrame(columns | labels | {"y": r.normal(size=n) + columns["x"]})


def averaged_predictions(fit, **levels):
    """Over a whole grid, for each level of its first column."""
    grid = pl.DataFrame(list(itertools.product(*levels.values())), list(levels), orient="row")
    return fit.predict(grid).reshape(len(next(iter(levels.values()))), -1).mean(axis=1)


def test_means_and_pairs_are_those_of_emmeans(reference):
    answers = json.loads((reference / "applied/answers.json").read_text())["terms"]
    path = reference / "applied/Moore.csv"
    fit = truefit.lm(answers["formula"], path)
    means, expected = fit.means("fcategory", path), pl.DataFrame(answers["means"])
    assert means["fcategory"].to_list() == expected["fcategory"].to_list()
    assert_allclose(means[[*BOTH, "lower", "upper"]], expected.drop("fcategory", "df"), 1e-11)
    pairs, expected = fit.pairs("fcategory", path), pl.DataFrame(answers["pairs_tukey"])
    assert pairs["contrast"].to_list() == expected["contrast"].to_list()
    assert_allclose(pairs[[*BOTH, "t", "p"]], expected.drop("contrast", "df"), 1e-8)


def test_weights_and_robust_errors_as_in_emmeans():
    formula = "price ~ district * old + log(area) + rooms"
    fit = truefit.lm(formula, HOUSES, weights="rooms", cov="HC3")
    means, pairs = fit.means("district", HOUSES), fit.pairs("district", HOUSES, by="old")
    assert_allclose(means["estimate"], [421.234227656, 354.011559364, 453.047364337], 1e-10)
    assert_allclose(means["se"], [4.80813094671, 5.21425107464, 5.56500756083], 1e-10)
    assert pairs["old"].to_list() == ["False"] * 3 + ["True"] * 3
    assert_allclose(pairs["estimate"][[0, 5]], [70.4521832008, -103.410244673], 1e-10)
    assert_allclose(pairs["p"][[1, 4]], [7.66804058559e-02, 2.93649776042e-04], 1e-7)
    assert_allclose(pairs["lower"][[0, 5]], [47.3508273646, -130.2962209233], 1e-6)


def test_a_spline_and_an_offset_as_in_emmeans():
    fit = truefit.lm("price ~ ns(area, 3) * district + offset(log(age + 1))", HOUSES)
    means = fit.means("district", HOUSES)
    assert_allclose(means["estimate"], [411.713028967, 338.934097954, 439.46184694], 1e-10)
    assert_allclose(means["se"], [7.37992897244, 6.46636501364, 8.16745131308], 1e-10)


@pytest.mark.parametrize(
    "options",
    [{}, {"cov": "HC3"}, {"cluster": "k"}, {"cov": truefit.NeweyWest(3)}, {"frequencies": "k"}],
)
def test_estimates_follow_the_fits_errors(options):
    fit = truefit.lm("y ~ x + z + g", table(), **options)
    weights = np.array([0, 1, 20, 0, -0.5])
    found = fit.estimate("x + 20*z - g[c]/2 + 7", level=0.9).row(0, named=True)
    assert_allclose(found["estimate"], weights @ fit.params + 7, 1e-13)
    assert_allclose(found["se"], np.sqrt(weights @ fit.vcov @ weights), 1e-12)
    assert_allclose(found["upper"], found["estimate"] + stats.t.ppf(0.95, fit.f.df2) * found["se"])
    for each in fit.estimate(["Intercept, x", "z", "g"]), fit.estimate(np.eye(5)):
        assert each["name"].to_list() == fit.names
        assert_allclose(each.drop("name"), fit.table().drop("name"), 1e-11)


@pytest.mark.parametrize(
    "right",
    [
        "g * h * x",
        "0 + g + h + poly(x, 2)",
        "g:h + log(x) * z - 1",
        "C(g) + g:x + factor(k)",
        "g + factor(k) + k:x",
        "g + x + I(x > 2.5) + I(x * (g == 'a')) + as.numeric(h)",
        "h * bs(x, 4) + g + offset(2 * z + h)",
    ],
)
def test_means_average_the_predictions_on_a_grid(right):
    data = table()
    fit = truefit.lm(f"y ~ {right}", data)
    numbers = {name: [data[name].mean()] for name in "xz"}
    expected = averaged_predictions(fit, g="abc", h=[False, True], k=[1, 2, 3, 4], **numbers)
    assert_allclose(fit.means("g", data)["estimate"], expected, 1e-11)
    differences = [a - b for a, b in itertools.combinations(expected, 2)]
    assert_allclose(fit.pairs("g", data)["estimate"], differences, 1e-9)


def test_a_cut_column_is_a_category_and_at_gives_values():
    data = table()
    fit = truefit.lm("y ~ g * cut(x, c(1, 2, 3, 5)) + z", data)
    grid = {"g": "abc", "x": [1.5, 2.5, 4], "z": [data["z"].mean()]}
    assert_allclose(fit.means("g", data)["estimate"], averaged_predictions(fit, **grid))
    by_step = averaged_predictions(fit, **{"x": None} | grid)
    for name in "x", "cut(x,c(1,2,3,5))":
        assert fit.means(name, data)[name].to_list() == ["(1,2]", "(2,3]", "(3,5]"]
        assert_allclose(fit.means(name, data)["estimate"], by_step)
    found = fit.means("g", data, at={"x": [1.5, 4], "z": 0})
    assert found.columns[:3] == ["g", "x", "z"] and len(found) == 6
    assert_allclose(found[["lower", "upper"]], fit.predict_interval(found, "confidence"))


def test_at_chooses_levels_of_any_kind():
    data = table()
    fit = truefit.lm("y ~ g * h + factor(k)", data)
    found = fit.means("g", data, at={"g": ["c", "a"], "h": True, "k": [3.0, 1]})
    assert found["g"].to_list() == ["c", "a"] * 2
    assert_allclose(found["estimate"], fit.predict(found))


def test_a_season_varies_apart_from_its_trend():
    data = table().with_row_index("t")
    fit = truefit.lm("y ~ t + factor(t %% 3)", data)
    expected = fit.intercept + fit.slopes[0] * 44.5 + np.r_[0, fit.slopes[1:]]
    assert_allclose(fit.means("factor(t %% 3)", data)["estimate"], expected)


def test_a_column_of_a_comparison_can_be_shown():
    data = table()
    fit = truefit.lm("y ~ I(k > x)", data)
    expected = fit.predict({"k": [1, 2, 3, 4], "x": [data["x"].mean()] * 4})
    assert_allclose(fit.means("k", data)["estimate"], expected)


def test_a_number_with_few_values_has_a_mean_at_each():
    data = table().rename({"k": "t"})
    fit = truefit.lm("y ~ t + I(t^2)", data)
    means = fit.means("t", data)
    assert means["`t`"].to_list() == ["1", "2", "3", "4"]
    assert_allclose(means["estimate"], fit.predict({"t": [1, 2, 3, 4]}))


def test_frequencies_are_repeated_rows_and_dropped_rows_do_not_count():
    data = table()
    repeated = data[np.repeat(np.arange(len(data)), data["k"])]
    spare = data.head(2).with_columns(x=1e6, y=pl.Series([None, 1.0]), k=pl.Series([5, 0]))
    counted = pl.concat([data, spare])
    fit = truefit.lm("y ~ g * log(x)", counted, frequencies="k", cov="HC1")
    expected = truefit.lm("y ~ g * log(x)", repeated, cov="HC1").means("g", repeated)[BOTH]
    assert_allclose(fit.means("g", counted)[BOTH], expected, 1e-11)
    assert_allclose(fit.means("g", data.drop("y"))[BOTH], expected, 1e-11)


def test_a_subset_and_values_that_may_be_missing():
    data = table().with_columns(pl.when(pl.col("k") > 1).then("x"))
    fit = truefit.lm("y ~ g + ifelse(is.na(x), 0, x) + is.na(x)", data, subset="z > -1")
    mean = data.filter(pl.col("z") > -1)["x"].mean()
    assert_allclose(fit.means("g", data)["estimate"], averaged_predictions(fit, g="abc", x=[mean]))


def test_dates_files_and_a_loaded_model(tmp_path):
    start = datetime.date(2024, 1, 1)
    data = table().with_columns(day=pl.Series([start + datetime.timedelta(k) for k in range(90)]))
    data.head(40).write_csv(tmp_path / "a.csv", separator=";")
    data.tail(50).write_csv(tmp_path / "b.csv", separator=";")
    truefit.lm("y ~ g * day + h", data).save(tmp_path / "model.json")
    fit, files = truefit.load(tmp_path / "model.json"), str(tmp_path / "*.csv")
    grid = {"g": "abc", "h": [False, True], "day": [datetime.datetime(2024, 2, 14, 12)]}
    expected = averaged_predictions(fit, **grid)
    assert_allclose(fit.means("g", files, separator=";")["estimate"], expected, 1e-10)
    expected = averaged_predictions(fit, **grid | {"day": [start]})
    assert_allclose(fit.means("g", data, at={"day": "2024-01-01"})["estimate"], expected, 1e-10)


@given(
    st.sampled_from([(1e-200, 0), (1e200, 0), (1.0, 1.7e9), (10**7 + 1, 17 * 10**17)]),
    st.integers(0, 20),
)
def test_units_and_offsets_cost_no_digits(units, seed):
    (scale, offset), r = units, np.random.default_rng(seed)
    x, codes, y = r.integers(0, 600, 30) * scale + offset, np.arange(30) % 3, r.normal(size=30)
    data = {"x": x, "g": np.array(list("abc"))[codes], "h": np.arange(30) % 2 == 0, "y": y}
    first, second = codes == 1, codes == 2
    columns = [data["h"], first, second, x, first * x, second * x]
    exact = Exact(np.array([[each[k].item() for each in columns] for k in range(30)], object), y)
    mean, third = sum(map(rational, x)) / 30, fmpq(1, 3)
    weights = fmpq_mat([[1, 1, third, third, mean, mean / 3, mean / 3]])
    variance = (weights * exact.inverse * weights.transpose())[0, 0] * exact.variance
    found = truefit.lm("y ~ h + g * x", data).means("h", data).row(1, named=True)
    assert_allclose(found["estimate"], to_float((weights * exact.beta)[0, 0]), atol=1e-12)
    assert_allclose(found["se"], root(variance), 1e-10)


def test_an_empty_cell_leaves_only_its_own_means_undetermined():
    data = table().with_columns(g=pl.when(pl.col("k") == 4).then(pl.lit("d")).otherwise("g"))
    data = data.filter((pl.col("g") != "a") | pl.col("h"))
    cells = data.group_by("g", "h").agg(pl.col("y").mean()).sort("g")
    expected = cells.group_by("g", maintain_order=True).agg(pl.col("y").mean())["y"][1:]
    for collinear in "drop", "min_norm":
        with pytest.warns(truefit.CollinearityWarning):
            fit = truefit.lm("y ~ g * h", data, collinear=collinear)
        with pytest.warns(truefit.CollinearityWarning, match="estimate for 'a'"):
            assert_allclose(fit.means("g", data)["estimate"], [np.nan, *expected])
        with pytest.warns(truefit.CollinearityWarning, match="3 rows, first 'a - b'"):
            pairs = fit.pairs("g", data)
        assert pairs["se"].is_nan().to_list() == [True] * 3 + [False] * 3
        family = stats.studentized_range.sf(abs(pairs["t"][3]) * 2**0.5, 3, fit.df_resid)
        assert_allclose(pairs["p"][3], family, 1e-9)


def test_a_combination_that_keeps_a_relation_is_determined():
    data = table().with_columns(z=pl.col("x") * 1.8 + 32)
    alone = truefit.lm("y ~ x + g", data)
    for collinear in "drop", "min_norm":
        with pytest.warns(truefit.CollinearityWarning):
            fit = truefit.lm("y ~ x + z + g", data, collinear=collinear)
        assert_allclose(fit.estimate("x + 1.8*z")[BOTH], alone.estimate("x")[BOTH])
        assert_allclose(fit.means("g", data)[BOTH], alone.means("g", data)[BOTH])
        with pytest.warns(truefit.CollinearityWarning, match="reproduced 'z'"):
            assert fit.estimate("z")["estimate"].is_nan().all()


@pytest.mark.parametrize(("means", "df"), [(3, 1), (3, 38), (10, 5), (100, 2), (500, 3000)])
def test_the_studentized_range_is_scipys(means, df):
    q, ours = np.array([0.5, 3, 6.5]), StudentizedRange(means, df)
    assert_allclose(ours.tail(q), stats.studentized_range.sf(q, means, df), 1e-7, 1e-10)
    assert_allclose(stats.studentized_range.cdf(ours.quantile(0.95), means, df), 0.95, 1e-8)


@pytest.mark.parametrize("df", [1, 7, 1000, 10**9])
def test_the_range_of_two_means_is_t_far_into_the_tail(df):
    t = np.array([0, 0.1, 2, 9, 30])
    assert_allclose(StudentizedRange(2, df).tail(t * 2**0.5), 2 * stats.t.sf(t, df), 1e-9)


def test_absorbed_effects_allow_differences_only():
    data = table()
    fit, dummies = (truefit.lm(f"y ~ g * x {x}", data) for x in ("| k", "+ factor(k)"))
    assert_allclose(fit.pairs("g", data)[[*BOTH, "p"]], dummies.pairs("g", data)[[*BOTH, "p"]])
    with pytest.raises(truefit.Error, match="Use pairs"):
        fit.means("g", data)
    with pytest.raises(truefit.Error, match="absorbed effects depend on 'g'"):
        truefit.lm("y ~ g:x | g", data).pairs("g", data)
    with pytest.raises(truefit.Error, match="'k' belongs to the absorbed effects"):
        fit.test("k")


def test_instruments_and_lags():
    data = table().with_columns(z=pl.col("x") + pl.col("z"))
    fit = truefit.lm("y ~ g | x ~ z", data, cov="HC1")
    weights = np.array([1, 1, 0, data["x"].mean()])
    expected = weights @ fit.params, np.sqrt(weights @ fit.vcov @ weights)
    assert_allclose(fit.means("g", data)[BOTH].row(1), expected)
    fit = truefit.lm("y ~ g + lag(x) + diff(z)", data)
    weights = [1, 1, 0, data["x"][:-1].mean(), data["z"].diff().mean()]
    assert_allclose(fit.means("g", data)["estimate"][1], weights @ fit.params)


def test_mistakes_are_named():
    data = table()
    fit = truefit.lm("y ~ g + x + I(x > 2) + poly(z, 2)", data)
    attempts = {
        "no column 'gg'. Did you mean 'g'": lambda: fit.means("gg", data),
        "no column 'h'": lambda: fit.pairs("g", data, by="h"),
        "no column 'k'": lambda: fit.means("g", data, at={"k": 1}),
        "There is no column 'x'": lambda: fit.means("g", data.drop("x")),
        "more than 20 values": lambda: fit.means("x", data),
        "cannot vary alone": lambda: fit.means("I(x > 2)", data),
        "one variable twice": lambda: fit.means("g", data, by="g"),
        "did not see the level 'q'": lambda: fit.means("g", data, at={"g": "q"}),
        "none that is missing": lambda: fit.means("g", data, at={"x": [1, None]}),
        "the same value twice": lambda: fit.pairs("g", data, at={"g": ["a", "a", "b"]}),
        "two levels or more": lambda: fit.pairs("x", data, at={"x": 1}),
        "no complete row": lambda: fit.means("g", data.head(0)),
        "First give a column": lambda: fit.means(data, "g"),
        "goes to test": lambda: fit.estimate("x = 1"),
        "is a whole term": lambda: fit.estimate("g + x"),
        r"named 'poly\(z, 3\)'": lambda: fit.estimate("poly(z, 3)"),
        "each of the fit's 7 names": lambda: fit.estimate([1, 2]),
        "needs a formula": lambda: truefit.fit(data["x"], data["y"]).means("x", data),
        "lasso": lambda: truefit.lm("y ~ g + x", data, lasso=0.01).means("g", data),
        "ridge": lambda: truefit.lm("y ~ x", data, ridge=1).estimate("x"),
    }
    for message, attempt in attempts.items():
        with pytest.raises(truefit.Error, match=message):
            attempt()


@pytest.mark.parametrize("term", ["cut(x, c(0, 3, 5))", "x + cut(x, c(0, 3, 5), labels = FALSE)"])
def test_a_value_outside_the_breaks_has_no_mean(term):
    fit = truefit.lm(f"y ~ g + {term}", table())
    inside = fit.means("g", table(), at={"x": 5})
    assert_allclose(inside["estimate"], averaged_predictions(fit, g="abc", x=[5]))
    with pytest.raises(truefit.Error, match=r"'cut\(x, .*' has no value where 'x' is 6"):
        fit.means("g", table(), at={"x": [5, 6]})


def test_a_baseline_or_a_reordered_term_is_explained():
    fit = truefit.lm("y ~ g * ns(x, 2)", table())
    with pytest.raises(truefit.Error, match=r"'g\[a\]' is the baseline"):
        fit.estimate("g[a] - g[b]")
    with pytest.raises(truefit.Error, match=r"Did you mean 'g:ns\(x, 2\)'"):
        fit.test("ns(x,2):g")


@pytest.mark.parametrize("unit", [1, 1e-150, 1e150])
def test_levels_that_meet_at_the_mean_have_no_test(unit):
    data = table().with_columns(x=pl.col("x") * unit, y=pl.col("y") * (pl.col("g") == "a"))
    fit = truefit.lm("y ~ g:center(x)", data)
    met, apart = fit.pairs("g", data), fit.pairs("g", data, at={"x": 3.5 * unit})
    assert (met["estimate"] == 0).all() and met["p"].is_nan().all()
    assert apart["p"][0] < 0.05
