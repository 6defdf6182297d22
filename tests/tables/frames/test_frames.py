import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from truefit import DataError
from truefit.tables import open_table
from truefit.tables.frames import memory as frames

VALUES = {"x": [1.5, None, 3.0], "n": [2**62 + 1, 2, 3], "g": ["a", None, "b"], "b": [True] * 3}


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pl.DataFrame,
        pl.LazyFrame,
        pa.table,
        lambda v: pa.table(v).to_pandas(types_mapper=pd.ArrowDtype),
    ],
)
def test_every_kind_of_frame_gives_the_same_table(read, make, monkeypatch):
    monkeypatch.setattr(frames, "BATCH_ROWS", 2)
    table = open_table(make(VALUES))
    assert table.kinds == {"x": "number", "n": "number", "g": "text", "b": "boolean"}
    assert read(table) == table.sample().to_dict(as_series=False) == VALUES
    assert list(table.batches(["x"]))[-1].locate(0) == "row 2"
    assert sum(batch.frame.height for batch in table.batches([])) == 3


NOON = datetime(2024, 1, 1, 12)


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (pd.Series([2**62 + 1, None], dtype="Int64"), "number", [2**62 + 1, None]),
        (pd.Series([True, None], dtype="boolean"), "boolean", [True, None]),
        (pd.Series(["a", None], dtype="string[python]"), "text", ["a", None]),
        (pd.Series(["a", None]), "text", ["a", None]),
        (pd.Series([1, pd.NA, np.nan], dtype=object), "number", [1, None, None]),
        (pd.Series([3, None, 1], dtype="category"), "text", ["3", None, "1"]),
        (pd.Series([None], dtype="category"), "text", [None]),
        (pd.Series([NOON, None]).astype("M8[s]"), "date", [NOON, None]),
        (
            pd.Series([NOON]).dt.tz_localize("Etc/GMT-1"),
            "date",
            [NOON.replace(hour=11)],
        ),
        (pd.Series([0.0, 2.0], dtype="Sparse[float]", index=[5, 4]), "number", [0, 2]),
        (np.ma.array([1, 2], mask=[True, False]), "number", [None, 2]),
        (np.ma.array(["a", "b"], mask=[True, False]), "text", [None, "b"]),
        (np.array([1, 2], dtype=">i4"), "number", [1, 2]),
        (np.array([[1.5], [2.5]], dtype=np.longdouble), "number", [1.5, 2.5]),
        (np.array(["2024-01-02", "NaT"], dtype="M8[D]"), "date", [date(2024, 1, 2), None]),
        (np.array([b"a", b"b"]), "text", ["a", "b"]),
        ([1, 2.5, Decimal("0.25"), np.float32(4)], "number", [1, 2.5, 0.25, 4]),
        ([np.int64(2**62 + 1), None], "number", [2**62 + 1, None]),
        ([10**30, 1], "number", [1e30, 1]),
        ([date(2024, 1, 2), None], "date", [date(2024, 1, 2), None]),
        ([date(2024, 1, 1), NOON, pd.NaT], "date", [datetime(2024, 1, 1), NOON, None]),
        (["a", "b", 3], "text", ["a", "b", "3"]),
        (range(2), "number", [0, 1]),
        (pl.Series([Decimal("1.5")]), "number", [1.5]),
        (2.5, "number", [2.5]),
        ("Oslo", "text", ["Oslo"]),
        (None, "number", [None]),
    ],
)
def test_columns_of_every_dtype(read, values, kind, expected):
    table = open_table({"v": values})
    assert table.kinds == {"v": kind}
    assert read(table) == {"v": expected}


def test_dtypes_and_the_order_of_levels_are_kept():
    levels = pd.Categorical(["low", "high"], ["low", "high"], ordered=True)
    frame = pd.DataFrame({"x": np.float32([1, 2]), "g": levels})
    for data in (frame, pa.table(frame)):
        assert open_table(data).sample().schema == {"x": pl.Float32, "g": pl.Enum(["low", "high"])}


def test_unusable_columns_do_no_harm(read):
    periods = pd.period_range("2024", periods=1, freq="M")
    frame = pd.DataFrame({"x": [1], "z": [1j], "l": [[1]], "d": [pd.Timedelta(1)], "p": periods})
    table = open_table(frame)
    assert list(table.kinds.values()) == ["number"] + ["other", "other", "duration", "date"]
    assert table.sample().height == 1
    assert read(table, ["x"]) == {"x": [1]}


def test_names_are_stripped_text_and_distinct(read):
    frame = pd.DataFrame([[1, 2, 3, 4]], columns=[0, " a ", "a", "^b$"])
    assert read(frame) == {"0": [1], "a": [2], "a.1": [3], "^b$": [4]}
    assert read(pl.LazyFrame({" a": [1], "^b$": [2]})) == {"a": [1], "^b$": [2]}


def test_a_single_value_is_repeated(read):
    assert read({"x": [1, 2], "g": "a"}) == {"x": [1, 2], "g": ["a", "a"]}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"a": [1, 2], "b": [1]}, "'b' has 1 values, but column 'a' has 2"),
        ({"a": np.ones((2, 2))}, "one dimension"),
        ({"a": {1, 2}}, "is a set"),
        (pl.LazyFrame({"a": ["u"]}).cast(pl.Int64), "Cannot read the data"),
        (np.ones((2, 2)), "not ndarray"),
    ],
)
def test_bad_data_is_refused(read, data, message):
    with pytest.raises(DataError, match=message):
        read(data)


def test_pandas_needs_no_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import pandas as pd
from truefit.tables import open_table
frame = pd.DataFrame({
    "n": pd.array([1, None], dtype="Int64"),
    "s": ["a", None],
    "c": pd.Categorical(["u", None]),
    "t": pd.to_datetime(["2024-01-01", None], utc=True),
})
table = open_table(frame)
first, second = next(table.batches(list(table.kinds))).frame.rows()
assert first[:3] == (1, "a", "u") and first[3].year == 2024 and second == (None,) * 4
"""
    subprocess.run([sys.executable, "-c", script], check=True)
