"""The derivatives of a formula's variables in a column, by the chain rule."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from truefit.base.errors import DataError
from truefit.formula.arithmetic import ARITHMETIC, FUNCTIONS, as_float
from truefit.formula.averages.sums import Groups, Numbers, added
from truefit.formula.averages.variables import Variables, names_in
from truefit.formula.calls import arguments, function_of
from truefit.formula.cases import Cases
from truefit.formula.effects import Codes
from truefit.formula.layout import Layout
from truefit.formula.syntax import Node
from truefit.formula.transforms import TRANSFORMS
from truefit.formula.variables import Numeric

OfCases = Callable[[Cases], Any]
Rule = Callable[..., Any]  # from an operand's differential and all the operands, to the result's


def _power_by_base(d: Any, x: Any, y: Any) -> Any:
    # A negative power of a huge number would underflow before d brought it back.
    return y * x ** (y - 1) * d if np.all(y >= 1) else y * x**y * (d / x)


def _where_larger(d: Any, x: Any, y: Any) -> Any:
    return d * (1 + np.sign(x - y)) / 2


# A rule for each operand, or None where the result is flat between jumps. At a corner, a rule gives
# the mean of both sides.
RULES: dict[str, Sequence[Rule | None]] = {
    "+": (lambda d, x, y: d, lambda d, x, y: d),
    "-": (lambda d, x, y: d, lambda d, x, y: -d),
    "*": (lambda d, x, y: d * y, lambda d, x, y: d * x),
    "/": (lambda d, x, y: d / y, lambda d, x, y: -(d / y) * (x / y)),
    **dict.fromkeys(
        ("^", "power"), (_power_by_base, lambda d, x, y: d * x**y * np.log(x + (x == 0)))
    ),
    "%%": (lambda d, x, y: d, lambda d, x, y: -d * (x // y)),
    **dict.fromkeys(("%/%", "sign", "floor", "ceil", "trunc", "round"), (None, None)),
    "pmax": (_where_larger, lambda d, x, y: _where_larger(d, y, x)),
    "pmin": (lambda d, x, y: _where_larger(d, y, x), _where_larger),
    "log": (
        lambda d, x, base=math.e: d / np.log(base) / x,
        lambda d, x, base: -(d / base) * np.log(x) / np.log(base) ** 2,
    ),
    "log2": (lambda d, x: d / x / math.log(2),),
    "log10": (lambda d, x: d / x / math.log(10),),
    "log1p": (lambda d, x: d / (1 + x),),
    **dict.fromkeys(("exp", "expm1"), (lambda d, x: d * np.exp(x),)),
    "exp2": (lambda d, x: d * np.exp2(x) * math.log(2),),
    "sqrt": (lambda d, x: d / (2 * np.sqrt(x)),),
    "cbrt": (lambda d, x: d / (3 * np.cbrt(x) ** 2),),
    "square": (lambda d, x: 2 * d * x,),
    "abs": (lambda d, x: d * np.sign(x),),
    "sin": (lambda d, x: d * np.cos(x),),
    "cos": (lambda d, x: -d * np.sin(x),),
    "tan": (lambda d, x: d / np.cos(x) ** 2,),
    "asin": (lambda d, x: d / np.sqrt((1 - x) * (1 + x)),),
    "acos": (lambda d, x: -d / np.sqrt((1 - x) * (1 + x)),),
    "atan": (lambda d, x: d / (1 + x * x),),
    "sinh": (lambda d, x: d * np.cosh(x),),
    "cosh": (lambda d, x: d * np.sinh(x),),
    "tanh": (lambda d, x: d / np.cosh(x) ** 2,),
    "asinh": (lambda d, x: d / np.hypot(x, 1),),
    "acosh": (lambda d, x: d / np.sqrt(x - 1) / np.sqrt(x + 1),),
    "atanh": (lambda d, x: d / ((1 - x) * (1 + x)),),
    "as.numeric": (lambda d, x: d,),
}


class _Operand(NamedTuple):
    value: OfCases
    differential: OfCases | None  # None if it is zero


class Differentials:
    """Derivatives in some columns that move together, times a `step` that keeps them in range."""

    def __init__(
        self, layout: Layout, variables: Variables, columns: Sequence[str], step: float
    ) -> None:
        self._layout, self._columns, self._step = layout, columns, step
        self._compiler = variables.compiler
        self._numeric = {
            v: x for v, x in layout.compiled.variables.items() if isinstance(x, Numeric)
        }
        self._of_variables = {
            v: found for v in self._numeric if (found := self._checked(variables.nodes[v]))
        }
        self._of_offsets = [found for node in variables.offsets if (found := self._checked(node))]
        self.terms = [  # the positions of those that vary
            position
            for position, term in enumerate(layout.terms)
            if any(v in self._of_variables for v, _ in term)
        ]

    @property
    def are_zero(self) -> bool:
        return not (self.terms or self._of_offsets)

    def term_sums(self, position: int, cases: Cases, codes: Codes, groups: Groups) -> Any:
        """Of the differentials of one term's columns, by the product rule."""
        layout, term = self._layout, self._layout.terms[position]
        own = [v for v, _ in term if v in self._numeric]
        total = np.zeros((2, groups.size, layout.widths[position]))
        for varied in self._of_variables.keys() & own:
            numbers: Numbers = {
                v: self._of_variables[v](cases) if v == varied else self._numeric[v].evaluate(cases)
                for v in own
            }
            total = added(total, groups.term_sums(layout, term, numbers, codes))
        return total

    def offset(self, cases: Cases) -> Any:
        return sum((differential(cases)[0] for differential in self._of_offsets), 0.0)

    def _checked(self, node: Node) -> Callable[[Cases], list[Any]] | None:
        if not (differential := self._of(node)):
            return None

        def checked(cases: Cases) -> list[Any]:
            made = differential(cases)
            columns = made if isinstance(made, list) else [made]
            for column in columns:
                if not (is_finite := np.isfinite(column)).all():
                    raise DataError(
                        f"{node.text!r} has no finite derivative in {self._columns[0]!r} in "
                        f"{cases.locate(int(is_finite.argmin()))}."
                    )
            return columns

        return checked

    def _of(self, node: Node) -> OfCases | None:
        node = node.ungrouped()
        if names_in(node).isdisjoint(self._columns):
            return None
        if node.form == "name":
            return lambda _: self._step
        if node.form == "call":
            return self._of_call(node, function_of(node) or "")
        if node.value[0] not in ARITHMETIC:  # a truth value
            return None
        if node.form == "chain":
            return self._of_chain(node)
        inner = self._of(node.parts[0])
        return inner if node.value == "+" or not inner else lambda cases: -inner(cases)

    def _operand(self, node: Node) -> _Operand:
        return _Operand(self._compiler.operand(node).evaluate, self._of(node))

    def _of_chain(self, node: Node) -> OfCases | None:
        left, *others = map(self._operand, node.parts)
        for operator, right in zip(node.value, others, strict=True):
            left = _applied(ARITHMETIC[operator], RULES[operator], [left, right])
        return left.differential

    def _of_call(self, call: Node, function: str) -> OfCases | None:
        if function in ("I", "offset"):
            return self._of(arguments(call, "x")["x"])
        if function in TRANSFORMS:
            return self._of_transform(call, function)
        if function == "ifelse":
            return self._of_choice(call)
        if function == "is.na":
            return None
        if function not in RULES:
            raise call.error(f"{call.text!r} has no derivative in {self._columns[0]!r}.")
        operation, signature = FUNCTIONS[function]
        given, order = arguments(call, signature), signature.replace("?", "").split()
        operands = [self._operand(given[name]) for name in order if name in given]
        return _applied(operation, RULES[function], operands).differential

    def _of_transform(self, call: Node, function: str) -> OfCases | None:
        make = TRANSFORMS[function]
        settings = arguments(call, make.signature)
        value, inner = self._operand(settings["x"])
        if not inner or make.kind == "text":
            return None
        transform = make(call, settings)

        def differential(cases: Cases) -> Any:
            outer = transform.derivative(value(cases), cases.reading.states.get(call.text))
            d = inner(cases)
            return [d * each for each in outer] if transform.suffixes else d * outer

        return differential

    def _of_choice(self, call: Node) -> OfCases | None:
        given = arguments(call, "test yes no")
        test = self._compiler.operand(given["test"]).evaluate
        branches = {True: self._of(given["yes"]), False: self._of(given["no"])}
        columns = names_in(call) & self._compiler.kinds.keys()
        if not any(branches.values()):
            return None

        def differential(cases: Cases) -> np.ndarray:
            out, holds = np.zeros(cases.count), np.broadcast_to(test(cases), cases.count) != 0
            for outcome, branch in branches.items():
                # A branch may be undefined on the other's rows.
                if branch and (chosen := holds == outcome).any():
                    out[chosen] = branch(cases.where(chosen, columns))
            return out

        return differential


def _applied(
    operation: Callable[..., Any], rules: Sequence[Rule | None], operands: Sequence[_Operand]
) -> _Operand:
    varied = [(rule, d) for rule, (_, d) in zip(rules, operands, strict=False) if rule and d]

    def value(cases: Cases) -> Any:
        return operation(*(operand.value(cases) for operand in operands))

    def differential(cases: Cases) -> Any:
        values = [as_float(operand.value(cases)) for operand in operands]
        first, *others = [rule(d(cases), *values) for rule, d in varied]
        return sum(others, first)

    return _Operand(value, differential if varied else None)
