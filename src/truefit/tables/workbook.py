"""One sheet of a spreadsheet, held in memory."""

from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import fastexcel
import polars as pl

from truefit import threads
from truefit.errors import DataError, listed
from truefit.tables.cell_table import CellTable
from truefit.tables.cells import CellReader, is_value, strip
from truefit.tables.layout import Row, find_layout
from truefit.tables.options import Options
from truefit.tables.records import Records
from truefit.tables.source import Source
from truefit.tables.table import SAMPLE_ROWS, reading

BATCH_ROWS = 2**17
HEAD_ROWS = 1000  # about as many as are judged of a text file


class SheetTable(CellTable):
    unit = "row"

    def __init__(self, source: Source, options: Options) -> None:
        self.notes = []
        with reading(f"{source.name} as a spreadsheet", fastexcel.FastExcelError):
            content = source.read()
            book = fastexcel.read_excel(content)
            sheet, text, floats = _choose_sheet(book, content, options.sheet, source.name)
            self._cells = _with_every_digit(book, sheet, text, floats, options.decimal)
        self.name = f"sheet {sheet!r} of {source.name}"
        if len(book.sheet_names) > 1 and not isinstance(options.sheet, str):
            self.notes.append(f"Of the sheets {listed(book.sheet_names)}, {sheet!r} was read.")
        rows = _rows(self._cells, 0, HEAD_ROWS)
        self.layout = find_layout(rows, options.header, self.name, self.notes, row_names=False)
        self._lines = range(self.layout.first_line, self._cells.height + 1)
        self._refuse_cells_beside_the_table()
        head = self._slice(self._lines[:HEAD_ROWS], list(self.layout.positions.values()))
        self._choose_readers(head, options, separator=None)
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


def _load_twice(
    book: fastexcel.ExcelReader, content: bytes, sheet: str
) -> tuple[str, pl.DataFrame, pl.DataFrame]:
    """As text and as floats. Each load parses the whole sheet, so they run side by side."""

    def as_floats() -> pl.DataFrame:
        return _load(fastexcel.read_excel(content), sheet, "float")

    if threads.thread_count() == 1:
        return sheet, _load(book, sheet, "string"), as_floats()
    with ThreadPoolExecutor(1) as pool:
        floats = pool.submit(as_floats)
        return sheet, _load(book, sheet, "string"), floats.result()


def _choose_sheet(
    book: fastexcel.ExcelReader, content: bytes, wanted: str | int | None, file: str
) -> tuple[str, pl.DataFrame, pl.DataFrame]:
    """The sheet asked for, or else the first that looks like data rather than a cover page."""
    names = book.sheet_names
    if wanted is not None:
        sheet = dict(enumerate(names)).get(wanted) if isinstance(wanted, int) else wanted
        if sheet is None or sheet not in names:
            raise DataError(f"There is no sheet {wanted!r} in {file}, which has {listed(names)}.")
        return _load_twice(book, content, sheet)
    fallback = None
    for sheet in names:
        _, text, _ = loaded = _load_twice(book, content, sheet)
        with_values = [row for row in _rows(text, 0, 200) if any(map(is_value, row.cells))]
        if text.width > 1 and len(with_values) > 2:
            return loaded
        if fallback is None and not text.is_empty():
            fallback = loaded
    if fallback is None:
        raise DataError(f"There is no data in {file}.")
    return fallback


def _with_every_digit(
    book: fastexcel.ExcelReader,
    sheet: str,
    text: pl.DataFrame,
    floats: pl.DataFrame,
    decimal: str | None,
) -> pl.DataFrame:
    """The cells as text, with numbers respelt from their floats: fastexcel keeps nine decimals."""
    if text.is_empty():
        return text
    # Text such as "1.500" is read as a float too, but only a true number is read as a Boolean.
    truths = _load(book, sheet, "boolean") if decimal == "," else None
    columns = []
    for cells, numbers in zip(text, floats, strict=True):
        as_written = cells.cast(pl.Float64, strict=False)
        if truths is None:
            is_respelt = (as_written != numbers).fill_null(False)
        else:
            is_respelt = truths[cells.name].is_not_null() & as_written.is_not_null()
        # A spreadsheet has no dates without a time, so they are those that are all at midnight.
        days = cells.str.strip_suffix(" 00:00:00")
        cells = cells if days.str.contains(r"^[-0-9]{10} [0-9:.]{8,}$").any() else days
        if is_respelt.any():
            spelling = numbers.cast(pl.String).str.strip_suffix(".0")
            spelling = spelling.str.replace(".", decimal or ".", literal=True)
            cells = spelling.zip_with(is_respelt, cells)
        columns.append(cells)
    frame = pl.DataFrame(columns)
    filled = frame.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series()
    return frame.head(filled.arg_true()[-1] + 1 if filled.any() else 0)


def _rows(cells: pl.DataFrame, start: int, count: int) -> list[Row]:
    rows = cells.slice(start, count).iter_rows()
    return [Row(n, [strip(cell or "") for cell in row]) for n, row in enumerate(rows, start + 1)]
