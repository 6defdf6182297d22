"""A large .xlsx sheet has the cells that Calamine alone would find."""

import io
import zipfile
from datetime import date, datetime, time

import numpy as np
import pytest
import xlsxwriter

from truefit.tables.files.input_file import InputFile
from truefit.tables.sheets import thinning
from truefit.tables.sheets.workbook import Workbook

VALUES = [0, -3, 0.1 + 0.2, 1e-30, 45000.5, "a", "1,5", True, None, date(2024, 1, 2)]
VALUES += [datetime(2024, 1, 2, 6), time(6), "=1+1", "=A1>0"]
FORMATS = [None, "0.00", "0%", "yyyy-mm-dd", "[h]:mm", '0 "days"', "[Red]0.0", 14, 22, 46]


def workbook():
    random = np.random.default_rng(0)
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        formats = [each and book.add_format({"num_format": each}) for each in FORMATS]
        for sheet in book.add_worksheet("b"), book.add_worksheet("a"):
            sheet.merge_range(2, 27, 5, 27, "")
            sheet.write(2, 27, 7.5)
            for row, column in np.ndindex(12, 26):
                value, style = VALUES[random.integers(len(VALUES))], random.integers(len(formats))
                sheet.write(row + 3, column + 1, value, formats[style])
    return content.getvalue()


def edited(content, old, new):
    source = zipfile.ZipFile(io.BytesIO(content))
    with zipfile.ZipFile(result := io.BytesIO(), "w") as archive:
        for name in source.namelist():
            archive.writestr(name, source.read(name).replace(old, new))
    return result.getvalue()


@pytest.mark.parametrize(
    ("old", "new", "is_thinned"),
    [
        (b"", b"", True),
        (b"<workbookPr ", b'<workbookPr date1904="1" ', True),
        (b'Target="worksheets', b'Target="/xl/worksheets', True),
        (b'"><v>-3', b'" t="n"><v>-3', True),
        (b'"><v>-3', b'" t="str"><v>-3', True),
        (b"<v>-3</v>", b"<v></v>", True),
        (b"<v>-3</v>", b"\n <v>-3</v>\n", True),
        (b"<f>1+1</f>", b'<f t="shared" si="0"/>', True),
        (b'<cellXfs count="10"><xf numFmtId="0"', b'<cellXfs count="10"><xf numFmtId="14"', True),
        (b"<v>-3</v>", b"<v>1e-300</v>", False),
        (b'<c r="E7"', b"<c", False),
        (b"</row>", b'<!--<c r="A1"><v>9</v></c>--></row>', False),
    ],
)
def test_thinning_changes_no_cell(monkeypatch, old, new, is_thinned):
    content = edited(workbook(), old, new)

    def cells(least):
        monkeypatch.setattr(thinning, "LEAST_BYTES", least)
        book = Workbook(InputFile(io.BytesIO(content)), None)
        assert len(book._taken) == 2 * (is_thinned and not least)
        sheets = map(book.cells, book.names)
        texts = (x.texts(range(x.width), np.arange(x.height) + 1).values() for x in sheets)
        return [[column.to_list() for column in each] for each in texts]

    assert (found := cells(0)) == cells(2**30)
    assert found[0][-1][2:7] == ["7.5"] * 4 + [None] or b'numFmtId="14"' in new
