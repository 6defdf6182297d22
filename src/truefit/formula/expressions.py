"""Arithmetic on columns: checked once against the columns' kinds, then run on each block."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from truefit.base.errors import listed
from truefit.formula import choices
from truefit.formula.arithmetic import (
    ARITHMETIC,
    COMPARISONS,
    FUNCTIONS,
    negate,
)
from truefit.formula.calls import arguments, function_of, nearest, unknown_function
from truefit.formula.cases import Cases, Condition
from truefit.formula.comparisons import comparison, membership
from truefit.formula.evaluation import (
    Expression,
    Needs,
    Partial,
    applied,
    combined,
    constant,
    date_constant,
    finite,
    require_number,
)
from truefit.formula.series.calls import SHIFTS, Shift, resolved
from truefit.formula.syntax import Node, quoted
from truefit.formula.transforms import TRANSFORMS
from truefit.formula.transforms.protocol import Transform
from truefit.tables.columns.values import as_series
from truefit.tables.table import Kind

_CONSTANTS = dict.fromkeys(("pi", "np.pi", "numpy.pi", "math.pi"), math.pi)
_WHOLE_TERMS = ("factor", "relevel", "offset")


class TransformCall(NamedTuple):
    transform: Transform[Any, Any]
    operand: Partial


def unknown_column(name: str, columns: Mapping[str, Kind]) -> str:
    match = nearest(name, columns)
    if match is None:
        return f"There is no column {name!r}. The columns are {listed(list(columns))}."
    return f"There is no column {name!r}. Did you mean {match!r}?"


def check_name(node: Node, kinds: Mapping[str, Kind]) -> None:
    if node.value not in kinds:
        match = nearest(node.value, kinds)
        hint = "" if match is None or quoted(match) == match else " It needs backticks."
        raise node.error(unknown_column(node.value, kinds) + hint)


class Compiler:
    """Turns nodes into expressions, and records the columns and transforms that they need."""

    def __init__(self, kinds: Mapping[str, Kind]) -> None:
        self.kinds = kinds
        self.columns: dict[str, bool] = {}  # whether each is read as numbers, not only as labels
        self.transforms: dict[str, TransformCall] = {}  # those that learn, by their text
        self.needs = Needs()
        self.shifts: dict[str, Shift] = {}  # by the names of the columns that they make

    def resolved(self, node: Node) -> Node:
        """With shifted columns in place of lag, lead and diff."""
        shifts: dict[str, Shift] = {}
        node = resolved(node, self.kinds, shifts)
        if shifts:
            self.shifts |= shifts
            own = {name: self.kinds.get(x.column, "number") for name, x in shifts.items()}
            self.kinds = {**self.kinds, **own}
        return node

    def label_column(self, node: Node) -> Kind:
        check_name(node, self.kinds)
        if self.kinds[node.value] == "other":
            raise node.error(
                f"The column {node.value!r} holds no numbers, text, Booleans or times."
            )
        self.columns.setdefault(node.value, False)
        self.needs.include(Needs({node.value}, {node.value}))
        return self.kinds[node.value]

    def varying(self, node: Node, *, numeric: bool = True) -> Expression:
        node = self.resolved(node)
        expression = self._number(node) if numeric else self._compile(node)
        if expression.is_constant:
            raise node.error(f"{node.text!r} uses no column.")
        return expression

    def operand(self, node: Node) -> Expression:
        """A part of an expression, which may be a constant or text."""
        return self._compile(node)

    def transformed(self, call: Node) -> tuple[Expression, tuple[str, ...]]:
        """A transform's call, and its suffixes. With any, it evaluates to a list of columns."""
        make = TRANSFORMS[function_of(call) or ""]
        settings = arguments(call, make.signature)
        x, needs = operand = self._partial(self.varying, settings["x"])
        self.needs.include(needs)
        transform = make(call, settings)
        transform.check_operand(x.kind)
        if transform.learns:
            self.transforms[call.text] = TransformCall(transform, operand)

        def is_defined(cases: Cases) -> np.ndarray:
            return transform.is_defined(x.evaluate(cases), cases.reading.states.get(call.text))

        if transform.is_partial:
            self._require(call, is_defined, call)

        def evaluate(cases: Cases) -> Any:
            values = x.evaluate(cases)
            made = transform.apply(values, cases.reading.states.get(call.text))
            return made if transform.kind == "text" else finite(made, call, cases, [values])

        stage = x.stage + transform.learns
        return Expression(transform.kind, evaluate, stage=stage), transform.suffixes

    def whole(self, expression: Expression) -> Partial:
        """The only expression that this compiler has made, with what it needs."""
        return Partial(expression, self.needs)

    def _partial(self, compile: Callable[[Node], Expression], node: Node) -> Partial:
        """An operand, whose needs are kept apart from those of the expression around it."""
        outer, self.needs = self.needs, Needs()
        operand, self.needs = self.whole(compile(node)), outer
        outer.columns |= operand.needs.columns
        return operand

    def _require(self, node: Node, test: choices.RowTest, evaluated: Node) -> None:
        """Drop the rows where the node has no value, by a test that evaluates all or part of it."""
        learnt = self.transforms.keys() & {part.text for part in evaluated.walk()}
        self.needs.conditions.append(Condition(node.text, frozenset(learnt), test))

    def _number(self, node: Node) -> Expression:
        return require_number(node, self._compile(node))

    def _compile(self, node: Node) -> Expression:
        node = node.ungrouped()
        if node.form == "constant":
            return constant(node, node.value)
        if node.form == "name":
            return self._column(node)
        if node.form == "call":
            return self._call(node)
        if node.form == "chain":
            return comparison(self, node) if node.value[0] in COMPARISONS else self._chain(node)
        if node.form == "dot":
            raise node.error("'.' stands for terms, so it cannot be used here.")
        operand = self._number(node.parts[0])
        if node.value == "!":
            return applied(node, "boolean", np.logical_not, operand)
        sign = negate if node.value == "-" else FUNCTIONS["as.numeric"][0]
        return applied(node, "number", sign, operand)

    def _column(self, node: Node) -> Expression:
        name = node.value
        if name in _CONSTANTS and name not in self.kinds:
            return constant(node, _CONSTANTS[name])
        kind = self.label_column(node)
        if kind == "text":
            return Expression(kind, lambda cases: _as_text(as_series(cases.columns[name])))
        self.columns[name] = True
        return Expression(kind, lambda cases: cases.numbers(name))

    def _call(self, call: Node) -> Expression:
        function = function_of(call) or ""
        if function == "I":
            x = self._compile(arguments(call, "x")["x"])
            if x.kind != "text" or x.is_constant:
                return x
            return x._replace(evaluate=lambda cases: x.evaluate(cases).cast(pl.String))
        if function == "as.Date":
            return date_constant(arguments(call, "x")["x"])
        if function == "is.na":
            return choices.is_missing(self._partial(self._presence, arguments(call, "x")["x"]))
        if function == "ifelse":
            return self._if_else(call)
        if function in TRANSFORMS:
            expression, suffixes = self.transformed(call)
            if not suffixes:
                return expression
        if function in TRANSFORMS or function in _WHOLE_TERMS:
            raise call.error(f"{call.value!r} makes a term, so it cannot be used here.")
        if function not in FUNCTIONS:
            known = [*FUNCTIONS, *_WHOLE_TERMS, *TRANSFORMS, *SHIFTS]
            raise unknown_function(call, [*known, "as.Date", "I", "is.na", "ifelse"])
        operation, signature = FUNCTIONS[function]
        given = arguments(call, signature)
        order = signature.replace("?", "").split()
        operands = [self._number(given[name]) for name in order if name in given]
        return applied(call, "number", operation, *operands)

    def _presence(self, node: Node) -> Expression:
        """For `is.na`, which has no use for a column's values."""
        if node.form == "name":
            return Expression(self.label_column(node), lambda cases: cases.columns[node.value])
        return self.varying(node, numeric=False)

    def _if_else(self, call: Node) -> Expression:
        given = arguments(call, "test yes no")
        test = self._partial(self.varying, given["test"])
        self.needs.include(test.needs)
        yes, no = (self._partial(self._compile, given[name]) for name in ("yes", "no"))
        expression, is_known = choices.if_else(call, test, yes, no)
        if any(needs.required or needs.conditions for _, needs in (yes, no)):
            self._require(call, is_known, given["test"])
        return expression

    def _logic(self, node: Node) -> Expression:
        operands = [self._partial(self._number, part) for part in node.parts]
        expression, is_known = choices.logic(node.value[0], operands)
        self._require(node, is_known, node)
        return expression

    def _chain(self, node: Node) -> Expression:
        if node.value[0] in ("&", "|"):
            return self._logic(node)
        if node.value[-1] == "%in%":
            return choices.false_if_missing(self._partial(partial(membership, self), node))
        for operator in node.value:
            if operator not in ARITHMETIC:
                raise node.error(f"{operator!r} joins terms, so it cannot be used here.")
        operands = [self._number(part) for part in node.parts]
        operations = [ARITHMETIC[operator] for operator in node.value]

        def evaluate(cases: Cases) -> np.ndarray:
            total = operands[0].evaluate(cases)
            for operation, operand in zip(operations, operands[1:], strict=True):
                total = operation(total, operand.evaluate(cases))
            return finite(total, node, cases, ())

        return combined("number", evaluate, operands)


def _as_text(values: pl.Series) -> pl.Series:
    return values if isinstance(values.dtype, pl.Categorical | pl.Enum) else values.cast(pl.String)
