"""R's algebra of terms: which variables are crossed, in what order, and how each is coded."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from truefit.formula.series.calls import over_range
from truefit.formula.syntax import Node

MAX_TERMS = 20_000
MAX_STEPS = 2_000_000  # bounds the time spent on terms that repeat or are removed again

Term = tuple[int, ...]  # positions among the variables, ascending
_Terms = dict[frozenset[int], None]  # an ordered set


class Expansion(NamedTuple):
    variables: list[Node]  # by first appearance, which orders the parts of every interaction
    terms: list[Term]
    offsets: list[Node]
    intercept: bool
    notes: list[str]

    @property
    def text(self) -> str:
        """The terms written out, as the right side of a formula."""
        terms = [":".join(self.variables[v].text for v in term) for term in self.terms]
        written = ["0"] * (not self.intercept) + terms + [call.text for call in self.offsets]
        return " + ".join(written) or "1"


class Part(NamedTuple):
    """A variable within a term."""

    variable: int
    contrasts: bool  # whether it is a category whose first level gets no column


def expand(left: Node, right: Node, dot: Sequence[str]) -> Expansion:
    """The terms of a formula whose `.` stands for the columns `dot`."""
    algebra = _Algebra(dot)
    response = algebra.variable(left.ungrouped())
    terms = algebra.terms(right, adding=True)
    if response.keys() <= terms.keys():
        algebra.notes.append(f"The response {left.text!r} is left out of the right side.")
    ordered = sorted((tuple(sorted(term)) for term in terms if term not in response), key=len)
    offsets = list(algebra.offsets.values())
    return Expansion(algebra.variables, ordered, offsets, algebra.intercept, algebra.notes)


def code(
    terms: Sequence[Term], categories: Collection[int], intercept: bool
) -> list[tuple[Part, ...]]:
    """R's rule: a category takes contrasts if an earlier term holds all the rest of its term.

    Without an intercept, the first category that would take contrasts keeps all its levels.
    """
    holders: defaultdict[int, set[int]] = defaultdict(set)
    coded, has_constant = [], intercept
    for position, term in enumerate(terms):
        parts = []
        for variable in term:
            contrasts = variable in categories
            if contrasts and len(term) > 1:
                contrasts = bool(set.intersection(*(holders[v] for v in term if v != variable)))
            if contrasts and not has_constant:
                contrasts, has_constant = False, True
            parts.append(Part(variable, contrasts))
        coded.append(tuple(parts))
        for variable in term:
            holders[variable].add(position)
    return coded


class _Algebra:
    def __init__(self, dot: Sequence[str]) -> None:
        self.variables: list[Node] = []
        self.offsets: dict[str, Node] = {}
        self.intercept = True
        self.notes: list[str] = []
        self._dot = dot
        self._positions: dict[str, int] = {}
        self._steps = 0

    def variable(self, node: Node) -> _Terms:
        position = self._positions.setdefault(node.text, len(self.variables))
        if position == len(self.variables):
            self.variables.append(node)
        return {frozenset([position]): None}

    def terms(self, node: Node, adding: bool | None) -> _Terms:
        """`adding` is False under a minus sign, and None inside an interaction."""
        if node.form == "group":
            return self.terms(node.parts[0], adding)
        if node.form == "dot":
            columns = {
                term: None for name in self._dot for term in self.variable(node.column(name))
            }
            self._spend(node, len(columns), columns)
            return columns
        if node.form == "constant":
            self._set_intercept(node, adding)
            return {}
        if node.form == "call" and node.value == "offset":
            if not adding:
                raise node.error("An offset can only be added to the other terms.")
            self.offsets |= {each.text: each for each in over_range(node)}
            return {}
        if node.form in ("name", "call"):
            return {term: None for each in over_range(node) for term in self.variable(each)}
        operator = node.value[0]
        if operator in ("+", "-"):
            signs = (operator,) if node.form == "unary" else ("+", *node.value)
            return self._sum(zip(signs, node.parts, strict=True), adding)
        if operator == "^":
            return self._power(node)
        if operator == "|":
            raise node.error(
                "Random effects such as (1 | g) are not supported. For fixed ones, write "
                "'y ~ x | g' or add factor(g). A logical 'or' goes inside I(...)."
            )
        if not set(node.value) <= {"*", "/", ":", "%in%"}:
            raise node.error("To use this as a variable, put it inside I(...).")
        return self._product(node)

    def _set_intercept(self, node: Node, adding: bool | None) -> None:
        if isinstance(node.value, str):
            raise node.error("A column's name goes in backticks, not in quotes.")
        if adding is None or node.value not in (0, 1):
            raise node.error(
                "The only numbers among terms are an added or subtracted 0 or 1. "
                "Arithmetic goes inside I(...)."
            )
        self.intercept = adding == (node.value == 1)

    def _sum(self, signed: Iterable[tuple[str, Node]], adding: bool | None) -> _Terms:
        total: _Terms = {}
        for sign, part in signed:
            if sign == "+":
                terms = self.terms(part, adding)
                total |= terms
            else:
                terms = self.terms(part, None if adding is None else not adding)
                # `. - name` is the natural way to drop a column, even one that `.` leaves out.
                if terms and not self._dot and total.keys().isdisjoint(terms):
                    self.notes.append(
                        f"Subtracting {part.text!r} removes no term. Arithmetic goes inside I(...)."
                    )
                for term in terms:
                    total.pop(term, None)
            self._spend(part, len(terms), total)
        return total

    def _product(self, node: Node) -> _Terms:
        left = self.terms(node.parts[0], None)
        for operator, part in zip(node.value, node.parts[1:], strict=True):
            right = self.terms(part, None)
            if operator == ":":
                left = self._pairs(node, left, right)
            elif operator == "*":
                left = left | right | self._pairs(node, left, right)
            elif operator == "/":
                left = left | self._pairs(node, _joined(left), right)
            else:
                left = self._pairs(node, left, _joined(right))
            self._spend(node, len(left), left)
        return left

    def _power(self, node: Node) -> _Terms:
        base, exponent = node.parts[0], node.parts[1].ungrouped()
        terms = crossed = self.terms(base, None)
        # R would read x^2 as plain x, which is never what was meant.
        if len(terms) == 1 and base.ungrouped().form != "dot":
            raise node.error(f"'^' crosses terms. For a power, write {f'I({node.text})'!r}.")
        if type(exponent.value) is not int or exponent.value < 1:
            raise exponent.error("Terms can only be raised to a whole number, 1 or more.")
        for _ in range(min(exponent.value, len(terms)) - 1):
            crossed = self._pairs(node, terms, crossed)
        return crossed

    def _pairs(self, node: Node, left: _Terms, right: _Terms) -> _Terms:
        pairs: _Terms = {}
        for first in left:
            joined = [first | second for second in right]
            pairs |= dict.fromkeys(joined)
            self._spend(node, sum(map(len, joined)), pairs)
        return pairs

    def _spend(self, node: Node, steps: int, terms: _Terms) -> None:
        self._steps += steps
        if len(terms) > MAX_TERMS:
            raise node.error(f"The formula expands to more than {MAX_TERMS:,} terms.")
        if self._steps > MAX_STEPS:
            raise node.error(f"The formula takes more than {MAX_STEPS:,} steps to expand.")


def _joined(terms: _Terms) -> _Terms:
    return {frozenset[int]().union(*terms): None}
