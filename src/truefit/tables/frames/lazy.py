"""A Polars query as a table."""

import copy
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial

import polars as pl

from truefit.base.progress import progress
from truefit.tables.columns.names import name_columns, require_columns, with_unnamed
from truefit.tables.columns.notation import stated_notations
from truefit.tables.columns.values import kind_of, with_usual_dtype
from truefit.tables.failures import reading
from truefit.tables.frames.memory import batch_rows, locate_row
from truefit.tables.options import ReadOptions
from truefit.tables.table import SAMPLE_ROWS, Batch, Table


class LazyTable(Table):
    """A Polars query, run again for each pass. `file` is the name of the file that it scans."""

    def __init__(
        self,
        query: pl.LazyFrame,
        file: str | None = None,
        options: ReadOptions | None = None,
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
        self.notations = stated_notations(
            options, self.kinds, with_unnamed(index, schema, self.kinds)
        )

    def section(self, spans: Sequence[tuple[int, int]]) -> "LazyTable":
        """The same table, with batches from only some consecutive spans of its rows."""
        part = copy.copy(self)
        part._spans = spans
        return part

    def length(self) -> int:
        return self._query.select(pl.len()).collect().item()

    def _locate(self, start: int, row: int) -> str:
        return locate_row(f" of {self._file}" if self._file else "", start, row)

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
        with reading(self.name):
            return _with_usual_dtypes(self._select(names).head(SAMPLE_ROWS).collect()).to_dict()

    def batches(self, columns: Sequence[str], labels: Collection[str] = ()) -> Iterator[Batch]:
        require_columns(columns, self.kinds, self.name)
        query = self._select(dict.fromkeys(columns or list(self.kinds)[:1]))
        start = self._spans[0][0] if self._spans else 0
        with reading(self.name):
            # A file states its length, but a query would have to be run for it.
            is_whole_file = self._file and self._spans is None
            total = self.length() if is_whole_file else None
            with progress(f"Reading {self.name}", total) as update:
                for frame in self._frames(query, batch_rows(len(columns))):
                    frame = frame if columns else pl.DataFrame(height=frame.height)
                    yield Batch(_with_usual_dtypes(frame, labels), partial(self._locate, start))
                    start += frame.height
                    update(start)


def _with_usual_dtypes(frame: pl.DataFrame, labels: Collection[str] = ()) -> pl.DataFrame:
    changed = [x for own in frame if (x := with_usual_dtype(own, own.name in labels)) is not own]
    return frame.with_columns(changed) if changed else frame
