"""Compiled expressions, and the rows in which each has a value."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from truefit.base.errors import DataError
from truefit.formula import dates, literals, missing
from truefit.formula.cases import Cases, Condition
from truefit.formula.syntax import Node
from truefit.tables.table import Kind


class Expression(NamedTuple):
    kind: Kind
    evaluate: Callable[[Cases], Any]  # an array; for text, a Series or one string
    is_constant: bool = False
    stage: int = 0  # passes over the data before it can be evaluated


def combined(
    kind: Kind, evaluate: Callable[..., Any], operands: Sequence[Expression]
) -> Expression:
    is_constant = all(operand.is_constant for operand in operands)
    return Expression(kind, evaluate, is_constant, max(operand.stage for operand in operands))


def require_number(node: Node, expression: Expression) -> Expression:
    if expression.kind == "text":
        raise node.error(f"{node.text!r} is text, but a number is needed here.")
    return expression


def constant(node: Node, value: Any) -> Expression:
    if isinstance(value, str):
        return Expression("text", lambda _: value, is_constant=True)
    if not math.isfinite(value):
        raise node.error("This number is too large.")
    kind: Kind = "boolean" if isinstance(value, bool) else "number"
    return Expression(kind, lambda _: np.asarray(value), is_constant=True)


def date_constant(node: Node) -> Expression:
    date = literals.as_date(node)

    def evaluate(cases: Cases) -> np.ndarray:
        return dates.count(date, cases.reading.date_unit).reshape(())

    return Expression("date", evaluate, is_constant=True)


def applied(
    node: Node, kind: Kind, operation: Callable[..., Any], *operands: Expression
) -> Expression:
    def evaluate(cases: Cases) -> Any:
        values = [operand.evaluate(cases) for operand in operands]
        return finite(operation(*values), node, cases, values)

    return combined(kind, evaluate, operands)


def finite(result: Any, node: Node, cases: Cases, operands: Any) -> Any:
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


@dataclass
class Needs:
    """What expressions ask of a row. They are only ever evaluated on rows that have it."""

    columns: set[str] = field(default_factory=set)  # all that they read
    required: set[str] = field(default_factory=set)  # those without which they have no value
    conditions: list[Condition] = field(default_factory=list)  # each after those inside it

    def include(self, other: "Needs") -> None:
        self.columns |= other.columns
        self.required |= other.required
        self.conditions += other.conditions


class Partial(NamedTuple):
    """An expression that may be given rows in which it has no value."""

    expression: Expression
    needs: Needs

    def known(self, cases: Cases) -> np.ndarray:
        """A mask of the rows in which it has one."""
        doubtful = {
            name: cases.columns[name] for name in self.needs.required & cases.reading.optional
        }
        is_known = missing.find_gaps(doubtful, cases.count).complete
        for condition in self.needs.conditions:
            is_known[is_known.copy()] = condition.holds(self.rows(cases, is_known))
        return is_known

    def rows(self, cases: Cases, mask: np.ndarray) -> Cases:
        return cases.where(mask, self.needs.columns)

    def on(self, cases: Cases, mask: np.ndarray) -> Any:
        """Its values in some of those rows."""
        with np.errstate(all="ignore"):
            return self.expression.evaluate(self.rows(cases, mask))

    def truth(self, cases: Cases) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the rows in which it is true, and of those in which it is false."""
        is_known = self.known(cases)
        is_true = np.zeros(cases.count, bool)
        is_true[is_known] = self.on(cases, is_known)
        return is_true, is_known & ~is_true
