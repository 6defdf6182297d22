"""Tests of whole terms and of matrices, and the three types of analysis of variance."""

import json
from functools import reduce
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats.anova import anova_lm

import truefit

HOUSES = pl.read_csv(
    Path(__file__).parents[2] / "examples/houses.csv", null_values="NA"
).with_columns(old=pl.col("age") > 30)
r = np.random.default_rng(0)
DATA = pl.DataFrame(
    {name: r.choice(list("pqrs"[:size]), 200) for name, size in zip("abc", (3, 4, 2), strict=True)}
    | {name: r.normal(1, 1, 200) for name in "xzy"}
)


def by_term(table, column="f"):
    return dict(table.select("term", column).rows()[:-1])


@pytest.mark.parametrize("kind", [2, 3])
def test_types_are_those_of_car(reference, kind):
    answers = json.loads((reference / "applied/answers.json").read_text())["terms"]
    table = truefit.lm(answers["formula"], reference / "applied/Moore.csv").anova(type=kind)
    expected = pl.DataFrame(answers[f"type_{kind}"])
    assert table["term"].to_list() == expected["term"].str.strip_chars("()").to_list()
    assert_allclose(table[["sum_sq", "df", "f", "p"]], expected.drop("term"), 1e-10)


def test_weights_and_robust_errors_as_in_car():
    formula = "price ~ district * old + log(area) + rooms"
    squares = truefit.lm(formula, HOUSES, weights="rooms").anova(2)["sum_sq"]
    assert_allclose(squares[:2], [732125.22633969, 70070.89858022], 1e-11)
    fit = truefit.lm(formula, HOUSES, weights="rooms", cov="HC3")
    assert_allclose(fit.anova(2)["f"][:2], [87.797787906263, 21.534334132012], 1e-10)
    assert_allclose(fit.anova(3)["f"][:3], [145.345081858, 87.6768439904, 18.0165227792], 1e-10)
    assert fit.anova(3)["test"][0] == "type III Wald, HC3"


@pytest.mark.parametrize(
    "right", ["a * b * c", "a * x * c + z", "a + a:b", "0 + a * b", "a:x + z", "a * x * z"]
)
def test_type_three_is_as_with_sum_coding_whatever_the_baseline(right):
    summed = reduce(lambda text, name: text.replace(name, f"C({name}, Sum)"), "abc", right)
    expected = anova_lm(smf.ols(f"y ~ {summed}", DATA.to_pandas()).fit(), typ=3)["F"][:-1]
    for baseline in "pq":
        table = truefit.lm(f"y ~ {right.replace('a', f'relevel(a, {baseline!r})')}", DATA).anova(3)
        assert_allclose(sorted(table["f"][:-1]), sorted(expected), 1e-9)


def test_an_empty_cell_has_type_two_tests_and_not_all_of_type_three():
    data = HOUSES.filter((pl.col("district") != "harbour") | ~pl.col("old"))
    with pytest.warns(truefit.CollinearityWarning):
        fit = truefit.lm("price ~ district * old + area", data)
    second = fit.anova(2)
    assert second["df"].to_list() == [2, 1, 1, 1, 94]
    assert_allclose(second["sum_sq"][:4], [179468.675401, 21024.6215356, 1509656.26987, 18.2423213])
    with pytest.warns(truefit.CollinearityWarning, match="'Intercept', 'district', 'old'"):
        assert_allclose(fit.anova(3)["f"][:-1], [np.nan] * 3 + second["f"][2:4].to_list())


@pytest.mark.filterwarnings("ignore::truefit.CollinearityWarning")
@pytest.mark.parametrize("right", ["a + b + x", "b + a + x", 'relevel(a, "r") + b + x'])
def test_categories_that_are_confounded_in_part_are_compared_as_models(right):
    data = DATA.with_columns(a=pl.when(b="p").then(pl.lit("only")).otherwise("a"))
    fit = truefit.lm(f"y ~ {right}", data)
    terms = right.split(" + ")
    for term in terms:
        smaller = truefit.lm(f"y ~ {' + '.join(x for x in terms if x != term)}", data)
        expected = fit.f_test(smaller)
        assert_allclose(fit.test(term.replace('"', "'")), expected)
        assert_allclose([by_term(fit.anova(kind))[term] for kind in (2, 3)], expected.value)


