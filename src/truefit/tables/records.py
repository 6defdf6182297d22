"""Lines of text, split into records of fields."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import polars as pl

from truefit.errors import DataError
from truefit.tables.cells import strip
from truefit.tables.layout import Layout, Row
from truefit.tables.lines import Block, count_byte
from truefit.tables.numerals import may_be_rounded
from truefit.tables.options import WHITESPACE

_WORD = r'"(?:[^"]|"")*"|[^ \t\n]+'
_words_of = re.compile(_WORD).findall


class Records(NamedTuple):
    """Fields by position, as text or already as floats, and the line where each record starts."""

    fields: Mapping[int, pl.Series]
    lines: Sequence[int]
    unfinished: Block | None = None  # a last record whose quoted field runs into the next block
    swallowing: int | None = None  # the line of a quote that seems to have taken in other rows


class RowSplitter:
    """Splits a block a row at a time, which is slow but knows each row's line and length."""

    def __init__(self, block: Block, separator: str, name: str) -> None:
        self._block, self._separator, self._name = block, separator, name
        self.unfinished: Block | None = None
        self.swallowing: int | None = None

    def stripped(self) -> Iterator[Row]:
        text, marks = self._block.text, {*' \t\0"'} - {self._separator}
        if text.isascii() and not any(mark.encode() in text for mark in marks):
            return iter(self)
        return (Row(line, list(map(strip, cells))) for line, cells in self)

    def __iter__(self) -> Iterator[Row]:
        lines = io.StringIO(self._block.text.decode(), newline="\n").readlines()
        first = self._block.first_line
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
                        self.unfinished = Block("".join(rest).encode(), first + start, len(rest))
                    return
                if end > start + 1:  # a stray quote must not swallow the records after it
                    list(csv.reader(lines[start:end], reader.dialect, strict=True))
                    counts = {line.count(self._separator) + 1 for line in lines[start:end]}
                    if counts == {len(cells)} and len(cells) > 1:
                        self.swallowing = self.swallowing or first + start
                yield Row(first + start, cells)
                start = end
        except csv.Error:
            raise unclosed_quote(first + start, self._name) from None


def unclosed_quote(line: int, name: str) -> DataError:
    return DataError(
        f"Line {line} of {name} opens a quote that is not closed properly, "
        f"or has a field of over {csv.field_size_limit():,} characters."
    )


def _unquoted(word: str) -> str:
    return word[1:-1].replace('""', '"') if len(word) > 1 and word[0] == word[-1] == '"' else word


