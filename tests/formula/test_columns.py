"""A column means the same in a file, a frame and a dict, in a fit and in its predictions."""

import csv
import datetime as dt
import itertools
import pickle
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import truefit
from truefit import DataError, FormulaError


@pytest.fixture
def write(tmp_path):
    numbers = itertools.count()

    def write(columns, separator=","):
        path = tmp_path / f"{next(numbers)}.csv"
        with path.open("w", newline="", encoding="utf-8") as file:
            rows = [list(columns), *zip(*columns.values(), strict=True)]
            csv.writer(file, delimiter=separator).writerows(rows)
        return path

    return write


@pytest.fixture(params=["csv", "tsv", "dict", "pandas", "lazy", "parquet"])
def store(request, write, tmp_path):
    """Lists of text and numbers, in each form that holds the text as it is."""
    numbers = itertools.count()

    def parquet(columns):
        pl.DataFrame(columns).write_parquet(path := tmp_path / f"{next(numbers)}.parquet")
        return path

    return {
        "csv": write,
        "tsv": lambda columns: write(columns, "\t"),
        "dict": dict,
        "pandas": pd.DataFrame,
        "lazy": pl.LazyFrame,
        "parquet": parquet,
    }[request.param]


def on_a_line(cells, values):
    """With y = 1 + 2x, and a column of ones in which no row can pass for a total."""
    y = np.array([1 + 2 * (value or 0) for value in values]).tolist()
    return {
        "x": list(cells),
        "y": y,
        "k": [1] * len(cells),
    }


def notes(fit):
    return " ".join(fit.design.notes)


def reloaded(fit, tmp_path):
    fit.save(tmp_path / "model.json")
    return [fit, truefit.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))]


@pytest.mark.parametrize(
    ("cells", "values", "note"),
    [
        (
            ["$1,234.50", "-$5", "$-7", "($8.25)", "$ (9)", "0"],
            [1234.5, -5, -7, -8.25, -9, 0],
            "'$'",
        ),
        (["$1,500", "$900", "$12,000"], [1500, 900, 12000], "thousands"),
        (["1.234,5 €", "7,25 €", "-3 €"], [1234.5, 7.25, -3], "'€'"),
        (["R$ 10,50", "R$ 2,00", "R$ 7"], [10.5, 2, 7], "'R$'"),
        (["(5)", "7", "(1,200.5)", "3-"], [-5, 7, -1200.5, -3], "brackets"),
        (["5%", "12.5 %", "-0.7%", "(3%)"], [0.05, 0.125, -0.007, -0.03], "fractions"),
        (["\uff11\uff12", "\uff13\uff0e\uff15", "\uff0d\uff17"], [12, 3.5, -7], ""),
        (["\uffe5100", "\uffe5\uff12\uff10", "¥7"], [100, 20, 7], "'¥'"),
        (["\u0661\u0662", "\u0663\u066b\u0665", "\u096d"], [12, 3.5, 7], ""),
        (["1,5", "2,25", "7"], [1.5, 2.25, 7], "decimal marks"),
        (["130", "?", "95", "NA", "88", ""], [130, None, 95, None, 88, None], ""),
        (["1.5", "2.25", "7.125"], [1.5, 2.25, 7.125], ""),
    ],
)
def test_numbers_as_people_write_them(store, cells, values, note, tmp_path):
    data = store(on_a_line(cells, values))
    fit = truefit.lm("y ~ x", data)
    assert_allclose(fit.params, [1, 2], atol=1e-9)
    assert note in notes(fit)
    for each in reloaded(fit, tmp_path):
        assert_allclose(each.predict(data), 1 + 2 * np.array(values, float), atol=1e-9)


@pytest.mark.parametrize(
    "cells", [["$5", "$6", "€7"], ["5%", "6%", "0.07"], ["5", "6", "7%"], ["$5", "$6", "HK$7"]]
)
def test_mixed_units_are_refused(store, cells):
    with pytest.raises(DataError, match=f"{re.escape(cells[2])}' at (line 4|row 2).*one unit"):
        truefit.lm("y ~ x", store(on_a_line(cells, [1, 2, 4])))


