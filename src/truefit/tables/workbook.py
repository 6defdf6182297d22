"""One sheet of a spreadsheet, held in memory."""

from collections.abc import Generator, Mapping, Sequence
from typing import Any

import fastexcel
import polars as pl

from truefit.errors import DataError, listed
from truefit.tables.cell_table import CellTable
from truefit.tables.cells import CellReader, is_value, strip
from truefit.tables.layout import Row, find_layout
from truefit.tables.options import Options
from truefit.tables.records import Records
from truefit.tables.source import Source
from truefit.tables.table import SAMPLE_ROWS, reading

BATCH_ROWS = 2**17


class SheetTable(CellTable):
    unit = "row"

    def __init__(self, source: Source, options: Options) -> None:
        self.notes = []
        with reading(f"{source.name} as a spreadsheet", fastexcel.FastExcelError):
            book = fastexcel.read_excel(source.read())
            sheet, text = _choose_sheet(book, options.sheet, source.name)
            self._cells = _with_every_digit(book, sheet, text, options.decimal)
        self.name = f"sheet {sheet!r} of {source.name}"
        if len(book.sheet_names) > 1 and not isinstance(options.sheet, str):
            self.notes.append(f"Of the sheets {listed(book.sheet_names)}, {sheet!r} was read.")
        rows = _rows(self._cells, 0, SAMPLE_ROWS)
        self.layout = find_layout(rows, options.header, self.name, self.notes, row_names=False)
        self._lines = range(self.layout.first_line, self._cells.height + 1)
        self._refuse_cells_beside_the_table()
        self._choose_readers(self._first_records(), options, separator=None)
        for line, cells in _rows(self._cells, self._cells.height - 1, 1):
            if self._is_total(cells, line):
                self._lines = self._lines[:-1]

    def _refuse_cells_beside_the_table(self) -> None:
        for column in self._cells.get_columns()[self.layout.filled_width :]:
            if len(filled := column.slice(self._lines.start - 1).is_not_null().arg_true()):
                place = self._locate(self._lines, filled[0])
                raise DataError(f"There is a value to the right of the table at {place}.")

    def _slice(self, lines: range, positions: Sequence[int]) -> Records:
        part = self._cells.slice(lines.start - 1, len(lines))
        return Records({i: part.to_series(i) for i in positions}, lines)

    def _first_records(self) -> Records:
        return self._slice(self._lines[:SAMPLE_ROWS], list(self.layout.positions.values()))

    def _records(
        self, positions: Sequence[int], plain: Mapping[int, CellReader]
    ) -> Generator[Records, None, None]:
        for start in range(0, len(self._lines), BATCH_ROWS):
            yield self._slice(self._lines[start : start + BATCH_ROWS], positions)


def _load(book: fastexcel.ExcelReader, sheet: str, dtype: Any) -> pl.DataFrame:
    """Every cell as one dtype. No row is skipped, so that rows keep the sheet's numbers."""
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()


def _choose_sheet(
    book: fastexcel.ExcelReader, wanted: str | int | None, file: str
) -> tuple[str, pl.DataFrame]:
    """The sheet asked for, or else the first that looks like data rather than a cover page."""
    names = book.sheet_names
    if wanted is not None:
        sheet = dict(enumerate(names)).get(wanted) if isinstance(wanted, int) else wanted
        if sheet is None or sheet not in names:
            raise DataError(f"There is no sheet {wanted!r} in {file}, which has {listed(names)}.")
        return sheet, _load(book, sheet, "string")
    fallback = None
    for sheet in names:
        text = _load(book, sheet, "string")
        with_values = [row for row in _rows(text, 0, 200) if any(map(is_value, row.cells))]
        if text.width > 1 and len(with_values) > 2:
            return sheet, text
        if fallback is None and not text.is_empty():
            fallback = sheet, text
    if fallback is None:
        raise DataError(f"There is no data in {file}.")
    return fallback


def _with_every_digit(
    book: fastexcel.ExcelReader, sheet: str, text: pl.DataFrame, decimal: str | None
) -> pl.DataFrame:
    """The cells as text, with numbers respelt from their floats: fastexcel keeps nine decimals."""
    if text.is_empty():
        return text
    floats = _load(book, sheet, "float")
    # Text such as "007" is read as a float too, but only a true number is read as a Boolean.
    truths = _load(book, sheet, "boolean")
    columns = []
    for cells, numbers, truth in zip(text, floats, truths, strict=True):
        is_number = truth.is_not_null() & cells.cast(pl.Float64, strict=False).is_not_null()
        spelling = numbers.cast(pl.String).str.strip_suffix(".0")
        spelling = spelling.str.replace(".", decimal or ".", literal=True)
        # A spreadsheet has no dates without a time.
        columns.append(spelling.zip_with(is_number, cells.str.strip_suffix(" 00:00:00")))
    frame = pl.DataFrame(columns)
    filled = frame.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series()
    return frame.head(max(filled.arg_true(), default=-1) + 1)


def _rows(cells: pl.DataFrame, start: int, count: int) -> list[Row]:
    rows = cells.slice(start, count).iter_rows()
    return [Row(n, [strip(cell or "") for cell in row]) for n, row in enumerate(rows, start + 1)]
