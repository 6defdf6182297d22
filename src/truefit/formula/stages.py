"""The terms of each stage of a formula with instruments.

The data is learnt and summed once, under a design with the terms of both stages. Each stage's own
design is then compiled from the same text, and so numbers its variables alike.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial, reduce
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from truefit.formula.arithmetic import as_float
from truefit.formula.calls import arguments, function_of
from truefit.formula.cases import Cases
from truefit.formula.evaluation import Expression
from truefit.formula.levels import LevelEncoder
from truefit.formula.parts import Parts
from truefit.formula.syntax import Node
from truefit.formula.terms import Expansion, Part, Term, code, expand
from truefit.formula.variables import Category, Variable
from truefit.model.instruments import InstrumentedColumn, Stage
from truefit.tables.columns.notation import PLAIN, Notations

_APART = ("lag", "lead", "is.na")  # whose values may be exogenous though the column's own are not


class StageTerms(NamedTuple):
    """The terms of both stages, and which stage is wanted."""

    stage: Stage
    parts: Parts
    both: Expansion  # whose terms are the three lists below, in their order
    exogenous: list[Term]
    instrumented: list[Term]
    instruments: list[Term]

    @classmethod
    def of(cls, parts: Parts, main: Expansion, stage: Stage | None) -> "StageTerms | None":
        """None without instruments. A caller that asks for no stage is not ready for any."""
        if not (sides := parts.instrumenting):
            return None
        if stage is None:
            raise sides.instrumented.error("Only lm can fit a formula with instruments.")
        variables = list(main.variables)
        instrumented, instruments = (_further_terms(parts.left, x, variables) for x in sides)
        for term in instrumented:
            _refuse_exogenous_use(term, main.terms, instruments, variables, sides.instruments)
        # An exogenous term is its own instrument, whether or not it is listed as one.
        instruments = [term for term in instruments if term not in main.terms]
        if not instruments:
            raise sides.instruments.error(
                "The model is under-identified: it needs an instrument that is not among its "
                "other terms."
            )
        both = main._replace(variables=variables, terms=main.terms + instrumented + instruments)
        return cls(stage, parts, both, main.terms, instrumented, instruments)

    @property
    def expansion(self) -> Expansion:
        if self.stage == "both":
            return self.both
        if self.stage in ("second", "equation"):
            return self.both._replace(terms=self.exogenous + self.instrumented)
        return self.both._replace(terms=self.exogenous + self.instruments, offsets=[])

    def is_exogenous(self, variable: int) -> bool:
        return any(variable in term for term in self.exogenous)

    def coded(self, categories: Collection[int], intercept: bool) -> list[tuple[Part, ...]]:
        """The wanted terms, each as its own stage codes it."""
        first = code(self.exogenous + self.instruments, categories, intercept)
        second = code(self.exogenous + self.instrumented, categories, intercept)
        if self.stage == "both":
            return second + first[len(self.exogenous) :]
        return first if isinstance(self.stage, InstrumentedColumn) else second

    def observe(
        self, variable_of: Callable[[Node], Variable], response: Expression, notations: Notations
    ) -> tuple[Node, Expression]:
        """The stage's left side and response. It takes every stage's variables to be observed, so
        that all stages drop the same rows."""
        if self.stage == "equation":
            return self.parts.left, response
        nodes, used = self.both.variables, {v for term in self.both.terms for v in term}
        variables = {v: variable_of(nodes[v]) for v in sorted(used)}
        if not isinstance(self.stage, InstrumentedColumn):
            return self.parts.left, response
        for call in self.both.offsets:
            variable_of(arguments(call, "x")["x"])
        left, picks = self.parts.left.column(self.stage.name), self.stage.picks
        if not all(v in variables and _has(variables[v], pick) for v, pick in picks):
            raise left.error(f"There is no instrumented column {self.stage.name!r}.")
        factors = [(variables[v], pick) for v, pick in picks]
        if len(factors) == 1 and (node := factors[0][0].node).text == self.stage.name:
            left = node
        return left, Expression("number", partial(_product, factors, notations))

    def text(self, left: Node, main: str) -> str:
        """The stage's formula, given the text of the main terms."""
        if not isinstance(self.stage, InstrumentedColumn):
            return self.parts.text_with(main)
        return self.parts._replace(left=left, instrumenting=None).text_with(self.expansion.text)


def _has(variable: Variable, pick: str | int) -> bool:
    if isinstance(variable, Category):
        return isinstance(pick, str)
    return pick in range(len(variable.suffixes))


def _product(
    factors: Sequence[tuple[Variable, Any]], notations: Notations, cases: Cases
) -> np.ndarray:
    def column(variable: Variable, pick: Any) -> np.ndarray:
        if not isinstance(variable, Category):
            return variable.evaluate(cases)[pick]
        is_verbatim = notations.get(variable.column or "", PLAIN).is_verbatim
        encoder = LevelEncoder(variable.kind, [pick], is_verbatim=is_verbatim)
        return encoder.codes(variable.labels(cases)) == 0

    return reduce(lambda a, b: as_float(a) * b, starmap(column, factors))


def _further_terms(left: Node, side: Node, variables: list[Node]) -> list[Term]:
    """Those of one side of the second `~`. Its new variables are added to the list."""
    own = expand(left, side, ())
    if not own.intercept:
        raise side.error("To leave out the intercept, put 0 among the main terms, before '|'.")
    for node in _outside_calls(side):
        if node.text == left.ungrouped().text:
            raise node.error("The response can be neither instrumented nor an instrument.")
    if not own.terms:
        raise side.error("A term is needed here, as in 'y ~ x | price ~ tax'.")
    known = [node.text for node in variables]
    variables += [node for node in own.variables if node.text not in known]
    position = {node.text: v for v, node in enumerate(variables)}
    return [tuple(sorted(position[own.variables[v].text] for v in term)) for term in own.terms]


def _outside_calls(node: Node) -> Iterator[Node]:
    yield node
    if node.form != "call":
        for part in node.parts:
            yield from _outside_calls(part)


def _refuse_exogenous_use(
    term: Term, main: Sequence[Term], instruments: Sequence[Term], nodes: list[Node], side: Node
) -> None:
    def text(each: Term) -> str:
        return ":".join(nodes[v].text for v in each)

    def columns(each: Term) -> set[str]:
        return {name for v in each for name in _columns(nodes[v])}

    if term in instruments:
        raise side.error(f"{text(term)!r} cannot instrument itself.")
    if term in main:
        raise nodes[term[0]].error(
            f"{text(term)!r} is instrumented, so it cannot be among the main terms too. Name it "
            "only after '|'."
        )
    for other in main:
        if columns(term) <= columns(other):
            raise nodes[other[-1]].error(
                f"{text(other)!r} depends on the instrumented {text(term)!r}, so it needs an "
                "instrument too. Move it after '|', as in 'y ~ x | p + p:x ~ z + z:x'."
            )


def _columns(node: Node) -> set[str]:
    """Those that a variable is made from. A column in another period counts as another column."""
    if node.form == "name" or function_of(node) in _APART:
        return {node.text}
    earlier = {node.text} if function_of(node) == "diff" else set()
    return earlier.union(*map(_columns, node.parts))