def test_files_and_predictions_keep_to_one_currency(store):
    dollars = store(on_a_line(["$5", "$6", "$8"], [5, 6, 8]))
    euros = store(on_a_line(["€5", "€6", "€8"], [5, 6, 8]))
    with pytest.raises(DataError, match="one unit"):
        truefit.lm("y ~ x", dollars).predict(euros)
    if hasattr(dollars, "suffix"):
        with pytest.raises(DataError, match="one unit"):
            truefit.lm("y ~ x", [dollars, euros])


@pytest.mark.parametrize("mark", [":", "***", "n.d.", "x"])
@pytest.mark.parametrize(("marked", "at_end"), [(60, False), (60, True), (1, True), (5000, False)])
def test_an_unknown_mark_is_named_with_the_option(store, mark, marked, at_end, tmp_path):
    values = [k + 0.5 for k in range(40)]
    values = values + [None] * marked if at_end else [None] * marked + values
    data = store(on_a_line([mark if x is None else str(x) for x in values], values))
    with pytest.raises(DataError, match=re.escape(f"missing=[{mark!r}]")) as caught:
        truefit.lm("y ~ x", data)
    assert "factor" not in str(caught.value)
    for fit in reloaded(truefit.lm("y ~ x", data, missing=[mark]), tmp_path):
        assert_allclose(fit.params, [1, 2])
        assert fit.dropped == (marked, {"x": marked})
        assert np.isnan(fit.predict(store({"x": [mark], "k": [1]}))).all()


def test_a_mark_far_down_a_column_of_whole_numbers_is_found(store):
    values = [k % 50 for k in range(6000)] + [None, 3]
    data = store(on_a_line(["?" if x is None else str(x) for x in values], values))
    assert_allclose(truefit.lm("y ~ x", data).params, [1, 2])


def test_a_file_without_the_others_symbol_is_refused_unless_it_is_empty(write):
    shares = write(on_a_line(["5%", "6%", "9%"], [0.05, 0.06, 0.09]))
    with pytest.raises(DataError, match="no symbol.*'%'"):
        truefit.lm("y ~ x", [shares, write(on_a_line([5, 6, 9], [5, 6, 9]))])
    assert_allclose(
        truefit.lm("y ~ x", [write(on_a_line(["", ""], [0, 0])), shares]).params, [1, 2]
    )


@pytest.mark.parametrize("seed", range(12))
def test_amounts_in_any_one_style_are_read_exactly(write, seed):
    random = np.random.default_rng(seed)
    marks = str.maketrans(dict(zip(",.", random.choice([",.", ".,", " ,", "'."]), strict=True)))
    unit, negative = random.choice(["${}", "{} €", "£ {}", "{}"]), random.choice(["-{}", "({})"])
    values = (
        random.integers(-(10**9), 10**9, 30) // 10 ** random.integers(0, 8, 30) / 100
    ).tolist()
    cells = [unit.format(f"{abs(x):,.2f}".translate(marks)) for x in values]
    cells = [
        negative.format(cell) if x < 0 else cell for cell, x in zip(cells, values, strict=True)
    ]
    for data in (columns := {"x": cells, "y": values}), write(columns):
        assert_allclose(truefit.lm("y ~ x", data).params, [0, 1], rtol=1e-14, atol=1e-9)


def test_factor_is_advised_for_a_scale(write):
    data = write({"y": np.arange(12) ** 2.5, "rooms": ["None", "2", "3", "4+"] * 3})
    with pytest.raises(DataError, match=r"'4\+' at line 5.*factor"):
        truefit.lm("y ~ rooms", data)
    assert len(truefit.lm("y ~ factor(rooms)", data).names) == 4


