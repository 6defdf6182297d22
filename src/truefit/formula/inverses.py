"""Undoing a left side such as log(y), to put predictions and limits on the response's own scale.

A quantile passes through a monotone function, so a prediction becomes a median and an interval
keeps its coverage. A value that the left side cannot take goes to the nearest end of its range.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.polynomial import Polynomial

from truefit.base.errors import FormulaError
from truefit.base.rows import numbered
from truefit.formula.calls import arguments, function_of
from truefit.formula.cases import Cases, Reading
from truefit.formula.compiled import CompiledFormula
from truefit.formula.expressions import Compiler
from truefit.formula.series.calls import SHIFTS, unshifted
from truefit.formula.syntax import Node

# On a matrix whose first column holds predictions, and whose others hold their limits.
Step = Callable[[np.ndarray], np.ndarray]
Ratio = tuple[Polynomial, Polynomial]

_ANY, _POSITIVE, _ANGLES = (-math.inf, math.inf), (0, math.inf), (-math.pi / 2, math.pi / 2)
# For each function, its inverse and its range.
_INVERSES: dict[str, tuple[Step, tuple[float, float]]] = {
    "I": (np.positive, _ANY),
    "as.numeric": (np.positive, _ANY),
    "log": (np.exp, _ANY),
    "log2": (np.exp2, _ANY),
    "log10": (partial(np.power, 10.0), _ANY),
    "log1p": (np.expm1, _ANY),
    "exp": (np.log, _POSITIVE),
    "exp2": (np.log2, _POSITIVE),
    "expm1": (np.log1p, (-1, math.inf)),
    "sqrt": (np.square, _POSITIVE),
    "asin": (np.sin, _ANGLES),
    "acos": (np.cos, (0, math.pi)),
    "atan": (np.tan, _ANGLES),
    "sinh": (np.arcsinh, _ANY),
    "tanh": (np.arctanh, (-1, 1)),
    "asinh": (np.sinh, _ANY),
    "acosh": (np.cosh, _POSITIVE),
    "atanh": (np.tanh, _ANY),
}
_ONE, _ITSELF = Polynomial([1.0]), Polynomial([0.0, 1.0])


@dataclass(frozen=True)
class Inverse:
    response: str  # the column whose scale it leads to
    steps: tuple[Step, ...]  # none, if the left side is that column

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Predictions alone, or a row for each with its lower and upper limits after it."""
        table = values[:, None] if values.ndim == 1 else values
        with np.errstate(all="ignore"):
            for step in self.steps:
                table = step(table)
        if values.ndim == 1:
            return table[:, 0]
        return np.column_stack([table[:, 0], np.sort(table[:, 1:])])


def inverse_of_left_side(compiled: CompiledFormula, reading: Reading) -> Inverse:
    undoing, node, steps = _Undoing(compiled, reading), compiled.left.ungrouped(), []
    while unshifted(node).form != "name":
        inner, outer_steps = undoing.outermost(node)
        node = inner.ungrouped()
        steps += outer_steps
    return Inverse(node.value if node.form == "name" else node.text, tuple(steps))


