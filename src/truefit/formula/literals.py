"""Values written in a formula, and what they mean beside a column of each kind."""

import math
from dataclasses import replace
from fractions import Fraction
from typing import Any

import polars as pl

from truefit.formula.calls import arguments, function_of
from truefit.formula.syntax import Node
from truefit.tables.columns.dates import parse_iso
from truefit.tables.columns.numerals import is_plain_number

_TRUTHS = {"true": True, "t": True, "false": False, "f": False}
_MOST_LISTED = 10_000  # values in a range


def literal(node: Node) -> Any:
    """The text, number or truth value that a node spells, or None if it is anything else."""
    node = node.ungrouped()
    if node.form == "unary" and node.value == "-" and node.parts[0].text[0] in "0123456789.":
        value = literal(node.parts[0])
        return None if value is None else -value
    return node.value if node.form == "constant" else None


def elements(node: Node) -> list[Node]:
    """The parts of a list such as c(1, 5), 2:4 or seq(0, 1, 0.25). Anything else is one value."""
    node = node.ungrouped()
    if function_of(node) == "c":
        values = (part.parts[0] if part.form == "keyword" else part for part in node.parts)
        return [each for value in values for each in elements(value)]
    if node.form == "chain" and node.value == (":",):
        return _sequence(node, dict(zip(("from", "to"), node.parts, strict=True)))
    if function_of(node) == "seq":
        return _sequence(node, arguments(node, "from to by? length.out?"))
    return [node]


def exact_number(node: Node) -> Fraction:
    """As it is written, so that 0.1 is a tenth and 1/3 a third."""
    node = node.ungrouped()
    if node.form == "chain" and node.value == ("/",) and (divisor := exact_number(node.parts[1])):
        return exact_number(node.parts[0]) / divisor
    if type(value := literal(node)) not in (int, float) or not math.isfinite(value):
        raise node.error("A number is needed here.")
    return Fraction(repr(value))


def _sequence(node: Node, given: dict[str, Node]) -> list[Node]:
    numbers = {name: exact_number(part) for name, part in given.items()}
    first, span = numbers["from"], numbers["to"] - numbers["from"]
    step = numbers.get("by", Fraction(-1 if span < 0 else 1))
    if "length.out" in numbers:
        if "by" in numbers or numbers["length.out"] < 2:
            raise node.error("'seq' takes either a step, or a length.out of 2 or more.")
        step = span / (math.ceil(numbers["length.out"]) - 1)
    if not step or not 0 <= span / step < _MOST_LISTED:
        raise node.error(f"This range does not reach its end within {_MOST_LISTED:,} values.")
    exact = (first + k * step for k in range(int(span / step) + 1))
    values = (int(x) if x.denominator == 1 and abs(x) < 2**63 else float(x) for x in exact)
    return [replace(node, form="constant", value=x, parts=(), text=str(x)) for x in values]


def is_truth_word(node: Node) -> bool:
    """Whether a bare name is R's T or F, or true or false as a file spells them."""
    return node.form == "name" and node.value in ("T", "F", "true", "false")


def as_truth(node: Node) -> bool:
    word = node.ungrouped().value.strip().lower()
    if word not in _TRUTHS:
        raise node.error(f"A Boolean is compared with TRUE or FALSE, not with {node.text}.")
    return _TRUTHS[word]


def as_number(node: Node) -> float:
    text = literal(node).strip()
    if text.removeprefix("-").isdecimal() and len(text) < 21 and abs(int(text)) < 2**63:
        return int(text)
    if not is_plain_number(text):
        raise node.error(f"{node.text!r} is text, but a number is needed here.")
    return float(text)


def as_date(node: Node) -> pl.Series:
    text = literal(node)
    if not isinstance(text, str) or (date := parse_iso(pl.Series([text]))).has_nulls():
        raise node.error(
            f'{node.text!r} is not a date. Write one in quotes, as in "2024-01-31" '
            'or "2024-01-31 14:30".'
        )
    return date
