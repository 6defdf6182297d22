"""Delimited and whitespace-aligned text, streamed a chunk at a time."""

import copy
import re
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial, reduce
from itertools import islice
from typing import cast

import polars as pl

from truefit.base.errors import DataError
from truefit.base.progress import progress
from truefit.tables.columns.cells import CellReader, spellings
from truefit.tables.columns.marks import is_missing
from truefit.tables.files.input_file import InputFile
from truefit.tables.files.sections import TextSection
from truefit.tables.grid.layout import find_layout
from truefit.tables.grid.shape import Row
from truefit.tables.grid.table import GridTable
from truefit.tables.options import ReadOptions
from truefit.tables.table import SAMPLE_ROWS, Kind
from truefit.tables.text.ahead import read_ahead, split_ahead
from truefit.tables.text.compiled import Columns
from truefit.tables.text.lines import Chunk, Lines
from truefit.tables.text.records import (
    Misfit,
    Records,
    RecordSplitter,
    RowSplitter,
    in_groups,
    unclosed_quote,
)
from truefit.tables.text.separators import find_separator, has_even_lines

HEAD_BYTES = 2**17
HEAD_LINES = 200
TAIL_LINES = 64
CHUNK_CELLS = 2**19
CHUNK_BYTES = 2**22
_MOST_JOINED_CHUNKS = 24
_WORTH_KERNELS = 2**15  # bytes, below which loading them takes longer than gathering rows
_EVEN_ROWS = 64  # that show the layout of lines with no gap, title or footer among them
_FEW_ROWS = 100  # too few to tell categories from identifiers
_SEPARATOR_LINE = re.compile(rb'(?i)"?sep=([\t -~])"?\1*\n')  # Excel's way to name it


