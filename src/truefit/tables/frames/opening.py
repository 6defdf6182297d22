"""Each library's frame, opened as a table."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from truefit.sources.frames import arrow_index
from truefit.sources.objects import is_from
from truefit.tables.frames.dicts import dict_columns
from truefit.tables.frames.lazy import LazyTable
from truefit.tables.frames.memory import MemoryTable
from truefit.tables.options import ReadOptions


def open_frame(data: Any, options: ReadOptions | None = None) -> MemoryTable | LazyTable | None:
    """The table of a frame or a dict of columns, or None if `data` is neither."""
    if isinstance(data, pl.LazyFrame):
        return LazyTable(data, options=options)
    if isinstance(data, pl.DataFrame):
        return MemoryTable(
            zip(data.columns, data.get_columns(), strict=True), data.height, options=options
        )
    if is_from("pandas", data) and hasattr(data, "columns"):
        return MemoryTable(_pandas_columns(data), len(data), options=options)
    if is_from("pyarrow", data) and hasattr(data, "column_names"):
        columns = zip(data.column_names, data.columns, strict=True)
        return MemoryTable(columns, data.num_rows, options=options, index=arrow_index(data))
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    return MemoryTable(*dict_columns(data), options=options) if isinstance(data, Mapping) else None


def _pandas_columns(frame: Any) -> Iterable[tuple[object, Any]]:
    # The public way makes a Series of each column, which takes longer than a small fit.
    if arrays := getattr(type(frame), "_iter_column_arrays", None):
        return zip(frame.columns.tolist(), arrays(frame), strict=True)
    return frame.items()
