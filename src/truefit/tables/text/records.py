"""Lines of text, split into records of fields."""

import csv
import io
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np
import polars as pl

from truefit.base.errors import DataError
from truefit.kernels.fields import EMPTY, SKIP, SPAN
from truefit.sources.labels import PADDING
from truefit.tables.columns.cells import count_values, is_value, strip
from truefit.tables.grid.layout import GridLayout
from truefit.tables.grid.shape import Row
from truefit.tables.options import WHITESPACE
from truefit.tables.text.compiled import Columns, Spans
from truefit.tables.text.lines import Chunk

_words_of = re.compile(r'"(?:[^"]|"")*"|[^ \t\n]+').findall


class Records(NamedTuple):
    """Fields by position, as text or already as floats, and the line where each record starts."""

    fields: Mapping[int, pl.Series]
    lines: Sequence[int]
    unfinished: Chunk | None = None  # a last record whose quoted field runs into the next chunk

    def without(self, lines: Sequence[int]) -> "Records":
        """Less the records on some lines, which are in order."""
        if not self.lines:
            return self
        start, stop = bisect_left(lines, self.lines[0]), bisect_right(lines, self.lines[-1])
        if start == stop:
            return self
        own = np.asarray(self.lines)
        is_kept = ~np.isin(own, lines[start:stop])
        fields = {position: field.filter(is_kept) for position, field in self.fields.items()}
        return self._replace(fields=fields, lines=own[is_kept].tolist())


class Misfit(DataError):
    """A line that cannot be a row of the table, which may have ended above it."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line


class RowSplitter:
    """Splits a chunk a row at a time, which is slow but knows each row's line and length."""

    def __init__(self, chunk: Chunk, separator: str, name: str) -> None:
        self._chunk, self._separator, self._name = chunk, separator, name
        self.unfinished: Chunk | None = None

    def stripped(self) -> Iterator[Row]:
        text, marks = self._chunk.text, {*' \t\0"'} - {self._separator}
        if text.isascii() and not any(mark.encode() in text for mark in marks):
            return iter(self)
        return (Row(line, [x.strip(PADDING) for x in cells]) for line, cells in self)

    def __iter__(self) -> Iterator[Row]:
        lines = io.StringIO(self._chunk.text.decode(), newline="\n").readlines()
        first = self._chunk.first_line
        if self._separator == WHITESPACE:
            for number, line in enumerate(lines, first):
                yield Row(number, [_unquoted(word) for word in _words_of(line)])
            return
        # An open quote takes in the extra line, which shows that its record is unfinished.
        reader = csv.reader([*lines, "\n"], delimiter=self._separator, skipinitialspace=True)
        start = 0
        try:
            for cells in reader:
                end = reader.line_num
                if end > len(lines):
                    if rest := lines[start:]:
                        self.unfinished = Chunk("".join(rest).encode(), first + start, len(rest))
                    return
                if end > start + 1:  # a stray quote must not swallow the records after it
                    list(csv.reader(lines[start:end], reader.dialect, strict=True))
                yield Row(first + start, cells)
                start = end
        except csv.Error:
            raise unclosed_quote(first + start, self._name) from None


def unclosed_quote(line: int, name: str) -> Misfit:
    return Misfit(
        f"Line {line} of {name} opens a quote that is not closed properly, "
        f"or has a field of over {csv.field_size_limit():,} characters.",
        line,
    )


def _unquoted(word: str) -> str:
    return word[1:-1].replace('""', '"') if len(word) > 1 and word[0] == word[-1] == '"' else word


