import math
from datetime import date, datetime

import pytest

from truefit import DataError
from truefit.tables import open_table


@pytest.fixture
def column(read, save):
    """The values of cells written in a column beside the row number."""

    def column(*cells, separator="\t", labels=(), **options):
        rows = [f"n{separator}v"] + [f"{n}{separator}{cell}" for n, cell in enumerate(cells)]
        return read(save("\n".join(rows)), ["v"], labels, **options)["v"]

    return column


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["3504.", ".5", "+1e3", "1.5D+02"], [3504, 0.5, 1000, 150]),
        (["1,234.5", "2,000", "12,34,567"], [1234.5, 2000, 1234567]),
        (["1,234,567", "2,000"], [1234567, 2000]),
        (["1.234,5", "2.000", "\u22120,5"], [1234.5, 2000, -0.5]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["1\u00a0234,5", "2 000"], [1234.5, 2000]),
        (["1'234.5"], [1234.5]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1", "inf", "-Infinity"], [1, math.inf, -math.inf]),
        (["1", "?", "NA", "n/a", "#DIV/0!", "", " - ", "None"], [1] + [None] * 7),
        (
            ["1700000000000000001", "", "-9007199254740993"],
            [1700000000000000001, None, -(2**53) - 1],
        ),
        (["1700000000000000001", "0.5"], [1.7e18, 0.5]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["None", "Na", "-", "NA", " a ", "e\u0301"], ["None", "Na", "-", None, "a", "é"]),
        (["1.2.3", "1.2.10"], ["1.2.3", "1.2.10"]),
        (["2024-02-29", "?"], [date(2024, 2, 29), None]),
        (["01/02/2024", "13/02/2024"], [date(2024, 2, 1), date(2024, 2, 13)]),
        (["1/2/24", "1/13/24"], [date(2024, 1, 2), date(2024, 1, 13)]),
        (["13.02.2024"], [date(2024, 2, 13)]),
        (["5 March 2024", "6 Mar 2024"], [date(2024, 3, 5), date(2024, 3, 6)]),
        (["2024-01-01T12:00:00+02:00"], [datetime(2024, 1, 1, 10)]),
        (["2024-01-01 12:30", "2024-01-02"], [datetime(2024, 1, 1, 12, 30), datetime(2024, 1, 2)]),
        (["1/13/2024 1:05 PM"], [datetime(2024, 1, 13, 13, 5)]),
    ],
)
def test_values_as_people_write_them(column, cells, expected):
    assert column(*cells) == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "two", "3"], r"'v', 'two' at line 3 .* not a number.*missing=\['two'\]"),
        (["1", "2\x1b[0m", "3"], r"'2\\x1b\[0m'"),
        (["$5", "$6", "€7"], r"'€7' at line 4 .*one unit"),
        (["1.5", "2.5", "3,5"], r"'3,5' at line 4 .*decimal=\",\""),
        (["1.5", "1,23.4"], "'1,23.4' at line 3 "),
        ([f"{n}.345" for n in range(1, 30)] + ["1,5"], "'1,5' at line 31 "),
        (["7", "1,234"], r"'1,234' at line 3 .* ambiguous.*decimal=\",\" \(--decimal ,\)"),
        (["01/01/2024", "01/02/2024"], "line 3 .* ambiguous.*date_format=.*--date-format"),
        (["2024-01-01", "2024-02-30", "2024-03-01"], "'2024-02-30' at line 3 .* not a date"),
        (["13/01/2024", "01/13/2024"], "at line"),
    ],
)
def test_a_doubtful_value_is_refused(column, cells, message):
    with pytest.raises(DataError, match=message):
        column(*cells)


def test_options_settle_what_is_ambiguous(column):
    assert column("1,234", decimal=",") == [1.234]
    assert column("1,234", decimal=".") == [1234]
    assert column("01/02/2024", date_format="%m/%d/%Y") == [date(2024, 1, 2)]
    assert column("01/02/2024 10:30", date_format="%d/%m/%Y") == [datetime(2024, 2, 1, 10, 30)]
    assert column("20240102", date_format="%Y%m%d") == [date(2024, 1, 2)]
    assert column("2024-03", date_format="%Y-%m") == [date(2024, 3, 1)]
    with pytest.raises(DataError, match="No column .* dates like '%d/%m/%Y'"):
        column("5", date_format="%d/%m/%Y")
    with pytest.raises(DataError, match="'%Q'"):
        column("5", date_format="%Q")


def test_a_point_is_ambiguous_among_semicolons(column):
    with pytest.raises(DataError, match="ambiguous"):
        column("1.234", "987", separator=";")


def test_other_columns_show_the_decimal_mark(read, save):
    assert read(save('a,b\n0.5,"1,234"\n'))["b"] == [1234]
    assert read(save("a;b;c\n0,5;1,234;1.234\n")) == {"a": [0.5], "b": [1.234], "c": [1234]}


def test_labels_are_text_whatever_they_hold(column):
    cells = ["1.234,5", " 007 ", "3+", "?", "2,5"]
    assert column(*cells, labels=["v"]) == ["1234.5", "007", "3+", None, "2.5"]


def test_a_stray_word_matters_only_in_a_column_that_is_read(read, save):
    table = open_table(save("a,b\n1,2\n3,oops\n5,6\n"))
    assert table.kinds == {"a": "number", "b": "number"}
    assert table.sample()["b"].to_list() == [2, None, 6]
    assert read(table, ["a"]) == {"a": [1, 3, 5]}


def test_nanoseconds_are_kept(save):
    table = open_table(save("t,y\n1970-01-01 00:00:01.000000001,1\n"))
    assert next(table.batches(["t"])).frame["t"].dt.epoch("ns").to_list() == [10**9 + 1]


def test_numbers_on_two_lines_of_one_cell_are_not_a_number(save):
    assert open_table(save('a,b\n"1\n2",1\n"3\n4",2\n5,3\n')).kinds == {"a": "text", "b": "number"}


def test_a_negative_zero_among_padded_numbers_is_no_code(read, save):
    path = save("x\n00.0\n-0.0\n00.1\n-0.1\n00.2\n")
    assert read(path) == {"x": [0.0, 0.0, 0.1, -0.1, 0.2]}