def test_objects_of_mixed_types_are_read_as_cells():
    data = on_a_line([1.234, "?", 920, ":", Decimal("2.5"), "7"], [1.234, 0, 920, 0, 2.5, 7])
    with pytest.raises(DataError, match=r"':' at row 3 .*missing=\['\?', ':'\]"):
        truefit.lm("y ~ x", data)
    assert_allclose(truefit.lm("y ~ x", data, missing=["?", ":"]).params, [1, 2])


@pytest.mark.parametrize("x", [[1, -999, 2, 4], [1, -999.0, 2.5, 4], ["1", "-999.0", "2.5", "4"]])
def test_a_number_may_be_a_mark(store, x, tmp_path):
    x = [float(each) for each in x] if isinstance(x[1], float) else x
    data = store(on_a_line(x, [1.0, 0, float(x[2]), 4]))
    for fit in reloaded(truefit.lm("y ~ x", data, missing=[-999]), tmp_path):
        assert_allclose(fit.params, [1, 2])
        assert_allclose(fit.predict(store({"x": [-999, 3], "k": [1, 1]})), [np.nan, 7])
    assert truefit.lm("y ~ factor(x)", data, missing=[-999]).nobs == 3


def test_marks_among_dates_and_categories():
    days = [dt.date(1970, 1, 2), dt.date(9999, 12, 31), dt.date(1970, 1, 4), dt.date(1970, 1, 9)]
    data = on_a_line(days, [1, 0, 3, 8]) | {"g": pd.Categorical(["a", "b", "unknown", "b"])}
    assert_allclose(truefit.lm("y ~ x", data, missing=["9999-12-31"]).params, [1, 2])
    assert truefit.lm("y ~ g", data, missing="unknown").names == ["Intercept", "g[b]"]


REGIONS = {"g": ["NA", "EU", "AS", ""] * 3, "y": [1, 2, 4, 0] * 3}


def test_a_level_named_like_a_mark_is_kept_and_predicted(store, write, tmp_path):
    for fit in reloaded(truefit.lm("y ~ g", store(REGIONS), missing=[]), tmp_path):
        assert fit.nobs == 9
        for labels in ["NA"], ["NA", "EU", ""]:
            new = {"g": labels, "k": [1] * len(labels)}
            for data in store(new), write(new):
                assert_allclose(fit.predict(data), [1, 2, np.nan][: len(labels)])


def test_a_frames_level_survives_a_file_with_that_mark_among_numbers(write):
    count = 30_000
    data = {"g": ["NA", "EU"] * count, "x": np.arange(2.0 * count)}
    fit = truefit.lm("y ~ g + x", data | {"y": data["x"] + [5, 0] * count})
    new = write({"g": data["g"], "x": [1.5, "NA"] * count})
    assert_allclose(fit.predict(new), [6.5, np.nan] * count)


def test_a_file_says_when_it_drops_what_may_be_a_code(write):
    assert "'NA' in 'g' was read as missing" in notes(truefit.lm("y ~ g", write(REGIONS)))


CODES = ["01.1", "01.10", "011", "11"]


@pytest.mark.parametrize("codes", [CODES, ["1.1", "1.10", "1.2", "2"], ["007", "07", "7", "70"]])
@pytest.mark.parametrize(("term", "text"), [("factor(g)", None), ("g", ["g"])])
def test_codes_stay_apart(store, write, codes, term, text, tmp_path):
    data = store({"g": codes * 3, "y": [1, 2, 4, 8] * 3})
    for fit in reloaded(truefit.lm(f"y ~ 0 + {term}", data, text=text), tmp_path):
        assert {name[len(term) + 1 : -1] for name in fit.names} == set(codes)
        for code, expected in zip(codes, [1, 2, 4, 8], strict=True):
            assert_allclose(fit.predict(write({"g": [code], "k": [1]})), [expected])
            assert_allclose(fit.predict({"g": [code]}), [expected])


