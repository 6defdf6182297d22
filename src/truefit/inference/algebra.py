"""A formula's arithmetic as exact sums of products, and which such sums span which."""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction

from truefit.formula.calls import arguments, flag, function_of
from truefit.formula.syntax import Node

_MOST_SYMBOLS = 100_000  # in a product that is multiplied out
_MOST_POWER = 30
_BASES = {"log": math.e, "log2": 2, "log10": 10}


@dataclass(frozen=True, order=True)
class Symbol:
    """Whatever is not a sum or a product."""

    text: str
    node: Node = field(compare=False)  # of which it is a function


Product = tuple[Symbol, ...]  # sorted, and () for 1
Sum = dict[Product, Fraction]
ONE: Sum = {(): Fraction(1)}


def symbol(text: str, node: Node) -> Sum:
    return {(Symbol(text, node),): Fraction(1)}


def add(terms: Iterable[tuple[Fraction | int, Sum]]) -> Sum:
    """The sum of multiples."""
    total = defaultdict[Product, Fraction](Fraction)
    for multiple, each in terms:
        for product, coefficient in each.items():
            total[product] += multiple * coefficient
    return {product: coefficient for product, coefficient in total.items() if coefficient}


def multiply(factors: Iterable[Sum]) -> Sum | None:
    """None if it would be too long to write out."""
    result = ONE
    for factor in factors:
        if _length(result) * len(factor) + _length(factor) * len(result) > _MOST_SYMBOLS:
            return None
        result = add(
            (x, {tuple(sorted(a + b)): y for b, y in factor.items()}) for a, x in result.items()
        )
    return result


def _length(each: Sum) -> int:
    return sum(len(a) + (x.numerator * x.denominator).bit_length() for a, x in each.items())


def arbitrary(text: str) -> Fraction:
    """A number that is the same for the same text, and in no relation to any other."""
    return Fraction(1 + zlib.crc32(text.encode()), 2**32 + 15)


def as_sum(node: Node, *, is_exact: bool) -> Sum:
    """Unless `is_exact`, arbitrary numbers stand for what `center` and `scale` have learnt.
    That keeps what a sum spans, but not its value."""
    node = node.ungrouped()
    return _expanded(node, is_exact) or symbol(node.text, node)


def _expanded(node: Node, is_exact: bool) -> Sum | None:
    def of(part: Node) -> Sum:
        return as_sum(part, is_exact=is_exact)

    function = function_of(node)
    if (value := _number(node)) is not None:
        return {(): value} if value else None
    if function == "I":
        return of(arguments(node, "x")["x"])
    if function in _BASES and len(node.parts) == 1:
        scale = Fraction(1 / math.log(_BASES[function]))
        return add([(scale, _logarithm(arguments(node, "x")["x"]))])
    if function in ("center", "scale") and not is_exact:
        given = arguments(node, "x center? scale?")
        mean = arbitrary(f"mean {given['x'].text}") * flag(given.get("center"), True)
        is_scaled = function == "scale" and flag(given.get("scale"), True)
        scale = arbitrary(f"scale {given['x'].text}") if is_scaled else Fraction(1)
        return add([(scale, of(given["x"])), (-scale * mean, ONE)])
    if parts := _operands(node, "+", "-"):
        return add((sign, of(part)) for sign, part in parts)
    if parts := _operands(node, "*", "/"):
        return multiply(of(part) if sign > 0 else _inverse(of(part), part) for sign, part in parts)
    if (power := _power(node)) in range(1, _MOST_POWER + 1):
        return multiply([of(node.parts[0])] * int(power))
    return None


def _logarithm(node: Node) -> Sum:
    node = node.ungrouped()
    if value := _number(node):
        return add([(Fraction(math.log(value)), ONE)])
    if parts := _operands(node, "*", "/"):
        return add((sign, _logarithm(part)) for sign, part in parts)
    if power := _power(node):
        return add([(power, _logarithm(node.parts[0]))])
    return symbol(f"log({node.text})", node)


def _inverse(value: Sum, node: Node) -> Sum:
    return (
        {(): 1 / value[()]}
        if value.keys() == {()}
        else symbol(f"1/({node.ungrouped().text})", node)
    )


def _number(node: Node) -> Fraction | None:
    """As it is written, so that 0.1 is a tenth."""
    is_number = node.form == "constant" and type(node.value) in (int, float)
    return Fraction(repr(node.value)) if is_number and math.isfinite(node.value) else None


def _power(node: Node) -> Fraction:
    """The number that an expression is raised to, or 0."""
    is_power = node.form == "chain" and node.value == ("^",)
    return (is_power and _number(node.parts[1].ungrouped())) or Fraction(0)


def _operands(node: Node, direct: str, inverse: str) -> list[tuple[int, Node]]:
    """Of a chain of these operators only, each with -1 if it follows the inverse."""
    if node.form not in ("unary", "chain") or not set(node.value) <= {direct, inverse}:
        return []
    operators = [direct] * (node.form == "chain") + [*node.value]
    return [
        (1 if how == direct else -1, part) for how, part in zip(operators, node.parts, strict=True)
    ]


class Span:
    """All the linear combinations of some sums, by Gaussian elimination."""

    def __init__(self, sums: Iterable[Sum]) -> None:
        # By pivot: a sum in which its coefficient is 1, and that sum's multiples of the given ones.
        self._rows: dict[Product, tuple[Sum, dict[int, Fraction]]] = {}
        for position, each in enumerate(sums):
            rest, multiples = self._reduced(each)
            if rest:
                pivot = next(iter(rest))
                own = {position: Fraction(1)} | {k: -x for k, x in multiples.items()}
                scale = 1 / rest[pivot]
                self._rows[pivot] = add([(scale, rest)]), {k: scale * x for k, x in own.items()}

    def multiples(self, target: Sum) -> dict[int, Fraction] | None:
        """Of the given sums, by position, that add up to the target. None if there are none."""
        rest, multiples = self._reduced(target)
        return None if rest else multiples

    def _reduced(self, rest: Sum) -> tuple[Sum, dict[int, Fraction]]:
        multiples = defaultdict[int, Fraction](Fraction)
        for pivot, (row, own) in self._rows.items():
            if multiple := rest.get(pivot):
                rest = add([(1, rest), (-multiple, row)])
                for position, each in own.items():
                    multiples[position] += multiple * each
        return rest, multiples
