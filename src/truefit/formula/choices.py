"""ifelse, is.na, %in%, & and |: the operations that can have a value where an operand has none.

As in R, a row is dropped only if the result is missing.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from truefit.formula.cases import Cases
from truefit.formula.evaluation import Expression, Partial, combined
from truefit.formula.levels import LevelEncoder
from truefit.formula.syntax import Node
from truefit.tables.table import Kind

RowTest = Callable[[Cases], np.ndarray]


def is_missing(x: Partial) -> Expression:
    return x.expression._replace(kind="boolean", evaluate=lambda cases: ~x.known(cases))


def false_if_missing(x: Partial) -> Expression:
    return x.expression._replace(evaluate=lambda cases: x.truth(cases)[0])


def logic(operator: str, operands: Sequence[Partial]) -> tuple[Expression, RowTest]:
    """A chain of & or of |, and where it has a value.

    An operand sees only the rows that those before it leave open, as in `x > 0 & log(x) > 1`.
    """
    order = -1 if operator == "&" else 1  # false settles &, and true settles |

    def truth(cases: Cases) -> tuple[np.ndarray, ...]:
        is_settled, is_unanimous = np.zeros(cases.count, bool), np.ones(cases.count, bool)
        for operand in operands:
            is_open = ~is_settled
            settles, agrees = operand.truth(operand.rows(cases, is_open))[::order]
            is_settled[is_open] = settles
            is_unanimous[is_open] &= agrees
        return (is_settled, is_unanimous)[::order]

    expression = combined("boolean", lambda cases: truth(cases)[0], [x for x, _ in operands])
    return expression, lambda cases: np.logical_or(*truth(cases))


def if_else(call: Node, test: Partial, yes: Partial, no: Partial) -> tuple[Expression, RowTest]:
    """The choice, and where it has a value. Each branch sees only the rows that take it."""
    kind = _common_kind(call, yes.expression, no.expression)

    def known(cases: Cases) -> np.ndarray:
        is_known = np.zeros(cases.count, bool)
        for branch, mask in zip((yes, no), test.truth(cases), strict=True):
            is_known[mask] = branch.known(branch.rows(cases, mask))
        return is_known

    def evaluate(cases: Cases) -> Any:
        is_yes, is_no = test.truth(cases)
        first, second = yes.on(cases, is_yes), no.on(cases, is_no)
        if kind != "text":
            return _joined(is_yes, first, second)
        texts = _as_labels(first, yes.expression.kind), _as_labels(second, no.expression.kind)
        first, second = (np.arange(len(text)) for text in texts)
        return pl.concat(texts).gather(_joined(is_yes, first, len(first) + second))

    return combined(kind, evaluate, [x for x, _ in (test, yes, no)]), known


def _common_kind(call: Node, first: Expression, second: Expression) -> Kind:
    """Beside quoted text, numbers become labels, as in ifelse(is.na(rooms), "unknown", rooms)."""
    if first.kind == second.kind:
        return first.kind
    if "text" not in (first.kind, second.kind):
        return "number"
    text, other = (first, second) if first.kind == "text" else (second, first)
    if not text.is_constant or other.kind not in ("number", "boolean"):
        raise call.error("The two results of ifelse must both be text, or neither.")
    return "text"


def _joined(is_first: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    joined = np.empty(len(is_first), np.result_type(first, second))
    joined[is_first], joined[~is_first] = first, second
    return joined


def _as_labels(values: Any, kind: Kind) -> pl.Series:
    if kind == "text":
        return pl.Series([values]) if isinstance(values, str) else values.cast(pl.String)
    encoder = LevelEncoder(kind)
    codes = encoder.codes(np.atleast_1d(values.astype(bool) if kind == "boolean" else values))
    return pl.Series(encoder.labels(), dtype=pl.String).gather(codes)
