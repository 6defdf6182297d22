"""The rows of several files as one chunk, split and read by the rules of a model file."""

import re
from bisect import bisect_right
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from truefit.tables.failures import StrayValue
from truefit.tables.files.input_file import InputFile
from truefit.tables.table import Batch
from truefit.tables.text.lines import Chunk, whole_lines
from truefit.tables.text.records import Records
from truefit.tables.text.table import TextTable

_has_one_line_end = re.compile(rb"[^\r\n]\r?\n\Z").search


class JoinedFiles(NamedTuple):
    model: TextTable
    files: Sequence[InputFile]
    bodies: Sequence[Chunk]  # each file's lines of data
    chunk: Chunk  # all of those, numbered from 0
    records: Records
    bounds: np.ndarray  # file i has the records from bounds[i] to bounds[i + 1], and at least one
    values: dict[str, pl.Series]

    def field(self, name: str) -> pl.Series:
        return self.records.fields[self.model.layout.positions[name]]

    def rows_of(self, file: int) -> slice:
        return slice(*self.bounds[file : file + 2].tolist())

    def any(self, by_row: pl.Series | np.ndarray) -> np.ndarray:
        """By file, whether it holds of some row."""
        truths = by_row.fill_null(False).to_numpy() if isinstance(by_row, pl.Series) else by_row
        return np.logical_or.reduceat(truths, self.bounds[:-1])

    def batch(self, files: Sequence[int], columns: Sequence[str], labels: Collection[str]) -> Batch:
        """The rows of some consecutive files."""
        start, stop = self.bounds[[files[0], files[-1] + 1]].tolist()
        values = {
            name: self.model.readers[name].read(self.field(name)[start:stop], label=True)
            if name in labels and self.model.kinds[name] != "text"
            else self.values[name][start:stop]
            for name in columns
        }
        first_line, lines = self.model.layout.first_line, self.records.lines
        locate = partial(_locate, self.files, self.bounds, first_line, lines, start)
        return Batch(pl.DataFrame(values or None, height=stop - start), locate)


def join(
    model: TextTable,
    files: Sequence[InputFile],
    heading_size: int,
    columns: Sequence[str],
    labels: Collection[str],
) -> JoinedFiles | None:
    """None unless every line is a sound row, and every value is of its column's kind."""
    with suppress(UnicodeError, StrayValue):
        bodies = [_body(file, heading_size, model) for file in files]
        starts = np.cumsum([0, *(body.line_count for body in bodies)])
        chunk = Chunk(b"".join(body.text for body in bodies), 0, int(starts[-1]))
        records = model.split(chunk, columns, labels)
        if records and not records.unfinished and (bounds := _bounds(records, starts)) is not None:
            fields, positions = records.fields, model.layout.positions
            values = {name: model.readers[name].read(fields[positions[name]]) for name in columns}
            return JoinedFiles(model, files, bodies, chunk, records, bounds, values)
    return None


def _body(file: InputFile, heading_size: int, model: TextTable) -> Chunk:
    text, encoding = file.stored_bytes(heading_size, file.size), model.options.encoding
    if encoding or not text.isascii():
        text = text.decode(encoding or "utf-8").encode()
    if not _has_one_line_end(text[-3:]):
        text = text.rstrip(b"\r\n\x1a") + b"\n"
    return whole_lines(text, model.layout.first_line)


def _bounds(records: Records, starts: np.ndarray) -> np.ndarray | None:
    """None if a file's first line starts no record, as when a quote runs on from the one before."""
    if len(records.lines) == starts[-1]:
        return starts
    lines = np.append(records.lines, starts[-1])
    bounds = np.searchsorted(lines, starts)
    return bounds if (lines[bounds] == starts).all() else None


def _locate(
    files: Sequence[InputFile],
    bounds: np.ndarray,
    first_line: int,
    lines: Sequence[int],
    start: int,
    row: int,
) -> str:
    file = bisect_right(bounds, start + row) - 1
    return f"line {first_line + lines[start + row] - lines[bounds[file]]} of {files[file].name}"
