"""Lines of delimited text to columns: floats, or the spans of their cells.

Only orderly records are split here, and as Python's `csv` would. Spans leave out quotes.
"""

import numpy as np

from truefit.kernels.compiled import helper, kernel, routine
from truefit.kernels.numbering import scrambled
from truefit.kernels.numerals import TILE, read_numbers
from truefit.kernels.text_bytes import (
    WINDOW,
    Text,
    byte_at,
    ends_of,
    last_word,
    matches,
    trailing_zeros,
)

_SPACE, _TAB, _END, _QUOTE = b' \t\n"'
SKIP, SPAN, EMPTY = range(3)  # what to do with a column
CELL_END = ord("\r")  # which no chunk holds
_OPEN, _DISORDERLY = -1, -2


@routine
def _closing_quote(
    text: Text, at: int, size: int, separator: int, column: int, width: int
) -> tuple[int, int]:
    """Its place, and the line feeds before it.

    A field is disorderly if two of its lines would be as long as rows without the quotes.
    """
    breaks, separators, like_rows = 0, column, 0
    while at < size:
        found = matches(text, at, (separator, _END, _QUOTE))
        at += trailing_zeros(found)
        if not found:
            continue
        byte = byte_at(text, at)
        if byte == _QUOTE:
            if byte_at(text, at + 1) != _QUOTE:
                is_disorderly = breaks > 0 and like_rows + (separators == column) > 1
                return _DISORDERLY if is_disorderly else at, breaks
            at += 1
        elif byte == _END:
            breaks, separators, like_rows = breaks + 1, 0, like_rows + (separators == width - 1)
        else:
            separators += 1
        at += 1
    return _OPEN, breaks


@kernel
def split(
    text: Text, size: int, separator: int, roles: np.ndarray, spans: np.ndarray, lines: np.ndarray
) -> tuple[int, int, int]:
    """Split `size` bytes that end with a line feed. A space as `separator` means any run of blanks.

    Each column whose role is SPAN fills the next row of `spans`, and `lines` gets each record's
    first line, from 0. Returns the records, or -1 if any is disorderly, and the bytes and lines
    that they take up. What is left ends in an open quote.
    """
    width, is_spaced = len(roles), separator == _SPACE
    other = _TAB if is_spaced else separator
    blank = _TAB if is_spaced else _SPACE
    at = row = line = 0
    window, borders = -WINDOW, np.uint64(0)  # a bit for each place in it where a field may stop
    while at < size:
        begin, first_line, slot = at, line, np.uint64(0)
        for column in range(width):
            byte = byte_at(text, at)
            while byte in (_SPACE, blank):
                at += 1
                byte = byte_at(text, at)
            if byte == _QUOTE:
                start = at + 1
                stop, breaks = _closing_quote(text, start, size, separator, column, width)
                if stop == _DISORDERLY or is_spaced and breaks:
                    return -1, 0, 0
                if stop == _OPEN:
                    return row, begin, first_line
                at, line = stop + 1, line + breaks
            elif byte == _END and column == 0 and width > 1:  # a blank line
                at += 1
                break
            elif byte == _END and column > 0 and is_spaced:
                return -1, 0, 0
            else:
                start, stop = at, -1
                while stop < start:
                    while not borders:
                        window += WINDOW
                        borders = matches(text, window, (separator, other, _END))
                    stop, borders = (
                        window + trailing_zeros(borders),
                        borders & borders - np.uint64(1),
                    )
                at = stop
            byte = byte_at(text, at)
            if column == width - 1:
                while is_spaced and byte in (_SPACE, _TAB):
                    at += 1
                    byte = byte_at(text, at)
                if byte != _END:
                    return -1, 0, 0
            elif byte not in (separator, other):
                return -1, 0, 0
            at += 1
            if roles[column] == SPAN:
                spans[slot, np.uint64(row)] = start << 32 | stop
                slot += np.uint64(1)
            elif roles[column] == EMPTY and stop > start:
                return -1, 0, 0
        else:
            lines[row] = first_line
            row += 1
        line += 1
    return row, at, line


@helper
def _is_mark(text: Text, span: int, marks: np.ndarray) -> bool:
    start, stop = ends_of(span)
    for k in range(len(marks)):
        if last_word(text, start, stop) == marks[k] and stop - start <= 8 and byte_at(text, start):
            return True
    return start == stop


@kernel
def read_floats(
    text: Text,
    spans: np.ndarray,
    rows: int,
    decimals: np.ndarray,
    marks: np.ndarray,
    scratch: np.ndarray,
    tile: np.ndarray,
    out: np.ndarray,
    gaps: np.ndarray,
) -> None:
    """Parse each row of `spans` that has a decimal mark, into `out`, which may be a view of it.

    A float is NaN, and counted in `gaps`, if its cell is empty or one of the `marks`, which are
    words. At any other cell that is not a number, the decimal mark becomes 0.
    """
    for first in range(0, rows, TILE):
        stop = min(first + TILE, rows)
        for column in range(len(decimals)):
            if decimals[column]:
                cells, values = spans[column][first:stop], out[column][first:stop]
                read_numbers(text, cells, decimals[column], scratch, tile)
                for k in range(len(cells)):
                    if tile[k] != tile[k]:
                        gaps[column] += 1
                        decimals[column] *= _is_mark(text, cells[k], marks)
                    values[k] = tile[k]


@helper
def _is_quoted(text: Text, start: int) -> bool:
    return start > 0 and byte_at(text, start - 1) == _QUOTE


@kernel
def join_cells(text: Text, spans: np.ndarray, out: np.ndarray) -> np.uint64:
    """Write each cell and a CELL_END, with doubled quotes made single. Returns the size."""
    size = np.uint64(0)
    for row in range(len(spans)):
        at, stop = ends_of(spans[row])
        is_quoted = _is_quoted(text, at)
        while at < stop:
            byte = out[size] = byte_at(text, at)
            size, at = size + np.uint64(1), at + 1
            if is_quoted and byte == _QUOTE:
                at += 1
        out[size] = CELL_END
        size += np.uint64(1)
    return size


@helper
def _are_equal(text: Text, span: int, other: int) -> bool:
    (start, stop), (own_start, own_stop) = ends_of(span), ends_of(other)
    if stop - start != own_stop - own_start or _is_quoted(text, start) != _is_quoted(
        text, own_start
    ):
        return False
    for k in range(0, stop - start, 8):
        if last_word(text, start, stop - k) != last_word(text, own_start, own_stop - k):
            return False
    return True


@kernel
def number_cells(
    text: Text, spans: np.ndarray, slots: np.ndarray, distinct: np.ndarray, out: np.ndarray
) -> int:
    """Write each cell's position in `distinct`, which gets the spans of first appearances.

    `slots` is a hash table, full of -1, whose length is a power of two and more than the cells.
    Returns the count of distinct cells.
    """
    count, mask = 0, np.uint64(len(slots) - 1)
    for row in range(len(spans)):
        (start, stop), slot = ends_of(spans[row]), np.uint64(0)
        for at in range(stop, start, -8):
            slot = scrambled(slot + last_word(text, start, at))
        code = slots[slot & mask]
        while code >= 0 and not _are_equal(text, spans[row], distinct[np.uint32(code)]):
            slot += np.uint64(1)
            code = slots[slot & mask]
        if code < 0:
            code, slots[slot & mask], distinct[count] = count, count, spans[row]
            count += 1
        out[row] = code
    return count
