"""Small files with one header must mean together what each means alone."""

from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import truefit
from truefit import DataError
from truefit.tables import open_table
from truefit.tables.files import parquet
from truefit.tables.frames import memory

FIRST = "g,x\nu,0.5\nv,1.5\n"


@pytest.fixture
def files(save):
    return lambda *texts: [save(text, f"{number}.csv") for number, text in enumerate(texts)]


def test_rows_keep_their_files_and_lines(files):
    paths = files(FIRST, "g,x\nw,2\n\nu,NA", 'g,x\n"v, w",4\n')
    table = open_table(paths)
    found = [locate(row) for frame, locate in table.batches(["x"]) for row in range(len(frame))]
    places = [(2, paths[0]), (3, paths[0]), (2, paths[1]), (4, paths[1]), (2, paths[2])]
    assert found == [f"line {line} of {str(path)!r}" for line, path in places]
    assert table.sample()["x"].to_list() == [0.5, 1.5, 2, None, 4]


@pytest.mark.parametrize(
    ("later", "g", "x", "note"),
    [
        ("g,x\nu,2.25\nu,3.5\n,5.75\n", ["u", "u"], [2.25, 3.5], "totals at line 4"),
        ("g,x\nu,2\n,\n\n", ["u"], [2], ""),
        ("g,x\nu,2\n\x1a", ["u"], [2], ""),
        ("g,x\n,(kg)\nu,2\nu,3\n", ["u", "u"], [2, 3], "holds units"),
        ('g,x\nu,"2,5"\nu,"1,234"\n', ["u", "u"], [2.5, 1.234], "decimal marks"),
        ("g,x\nZürich,2\n".encode("cp1252"), ["Zürich"], [2], "cp1252"),
    ],
)
def test_each_may_have_ways_of_its_own(read, files, later, g, x, note):
    table = open_table(files(FIRST, later, FIRST))
    assert read(table) == {"g": ["u", "v", *g, "u", "v"], "x": [0.5, 1.5, *x, 0.5, 1.5]}
    assert note in " ".join(table.notes)


def test_a_later_file_may_have_times_where_the_first_has_days(read, files):
    paths = files("t,x\n2024-01-01,1\n", "t,x\n2024-01-02 06:00,2\n")
    assert read(paths)["t"] == [datetime(2024, 1, 1), datetime(2024, 1, 2, 6)]


def test_a_later_file_may_have_points_where_the_first_has_commas(read, files):
    paths = files("g;x\nu;0,5\n", "g;x\nu,1;1.234\nv;2.5\n")
    assert read(paths)["x"] == [0.5, 1.234, 2.5]
    with pytest.raises(DataError, match="ambiguous"):
        read(files("g;x\nu;0,5\n", "g;x\nu;1,234\n"))


def test_dates_count_in_the_finest_unit_of_any_file(files, tmp_path):
    paths = files(
        "t,y\n1970-01-01 00:00:00,0\n",
        "t,y\n1970-01-01 00:00:00.000000002,4\n1970-01-01 00:00:00.000000001,2\n",
    )
    zoned = pl.Series([1000]).cast(pl.Datetime("us", "Asia/Tokyo"))
    pl.DataFrame({"t": zoned, "y": [2e6]}).write_parquet(last := tmp_path / "last.parquet")
    np.testing.assert_allclose(truefit.lm("y ~ t", [*paths, last]).params, [0, 2], atol=1e-9)
    assert open_table([*paths, last]).sample().height == 4


@pytest.mark.parametrize(
    ("later", "message"),
    [
        ("g,x\nu,1\nu,2\nu,oops\n", r"'oops' at line 4 of .*1\.csv"),
        ("g,x\nu,1\nu,2\nu,3\nu\n", r"Line 5 of .*1\.csv.* 1 field"),
        ('g,x\nu,1\n"u,2\n', r"Line 3 of .*1\.csv.* quote"),
    ],
)
def test_a_fault_is_placed_in_its_own_file(read, files, later, message):
    with pytest.raises(DataError, match=message):
        read(files(FIRST, later, later))


def test_a_doubtful_point_is_refused_as_it_is_alone(files):
    paths = files("g;x\nu;100.5\nv;200\n", "g;x\nu;1.234\nv;2.000\n")
    with pytest.raises(DataError, match="ambiguous"):
        list(open_table(paths).batches(["x"]))


def test_parquet_files_are_read_as_one_and_keep_their_rows(read, tmp_path):
    (folder := tmp_path / "x=9").mkdir()
    parts = [([1, 2, 3], [7, 5, 9]), ([], None), ([4, np.inf], None), ([5], ["word"])]
    for number, (x, index) in enumerate(parts):
        g = pd.Categorical([f"g{number}"] * len(x), [f"g{number}"])
        frame = pd.DataFrame({"x": np.array(x, float), "g": g}, index)
        frame.to_parquet(folder / f"[{number}].parquet")
    paths = sorted(folder.iterdir())
    assert read(paths) == {"x": [1, 2, 3, 4, np.inf, 5], "g": ["g0"] * 3 + ["g2"] * 2 + ["g3"]}
    assert read(paths[2:]) == {"x": [4, np.inf, 5], "g": ["g2", "g2", "g3"]}
    with pytest.raises(DataError, match=r"infinite in row 1 of .*\[2\]"):
        truefit.lm("x ~ g", paths)


@pytest.mark.parametrize("run_bytes", [1, 3000, 10**9])
def test_parquet_in_several_queries_keeps_each_row_once(read, tmp_path, monkeypatch, run_bytes):
    monkeypatch.setattr(memory, "BATCH_ROWS", 3)
    monkeypatch.setattr(parquet, "_BYTES_A_RUN", run_bytes)
    x = np.arange(700.0)
    x[650] = np.inf
    paths = [tmp_path / f"{number}.parquet" for number in range(6)]
    for path, part in zip(paths, np.split(x, [5, 5, 53, 400, 410]), strict=True):
        pl.DataFrame({"x": part}).write_parquet(path, row_group_size=70)
    assert read(paths) == {"x": x.tolist()}
    assert read(paths[3], rows=100) == {"x": x[53:153].tolist()}
    with pytest.raises(DataError, match=r"infinite in row 240 of .*5\.parquet"):
        truefit.lm("x ~ 1", paths)
