"""What a design's terms and columns are called."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from truefit.formula.compiled import CompiledFormula, display_name
from truefit.formula.terms import Part
from truefit.formula.variables import Numeric

_TERM_MARKS = re.compile(r"[:(\[]")


class Naming(NamedTuple):
    compiled: CompiledFormula
    levels: Mapping[int, Sequence[Any]]
    stems: Mapping[int, str]  # by variable

    def of_term(self, term: Sequence[Part]) -> str:
        return ":".join(self.stems[part.variable] for part in term)

    def of_columns(self, term: Sequence[Part]) -> list[str]:
        cells, *others = [self._of_variable(v)[contrasts:] for v, contrasts in term]
        for other in others:
            cells = [f"{cell}:{name}" for name in other for cell in cells]
        return cells

    def _of_variable(self, position: int) -> list[str]:
        stem, variable = self.stems[position], self.compiled.variables[position]
        if isinstance(variable, Numeric):
            return [stem + suffix for suffix in variable.suffixes]
        return [f"{stem}[{level}]" for level in self.levels[position]]


def plain_naming(compiled: CompiledFormula, levels: Mapping[int, Sequence[Any]]) -> Naming:
    """With no backticks, which serves for messages."""
    return Naming(
        compiled, levels, {v: display_name(x.node) for v, x in compiled.variables.items()}
    )


def distinct_naming(compiled: CompiledFormula, levels: Mapping[int, Sequence[Any]]) -> Naming:
    """Columns lose their backticks, unless they would then pass for something else."""
    naming = plain_naming(compiled, levels)
    stems = naming.stems
    clashing = {v for v, stem in stems.items() if stem == "Intercept" and compiled.intercept}
    unquoted = {v for v, x in compiled.variables.items() if stems[v] != x.node.text}
    if suspects := {v for v in unquoted if _TERM_MARKS.search(stems[v])}:
        labels = [{naming.of_term(term), *naming.of_columns(term)} for term in compiled.terms]
        uses = Counter(chain.from_iterable(labels))
        for term, own in zip(compiled.terms, labels, strict=True):
            if any(uses[label] > 1 for label in own):
                clashing |= suspects.intersection(part.variable for part in term)
    return naming._replace(stems={**stems, **{v: f"`{stems[v]}`" for v in clashing}})