class TextTable(GridTable):
    def __init__(self, file: InputFile, options: ReadOptions, keeps_head: bool = False) -> None:
        """A table that `keeps_head` parses it once. One of thousands has no room for that."""
        self.name, self.notes, self.file = file.name, [], file
        self._lines = Lines(file, "utf_8" if file.was_text else options.encoding, self.notes)
        self._options, self._skipped = options, options.skipped
        self._section: Lines | None = None
        self._holds_start = self._holds_end = True
        self._labels: dict[int, CellReader] = {}
        self._kept: Records | None = None
        self._is_open = False  # until the readers are chosen, passes only look ahead for them
        head, rows = self._find_layout()
        try:
            first = self._split_head(head, rows)
            self._refuse_second_table()
            self._choose_readers(first, options, self.separator)
        except Misfit as misfit:
            # What lies above it may end in totals, which only their numbers tell.
            self._last_line = misfit.line - 1
            self.readers = {}
            with suppress(DataError):
                self._choose_readers(self._first_records(), options, self.separator)
            raise self._misfit_error(misfit) from None
        self._labels = {
            i: self.readers[name]
            for name, i in self.layout.positions.items()
            if _has_few_spellings(first.fields[i], self.kinds[name])
        }
        if self._is_short:
            self._find_totals(first, is_whole=True)
        if keeps_head:
            self._kept = first
        self._is_open = True

    def _find_layout(self) -> tuple[Chunk, list[Row]]:
        """The table's first lines, and those of their rows that have been split."""
        options, (head, self._is_short) = self._options, self._head()
        stated = _SEPARATOR_LINE.match(head.text)
        if stated:
            head = head.from_line(head.first_line + 1)
        given = options.separator or (stated and stated[1].decode())
        self.separator = given or find_separator(head, options.decimal, options.rows)
        splitter, rows = RowSplitter(head, self.separator, self.name), list[Row]()
        is_even = len(head.text) > _WORTH_KERNELS and has_even_lines(head, self.separator)
        count = _EVEN_ROWS if is_even else SAMPLE_ROWS + len(self._skipped)
        with suppress(Misfit):  # it is met again if it lies within the table
            rows.extend(islice(splitter.stripped(), count))
        if not any(any(row.cells) for row in rows) and b'"' in head.text:
            raise unclosed_quote(head.first_line + len(rows), self.name)
        is_whole = self._is_short and len(rows) < count
        self.layout = find_layout(rows, options, self.separator, is_whole, self.name, self.notes)
        cell_bytes = len(head.text) / (head.line_count * self.layout.width)
        self._chunk_bytes = max(1, int(min(CHUNK_CELLS * max(cell_bytes, 1), CHUNK_BYTES)))
        self._stop_at_last_row()
        if self._last_line is None:
            return head, rows
        head, self._is_short = self._head()
        return head, []

    @property
    def options(self) -> ReadOptions:
        return self._options

    @property
    def encoding(self) -> str | None:
        """None while the text has all been ASCII."""
        return self._lines.encoding

    def section(self, section: TextSection) -> "TextTable":
        """The same table, with batches from only some of its lines."""
        part, text = copy.copy(self), self.file.section(*section.span)
        part._section = Lines(text, section.encoding, self.notes, section.first_line)
        part._holds_start, part._holds_end = section.span[0] == 0, section.span[1] == text.size
        part._kept = None
        return part

    def _head(self) -> tuple[Chunk, bool]:
        """The first lines, and whether they are the whole file."""
        head, count = Chunk(b"", 1, 0), 0
        for chunk in self._chunks(self._lines, HEAD_BYTES, self._last_line):
            if count >= HEAD_LINES and chunk.line_count > 1:
                return head, False
            head = head.followed_by(chunk)
            count = head.line_count - bisect_right(self._skipped, head.line_count)
            if len(head.text) > 16 * HEAD_BYTES and count > 20:
                return head, False
        return head, True

    def _chunks(
        self,
        lines: Lines,
        size: int,
        last_line: int | None,
        update: Callable[[float], None] | None = None,
        heading: int = 0,
    ) -> Generator[Chunk, None, None]:
        """Down to a line, with those that are skipped left blank."""
        for chunk in lines.chunks(size, update, heading):
            if last_line is not None and chunk.first_line + chunk.line_count > last_line:
                yield chunk.before_line(last_line + 1).blanked(self._skipped)
                return
            yield chunk.blanked(self._skipped)

    def _split_head(self, head: Chunk, rows: Sequence[Row] = ()) -> Records:
        """Every column as text. `rows` are those of its rows that have been split already."""
        positions = list(self.layout.positions.values())
        splitter = RecordSplitter(self.separator, self.layout, self.name, positions)
        body, _ = self._split_off_blanks(self.uncommented(head.from_line(self.layout.first_line)))
        if (
            len(rows) == head.line_count
            and len(body.text) < _WORTH_KERNELS
            and b"#" not in head.text
        ):
            above = body.first_line - head.first_line
            records = splitter.gather(rows[above : above + body.line_count])
        else:
            records = splitter.split(body) if body.text else splitter.split_carefully(body)
        if records.unfinished and self._is_short:
            raise unclosed_quote(records.unfinished.first_line, self.name)
        return records.without(self._skipped)

    def _first_records(self) -> Records:
        return self._kept or self._split_head(self._head()[0])

    def _splitter(
        self, positions: Sequence[int], plain: Mapping[int, CellReader]
    ) -> RecordSplitter:
        met = {mark for reader in plain.values() for mark in reader.marks_met} - {""}
        rules = {reader.stated.missing for reader in plain.values()}
        return RecordSplitter(
            self.separator,
            self.layout,
            self.name,
            positions,
            {i: x.decimal or "." for i, x in plain.items()},
            [mark for mark in met if all(is_missing(mark, rule) for rule in rules)],
            [position for position in positions if position in self._labels],
        )

    def split(self, chunk: Chunk, columns: Sequence[str], texts: Collection[str]) -> Records | None:
        """Lines from elsewhere, unless they need care. The columns in `texts` stay as written."""
        positions = [self.layout.positions[name] for name in columns]
        return self._split_quickly(self._splitter(positions, self._plain(columns, texts)), chunk)

    def _split_quickly(self, splitter: RecordSplitter, chunk: Chunk) -> Records | None:
        if (records := splitter.split_quickly(chunk)) is None:
            return None
        texts = cast(Columns, records.fields).texts
        texts |= {i: _tidied(texts[i], self._labels[i]) for i in splitter.labels}
        return records

    def _records(
        self, positions: Sequence[int], plain: Mapping[int, CellReader]
    ) -> Generator[Records, None, None]:
        if self._is_short and self._kept:
            yield self._kept
            return
        # Each batch's moments are checked, at a cost that only many rows to a column can repay.
        count = min(64 * self.layout.width**2 // CHUNK_CELLS, _MOST_JOINED_CHUNKS)
        lines, last = self._section or self._lines, self._last_line
        with progress(f"Reading {self.name}", self.file.size) as update:
            heading = min(self.layout.first_line - 1, HEAD_LINES)
            text = self._chunks(lines, self._chunk_bytes, last, update, heading)
            text = read_ahead(text) if self.file.is_packed else text
            body = self._body(text, self._holds_end)
            body = self._watching_for_totals(body) if self._is_open else body
            chunks = self._split_chunks(body, partial(self._splitter, positions), plain)
            with closing(text), closing(chunks):
                yield from in_groups(chunks, count) if count > 1 else chunks

    def _scan(
        self, positions: Sequence[int], last_line: int | None
    ) -> Generator[Records, None, None]:
        splitter = RecordSplitter(self.separator, self.layout, self.name, positions)
        # Text takes more room than floats, and another pass may be under way.
        chunks = self._chunks(self._lines, self._chunk_bytes // 2 + 1, last_line)
        body = self._body(chunks, reach_end=True)
        return self._split_chunks(body, lambda _: splitter, {})

    def _split_chunks(
        self,
        chunks: Iterable[Chunk],
        splitter: Callable[[Mapping[int, CellReader]], RecordSplitter],
        plain: Mapping[int, CellReader],
    ) -> Generator[Records, None, None]:
        def task(chunk: Chunk) -> Callable[[], Records | None]:
            # The readers may have met new marks since the last chunk.
            return partial(self._split_quickly, splitter(plain), chunk)

        careful, unfinished = splitter({}).split_carefully, None
        for chunk, found in split_ahead(task, chunks):
            if unfinished:  # a chunk that starts inside a quoted field was split in vain
                chunk = unfinished.followed_by(chunk)
                found = task(chunk)()
            records = found or careful(chunk)
            unfinished = records.unfinished
            yield records.without(self._skipped)
        if unfinished:
            raise unclosed_quote(unfinished.first_line, self.name)

    def _body(self, chunks: Iterable[Chunk], reach_end: bool) -> Iterator[Chunk]:
        """The chunks of data, without the blank rows that may end the file."""
        blanks = None
        for chunk in chunks:
            chunk = self.uncommented(chunk.from_line(self.layout.first_line))
            if reach_end:
                chunk = blanks.followed_by(chunk) if blanks else chunk
                chunk, blanks = self._split_off_blanks(chunk)
            if chunk.text:
                yield chunk

    def _split_off_blanks(self, chunk: Chunk) -> tuple[Chunk, Chunk | None]:
        """A chunk up to its last row that holds anything, and the rest if there is any."""
        blank = b" \t\n" + self.separator.encode()
        start = chunk.text.rfind(b"\n", 0, -1) + 1
        if not chunk.text or chunk.text[start:].strip(blank):
            return chunk, None
        filled = chunk.text.rstrip(blank)
        line = chunk.first_line + (filled.count(b"\n") + 1 if filled else 0)
        return chunk.before_line(line), chunk.from_line(line)

    def _watching_for_totals(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """The same chunks, each held back until it is known whether totals lie in it."""
        if self._totals is not None:
            yield from chunks
            return
        head, held = self._first_records(), deque[Chunk]()
        if self._holds_start:
            self._look_for_totals(head)
        for chunk in chunks:
            held.append(chunk)
            while sum(each.line_count for each in held) - held[0].line_count >= TAIL_LINES:
                yield held.popleft()
        if self._holds_end and held:
            tail = reduce(Chunk.followed_by, (each.last(TAIL_LINES) for each in held))
            tail = tail.last(TAIL_LINES)
            tail = tail._replace(first_line=held[-1].last(1).first_line + 1 - tail.line_count)
            if records := self._split_tail(tail):
                self._look_for_totals(head, records)
            if self._holds_start and self._totals is None:
                self._totals = ()
        yield from held

    def _split_tail(self, tail: Chunk) -> Records | None:
        """Its first lines may be the end of a quoted field. Any other fault is met in the pass."""
        positions = list(self.layout.positions.values())
        splitter = RecordSplitter(self.separator, self.layout, self.name, positions)
        for count in range(tail.line_count, 0, -1):
            with suppress(DataError):
                if not (records := splitter.split(tail.last(count))).unfinished:
                    return records if records.lines else None
        return None


def _has_few_spellings(head: pl.Series, kind: Kind) -> bool:
    """So that it is quicker to read each once."""
    if kind == "text":
        return len(head) < _FEW_ROWS or 4 * head.n_unique() < len(head)
    return kind == "boolean" or kind == "date" and ":" not in "".join(head.drop_nulls().to_list())


def _tidied(field: pl.Series, reader: CellReader) -> pl.Series:
    """Labels are read here, so that they stay a Categorical."""
    if reader.kind != "text":
        return field
    raw = spellings(field)
    if (tidy := reader.read(raw)) is raw:
        return field
    return tidy.cast(pl.Categorical(pl.Categories.random())).gather(field.to_physical())
