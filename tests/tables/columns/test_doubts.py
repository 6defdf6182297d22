"""What a column's values settle is read, and what they leave in doubt is refused."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import truefit
from truefit import DataError


@pytest.fixture
def write(save):
    """A file of columns, by default with a response that no row can pass for a total of."""
    numbers = itertools.count()

    def write(separator=",", **columns):
        columns.setdefault("y", [3, 1, 7, 2, 9, 5][: len(columns["x"])])
        rows = [list(columns), *zip(*columns.values(), strict=True)]
        text = "".join(separator.join(map(str, row)) + "\n" for row in rows)
        return save(text, f"{next(numbers)}.csv")

    return write


def notes(fit):
    return " ".join(fit.design.notes)


@pytest.mark.parametrize("codes", [["10.11", "10.12", "10.20"], ["1.1", "1.2", "2.1"]])
@pytest.mark.parametrize("mark", ",.")
def test_codes_do_not_settle_the_decimal_mark_beside_semicolons(write, codes, mark):
    path = write(";", code=codes, x=[f"1{mark}200", f"2{mark}500", f"1{mark}900"], y=[1, 2, 4])
    with pytest.raises(DataError, match="line 2.*ambiguous"):
        truefit.lm("y ~ x", path)
    slope = np.polyfit([1.2, 2.5, 1.9], [1, 2, 4], 1)[0]
    assert_allclose(truefit.lm("y ~ x", path, decimal=mark).params[1], slope)


def test_days_do_not_settle_the_decimal_mark(write):
    with pytest.raises(DataError, match="ambiguous"):
        truefit.lm("y ~ x", write("\t", day=["01.02", "02.02", "03.02"], x=["1,200", "2,500", 7]))


@pytest.mark.parametrize("shown", ["0.5", "-1.5", "3.1416"])
def test_a_number_that_is_no_code_settles_it(read, write, shown):
    path = write(";", x=["1.234", "2.345"], y=[shown, "7.5"])
    assert read(path)["x"] == [1.234, 2.345]


@pytest.mark.parametrize(
    "cells",
    [[12.345, 14, 11.872, 13.019], [100, 100.125, 100.375, 101], [1.125, 2.375, 30, 9.999]],
)
def test_whole_numbers_among_thousandths_raise_no_doubt_beside_commas(read, write, cells):
    assert read(write(x=cells))["x"] == cells


@pytest.mark.parametrize("cells", [[920, 990, "1.060", "45.130"], [920, 990, "1.065", "1.132"]])
def test_thousands_points_are_still_doubted_beside_commas(read, write, cells):
    with pytest.raises(DataError, match="ambiguous"):
        read(write(x=cells))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("other", ["y", "z"])
def test_hundreds_in_one_file_and_points_in_another_are_in_doubt(read, write, order, other):
    hundreds = write("\t", x=[920, 990], y=[1, 2])
    points = write("\t", x=["1.060", "1.130"], **{"y": [3, 4], other: [3, 4]})
    with pytest.raises(DataError, match="line 2.*ambiguous"):
        truefit.lm("y ~ x", [hundreds, points][::order])
    fit = truefit.lm("y ~ x", [hundreds, points][::order], decimal=",")
    assert_allclose(fit.params[1], 1 / 70)


@pytest.mark.parametrize("order", [1, -1])
def test_one_file_settles_the_order_of_dates_for_another(write, order):
    paths = [write(x=["28/02/2024", "29/02/2024"], y=[0, 1]), write(y=[2], x=["01/03/2024"])]
    fit = truefit.lm("y ~ x", paths[::order])
    assert_allclose(fit.params[1], 1)
    assert "'%d/%m/%Y'" in notes(fit)
    assert_allclose(fit.predict(write(x=["02/03/2024"])), [3])


def test_files_that_disagree_settle_no_order(write):
    days = "28/02/2024", "02/29/2024", "27/02/2024", "01/03/2024"
    paths = [write(x=[day], **{name: [1]}) for day, name in zip(days, "abcd", strict=True)]
    with pytest.raises(DataError, match="ambiguous"):
        truefit.lm("y ~ x", paths)


@pytest.mark.parametrize(
    ("fitted", "new"), [("{}%", "7"), ("{}", "7%"), ("{}%", "$7"), ("${}", "€7")]
)
def test_a_file_to_predict_must_have_the_symbol_of_the_fit(write, tmp_path, fitted, new):
    fit = truefit.lm("y ~ x", write(x=[fitted.format(k) for k in (5, 6, 8)], y=[5, 6, 8]))
    fit.save(tmp_path / "model.json")
    for model in fit, truefit.load(tmp_path / "model.json"):
        with pytest.raises(DataError, match="line 2.*one unit"):
            model.predict(write(x=[new]))
        assert_allclose(model.predict(write(x=[fitted.format(7)])), [7])


def test_none_among_a_few_whole_numbers_is_a_level_of_a_frame():
    fit = truefit.lm("y ~ x", {"x": ["None", "1", "2"] * 4, "y": [0, 5, 6] * 4})
    assert_allclose(fit.predict({"x": ["None", "1", "2"]}), [0, 5, 6], atol=1e-12)
    assert fit.nobs == 12


def test_na_among_codes_is_noted_in_a_column_kept_as_text(write):
    path = write(x=["NA", "EU", "AS"] * 2)
    assert "missing=[]" in notes(truefit.lm("y ~ x", path, text=["x"]))
    assert truefit.lm("y ~ x", path, text=["x"], missing=[]).nobs == 6


def test_grades_are_not_negative_numbers(write):
    data = {"x": ["1-", "2-", "3", "2"] * 3, "y": [1, 2, 4, 3] * 3}
    with pytest.raises(DataError, match=r"'1-' at line 2.*factor"):
        truefit.lm("y ~ x", write(**data))
    for fit in truefit.lm("y ~ factor(x)", write(**data)), truefit.lm("y ~ x", data):
        assert_allclose(fit.predict(data), data["y"])


def test_a_last_minus_is_noted(write):
    fit = truefit.lm("y ~ x", write(x=["120", "5-", "30.5-"], y=[120, -5, -30.5]))
    assert_allclose(fit.params, [0, 1], atol=1e-12)
    assert "negative" in notes(fit)


def test_the_index_that_pandas_writes_to_stata_is_left_out(tmp_path):
    pytest.importorskip("pyreadstat")
    frame = pd.DataFrame({"x": [3.0, 1, 7, 2], "y": [1.0, 2, 4, 4]})
    frame.to_stata(path := tmp_path / "data.dta")
    assert truefit.lm("y ~ .", path).names == ["Intercept", "x"]
    frame.rename(columns={"x": "index"}).to_stata(path, write_index=False)
    assert truefit.lm("y ~ .", path).names == ["Intercept", "index"]
