import gzip
import io
import json
import tempfile
import zipfile
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import truefit
from truefit import DataError
from truefit.tables import open_table


def parquet(**columns):
    pl.DataFrame(columns).write_parquet(content := io.BytesIO())
    return content.getvalue()


def workbook(**sheets):
    with xlsxwriter.Workbook(
        content := io.BytesIO(), {"default_date_format": "yyyy-mm-dd"}
    ) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return content.getvalue()


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


FORMATS = {
    "text": b"a,b\n1,u\n2,v\n",
    "gzip": gzip.compress(b"a,b\n1,u\n2,v\n"),
    "parquet": parquet(a=[1, 2], b=["u", "v"]),
    "gzipped parquet": gzip.compress(parquet(a=[1, 2], b=["u", "v"])),
    "excel": workbook(only=[["a", "b"], [1, "u"], [2, "v"]]),
    "zip": zipped({"in/": "", "in/a.csv": "a,b\n1,u\n2,v\n", "__MACOSX/in/._a.csv": "\0"}),
    "zipped excel": zipped({"a.xlsx": workbook(only=[["a", "b"], [1, "u"], [2, "v"]])}),
}


@pytest.mark.parametrize("form", FORMATS)
def test_files_and_streams_are_known_by_content(read, save, form, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    for data in (save(FORMATS[form], "data [1].x"), io.BytesIO(FORMATS[form])):
        table = open_table(data)
        assert open_table(table) is table
        assert read(table) == read(table) == {"a": [1, 2], "b": ["u", "v"]}
        assert not list(scratch.iterdir())


def test_passes_over_a_stream_can_overlap(small_chunks):
    table = open_table(io.StringIO("n\n" + "".join(f"{n}\n" for n in range(3000))))
    pairs = list(zip(table.batches(["n"]), table.batches(["n"]), strict=True))
    for batches in zip(*pairs, strict=True):
        assert [n for batch in batches for n in batch.frame["n"]] == list(range(3000))


def test_several_files_are_matched_by_name(read, save, tmp_path):
    paths = [
        save("x,g,t\n1,,2024-01-01\n", "[all]/1.csv"),
        save("t;g;x;more\n2024-01-02 06:00;u;2,5;0\n", "[all]/2.csv"),
        save("x,g,t\n", "[all]/3.csv"),
        save(parquet(g=["v"], x=[3], t=[date(2024, 1, 3)]), "[all]/4.parquet"),
    ]
    times = [datetime(2024, 1, 1), datetime(2024, 1, 2, 6), datetime(2024, 1, 3)]
    expected = {"x": [1, 2.5, 3], "g": [None, "u", "v"], "t": times}
    for data in (paths, tmp_path / "[all]" / "*"):
        table = open_table(data)
        assert read(table, ["x", "g", "t"]) == expected
        assert table.sample().to_dict(as_series=False) == expected | {"more": [None, 0, None]}
    assert list(table.batches(["x"]))[1].locate(0) == f"line 2 of {str(paths[1])!r}"
    with pytest.raises(DataError, match=r"no column 'more' in .*1\.csv"):
        read(paths)


def test_files_that_disagree_on_a_column(read, save):
    paths = [save("x,g\n1,2\n", "1.csv"), save("x,g\n3,u\n", "2.csv")]
    assert read(paths, labels=["g"])["g"] == ["2", "u"]
    with pytest.raises(DataError, match=r"'g' .* number in .*1\.csv.* text in .*2\.csv"):
        read(paths)


def test_a_spreadsheet_keeps_every_digit_and_its_row_numbers(read, save):
    rows = [
        [],
        ["Results"],
        [None, "x", "code", "day", "ok"],
        [None, 1.2345678901234e-12, "007", date(2024, 1, 2), True],
        [None, "#N/A", "u", date(2024, 1, 3), False],
        [None, 1.234, "v", None, True],
    ]
    table = open_table(save(workbook(cover=[["Read me"]], data=rows)))
    assert read(table) == {
        "x": [1.2345678901234e-12, None, 1.234],
        "code": ["007", "u", "v"],
        "day": [date(2024, 1, 2), date(2024, 1, 3), None],
        "ok": [True, False, True],
    }
    assert next(table.batches(["x"])).locate(0).startswith("row 4 of sheet 'data' of ")


def test_text_in_a_spreadsheet_does_not_change_its_true_numbers(read, save):
    assert read(save(workbook(s=[["a", "b"], [1.234, "1,5"]]))) == {"a": [1.234], "b": [1.5]}
    mixed = save(workbook(s=[["a"], [1.234], ["1.234"], ["2,5"]]))
    assert read(mixed, decimal=",") == {"a": [1.234, 1234, 2.5]}
    with pytest.raises(DataError, match="'2,5' at row 3 "):
        read(save(workbook(s=[["a"], [1.234], ["2,5"]])))


def test_choosing_a_sheet(read, save):
    path = save(workbook(first=[["a"], [1]], second=[["b"], [2]], blank=[]))
    assert read(path) == {"a": [1]}
    assert read(path, sheet="second") == read(path, sheet=1) == {"b": [2]}
    with pytest.raises(DataError, match="no sheet 'third' .* 'first', 'second'"):
        open_table(path, sheet="third")
    with pytest.raises(DataError, match="no data"):
        open_table(path, sheet="blank")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (FORMATS["text"], {"sheet": 0}, "sheet does not apply to the text file"),
        (FORMATS["parquet"], {"header": False}, "header does not apply to the Parquet file"),
        (FORMATS["excel"], {"separator": ";"}, "separator does not apply to the spreadsheet"),
        (FORMATS["text"], {"separator": "::"}, "separator must be one character"),
        (FORMATS["text"], {"decimal": ";"}, "decimal must be"),
        (FORMATS["text"], {"encoding": "klingon"}, "encoding must be"),
        (FORMATS["text"], {"header": 0}, "header must be True or False"),
        (FORMATS["parquet"][:-9], {}, "Cannot read"),
        (FORMATS["excel"][:-99], {}, "spreadsheet or a zip archive, but is damaged"),
        (zipped({"a.csv": "a", "b.csv": "b"}), {}, "archive of 2 files, so unpack .*'a.csv'"),
        (zipped({"a.csv": "a\n1\n"}).replace(b"a.csv", b"b.csv", 1), {}, "Cannot read"),
        (bytes(range(255, -1, -1))[2:], {}, "Cannot read .* as a table"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_and_options_are_refused(save, content, options, message):
    with pytest.raises(DataError, match=message):
        open_table(save(content), **options)


def test_options_do_not_apply_in_memory():
    for data in ({"a": [1]}, open_table({"a": [1]})):
        with pytest.raises(DataError, match="decimal does not apply"):
            open_table(data, decimal=",")


def test_paths_that_lead_to_no_file(tmp_path):
    cases = {
        "is a folder": tmp_path,
        "is named": tmp_path / "a",
        "matches": tmp_path / "*",
        "empty": [],
    }
    for message, data in cases.items():
        with pytest.raises(DataError, match=message):
            open_table(data)


def test_real_files_give_the_coefficients_that_r_finds(read, reference):
    for model in json.loads((reference / "real" / "answers.json").read_text())["models"]:
        table = open_table(reference / "real" / model["file"])
        assert list(table.kinds) == [name.strip() for name in model["columns"]]
        used = [name.strip() for name in (model["response"], *model["predictors"])]
        rows = pl.DataFrame(read(table, used))
        assert rows.height == model["nrows"]
        values = rows.drop_nulls().to_numpy()
        X = np.column_stack([np.ones(len(values)), values[:, 1:]])
        assert np.linalg.lstsq(X, values[:, 0])[0] == pytest.approx(model["coef"], rel=1e-8)


def test_files_from_r_read_as_polars_reads_them(read, reference):
    for path in (reference / "r").glob("*.csv"):
        expected = pl.read_csv(path, null_values="NA", infer_schema_length=None)
        assert read(path) == expected.to_dict(as_series=False)


def test_a_sheet_whose_first_time_of_day_comes_late(read):
    times = [datetime(2024, 1, 1)] * 1100 + [datetime(2024, 1, 2, 6, 30)]
    content = workbook(log=[["t", "n"], *([time, 1] for time in times)])
    assert read(io.BytesIO(content))["t"] == times


def test_times_of_day_and_durations_in_a_sheet_are_no_categories(read):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["clock", "taken"])
        sheet.write_column(1, 0, [0.25, 0.75], book.add_format({"num_format": "hh:mm"}))
        sheet.write_column(1, 1, [0.5, 2.25], book.add_format({"num_format": "[h]:mm"}))
    columns = read(io.BytesIO(content.getvalue())).values()
    assert [(later - first).total_seconds() / 3600 for first, later in columns] == [12, 42]


def test_an_unknown_option_is_named_beside_the_known():
    with pytest.raises(TypeError, match="no option 'wieghts'.* separator, decimal"):
        open_table({"x": [1]}, wieghts=1)


@pytest.mark.parametrize("load", [pl.read_csv, pl.scan_csv])
def test_a_frames_first_column_with_no_name_is_an_index(save, load):
    frame = load(save(",x,y\n0,1,3\n1,4,9\n2,2,6\n3,8,9\n"))
    assert list(truefit.lm("y ~ .", frame).names) == ["Intercept", "x"]
