"""The simple cells in the XML of an .xlsx sheet."""

import numpy as np

from truefit.kernels.compiled import helper, kernel
from truefit.kernels.lanes import peek
from truefit.kernels.text_bytes import Text, byte_at, matches, trailing_zeros

COLUMN, ROW, ELEMENT, IS_NUMBER, VALUE, FIELDS = range(6)


def _sign(text: bytes) -> tuple[int, int]:
    return len(text), int.from_bytes(text.rjust(8, b"\0"), "little")


_CELL, _STYLE, _TYPE = map(_sign, (b'<c r="', b'" s="', b'" t="n'))
_OPENED, _VALUE, _CLOSED = map(_sign, (b'">', b"<v>", b"</v></c>"))
_FORMULA, _FORMULA_END = map(_sign, (b"<f", b"</f>"))


@helper
def _is_at(text: Text, at: int, sign: tuple[int, int]) -> bool:
    """The text goes on for a word at least, as far as the end of `</sheetData>`."""
    return peek(text[0] + at, np.uint64) << np.uint64(64 - 8 * sign[0]) == np.uint64(sign[1])


@helper
def _next_tag(text: Text, at: int) -> int:
    while True:
        found = matches(text, at, (ord("<"),))
        at += trailing_zeros(found)
        if found:
            return at


@helper
def _count(text: Text, at: int, one: int, base: int, most: int) -> tuple[int, int]:
    """Where up to `most` digits or letters end, and their value. `one` is the byte for 1."""
    number, stop, lowest = 0, at + most, one - (base == 10)
    while at < stop and 0 <= byte_at(text, at) - lowest < base:
        at, number = at + 1, number * base + byte_at(text, at) - one + 1
    return at, number


@kernel
def find_cells(text: Text, at: int, stop: int, is_bare: np.ndarray, out: np.ndarray) -> int:
    """List the cells such as `<c r="B7" s="1"><v>2.5</v></c>`, as far as `</sheetData>` at `stop`.

    A column of `out` gets a cell's column and row from 0, its span, and whether it is a number in
    a style that `is_bare`. Its value is the span of that number, or else of all that follows the
    reference. Returns the count, or -1 if the other cells could mean something else without these,
    as where one has no reference, or there is a comment.
    """
    count = 0
    while at < stop and count < out.shape[1]:
        start = at = _next_tag(text, at)
        if not _is_at(text, at, _CELL):
            first, second = byte_at(text, at + 1), byte_at(text, at + 2)
            if first in (ord("!"), ord("?")) or first == ord("c") and second < ord("A"):
                return -1
            at += 1
            continue
        at, column = _count(text, at + _CELL[0], ord("A"), 26, 3)
        at, row = _count(text, at, ord("1"), 10, 7)
        value, style = at, 0
        if _is_at(text, at, _STYLE):
            at, style = _count(text, at + _STYLE[0], ord("1"), 10, 6)
        if _is_at(text, at, _TYPE):
            at += _TYPE[0]
        is_number = style < len(is_bare) and is_bare[style] and _is_at(text, at, _OPENED)
        at = at + _OPENED[0] if is_number else _next_tag(text, at)
        if _is_at(text, at, _FORMULA):
            at = _next_tag(text, at + 1)
            if _is_at(text, at, _FORMULA_END):
                at += _FORMULA_END[0]
        if row and column and byte_at(text, value) == ord('"') and _is_at(text, at, _VALUE):
            if is_number:
                value = at + _VALUE[0]
            at = _next_tag(text, at + 1)
            if _is_at(text, at, _CLOSED):
                out[ROW, count], out[COLUMN, count] = row - 1, column - 1
                out[VALUE, count], out[IS_NUMBER, count] = value << 32 | at, is_number
                at += _CLOSED[0]
                out[ELEMENT, count] = start << 32 | at
                count += 1
    return count
