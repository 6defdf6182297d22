"""Arithmetic on columns: checked once against the columns' kinds, then run on each block."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from truefit.base.errors import DataError, listed
from truefit.formula import choices, dates, literals
from truefit.formula.arithmetic import (
    ARITHMETIC,
    COMPARISONS,
    FUNCTIONS,
    as_stored,
    is_narrow,
    negate,
)
from truefit.formula.calls import arguments, function_of, nearest, unknown_function
from truefit.formula.cases import Cases, Condition
from truefit.formula.evaluation import Expression, Needs, Partial, combined
from truefit.formula.levels import LevelEncoder
from truefit.formula.series.calls import SHIFTS, Shift, resolved
from truefit.formula.spelling import are_same_text, is_among, spell_constant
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
        """A part of an expression that has been checked whole."""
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
            return made if transform.kind == "text" else _finite(made, call, cases, [values])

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
        return _numeric(node, self._compile(node))

    def _compile(self, node: Node) -> Expression:
        node = node.ungrouped()
        if node.form == "constant":
            return _constant(node, node.value)
        if node.form == "name":
            return self._column(node)
        if node.form == "call":
            return self._call(node)
        if node.form == "chain":
            return self._comparison(node) if node.value[0] in COMPARISONS else self._chain(node)
        if node.form == "dot":
            raise node.error("'.' stands for terms, so it cannot be used here.")
        operand = self._number(node.parts[0])
        if node.value == "!":
            return _applied(node, "boolean", np.logical_not, operand)
        sign = negate if node.value == "-" else FUNCTIONS["as.numeric"][0]
        return _applied(node, "number", sign, operand)

    def _column(self, node: Node) -> Expression:
        name = node.value
        if name in _CONSTANTS and name not in self.kinds:
            return _constant(node, _CONSTANTS[name])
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
            return _date(arguments(call, "x")["x"])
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
        return _applied(call, "number", operation, *operands)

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

    def _membership(self, node: Node) -> Expression:
        """`x %in% c(...)`, in which each value is read as it would be beside `x ==`."""
        *others, listing = node.parts
        subject = others[0] if len(others) == 1 else node.beginning()
        x, members = self.varying(subject, numeric=False), literals.elements(listing)
        values = [self._beside(member, x) for member in members]
        for member, value in zip(members, values, strict=True):
            if not value.is_constant:
                raise member.error('After %in% come written values, as in c("a", "b") or 1:5.')
        if x.kind == "text":
            return _applied(node, "boolean", _text_test(members), x)
        numbers = list(map(_numeric, members, values))

        def evaluate(cases: Cases) -> np.ndarray:
            own, wanted = x.evaluate(cases), np.array([each.evaluate(cases) for each in numbers])
            return np.isin(own, wanted.astype(own.dtype) if is_narrow(own.dtype) else wanted)

        return combined("boolean", evaluate, [x])

    def _chain(self, node: Node) -> Expression:
        if node.value[0] in ("&", "|"):
            return self._logic(node)
        if node.value[-1] == "%in%":
            return choices.false_if_missing(self._partial(self._membership, node))
        for operator in node.value:
            if operator not in ARITHMETIC:
                raise node.error(f"{operator!r} joins terms, so it cannot be used here.")
        operands = [self._number(part) for part in node.parts]
        operations = [ARITHMETIC[operator] for operator in node.value]

        def evaluate(cases: Cases) -> np.ndarray:
            total = operands[0].evaluate(cases)
            for operation, operand in zip(operations, operands[1:], strict=True):
                total = operation(total, operand.evaluate(cases))
            return _finite(total, node, cases, ())

        return combined("number", evaluate, operands)

    def _comparison(self, node: Node) -> Expression:
        (operator,), (left, right) = node.value, node.parts
        compare = COMPARISONS[operator]
        if self._is_truth_word(left) or not any(part.form == "name" for part in left.walk()):
            second = self._compile(right)
            first = self._beside(left, second)
        else:
            first = self._compile(left)
            second = self._beside(right, first)
        if operator in ("==", "!=") and "text" in (first.kind, second.kind):
            if first.kind == second.kind:
                return _applied(
                    node, "boolean", lambda a, b: compare(are_same_text(a, b), True), first, second
                )
            text, value = (first, right) if first.kind == "text" else (second, left)
            if not text.is_constant and (level := literals.literal(value)) is not None:
                has_level = _level_test(level)
                return _applied(node, "boolean", lambda a: compare(has_level(a), True), text)
        return _compared(node, compare, _numeric(left, first), _numeric(right, second))

    def _is_truth_word(self, node: Node) -> bool:
        return literals.is_truth_word(node) and node.value not in self.kinds

    def _beside(self, node: Node, other: Expression) -> Expression:
        """One side of a comparison. A written value is read as the kind that it is beside."""
        is_text = isinstance(literals.literal(node), str)
        if other.kind == "boolean" and (is_text or self._is_truth_word(node)):
            return _constant(node, literals.as_truth(node))
        if other.kind == "number" and is_text:
            return _constant(node, literals.as_number(node))
        expression = self._compile(node)
        if other.kind == "duration" and expression.is_constant:
            raise node.error(
                "A number has no unit, so it cannot be compared with a duration. To compare in "
                "the unit that the summary states, put the duration in as.numeric(...)."
            )
        # Without its quotes, 2024-01-31 would be a subtraction.
        if other.kind == "date" and expression.is_constant and expression.kind != "date":
            return _date(node)
        return expression


def _numeric(node: Node, expression: Expression) -> Expression:
    if expression.kind == "text":
        raise node.error(f"{node.text!r} is text, but a number is needed here.")
    return expression


def _as_text(values: pl.Series) -> pl.Series:
    return values if isinstance(values.dtype, pl.Categorical | pl.Enum) else values.cast(pl.String)


def _constant(node: Node, value: Any) -> Expression:
    if isinstance(value, str):
        return Expression("text", lambda _: value, is_constant=True)
    if not math.isfinite(value):
        raise node.error("This number is too large.")
    kind: Kind = "boolean" if isinstance(value, bool) else "number"
    return Expression(kind, lambda _: np.asarray(value), is_constant=True)


def _date(node: Node) -> Expression:
    date = literals.as_date(node)

    def evaluate(cases: Cases) -> np.ndarray:
        return dates.count(date, cases.reading.date_unit).reshape(())

    return Expression("date", evaluate, is_constant=True)


def _level_test(value: float) -> Callable[[pl.Series], np.ndarray]:
    """Finds the text that spells a number or a truth value, in any of the ways that levels do."""
    kind: Kind = "boolean" if isinstance(value, bool) else "number"
    level = spell_constant(value, kind)
    return lambda text: LevelEncoder(kind, [level]).codes(text) == 0


def _text_test(members: list[Node]) -> Callable[[pl.Series], np.ndarray]:
    """Finds the text that is any of the written values."""
    values = list(map(literals.literal, members))
    if None in values:
        raise members[values.index(None)].error("Text is compared with quoted text or a number.")
    tests = [_level_test(value) for value in values if not isinstance(value, str)]
    tests.append(partial(is_among, wanted=[value for value in values if isinstance(value, str)]))
    return lambda text: np.logical_or.reduce([test(text) for test in tests])


def _applied(
    node: Node, kind: Kind, operation: Callable[..., Any], *operands: Expression
) -> Expression:
    def evaluate(cases: Cases) -> Any:
        values = [operand.evaluate(cases) for operand in operands]
        return _finite(operation(*values), node, cases, values)

    return combined(kind, evaluate, operands)


def _compared(
    node: Node, compare: Callable[..., Any], first: Expression, second: Expression
) -> Expression:
    names = {part.value for part in node.walk() if part.form == "name"}

    def evaluate(cases: Cases) -> np.ndarray:
        left, right = first.evaluate(cases), second.evaluate(cases)
        columns = [x for name in names if isinstance(x := cases.columns.get(name), np.ndarray)]
        if columns and is_narrow(dtype := np.result_type(*columns)):
            left = as_stored(left, right, dtype) if first.is_constant else left
            right = as_stored(right, left, dtype) if second.is_constant else right
        return compare(left, right)

    return combined("boolean", evaluate, [first, second])


def _finite(result: Any, node: Node, cases: Cases, operands: Any) -> Any:
    """Checked at every step, since a later one could hide the fault: exp(log(0)) is finite."""
    for column in result if isinstance(result, list) else [result]:
        if column.dtype.kind == "f" and not np.isfinite(column).all():
            if not column.ndim:
                raise node.error(f"{node.text!r} has no finite value.")
            row = int(np.isfinite(column).argmin())
            given = [f"{operand[row]:g}" for operand in operands if operand.ndim]
            cause = f", where it is given {' and '.join(given)}" if given else ""
            raise DataError(f"{node.text!r} has no finite value in {cases.locate(row)}{cause}.")
    return result
