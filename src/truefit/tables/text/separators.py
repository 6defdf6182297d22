"""Which character separates a text file's fields."""

import re
from contextlib import suppress
from typing import NamedTuple

from truefit.base.errors import DataError
from truefit.tables.columns.cells import count_values, is_value
from truefit.tables.columns.marks import is_missing
from truefit.tables.grid.shape import Row, usual_width
from truefit.tables.options import WHITESPACE
from truefit.tables.text.lines import Chunk, count_byte, count_pairs
from truefit.tables.text.records import RowSplitter

ONE_COLUMN = "\x1f"  # a separator that text does not hold
_JUDGED_ROWS = 120
_TWO_NUMBERS = re.compile(rb"\d[\t;|,]\"?-?\d|\n *-?[\d.]+ +-?\d")
_COMMENTS = re.compile(rb"(?:[ \t]*+(?:#.*)?\n)++")


class _Trial(NamedTuple):
    """How the first rows look when split in one way."""

    separator: str
    rows: list[Row]
    width: int
    agreement: float  # the share of rows with that width
    values: float  # the share of their cells that are numbers, dates or the like


def find_separator(head: Chunk, decimal: str | None, rows: int | None) -> str:
    """What lies below a table of `rows` rows has little say."""
    comments = _COMMENTS.match(head.text)
    if comments and comments.end() < len(head.text):  # which are prose, however they split
        head = head.from_line(head.first_line + comments[0].count(b"\n"))
    if rows and (first := _TWO_NUMBERS.search(head.text)):
        above = head.text.count(b"\n", 0, first.start())
        head = head.before_line(head.first_line + above + max(rows, 5))
    if decimal == "," and _are_values(_try(head, ONE_COLUMN).rows):
        return ONE_COLUMN
    trials = [_try(head, mark) for mark in "\t;|," if mark.encode() in head.text]
    usable = [trial for trial in trials if trial.width > 1 and trial.agreement >= 0.3]
    # A decimal comma can split rows evenly too, but leaves pieces such as "5;2".
    best = max(usable, key=lambda trial: trial.agreement + trial.values, default=None)
    if best and best.width > 2 and best.agreement == 1 and best.values > 0.7:
        return best.separator
    words = _try(head, WHITESPACE)
    if words.width > 1 and words.values and _words_are_better(words, best):
        best = words
    return ONE_COLUMN if best is None or _is_one_column(best, head) else best.separator


def has_even_lines(head: Chunk, separator: str) -> bool:
    """Whether the lines have as many fields as the first, end in a value, and do not repeat it."""
    if separator == WHITESPACE or not separator.isascii():
        return False
    first = head.text[: head.text.index(b"\n") + 1]
    count = first.count(separator.encode()) * head.line_count
    if count != count_byte(head.text, separator) or count_pairs(head.text, f"{separator}\n"):
        return False
    return count > 0 and head.text.find(first, 1) < 0


def _words_are_better(words: _Trial, other: _Trial | None) -> bool:
    if other is None:
        return words.agreement >= 0.5
    if other.separator == "\t" and words.agreement == 1 > other.agreement:
        return True  # aligned with as many tabs as it takes
    explains_more = other.values == 0 or (words.values == 1 > other.values)
    first_row_fits = len(words.rows[0].cells) == words.width
    is_even = first_row_fits or len(other.rows[0].cells) != other.width
    return explains_more and is_even and words.agreement >= 0.9 * other.agreement


def _is_one_column(trial: _Trial, head: Chunk) -> bool:
    """Whether a lone name stands over values such as 1,5 or 'Room 1' that only seem to split."""
    first, *below = trial.rows
    if len(first.cells) > 1 or not below or below[0].line > first.line + 1:
        return False
    if trial.separator == WHITESPACE and trial.values <= 0.5:
        return any(map(is_value, below[0].cells))
    return _are_values(_try(head, ONE_COLUMN).rows[1:])


def _are_values(lines: list[Row]) -> bool:
    return all(is_value(line.cells[0]) or is_missing(line.cells[0]) for line in lines)


def _try(head: Chunk, separator: str) -> _Trial:
    rows: list[Row] = []
    with suppress(DataError):  # quotes look broken under the wrong separator
        for row in RowSplitter(head, separator, "").stripped():
            if any(row.cells):
                rows.append(row)
            if len(rows) == _JUDGED_ROWS:
                break
    if not rows:
        return _Trial(separator, rows, 1, 0, 0)
    width, lower = usual_width(rows), rows[len(rows) // 3 :]
    even = [row.cells for row in lower if len(row.cells) == width]
    values, present = count_values([cell for cells in even[-10:] for cell in cells])
    return _Trial(separator, rows, width, len(even) / len(lower), values / max(present, 1))
