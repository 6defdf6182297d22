"""What text files and spreadsheets share: a table made from records of untyped cells."""

from abc import abstractmethod
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import islice

import polars as pl

from truefit.errors import DataError, listed
from truefit.tables.cells import CellReader, choose_readers, is_missing, is_value, strip, stripped
from truefit.tables.extent import Extent
from truefit.tables.names import require_columns
from truefit.tables.numerals import EXACT_IN_FLOAT
from truefit.tables.options import Options
from truefit.tables.records import Misfit, Records
from truefit.tables.source import Source
from truefit.tables.table import SAMPLE_ROWS, Batch, Kind, StrayValue, add_note

LOOKAHEAD_BLOCKS = 16


class CellTable(Extent):
    """A subclass finds the layout and supplies records, and this class gives them meaning."""

    _source: Source

    @abstractmethod
    def _first_records(self) -> Records:
        """Every column of the first rows, as text, totals and all."""

    @abstractmethod
    def _records(
        self, positions: Sequence[int], plain: Mapping[int, CellReader]
    ) -> Generator[Records, None, None]:
        """One pass. The columns in `plain` may come as floats."""

    def _choose_readers(self, first: Records, options: Options, separator: str | None) -> None:
        positions = self.layout.positions
        cells = {name: stripped(first.fields[i].head(SAMPLE_ROWS)) for name, i in positions.items()}

        def choose() -> list[str]:
            readers = choose_readers(cells.values(), options, separator)
            self._readers = dict(zip(cells, readers, strict=True))
            self.kinds: dict[str, Kind] = {name: r.kind for name, r in self._readers.items()}
            return [name for name, reader in self._readers.items() if not reader.is_settled]

        # A column may start empty, or with no day after the 12th of a month.
        if unsettled := choose():
            with closing(self._records([positions[name] for name in unsettled], {})) as blocks:
                for records in islice(blocks, LOOKAHEAD_BLOCKS):
                    later = {name: _spread(records.fields[positions[name]]) for name in unsettled}
                    for name, values in later.items():
                        cells[name] += values
                    if any(later.values()) and not (unsettled := choose()):
                        break
        self.empty_columns = {name for name, reader in self._readers.items() if reader.is_empty}
        formats = {reader.dates.format for reader in self._readers.values() if reader.dates}
        if options.date_format and options.date_format not in formats and first.lines:
            raise DataError(f"No column of {self.name} has dates like {options.date_format!r}.")
        if not options.decimal:
            self._note_marks(cells)

    @property
    def has_decimal_commas(self) -> bool:
        return any(reader.decimal == "," for reader in self._readers.values())

    def doubt_points(self) -> None:
        """Take 1.234 for ambiguous unless the file shows otherwise, as its kin had commas."""
        for reader in self._readers.values():
            if reader.kind == "number" and (reader.is_guessed or reader.decimal is None):
                reader.decimal, reader.doubtful_marks = None, ".,"

    def read_as_words(self, name: str) -> None:
        """However many of its cells are numbers, so that None or a dash can be a level."""
        if name in self._readers:
            self._readers[name] = CellReader("text")

    def _note(self, note: str) -> None:
        add_note(self.notes, note)

    def _note_equal_labels(self, name: str, labels: pl.Series) -> None:
        """Codes such as 3.1 and 3.10 may be meant to differ."""
        if any(note.startswith(f"In {name!r}, ") for note in self.notes):
            return
        distinct = labels.unique().sort()
        numbers = distinct.cast(pl.Float64, strict=False)
        is_repeated = numbers.is_duplicated() & (numbers.abs() < EXACT_IN_FLOAT)
        if len(repeated := numbers.filter(is_repeated)):
            alike = listed(distinct.filter(numbers == repeated[0]).to_list())
            self._note(
                f"In {name!r}, spellings of one number, such as {alike}, count as one group."
            )

    def _note_marks(self, cells: Mapping[str, list[str]]) -> None:
        for mark, decimal, note in (
            (",", ",", "Commas in {} were read as decimal marks."),
            (",", ".", "Commas in {} were read as thousands marks."),
            (".", ",", "Points in {} were read as thousands marks."),
        ):
            alike = (name for name, reader in self._readers.items() if reader.decimal == decimal)
            if names := [name for name in alike if mark in "".join(cells[name])]:
                self.notes.append(note.format(listed(names)))

    def sample(self) -> pl.DataFrame:
        fields = self._first_records().without(self._totals or ()).fields
        return pl.DataFrame(
            {
                name: self._readers[name].read(fields[position].head(SAMPLE_ROWS), lenient=True)
                for name, position in self.layout.positions.items()
            }
        )

    def batches(self, columns: Sequence[str], labels: Collection[str] = ()) -> Iterator[Batch]:
        require_columns(columns, self.kinds, self.name)
        positions = {name: self.layout.positions[name] for name in columns}
        plain = {
            position: self._readers[name]
            for name, position in positions.items()
            if self._readers[name].is_plain and name not in labels
        }
        with self._source.unchanged(), closing(self._observations(positions, plain)) as blocks:
            for fields, lines, _ in blocks:
                locate = partial(self._locate, lines)
                values, strays = {}, []
                for name, position in positions.items():
                    values[name] = field = fields[position]
                    try:
                        if field.dtype == pl.String:
                            values[name] = self._readers[name].read(field, name in labels)
                        if name in labels and self.kinds[name] == "number":
                            self._note_equal_labels(name, values[name])
                    except StrayValue as stray:
                        strays.append((name, stray))
                if strays:
                    raise self._stray_error(*min(strays, key=lambda found: found[1].row), lines)
                if lines:
                    yield Batch(pl.DataFrame(values or None, height=len(lines)), locate)

    def _observations(
        self, positions: Mapping[str, int], plain: Mapping[int, CellReader]
    ) -> Generator[Records, None, None]:
        try:
            with closing(self._records(list(positions.values()), plain)) as blocks:
                for records in blocks:
                    self._refuse_doubts(positions)
                    yield records.without(self._totals or ())
        except Misfit as misfit:
            raise self._misfit_error(misfit) from None

    def _misfit_error(self, misfit: Misfit) -> DataError:
        return DataError(f"{misfit}{self._advice(misfit.line)}")

    def _stray_error(self, column: str, stray: StrayValue, lines: Sequence[int]) -> DataError:
        """A word where a value should be may belong to a header, a footer or another table."""
        error, line = stray.error(column, partial(self._locate, lines)), lines[stray.row]
        if is_value(strip(str(stray.value))):  # so only its spelling is in doubt
            return error
        return DataError(f"{error}{self._advice(line)}")


def _spread(cells: pl.Series) -> list[str]:
    """Some of the values, from all along the column."""
    distinct = cells.drop_nulls().unique(maintain_order=True)
    picked = stripped(distinct.gather_every(len(distinct) // 500 + 1))
    return [cell for cell in picked if not is_missing(cell)]
