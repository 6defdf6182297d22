"""The columns of pandas, Polars and Arrow frames, and the dtypes of theirs that NumPy misreads."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from truefit.base.errors import DataError
from truefit.sources.objects import is_from


def frame_columns(data: Any) -> list[tuple[Any, Any]] | None:
    if isinstance(data, dict):
        require_one_index((repr(name), index_of(column)) for name, column in data.items())
        return list(data.items())
    if hasattr(type(data), "column_names"):  # PyArrow
        return list(zip(data.column_names, data.columns, strict=True))
    if hasattr(type(data), "get_columns"):  # Polars
        return [(column.name, column) for column in data.get_columns()]
    if hasattr(data, "iloc") and data.ndim == 2:  # pandas
        return list(data.items())
    return None


def index_of(data: Any) -> Any:
    """The pandas index of a frame, a series or a dict of series, or None."""
    if isinstance(data, dict):
        return next((x for x in map(index_of, data.values()) if x is not None), None)
    return data.index if is_from("pandas", data) and hasattr(type(data), "iloc") else None


def require_one_index(indexes: Iterable[tuple[str, Any]]) -> None:
    """pandas would pair rows by their index, and truefit pairs them by position."""
    indexed = [(name, index) for name, index in indexes if index is not None]
    for name, index in indexed[1:]:
        first, expected = indexed[0]
        if len(index) == len(expected) and not index.equals(expected):
            pairs = enumerate(zip(expected, index, strict=True))
            if found := next(((row, a, b) for row, (a, b) in pairs if repr(a) != repr(b)), None):
                raise DataError(
                    f"{first} and {name} have different indexes: row {found[0]} is {found[1]!r} in "
                    f"one and {found[2]!r} in the other. Take both from one DataFrame, or use "
                    ".to_numpy() to pair the rows by position."
                )


def stored_index(metadata: str | bytes | None) -> list[str]:
    """The columns that hold a frame's index, by the `pandas` metadata of Arrow or Parquet."""
    try:
        return [x for x in json.loads(metadata or "")["index_columns"] if isinstance(x, str)]
    except (ValueError, KeyError, TypeError):
        return []


def arrow_index(data: Any) -> list[str]:
    is_arrow = hasattr(type(data), "column_names")
    return stored_index((data.schema.metadata or {}).get(b"pandas")) if is_arrow else []


def decoded(column: Any) -> Any:
    """A column that NumPy will convert rightly: no dictionary, time zone or periods."""
    if is_from("pandas", column) and column.ndim == 1:
        array = getattr(column, "array", column)
        if hasattr(array.dtype, "pyarrow_dtype"):
            return decoded(array.__arrow_array__())
        if array.dtype.name.startswith("period"):
            return array.to_timestamp()
        return array.tz_convert(None) if getattr(array.dtype, "tz", None) else column
    if is_from("pyarrow", column) and hasattr(column, "type"):
        if str(column.type).startswith("dictionary"):
            return column.cast(column.type.value_type)
        if "pandas.period" in str(column.type):
            return decoded(column.to_pandas())
    return column


def as_zero_or_one(flags: np.ndarray) -> np.ndarray:
    """Image masks and C arrays may store true as any byte but 0, and kernels read the byte."""
    stored = flags.view(np.uint8)
    return stored != 0 if stored.max(initial=0) > 1 else flags
