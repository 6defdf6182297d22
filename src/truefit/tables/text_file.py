"""Delimited and whitespace-aligned text, streamed a block at a time."""

import copy
import re
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from itertools import islice

import polars as pl

from truefit import threads
from truefit.errors import DataError
from truefit.progress import progress
from truefit.tables.cell_table import CellTable
from truefit.tables.cells import MISSING_TEXT, CellReader, stripped
from truefit.tables.layout import Row, find_layout
from truefit.tables.lines import Block, Lines
from truefit.tables.options import Options
from truefit.tables.records import (
    Records,
    RecordSplitter,
    RowSplitter,
    joined,
    spellings,
    unclosed_quote,
)
from truefit.tables.sections import TextSection
from truefit.tables.separators import find_separator
from truefit.tables.source import Source
from truefit.tables.table import SAMPLE_ROWS

HEAD_BYTES = 2**17
HEAD_LINES = 200
BLOCK_CELLS = 2**20
BLOCK_BYTES = 2**23
_MOST_JOINED_BLOCKS = 12
_WORTH_POLARS = 2**15  # bytes, below which waking its threads takes longer than gathering rows
_FEW_ROWS = 100  # too few to tell categories from identifiers
_SEPARATOR_LINE = re.compile(rb'(?i)"?sep=([\t -~])"?\1*\n')  # Excel's way to name it


