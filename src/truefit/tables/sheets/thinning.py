"""Taking bare numbers and repeated cells out of a large .xlsx sheet before Calamine reads it.

They are most of the cells, and take it several times as long. What any other cell means, such as
a date, stays its decision.
"""

import posixpath
import re
from collections.abc import Mapping
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from truefit.kernels import sheet_cells
from truefit.tables.text.compiled import joined_cells, numbered_cells, read_floats

LEAST_BYTES = 2**17  # below which loading the kernels takes longer than it saves
_NUMERIC_FORMATS = {*range(14), *range(37, 45), 48, 49}  # of those that are built in
_may_be_date = re.compile("(?i)[dmyhsa]").search
_SHORTEST_CELL = len('<c r="A1"><v></v></c>')


class Taken(NamedTuple):
    """Places are arrays of two rows: the cells' columns and their rows, from 0."""

    places: np.ndarray
    numbers: np.ndarray  # at those places
    copies: np.ndarray  # the places of the repeated cells
    originals: np.ndarray  # and of those that they repeat, each in the same column


def sheet_paths(members: Mapping[str, bytes]) -> list[str]:
    """The member that holds each sheet, in order."""
    relations = ElementTree.fromstring(members["xl/_rels/workbook.xml.rels"])
    targets = {each.attrib["Id"]: each.attrib["Target"] for each in relations}
    sheets = ElementTree.fromstring(members["xl/workbook.xml"]).iterfind("{*}sheets/{*}sheet")
    keys = (key for sheet in sheets for name, key in sheet.items() if name.endswith("}id"))
    return [posixpath.join("xl", targets[key]).lstrip("/") for key in keys]


def bare_styles(members: Mapping[str, bytes]) -> np.ndarray:
    """Whether each style is sure to show a number as a number."""
    styles = ElementTree.fromstring(members["xl/styles.xml"])
    is_bare = dict.fromkeys(map(str, _NUMERIC_FORMATS), True)
    for each in styles.iterfind("{*}numFmts/{*}numFmt"):
        code = each.attrib["formatCode"].replace("General", "").replace("[Red]", "")
        is_bare[each.attrib["numFmtId"]] = not _may_be_date(code)
    formats = (each.get("numFmtId", "0") for each in styles.iterfind("{*}cellXfs/{*}xf"))
    return np.array([is_bare.get(each, False) for each in formats], bool)


def thinned(xml: bytes, is_bare: np.ndarray) -> tuple[bytes, Taken] | None:
    """The rest of a sheet, and what was taken. None if it is small, or is written unusually."""
    start, stop = xml.find(b"<sheetData>"), xml.rfind(b"</sheetData>")
    if not (LEAST_BYTES <= len(xml) < 2**31 and 0 < start < stop) or b"<!" in xml[:start]:
        return None
    text = np.frombuffer(xml, np.uint8)
    found = np.empty((sheet_cells.FIELDS, len(xml) // _SHORTEST_CELL), np.int64)
    count = sheet_cells.find_cells((text.ctypes.data, len(text)), start, stop, is_bare, found)
    if count <= 0:
        return None
    places, (elements, is_number, values) = found[:2, :count], found[2:, :count]
    is_taken, points = is_number > 0, np.array([ord(".")], np.int64)
    numbered, others = np.flatnonzero(is_taken), np.flatnonzero(~is_taken)
    read_floats(text, (numbers := values[numbered])[None], len(numbers), points, ())
    if not points[0]:
        return None
    keys = places[0, others] << 32 | numbered_cells(text, values[others])[1]
    _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
    originals = others[firsts[codes]]
    is_taken[others] = originals != others
    elements = elements[is_taken]
    starts, stops = np.append(0, elements & 0xFFFFFFFF), np.append(elements >> 32, len(xml))
    rest = joined_cells(text, (starts << 32 | stops)[starts < stops])
    own, copies, originals = (places.take(each, axis=1) for each in (numbered, others, originals))
    return rest, Taken(own, numbers.view(float), copies, originals)
