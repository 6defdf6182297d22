"""Tables whose columns have types already: frames, dicts of columns and Parquet files."""

import copy
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from truefit.base.errors import DataError
from truefit.base.progress import progress
from truefit.sources.frames import arrow_index
from truefit.sources.objects import is_from
from truefit.tables.dicts import dict_columns
from truefit.tables.names import name_columns, require_columns
from truefit.tables.notation import Notations, stated_notations
from truefit.tables.options import Options
from truefit.tables.series import ObjectColumn, column_of
from truefit.tables.table import (
    FAILURES,
    SAMPLE_ROWS,
    Batch,
    Kind,
    reading,
    unreadable,
)
from truefit.tables.values import Slice, Values, as_series, kind_of, with_usual_dtype

BATCH_ROWS = 2**18
_MOST_CONVERTED_ROWS = 2**21
BATCH_CELLS = 2**22


class MemoryTable:
    """Columns in memory, converted a slice at a time."""

    def __init__(
        self,
        columns: Iterable[tuple[object, Any]],
        height: int,
        part: str | None = None,
        kinds: Mapping[str, Kind] = {},
        options: Options | None = None,
        index: Collection[str] = (),
    ) -> None:
        """If this is a `part` of a larger table, such as "partition 3", that has the `kinds`."""
        pairs = list(columns)
        self.name, self._suffix = part or "the data", f" of {part}" if part else ""
        self.notes: list[str] = []
        names = name_columns((heading for heading, _ in pairs), self.notes)
        self._columns = {name: column_of(pair[1]) for name, pair in zip(names, pairs, strict=True)}
        self.height, self._first = height, 0
        for name, kind in kinds.items():
            if isinstance(column := self._columns.get(name), ObjectColumn):
                column.kind = kind
        try:
            self.kinds = {name: column.kind for name, column in self._columns.items()}
            for name in kinds.keys() & self.kinds.keys():
                self._conform(name, kinds[name])
        except FAILURES as error:
            raise unreadable(self.name, error) from error
        self.notations = stated_notations(options, self.kinds, index)

    def follow(self, learnt: Notations) -> None:
        """Its text is given as it stands."""

    def _conform(self, name: str, kind: Kind) -> None:
        if self.kinds[name] == kind:
            return
        values = as_series(self._columns[name].read(0, self.height))
        if (values.fill_nan(None) if values.dtype.is_float() else values).count():
            raise DataError(
                f"Column {name!r} is of kind {kind} in the data as a whole, "
                f"but {self.kinds[name]} in {self.name}."
            )
        self._columns[name] = blank = ObjectColumn([None] * self.height)
        self.kinds[name] = blank.kind = kind

    def section(self, start: int, stop: int) -> "MemoryTable":
        """The same table, with batches from only some of its rows."""
        part = copy.copy(self)
        part._first, part.height = self._first + start, stop - start
        return part

    def head(self, name: str) -> pl.Series:
        """One column of the sample."""
        with reading(f"column {name!r}{self._suffix}"):
            return as_series(self._columns[name].read(0, SAMPLE_ROWS, lenient=True))

    def heads(self, names: Iterable[str]) -> Mapping[str, pl.Series]:
        return {name: self.head(name) for name in names}

    def sample(self) -> pl.DataFrame:
        return pl.DataFrame(self.heads(self.kinds))

    def batches(self, columns: Sequence[str], labels: Collection[str] = ()) -> Iterator[Batch]:
        for part in self.slices(columns, labels, _batch_rows(len(columns))):
            series = {name: as_series(values) for name, values in part.columns.items()}
            yield Batch(pl.DataFrame(series or None, height=part.height), part.locate)

    def slices(
        self, columns: Sequence[str], labels: Collection[str], step: int | None = None
    ) -> Iterator[Slice]:
        """As `batches`, without the cost of frames. By default they are as long as is safe."""
        require_columns(columns, self.kinds, self.name)
        if step is None and self.height * len(columns) <= BATCH_ROWS:
            step = BATCH_ROWS
        if step is None:
            copied = sum([not self._columns[name].is_view for name in columns])
            step = _batch_rows(copied, _MOST_CONVERTED_ROWS) if copied else max(self.height, 1)
        end = self._first + self.height
        for start in range(self._first, end, step):
            stop = min(start + step, end)
            locate = partial(_locate, self._suffix, start)
            parts = self._read(columns, labels, start, stop)
            yield Slice(parts, stop - start, locate, step >= self.height)

    def _read(
        self, columns: Sequence[str], labels: Collection[str], start: int, stop: int
    ) -> dict[str, Values]:
        parts = {}
        for name in columns:
            try:
                parts[name] = self._columns[name].read(start, stop, name in labels)
            except FAILURES as error:
                raise unreadable(f"column {name!r}{self._suffix}", error) from error
        return parts


