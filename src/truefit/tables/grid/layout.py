"""Where the table lies among a file's first rows, and what its columns are called."""

import re
from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from truefit.base.errors import DataError, listed
from truefit.tables.columns.cells import is_value
from truefit.tables.columns.marks import is_missing
from truefit.tables.columns.names import name_columns
from truefit.tables.grid.shape import (
    Row,
    Shape,
    are_units,
    are_years,
    filled_width,
    is_integer,
    is_words,
)
from truefit.tables.options import WHITESPACE, ReadOptions, spelt, spelt_skip

_JUDGED_ROWS = 300
_is_unnamed = re.compile(r"|Unnamed: \d+").fullmatch  # as pandas saves an index that it has read


class GridLayout(NamedTuple):
    positions: dict[str, int]  # of the columns on offer, by name
    width: int  # fields in each record
    filled_width: int  # fields past this many are a trailing separator's, and must be empty
    first_line: int  # of the data
    valued: Sequence[int] = ()  # positions that mostly hold values rather than words
    wordy_lines: Sequence[int] = ()  # between the header and the first row of values
    next_header: int | None = None  # the line of another table's
    index_columns: Sequence[str] = ()  # unnamed ones at the left, which `.` leaves out


class _Top(NamedTuple):
    shape: Shape
    header: Row | None
    body: Sequence[Row]
    first_line: int  # below the header


def find_layout(
    all_rows: Sequence[Row],
    options: ReadOptions,
    separator: str | None,
    is_whole: bool,
    name: str,
    notes: list[str],
) -> GridLayout:
    """`separator` is None for a sheet. `is_whole` if a column that is empty here stays empty."""
    rows = [row for row in all_rows if any(row.cells)]
    if not rows:
        raise DataError(
            f"There is no data in {name}{', but for lines in skip' * bool(options.skip)}."
        )
    top = _first_table(_with_usual_marks(rows, options), options, separator, name)
    shape, header, body, first_line = top
    if (start := (header or body[0]).line) > rows[0].line:
        notes.append(f"The table in {name} starts at line {start}, below other text.")
    if not header:
        if options.header is None:
            notes.append(f"There is no header in {name}, so its columns are V1, V2 and so on.")
        filled = filled_width(body, shape.width) if options.header is None else shape.width
        positions = {column: i for i, column in enumerate(name_columns([""] * filled, notes))}
        return GridLayout(positions, shape.width, filled, first_line, shape.valued)

    headings = header.cells
    if body and shape.valued and are_units(body[0].cells):
        notes.append(f"Line {body[0].line} of {name} holds units, and was left out.")
        first_line, body = body[0].line + 1, body[1:]
    if body and options.header is None:
        _refuse_further_headers(shape, headings, body, options, name)
    if shape.valued and 0 not in shape.valued:
        _refuse_commented_labels(headings[0] or "V1", body, options, name)
    named, filled = filled_width([header], len(headings)), filled_width(body, shape.width)
    # R writes no heading over row names. With commas, a decimal comma is the likelier cause.
    is_one_short = separator not in (",", None) and filled == named + 1 == len(headings) + 1
    if is_one_short and len(body) > 1 and _has_row_labels(body, filled):
        headings, named = ["", *headings], named + 1
    has_spare_fields = body and named <= shape.width and filled <= len(headings)
    width = shape.width if has_spare_fields else len(headings)
    filled = min(max(named, filled), width)
    positions = _positions(headings[:filled], body, is_whole, notes)
    index = list(takewhile(lambda x: _is_index(headings, body, positions[x]), [*positions][:-1]))
    if len(index) == 1 and positions[index[0]] == 0 and _has_row_labels(body, width):
        del positions[index.pop()]
        notes.append(f"The unnamed first column of {name} labels the rows, and was left out.")
    if index:
        notes.append(f"In {name}, {listed(index)} had no name, so `.` takes it for an index.")
    wordy = [n for row in takewhile(lambda x: not shape.is_data(x), body[:20]) for n in row.lines]
    below = [row for row in rows if row.line >= first_line]
    next_header = _next_header(below, headings, options.skipped) if shape.valued else None
    return GridLayout(positions, width, filled, first_line, shape.valued, wordy, next_header, index)


