"""Columns held by NumPy, pandas, PyArrow or plain Python, as Polars series."""

import datetime
import decimal
import numbers
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from truefit.tables.table import SAMPLE_ROWS, Kind, StrayValue


def kind_of(dtype: pl.DataType) -> Kind:
    if dtype.is_numeric() or dtype == pl.Null:
        return "number"
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return "text"
    if dtype in (pl.Date, pl.Datetime):
        return "date"
    return "boolean" if dtype == pl.Boolean else "other"


def is_from(library: str, value: object) -> bool:
    """Whether a library defines the value's type, found without importing the library."""
    return any(base.__module__.partition(".")[0] == library for base in type(value).__mro__)


class TypedColumn:
    """A column whose dtype says what it holds."""

    def __init__(self, values: Any) -> None:
        self._values = values

    @cached_property
    def kind(self) -> Kind:
        values = self._values if isinstance(self._values, pl.Series) else self.read(0, 0)
        return kind_of(values.dtype)

    def read(self, start: int, stop: int, label: bool = False, lenient: bool = False) -> pl.Series:
        if isinstance(self._values, pl.Series):
            return self._values.slice(start, stop - start)
        part = self._values[start:stop]
        if isinstance(part, np.ndarray):
            return _from_numpy(part)
        if is_from("pyarrow", part):
            return _from_arrow(part)
        if part.dtype.name == "category":
            codes = pl.Series(part.codes)
            return self._levels.gather(codes.set(codes < 0, None))
        if getattr(part.dtype, "tz", None):
            return _from_numpy(part.tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
        filled = part.to_numpy(part.dtype.numpy_dtype, na_value=part.dtype.type(0))
        return _from_numpy(np.ma.array(filled, mask=part.isna()))

    @cached_property
    def _levels(self) -> pl.Series:
        levels = [str(level) for level in self._values.categories]
        return pl.Series(levels, dtype=pl.Enum(list(dict.fromkeys(levels))))


class ObjectColumn:
    """A column of Python objects, which is of the kind that most of them are."""

    def __init__(self, values: Any) -> None:
        self._values = values

    @cached_property
    def _first_values(self) -> list[Any]:
        def present() -> Iterator[Any]:
            for start in range(0, len(self._values), SAMPLE_ROWS):
                part = self._objects(start, start + SAMPLE_ROWS)
                yield from (value for value in part if value is not None)

        return list(islice(present(), SAMPLE_ROWS))

    @cached_property
    def kind(self) -> Kind:
        return commonest_kind(self.first_kinds())

    def first_kinds(self) -> Counter[Kind]:
        return Counter(_kind_of_type(cls) for cls in map(type, self._first_values))

    def _objects(self, start: int, stop: int) -> list[Any]:
        part = self._values[start:stop]
        values = part.tolist() if hasattr(part, "tolist") else list(part)
        if set(map(type, values)) <= {str, int, bool, type(None)}:
            return values
        return [None if _is_missing(value) else value for value in values]

    def read(self, start: int, stop: int, label: bool = False, lenient: bool = False) -> pl.Series:
        values = self._objects(start, stop)
        types = set(map(type, values)) - {type(None)}
        if self.kind in ("text", "other") or (label and self._is_mixed):
            if types != {str}:
                values = [None if value is None else str(value) for value in values]
            return pl.Series(values, dtype=pl.String)
        if strays := {cls for cls in types if _kind_of_type(cls) != self.kind}:
            if not lenient:
                row = next(row for row, value in enumerate(values) if type(value) in strays)
                raise StrayValue.of_kind(row, values[row], self.kind)
            values = [None if type(value) in strays else value for value in values]
        if self.kind == "number":
            return _from_numbers(values, types - strays)
        if self.kind == "boolean":
            return pl.Series([None if v is None else bool(v) for v in values], dtype=pl.Boolean)
        moments = np.array([_in_utc(value) for value in values], dtype="datetime64[us]")
        return pl.Series(moments).cast(self._date_dtype)

    @cached_property
    def _is_mixed(self) -> bool:
        kinds = {_kind_of_type(cls) for cls in set(map(type, self._objects(0, len(self._values))))}
        return len(kinds - {"other"}) > 1

    @cached_property
    def _date_dtype(self) -> pl.DataType:
        timed = datetime.datetime | np.datetime64
        has_times = any(issubclass(cls, timed) for cls in set(map(type, self._values)))
        return pl.Datetime("us") if has_times else pl.Date()


Column = TypedColumn | ObjectColumn


def commonest_kind(counts: Counter[Kind]) -> Kind:
    return max(("number", "date", "boolean", "text", "other"), key=counts.__getitem__)


def column_of(values: Any) -> Column:
    """Wrap a one-dimensional sequence without copying it."""
    if is_from("pandas", values):
        values = getattr(values, "array", values)
        dtype = values.dtype
        if getattr(dtype, "storage", None) == "pyarrow":
            return TypedColumn(values.__arrow_array__())
        is_nullable = hasattr(dtype, "numpy_dtype") and hasattr(values, "__arrow_array__")
        if is_nullable or dtype.name == "category" or getattr(dtype, "tz", None):
            return TypedColumn(values)
        values = np.asarray(values)
    if isinstance(values, np.ndarray):
        return TypedColumn(values) if values.dtype.kind in "biufmMUS" else ObjectColumn(values)
    if isinstance(values, pl.Series) or is_from("pyarrow", values):
        return TypedColumn(values)
    return ObjectColumn(values)


def _from_numpy(values: np.ndarray) -> pl.Series:
    dtype = values.dtype.newbyteorder("=")
    if dtype.kind == "f" and dtype.itemsize > 8:
        dtype = np.dtype(np.float64)
    elif dtype.kind in "mM" and np.datetime_data(dtype)[0] not in ("ms", "us", "ns"):
        # Polars has no other units but days, and those for dates alone.
        is_date = dtype.kind == "M" and np.datetime_data(dtype)[0] in ("Y", "M", "W", "D")
        dtype = np.dtype("M8[D]" if is_date else f"{dtype.kind}8[us]")
    elif dtype.kind == "S":
        dtype = np.dtype(f"U{dtype.itemsize}")
    plain = np.ascontiguousarray(values, dtype=dtype)
    series = pl.Series(plain, dtype=pl.String if dtype.kind == "U" else None)
    if np.ma.is_masked(values):
        return series.set(pl.Series(np.ma.getmaskarray(values)), None)
    return series


def _from_arrow(values: Any) -> pl.Series:
    series = pl.Series(values)
    if getattr(values.type, "ordered", False) and series.dtype == pl.Categorical:
        # Polars forgets the order of a dictionary's levels.
        chunks = getattr(values, "chunks", [values])
        levels = dict.fromkeys(level for c in chunks for level in c.dictionary.to_pylist())
        return series.cast(pl.String).cast(pl.Enum(list(levels)))
    return series


def _from_numbers(values: list[Any], types: set[type]) -> pl.Series:
    if types and all(issubclass(cls, numbers.Integral) for cls in types):
        whole = pl.Series(values, dtype=pl.Int64, strict=False)
        if whole.null_count() == values.count(None):
            return whole
    return pl.Series(np.array(values, dtype=np.float64), nan_to_null=True)


def _in_utc(moment: Any) -> Any:
    if getattr(moment, "tzinfo", None):
        return moment.astimezone(datetime.UTC).replace(tzinfo=None)
    return moment


def _is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating | np.datetime64 | datetime.datetime):
        return value != value  # NaN and NaT
    return value is np.ma.masked or value is getattr(sys.modules.get("pandas"), "NA", None)


@cache
def _kind_of_type(cls: type) -> Kind:
    if issubclass(cls, bool | np.bool_):
        return "boolean"
    if issubclass(cls, numbers.Real | decimal.Decimal) and cls is not np.timedelta64:
        return "number"
    if issubclass(cls, datetime.date | np.datetime64):
        return "date"
    return "text" if issubclass(cls, str) else "other"
