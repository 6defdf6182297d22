"""Which records of a text file or a sheet are observations, and which totals or footers."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Sequence
from contextlib import closing, suppress
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from truefit.base.errors import DataError, listed
from truefit.tables.columns.cells import CellReader
from truefit.tables.grid.layout import GridLayout
from truefit.tables.options import ReadOptions, spelt, spelt_skip
from truefit.tables.table import add_note
from truefit.tables.text.lines import Chunk
from truefit.tables.text.records import Misfit, Records
from truefit.tables.totals.excerpt import Excerpt, concatenate, condense
from truefit.tables.totals.search import (
    Totals,
    find_totals,
    may_close_with_totals,
    may_open_with_totals,
)
from truefit.tables.totals.subtotals import has_label

_MOST_LISTED = 300
_COMMENT = re.compile(
    rb"\n#(?![A-Z]+(/[A-Z0]|[!?]|V\b)|\xc2\xa1|##+[,;|\t])"
)  # but not #N/A or ####
_SUMMED_COLUMNS, _LABEL_COLUMNS = 8, 3  # which is evidence enough, however wide the table


class _Doubt(NamedTuple):
    message: str
    columns: Sequence[str]  # if any, it matters only to a pass that reads them


class Extent(ABC):
    """The part of a table of cells that chooses its rows, whichever columns are read."""

    name: str
    notes: list[str]
    layout: GridLayout
    unit = "line"
    _options: ReadOptions
    readers: dict[str, CellReader]
    _last_line: int | None = None  # if `rows` leaves out what lies below it
    _totals: Sequence[int] | None = None  # their lines, or None until they have been looked for
    _doubts: Sequence[_Doubt] = ()

    @abstractmethod
    def _scan(
        self, positions: Sequence[int], last_line: int | None
    ) -> Generator[Records, None, None]:
        """Every record down to a line, totals and all, with the fields at `positions` as text."""

    def _locate(self, lines: Sequence[int], row: int) -> str:
        return f"{self.unit} {lines[row]} of {self.name}"

    def _stop_at_last_row(self) -> None:
        """Turn `rows` into a line. What lies below that need not be a table at all."""
        if self._options.rows is None:
            return
        try:
            self._last_line = self._line_above_record(self._options.rows, None)
        except Misfit as misfit:
            self._last_line = self._line_above_record(self._options.rows, misfit.line - 1)
            if self._last_line is None and self._count(misfit.line - 1) == self._options.rows:
                self._last_line = misfit.line - 1

    def _line_above_record(self, number: int, last_line: int | None) -> int | None:
        with closing(self._scan([], last_line)) as chunks:
            for records in chunks:
                if number < len(records.lines):
                    return records.lines[number] - 1
                number -= len(records.lines)
        return None

    def _count(self, last_line: int | None) -> int:
        return sum(len(records.lines) for records in self._scan([], last_line))

    def uncommented(self, chunk: Chunk) -> Chunk:
        """With blanks for the lines that start with #, where they should start with a value."""
        if b"#" not in chunk.text or 0 not in self.layout.valued or self.layout.width == 1:
            return chunk
        marks = tuple(mark.encode() for mark in self._options.missing or () if mark[:1] == "#")
        text, lines, at, line, quotes = b"\n" + chunk.text, [], 0, chunk.first_line, 0
        for start in (each.start() for each in _COMMENT.finditer(text)):
            line += text.count(b"\n", at, start)
            at, quotes = start, quotes + text.count(b'"', at, start)
            if quotes % 2 == 0 and not text.startswith(marks, start + 1):
                lines.append(line)
        if lines:
            add_note(self.notes, f"Lines of {self.name} that start with # were left out.")
        return chunk.blanked(lines)

    def _refuse_second_table(self) -> None:
        line = self.layout.next_header
        if line and (self._last_line is None or line <= self._last_line):
            place = self._locate([line], 0)
            raise Misfit(f"Another table seems to have its header at {place}.", line)

    def _advice(self, line: int) -> str:
        """How to get past a line that is not a row of the table."""
        wordy, options = self.layout.wordy_lines, self._options
        if line in wordy and len(wordy) < 10:
            return f" If it is a further header row, give {spelt_skip(wordy, options)}."
        skip = f"o leave out that {self.unit}, give {spelt_skip([line], options)}."
        try:
            count = self._count(line - 1)
        except Misfit as earlier:
            count = self._count(earlier.line - 1)
        if not count:
            return f" T{skip}"
        end = "If the table ends above it"
        if total := self._total_above(line):
            end = f"If the table ends above the totals at {self.unit} {total}"
            count = self._count(total - 1)
        later = f" For a table that starts there, give {spelt('skip', line - 1)}."
        return f" {end}, give {spelt('rows', count)}.{later} T{skip}"

    def _total_above(self, line: int) -> int | None:
        with suppress(DataError):
            names = self.summed()
            table = self._condensed(names, line - 1)
            for totals in find_totals(table) if table else ():
                if table and totals.are_last and not totals.is_lone:
                    return int(table.lines[totals.entries[0]])
        return None

    def _look_for_totals(self, head: Records, tail: Records | None = None) -> None:
        """In a long file, whose sums take a pass, only if the rows at one end stand out."""
        if self._totals is None and (names := self.summed(tail or head)) and head.lines:
            first = self.excerpt(head, names)
            if tail is None and may_open_with_totals(first):
                self._find_totals(head)
            elif tail and may_close_with_totals(concatenate([first, self.excerpt(tail, names)])):
                self._find_totals(tail)

    def _find_totals(self, edge: Records, is_whole: bool = False) -> None:
        """`edge` has every column of the rows where totals are likeliest, or of all the rows."""
        names, lines, doubts = self.summed(edge), list[int](), []
        table = self._condensed(names, self._last_line, edge if is_whole else None)
        # To ask for just as many rows as there are is to say that every one is wanted.
        if table and (self._last_line or self._options.rows != table.spans.sum()):
            for totals in find_totals(table):
                own = table.lines[totals.entries].tolist()
                if totals.is_certain:
                    lines += own
                    self._note_totals(own, int(table.lines[totals.stated]))
                else:
                    doubts += self._doubt(table, totals, [names[i] for i in totals.columns])
        self._totals, self._doubts = sorted(lines), doubts

    def _note_totals(self, lines: Sequence[int], stated: int) -> None:
        others = f", with all else from {self.unit} {lines[0]} on" * (len(lines) > 1)
        note = f"The totals at {self._locate([stated], 0)} were left out{others}."
        add_note(self.notes, note)

    def _doubt(self, table: Excerpt, totals: Totals, columns: Sequence[str]) -> list[_Doubt]:
        place = self._locate([table.lines[totals.stated]], 0)
        cause = f"The row at {place} adds up or averages others in {listed(columns)}"
        ends_there = totals.are_last and totals.stated == len(table.lines) - 1
        if self._options.rows and (ends_there if self._last_line else self._options.are_shared):
            add_note(self.notes, f"{cause}, and was kept.")
            return []
        if totals.are_last:
            count = int(table.spans[: totals.entries[0]].sum())
            remedy = f"If the table ends above it, give {spelt('rows', count)}"
        else:
            remedy = self._way_past(table, totals)
        every = spelt("rows", int(table.spans.sum()))
        message = f"{cause}, as totals do. {remedy}. To keep every row, give {every}."
        return [_Doubt(message, columns if totals.is_lone else ())]

    def _way_past(self, table: Excerpt, totals: Totals) -> str:
        lines, names, marks = set(table.lines[totals.entries]), list(self.layout.positions), []
        for column, label in totals.labels:
            marks.append(f"{label or ''!r} in {names[column]!r}")
            position = self.label_positions[column]
            for fields, own, _ in self._scan([position], self._last_line):
                lines.update(np.asarray(own, int)[has_label(fields[position], label)])
        if len(lines) > _MOST_LISTED:
            which = f", with {' or '.join(marks)}" * bool(marks)
            return f"Remove the {len(lines):,} such rows{which}, or filter them out of a frame"
        others = " Subtotals seem to be among the other rows too." * totals.are_partial
        skip = spelt_skip(lines, self._options)
        return f"{others} Leave it out, and any more such rows, with {skip}".lstrip()

    def _refuse_doubts(self, columns: Collection[str]) -> None:
        for doubt in self._doubts:
            if not doubt.columns or any(name in columns for name in doubt.columns):
                raise DataError(doubt.message)

    @property
    def label_positions(self) -> list[int]:
        return list(islice(self.layout.positions.values(), _LABEL_COLUMNS))

    def summed(self, edge: Records | None = None) -> list[str]:
        """Columns of numbers. Of many, those that are filled in the first row and the last ones."""
        readers = self.readers.items()
        names = [
            name for name, reader in readers if reader.kind == "number" and not reader.is_empty
        ]
        if len(names) <= _SUMMED_COLUMNS:
            return names

        def blanks(name: str) -> int:
            if edge is None or not edge.lines:
                return 0
            field = edge.fields[self.layout.positions[name]]
            return sum(cell in (None, "") for cell in (field[0], *field.tail(4).to_list()))

        spread = names[:: len(names) // _SUMMED_COLUMNS]
        return sorted(dict.fromkeys([*spread, *names[:100]]), key=blanks)[:_SUMMED_COLUMNS]

    def _condensed(
        self, names: Sequence[str], last_line: int | None, whole: Records | None = None
    ) -> Excerpt | None:
        positions = {self.layout.positions[name] for name in names} | {*self.label_positions}
        chunks = [whole] if whole else self._scan(sorted(positions), last_line)
        return (
            condense(self.excerpt(each, names) for each in chunks if each.lines) if names else None
        )

    def excerpt(self, records: Records, names: Sequence[str]) -> Excerpt:
        fields = records.fields
        numbers = [
            self.readers[name].read(fields[self.layout.positions[name]], lenient=True).to_numpy()
            for name in names
        ]
        labels = [fields[position].cast(pl.String) for position in self.label_positions]
        return Excerpt.of(records.lines, numbers, labels)
