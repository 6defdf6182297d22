"""The average derivative of each of a design's columns, over groups of rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from truefit.base import threads
from truefit.base.errors import DataError, Error, FormulaError
from truefit.formula.averages.derivatives import Differentials
from truefit.formula.averages.rows import rows_used, with_value
from truefit.formula.averages.sums import Groups, added, divided
from truefit.formula.averages.variables import Variables, names_in
from truefit.formula.calls import function_of
from truefit.formula.cases import Cases
from truefit.formula.design import FormulaDesign
from truefit.formula.effects import Codes
from truefit.formula.expressions import unknown_column
from truefit.formula.layout import Layout
from truefit.tables.table import Table

MOST_WEIGHTS = 2**25  # of all the estimates of one call together
_PIECE_ROWS = 2**17


class Slopes(NamedTuple):
    """A row for each column and group. Derivatives are those here over 2**exponents."""

    columns: pl.Series
    labels: dict[str, pl.Series]
    weights: np.ndarray  # pairs, on the predictors
    offsets: np.ndarray
    exponents: np.ndarray


class Grouping:
    """Splits rows by one of the model's categories, or by the values in any column."""

    def __init__(self, layout: Layout, variables: Variables, table: Table, name: str) -> None:
        compiled = layout.compiled
        self.name, self._layout, self._variable = name, layout, variables.category(name)
        self.columns = [name] if self._variable is None else []
        if self.columns and name not in table.kinds:
            raise FormulaError(unknown_column(name, table.kinds))
        kind = compiled.kinds.get(name) or table.kinds.get(name, "text")
        self._encoder = compiled.encoder(kind, name)

    def codes(self, cases: Cases, known: Codes) -> np.ndarray:
        if self._variable is not None:
            return known[self._variable]
        if with_value(cases, self.name)[0].count < cases.count:
            raise DataError(
                f"{self.name!r} is missing in some of the rows, so it cannot group them."
            )
        return self._encoder.codes(cases.columns[self.name])

    @property
    def count(self) -> int:
        return self._encoder.count if self._variable is None else len(self.levels())

    def levels(self) -> Sequence[str]:
        """By code."""
        if self._variable is None:
            return self._encoder.levels()
        return self._layout.levels[self._variable]

    def order(self) -> list[int]:
        return self._encoder.order() if self._variable is None else list(range(self.count))


def average_slopes(
    design: FormulaDesign, table: Table, columns: Sequence[str], by: Sequence[str]
) -> Slopes:
    layout, variables = design.layout, Variables(design.layout)
    moved = [_moved_with(layout, variables, column) for column in columns]
    groupings = [Grouping(layout, variables, table, name) for name in reversed(by)]
    # For each group and column: the predictors' sums, then the offset's, then the count.
    totals = np.zeros((2, *[1] * len(by), len(columns), layout.width + 2))
    exponents: list[int] = []
    labels = [column for grouping in groupings for column in grouping.columns]
    for cases, codes, frequencies in rows_used(design, table, labels):
        if not exponents:
            exponents = [_exponent(cases.part(0, min(cases.count, 1024)), own[0]) for own in moved]
            differentials = [
                Differentials(layout, variables, own, 2.0**exponent)
                for own, exponent in zip(moved, exponents, strict=True)
            ]
        cells = 0
        for grouping in groupings:
            cells = grouping.codes(cases, codes) + cells * np.intp(grouping.count)
        shape = (2, *(grouping.count for grouping in groupings), *totals.shape[-2:])
        if math.prod(shape[1:]) > MOST_WEIGHTS:
            raise Error(f"by makes {math.prod(shape[1:-2]):,} groups or more, which is too many.")
        totals = np.pad(totals, [(0, more) for more in np.subtract(shape, totals.shape)])
        groups = Groups(cases.count, math.prod(shape[1:-2]), cells, frequencies)
        totals = added(totals, _sums(layout, differentials, cases, codes, groups).reshape(shape))
    for axis, grouping in enumerate(groupings, 1):
        totals = totals.take(grouping.order(), axis)
    *cells_used, which = np.nonzero(totals[0, ..., -1])
    totals = totals[:, totals[0, ..., -1] > 0]
    means = divided(totals[..., :-1], totals[0, :, -1])
    names = {
        grouping.name: pl.Series(grouping.levels()).gather(grouping.order()).gather(cell)
        for grouping, cell in reversed(list(zip(groupings, cells_used, strict=True)))
    }
    weights, offsets = means[:, :, :-1], means[0, :, -1]
    return Slopes(
        pl.Series(columns).gather(which), names, weights, offsets, np.take(exponents, which)
    )


def _sums(
    layout: Layout, differentials: list[Differentials], cases: Cases, codes: Codes, groups: Groups
) -> np.ndarray:
    def of_piece(start: int, stop: int) -> np.ndarray:
        piece, own_codes = cases.part(start, stop), {v: x[start:stop] for v, x in codes.items()}
        cut = (x[start:stop] if np.ndim(x) else x for x in (groups.codes, groups.frequencies))
        own = Groups(piece.count, groups.size, *cut)
        sums = np.zeros((2, own.size, len(differentials), layout.width + 2))
        sums[..., -1] = own.sums(1.0)[..., None]
        with np.errstate(all="ignore"):
            for k, each in enumerate(differentials):
                for position in each.terms:
                    span = slice(*layout.starts[position : position + 2])
                    sums[:, :, k, span] = each.term_sums(position, piece, own_codes, own)
                if layout.compiled.has_offset:
                    sums[:, :, k, -2] = own.sums(each.offset(piece))
        return sums

    most = max(_PIECE_ROWS, groups.size * layout.width)
    pieces = threads.in_order(of_piece, threads.spans(cases.count, 100, most=most))
    total = next(pieces)
    for sums in pieces:
        total = added(total, sums)
    return total


def _exponent(cases: Cases, column: str) -> int:
    """Of a power of two that is about as large as a column's values."""
    values = with_value(cases, column)[0].numbers(column)
    return math.frexp(max(-float(values.min(initial=0)), float(values.max(initial=0))))[1] - 1


def _moved_with(layout: Layout, variables: Variables, column: str) -> list[str]:
    """The column and its lags, so far as the model uses them. It must have a slope in them."""
    compiled = layout.compiled
    lags = [name for name, shift in compiled.shifts.items() if shift.column == column]
    moved = [name for name in (column, *lags) if name in variables.uses]
    variables.refuse_absorbed(column)
    if not moved and variables.category(column) is None:
        variables.require(column)
    for part in (part for x in compiled.variables.values() for part in x.node.walk()):
        if function_of(part) == "diff" and column in names_in(part):
            raise FormulaError(
                f"A lasting change in {column!r} leaves {part.text!r} as it was, so its effect "
                "depends on the period meant. Write out the combination for estimate."
            )
    if (
        any(map(variables.is_discrete, moved))
        or Differentials(layout, variables, moved, 1).are_zero
    ):
        raise FormulaError(
            f"The model has no slope in {column!r}, which it takes in steps or as a category. "
            f"For the differences between its levels, use pairs({column!r}, data)."
        )
    return moved
