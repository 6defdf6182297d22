"""Small text files that start with the same header, read many at a time.

Working out how a file is written costs more than parsing a thousand rows. So the first file
speaks for the others, for as long as they hold nothing that could mean something else on its own.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate, groupby

import polars as pl

from truefit.errors import DataError
from truefit.tables import text_file
from truefit.tables.lines import Block, count_byte, whole_lines
from truefit.tables.parquet import in_runs
from truefit.tables.schema import FileTable, Schema
from truefit.tables.source import Source
from truefit.tables.stacked import StackedTable
from truefit.tables.table import SAMPLE_ROWS, Batch, Table
from truefit.tables.text_file import TextTable

SMALL_BYTES = 2**23
_comma_in_number = re.compile(rb",\d").search
_comma_in_quoted_number = re.compile(rb'"[^",\n]*,\d[\d.,]*(?<!,)"').search
_decimal_comma = re.compile(rb",(?:\d\d?\b|\d{4})").search
_doubtful_point = re.compile(rb"\.(?<=\d\.)\d{3}\b").search
_point_outside_date = re.compile(rb"\.(?<!\.\d\.)(?<!\.\d\d\.)\d+(?![\d.])").search
_FAULTS = DataError, OSError, UnicodeError
Opener = Callable[[Source], FileTable]


def open_together(sources: Sequence[Source], open_file: Opener) -> StackedTable:
    first = open_file(sources[0])
    if not (isinstance(first, TextTable) and (heading := _heading(first, sources[0]))):
        return StackedTable(list(in_runs([first, *map(open_file, sources[1:])])))
    parts: list[FileTable] = [first]
    totals = accumulate(source.size for source in sources[1:])
    for (is_alike, _), group in groupby(
        sources[1:], lambda each: (_follows(each, heading), next(totals) // text_file.BLOCK_BYTES)
    ):
        members = list(group)
        parts += [Run(first, members, open_file)] if is_alike else map(open_file, members)
    return StackedTable(parts)


def _heading(first: TextTable, source: Source) -> bytes | None:
    """The first line, if it is all there is to know about the layout."""
    width = first.layout.width
    is_usual = (
        first.layout.first_line == 2
        and set(first.layout.positions.values()) >= {*range(1, width), 1}
        and first.encoding in (None, "utf_8")
        and not first.empty_columns
    )
    if not (is_usual and source.is_stored_plainly()):
        return None
    with source.open() as (stream, _):
        line = stream.readline(SMALL_BYTES)
    return line if line.endswith(b"\n") and b"\r" not in line[:-2] else None


def _follows(source: Source, heading: bytes) -> bool:
    if source.path and len(heading) < source.size <= SMALL_BYTES:
        with suppress(OSError), source.path.open("rb", 0) as file:
            return file.read(len(heading)) == heading
    return False


class _Joined(TextTable):
    """Files' rows in memory, read by another file's rules."""

    def __init__(self, first: TextTable, bodies: Sequence[Block], names: Sequence[str]) -> None:
        vars(self).update(vars(first), notes=[], _is_short=False)
        self._names = names
        self._starts = list(accumulate((body.line_count for body in bodies), initial=0))
        self._text = Block(b"".join(body.text for body in bodies), 2, self._starts[-1])

    def needs_no_judgement(self) -> bool:
        """Whether there is no total or blank row at the end, open quote, or doubtful mark."""
        text = self._text.text
        if b'"' in text and count_byte(text, '"') % 2:
            return False
        return self._shares_marks(text) and self._without_total(self._text) == self._text

    def _shares_marks(self, text: bytes) -> bool:
        if self.has_decimal_commas:
            marks = {reader.decimal for reader in self._readers.values() if reader.kind == "number"}
            is_shown = self._separator != "," and marks == {","} and _decimal_comma(text)
            return bool(is_shown) and not _point_outside_date(text)
        if self._separator == ",":
            return not _comma_in_quoted_number(text)
        return not (_comma_in_number(text) or self._separator == ";" and _doubtful_point(text))

    def shares_dates(self, columns: Sequence[str]) -> bool:
        styles = (self._readers[name].dates for name in columns)
        return all(style.suits(self._text.text) for style in styles if style)

    def _head(self) -> tuple[Block, bool]:
        return self._text, False

    def _body(self, update: Callable[[float], None]) -> Iterator[Block]:
        yield self._text

    def _locate(self, lines: Sequence[int], row: int) -> str:
        file = bisect_right(self._starts, lines[row] - 2) - 1
        return f"line {lines[row] - self._starts[file]} of {self._names[file]}"


class Run(TextTable):
    """Consecutive files. At any doubt or fault each is opened for itself, and has its own say."""

    def __init__(self, first: TextTable, sources: Sequence[Source], open_file: Opener) -> None:
        vars(self).update(vars(first), notes=[])
        self._first, self._sources, self._open_file = first, sources, open_file

    @cached_property
    def files(self) -> list[FileTable]:
        return list(map(self._open_file, self._sources))

    def sample(self) -> pl.DataFrame:
        with suppress(*_FAULTS):
            if joined := self._joined(SAMPLE_ROWS):
                return joined.sample()
        return self._apart().sample()

    def batches(self, columns: Sequence[str], labels: Collection[str] = ()) -> Iterator[Batch]:
        table: Table | None = None
        with suppress(*_FAULTS):
            if (joined := self._joined()) and joined.shares_dates(columns):
                found, table = iter(list(joined.batches(columns, labels))), joined
        if table is None:
            table = self._apart()
            found = table.batches(columns, labels)
        yield from found
        self.notes += [note for note in table.notes if note not in self.notes]

    def _apart(self) -> StackedTable:
        return StackedTable(self.files, Schema.of(self._first))

    def _joined(self, enough: float = float("inf")) -> _Joined | None:
        bodies, lines = [], 0
        for source in self._sources:
            assert source.path
            text = source.path.read_bytes().partition(b"\n")[2]
            if not text.isascii():
                text.decode()  # which fails for any other encoding than UTF-8
            bodies.append(body := whole_lines(text if text.endswith(b"\n") else text + b"\n", 2))
            if (
                b"\x1a" in text[-2:]
                or not _Joined(self._first, [body], [source.name]).needs_no_judgement()
            ):
                return None
            if (lines := lines + body.line_count) >= enough:
                break
        return _Joined(self._first, bodies, [source.name for source in self._sources])
