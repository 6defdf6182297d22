"""One sheet of a spreadsheet, held in memory."""

from collections.abc import Generator, Mapping, Sequence

import numpy as np
import polars as pl

from truefit.base.errors import DataError, listed
from truefit.tables.columns.cells import CellReader, is_value, strip
from truefit.tables.files.input_file import InputFile
from truefit.tables.grid.layout import find_layout
from truefit.tables.grid.shape import Row
from truefit.tables.grid.table import GridTable
from truefit.tables.options import ReadOptions
from truefit.tables.sheets.workbook import Workbook
from truefit.tables.table import SAMPLE_ROWS
from truefit.tables.text.records import Misfit, Records

BATCH_ROWS = 2**17
HEAD_ROWS = 1000  # about as many as are judged of a text file


class SheetTable(GridTable):
    unit = "row"

    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        self.notes, self.file, self._options = [], file, options
        book = Workbook(file, options.decimal)
        sheet, self._cells = _choose_sheet(book, options.sheet, file.name)
        self.name = f"sheet {sheet!r} of {file.name}"
        if len(book.names) > 1 and not isinstance(options.sheet, str):
            self.notes.append(f"Of the sheets {listed(book.names)}, {sheet!r} was read.")
        self._lines = np.setdiff1d(np.arange(1, self._cells.height + 1), options.skipped)
        self.layout = find_layout(self._judged_rows(), options, None, True, self.name, self.notes)
        self._lines = self._lines[self._lines >= self.layout.first_line]
        self._stop_at_last_row()
        self._lines = self._down_to(self._last_line)
        self._choose_readers(self._every_column(self._lines[:HEAD_ROWS]), options, separator=None)
        try:
            self._refuse_second_table()
        except Misfit as misfit:
            raise self._misfit_error(misfit) from None
        self._find_totals(self._every_column(self._lines), is_whole=True)

    def _judged_rows(self) -> list[Row]:
        """The first rows, and those where the columns that are empty in them start."""
        first, later = self._lines[:HEAD_ROWS], self._lines[HEAD_ROWS:]
        blank = (each for each in self._cells if not each.gather(first[1:] - 1).count())
        filled = (each.gather(later - 1).is_not_null().arg_true() for each in blank)
        starts = {int(later[rows[0]]) for rows in filled if len(rows)}
        return _rows(self._cells, [*first.tolist(), *sorted(starts)])

    def _down_to(self, last_line: int | None) -> np.ndarray:
        """The numbers of the rows, without any blank ones at the end."""
        lines = self._lines if last_line is None else self._lines[self._lines <= last_line]
        is_filled = self._cells.select(pl.any_horizontal(pl.all().str.strip_chars() != ""))
        filled = np.flatnonzero(is_filled.to_series().fill_null(False).to_numpy()[lines - 1])
        return lines[: filled.max(initial=-1) + 1]

    def _slice(self, lines: np.ndarray, positions: Sequence[int]) -> Records:
        fields = {i: self._cells.to_series(i).gather(lines - 1) for i in positions}
        return Records(fields, lines.tolist())

    def _every_column(self, lines: np.ndarray) -> Records:
        return self._slice(lines, list(self.layout.positions.values()))

    def _first_records(self) -> Records:
        return self._every_column(self._lines[:SAMPLE_ROWS])

    def _scan(
        self, positions: Sequence[int], last_line: int | None
    ) -> Generator[Records, None, None]:
        lines = self._lines if last_line is None else self._down_to(last_line)
        for start in range(0, len(lines), BATCH_ROWS):
            yield self._slice(lines[start : start + BATCH_ROWS], positions)

    def _records(
        self, positions: Sequence[int], plain: Mapping[int, CellReader]
    ) -> Generator[Records, None, None]:
        return self._scan(positions, None)


def _choose_sheet(book: Workbook, wanted: str | int | None, file: str) -> tuple[str, pl.DataFrame]:
    """The sheet asked for, or else the first that looks like data rather than a cover page."""
    names = book.names
    if wanted is not None:
        sheet = dict(enumerate(names)).get(wanted) if isinstance(wanted, int) else wanted
        if sheet is None or sheet not in names:
            raise DataError(f"There is no sheet {wanted!r} in {file}, which has {listed(names)}.")
        return sheet, book.cells(sheet)
    fallback = None
    for sheet in names:
        cells = book.cells(sheet)
        first = _rows(cells, range(1, min(cells.height, 200) + 1))
        if cells.width > 1 and sum(any(map(is_value, row.cells)) for row in first) > 2:
            return sheet, cells
        if fallback is None and not cells.is_empty():
            fallback = sheet, cells
    if fallback is None:
        raise DataError(f"There is no data in {file}.")
    return fallback


def _rows(cells: pl.DataFrame, lines: Sequence[int]) -> list[Row]:
    rows = cells[[line - 1 for line in lines]].iter_rows() if lines else ()
    return [Row(n, [strip(cell or "") for cell in row]) for n, row in zip(lines, rows, strict=True)]