def _refuse_further_headers(
    shape: Shape, headings: Sequence[str], body: Sequence[Row], options: ReadOptions, name: str
) -> None:
    """Whichever columns are read, as those of text would take such rows for levels."""
    is_numbered = shape.is_numbered_header(body[0], headings)
    if rows := body[:1] if is_numbered else shape.further_headers(body):
        skip = spelt_skip([line for row in rows for line in row.lines], options)
        names = f" If it holds the names, give {spelt('skip', rows[0].line - 1)}."
        may_name = len(set(headings) - {""}) < len(set(rows[0].cells) - {""})
        raise DataError(
            f"Line {rows[0].line} of {name} looks like a further header row. Leave it out with "
            f"{skip}, or give header=True (--header) if it is data.{names * may_name}"
        )


def _refuse_commented_labels(
    heading: str, body: Sequence[Row], options: ReadOptions, name: str
) -> None:
    """Among words, #c may be a label or a row that is commented out. #1 is a label."""
    marked = [row for row in body if row.cells[0].startswith("#")]
    lines = [
        row.line
        for row in marked
        if not re.match(r"#\d", row.cells[0]) and not is_missing(row.cells[0])
    ]
    if lines and 2 * len(marked) < len(body) and heading not in (options.text or ()):
        raise DataError(
            f"Line {lines[0]} of {name} starts with #, so it may be commented out. Leave it out "
            f"with {spelt_skip(lines, options)}, or give text={[heading]} (--text) if it is data."
        )


def _with_usual_marks(rows: Sequence[Row], options: ReadOptions) -> Sequence[Row]:
    """With the user's marks blank, except in a row of words, where they may be names."""
    if not (marks := set(options.missing or ())):
        return rows

    def masked(row: Row) -> Row:
        cells = ["NA" if cell in marks else cell for cell in row.cells]
        words = {cell for cell in cells if not is_missing(cell)}
        is_header = is_words(row) and 2 * len(words) > len(cells)
        return row if is_header else Row(row.line, cells)

    return list(map(masked, rows))


def _first_table(
    rows: Sequence[Row], options: ReadOptions, separator: str | None, name: str
) -> _Top:
    """What lies below it must have no say in its shape."""
    if options.rows and (run := _first_run(rows, least=min(options.rows, 3), values=1)):
        return _find_top(rows[: run.start + options.rows], options, separator, name)
    top = _find_top(rows, options, separator, name)
    above = list(takewhile(lambda row: row.line < (top.header or top.body[0]).line, rows))
    if run := _first_run(above, least=3, values=2) or _first_run(above, least=8, values=1):
        return _find_top(rows[: run.stop], options, separator, name)
    return top


def _first_run(rows: Sequence[Row], least: int, values: int) -> range | None:
    """Rows with values, all of one length, that either follow a header or start with a value."""
    for start, row in enumerate(rows):
        header = rows[max(start - 1, 0)]
        if is_value(row.cells[0]) or (is_words(header) and sum(map(bool, header.cells)) > 1):
            stop = start
            for _, cells in rows[start : start + _JUDGED_ROWS]:
                is_comment = cells[0].startswith("#")
                if len(cells) != len(row.cells) or is_comment or sum(map(is_value, cells)) < values:
                    break
                stop += 1
            if stop - start >= least and (is_value(row.cells[0]) or _fits(header, row)):
                return range(start, stop)
    return None


def _fits(header: Row, row: Row) -> bool:
    return abs(len(header.cells) - len(row.cells)) <= 1