def test_codes_that_would_merge_as_numbers_need_no_option(store):
    data = store({"g": CODES * 3, "y": [1, 2, 4, 8] * 3})
    assert_allclose(truefit.lm("y ~ 0 + g", data).params, [1, 2, 4, 8])
    assert_allclose(truefit.lm("y ~ as.numeric(g)", data).slopes, [4.5 / 9.9])


def test_leading_zeros_are_noted_only_where_they_are_lost(write):
    data = write({"g": ["007", "012"] * 2, "y": [1, 5, 2, 7]})
    assert "start with zeros" in notes(truefit.lm("y ~ g", data))
    assert not notes(truefit.lm("y ~ factor(g)", data))


def test_an_unseen_code_is_not_taken_for_its_number(write):
    fit = truefit.lm("y ~ factor(g, ref = 2)", write({"g": ["011", "02"] * 2, "y": [1, 2] * 2}))
    assert fit.names == ["Intercept", "factor(g, ref = 2)[011]"]
    assert_allclose(fit.predict({"g": [11, 2]}), [1, 2])
    with pytest.raises(DataError, match="level '0011'"):
        fit.predict(write({"g": ["0011"], "k": [1]}))


@pytest.mark.parametrize(
    "labels", [[*CODES, "6", "6.0"], ["a", "b", "c", "d", "é", "e\u0301"], [*"abcde", " e "]]
)
def test_levels_and_clusters_agree_on_which_labels_are_one(store, labels):
    x, y = np.random.default_rng(1).normal(size=(2, 30))
    data = store({"g": labels * 5, "x": x.tolist(), "y": y.tolist()})
    expected = truefit.fit(x, y, cluster=[0, 1, 2, 3, 4, 4] * 5).se
    assert_allclose(truefit.lm("y ~ x", data, cluster="g").se, expected)
    assert_allclose(truefit.fit(x, y, cluster=labels * 5).se, expected)
    fit = truefit.lm("y ~ 0 + factor(g)", data)
    assert len(fit.names) == 5
    assert_allclose(fit.predict({"g": labels[4:]}), y.reshape(5, 6)[:, 4:].mean())


def test_text_is_compared_as_levels_are():
    data = {"g": ["é", "e\u0301", " é", "a"], "y": [3, 3, 3, 1]}
    assert_allclose(truefit.lm('y ~ I(g == "e\u0301")', data).params, [1, 2])


def test_many_labels_with_a_late_spelling():
    labels = [f"é{k % 3000}" for k in range(9000)] + ["e\u03017"]
    fit = truefit.lm("y ~ 1", {"g": labels, "y": np.arange(9001.0)}, cluster="g")
    assert fit.f.df2 == 2999


def test_the_option_text_keeps_any_column_as_written(store):
    data = store({"g": ["6", "6.0", "7"] * 2, "n": [1, 1, 2, 2, 10, 10], "y": [1, 2, 4, 3, 0, 7]})
    assert truefit.lm("y ~ g", data, text="g").names == ["Intercept", "g[6.0]", "g[7]"]
    assert truefit.lm("y ~ n", data, text=["n"]).names == ["Intercept", "n[10]", "n[2]"]
    with pytest.raises(FormulaError, match="text: There is no column 'h'"):
        truefit.lm("y ~ g", data, text=["h"])


@pytest.mark.parametrize("g", [["10001", "10002", "90210"], ["0.5", "1", "2"], ["01", "02", "NA"]])
def test_numerals_that_a_frame_holds_as_text_on_purpose_are_categories(g):
    fit = truefit.lm("y ~ g", {"g": g * 3, "y": range(9)})
    assert len(fit.names) == 3
    assert "holds numbers as text" in notes(fit)


def test_a_decimal_mark_for_one_column_leaves_anothers_digits_as_categories():
    data = {"g": ["10", "20", "30"] * 2, "x": ["1,5", "2", "7", "1", "3,5", "9"], "y": range(6)}
    assert truefit.lm("y ~ x + g", data, decimal=",").names == ["Intercept", "x", "g[20]", "g[30]"]


