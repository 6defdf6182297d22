"""Where the table lies among a file's first rows: titles, header and width."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import filterfalse, pairwise
from typing import NamedTuple

from truefit.errors import DataError
from truefit.tables.cells import count_values, is_missing, is_value
from truefit.tables.names import name_columns

_UNIT = re.compile(r"\(\D.*\)|\[.*\]")
_INTEGER = re.compile("[0-9]{1,18}")


class Row(NamedTuple):
    line: int
    cells: list[str]


class Layout(NamedTuple):
    positions: dict[str, int]  # of the columns on offer, by name
    width: int  # fields in each record
    filled_width: int  # fields past this many are a trailing separator's, and must be empty
    first_line: int  # of the data


def usual_width(rows: Sequence[Row]) -> int:
    """The number of fields that holds most of the cells, leaving aside where titles may be."""
    counts = Counter(len(row.cells) for row in rows[len(rows) // 3 :])
    return max(counts, key=lambda width: (counts[width] * min(width, 3), width))


def find_layout(
    all_rows: Sequence[Row], header: bool | None, name: str, notes: list[str], row_names: bool
) -> Layout:
    """`row_names` allows a header one short, as R writes over a column of row names."""
    rows = [row for row in all_rows if any(row.cells)]
    if not rows:
        raise DataError(f"There is no data in {name}.")
    shape = _Shape(rows[:300])
    top, has_header = shape.find_top(header, name)
    if top:
        notes.append(f"The table in {name} starts at line {rows[top].line}, below other text.")
    if not has_header:
        if header is None:
            notes.append(f"There is no header in {name}, so its columns are V1, V2 and so on.")
        filled = _filled_width(rows[top:], shape.width) if header is None else shape.width
        positions = {column: i for i, column in enumerate(name_columns([""] * filled, notes))}
        return Layout(positions, shape.width, filled, rows[top].line)

    headings, body = _without_comment_mark(rows[top].cells, shape.width), rows[top + 1 :]
    last_line = rows[top].line + sum(cell.count("\n") for cell in headings)
    if body and all(_UNIT.fullmatch(cell) for cell in body[0].cells if cell) and shape.valued:
        last_line, body = body[0].line, body[1:]
        notes.append(f"Line {last_line} of {name} holds units, and was left out.")
    named, filled = (
        _filled_width([Row(0, headings)], len(headings)),
        _filled_width(body, shape.width),
    )
    is_one_short = filled == named + 1 == len(headings) + 1
    if row_names and is_one_short and len(body) > 1 and _has_row_labels(body, filled):
        headings, named = ["", *headings], named + 1
    has_spare_fields = body and named <= shape.width and filled <= len(headings)
    width = shape.width if has_spare_fields else len(headings)
    filled = min(max(named, filled), width)
    names = name_columns((" ".join(cell.split("\n")) for cell in headings[:filled]), notes)
    positions = {
        column: i
        for i, column in enumerate(names)
        if headings[i] or any(row.cells[i : i + 1] != [""] for row in body)
    }
    if not headings[0] and names[0] in positions and _has_row_labels(body, width):
        del positions[names[0]]
        notes.append(f"The unnamed first column of {name} labels the rows, and was left out.")
    return Layout(positions, width, filled, last_line + 1)


class _Shape:
    """What the body of the table looks like, against which the rows at the top are judged."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows
        self.width = usual_width(rows)
        body = [row.cells for row in rows[len(rows) // 3 :] if len(row.cells) == self.width]
        self._columns = list(zip(*body[-40:], strict=True))
        counts = list(map(count_values, self._columns))
        self._used = sum(present > 0 for _, present in counts)
        self.valued = [i for i, (values, present) in enumerate(counts) if 0 < present <= 2 * values]

    def find_top(self, header: bool | None, name: str) -> tuple[int, bool]:
        """The index of the table's first row, and whether that is a header."""
        rows = self._rows
        first_wide = next((i for i, row in enumerate(rows) if self._is_wide(row)), 0)
        if not self.valued:
            return first_wide, header is not False
        first_data = next((i for i, row in enumerate(rows) if self._is_data(row)), first_wide + 1)
        above = rows[:first_data]
        candidates = [i for i, row in enumerate(above) if self._may_be_header(row, i, first_data)]
        if candidates and header is not False:
            top = max(candidates, key=self._merit)
            if header is None and not self._reads_as_names(rows[top]):
                raise DataError(
                    f"Line {rows[top].line} of {name} mixes words and numbers, so it may be a "
                    "header or data. Give header=True (--header) or header=False (--no-header)."
                )
            return top, True
        if header or (header is None and self._counts_columns(rows[first_wide])):
            return first_wide, True
        return next((i for i, row in enumerate(rows) if not self._is_title(row)), 0), False

    def _is_wide(self, row: Row) -> bool:
        return 2 * sum(map(bool, row.cells)) > self._used

    def _over_values(self, row: Row) -> list[str]:
        """The row's cells in the columns that hold values."""
        cells = (row.cells[i] for i in self.valued if i < len(row.cells))
        present = [cell for cell in cells if not is_missing(cell)]
        # Beside numbers "inf" is infinity, and beside names it is a name.
        return [cell for cell in present if cell.lower() != "inf"] or present

    def _is_data(self, row: Row) -> bool:
        cells = self._over_values(row)
        fits = len(row.cells) == self.width and self._is_wide(row)
        return fits and bool(cells) and all(map(is_value, cells))

    def _is_title(self, row: Row) -> bool:
        first, *others = filter(None, row.cells)
        if is_value(first) or is_missing(first):
            return False
        if len(row.cells) == self.width:  # padded out by a spreadsheet, or else a sparse record
            return self.width > 1 and not others and bool(self._over_values(row))
        return first.startswith("#") or not any(map(is_value, others)) or not self._is_wide(row)

    def _may_be_header(self, row: Row, index: int, first_data: int) -> bool:
        over_values = self._over_values(row)
        if len(row.cells) == self.width and not over_values:
            return False  # a record whose values are all missing, or a padded title
        if self._is_wide(row):
            return not all(map(is_value, over_values)) or _is_words(row)
        is_more_than_a_title = any(row.cells[1:])
        return index == first_data - 1 and _is_words(row) and is_more_than_a_title

    def _merit(self, index: int) -> tuple[object, ...]:
        """Names beat a title or a row of groups above them, and units or a bad record below."""
        row = self._rows[index]
        cells = _without_comment_mark(row.cells, self.width)
        is_first = not any(map(self._is_wide, self._rows[:index]))
        before, after = self._rows[index - 1], self._rows[min(index + 1, len(self._rows) - 1)]
        # The second test tells a gap below a title from those of a double-spaced file.
        follows_gap = row.line > before.line + 1 and after.line == row.line + 1
        return (
            _is_words(row) or (is_first and self._reads_as_names(row) and len(cells) == self.width),
            len(cells) == self.width or _filled_width([row], len(cells)) == self._used,
            not row.cells[0].startswith("#"),
            len(set(cells) - {""}),
            follows_gap,
            -index,
        )

    def _reads_as_names(self, row: Row) -> bool:
        """Whether any numbers in a row with words are like names: years, doses or wavelengths."""
        cells = self._over_values(row)
        values = list(filter(is_value, cells))
        if 2 * len(values) <= len(cells) and all(map(_INTEGER.fullmatch, values)):
            return True
        try:
            numbers = [float(value) for value in values]
        except ValueError:
            return False
        steps = {round(after - before, 6) for before, after in pairwise(numbers)}
        return len(steps) == 1 and 0 not in steps and (len(numbers) > 2 or _are_years(values))

    def _counts_columns(self, row: Row) -> bool:
        """Whether a row of numbers is years in order, or the 0, 1, 2 that pandas writes."""
        cells = self._over_values(row)
        if len(cells) < 2 or not all(map(_INTEGER.fullmatch, cells)):
            return False
        if any(int(after) != int(before) + 1 for before, after in pairwise(cells)):
            return False
        named = (self._columns[i] for i in self.valued if row.cells[i : i + 1] != [""])
        below = [next(filterfalse(is_missing, reversed(column))) for column in named]
        if _are_years(cells):
            return not _are_years(below)
        return cells[0] == "0" and not any(map(_INTEGER.fullmatch, below))


def _are_years(cells: Sequence[str]) -> bool:
    return all(re.fullmatch("(19|20)[0-9]{2}", cell) for cell in cells)


def _is_words(row: Row) -> bool:
    return not any(map(is_value, row.cells)) and not all(map(is_missing, row.cells))


def _filled_width(rows: Sequence[Row], width: int) -> int:
    """The number of fields up to the last that some row of this width fills."""
    full = [row.cells for row in rows if len(row.cells) == width]
    return next((n for n in range(width, 0, -1) if any(cells[n - 1] for cells in full)), 0)


def _without_comment_mark(headings: list[str], width: int) -> list[str]:
    """NumPy and gnuplot write the header as a comment."""
    if headings[0] == "#" and len(headings) == width + 1:
        return headings[1:]
    return [re.sub(r"^# (\S+)$", r"\1", headings[0]), *headings[1:]]


def _has_row_labels(body: Sequence[Row], width: int) -> bool:
    """Whether the first column is an index: distinct words or whole numbers."""
    labels = [row.cells[0] for row in body if len(row.cells) == width]
    is_index = all(_INTEGER.fullmatch(label) or not is_value(label) for label in labels)
    return is_index and len(set(labels)) == len(body)
