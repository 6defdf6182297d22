"""Average derivatives, through every term."""

import datetime

import numpy as np
import polars as pl
import pytest
from flint import fmpq_mat
from numpy.testing import assert_allclose
from oracle import Exact, rational, root, to_float

import truefit
from truefit.formula.arithmetic import ARITHMETIC, FUNCTIONS
from truefit.formula.averages.derivatives import RULES

BOTH = ["estimate", "se"]
r = np.random.default_rng(0)
DATA = pl.DataFrame(
    {
        "x": r.uniform(0.2, 0.8, 80),
        "z": r.uniform(2, 3, 80),
        "k": r.integers(1, 12, 80),
        "g": np.resize(list("cab"), 80),
        "h": r.random(80) < 0.5,
        "y": r.normal(size=80),
    }
)


def by_differences(fit, data=DATA, step=1e-5):
    """Each row's derivative in x, by the five-point rule."""
    heights = [fit.predict(data.with_columns(pl.col("x") + k * step)) for k in (-2, -1, 1, 2)]
    return np.array([1, -8, 8, -1]) @ heights / (12 * step)


def test_every_function_has_a_rule():
    assert RULES.keys() == FUNCTIONS.keys() | ARITHMETIC.keys()


@pytest.mark.parametrize("function", [name for name in FUNCTIONS if FUNCTIONS[name][1] == "x"])
def test_functions(function):
    operand = "x * z + 1" if function == "acosh" else "x * z / 3"
    fit = truefit.lm(f"y ~ 0 + I(x + {function}({operand}))", DATA)
    assert_allclose(fit.marginal_effects("x", DATA)["estimate"], by_differences(fit).mean(), 1e-9)


@pytest.mark.filterwarnings("ignore::truefit.ExtrapolationWarning")
@pytest.mark.parametrize(
    "right",
    [
        "g * h * x + I(x^2):z",
        "poly(x, 3) * g + poly(z, 2):x",
        "poly(log(x), 2, raw = TRUE) + scale(x) * center(x * z)",
        "bs(x, 5) * h + ns(x * z, 3)",
        "log(x, 3) + log(z, 1 + x) + I(z^x) + I(x^-0.5) + I(-x / (1 - x) / z) + power(x, x)",
        "pmax(x - 0.5, 0) + pmin(z / 5, x) + I(x %% 0.3) + I(z %% x) + I(z %/% x)",
        "ifelse(x > 0.5, log(x - 0.5), x^2) + ifelse(g == 'a', x, z)",
        "x * cut(x, c(0, 0.5, 1)) + offset(3 * x^2)",
        "x * factor(k) * h - x:factor(k):h - factor(k):h",
        "z + offset(x * z)",
        "lag(x, 0:2) + I(x * lead(x))",
    ],
)
def test_terms(right):
    fit = truefit.lm(f"y ~ {right}", DATA)
    slopes = DATA.with_columns(slope=by_differences(fit, step=1e-6)).drop_nans()
    assert_allclose(fit.marginal_effects("x", DATA)["estimate"], slopes["slope"].mean(), 1e-7)
    expected = slopes.group_by("h", "k").agg(pl.col("slope").mean()).sort("h", "k")
    found = fit.marginal_effects("x", DATA, by=["k", "h"])
    assert found["k"].to_list() == expected["k"].cast(pl.String).to_list()
    assert_allclose(found["estimate"], expected["slope"], 1e-6, 1e-7)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-150, 0), (1e150, 0), (1e4, 1.7e9)])
def test_errors_and_digits_are_exact(scale, offset):
    x, y, groups = DATA["x"].to_numpy() * scale + offset, DATA["y"].to_numpy(), DATA["k"]
    data = DATA.with_columns(x=x)
    exact = Exact(np.c_[x, x**2], y, DATA["z"])
    weights = fmpq_mat([[0, 1, 2 * sum(map(rational, x)) / len(x)]])
    variance = (weights * exact.sandwich(groups=groups) * weights.transpose())[0, 0] * 11 / 10
    fit = truefit.lm("y ~ x + I(x^2)", data, weights="z", cluster="k", cov="HC0")
    found = fit.marginal_effects("x", data)[BOTH].row(0)
    assert_allclose(found, [to_float((weights * exact.beta)[0, 0]), root(variance)], 1e-10)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_a_derivative_beyond_the_range_of_floats(scale):
    data, formula = DATA.with_columns(pl.col("x") * scale), "y ~ I(1/x) + I(x^-0.5) + log(x)"
    expected = truefit.lm(formula, DATA).marginal_effects("x", DATA)[BOTH]
    assert_allclose(truefit.lm(formula, data).marginal_effects("x", data)[BOTH] * scale, expected)