def test_text_that_a_formula_computes_with_is_numbers():
    data = {"y": ["3", "5", "9"], "x": ["1", "2", "4"], "w": ["1", "2", "1"]}
    assert_allclose(truefit.lm("y ~ as.numeric(x)", data, weights="w").params, [1, 2])


@pytest.mark.parametrize("cells", [["920", "990", "1.060", "1.130"], ["5", "1.200", "2.350"]])
def test_points_that_may_group_thousands(store, cells):
    values = [int(cell.replace(".", "")) for cell in cells]
    data = store(on_a_line(cells, values))
    with pytest.raises(DataError, match=r"'1\.\d+' at (line|row) .*ambiguous.*decimal="):
        truefit.lm("y ~ x", data)
    fit = truefit.lm("y ~ x", data, decimal=",")
    assert_allclose(fit.params, [1, 2])
    assert_allclose(fit.predict(store({"x": ["1.500"], "k": [1]})), [3001])


@pytest.mark.parametrize("order", [1, -1])
def test_such_points_are_found_wherever_they_start(write, order):
    values = np.repeat(np.arange(900, 1100), 300)[::order]
    data = write(on_a_line([f"{x:,}".replace(",", ".") for x in values], values), "\t")
    with pytest.raises(DataError, match="ambiguous.*decimal="):
        truefit.lm("y ~ x", data)


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize("answers", [["1,2", "3", "2,4"], ["1,2", "1,2,3", "2"]])
def test_lists_of_answers_show_no_decimal_mark(write, separator, answers):
    data = write({"x": ["1.013", "1.021", "1.008"], "y": [13, 21, 8], "q": answers}, separator)
    assert_allclose(truefit.lm("y ~ x", data).params, [-1000, 1000])


def dated(first, count, step, format):
    days = [first + dt.timedelta(step * k) for k in range(count)]
    counts = [(day - dt.date(1970, 1, 1)).days for day in days]
    return on_a_line([day.strftime(format) for day in days], counts), days


@pytest.mark.parametrize(
    ("first", "step", "format", "given"),
    [
        (dt.date(1940, 3, 25), 100, "%m/%d/%y", "%m/%d/19%y"),
        (dt.date(1940, 3, 25), 100, "%m/%d/%y", "%m/%d/%y"),
        (dt.date(1950, 3, 25), 110, "%d-%b-%y", "%d-%b-%y"),
        (dt.date(2020, 3, 25), 70, "%m/%d/%y", "%m/%d/20%y"),
        (dt.date(2024, 1, 1), 1, "%y-%m-%d", "%y-%m-%d"),
        (dt.date(2013, 1, 1), 7, "%y.%m.%d", "%y.%m.%d"),
    ],
)
def test_two_digit_years_in_doubt(store, first, step, format, given, tmp_path):
    columns, days = dated(first, 200, step, format)
    with pytest.raises(DataError, match="at (line|row) .*ambiguous.*date_format="):
        truefit.lm("y ~ x", store(columns))
    for fit in reloaded(truefit.lm("y ~ x", store(columns), date_format=given), tmp_path):
        assert_allclose(fit.params, [1, 2], atol=1e-7)
        assert f"{days[0]} to {days[-1]}" in notes(fit)
        for row in 0, -1:
            new = store({"x": [columns["x"][row]], "k": [1]})
            assert_allclose(fit.predict(new), [columns["y"][row]])
        assert_allclose(fit.predict({"x": ["1970-01-03"]}), [5])


@pytest.mark.parametrize(
    ("first", "step", "format"),
    [
        (dt.date(1985, 3, 25), 60, "%m/%d/%y"),
        (dt.date(2024, 1, 1), 1, "%d/%m/%y"),
        (dt.date(1990, 1, 1), 11, "%y-%m-%d"),
    ],
)
def test_two_digit_years_that_the_values_settle(store, first, step, format):
    columns, days = dated(first, 200, step, format)
    fit = truefit.lm("y ~ x", store(columns))
    assert_allclose(fit.params, [1, 2], atol=1e-7)
    assert f"{days[0]} to {days[-1]}" in notes(fit)


