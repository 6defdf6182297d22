"""A table of several models as plain text, HTML, Markdown and CSV. Names stay text in each."""

import csv
import io
import re
import textwrap
from collections.abc import Sequence
from html import escape
from itertools import islice

from truefit.views.side_by_side.grid import Cell, Figure, Grid
from truefit.views.text import html_text, printable, text_table

_Halves = tuple[str, str | None]  # of a figure about its point, or text and None

_LEAST_NOTE_WIDTH = 60
# A bracket is harmless unless a link's address follows, as is an underscore within a word.
_MARKUP = re.compile(r"[\\`*|~$^#!{}]|(?<=\])[(\[:]|(?<![^\W_])_|_(?![^\W_])")


def as_text(grid: Grid) -> str:
    sections = grid.written(lambda text: (text, None), _at_the_point)
    columns = zip(*(row for rows in sections for row in rows), strict=True)
    table = text_table(list(zip(*map(_aligned, columns), strict=True))).split("\n")
    lines, rule = iter(table), "-" * max(map(len, table))
    ruled = [line for rows in sections for line in [*islice(lines, len(rows)), rule]]
    return "\n".join(ruled + wrapped_notes(grid, len(rule)))


def _at_the_point(shown: str, stars: str) -> _Halves:
    rest = shown.lstrip("(-0123456789")
    return shown.removesuffix(rest), rest + stars


def _aligned(column: Sequence[_Halves]) -> list[str]:
    """Once set to the right, the figures have their points in line."""
    width = max(len(rest or "") for _, rest in column)
    return [text if rest is None else text + rest.ljust(width) for text, rest in column]


def wrapped_notes(grid: Grid, width: int) -> list[str]:
    width = max(width, _LEAST_NOTE_WIDTH)
    return [line for note in grid.notes for line in textwrap.wrap(printable(note), width)]


def as_html(grid: Grid) -> str:
    def line(cells: list[str], tag: str) -> str:
        rest = "".join(f'<{tag} style="text-align:center">{cell}</{tag}>' for cell in cells[1:])
        return f'<tr><th style="text-align:left">{cells[0]}</th>{rest}</tr>'

    def figure(shown: str, stars: str) -> str:
        return shown + f"<sup>{stars}</sup>" * bool(stars)

    head, *sections = grid.written(html_text, figure)
    rule = 'style="border-bottom:1px solid"'
    parts = [f"<thead {rule}>{''.join(line(row, 'th') for row in head)}</thead>"]
    parts += [f"<tbody {rule}>{''.join(line(x, 'td') for x in rows)}</tbody>" for rows in sections]
    table = f'<table style="border-collapse:collapse" cellpadding="4">{"".join(parts)}</table>'
    return f"<div>{table}<p>{'<br>'.join(map(html_text, grid.notes))}</p></div>"


def as_page(grid: Grid) -> str:
    return f'<!DOCTYPE html>\n<meta charset="utf-8">\n<title>Models</title>\n{as_html(grid)}\n'


def as_markdown(grid: Grid) -> str:
    sections = grid.written(_markdown, lambda shown, stars: shown + _markdown(stars))
    head, *rows = (row for rows in sections for row in rows)
    lines = [
        f"| {' | '.join(row)} |" for row in (head, [":--", *[":-:"] * len(grid.headings)], *rows)
    ]
    if grid.notes:  # after a word, since a heading such as "1." would otherwise start a list
        lines += ["", f"Notes: {' '.join(map(_markdown, grid.notes))}"]
    return "\n".join(lines) + "\n"


def _markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", escape(printable(text), quote=False))


def as_csv(grid: Grid) -> str:
    """With bare numbers and all their digits, since a spreadsheet reads (0.5) as negative."""
    from truefit.views.spreadsheets import as_text_cell  # which loads Polars

    def written(cell: Cell) -> str | float:
        return as_text_cell(printable(cell)) if isinstance(cell, str) else cell.value

    lines: list[list[Cell]] = [["name", "statistic", *grid.headings]]
    for row in (row for rows in grid.sections for row in rows):
        lines.append([row.label, row.statistic, *row.cells])
        if any(stars := [x.stars if isinstance(x, Figure) else "" for x in row.cells]):
            lines.append([row.label, "stars", *stars])
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(map(written, line) for line in lines)
    return out.getvalue()
