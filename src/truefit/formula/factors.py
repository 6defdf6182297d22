"""Which factors a design absorbs: those after `|`, and categories with very many levels."""

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple, TypeVar

from truefit.formula.calls import function_of
from truefit.formula.expressions import Compiler
from truefit.formula.parts import Effect
from truefit.formula.terms import Part
from truefit.formula.variables import Category, as_category
from truefit.moments import MAX_COLUMNS

Value = TypeVar("Value")

_MOST_DEMEANED = 50  # dummies of one category, each of which has an effect at every absorbed level


class AbsorbedFactor(NamedTuple):
    name: str
    categories: tuple[Category, ...]  # which it crosses
    variable: int | None = None  # if it was written as a term, and not after `|`

    @property
    def column(self) -> str | None:
        """The column whose labels are its levels, if there is one."""
        return self.categories[0].column if len(self.categories) == 1 else None

    def labels(self, by_variable: Mapping[int, Value]) -> Value:
        """For one that was written as a term: its own among the categories' levels or codes."""
        assert self.variable is not None
        return by_variable[self.variable]


def compile_effect(effect: Effect, compiler: Compiler) -> AbsorbedFactor:
    for node in effect.variables:
        if function_of(node) == "offset":
            raise node.error("An offset goes among the main terms, before the first '|'.")
    name = "^".join(x.value if x.form == "name" else x.text for x in effect.variables)
    return AbsorbedFactor(
        name, tuple(as_category(compiler.resolved(node), compiler) for node in effect.variables)
    )


def standing_alone(terms: Sequence[Sequence[Part]], categories: Container[int]) -> set[int]:
    """The categories that are terms, and in no interaction."""
    crossed = {part.variable for term in terms if len(term) > 1 for part in term}
    return {term[0].variable for term in terms if term[0].variable in categories} - crossed


def worth_absorbing(
    terms: Sequence[Sequence[Part]], widths: Sequence[int], levels: Mapping[int, Sequence[str]]
) -> tuple[int, ...]:
    """The categories whose absorption would let the direct solver take the rest of a design that
    is too wide for it. There are none if that cannot be done."""
    variables = standing_alone(terms, levels)
    alone = {
        x[0]: width for x, width in zip(terms, widths, strict=True) if x[0].variable in variables
    }
    # One with no baseline stands for the constant, which the others' effects would reproduce.
    chosen = [part for part, width in alone.items() if width > _MOST_DEMEANED or not part.contrasts]
    if not sum(widths) - sum(map(alone.__getitem__, chosen)) <= MAX_COLUMNS < sum(widths):
        return ()
    has_constant_elsewhere = any(
        all(part.variable in levels and not part.contrasts for part in term)
        for term in terms
        if term[0] not in chosen
    )
    return () if has_constant_elsewhere else tuple(part.variable for part in chosen)