def _find_top(rows: Sequence[Row], options: ReadOptions, separator: str | None, name: str) -> _Top:
    comments = list(takewhile(lambda row: row.cells[0].startswith("#"), rows[:-1]))
    shape = Shape(rows[len(comments) :][:_JUDGED_ROWS])
    while comments and (not shape.valued or _is_row_like(comments[-1], shape)):
        comments.pop()
    rows = rows[len(comments) :]
    shape = Shape(rows[:_JUDGED_ROWS]) if rows[0].cells[0].startswith("#") else shape
    may_have_header = comments and options.header is not False
    if may_have_header and (header := shape.commented_header(comments, separator == WHITESPACE)):
        return _Top(shape, header, rows, comments[-1].line + 1)
    index, has_header = shape.find_top(options.header, name)
    if not has_header:
        return _Top(shape, None, rows[index:], rows[index].line)
    return _Top(shape, rows[index], rows[index + 1 :], rows[index].lines.stop)


def _is_row_like(comment: Row, shape: Shape) -> bool:
    """As one that starts with #1 or #N/A."""
    return bool(re.fullmatch(r"#\S+", comment.cells[0])) and shape.is_data(comment)


def _positions(
    headings: Sequence[str], body: Sequence[Row], is_whole: bool, notes: list[str]
) -> dict[str, int]:
    """The columns on offer: all but those that have neither a name nor a value."""
    names = name_columns((" ".join(cell.split("\n")) for cell in headings), notes)
    return {
        column: i
        for i, column in enumerate(names)
        if headings[i] or not is_whole or any(row.cells[i : i + 1] != [""] for row in body)
    }


def _is_index(headings: Sequence[str], body: Sequence[Row], position: int) -> bool:
    is_full = all(row.cells[position : position + 1] != [""] for row in body[:20])
    return is_full and bool(_is_unnamed(headings[position]))


def _has_row_labels(body: Sequence[Row], width: int) -> bool:
    """Whether the first column holds distinct words or whole numbers."""
    labels = [row.cells[0] for row in body if len(row.cells) == width]
    are_plain = all(is_integer(label) or not is_value(label) for label in labels)
    return are_plain and len(set(labels)) == len(body)


def _is_title(row: Row) -> bool:
    return len(row.cells) > 1 and not any(row.cells[1:]) and is_words(row)


def _starts_table(body: Sequence[Row], index: int) -> bool:
    """Whether a row below a gap is the title of values, and not one heading among others."""
    below = body[index + 1 : index + 3]
    if not _is_title(body[index]) or not any(is_value(x) for row in below for x in row.cells[1:]):
        return False
    if all(row.line > before.lines.stop for before, row in pairwise(body[: index + 2])):
        return False  # the file is double-spaced
    return not _is_title(body[0]) or below[0].cells[0] == body[1].cells[0]


def _next_header(
    body: Sequence[Row], headings: Sequence[str], skipped: Sequence[int]
) -> int | None:
    """A repeat of the header, or names, years or a title below a gap that ends the values."""
    years = [i for i, cell in enumerate(headings) if are_years([cell])]

    def has_years(row: Row) -> bool:
        return (
            len(years) > 1
            and len(row.cells) > years[-1]
            and are_years([row.cells[i] for i in years])
        )

    for index, (before, row) in enumerate(pairwise(body), 1):
        if row.cells == headings and not is_value(headings[0]):
            return row.line
        follows_gap = row.line > before.line + 1 and row.line > before.lines.stop
        if follows_gap and row.line - 1 not in skipped and _starts_table(body, index):
            return row.line
        if years and (follows_gap or _is_title(before) or len(years) > 2) and has_years(row):
            near = body[max(index - 3, 0) : index + 4]
            if sum(map(has_years, near)) == 1:
                return row.line
        if follows_gap or not (before.cells[-1] or any(before.cells[1:])):
            words = {cell for cell in row.cells if not is_missing(cell)}
            if len(words) > 1 and row.cells[0] == headings[0] and is_words(Row(0, row.cells[:1])):
                return row.line
            pairs = zip(body[0].cells, row.cells, strict=False)
            over_values = [cell for first, cell in pairs if is_value(first)]
            if len(words) > 1 and is_words(row) and over_values and words.issuperset(over_values):
                return row.line
    return None
