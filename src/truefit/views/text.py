"""Numbers, names and tables as text."""

import math
import sys
from collections.abc import Sequence
from html import escape

Cells = Sequence[Sequence[str]]


class Summary(str):
    """The printed table of a fit or a comparison. It is a `str`, which a notebook shows as HTML.

    Attributes:
        html: The same as a fragment of HTML, with every name escaped.

    Examples:
        >>> summary = truefit.lm("price ~ area", "examples/houses.csv").summary()
        >>> summary.splitlines()[0]
        'Least squares: price ~ area'
    """

    html = ""

    def __str__(self) -> str:
        """With escapes for any letters of a name that `print` could not encode."""
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        return self.encode(encoding, "backslashreplace").decode(encoding)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return self.html


def printable(text: str) -> str:
    """With control characters spelt out, so that a name cannot steer a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def number(value: float, digits: int = 6) -> str:
    return "NaN" if math.isnan(value) else f"{value + 0.0:.{digits}g}"


def p_value(p: float) -> str:
    return "<1e-300" if p < 1e-300 else number(p, 3)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def text_table(rows: Cells) -> str:
    """The first column to the left and the others to the right."""
    from rich.cells import cell_len  # which a plain fit never needs

    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for first, *others in rows:
        cells = [
            " " * (width - cell_len(cell)) + cell
            for cell, width in zip(others, widths[1:], strict=True)
        ]
        lines.append("  ".join([first + " " * (widths[0] - cell_len(first)), *cells]).rstrip())
    return "\n".join(lines)


def html_table(rows: Cells) -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        first, *others = (html_text(cell) for cell in cells)
        rest = "".join(f'<{tag} style="text-align:right">{cell}</{tag}>' for cell in others)
        return f'<tr><th style="text-align:left">{first}</th>{rest}</tr>'

    body = "".join(line(row, "td") for row in rows[1:])
    return f"<table><thead>{line(rows[0], 'th')}</thead><tbody>{body}</tbody></table>"


def html_text(text: str) -> str:
    # A notebook would read what lies between two dollar signs in one element as TeX.
    return escape(printable(text)).replace("$", "<span>$</span>")


def compose(title: Sequence[str], table: Cells, paragraphs: Sequence[Sequence[str]]) -> Summary:
    """A heading, a table, and groups of lines below it."""
    groups = [group for group in paragraphs if group]
    texts = ["\n".join(map(printable, group)) for group in (title, *groups)]
    summary = Summary("\n\n".join([texts[0], text_table(table), *texts[1:]]))
    head, *rest = (f"<p>{'<br>'.join(map(html_text, group))}</p>" for group in (title, *groups))
    summary.html = f"<div>{head}{html_table(table)}{''.join(rest)}</div>"
    return summary
