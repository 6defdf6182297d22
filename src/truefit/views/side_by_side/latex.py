"""A table of several models as LaTeX, which needs only the package booktabs."""

import re
import unicodedata

from truefit.views.side_by_side.formats import wrapped_notes
from truefit.views.side_by_side.grid import Grid
from truefit.views.text import printable

_COMMANDS = {
    **{mark: f"\\{mark}" for mark in "#$%&_{}"},
    # After a line's end these would be read as its options.
    **{mark: f"{{{mark}}}" for mark in "[]*"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\symbol{34}}",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "≠": r"$\neq$",
    "−": "$-$",
    "∞": r"$\infty$",
}
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"  # those that are not written as Latin letters


def as_latex(grid: Grid) -> str:
    """A `tabular`, for a `table` that has the caption."""
    count, plain = len(grid.headings), grid.written(str, str.__add__)
    width = sum(
        max(map(len, x)) + 3 for x in zip(*(x for rows in plain for x in rows), strict=True)
    )
    sections = [
        "\n".join(" & ".join(row) + r" \\" for row in rows) for rows in grid.written(_text, _figure)
    ]
    notes = [
        rf"\multicolumn{{{count + 1}}}{{l}}{{\footnotesize {_text(line)}}} \\"
        for line in wrapped_notes(grid, width)
    ]
    lines = [
        r"% Needs \usepackage{booktabs}",
        rf"\begin{{tabular}}{{l{'c' * count}}}",
        r"\toprule",
        "\n\\midrule\n".join(sections),
        r"\bottomrule",
        *notes,
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _text(text: str) -> str:
    letters = unicodedata.normalize("NFC", printable(text))  # pdfTeX takes no combining accents
    return re.sub("-(?=-)", "-{}", "".join(map(_letter, letters)))


def _letter(letter: str) -> str:
    if letter not in _GREEK:
        return _COMMANDS.get(letter, letter)
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return f"$\\{name.capitalize() if letter.isupper() else name.lower()}$"


def _figure(shown: str, stars: str) -> str:
    powered = re.sub(r"e([-+]\d+)", lambda found: rf"$\times 10^{{{int(found[1])}}}$", shown)
    return re.sub("^-", "$-$", powered) + f"$^{{{stars}}}$" * bool(stars)