class RecordSplitter(NamedTuple):
    """Splits blocks into the fields at `positions`, and checks the length of every record."""

    separator: str
    layout: Layout
    name: str
    positions: Sequence[int]
    floats: Sequence[int] = ()  # positions that Polars may parse as it splits
    missing_marks: Sequence[str] = ()
    decimal_comma: bool = False
    labels: Sequence[int] = ()  # positions of text with few values, which may come as Categorical

    def split(self, block: Block) -> Records:
        records = self._split_quickly(block)
        if records is None and self.layout.width > 1:
            compact, lines = _without_blank_lines(block)
            if 0 < len(lines) < block.line_count and (found := self._split_quickly(compact)):
                return found._replace(lines=lines)
        return records or self.split_carefully(block)

    def _split_quickly(self, block: Block) -> Records | None:
        if self.separator == WHITESPACE:
            return self._split_words(block)
        # Told of a decimal comma, Polars still takes the point in 1.234 for a decimal one.
        may_parse = self.floats and not (self.decimal_comma and b"." in block.text)
        records = self._split_regular(block, self.floats) if may_parse else None
        return records or self._split_regular(block, ())

    def split_carefully(self, block: Block) -> Records:
        splitter = RowSplitter(block, self.separator, self.name)
        records = self.gather(splitter)
        return records._replace(unfinished=splitter.unfinished, swallowing=splitter.swallowing)

    def gather(self, rows: Iterable[Row]) -> Records:
        width, filled = self.layout.width, self.layout.filled_width
        cells: list[str] = []
        lines = []
        for line, row in rows:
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

    def _wrong_length(self, row: Row) -> DataError:
        count = len(row.cells)
        wanted = self.layout.filled_width if count == self.layout.width else self.layout.width
        return DataError(
            f"Line {row.line} of {self.name} has {count} field{'s' * (count != 1)}, "
            f"but the table has {wanted}. It starts with {row.cells[0][:40]!r}."
        )

    def _split_regular(self, block: Block, floats: Sequence[int]) -> Records | None:
        """Split with Polars, if it can be shown that every line is one record of full width."""
        text, width = block.text, self.layout.width
        quotes = count_byte(text, '"') if b'"' in text else 0
        # Polars takes these starts for a zlib header or a byte-order mark.
        is_mistakable = text.startswith((b"x\x01", b"x^", b"x\xda", b"\xef\xbb\xbf"))
        if quotes % 2 or is_mistakable or not self.separator.isascii():
            return None
        if not quotes and (records := self._split_some(block, floats)):
            return records
        # Every column is read, as Polars overlooks a long row otherwise.
        if not (columns := list(self._parse(block, floats, None, bool(quotes)).values())):
            return None
        texts = [column for column in columns if not column.dtype.is_float()] if quotes else []
        if any(spellings(column).str.contains('^ +"').any() for column in texts):
            return None  # Polars sees no quote after a space
        if columns[-1].has_nulls():  # which is how Polars pads a short row
            counts = (
                c.cast(pl.String).str.count_matches(self.separator, literal=True) for c in texts
            )
            inner = sum(each.sum() for each in counts)
            if count_byte(text, self.separator) - inner != block.line_count * (width - 1):
                return None
        if any(column.count() for column in columns[self.layout.filled_width :]):
            return None
        return Records({i: columns[i] for i in self.positions}, _lines_of(block))

    def _split_some(self, block: Block, floats: Sequence[int]) -> Records | None:
        """Parse only the columns wanted, and the last.

        If every row reaches the last column, a count of separators shows that none is long.
        """
        width = self.layout.width
        wanted = sorted({*self.positions, width - 1})
        if len(wanted) > 0.8 * width or self.layout.filled_width < width:
            return None
        if count_byte(block.text, self.separator) != block.line_count * (width - 1):
            return None
        columns = self._parse(block, floats, wanted, False)
        if not columns or columns[width - 1].has_nulls():
            return None
        return Records({i: columns[i] for i in self.positions}, _lines_of(block))

    def _parse(
        self, block: Block, floats: Sequence[int], wanted: list[int] | None, has_quotes: bool
    ) -> dict[int, pl.Series]:
        """Columns by position, or none unless Polars finds a row for each line, read exactly."""
        positions = range(self.layout.width)
        schema: dict[str, pl.DataType] = dict.fromkeys(map(str, positions), pl.String())
        schema |= dict.fromkeys(map(str, floats), pl.Float64())
        schema |= {str(i): pl.Categorical(pl.Categories.random()) for i in self.labels}
        try:
            frame = pl.read_csv(
                block.text,
                has_header=False,
                separator=self.separator,
                quote_char='"' if has_quotes else None,
                columns=wanted,
                decimal_comma=self.decimal_comma,
                schema=schema,
                null_values=list(self.missing_marks) if floats and self.missing_marks else None,
            ).rechunk()  # while it is in the cache, and before several readers each do so
        except pl.exceptions.PolarsError:
            return {}
        columns = dict(zip(wanted or positions, frame, strict=True))
        if frame.height != block.line_count or any(may_be_rounded(columns[i]) for i in floats):
            return {}
        return columns

    def _split_words(self, block: Block) -> Records | None:
        lines = pl.Series([block.text[:-1]]).cast(pl.String).str.split("\n").explode()
        words = lines.str.extract_all(_WORD)
        if len(words) != block.line_count or not (words.list.len() == self.layout.width).all():
            return None
        fields = {i: words.list.get(i) for i in self.positions}
        if b'"' in block.text:
            for i, field in fields.items():
                inner = field.str.extract('^"(.*)"$').str.replace_all('""', '"', literal=True)
                fields[i] = inner.fill_null(field)
        return Records(fields, _lines_of(block))


def joined(blocks: Iterable[Records], count: int) -> Iterator[Records]:
    """`count` blocks' records at a time, or fewer where a field changes between floats and text."""

    def group(numbered: tuple[int, Records]) -> tuple[int, list[bool]]:
        number, records = numbered
        return number // count, [field.dtype.is_float() for field in records.fields.values()]

    for _, run in groupby(enumerate(blocks), group):
        yield _join(records for _, records in run)


def _join(parts: Iterable[Records]) -> Records:
    pieces, lines, swallowing = defaultdict(list), list[int](), None
    for part in parts:
        for position, field in part.fields.items():
            # Each block has categories of its own.
            pieces[position].append(field if field.dtype.is_float() else field.cast(pl.String))
        lines += part.lines
        swallowing = swallowing or part.swallowing
    # Pieces are let go as they are copied, so the batch is never held twice.
    fields = {position: pl.concat(pieces.pop(position), rechunk=True) for position in list(pieces)}
    return Records(fields, lines, None, swallowing)


def spellings(texts: pl.Series) -> pl.Series:
    """Every value of a field at least once, and for a Categorical in the order of its codes."""
    return texts.dtype.categories.to_series() if isinstance(texts.dtype, pl.Categorical) else texts


def _without_blank_lines(block: Block) -> tuple[Block, list[int]]:
    """The other lines, and their numbers."""
    text = np.frombuffer(block.text, np.uint8)
    ends = np.flatnonzero(text == ord("\n"))
    is_blank = np.diff(ends, prepend=-1) == 1
    lines = (block.first_line + np.flatnonzero(~is_blank)).tolist()
    return Block(np.delete(text, ends[is_blank]).tobytes(), block.first_line, len(lines)), lines


def _lines_of(block: Block) -> range:
    return range(block.first_line, block.first_line + block.line_count)