@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_a_term_or_a_matrix_is_its_parameters(cov):
    fit = truefit.lm("y ~ a + poly(x, 2) + z", DATA, cov=cov)
    matrix, values = np.eye(6)[1:], np.array([0, 0, 0, 0, 1.5])
    gaps = matrix @ fit.params - values
    expected = gaps @ np.linalg.solve(matrix @ fit.vcov @ matrix.T, gaps) / 5
    assert_allclose(fit.test(matrix, values).value, expected)
    assert_allclose(fit.test("a = 0, poly(x,2), z = 1.5"), fit.test(matrix.tolist(), values))
    assert_allclose(fit.test("a"), fit.test("a[q] = a[r] = 0"))
    assert_allclose(fit.test([0, 0, 0, 0, 0, 1]).p, fit.p[5])


def test_a_fit_on_arrays_has_the_tests_of_its_table():
    fit = truefit.fit(DATA["x", "z"], DATA["y"])
    assert_allclose(fit.anova(3)["p"][:-1], fit.p)
    assert_allclose(fit.anova(2)["p"][:-1], fit.p[1:])


def test_absorbed_effects_are_as_dummies():
    fit, dummies = (truefit.lm(f"y ~ a * c + x {x}", DATA) for x in ("| b", "+ b"))
    for kind in 2, 3:
        found, expected = by_term(fit.anova(kind)), by_term(dummies.anova(kind))
        assert_allclose(list(found.values()), [expected[term] for term in found])


def test_a_category_that_was_absorbed_for_its_size_has_no_tests():
    r = np.random.default_rng(1)
    data = {"g": np.arange(8400) // 2, "x": r.normal(size=8400), "y": r.normal(size=8400)}
    fit = truefit.lm("y ~ x + factor(g)", data)
    assert_allclose(fit.anova(2)["p"][0], fit.p[1])
    assert_allclose(fit.test(np.eye(1, len(fit.names), 1)).p, fit.p[1])
    for attempt in "Intercept", "factor(g)", "x - factor(g)[7]", np.eye(1, len(fit.names), 2):
        with pytest.raises(truefit.Error, match="belongs to the absorbed effects"):
            fit.estimate(attempt)
    with pytest.raises(truefit.Error, match="no place in a sequence"):
        fit.anova(1)
    assert fit.anova().equals(fit.anova(2))


def test_instruments_have_wald_tests():
    fit = truefit.lm("y ~ a | x ~ z + b", DATA)
    table = fit.anova()
    assert_allclose(table["f"][:-1], [fit.test("a[q], a[r]").value, fit.t[-1] ** 2])
    assert table["sum_sq"][:-1].is_nan().all() and table["test"][0].startswith("type II Wald")


def test_mistakes_are_named():
    fit = truefit.lm("y ~ a + x", DATA, cov="HC1")
    attempts = {
        "type must be 1, 2 or 3": lambda: fit.anova("II"),
        "need classical errors": lambda: fit.anova(1),
        "no option 'typ'. Did you mean type": lambda: fit.anova(typ=2),
        "named 'b', nor such a term": lambda: fit.test("b"),
        "is a whole term": lambda: fit.test("a = 1"),
        "repeat or contradict": lambda: fit.test("a, a[q]"),
        "values go with a matrix": lambda: fit.test("x", 1),
        "one for each of the 1 rows": lambda: fit.test([0, 1, 0, 0], [1, 2]),
        "Row 1 of the matrix": lambda: fit.test([[0, 1, 0, 0], [0, 0, 0, 0]]),
        "or a matrix of numbers": lambda: fit.test([[0, 1], [1]]),
        "must be the fit's names": lambda: fit.test(pl.DataFrame(np.eye(4))),
    }
    for message, attempt in attempts.items():
        with pytest.raises(truefit.Error, match=message):
            attempt()
