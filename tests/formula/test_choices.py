"""ifelse, is.na, %in%, & and |, against the same columns made by Polars, whose logic is R's."""

import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import truefit

x, z, g, k, day = map(pl.col, ["x", "z", "g", "k", "day"])


def holed(n=200, seed=0):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(
        {
            "x": rng.normal(size=n),
            "z": rng.normal(size=n),
            "g": rng.choice(["a", "b", "c"], n),
            "k": rng.integers(0, 8, n),
            "day": np.datetime64("2024-01-01") + rng.integers(0, 9, n),
        }
    )
    gaps = [pl.when(pl.Series(rng.random(n) > 0.15)).then(name) for name in frame.columns]
    return frame.select(gaps).with_columns(y=rng.normal(size=n), v=rng.uniform(1, 2, n))


def choice(test, yes, no):
    return pl.when(test).then(yes).when(~test).then(no)


TERMS = {
    "is.na(x)": x.is_null(),
    "is.na(g)": g.is_null(),
    "is.na(day)": day.is_null(),
    "is.na(k + x)": (k + x).is_null(),
    "ifelse(is.na(x), 0, x)": x.fill_null(0),
    "ifelse(is.na(k), z, k)": k.fill_null(z),
    "ifelse(x > 0, log(x), 0)": choice(x > 0, x.log(), 0),
    'ifelse(g == "a", x, z)': choice(g == "a", x, z),
    'ifelse(is.na(g), "none", g)': g.fill_null("none"),
    'ifelse(k < 2, "low", ifelse(k < 5, "mid", g))': choice(
        k < 2, pl.lit("low"), choice(k < 5, pl.lit("mid"), g)
    ),
    'ifelse(is.na(k), "none", k)': k.cast(pl.String).fill_null("none"),
    "ifelse(is.na(k), 0, k)": k.fill_null(0),
    "ifelse(is.na(x), 0, scale(x))": ((x - x.mean()) / x.std()).fill_null(0),
    "center(ifelse(is.na(x), z, x))": x.fill_null(z) - x.fill_null(z).mean(),
    "ifelse(is.na(day), 0, day - as.Date('2024-01-01'))": (day.dt.day() - 1).fill_null(0),
    "I(!is.na(x) & x > 0)": (x > 0).fill_null(False),
    "I(x > 0 & log(x) > -1)": x > np.exp(-1),
    "I(x > 0 | z > 0)": (x > 0) | (z > 0),
    "I(x > 0 & (z > 0 | k == 3))": (x > 0) & ((z > 0) | (k == 3)),
    'I(g %in% c("a", "c"))': g.is_in(["a", "c"]).fill_null(False),
    'I(!g %in% "a")': ~(g == "a").fill_null(False),
    'I(k %in% c(1:3, "6"))': k.is_in([1, 2, 3, 6]).fill_null(False),
    "I(k %% 3 %in% seq(0, 2, 2))": (k % 3 != 1).fill_null(False),
    'I(day %in% c("2024-01-02", "2024-01-05"))': day.dt.day().is_in([2, 5]).fill_null(False),
    'I(day > "2024-01-04")': day > datetime.date(2024, 1, 4),
}


@pytest.mark.parametrize("stored", ["frame", "pandas", "csv", "text"])
@pytest.mark.parametrize("term", TERMS)
def test_a_row_is_dropped_only_if_the_result_is_missing(term, stored, tmp_path):
    data = frame = holed()
    if stored == "csv":
        frame.write_csv(data := tmp_path / "data.csv", null_value="NA")
    elif stored == "pandas":
        data = frame.to_pandas()
    elif stored == "text":
        data = frame.cast({"x": pl.String, "day": pl.String})
    made = frame.with_columns(made=TERMS[term])
    fit, expected = truefit.lm(f"y ~ v + {term}", data), truefit.lm("y ~ v + made", made)
    assert (fit.nobs, fit.n_dropped) == (expected.nobs, made["made"].null_count())
    np.testing.assert_allclose(fit.params, expected.params, rtol=1e-10)
    np.testing.assert_allclose(fit.predict(data), expected.predict(made), atol=1e-12)