def test_a_corner_has_the_mean_of_both_sides():
    data = {"x": [1, 2, 3, 4], "y": [0, 0, 6, 12]}
    fit = truefit.lm("y ~ pmax(x - 2, 0)", data)
    assert_allclose(fit.marginal_effects("x", data, by="x")["estimate"], [0, 3, 6, 6])


def test_frequencies_several_columns_and_groups_that_appear_late(tmp_path):
    data = DATA.sort("g")
    for k in range(4):
        data[20 * k : 20 * k + 20].write_csv(tmp_path / f"{k}.csv")
    repeated = data[np.repeat(np.arange(80), data["k"])]
    fit = truefit.lm("y ~ x * log(z)", data, frequencies="k")
    found = fit.marginal_effects(["x", "z"], str(tmp_path / "*.csv"), by=["h", "g"])
    whole = truefit.lm("y ~ x * log(z)", repeated)
    for name, h, g, *values in found[["name", "h", "g", *BOTH]].rows():
        own = repeated.filter(h=h == "True", g=g)
        assert_allclose(values, whole.marginal_effects(name, own)[BOTH].row(0), 1e-10)
    assert len(found) == 12


def test_many_rows_are_summed_in_pieces():
    x = np.random.default_rng(1).uniform(1, 2, 300_000)
    data = {"x": x, "g": x > 1.7, "y": 3 * x**2}
    found = truefit.lm("y ~ poly(x, 2)", data).marginal_effects("x", data, by="g")
    assert_allclose(found["estimate"], [6 * x[x <= 1.7].mean(), 6 * x[x > 1.7].mean()], 1e-12)


def test_a_dates_effect_is_for_each_of_its_units():
    start = datetime.date(2024, 1, 1)
    days = np.arange(9.0)
    data = {"day": [start + datetime.timedelta(k) for k in days], "y": days**2}
    found = truefit.lm("y ~ poly(day, 2)", data).marginal_effects("day", data)
    assert_allclose(found["estimate"], 8)


def test_a_column_that_cannot_move_alone_has_no_effect():
    data = DATA.with_columns(z=pl.col("x") * 2)
    with pytest.warns(truefit.CollinearityWarning):
        fit = truefit.lm("y ~ x + z + k", data)
    with pytest.warns(truefit.CollinearityWarning, match="estimate for 'x'"):
        assert_allclose(fit.marginal_effects(["x", "k"], data)["estimate"], [np.nan, fit.params[3]])


def test_absorbed_effects_leave_out_their_singletons():
    data = pl.concat([DATA, DATA.head(1).with_columns(k=pl.Series([99]), x=50.0)])
    fit = truefit.lm("y ~ x + I(x^2) | k", data, cov="HC1")
    dummies = truefit.lm("y ~ x + I(x^2) + factor(k)", DATA, cov="HC1")
    for by in None, "k":
        expected = dummies.marginal_effects("x", DATA, by)[BOTH]
        assert_allclose(fit.marginal_effects("x", data, by)[BOTH], expected)


def test_an_instrumented_column_has_its_second_stages_slope():
    fit = truefit.lm("y ~ h | x + I(x^2) ~ z + k", DATA)
    expected = fit.estimate([0, 0, 1, 2 * DATA["x"].mean()])[BOTH]
    assert_allclose(fit.marginal_effects("x", DATA)[BOTH], expected)


@pytest.mark.parametrize(
    ("right", "column", "by", "message"),
    [
        ("x", "w", None, "no column 'w'"),
        ("x", "x", "w", "There is no column 'w'"),
        ("x + g", "g", None, "no slope in 'g'"),
        ("factor(k)", "k", None, "no slope in 'k'"),
        ("cut(x, 3) + floor(9 * x)", "x", None, "no slope in 'x'"),
        ("sqrt(k - 1)", "k", None, r"'sqrt\(k - 1\)' has no finite derivative in 'k' in row"),
        ("diff(x)", "x", None, r"leaves 'diff\(x\)' as it was"),
        ("x:k | k", "k", None, "absorbed effects depend on 'k'"),
    ],
)
def test_mistakes_are_named(right, column, by, message):
    with pytest.raises(truefit.Error, match=message):
        truefit.lm(f"y ~ {right}", DATA).marginal_effects(column, DATA, by)


def test_a_slope_beyond_the_boundary_knots_warns():
    fit, beyond = truefit.lm("y ~ bs(x, 4)", DATA), DATA.with_columns(pl.col("x") + 1)
    with pytest.warns(truefit.ExtrapolationWarning, match="beyond the boundary knots"):
        fit.marginal_effects("x", beyond)
