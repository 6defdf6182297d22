import datetime as dt
import math
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from formula.designs import Rebatched, columns_of, design_of, predictors

import truefit
from truefit import DataError, FormulaError
from truefit.formula import learn

DATA = {"y": [1.0, 3, 2], "x": [1, 2, 6], "z": [4.0, 9, 16], "g": list("aba")}


def values(term, data=DATA, **roles):
    (column,) = columns_of(f"y ~ {term}", data, **roles).values()
    return column


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(-x^2)", [-1, -4, -36]),
        ("I(2^-x)", [0.5, 0.25, 1 / 64]),
        ("I(x^2^0)", [1, 2, 6]),
        ("I(z - x - 1)", [2, 6, 9]),
        ("I(z / 2 * x)", [2, 9, 48]),
        ("I(z %% 5 + x %/% 2)", [4, 5, 4]),
        ("I(x > 1 & !(z >= 16))", [0, 1, 0]),
        ("I((x > 1) + (z > 1))", [1, 2, 2]),
        ("I(x * (g == 'a'))", [1, 0, 6]),
        ("I('a' != g)", [0, 1, 0]),
        ("np.sqrt(z)", [2, 3, 4]),
        ("log(z, base = 2)", [2, math.log2(9), 4]),
        ("log1p(x)", [math.log(2), math.log(3), math.log(7)]),
        ("cos(pi * x)", [-1, 1, 1]),
        ("pmax(x - 2, 0)", [0, 0, 4]),
        ("center(x)", [-2, -1, 3]),
        ("scale(x)", np.array([-2, -1, 3]) / math.sqrt(7)),
        ("scale(x, scale = FALSE)", [-2, -1, 3]),
        ("scale(x, center = F)", np.array([1, 2, 6]) / math.sqrt(41 / 2)),
        ("center(center(x)^2)", np.array([4, 1, 9]) - 14 / 3),
    ],
)
def test_values(term, expected):
    np.testing.assert_allclose(values(term), expected, rtol=1e-14)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "i8", "u8"])
def test_integers_never_overflow(dtype):
    top = int(np.iinfo(dtype).max)
    data = {"y": [1.0, 2], "x": np.array([top, 3], dtype)}
    assert values("I(x * x)", data) == pytest.approx([top**2, 9], rel=1e-15)
    assert values("I(x + x)", data) == [float(2 * top), 6]
    assert values("I(-x)", data) == [-float(top), -3]
    assert values("x:I(x)", data) == pytest.approx([top**2, 9], rel=1e-15)


def test_large_integers_keep_their_last_digits():
    start = 1_700_000_000_000_000_001
    data = {"y": [1.0, 3, 2], "t": start + np.array([0, 1, 5])}
    assert values(f"I(t - {start})", data) == [0, 1, 5]
    assert values("I(t %% 10)", data) == [1, 2, 6]
    assert values("center(t)", data) == pytest.approx([-2, -1, 3], abs=1e-14)
    (rows,) = design_of("y ~ t", data).read((data,), observed=True)
    assert np.shares_memory(rows.dense[0], data["t"])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ log(x)", r"'log\(x\)' has no finite value in row 2, where it is given 0"),
        ("log(x) ~ y", "row 2"),
        ("y ~ exp(log(x))", "row 2"),
        ("y ~ sqrt(x)", "row 3, where it is given -1"),
        ("y ~ I(1/x)", "row 2"),
        ("y ~ x + z", "'z' is infinite in row 3"),
        ("y ~ I(y * 1e200):I(y * 2e200)", "too large in row 1"),
        ("y ~ poly(x, 3)", "needs 4 or more different values"),
        ("y ~ scale(x * 0)", "needs 2 or more different values"),
    ],
)
def test_values_that_cannot_be_computed(formula, message):
    data = {"y": [None, 1.0, 2, 3], "x": [-5, 1, 0, -1], "z": [0, 0, 0, math.inf]}
    with pytest.raises(DataError, match=message):
        learn(formula, Rebatched(data, 3))


def exact_polynomials(x, degree):
    """Gram-Schmidt in rationals, scaled as R's poly is."""
    x = np.array([Fraction(value) for value in x.tolist()])
    basis = [x**0]
    for _ in range(degree):
        column = x * basis[-1]
        basis.append(column - sum(p * (p @ column / (p @ p)) for p in basis[-2:]))
    return np.array(
        [
            [math.copysign(math.sqrt(v * v / n), (v > 0) - 0.5) for v in p]
            for p in basis[1:]
            for n in [p @ p]
        ]
    ).T


