"""Columns held by NumPy, Polars, pandas, PyArrow or plain Python, read a slice at a time."""

import math
from collections import Counter
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from truefit.sources.frames import as_zero_or_one, decoded
from truefit.sources.objects import (
    as_numbers,
    as_times,
    is_from,
    is_missing,
    kind_of_type,
    kind_of_value,
)
from truefit.tables.columns.numerals import may_be_rounded
from truefit.tables.columns.values import Values, as_series, is_plain_array, kind_of, plain
from truefit.tables.table import SAMPLE_ROWS, Kind

_NONE = type(None)
_ARROW_NUMBERS = {"double", "float", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64))}
_ARROW_KINDS: dict[str, Kind] = {"string": "text", "large_string": "text", "bool": "boolean"}


class ArrayColumn:
    """Numbers or Booleans that kernels can read where they lie."""

    is_view = True

    def __init__(self, values: np.ndarray) -> None:
        self._values = values
        self.kind: Kind = "boolean" if values.dtype.kind == "b" else "number"

    def read(self, start: int, stop: int, label: bool = False, lenient: bool = False) -> Values:
        part = self._values[start:stop]
        return as_zero_or_one(part) if self.kind == "boolean" else part


class SeriesColumn:
    """A Polars series."""

    def __init__(self, values: pl.Series) -> None:
        self._values, self.kind = values, kind_of(values.dtype)

    @property
    def is_view(self) -> bool:
        return self.kind == "number" and self._values.n_chunks() == 1

    def read(self, start: int, stop: int, label: bool = False, lenient: bool = False) -> Values:
        values = self._values
        part = values.slice(start, stop - start) if start or stop < values.len() else values
        return plain(part, label)


class TypedColumn:
    """Any other column whose dtype says what it holds."""

    def __init__(self, values: Any) -> None:
        self._values, self._is_arrow = values, is_from("pyarrow", values)
        self._is_arrow_number = self._is_arrow and str(values.type) in _ARROW_NUMBERS
        self.is_view = self._is_arrow_number and getattr(values, "num_chunks", 1) == 1

    @cached_property
    def kind(self) -> Kind:
        if self._is_arrow_number:
            return "number"
        if self._is_arrow:
            return _ARROW_KINDS.get(str(self._values.type)) or kind_of(self._series(0, 0).dtype)
        is_category = self._values.dtype.name == "category"
        return "text" if is_category else kind_of(self._series(0, 0).dtype)

    def read(self, start: int, stop: int, label: bool = False, lenient: bool = False) -> Values:
        if self._is_arrow_number and not self._values.null_count:
            return self._values.slice(start, stop - start).to_numpy()
        return plain(self._series(start, stop), label)

    def _series(self, start: int, stop: int) -> pl.Series:
        part = self._values[start:stop]
        if isinstance(part, np.ndarray):
            return _from_numpy(part)
        if self._is_arrow:
            return _from_arrow(part)
        if part.dtype.name == "category":
            # A missing value has the code -1, which finds the null at the end.
            return self._levels[pl.Series(part.codes)]
        if (times := decoded(part)) is not part:  # periods, or times in a zone
            return _from_numpy(np.asarray(times))
        filled = part.to_numpy(part.dtype.numpy_dtype, na_value=part.dtype.type(0))
        return _from_numpy(np.ma.array(filled, mask=part.isna()))

    @cached_property
    def _levels(self) -> pl.Series:
        levels = [str(level) for level in self._values.categories.tolist()]
        return pl.Series([*levels, None], dtype=pl.String).cast(
            pl.Enum(list(dict.fromkeys(levels)))
        )