class _Undoing:
    def __init__(self, compiled: CompiledFormula, reading: Reading) -> None:
        self._compiled, self._reading = compiled, reading

    def outermost(self, node: Node) -> tuple[Node, list[Step]]:
        """What the node is a function of, and the steps that undo that function."""
        function = function_of(node)
        if function == "log" and len(node.parts) == 2:
            given = arguments(node, "x base")
            return given["x"], [partial(np.power, self._required(given["base"], node))]
        if function in _INVERSES:
            return arguments(node, "x")["x"], [partial(_within, *_INVERSES[function])]
        if function == "cbrt":
            return arguments(node, "x")["x"], [partial(_signed_power, 3.0)]
        if function in ("center", "scale"):
            return arguments(node, "x center? scale?")["x"], self._unscaling(node)
        if function == "power":
            given = arguments(node, "x y")
            return self._power(node, given["x"], given["y"])
        if node.form == "chain" and node.value == ("^",):
            return self._power(node, *node.parts)
        if _is_rational(node):
            return self._linear_fraction(node)
        raise self._refusal(node)

    def _power(self, node: Node, base: Node, exponent: Node) -> tuple[Node, list[Step]]:
        if (constant := self._constant(base)) is not None and 0 < constant != 1:
            logarithm = partial(_within, np.log, _POSITIVE)
            return exponent, [logarithm, partial(np.multiply, 1 / math.log(constant))]
        if (power := self._required(exponent, node)) % 2 == 0:
            raise self._refusal(node)
        if power % 2 != 1:  # so the base was not negative
            return base, [partial(_within, partial(_signed_power, 1 / power), _POSITIVE)]
        reciprocal: list[Step] = [partial(_unfraction, 0.0, 1.0, 1.0, 0.0)] * (power < 0)
        return base, [*reciprocal, partial(_signed_power, 1 / abs(power))]

    def _unscaling(self, node: Node) -> list[Step]:
        if node.text not in self._compiled.transforms:  # its settings leave x as it is
            return []
        transform, zero = self._compiled.transforms[node.text].transform, np.zeros(1)
        state = self._reading.states[node.text]
        slope, (level,) = transform.derivative(zero, state), transform.apply(zero, state)
        return [partial(_unfraction, slope, level, 0.0, 1.0)]

    def _linear_fraction(self, node: Node) -> tuple[Node, list[Step]]:
        """Arithmetic that comes to (a·y + b) / (c·y + d), as y/1000, 1/y and y/(1 - y) do."""
        inner: dict[str, Node] = {}
        above, below = (each.trim().coef for each in self._ratio(node, inner))
        if len(inner) > 1:
            raise self._refusal(node, "has more than one unknown in it")
        (b, a, *higher), (d, c, *others) = (np.r_[each, 0.0] for each in (above, below))
        if any(higher) or any(others) or a * d == b * c:
            raise self._refusal(node)
        return inner.popitem()[1], [partial(_unfraction, a, b, c, d)]

    def _ratio(self, node: Node, inner: dict[str, Node]) -> Ratio:
        """As a ratio of polynomials in the parts that are not arithmetic, which go in `inner`."""
        node = node.ungrouped()
        if (constant := self._constant(node)) is not None:
            return _ONE * constant, _ONE
        if not _is_rational(node):
            inner[node.text] = node
            return _ITSELF, _ONE
        operators = ["+"] * (node.form == "chain") + [*node.value]
        above, below = _ONE * 0, _ONE
        for operator, part in zip(operators, node.parts, strict=True):
            top, bottom = self._ratio(part, inner)[:: -1 if operator == "/" else 1]
            if operator in ("+", "-"):
                top = top if operator == "+" else -top
                above, below = above * bottom + top * below, below * bottom
            else:
                above, below = above * top, below * bottom
        return above, below

    def _constant(self, node: Node) -> float | None:
        if any(function_of(part) in SHIFTS for part in node.walk()):
            return None
        expression = Compiler(self._compiled.kinds).operand(node)
        one_row = Cases(self._reading, {}, 1, numbered)
        return float(expression.evaluate(one_row).item()) if expression.is_constant else None

    def _required(self, part: Node, node: Node) -> float:
        if (constant := self._constant(part)) is None:
            raise self._refusal(node, "has more than one unknown in it")
        return constant

    def _refusal(self, node: Node, reason: str = "has no inverse") -> FormulaError:
        left = self._compiled.left.text
        subject = "it" if node.text == left else repr(node.text)
        return node.error(f"The left side {left!r} cannot be undone, since {subject} {reason}.")


def _is_rational(node: Node) -> bool:
    return node.form in ("unary", "chain") and set(node.value) <= set("+-*/")


def _within(function: Step, bounds: tuple[float, float], values: np.ndarray) -> np.ndarray:
    return function(np.clip(values, *bounds))


def _signed_power(exponent: float, values: np.ndarray) -> np.ndarray:
    return np.copysign(np.abs(values) ** exponent, values)


def _unfraction(a: float, b: float, c: float, d: float, values: np.ndarray) -> np.ndarray:
    """The y for which (a·y + b) / (c·y + d) has these values."""
    if not c:
        return (d * values - b) / a
    below = a - c * values
    found = np.where(np.isinf(values), -d / c, (d * values - b) / below)
    # A limit that lies past the pole, as seen from its prediction, is no limit at all.
    is_past = np.sign(below) * np.sign(below[:, :1]) < 0
    return np.where(is_past, np.copysign(np.inf, (d * a / c - b) * below[:, :1]), found)
