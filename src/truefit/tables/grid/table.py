"""What text files and spreadsheets share: a table made from records of untyped cells."""

from abc import abstractmethod
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import islice

import polars as pl

from truefit.base.errors import DataError
from truefit.tables.columns.cells import CellReader, is_value, notes_on, spread, strip, stripped
from truefit.tables.columns.dates import DateStyle
from truefit.tables.columns.kinds import choose_readers
from truefit.tables.columns.marks import is_missing
from truefit.tables.columns.names import require_columns
from truefit.tables.columns.notation import PLAIN, Notation, Notations
from truefit.tables.failures import StrayValue
from truefit.tables.files.input_file import InputFile
from truefit.tables.grid.extent import Extent
from truefit.tables.options import ReadOptions
from truefit.tables.table import SAMPLE_ROWS, Batch, Kind, Table, add_note
from truefit.tables.text.records import Misfit, Records

LOOKAHEAD_CHUNKS = 32


class GridTable(Extent, Table):
    """A subclass finds the layout and supplies records, and this class gives them meaning."""

    file: InputFile

    @abstractmethod
    def _first_records(self) -> Records:
        """Every column of the first rows, as text, totals and all."""

    @abstractmethod
    def _records(
        self, positions: Sequence[int], plain: Mapping[int, CellReader]
    ) -> Generator[Records, None, None]:
        """One pass. The columns in `plain` may come as floats."""

    def _choose_readers(self, first: Records, options: ReadOptions, separator: str | None) -> None:
        positions = self.layout.positions
        cells = {name: stripped(first.fields[i].head(SAMPLE_ROWS)) for name, i in positions.items()}

        def choose() -> list[str]:
            self.readers = choose_readers(cells, options, separator)
            self.kinds: dict[str, Kind] = {name: r.kind for name, r in self.readers.items()}
            return [name for name, reader in self.readers.items() if not reader.is_settled]

        # A column may start empty, or with no day after the 12th of a month.
        if unsettled := choose():
            with closing(self._records([positions[name] for name in unsettled], {})) as chunks:
                for records in islice(chunks, LOOKAHEAD_CHUNKS):
                    later = {name: spread(records.fields[positions[name]]) for name in unsettled}
                    for name, found in later.items():
                        later[name] = [x for x in found if not is_missing(x, options.missing)]
                        cells[name] += later[name]
                    if any(later.values()) and not (unsettled := choose()):
                        break
        self.empty_columns = {name for name, reader in self.readers.items() if reader.is_empty}
        if (given := options.date_format) and first.lines:
            formats = {reader.dates.format for reader in self.readers.values() if reader.dates}
            if formats.isdisjoint((given, DateStyle.of(given, None).format)):
                raise DataError(f"No column of {self.name} has dates like {given!r}.")
        # A name in `text` that this file lacks is kept, since another file may have it.
        self.notations = dict.fromkeys(options.text or (), Notation(is_verbatim=True)) | {
            name: own for name, reader in self.readers.items() if (own := reader.notation) != PLAIN
        }
        for name in self.layout.index_columns:
            self.notations[name] = self.notations.get(name, PLAIN)._replace(is_index=True)

    def follow(self, learnt: Notations) -> None:
        for name in learnt.keys() & self.readers.keys():
            self.readers[name].follow(learnt[name])

    def heads(self, names: Iterable[str]) -> Mapping[str, pl.Series]:
        fields = self._first_records().without(self._totals or ()).fields
        cells = {name: fields[self.layout.positions[name]].head(SAMPLE_ROWS) for name in names}
        return {name: self.readers[name].read(cells[name], lenient=True) for name in cells}

    def batches(self, columns: Sequence[str], labels: Collection[str] = ()) -> Iterator[Batch]:
        require_columns(columns, self.kinds, self.name)
        positions = {name: self.layout.positions[name] for name in columns}
        plain = self._plain(columns, labels)
        with self.file.unchanged(), closing(self._observations(positions, plain)) as chunks:
            for fields, lines, _ in chunks:
                locate = partial(self._locate, lines)
                values, strays = {}, []
                for name, position in positions.items():
                    try:
                        values[name] = self.readers[name].read(fields[position], name in labels)
                    except StrayValue as stray:
                        strays.append((name, stray))
                if strays:
                    raise self._stray_error(*min(strays, key=lambda found: found[1].row), lines)
                if lines:
                    yield Batch(pl.DataFrame(values or None, height=len(lines)), locate)
        self.note_remarks(columns)

    def note_remarks(self, columns: Sequence[str]) -> None:
        for note in notes_on({name: self.readers[name] for name in columns}):
            add_note(self.notes, note)

    def _plain(self, columns: Sequence[str], labels: Collection[str]) -> dict[int, CellReader]:
        readers = {name: self.readers[name] for name in columns if name not in labels}
        return {
            self.layout.positions[name]: reader
            for name, reader in readers.items()
            if reader.is_plain and (reader.decimal or reader.has_point)
        }

    def _observations(
        self, positions: Mapping[str, int], plain: Mapping[int, CellReader]
    ) -> Generator[Records, None, None]:
        try:
            with closing(self._records(list(positions.values()), plain)) as chunks:
                for records in chunks:
                    self._refuse_doubts(positions)
                    yield records.without(self._totals or ())
        except Misfit as misfit:
            raise self._misfit_error(misfit) from None

    def _misfit_error(self, misfit: Misfit) -> DataError:
        return DataError(f"{misfit}{self._advice(misfit.line)}")

    def _stray_error(self, column: str, stray: StrayValue, lines: Sequence[int]) -> DataError:
        """A word where a value should be may belong to a header, a footer or another table."""
        error, line = stray.error(column, partial(self._locate, lines)), lines[stray.row]
        if stray.is_data or is_value(strip(str(stray.value))):  # so only its spelling is in doubt
            return error
        return DataError(f"{error}{self._advice(line)}")