STEPS = np.sort(np.random.default_rng(1).integers(0, 500, 40))


@pytest.mark.parametrize("size", [1, 7, 40])
@pytest.mark.parametrize(
    "x",
    [STEPS, 1.7e9 + STEPS / 8, 1_700_000_000 * 10**9 + STEPS, STEPS * 2.0**600, STEPS * 2.0**-600],
    ids=["plain", "seconds", "nanoseconds", "huge", "tiny"],
)
def test_poly_has_thirteen_digits(x, size):
    data = {"y": np.ones(40), "x": x}
    found = predictors(learn("y ~ poly(x, 6)", Rebatched(data, size)).design, data)
    np.testing.assert_allclose(found, exact_polynomials(x, 6), rtol=0, atol=3e-14)


def test_poly_is_orthonormal_on_many_skewed_rows():
    data = {"y": np.ones(50_000), "x": np.sort(np.random.default_rng(2).lognormal(size=50_000))}
    found = predictors(design_of("y ~ poly(x, 5)", data), data)
    np.testing.assert_allclose(found.T @ found, np.eye(5), atol=1e-12)


def test_raw_and_nested_poly():
    assert columns_of("y ~ poly(x, degree=2, raw=True)", DATA) == {
        "poly(x, degree = 2, raw = True)[1]": [1, 2, 6],
        "poly(x, degree = 2, raw = True)[2]": [1, 4, 36],
    }
    found = predictors(design_of("y ~ poly(scale(x), 2)", DATA), DATA)
    np.testing.assert_allclose(found, exact_polynomials(np.array(DATA["x"]), 2), atol=1e-14)


def test_frequencies_act_as_repeated_rows_and_weights_do_not():
    data = pl.DataFrame({"y": 1.0, "x": [1.0, 2, 4, 8, 99], "n": [3, 1, 2, 5, 0]})
    formula = "y ~ scale(x) + poly(x, 2)"
    for role, same in [
        ("frequencies", data[np.repeat(range(5), data["n"])]),
        ("weights", data[:4]),
    ]:
        found = predictors(design_of(formula, data, **{role: "n"}), data)
        np.testing.assert_allclose(found, predictors(design_of(formula, same), data), rtol=1e-13)


def test_transforms_are_learnt_from_complete_rows_and_reused():
    design = design_of("y ~ center(x)", {"y": [1, 2, None], "x": [1, 3, 100]})
    assert predictors(design, {"x": [10]}).item() == pytest.approx(8)


@pytest.mark.parametrize(
    ("right", "passes"),
    [("x * g", 1), (".", 1), ("poly(x, 2) + scale(z)", 2), ("poly(scale(x), 2)", 3)],
)
def test_passes(right, passes):
    table = Rebatched(DATA, 2)
    learn(f"y ~ {right}", table)
    assert table.passes == passes


def test_offsets_are_taken_off_the_response():
    design = design_of("y ~ offset(x) + offset(sqrt(z))", DATA)
    (observed,), (new,) = (design.read((DATA,), observed=flag) for flag in (True, False))
    assert observed.responses[0].tolist() == [-2, -2, -8]
    assert observed.offset.tolist() == new.offset.tolist() == [3, 5, 10]


@pytest.mark.parametrize("stored", ["ms", "us", "ns"])
@pytest.mark.parametrize(
    ("last", "unit", "counts"),
    [
        (dt.datetime(1970, 1, 4), "days", [1, 2, 3]),
        (dt.datetime(1970, 1, 1, 1), "seconds", [86_400, 172_800, 3600]),
        (dt.datetime(1970, 1, 1, 0, 0, 0, 5000), "milliseconds", [864e5, 1728e5, 5]),
    ],
)
def test_dates_count_the_longest_unit_that_loses_nothing(last, unit, counts, stored):
    times = pl.Series([dt.datetime(1970, 1, 2), dt.datetime(1970, 1, 3), last])
    data = {"y": DATA["y"], "t": times.dt.cast_time_unit(stored)}
    design = learn("y ~ t", Rebatched(data, 1)).design
    assert design.notes == (f"'t' is counted in {unit} since 1970-01-01 (UTC).",)
    assert predictors(design, data).ravel().tolist() == counts
    assert predictors(design, {"t": [dt.date(1970, 1, 2)]}).item() == counts[0]


