"""A column's values as formulas take them: numbers in NumPy, and all else in Polars."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from truefit.sources.objects import Kind
from truefit.tables.columns.numerals import may_be_rounded

# An array holds numbers or Booleans, with NaN for a missing float. A series may have nulls.
Values = np.ndarray | pl.Series

_INTEGERS = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64)
_FLOATS = {pl.Float32, pl.Float64}
_IN_NUMPY = {*_FLOATS, *_INTEGERS, pl.Float16, pl.Boolean}
_UNUSUAL_NUMBERS = {pl.Decimal, pl.Null, pl.Int128, pl.UInt128}
_KINDS: dict[type, Kind] = {
    **dict.fromkeys(_IN_NUMPY | _UNUSUAL_NUMBERS, "number"),
    **dict.fromkeys((pl.String, pl.Categorical, pl.Enum), "text"),
    **dict.fromkeys((pl.Date, pl.Datetime), "date"),
    pl.Boolean: "boolean",
    pl.Duration: "duration",
}
# pandas counts periods from 1970. Each frequency's unit in NumPy, and how many make a period.
_PERIODS = {"Y-DEC": ("Y", 1), "A-DEC": ("Y", 1), "Q-DEC": ("M", 3), "M": ("M", 1), "D": ("D", 1)}
_PLAIN_DTYPES = set(map(np.dtype, "fd?" + np.typecodes["AllInteger"]))
_FEW_FLOATS = 8000  # past this, Polars drops nulls sooner than it makes NaN of them


class Slice(NamedTuple):
    """Consecutive rows of a table."""

    columns: dict[str, Values]
    height: int
    locate: Callable[[int], str]
    is_whole: bool = False  # whether it is known to be the only one


def kind_of(dtype: pl.DataType) -> Kind:
    return _KINDS.get(type(dtype)) or ("date" if _period(dtype) else "other")


def _period(dtype: pl.DataType) -> tuple[str, int] | None:
    if isinstance(dtype, pl.Extension) and dtype.ext_name() == "pandas.period":
        return _PERIODS.get(json.loads(dtype.ext_metadata() or "{}").get("freq"))
    return None


def is_plain_array(values: Any) -> bool:
    return (
        type(values) in (np.ndarray, np.memmap)
        and values.dtype in _PLAIN_DTYPES
        and values.flags.aligned
    )


def with_usual_dtype(series: pl.Series, label: bool = False) -> pl.Series:
    """A dtype that NumPy has. Long numbers that are labels become text, which keeps every digit."""
    dtype = series.dtype
    if type(dtype) in _UNUSUAL_NUMBERS:
        if label and dtype != pl.Null:
            return series.cast(pl.String)
        floats = series.cast(pl.Float64)
        for integers in (pl.Int64, pl.UInt64) if may_be_rounded(floats) else ():
            whole = series.cast(integers, strict=False)
            if whole.cast(dtype, strict=False).equals(series):
                return whole
        return floats
    if period := _period(dtype):
        counts = series.ext.storage() * period[1]
        starts = counts.fill_null(0).to_numpy().view(f"M8[{period[0]}]").astype("M8[D]")
        return pl.Series(series.name, starts).set(counts.is_null(), None)
    return series


def plain(series: pl.Series, label: bool = False) -> Values:
    """An array if one can hold the values, and a view where possible."""
    dtype = type(series.dtype)
    if dtype in _IN_NUMPY:
        is_ready = not series.has_nulls() or (dtype in _FLOATS and len(series) <= _FEW_FLOATS)
        return series.to_numpy() if is_ready else series
    usual = with_usual_dtype(series, label)
    return series if usual is series else plain(usual)


def as_series(values: Values) -> pl.Series:
    if isinstance(values, np.ndarray):
        return pl.Series(np.ascontiguousarray(values), nan_to_null=True)
    return values
