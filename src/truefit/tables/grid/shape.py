"""Which of a file's first rows are titles, names and data, judged by the rows further down."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import filterfalse, pairwise
from typing import NamedTuple

from truefit.base.errors import DataError
from truefit.tables.columns.cells import count_values, is_value
from truefit.tables.columns.marks import is_missing

is_integer = re.compile("-?[0-9]{1,18}").fullmatch
_is_unit = re.compile(r"\(\D.*\)|\[.*\]").fullmatch
_is_bracketed = re.compile(r"\(.*\)|\[.*\]").fullmatch
_is_small = re.compile(r"[-+]?1?\d?([.,]\d*)?").fullmatch
_MOST_HEADERS = 3  # below the first


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def lines(self) -> range:
        """More than one where a quoted field has line ends."""
        return range(self.line, self.line + 1 + "".join(self.cells).count("\n"))


def usual_width(rows: Sequence[Row]) -> int:
    """The number of fields that holds most of the cells, leaving aside where titles may be."""
    counts = Counter(len(row.cells) for row in rows[len(rows) // 3 :])
    return max(counts, key=lambda width: (counts[width] * min(width, 3), width))


class Shape:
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
        first_data = next((i for i, row in enumerate(rows) if self.is_data(row)), first_wide + 1)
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
        if header or (header is None and self.counts_columns(rows[first_wide])):
            return first_wide, True
        return next((i for i, row in enumerate(rows) if not self._is_title(row)), 0), False

    def commented_header(self, comments: Sequence[Row], is_spaced: bool) -> Row | None:
        """NumPy and gnuplot write the header as the last comment above the values."""
        first = self._rows[0]
        if self.counts_columns(first) or (self._over_values(first) and not self.is_data(first)):
            return None
        for line, (mark, *cells) in reversed(comments):
            is_alone = len(comments) == 1  # so that # may be short for "number"
            if not (name := mark.lstrip("# ")):
                is_name = not is_spaced or (is_alone and len(cells) < self.width)
                cells = [mark, *cells] if is_name else cells
            else:
                is_name = is_alone and not is_spaced and not re.fullmatch(r"# \S+", mark)
                cells = [mark if is_name else name, *cells]
            if any(map(str.isalnum, "".join(cells))) and not are_units(cells):
                row = Row(line, cells)
                fits = len(cells) == self.width or filled_width([row], len(cells)) == self._used
                numbers = list(filter(is_value, cells))
                are_names = not numbers or (len(numbers) > 1 and self._reads_as_names(row))
                if fits and not are_names and all(map(is_value, self._over_values(row))):
                    continue  # a row that is commented out
                return row if fits and are_names and (self.width == 1 or any(cells[1:])) else None
        return None

    def is_numbered_header(self, row: Row, headings: Sequence[str]) -> bool:
        """Whether a row below the header holds years, or numbers the columns, rather than data."""
        cells = self._over_values(row)
        labels = [cell for i, cell in enumerate(row.cells) if i not in self.valued]
        if len(cells) < 2 or len(self._rows) < 5 or len(row.cells) != self.width:
            return False
        if are_years(cells):
            lasts = (self._columns[i][-1:] for i in self.valued if row.cells[i])
            is_unnamed = "" in labels or len(set(headings) - {""}) < len(headings)
            return is_unnamed and not any(map(are_years, lasts))
        numbers = [cell.strip("()[]") for cell in cells if is_value(cell.strip("[]"))]
        first = int(numbers[0]) if len(numbers) > 1 and is_integer(numbers[0]) else 0
        if not 0 < first <= len(labels) + 2 or numbers != [
            str(first + n) for n in range(len(numbers))
        ]:
            return False
        has_words = any(any(column) and not any(map(is_value, column)) for column in self._columns)
        if all(map(_is_bracketed, cells)):
            return True
        if has_words and row.cells == [str(n + 1) for n in range(self.width)]:
            return True
        below = [
            x
            for other in self._rows[:30]
            if other.line > row.line
            for x in self._over_values(other)
        ]
        small = [*filter(_is_small, below)]
        if len(numbers) == 2:
            return has_words and not small
        return not small or (has_words and not any(map(is_integer, small)))

    def further_headers(self, body: Sequence[Row]) -> list[Row]:
        """The first rows, if they have words above values and a level of their own among levels."""
        if not is_words(body[0]):
            return []
        rest = [row.cells for row in body[_MOST_HEADERS:] if len(row.cells) == self.width]
        found: list[Row] = []
        for row in body[:_MOST_HEADERS]:
            if len(row.cells) != self.width or not is_words(row) or len(rest) < 6:
                break
            levels = {
                i: {cells[i] for cells in rest} for i in range(self.width) if i not in self.valued
            }
            levels = {i: x for i, x in levels.items() if any(x) and 3 * len(x) <= len(rest)}
            own = {i: row.cells[i] for i in levels}
            if not own or any(x in levels[i] or is_missing(x) for i, x in own.items()):
                break
            is_longer = sum(len(x) > max(map(len, levels[i])) for i, x in own.items())
            if len(self._over_values(row)) + is_longer < 2 and not (
                self._over_values(row) and len(own) > 1
            ):
                break
            found.append(row)
        return found

    def _is_wide(self, row: Row) -> bool:
        return 2 * sum(map(bool, row.cells)) > self._used

    def _over_values(self, row: Row) -> list[str]:
        """The row's cells in the columns that hold values."""
        cells = (row.cells[i] for i in self.valued if i < len(row.cells))
        present = [cell for cell in cells if not is_missing(cell)]
        # Beside numbers "inf" is infinity, and beside names it is a name.
        return [cell for cell in present if cell.lower() != "inf"] or present

    def is_data(self, row: Row) -> bool:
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
            return not all(map(is_value, over_values)) or is_words(row)
        is_more_than_a_title = any(row.cells[1:])
        return index == first_data - 1 and is_words(row) and is_more_than_a_title

    def _merit(self, index: int) -> tuple[object, ...]:
        """Names beat a title or a row of groups above them, and units or a bad record below."""
        row = self._rows[index]
        cells = row.cells
        is_first = not any(map(self._is_wide, self._rows[:index]))
        before, after = self._rows[index - 1], self._rows[min(index + 1, len(self._rows) - 1)]
        # The second test tells a gap below a title from those of a double-spaced file.
        follows_gap = row.line > before.lines.stop and after.line == row.lines.stop
        return (
            is_words(row) or (is_first and self._reads_as_names(row) and len(cells) == self.width),
            len(cells) == self.width or filled_width([row], len(cells)) == self._used,
            not row.cells[0].startswith("#"),
            len(set(cells) - {""}),
            follows_gap,
            -index,
        )

    def _reads_as_names(self, row: Row) -> bool:
        """Whether any numbers in a row with words are like names: years, doses or wavelengths."""
        cells = self._over_values(row)
        values = list(filter(is_value, cells))
        if 2 * len(values) <= len(cells) and all(map(is_integer, values)):
            return True
        try:
            numbers = [float(value) for value in values]
        except ValueError:
            return False
        steps = {round(after - before, 6) for before, after in pairwise(numbers)}
        return len(steps) == 1 and 0 not in steps and (len(numbers) > 2 or are_years(values))

    def counts_columns(self, row: Row) -> bool:
        """Whether a row of numbers is years in order, or the 0, 1, 2 that pandas writes."""
        cells = self._over_values(row)
        if len(cells) < 2 or not all(map(is_integer, cells)):
            return False
        if any(int(after) != int(before) + 1 for before, after in pairwise(cells)):
            return False
        named = (self._columns[i] for i in self.valued if row.cells[i : i + 1] != [""])
        below = [next(filterfalse(is_missing, reversed(column))) for column in named]
        if are_years(cells):
            return not are_years(below)
        return cells[0] == "0" and not any(map(is_integer, below))


def are_years(cells: Sequence[str]) -> bool:
    return all(re.fullmatch("(19|20)[0-9]{2}", cell) for cell in cells)


def is_words(row: Row) -> bool:
    return not any(map(is_value, row.cells)) and not all(map(is_missing, row.cells))


def filled_width(rows: Sequence[Row], width: int) -> int:
    """The number of fields up to the last that some row of this width fills."""
    full = [row.cells for row in rows if len(row.cells) == width]
    return next((n for n in range(width, 0, -1) if any(cells[n - 1] for cells in full)), 0)


def are_units(cells: Sequence[str]) -> bool:
    return all(map(_is_unit, filter(None, cells)))