def test_the_order_of_a_few_dates_is_not_guessed(store):
    for cells in ["24-03-05", "24-03-06", "24-03-17"], ["01/02/2024", "01/03/2024", "02/03/2024"]:
        with pytest.raises(DataError, match="order of the day.*date_format="):
            truefit.lm("y ~ x", store(on_a_line(cells, [1, 2, 7])))


def test_a_date_format_must_suit_some_column(store):
    with pytest.raises(DataError, match="dates like '%Y%m%d'"):
        truefit.lm("y ~ x", store(on_a_line("aba", [1, 2, 1])), date_format="%Y%m%d")


def test_files_cannot_disagree_about_the_century(write):
    files = [write(dated(dt.date(year, 1, 1), 50, 30, "%m/%d/%y")[0]) for year in (1955, 1975)]
    with pytest.raises(DataError, match="century"):
        truefit.lm("y ~ x", files, date_format="%m/%d/%y")


def test_a_date_format_is_kept_for_prediction(store):
    fit = truefit.lm(
        "y ~ x", store(dated(dt.date(1970, 1, 1), 9, 1, "%Y%m%d")[0]), date_format="%Y%m%d"
    )
    assert_allclose(fit.predict(store({"x": ["19700103"], "k": [1]})), [5])


@pytest.mark.parametrize("time", ["00:00:00.0000000", "23:59:59.9999999"])
def test_far_dates_with_fine_times_do_not_wrap_round(store, time):
    days = [dt.date(2024, 1, 1), dt.date(1, 1, 1), dt.date(9999, 12, 31)]
    data = store({"x": [f"{day} {time}" for day in days], "y": [day.toordinal() for day in days]})
    fit = truefit.lm("y ~ x", data)
    new = {"x": [f"2500-01-01 {time}"]}
    assert_allclose(fit.predict(new), [dt.date(2500, 1, 1).toordinal()])


def test_a_fit_on_nanoseconds_predicts_far_dates():
    fit = truefit.lm("y ~ x", {"x": [pd.Timestamp(k) for k in (0, 1, 3)], "y": [0, 1, 3]})
    expected = (dt.date(2500, 1, 1) - dt.date(1970, 1, 1)).days * 86400e9
    for far in dt.date(2500, 1, 1), dt.datetime(2500, 1, 1), np.datetime64("2500"), "2500-01-01":
        assert_allclose(fit.predict({"x": [far]}), [expected])


MONTHS = pd.period_range("1970-01", periods=3, freq="M")
SPANS = pd.to_timedelta([0, 31, 59], "D")


@pytest.mark.parametrize(
    "x",
    [
        MONTHS,
        list(MONTHS),
        pytest.param(
            pa.table(pd.DataFrame({"x": MONTHS}))["x"],
            marks=pytest.mark.skipif(
                pl.__version__.startswith("1."), reason="Polars 1 warns, and loads the ordinals"
            ),
        ),
        MONTHS.to_timestamp().tz_localize("UTC").tz_convert("Asia/Tokyo"),
        SPANS,
        list(SPANS.to_pytimedelta()),
        pl.Series(SPANS),
    ],
)
def test_periods_zones_and_durations_count_days(x, tmp_path):
    for fit in reloaded(truefit.lm("y ~ x", {"x": x, "y": [1, 63, 119]}), tmp_path):
        assert_allclose(fit.params, [1, 2])
        assert "'x' is counted in days" in notes(fit)
        assert_allclose(fit.predict({"x": x}), [1, 63, 119])
    assert len(truefit.lm("y ~ factor(x)", {"x": x, "y": [1, 63, 119]}).names) == 3


def test_durations_are_levels_in_order_of_length():
    fit = truefit.lm("y ~ 0 + factor(x)", {"x": pd.to_timedelta([10, 2, 1], "h"), "y": [3, 2, 1]})
    assert_allclose(fit.params, [1, 2, 3])