def test_dates_in_new_data():
    design = design_of("y ~ t", {"y": [1, 2], "t": [dt.date(2020, 1, 1), dt.date(2020, 1, 5)]})
    assert predictors(design, {"t": [dt.datetime(2020, 1, 1, 12)]}).item() == 18262.5
    with pytest.raises(DataError, match="'t' must hold dates, but has 5 in row 0"):
        predictors(design, {"t": [5]})


WRITTEN = pl.DataFrame(
    {
        "y": [1.0, 3, 2],
        "day": [dt.date(2023, 12, 31), dt.date(2024, 1, 1), dt.date(2024, 1, 3)],
        "flag": [True, False, True],
        "cyl": [4, 6, 6],
    }
)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ('day > "2024-01-01"', [0, 0, 1]),
        ('"2024-01-01" <= day', [0, 1, 1]),
        ('day == ("2024-1-1")', [0, 1, 0]),
        ('day < "2024-01-01 00:00:01"', [1, 1, 0]),
        ('day >= "2024-01-01T00:30:00+01:00"', [0, 1, 1]),
        ('as.Date("2024-01-01") != day', [1, 0, 1]),
        ('day - as.Date("2024-01-01")', [-1, 0, 2]),
        ("flag == TRUE", [1, 0, 1]),
        ('flag == "true"', [1, 0, 1]),
        ('"FALSE" == flag', [0, 1, 0]),
        ("flag != T", [0, 1, 0]),
        ("false == flag", [0, 1, 0]),
        ('cyl == "6"', [0, 1, 1]),
        ("cyl != 6.0", [1, 0, 0]),
    ],
)
def test_a_written_value_is_read_as_the_column_beside_it(term, expected, tmp_path):
    WRITTEN.write_csv(tmp_path / "data.csv")
    sources = [WRITTEN, tmp_path / "data.csv"]
    if not {"T", "false"} & set(term.split()) and "FALSE" not in term:
        sources.append(WRITTEN.cast(pl.String).cast({"y": pl.Float64}))
    for data in sources:
        assert values(f"I({term})", data) == expected


def test_a_written_time_keeps_its_nanoseconds():
    start = np.datetime64("2024-01-01T00:00:00", "ns")
    data = {"y": DATA["y"], "t": start + np.arange(3)}
    assert values('I(t > "2024-01-01 00:00:00.000000001")', data) == [0, 0, 1]


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("day > 2024-01-01", "not a date. Write one in quotes"),
        ("2024 < day", "not a date"),
        ('day > "2024-02-30"', "not a date"),
        ('flag == "yes"', 'TRUE or FALSE, not with "yes"'),
        ('cyl > "many"', "is text, but a number is needed"),
    ],
)
def test_a_written_value_that_does_not_suit_its_column(term, message):
    with pytest.raises(FormulaError, match=message):
        values(f"I({term})", WRITTEN)


ISO_DAYS = [f"1970-01-{day:02}" for day in range(2, 12)]


@pytest.mark.parametrize(
    "make",
    [dict, pl.DataFrame, pl.LazyFrame, pd.DataFrame, lambda d: pd.DataFrame(d).astype({"t": "O"})],
)
@pytest.mark.parametrize("formula", ["y ~ t", "y ~ ."])
def test_iso_text_in_a_frame_is_dates(make, formula):
    data = make({"t": [*ISO_DAYS, "", None], "y": [5.0 + 2 * day for day in range(1, 13)]})
    fit = truefit.lm(formula, data)
    assert fit.params == pytest.approx([5, 2])
    assert (fit.n_dropped, fit.design.date_columns) == (2, ("t",))
    assert fit.predict({"t": ["1970-01-21 12:00"]}) == pytest.approx([46])
    assert fit.predict({"t": dt.date(1970, 1, 21)}) == pytest.approx([45])


def test_iso_text_can_still_be_categories():
    data = {"y": np.arange(22), "t": [*ISO_DAYS, "soon"] * 2}
    with pytest.raises(DataError, match="'t', 'soon' at row 10 is not a date"):
        design_of("y ~ t", data)
    assert len(design_of("y ~ factor(t)", data).predictors) == 10
    assert len(design_of("y ~ t", data | {"t": pd.Categorical(data["t"])}).predictors) == 10
