"""A workbook's sheets, in any of the formats that Calamine reads."""

import io
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported

from truefit.tables.failures import reading
from truefit.tables.files.input_file import DAMAGE, InputFile
from truefit.tables.sheets.cells import Cells, Corners

_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
# An .xlsb does not say so in words, but names its binary workbook.
_SIGNS_OF_MERGING = b"mergeCell", b"-rows-spanned", b"workbook.bin"


class Workbook:
    def __init__(self, file: InputFile, decimal: str | None) -> None:
        self._name, self._decimal = f"{file.name} as a spreadsheet", decimal or "."
        content = file.read()
        with reading(self._name, CalamineError, *DAMAGE):
            self._members = members = _unpacked(content) if content.startswith(b"PK") else {}
            self._book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        # To load merged cells takes a second pass over a sheet.
        signs = (sign in member for member in members.values() for sign in _SIGNS_OF_MERGING)
        self._may_merge = not members or any(signs)
        self.names = self._book.sheet_names

    def cells(self, name: str) -> Cells:
        with reading(self._name, CalamineError, ElementTree.ParseError):
            try:
                sheet = self._book.get_sheet_by_name(name, load_merged_cells=self._may_merge)
                merged = sheet.merged_cell_ranges if self._may_merge else []
            except MergedCellsNotSupported:
                sheet = self._book.get_sheet_by_name(name, load_merged_cells=False)
                merged = list(_merged_in_ods(self._members["content.xml"], name))
            rows = sheet.to_python(skip_empty_area=False, empty_as_none=True)
        return Cells(rows, merged, self._decimal)


def _unpacked(content: bytes) -> dict[str, bytes]:
    """Calamine stops short of each member's end, where its checksum is compared."""
    archive, members = zipfile.ZipFile(io.BytesIO(content)), {}
    for name in archive.namelist():
        try:
            members[name] = archive.read(name)
        except zipfile.BadZipFile:
            raise OSError(f"it is damaged, as the checksum of {name!r} fails") from None
    return members


def _merged_in_ods(content: bytes, name: str) -> Iterator[Corners]:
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
