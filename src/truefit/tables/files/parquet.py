"""Parquet files, of which those with the same columns are read by one query."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from typing import Any, TypeVar

import polars as pl

from truefit.sources.frames import stored_index
from truefit.tables.columns.notation import merged_notations
from truefit.tables.failures import reading
from truefit.tables.files.input_file import InputFile
from truefit.tables.files.stored import StoredTable
from truefit.tables.frames.lazy import LazyTable
from truefit.tables.options import ReadOptions

Other = TypeVar("Other")

# A query reads ahead by up to a sixteenth of the machine's memory, so none is given much to read.
_BATCHES_A_QUERY, _BYTES_A_RUN = 16, 1 << 27


class ParquetTable(StoredTable):
    def __init__(self, source: InputFile, options: ReadOptions) -> None:
        with reading(source.name):
            stored = source.decompressed()
            self.path = stored.path
            file = stored.path or stored.spool
            index = stored_index(pl.read_parquet_metadata(file).get("pandas"))
            if not stored.path:
                stored.spool.seek(0)
            query = _scan(file).head(options.rows) if options.rows else _scan(file)
            super().__init__(query, source.name, options, index)
        self.inputs = [source]

    def _frames(self, query: pl.LazyFrame, rows: int) -> Iterator[pl.DataFrame]:
        if self._spans is not None:
            yield from super()._frames(query, rows)
            return
        step = _BATCHES_A_QUERY * rows
        for start in range(0, self.length(), step):
            yield from super()._frames(query.slice(start, step), rows)


class _Run(StoredTable):
    def __init__(self, files: Sequence[ParquetTable]) -> None:
        name = f"{files[0].name} and the {len(files) - 1:,} after it"
        super().__init__(_scan([file.path for file in files]), name)
        self._files, self.inputs = files, [file.inputs[0] for file in files]
        self.notations = merged_notations(file.notations for file in files)

    def _locate(self, start: int, row: int) -> str:
        starts = list(accumulate((file.length() for file in self._files), initial=0))
        number = bisect_right(starts, start + row) - 1
        return f"row {start + row - starts[number]} of {self._files[number].name}"


def in_runs(files: Iterable[Other]) -> Iterator[Other | LazyTable]:
    """A query costs as much to start as ten thousand rows do to read."""

    total = 0

    def run_of(file: Other) -> tuple[int, str] | None:
        nonlocal total
        if not (isinstance(file, ParquetTable) and file.path) or file.inputs[0].size > _BYTES_A_RUN:
            return None
        total += file.inputs[0].size
        return total // _BYTES_A_RUN, repr(file.schema)  # as text, which compares far sooner

    for run, group in groupby(files, run_of):
        members: list[Any] = list(group)
        yield from [_Run(members)] if run and len(members) > 1 else members


def _scan(stored: Any) -> pl.LazyFrame:
    # pandas stores an unnamed index as a column, in only the files whose index is not a range.
    query = pl.scan_parquet(stored, glob=False, extra_columns="ignore", missing_columns="insert")
    return query.drop("__index_level_0__", strict=False)
