"""ifelse, is.na, %in%, & and |: the operations that can have a value where an operand has none.

As in R, a row is dropped only if the result is missing.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from truefit.formula.cases import Cases
from truefit.formula.evaluation import Expression, Partial, combined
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
    kind = _common_kind(call, yes.expression.kind, no.expression.kind)

    def known(cases: Cases) -> np.ndarray:
        is_known = np.zeros(cases.count, bool)
        for branch, mask in zip((yes, no), test.truth(cases), strict=True):
            is_known[mask] = branch.known(branch.rows(cases, mask))
        return is_known

    def evaluate(cases: Cases) -> Any:
        is_yes, is_no = test.truth(cases)
        join = _joined_text if kind == "text" else _joined_numbers
        return join(is_yes, yes.on(cases, is_yes), no.on(cases, is_no))

    return combined(kind, evaluate, [x for x, _ in (test, yes, no)]), known


def _common_kind(call: Node, first: Kind, second: Kind) -> Kind:
    if first == second:
        return first
    if "text" in (first, second):
        raise call.error("The two results of ifelse must both be text, or neither.")
    return "number"


def _joined_numbers(is_first: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    joined = np.empty(len(is_first), np.result_type(first, second))
    joined[is_first], joined[~is_first] = first, second
    return joined


def _joined_text(is_first: np.ndarray, *branches: pl.Series | str) -> pl.Series:
    texts = [pl.Series([x]) if isinstance(x, str) else x.cast(pl.String) for x in branches]
    first, second = (np.arange(len(text)) for text in texts)
    return pl.concat(texts).gather(_joined_numbers(is_first, first, len(first) + second))