@given(st.sampled_from(list(TERMS)), st.integers(0, 199))
def test_one_row_is_predicted_as_it_is_among_many(term, row):
    frame = holed()
    fit = truefit.lm(f"y ~ v + {term}", frame)
    alone = fit.predict(frame.row(row, named=True))
    np.testing.assert_allclose(alone, fit.predict(frame)[[row]], atol=1e-12)


def test_a_column_that_another_term_needs_still_drops_rows():
    frame = holed()
    fit = truefit.lm("y ~ x + ifelse(is.na(x), 0, x^2)", frame)
    assert fit.dropped.by_variable == {"x": frame["x"].null_count()}


def test_rows_that_a_branch_drops_teach_nothing():
    frame = holed().drop_nulls("g")
    formula = 'y ~ scale(v) + ifelse(g == "a", scale(x), 0)'
    complete = frame.filter((g != "a") | x.is_not_null())
    np.testing.assert_allclose(
        truefit.lm(formula, frame).params, truefit.lm(formula, complete).params
    )


def test_a_saved_model_keeps_the_same_rows(tmp_path):
    frame = holed()
    fit = truefit.lm("y ~ is.na(x) + ifelse(is.na(x), 0, x) + z", frame)
    fit.save(tmp_path / "model.json")
    predictions = truefit.load(tmp_path / "model.json").predict(frame)
    assert np.array_equal(np.isnan(predictions), frame["z"].is_null())


def test_numbers_stored_as_text_are_numbers_beside_a_number():
    fits = (
        truefit.lm("y ~ ifelse(is.na(k), 0, k)", holed().cast({"k": dtype}))
        for dtype in (pl.String, pl.Int64)
    )
    np.testing.assert_allclose(*(fit.params for fit in fits))


def test_a_float32_column_holds_the_values_that_are_listed():
    data = {"x": np.float32([0.1, 0.3, 0.5, 0.3]), "y": [1, 5, 1, 5]}
    assert truefit.lm("y ~ I(x %in% c(0.3, 7))", data).slopes == pytest.approx([4])


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("ifelse(x > 0, g, z)", "both be text, or neither"),
        ("ifelse(g, 1, 0)", "'g' is text"),
        ("ifelse(x > 0, 1)", "argument is missing"),
        ("ifelse(x < 0, log(x), 0)", r"'log\(x\)' has no finite value in row \d+"),
        ("I(x %in% z)", "written values"),
        ('I(x %in% c("a"))', "is text, but a number"),
        ("I(k %in% 1:1e9)", "within 10,000 values"),
        ("is.na(w)", "no column 'w'"),
    ],
)
def test_mistakes_are_named(term, message):
    with pytest.raises(truefit.Error, match=message):
        truefit.lm(f"y ~ {term}", holed())


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        *[
            (name, "")
            for name in [
                "ts",
                "rank",
                "gam",
                "logit",
                "polym",
                "cospi",
                "cumsum",
                "sum",
                "lm",
                "abs_diff",
            ]
        ],
        ("rcs", " Use bs(x, df) or ns(x, df)."),
        ("ln", " Use log(x)."),
        ("Log", " Did you mean 'log'?"),
        ("sqtr", " Did you mean 'sqrt'?"),
        ("facto", " Did you mean 'factor'?"),
        ("is_na", " Did you mean 'is.na'?"),
    ],
)
def test_an_unknown_function_is_not_answered_with_an_unrelated_one(name, hint):
    with pytest.raises(truefit.FormulaError) as caught:
        truefit.lm(f"y ~ {name}(x)", holed())
    assert str(caught.value).splitlines()[0] == f"There is no function {name!r}.{hint}"
