"""What each variable of a formula is: one or more columns of numbers, or a category."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from truefit.base.errors import listed
from truefit.formula.calls import arguments, function_of, suggestion
from truefit.formula.cases import Cases
from truefit.formula.expressions import Compiler
from truefit.formula.levels import LevelEncoder
from truefit.formula.literals import literal
from truefit.formula.syntax import Node
from truefit.formula.transforms import TRANSFORMS
from truefit.tables.columns.values import Values
from truefit.tables.table import Kind


class Numeric(NamedTuple):
    node: Node
    evaluate: Callable[[Cases], list[np.ndarray]]
    suffixes: tuple[str, ...]  # one for the name of each column


class Category(NamedTuple):
    node: Node
    evaluate: Callable[[Cases], Values]
    kind: Kind
    column: str | None = None  # unless the labels are computed
    baseline: Node | None = None
    listing: Node | None = None  # the levels, where the formula gives their order

    def labels(self, cases: Cases) -> Values:
        with np.errstate(all="ignore"):
            return self.evaluate(cases)

    def order(self, encoder: LevelEncoder) -> list[int]:
        """The codes in the order of the levels, of which the first is the baseline."""
        order = encoder.order()
        if self.baseline is None and self.listing is None:
            return order
        labels = encoder.levels()
        finder = LevelEncoder(self.kind, labels)
        codes = {labels[code]: code for code in order}
        if self.listing is not None:
            wanted = dict.fromkeys(self._level(part, finder) for part in self.listing.parts)
            if unlisted := [level for level in codes if level not in wanted]:
                raise self.listing.error(f"These levels leave out {listed(unlisted)}.")
            codes = {level: codes[level] for level in wanted if level in codes}
        if self.baseline is not None:
            level = self._level(self.baseline, finder)
            if level not in codes:
                hint = suggestion(level, codes) or f" The levels are {listed(list(codes))}."
                raise self.baseline.error(f"No row used has the level {level!r}.{hint}")
            codes = {level: codes[level]} | codes
        return list(codes.values())

    def _level(self, node: Node, finder: LevelEncoder) -> str:
        """The level that a written value names, or that value's own spelling if there is none."""
        value = _literal(node)
        written = pl.Series([value if self.kind in ("number", "text") else str(value)])
        (code,) = finder.codes(written)
        return finder.labels()[code]


Variable = Numeric | Category


def compile_variable(node: Node, compiler: Compiler) -> Variable:
    function = function_of(node)
    if function in ("factor", "relevel"):
        return _factor(node, compiler)
    if function in TRANSFORMS:
        expression, suffixes = compiler.transformed(node)
        if suffixes:
            return Numeric(node, expression.evaluate, suffixes)
    if node.form == "name" and compiler.label_column(node) in ("text", "boolean"):
        return _category(node, node, compiler)
    expression = compiler.varying(node, numeric=False)
    if expression.kind in ("text", "boolean"):
        return _category(node, node, compiler)
    return Numeric(node, lambda cases: [expression.evaluate(cases)], ("",))


def as_category(node: Node, compiler: Compiler) -> Category:
    """Any expression's values as labels."""
    is_factor = function_of(node) in ("factor", "relevel")
    return _factor(node, compiler) if is_factor else _category(node, node, compiler)


def _category(node: Node, subject: Node, compiler: Compiler) -> Category:
    if subject.form == "name":
        kind = compiler.label_column(subject)
        return Category(node, lambda cases: cases.columns[subject.value], kind, subject.value)
    expression = compiler.varying(subject, numeric=False)

    def evaluate(cases: Cases) -> Values:
        labels = expression.evaluate(cases)
        return labels.astype(bool, copy=False) if expression.kind == "boolean" else labels

    return Category(
        node, evaluate, "number" if expression.kind in ("date", "duration") else expression.kind
    )


def _factor(call: Node, compiler: Compiler) -> Category:
    given = arguments(call, "x ref" if function_of(call) == "relevel" else "x ref? levels?")
    subject = given["x"].ungrouped()
    if function_of(subject) in ("factor", "relevel"):
        category = _factor(subject, compiler)._replace(node=call)
    else:
        category = _category(call, subject, compiler)
    baseline, listing = given.get("ref"), given.get("levels")
    if baseline is not None and function_of(baseline) == "c" and listing is None:
        baseline, listing = None, baseline  # R's second argument
    if baseline is not None and function_of(baseline) == "Treatment":
        baseline = arguments(baseline, "ref?").get("ref")
    if listing is not None:
        if function_of(listing) != "c":
            raise listing.error('Levels are listed as in c("low", "high").')
        for part in listing.parts:
            _literal(part)
        category = category._replace(listing=listing, baseline=None)
    if baseline is not None:
        _literal(baseline)
        category = category._replace(baseline=baseline)
    return category


def _literal(node: Node) -> Any:
    if (value := literal(node)) is None:
        raise node.error("A level is needed here: quoted text, a number, TRUE or FALSE.")
    return value
