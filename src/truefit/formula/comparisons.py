"""Comparisons and %in%, in which a written value is read as the kind of what it stands beside."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from truefit.formula import literals
from truefit.formula.arithmetic import COMPARISONS, as_stored, is_narrow
from truefit.formula.cases import Cases
from truefit.formula.evaluation import (
    Expression,
    applied,
    combined,
    constant,
    date_constant,
    require_number,
)
from truefit.formula.levels import LevelEncoder
from truefit.formula.spelling import are_same_text, is_among, spell_constant
from truefit.formula.syntax import Node
from truefit.tables.table import Kind

if TYPE_CHECKING:
    from truefit.formula.expressions import Compiler


def comparison(compiler: "Compiler", node: Node) -> Expression:
    (operator,), (left, right) = node.value, node.parts
    compare = COMPARISONS[operator]
    if _is_truth_word(compiler, left) or not any(part.form == "name" for part in left.walk()):
        second = compiler.operand(right)
        first = _beside(compiler, left, second)
    else:
        first = compiler.operand(left)
        second = _beside(compiler, right, first)
    if operator in ("==", "!=") and "text" in (first.kind, second.kind):
        if first.kind == second.kind:
            return applied(
                node, "boolean", lambda a, b: compare(are_same_text(a, b), True), first, second
            )
        text, value = (first, right) if first.kind == "text" else (second, left)
        if not text.is_constant and (level := literals.literal(value)) is not None:
            has_level = _level_test(level)
            return applied(node, "boolean", lambda a: compare(has_level(a), True), text)
    return _compared(node, compare, require_number(left, first), require_number(right, second))


def membership(compiler: "Compiler", node: Node) -> Expression:
    """`x %in% c(...)`, in which each value is read as it would be beside `x ==`."""
    *others, listing = node.parts
    subject = others[0] if len(others) == 1 else node.beginning()
    x, members = compiler.varying(subject, numeric=False), literals.elements(listing)
    values = [_beside(compiler, member, x) for member in members]
    for member, value in zip(members, values, strict=True):
        if not value.is_constant:
            raise member.error('After %in% come written values, as in c("a", "b") or 1:5.')
    if x.kind == "text":
        return applied(node, "boolean", _text_test(members), x)
    numbers = list(map(require_number, members, values))

    def evaluate(cases: Cases) -> np.ndarray:
        own, wanted = x.evaluate(cases), np.array([each.evaluate(cases) for each in numbers])
        return np.isin(own, wanted.astype(own.dtype) if is_narrow(own.dtype) else wanted)

    return combined("boolean", evaluate, [x])


def _is_truth_word(compiler: "Compiler", node: Node) -> bool:
    return literals.is_truth_word(node) and node.value not in compiler.kinds


def _beside(compiler: "Compiler", node: Node, other: Expression) -> Expression:
    """One side of a comparison. A written value is read as the kind that it is beside."""
    is_text = isinstance(literals.literal(node), str)
    if other.kind == "boolean" and (is_text or _is_truth_word(compiler, node)):
        return constant(node, literals.as_truth(node))
    if other.kind == "number" and is_text:
        return constant(node, literals.as_number(node))
    expression = compiler.operand(node)
    if other.kind == "duration" and expression.is_constant:
        raise node.error(
            "A number has no unit, so it cannot be compared with a duration. To compare in "
            "the unit that the summary states, put the duration in as.numeric(...)."
        )
    # Without its quotes, 2024-01-31 would be a subtraction.
    if other.kind == "date" and expression.is_constant and expression.kind != "date":
        return date_constant(node)
    return expression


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
