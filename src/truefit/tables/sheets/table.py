"""One sheet of a spreadsheet, held in memory."""

from collections.abc import Collection, Generator, Mapping, Sequence

import numpy as np

from truefit.base.errors import DataError, listed
from truefit.tables.columns.cells import CellReader, is_value, stripped
from truefit.tables.columns.numerals import may_be_rounded
from truefit.tables.files.input_file import InputFile
from truefit.tables.grid.layout import find_layout
from truefit.tables.grid.shape import Row
from truefit.tables.grid.table import GridTable
from truefit.tables.options import ReadOptions
from truefit.tables.sheets.cells import Cells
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
        self._is_filled = self._cells.are_filled()
        every = np.arange(1, self._cells.height + 1)
        self._lines = every[~np.isin(every, options.skipped)]
        self.layout = find_layout(self._judged_rows(), options, None, True, self.name, self.notes)
        self._lines = self._lines[self._lines >= self.layout.first_line]
        self._stop_at_last_row()
        self._lines = self._down_to(self._last_line)
        self._choose_readers(self._every_column(self._lines[:HEAD_ROWS]), options, separator=None)
        try:
            self._refuse_second_table()
        except Misfit as misfit:
            raise self._misfit_error(misfit) from None
        plain = self._plain(list(self.kinds), ()).keys() - {*self.label_positions}
        self._find_totals(self._every_column(self._lines, plain), is_whole=True)

    def _judged_rows(self) -> list[Row]:
        """The first rows, and those where the columns that are empty in them start."""
        first, later = self._lines[:HEAD_ROWS], self._lines[HEAD_ROWS:]
        blank = self._is_filled[~np.any(self._is_filled[:, first[1:] - 1], axis=1)][:, later - 1]
        starts = {later[column.argmax()] for column in blank if column.any()}
        return _rows(self._cells, np.array([*first, *sorted(starts)], int))

    def _down_to(self, last_line: int | None) -> np.ndarray:
        """The numbers of the rows, without any blank ones at the end."""
        lines = self._lines if last_line is None else self._lines[self._lines <= last_line]
        filled = np.flatnonzero(np.any(self._is_filled, axis=0)[lines - 1])
        return lines[: filled.max(initial=-1) + 1]

    def _slice(
        self, lines: np.ndarray, positions: Sequence[int], plain: Collection[int]
    ) -> Records:
        found = {i: self._cells.floats(i, lines) for i in plain}
        floats = {i: x for i, x in found.items() if x is not None and not may_be_rounded(x)}
        texts = self._cells.texts([i for i in positions if i not in floats], lines)
        return Records(floats | texts, lines.tolist())

    def _every_column(self, lines: np.ndarray, plain: Collection[int] = ()) -> Records:
        return self._slice(lines, list(self.layout.positions.values()), plain)

    def _first_records(self) -> Records:
        return self._every_column(self._lines[:SAMPLE_ROWS])

    def _slices(
        self, lines: np.ndarray, positions: Sequence[int], plain: Collection[int]
    ) -> Generator[Records, None, None]:
        for start in range(0, len(lines), BATCH_ROWS):
            yield self._slice(lines[start : start + BATCH_ROWS], positions, plain)

    def _scan(
        self, positions: Sequence[int], last_line: int | None
    ) -> Generator[Records, None, None]:
        lines = self._lines if last_line is None else self._down_to(last_line)
        return self._slices(lines, positions, ())

    def _records(
        self, positions: Sequence[int], plain: Mapping[int, CellReader]
    ) -> Generator[Records, None, None]:
        return self._slices(self._lines, positions, plain)


def _choose_sheet(book: Workbook, wanted: str | int | None, file: str) -> tuple[str, Cells]:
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
        first = _rows(cells, np.arange(1, min(cells.height, 200) + 1))
        if cells.width > 1 and sum(any(map(is_value, row.cells)) for row in first) > 2:
            return sheet, cells
        if fallback is None and cells.height:
            fallback = sheet, cells
    if fallback is None:
        raise DataError(f"There is no data in {file}.")
    return fallback


def _rows(cells: Cells, lines: np.ndarray) -> list[Row]:
    columns = map(stripped, cells.texts(range(cells.width), lines).values())
    return list(map(Row, lines.tolist(), map(list, zip(*columns, strict=True))))
