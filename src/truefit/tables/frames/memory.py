"""Frames and dicts of columns that are held in memory."""

import copy
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import polars as pl

from truefit.base.errors import DataError
from truefit.tables.columns.names import name_columns, require_columns, with_unnamed
from truefit.tables.columns.notation import stated_notations
from truefit.tables.columns.values import Slice, Values, as_series
from truefit.tables.failures import FAILURES, reading, unreadable
from truefit.tables.frames.series import ObjectColumn, column_of
from truefit.tables.options import ReadOptions
from truefit.tables.table import SAMPLE_ROWS, Batch, Kind, Table

BATCH_ROWS = 2**18
_MOST_CONVERTED_ROWS = 2**21
BATCH_CELLS = 2**22


class MemoryTable(Table):
    """Columns in memory, converted a slice at a time."""

    def __init__(
        self,
        columns: Iterable[tuple[object, Any]],
        height: int,
        part: str | None = None,
        kinds: Mapping[str, Kind] = {},
        options: ReadOptions | None = None,
        index: Collection[str] = (),
    ) -> None:
        """If this is a `part` of a larger table, such as "partition 3", that has the `kinds`."""
        pairs = list(columns)
        self.name, self._suffix = part or "the data", f" of {part}" if part else ""
        self.notes: list[str] = []
        headings = [heading for heading, _ in pairs]
        names = name_columns(headings, self.notes)
        self._columns = {name: column_of(pair[1]) for name, pair in zip(names, pairs, strict=True)}
        self.height, self._first = height, 0
        for name, kind in kinds.items():
            if isinstance(column := self._columns.get(name), ObjectColumn):
                column.kind = kind
        try:
            self.kinds: dict[str, Kind] = {
                name: column.kind for name, column in self._columns.items()
            }
            for name in kinds.keys() & self.kinds.keys():
                self._conform(name, kinds[name])
        except FAILURES as error:
            raise unreadable(self.name, error) from error
        self.notations = stated_notations(options, self.kinds, with_unnamed(index, headings, names))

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

    def batches(self, columns: Sequence[str], labels: Collection[str] = ()) -> Iterator[Batch]:
        for part in self.slices(columns, labels, batch_rows(len(columns))):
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
            step = batch_rows(copied, _MOST_CONVERTED_ROWS) if copied else max(self.height, 1)
        end = self._first + self.height
        for start in range(self._first, end, step):
            stop = min(start + step, end)
            locate = partial(locate_row, self._suffix, start)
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


def batch_rows(width: int, most: int | None = None) -> int:
    return max(1, min(most or BATCH_ROWS, BATCH_CELLS // max(width, 1)))


def locate_row(suffix: str, start: int, row: int) -> str:
    # Rows in memory count from 0, as their owners index them.
    return f"row {start + row}{suffix}"
