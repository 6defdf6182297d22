"""Which of a formula's terms keep their columns when several are collinear.

In the formula's own order, a number that is constant within a category's levels would take the
place of one level. Its slope would then be a mere contrast between levels, under the wrong name.
"""

from truefit.formula.layout import Layout
from truefit.moments.precedence import Term


def precedence(layout: Layout) -> list[Term]:
    """The terms with fewest numbers first, and of those the finest categories. An interaction
    still follows the terms that it contains."""
    variables = [frozenset(part.variable for part in term) for term in layout.terms]

    def rank(position: int) -> tuple[int, int]:
        sizes = [len(layout.levels[v]) for v in variables[position] if v in layout.levels]
        return len(variables[position]) - len(sizes), -max(sizes, default=0)

    if not layout.dummies:
        return []
    ranked = sorted(range(len(variables)), key=rank)
    order: dict[int, None] = {}
    for position in ranked:
        if len(variables[position]) > 1:
            order |= {each: None for each in ranked if variables[each] < variables[position]}
        order[position] = None
    return [_term(layout, position) for position in order]


def _term(layout: Layout, position: int) -> Term:
    columns = range(layout.starts[position], layout.starts[position + 1])
    categories = [part for part in layout.terms[position] if part.variable in layout.levels]
    if not categories:
        return Term(columns, len(columns))
    # A category with no baseline also stands for the constant, which a finer one need not span.
    return Term(columns, 0 if all(part.contrasts for part in categories) else 1)