class ObjectColumn:
    """A column of Python objects, which is of the kind that most of them are."""

    is_view = False

    def __init__(self, values: Any) -> None:
        self._values = values

    @cached_property
    def kind(self) -> Kind:
        return commonest_kind(self.first_kinds())

    def first_kinds(self) -> Counter[Kind]:
        """Of the first values that are not missing."""
        kinds, start = Counter[Kind](), 0
        while start < len(self._values) and (wanted := SAMPLE_ROWS - kinds.total()) > 0:
            stop = start + max(wanted, 256)
            values, types = _present(self._list(start, stop))
            if len(types) == 1 and _NONE not in types:
                kinds[kind_of_type(*types)] += len(values)
            else:
                kinds.update(kind_of_type(cls) for cls in map(type, values) if cls is not _NONE)
            start = stop
        return kinds

    def _list(self, start: int, stop: int) -> list[Any]:
        part = self._values[start:stop]
        return part.tolist() if hasattr(part, "tolist") else list(part)

    def read(self, start: int, stop: int, label: bool = False, lenient: bool = False) -> Values:
        values = self._list(start, stop)
        if self.kind in ("text", "other"):
            return _as_text(values)
        values, types = _present(values)
        types -= {_NONE}
        if strays := {cls for cls in types if kind_of_type(cls) != self.kind}:
            if not lenient:  # as cells, among which marks and stray words are told apart
                return _as_text(values)
            values = [None if type(value) in strays else value for value in values]
        if self.kind == "number":
            numbers = _from_numbers(values, types - strays)
            return _as_text(values) if label and _may_be_rounded(numbers, types) else numbers
        if self.kind == "boolean":
            return plain(
                pl.Series([None if v is None else bool(v) for v in values], dtype=pl.Boolean)
            )
        return _from_numpy(as_times(values, self.kind))


Column = ArrayColumn | SeriesColumn | TypedColumn | ObjectColumn


def commonest_kind(counts: Counter[Kind]) -> Kind:
    return max(("number", "date", "duration", "boolean", "text", "other"), key=counts.__getitem__)


def column_of(values: Any) -> Column:
    """Wrap a one-dimensional sequence without copying it."""
    if is_plain_array(values):
        return ArrayColumn(values)
    if isinstance(values, pl.Series):
        return SeriesColumn(values)
    if is_from("pandas", values):
        values = getattr(values, "array", values)
        dtype = values.dtype
        if getattr(dtype, "storage", None) == "pyarrow":
            return TypedColumn(values.__arrow_array__())
        is_nullable = hasattr(dtype, "numpy_dtype") and hasattr(values, "__arrow_array__")
        if (
            is_nullable
            or dtype.name.startswith(("category", "period"))
            or getattr(dtype, "tz", None)
        ):
            return TypedColumn(values)
        return column_of(np.asarray(values))
    if isinstance(values, np.ndarray):
        return TypedColumn(values) if values.dtype.kind in "biufmMUS" else ObjectColumn(values)
    return TypedColumn(values) if is_from("pyarrow", values) else ObjectColumn(values)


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
    native = np.ascontiguousarray(values, dtype=dtype)
    native = as_zero_or_one(native) if dtype.kind == "b" else native
    series = pl.Series(native, dtype=pl.String if dtype.kind == "U" else None)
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


def _as_text(values: list[Any]) -> pl.Series:
    # Polars takes as long to refuse other objects, such as NaN, as it does to convert strings.
    if set(map(type, values[:500])) <= {str, _NONE}:
        with suppress(TypeError, ValueError):
            return pl.Series(values, dtype=pl.String)
    text = [v if type(v) is str else None if is_missing(v) else _spelt(v) for v in values]
    return pl.Series(text, dtype=pl.String)


def _spelt(value: Any) -> str:
    """A true 1.234 gets a fourth decimal, so that it cannot be taken for thousands."""
    text = str(value)
    return f"{text}0" if kind_of_value(value) == "number" and text[-4:-3] == "." else text


def _from_numbers(values: list[Any], types: set[type]) -> Values:
    if types == {int}:
        whole = pl.Series(values, dtype=pl.Int64, strict=False)
        if not whole.has_nulls() or whole.null_count() == values.count(None):
            return plain(whole)
    if not types or float in types:
        return np.array(values, dtype=np.float64)
    is_absent = np.array([value is None for value in values], bool)
    numbers = as_numbers(np.where(is_absent, 0, np.array(values, object)), types)
    return plain(pl.Series(numbers).set(pl.Series(is_absent), None))


def _may_be_rounded(numbers: Values, types: set[type]) -> bool:
    return types != {float} and may_be_rounded(as_series(numbers))


def _present(values: list[Any]) -> tuple[list[Any], set[type]]:
    """The values with None for those that are missing, and their types."""
    types = set(map(type, values))
    if types <= {str, int, bool, _NONE}:
        return values, types
    if types == {float} and not math.isnan(sum(values)):
        return values, types
    values = [None if type(value) is not str and is_missing(value) else value for value in values]
    return values, set(map(type, values))
