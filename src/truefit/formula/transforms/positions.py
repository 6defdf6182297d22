"""Knots and breaks as a formula writes them: numbers, dates, or quantiles of their variable."""

import math
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import polars as pl

from truefit.base.errors import DataError
from truefit.formula import dates
from truefit.formula.arithmetic import FUNCTIONS
from truefit.formula.calls import arguments, function_of
from truefit.formula.literals import as_date, elements, exact_number, literal
from truefit.formula.syntax import Node
from truefit.formula.transforms.quantiles import QuantileLearner, Quantiles

MAX_POSITIONS = 1000

_INFINITIES = {"Inf": math.inf, "inf": math.inf, "np.inf": math.inf}
_SUMMARIES = {"min": ["0"], "median": ["1/2"], "max": ["1"], "range": ["0", "1"]}


class Position(NamedTuple):
    text: str
    number: float | None = None
    date: pl.Series | None = None
    probability: Fraction | None = None

    def written(self, date_unit: str) -> float:
        """Its value, which must not be a quantile."""
        if self.number is not None:
            return self.number
        assert self.date is not None
        return dates.count(self.date, date_unit).item()


class PositionLearner(QuantileLearner):
    def __init__(
        self,
        positions: Iterable[Position],
        date_unit: str,
        within: tuple[float, float] | None = None,
    ) -> None:
        super().__init__((x.probability for x in positions if x.probability is not None), within)
        self.date_unit = date_unit

    def value(self, position: Position, quantiles: Quantiles) -> Fraction | float:
        if position.probability is None:
            return position.written(self.date_unit)
        return quantiles.at(position.probability)

    def require_values(self, call: Node) -> None:
        if self.is_empty:
            where = " between its boundary knots" * bool(self.within)
            raise DataError(f"{call.text!r} has no values{where} among the rows used.")


def given_settings(settings: Mapping[str, Node]) -> dict[str, Node]:
    """Without those that are given as nothing."""
    return {name: node for name, node in settings.items() if node.text not in ("NULL", "None")}


def read_positions(node: Node, x: Node) -> list[Position]:
    """Of a list such as c(-Inf, 30, median(x)), whose quantiles must be those of `x`."""
    positions = [each for element in elements(node) for each in _positions(element, x)]
    if len(positions) > MAX_POSITIONS:
        raise node.error(f"This lists more than the limit of {MAX_POSITIONS:,} values.")
    return positions


def whole_number(node: Node, name: str, least: int, most: int = MAX_POSITIONS) -> int:
    value = literal(node)
    if type(value) not in (int, float) or not least <= value <= most or value % 1:
        raise node.error(f"{name} must be a whole number, {least} to {most:,}.")
    return int(value)


def _positions(node: Node, x: Node) -> Iterator[Position]:
    function = function_of(node)
    if function == "quantile" or function in _SUMMARIES:
        given = arguments(node, "x probs? na.rm? names?" if function == "quantile" else "x na.rm?")
        if given["x"].text != x.text:
            raise given["x"].error(f"Only the quantiles of {x.text!r} itself can be used here.")
        shares = map(Fraction, _SUMMARIES.get(function, ["0", "1/4", "1/2", "3/4", "1"]))
        for share in _probabilities(given["probs"]) if "probs" in given else shares:
            yield Position(node.text, probability=share)
    elif function == "as.Date":
        for part in elements(arguments(node, "x")["x"]):
            yield Position(part.text, date=as_date(part))
    elif isinstance(literal(node), str):
        yield Position(node.text, date=as_date(node))
    else:
        yield from (Position(node.text, number) for number in _numbers(node))


def _numbers(node: Node) -> list[float]:
    sign, name = (-1, node.text[1:]) if node.text[0] == "-" else (1, node.text)
    if name in _INFINITIES:
        return [sign * _INFINITIES[name]]
    if (function := function_of(node)) in FUNCTIONS and FUNCTIONS[function][1] in ("x", "x base?"):
        operands = [each for part in elements(arguments(node, "x")["x"]) for each in _numbers(part)]
        with np.errstate(all="ignore"):
            found = FUNCTIONS[function][0](np.array(operands))
        if np.isnan(found).any():
            raise node.error(f"{node.text!r} has no value.")
        return found.tolist()
    number = exact_number(node)
    return [int(number) if type(literal(node)) is int else float(number)]


def _probabilities(node: Node) -> list[Fraction]:
    node, divisor = node.ungrouped(), Fraction(1)
    if node.form == "chain" and node.value == ("/",):  # as in 0:3/3
        node, divisor = node.parts[0], exact_number(node.parts[1])
    numbers = [exact_number(part) for part in elements(node)]
    if not divisor or not all(0 <= number / divisor <= 1 for number in numbers):
        raise node.error("Probabilities lie between 0 and 1.")
    # The nearest simple ratio, since a third may have been rounded on its way here.
    return [(number / divisor).limit_denominator(10**9) for number in numbers]