class LazyTable:
    """A Polars query, run again for each pass. `file` is the name of the file that it scans."""

    def __init__(
        self,
        query: pl.LazyFrame,
        file: str | None = None,
        options: Options | None = None,
        index: Collection[str] = (),
    ) -> None:
        self.name = file or "the data"
        self.notes: list[str] = []
        self._query, self._file = query, file
        self._spans: Sequence[tuple[int, int]] | None = None
        with reading(self.name):
            self.schema = schema = query.collect_schema()
        self._positions = {name: i for i, name in enumerate(name_columns(schema, self.notes))}
        self.kinds = dict(zip(self._positions, map(kind_of, schema.dtypes()), strict=True))
        dtypes = zip(self._positions, schema.dtypes(), strict=True)
        self.empty_columns = {name for name, dtype in dtypes if dtype == pl.Null}
        self.notations = stated_notations(options, self.kinds, index)

    def follow(self, learnt: Notations) -> None:
        """Its text is given as it stands."""

    def section(self, spans: Sequence[tuple[int, int]]) -> "LazyTable":
        """The same table, with batches from only some consecutive spans of its rows."""
        part = copy.copy(self)
        part._spans = spans
        return part

    def length(self) -> int:
        return self._query.select(pl.len()).collect().item()

    def _locate(self, start: int, row: int) -> str:
        return _locate(f" of {self._file}" if self._file else "", start, row)

    def _frames(self, query: pl.LazyFrame, rows: int) -> Iterator[pl.DataFrame]:
        if self._spans is None:
            yield from query.collect_batches(chunk_size=rows)
        # A stream reads ahead on another thread, which a worker may not have been given.
        for start, stop in self._spans or ():
            yield from query.slice(start, stop - start).collect().iter_slices(rows)

    def _select(self, columns: Iterable[str]) -> pl.LazyFrame:
        # By position, since Polars takes some names for patterns.
        return self._query.select(pl.nth(self._positions[name]).alias(name) for name in columns)

    def heads(self, names: Iterable[str]) -> Mapping[str, pl.Series]:
        """Some columns of the sample."""
        with reading(self.name):
            return _with_usual_dtypes(self._select(names).head(SAMPLE_ROWS).collect()).to_dict()

    def sample(self) -> pl.DataFrame:
        return pl.DataFrame(self.heads(self.kinds))

    def batches(self, columns: Sequence[str], labels: Collection[str] = ()) -> Iterator[Batch]:
        require_columns(columns, self.kinds, self.name)
        query = self._select(dict.fromkeys(columns or list(self.kinds)[:1]))
        start = self._spans[0][0] if self._spans else 0
        with reading(self.name):
            # A file states its length, but a query would have to be run for it.
            is_whole_file = self._file and self._spans is None
            total = self.length() if is_whole_file else None
            with progress(f"Reading {self.name}", total) as update:
                for frame in self._frames(query, _batch_rows(len(columns))):
                    frame = frame if columns else pl.DataFrame(height=frame.height)
                    yield Batch(_with_usual_dtypes(frame, labels), partial(self._locate, start))
                    start += frame.height
                    update(start)


def open_frame(data: Any, options: Options | None = None) -> MemoryTable | LazyTable | None:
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


def _batch_rows(width: int, most: int | None = None) -> int:
    return max(1, min(most or BATCH_ROWS, BATCH_CELLS // max(width, 1)))


def _locate(suffix: str, start: int, row: int) -> str:
    # Rows in memory count from 0, as their owners index them.
    return f"row {start + row}{suffix}"


def _with_usual_dtypes(frame: pl.DataFrame, labels: Collection[str] = ()) -> pl.DataFrame:
    changed = [x for own in frame if (x := with_usual_dtype(own, own.name in labels)) is not own]
    return frame.with_columns(changed) if changed else frame