class TextTable(CellTable):
    def __init__(self, source: Source, options: Options, keeps_head: bool = False) -> None:
        """A table that `keeps_head` parses it once. One of thousands has no room for that."""
        self.name, self.notes, self._source = source.name, [], source
        self._lines = Lines(source, "utf_8" if source.was_text else options.encoding, self.notes)
        self._body_lines, self._reaches_end = self._lines, True
        self._total_line: int | None = None
        self._labels: dict[int, CellReader] = {}
        self._dotted: list[int] = []
        self._kept: Records | None = None
        head, self._is_short = self._head()
        stated = _SEPARATOR_LINE.match(head.text)
        if stated:
            head = head.from_line(2)
        given = options.separator or (stated and stated[1].decode())
        self._separator = given or find_separator(head, options.decimal)
        splitter = RowSplitter(head, self._separator, self.name)
        rows = list(islice(splitter.stripped(), SAMPLE_ROWS))
        if splitter.unfinished and (self._is_short or not rows):
            raise unclosed_quote(splitter.unfinished.first_line, self.name)
        # With commas, rows one longer than the header more likely hold a decimal comma.
        row_names = self._separator != ","
        self.layout = find_layout(rows, options.header, self.name, self.notes, row_names)
        cell_bytes = len(head.text) / (head.line_count * self.layout.width)
        self._block_bytes = max(1, int(min(BLOCK_CELLS * cell_bytes, BLOCK_BYTES)))
        first = self._split_head(head, rows)
        self._choose_readers(first, options, self._separator)
        self._labels = {
            i: self._readers[name]
            for name, i in self.layout.positions.items()
            if self.kinds[name] == "text"
            if len(first.lines) < _FEW_ROWS or 4 * first.fields[i].n_unique() < len(first.lines)
        }
        if self.has_decimal_commas:
            self._dotted = [i for i, x in first.fields.items() if "." in "".join(stripped(x))]
        if self._is_short:
            self._without_total(head)
        if keeps_head and not self._total_line:
            self._kept = first

    @property
    def encoding(self) -> str | None:
        """None while the text has all been ASCII."""
        return self._lines.encoding

    def section(self, section: TextSection) -> "TextTable":
        """The same table, with batches from only some of its lines."""
        part, text = copy.copy(self), self._source.section(*section.span)
        part._body_lines = Lines(text, section.encoding, self.notes, section.first_line)
        part._reaches_end, part._kept = section.span[1] == self._source.size, None
        return part

    def _head(self) -> tuple[Block, bool]:
        """The first lines, and whether they are the whole file."""
        head = Block(b"", 1, 0)
        for block in self._lines.blocks(HEAD_BYTES):
            if head.line_count >= HEAD_LINES and block.line_count > 1:
                return head, False
            head = head.followed_by(block)
            if len(head.text) > 16 * HEAD_BYTES and head.line_count > 20:
                return head, False
        return head, True

    def _split_head(self, head: Block, rows: Sequence[Row] = ()) -> Records:
        """Every column as text. `rows` are those of its rows that have been split already."""
        positions = list(self.layout.positions.values())
        splitter = RecordSplitter(self._separator, self.layout, self.name, positions)
        body, _ = self._split_off_blanks(head.from_line(self.layout.first_line))
        if len(rows) == head.line_count and len(body.text) < _WORTH_POLARS:
            skipped = body.first_line - head.first_line
            return splitter.gather(rows[skipped : skipped + body.line_count])
        return splitter.split(body) if body.text else splitter.split_carefully(body)

    def _first_records(self) -> Records:
        if self._kept:
            return self._kept
        head, _ = self._head()
        if self._is_short and self._total_line:
            head = head.before_line(self._total_line)
        return self._split_head(head)

    def _splitter(
        self, positions: Sequence[int], plain: Mapping[int, CellReader]
    ) -> RecordSplitter:
        # Polars applies the marks to every column, so only those that always mean missing.
        marks = {mark for reader in plain.values() for mark in reader.missing_marks}
        marks = (marks & MISSING_TEXT) - {""}
        commas = [position for position, reader in plain.items() if reader.decimal == ","]
        points = [position for position, reader in plain.items() if reader.has_point]
        by_comma = bool(commas) and self._separator != ","
        return RecordSplitter(
            self._separator,
            self.layout,
            self.name,
            positions,
            commas if by_comma else points,
            sorted(marks),
            by_comma,
            [position for position in positions if position in self._labels],
            [position for position in self._dotted if by_comma and position not in commas],
        )

    def _split_quickly(self, splitter: RecordSplitter, block: Block) -> Records | None:
        if (records := splitter.split_quickly(block)) is None:
            return None
        tidied = {i: _tidied(records.fields[i], self._labels[i]) for i in splitter.labels}
        return records._replace(fields={**records.fields, **tidied})

    def _records(
        self, positions: Sequence[int], plain: Mapping[int, CellReader]
    ) -> Generator[Records, None, None]:
        if self._is_short and self._kept and not self._kept.unfinished:
            yield self._kept
            return
        # Each batch's summary is checked, at a cost that only many rows to a column can repay.
        count = min(64 * self.layout.width**2 // BLOCK_CELLS, _MOST_JOINED_BLOCKS)
        with closing(self._split_blocks(positions, plain)) as blocks:
            yield from joined(blocks, count) if count > 1 else blocks

    def _split_blocks(
        self, positions: Sequence[int], plain: Mapping[int, CellReader]
    ) -> Generator[Records, None, None]:
        def task(block: Block) -> Callable[[], Records | None]:
            # The readers may have met new marks since the last block.
            return partial(self._split_quickly, self._splitter(positions, plain), block)

        careful, unfinished = self._splitter(positions, {}).split_carefully, None
        with progress(f"Reading {self.name}", self._source.size) as update:
            for block, result in _ahead(task, self._body(update)):
                if unfinished:  # a block that starts inside a quoted field was split in vain
                    block = unfinished.followed_by(block)
                    result = task(block)
                records = result() or careful(block)
                unfinished = records.unfinished
                yield records
        if unfinished:
            raise unclosed_quote(unfinished.first_line, self.name)

    def _body(self, update: Callable[[float], None]) -> Iterator[Block]:
        """The blocks of data, without the blank rows or the totals that may end the file."""
        last, blanks = None, None
        for block in self._body_lines.blocks(self._block_bytes, update):
            block = block.from_line(self.layout.first_line)
            if not self._reaches_end:
                yield from [block] if block.text else []
                continue
            block, blanks = self._split_off_blanks(blanks.followed_by(block) if blanks else block)
            if block.text:
                if last:
                    yield last
                last = block
        if last and (last := self._without_total(last)).text:
            yield last

    def _split_off_blanks(self, block: Block) -> tuple[Block, Block | None]:
        """A block up to its last row that holds anything, and the rest if there is any."""
        blank = b" \t\n" + self._separator.encode()
        start = block.text.rfind(b"\n", 0, -1) + 1
        if not block.text or block.text[start:].strip(blank):
            return block, None
        filled = block.text.rstrip(blank)
        line = block.first_line + (filled.count(b"\n") + 1 if filled else 0)
        return block.before_line(line), block.from_line(line)

    def _without_total(self, block: Block) -> Block:
        block, _ = self._split_off_blanks(block)
        line = block.first_line + block.line_count - 1
        last = Block(block.text[block.text.rfind(b"\n", 0, -1) + 1 :], line, 1)
        with suppress(DataError):  # the line may be the end of a longer record
            for row in RowSplitter(last, self._separator, self.name).stripped():
                if len(row.cells) == self.layout.width and self._is_total(row.cells, line):
                    self._total_line = line
                    return self._split_off_blanks(block.before_line(line))[0]
        return block


def _tidied(field: pl.Series, reader: CellReader) -> pl.Series:
    """A Categorical is read here, once for each spelling. Plain text is read with the rest."""
    if isinstance(field.dtype, pl.String):
        return field
    raw = spellings(field)
    if (tidy := reader.read(raw)) is raw:
        return field
    return tidy.cast(pl.Categorical(pl.Categories.random())).gather(field.to_physical())


def _ahead(
    task: Callable[[Block], Callable[[], Records | None]], blocks: Iterable[Block]
) -> Iterator[tuple[Block, Callable[[], Records | None]]]:
    """Each block with a function that gives its records, split while the caller is at work."""
    if threads.thread_count() == 1:
        yield from ((block, task(block)) for block in blocks)
        return
    # Polars spreads a block over the cores, and a second block fills the gaps between calls.
    workers = min(2, pl.thread_pool_size())
    waiting: deque[tuple[Block, Future[Records | None]]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for block in blocks:
            waiting.append((block, pool.submit(task(block))))
            if len(waiting) > workers:
                block, future = waiting.popleft()
                yield block, future.result
        for block, future in waiting:
            yield block, future.result