class RecordSplitter(NamedTuple):
    """Splits chunks into the fields at `positions`, and checks the length of every record."""

    separator: str
    layout: GridLayout
    name: str
    positions: Sequence[int]
    decimals: Mapping[int, str] = {}  # the marks of the fields that may come as floats
    missing_marks: Sequence[str] = ()  # among those
    labels: Sequence[int] = ()  # positions with few spellings, which may come as Categorical

    def split(self, chunk: Chunk) -> Records:
        return self.split_quickly(chunk) or self.split_carefully(chunk)

    def split_quickly(self, chunk: Chunk) -> Records | None:
        """What the careful way would find, or None if the chunk needs that."""
        roles = np.full(self.layout.width, SKIP)
        roles[self.layout.filled_width :] = EMPTY
        roles[list(self.positions)] = SPAN
        decimals = dict(self.decimals)
        while self.separator.isascii() and (found := Spans.of(chunk, self.separator, roles)):
            if (columns := found.columns(decimals, self.missing_marks, self.labels)) is not None:
                return Records(columns, found.lines, found.unfinished)
        return None

    def split_carefully(self, chunk: Chunk) -> Records:
        splitter = RowSplitter(chunk, self.separator, self.name)
        return self.gather(splitter)._replace(unfinished=splitter.unfinished)

    def gather(self, rows: Iterable[Row]) -> Records:
        width, filled = self.layout.width, self.layout.filled_width
        cells: list[str] = []
        lines = []
        for line, row in rows:
            if "\n" in "".join(row):
                self._refuse_rows_in_quotes(Row(line, row))
            if len(row) != width or (filled < width and any(map(strip, row[filled:]))):
                if any(map(strip, row)):
                    raise self._wrong_length(Row(line, row))
                if width > 1:
                    continue
                row = [""]  # with one column, a blank line is a missing value
            cells += row
            lines.append(line)
        fields = {i: pl.Series(cells[i::width], dtype=pl.String) for i in self.positions}
        return Records(fields, lines)

    def _refuse_rows_in_quotes(self, row: Row) -> None:
        """Two stray quotes, as in `"big` and `size 12"`, make one field of the rows between."""
        for position, cell in enumerate(row.cells):
            lines = [line.split(self.separator) for line in cell.split("\n")]
            if len(lines) > 1 and any(is_value(strip(word)) for line in lines for word in line):
                lines[0][:0], lines[-1] = (
                    row.cells[:position],
                    lines[-1] + row.cells[position + 1 :],
                )
                if sum(map(self._is_like_row, lines)) > 1:
                    last = row.line + len(lines) - 1
                    raise Misfit(
                        f"Line {row.line} of {self.name} opens a quote that takes in the rows down "
                        f"to line {last}.",
                        row.line,
                    )

    def _is_like_row(self, cells: list[str]) -> bool:
        if len(cells) != self.layout.width or not self.layout.valued:
            return False
        values, present = count_values([strip(cells[i]) for i in self.layout.valued])
        return 2 * values >= present

    def _wrong_length(self, row: Row) -> Misfit:
        count = len(row.cells)
        wanted = self.layout.filled_width if count == self.layout.width else self.layout.width
        return Misfit(
            f"Line {row.line} of {self.name} has {count} field{'s' * (count != 1)}, "
            f"but the table has {wanted}. It starts with {row.cells[0][:40]!r}.",
            row.line,
        )


def in_groups(chunks: Iterable[Records], count: int) -> Iterator[Records]:
    """`count` chunks' records at a time, or fewer where a field changes between floats and text."""

    def group(numbered: tuple[int, Records]) -> object:
        number, (fields, *_) = numbered
        return (number // count, fields.slots) if isinstance(fields, Columns) else number

    for _, run in groupby(enumerate(chunks), group):
        yield _join((records for _, records in run), count)


def _join(parts: Iterator[Records], count: int) -> Records:
    """Each part is let go once it is copied, so the batch is never held twice."""
    first = next(parts)
    if not isinstance(first.fields, Columns):
        return first
    block = np.empty((len(first.fields.block), (count + 1) * len(first.lines)))
    gaps, texts, lines = np.zeros_like(first.fields.gaps), [], list[int]()
    for fields, own, _ in chain([first], parts):
        assert isinstance(fields, Columns)
        if len(lines) + len(own) > block.shape[1]:
            block = np.pad(block, [(0, 0), (0, len(lines) // 2 + len(own))], "empty")
        block[:, len(lines) : len(lines) + len(own)] = fields.block
        gaps += fields.gaps
        lines += own
        texts.append(fields.texts)
    # Each chunk has categories of its own.
    joined = {i: pl.concat([each[i].cast(pl.String) for each in texts]) for i in texts[0]}
    return Records(Columns(block[:, : len(lines)], first.fields.slots, gaps, joined), lines)
