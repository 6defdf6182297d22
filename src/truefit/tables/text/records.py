"""Lines of text, split into records of fields."""

import csv
import io
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

import numpy as np
import polars as pl

from truefit.base.errors import DataError
from truefit.tables.columns.cells import count_values, is_value, strip
from truefit.tables.columns.numerals import may_be_rounded
from truefit.tables.grid.layout import GridLayout
from truefit.tables.grid.shape import Row
from truefit.tables.options import WHITESPACE
from truefit.tables.text.compacting import full_records, has_orderly_quotes, single_spaced
from truefit.tables.text.lines import Chunk, count_byte, count_pairs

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
        return (Row(line, list(map(strip, cells))) for line, cells in self)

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
    floats: Sequence[int] = ()  # positions that Polars may parse as it splits
    missing_marks: Sequence[str] = ()
    decimal_comma: bool = False
    labels: Sequence[int] = ()  # positions of text with few values, which may come as Categorical
    dotted: Sequence[int] = ()  # positions where points may be, beside decimal commas

    def split(self, chunk: Chunk) -> Records:
        return self.split_quickly(chunk) or self.split_carefully(chunk)

    def split_quickly(self, chunk: Chunk) -> Records | None:
        """With Polars, where it can be shown to find what the careful way would."""
        tidy = single_spaced(chunk) if self.separator == WHITESPACE else chunk
        if tidy is None or not self.separator.isascii():
            return None
        width, has_quotes = self.layout.width, b'"' in tidy.text
        spare = range(self.layout.filled_width, width)
        wanted = sorted({*self.positions, *self.dotted, *spare, width - 1})
        wanted = list(range(width)) if len(wanted) > 0.8 * width else wanted
        columns = None
        if self._looks_regular(tidy, len(wanted) == width):
            columns = self._parse(tidy.text, tidy.line_count, wanted, has_quotes)
            if columns and not columns[width - 1].has_nulls():  # which pad a short row
                lines = range(chunk.first_line, chunk.first_line + chunk.line_count)
                return Records(self._fields_of(columns), lines)
        if not (compact := full_records(tidy, self.separator, width)):
            return None
        text, is_quoted, rows, unfinished = compact
        if not (columns and text is tidy.text and is_quoted == has_quotes):
            columns = self._parse(text, len(rows), wanted, is_quoted)
        return Records(self._fields_of(columns), rows, unfinished) if columns else None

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

    def _looks_regular(self, chunk: Chunk, reads_all: bool) -> bool:
        """Whether it is enough that Polars finds a last field in each line."""
        text, has_quotes = chunk.text, b'"' in chunk.text
        if reads_all and not has_quotes:
            return True
        # It overlooks a long row unless it reads every column, but a count of separators does not.
        if count_byte(text, self.separator) != chunk.line_count * (self.layout.width - 1):
            # Nor does it split as others do where a quote stands inside a field.
            return reads_all and has_orderly_quotes(text, self.separator)
        # It sees no quote after a space.
        is_spaced = has_quotes and self.separator != WHITESPACE and count_pairs(text, ' "')
        return not (is_spaced or has_quotes and count_byte(text, '"') % 2)

    def _fields_of(self, columns: Mapping[int, pl.Series]) -> dict[int, pl.Series]:
        # While it is in the cache, and before several readers each rechunk it.
        return {i: columns[i].rechunk() for i in self.positions}

    def _parse(
        self, text: bytes, height: int, wanted: list[int], has_quotes: bool
    ) -> dict[int, pl.Series] | None:
        """Columns by position, if there are `height` rows with nothing in the spare fields."""
        # Polars takes these starts for a zlib header or a byte-order mark.
        if text.startswith((b"x\x01", b"x^", b"x\xda", b"\xef\xbb\xbf")):
            return None
        # Told of a decimal comma, it still takes the point in 1.234 for a decimal one.
        points = count_byte(text, ".") if self.decimal_comma and b"." in text else 0
        positions = range(self.layout.width)
        for floats in (self.floats, ()) if self.floats and (self.dotted or not points) else ((),):
            schema: dict[str, pl.DataType] = dict.fromkeys(map(str, positions), pl.String())
            schema |= dict.fromkeys(map(str, floats), pl.Float64())
            schema |= {str(i): pl.Categorical(pl.Categories.random()) for i in self.labels}
            with suppress(pl.exceptions.PolarsError):
                frame = pl.read_csv(
                    text,
                    has_header=False,
                    separator=self.separator,
                    quote_char='"' if has_quotes else None,
                    columns=wanted if len(wanted) < len(positions) else None,
                    decimal_comma=self.decimal_comma,
                    schema=schema,
                    null_values=list(self.missing_marks) if floats and self.missing_marks else None,
                )
                columns = dict(zip(wanted, frame, strict=True))
                spare = positions[self.layout.filled_width :]
                if frame.height != height or any(columns[i].count() for i in spare):
                    return None
                if floats and points and points != _points_in(columns[i] for i in self.dotted):
                    continue
                if not any(may_be_rounded(columns[i]) for i in floats):
                    return columns
        return None


def _points_in(fields: Iterable[pl.Series]) -> int:
    return sum(int(x.cast(pl.String).str.count_matches(".", literal=True).sum()) for x in fields)


def in_groups(chunks: Iterable[Records], count: int) -> Iterator[Records]:
    """`count` chunks' records at a time, or fewer where a field changes between floats and text."""

    def group(numbered: tuple[int, Records]) -> tuple[int, list[bool]]:
        number, records = numbered
        return number // count, [field.dtype.is_float() for field in records.fields.values()]

    for _, run in groupby(enumerate(chunks), group):
        yield _join(records for _, records in run)


def _join(parts: Iterable[Records]) -> Records:
    pieces, lines = defaultdict(list), list[int]()
    for part in parts:
        for position, field in part.fields.items():
            # Each chunk has categories of its own.
            pieces[position].append(field if field.dtype.is_float() else field.cast(pl.String))
        lines += part.lines
    # Pieces are let go as they are copied, so the batch is never held twice.
    fields = {position: pl.concat(pieces.pop(position), rechunk=True) for position in list(pieces)}
    return Records(fields, lines)


def spellings(texts: pl.Series) -> pl.Series:
    """Every value of a field at least once, and for a Categorical in the order of its codes."""
    return texts.dtype.categories.to_series() if isinstance(texts.dtype, pl.Categorical) else texts
