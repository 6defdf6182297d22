"""The cells of a workbook's sheets, as text that keeps every digit."""

import io
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any
from xml.etree import ElementTree

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported

from truefit.tables.failures import reading
from truefit.tables.files.input_file import DAMAGE, InputFile

_Corners = tuple[tuple[int, int], tuple[int, int]]  # rows and columns from 0
_DAY_ZERO = datetime(1899, 12, 31)
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


class Workbook:
    def __init__(self, file: InputFile, decimal: str | None) -> None:
        self._name, self._decimal = f"{file.name} as a spreadsheet", decimal or "."
        self._content = file.read()
        with reading(self._name, CalamineError, *DAMAGE):
            # To load merged cells takes a second pass over a sheet.
            is_archive = self._content.startswith(b"PK")
            self._may_merge = not is_archive or sum(map(_may_merge, self._members())) > 0
            self._book = CalamineWorkbook.from_filelike(io.BytesIO(self._content))
        self.names = self._book.sheet_names

    def cells(self, name: str) -> pl.DataFrame:
        """From the first column in use, but from row 1, so that rows keep their numbers."""
        with reading(self._name, CalamineError, ElementTree.ParseError):
            try:
                sheet = self._book.get_sheet_by_name(name, load_merged_cells=self._may_merge)
                merged = sheet.merged_cell_ranges if self._may_merge else []
            except MergedCellsNotSupported:
                sheet = self._book.get_sheet_by_name(name, load_merged_cells=False)
                merged = list(_merged_in_ods(self._archive().read("content.xml"), name))
            rows = sheet.to_python(skip_empty_area=False, empty_as_none=True)
        _fill_down(rows, merged)
        columns = list(zip(*rows, strict=True))[sheet.start[1] if sheet.start else 0 :]
        return pl.DataFrame({str(i): self._as_text(column) for i, column in enumerate(columns)})

    def _archive(self) -> zipfile.ZipFile:
        return zipfile.ZipFile(io.BytesIO(self._content))

    def _members(self) -> Iterator[bytes]:
        """Calamine stops short of each one's end, where its checksum is compared."""
        archive = self._archive()
        for member in archive.infolist():
            try:
                yield archive.read(member)
            except zipfile.BadZipFile:
                name = member.filename
                raise OSError(f"it is damaged, as the checksum of {name!r} fails") from None

    def _as_text(self, cells: Sequence[Any]) -> pl.Series:
        types = set(map(type, cells))
        if types & {datetime, time, timedelta}:
            cells = list(map(_as_moment, cells))
        text = pl.Series(cells, dtype=pl.String, strict=False)
        if float not in types:
            return text
        numbers = text.str.strip_suffix(".0")
        if self._decimal != ".":
            numbers = numbers.str.replace(".", self._decimal, literal=True)
        return numbers.zip_with(pl.Series([type(cell) is float for cell in cells]), text)


def _may_merge(member: bytes) -> bool:
    """An .xlsb does not say so in words, but names its binary workbook."""
    return any(sign in member for sign in (b"mergeCell", b"-rows-spanned", b"workbook.bin"))


def _as_moment(cell: Any) -> Any:
    """A sheet counts days, times of day and durations alike, from its own day 0."""
    if type(cell) is date:  # as a moment at midnight comes
        return datetime.combine(cell, time())
    if type(cell) is time:
        return datetime.combine(_DAY_ZERO, cell)
    return _DAY_ZERO + cell if type(cell) is timedelta else cell


def _fill_down(rows: list[list[Any]], merged: Iterable[_Corners]) -> None:
    """A merged cell holds for each of its rows, unless the row is only there to make it taller."""
    copies = [
        (row, left, rows[top][left])
        for (top, left), (bottom, _) in merged
        for row in rows[top + 1 : bottom + 1]
        if left < len(row) and any(cell is not None for cell in row)
    ]
    for row, column, value in copies:
        row[column] = value


def _merged_in_ods(content: bytes, name: str) -> Iterator[_Corners]:
    def count(element: ElementTree.Element, of: str) -> int:
        return int(element.get(f"{_ODS}number-{of}", 1))

    sheets = ElementTree.fromstring(content).iter(f"{_ODS}table")
    top = 0
    for row in next(x for x in sheets if x.get(f"{_ODS}name") == name).iter(f"{_ODS}table-row"):
        left = 0
        for cell in row:
            if (height := count(cell, "rows-spanned")) > 1:
                yield (top, left), (top + height - 1, left)
            left += count(cell, "columns-repeated")
        top += count(row, "rows-repeated")
