"""A column's values as formulas take them: numbers in NumPy, and all else in Polars."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from truefit.tables.table import Kind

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
}
_PLAIN_DTYPES = set(map(np.dtype, "fd?" + np.typecodes["AllInteger"]))
_FEW_FLOATS = 8000  # past this, Polars drops nulls sooner than it makes NaN of them


class Slice(NamedTuple):
    """Consecutive rows of a table."""

    columns: dict[str, Values]
    height: int
    locate: Callable[[int], str]
    is_whole: bool = False  # whether it is known to be the only one


def kind_of(dtype: pl.DataType) -> Kind:
    return _KINDS.get(type(dtype), "other")


def is_plain_array(values: Any) -> bool:
    return (
        type(values) in (np.ndarray, np.memmap)
        and values.dtype in _PLAIN_DTYPES
        and values.flags.aligned
    )


def with_usual_dtype(series: pl.Series) -> pl.Series:
    """Make floats of the numbers that NumPy has no dtype for."""
    return series.cast(pl.Float64) if type(series.dtype) in _UNUSUAL_NUMBERS else series


def plain(series: pl.Series) -> Values:
    """An array if one can hold the values, and a view where possible."""
    dtype = type(series.dtype)
    if dtype in _IN_NUMPY:
        is_ready = not series.has_nulls() or (dtype in _FLOATS and len(series) <= _FEW_FLOATS)
        return series.to_numpy() if is_ready else series
    return plain(with_usual_dtype(series)) if dtype in _UNUSUAL_NUMBERS else series


def as_series(values: Values) -> pl.Series:
    if isinstance(values, np.ndarray):
        return pl.Series(np.ascontiguousarray(values), nan_to_null=True)
    return values
