"""How large a design may grow, checked before anything of that size is made."""

from collections.abc import Sequence

from truefit.base.errors import FormulaError
from truefit.formula.layout import Layout
from truefit.formula.naming import plain_naming
from truefit.moments import MAX_COLUMNS

MAX_DESIGN_COLUMNS = 5_000_000
# A level's column costs only the rows that have it, but every row pays for each entry.
MAX_ROW_ENTRIES = 20_000
MAX_TEXT_LEVELS = 1_000_000  # of text that is named as a term, without factor()
MAX_DOT_LEVELS = MAX_COLUMNS  # of text that only `.` stands for


def refuse_too_wide(layout: Layout) -> None:
    _refuse_over(MAX_ROW_ENTRIES, "values in each row", layout.compiled.entries, layout)
    _refuse_over(MAX_DESIGN_COLUMNS, "columns", layout.widths, layout)


def _refuse_over(limit: int, unit: str, by_term: Sequence[int], layout: Layout) -> None:
    if sum(by_term) > limit:
        most = max(by_term)
        naming = plain_naming(layout.compiled, layout.levels)
        name = naming.of_term(layout.terms[by_term.index(most)])
        name = name if len(name) <= 60 else f"{name[:60]}..."
        cause = f" The term {name!r} makes {most:,} or more." if most > 1 else ""
        raise FormulaError(f"The formula makes more than the limit of {limit:,} {unit}.{cause}")