def test_a_duration_is_not_compared_with_a_bare_number():
    with pytest.raises(FormulaError, match="no unit"):
        truefit.lm("y ~ I(x > 40)", {"x": SPANS, "y": [1, 2, 4]})


def test_an_index_that_was_read_back_as_a_column_is_left_out():
    for name in "Unnamed: 0", "__index_level_0__":
        fit = truefit.lm("y ~ .", {name: [0, 1, 2], "x": [1, 4, 2], "y": [3, 9, 5]})
        assert fit.formula == "y ~ x"
        assert "a pandas index" in notes(fit)


def test_true_stored_as_255():
    flags = np.uint8([0, 255, 1, 0]).view(bool)
    for formula in "y ~ f", "y ~ as.numeric(f)":
        for f in flags, np.ma.array(flags), pd.Series(flags):
            assert_allclose(truefit.lm(formula, {"f": f, "y": [1, 3, 3, 1]}).params, [1, 2])


@pytest.mark.parametrize("encoding", ["mask", "encode"])
def test_a_null_in_a_dictionary_is_missing(encoding):
    x, g = (pa.array(v).dictionary_encode(encoding) for v in ([1, None, 2, 4, 5], [*"aabb", None]))
    fit = truefit.lm("y ~ x", pa.table({"x": x, "g": g, "y": [3, 0, 5, 9, 0]}), cluster="g")
    assert_allclose(fit.params, [1, 2])
    assert fit.dropped == (2, {"x": 1, "g": 1})


@pytest.mark.parametrize(
    "index", [[7, 3, 9, 1], pd.Index([7, 3, 9, 1], name="id"), [[7, 3, 9, 1]] * 2]
)
def test_a_stored_index_is_left_out(index, tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 4, 8], "y": [3, 5, 9, 17]}, index)
    frame.to_parquet(path := tmp_path / "frame.parquet")
    for data in pa.table(frame), path, [path, path]:
        assert truefit.lm(None, data).formula == truefit.lm("y ~ .", data).formula == "y ~ x"
        if frame.index.name:
            assert truefit.lm("y ~ id", data).names == ["Intercept", "id"]


@pytest.mark.parametrize("first", [4 * 10**18, 95 * 10**17, 10**30])
def test_long_keys_keep_every_digit(first, tmp_path):
    keys = [first + k for k in range(40)] * 2
    frame = pl.DataFrame({"g": list(map(Decimal, keys)), "y": list(range(40)) * 2})
    frame.write_parquet(parquet := tmp_path / "keys.parquet")
    frame.write_csv(text := tmp_path / "keys.csv")
    objects = [frame.to_dict(as_series=False), {"g": keys, "y": frame["y"]}]
    for data in frame, frame.to_arrow(), frame.to_pandas(), parquet, text, *objects:
        assert truefit.lm("y ~ 1", data, cluster="g").f.df2 == 39
        assert_allclose(truefit.lm("y ~ 0 + factor(g)", data).params, range(40), atol=1e-9)
        if first < 2**64:
            assert_allclose(truefit.lm("y ~ g", data).slopes, [1])


def test_one_row_or_one_variable_needs_no_table():
    frame = pd.DataFrame({"x": [1, 2, 4, 8], "g": list("abab"), "y": [3, 5, 9, 17]})
    assert_allclose(truefit.lm("y ~ x + g", frame).predict(frame.iloc[2]), [9])
    fit = truefit.lm("y ~ x", frame)
    for new in 5, 5.0, [5], np.array([5]), pd.Series([5]), pl.Series([5]), pd.Series({"x": 5}):
        assert_allclose(fit.predict(new), [11])


def test_full_width_operators():
    data = {"a\uff5eb": [1, 2, 4, 7], "z": [1, 0, 0, 1], "y": [3, 5, 9, 15]}
    assert_allclose(truefit.lm("y \uff5e `a\uff5eb` \uff0b z", data).params, [1, 2, 0], atol=1e-9)
