"""Where each term's columns lie, and how a block fills them."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from truefit.base.errors import DataError
from truefit.base.rows import Rows, Sparse
from truefit.formula.arithmetic import as_float
from truefit.formula.cases import Cases
from truefit.formula.compiled import CompiledFormula, display_name
from truefit.formula.factors import AbsorbedFactor
from truefit.formula.naming import Naming, distinct_naming
from truefit.formula.precision import widened
from truefit.formula.series.ordering import PERIODS, UNITS
from truefit.formula.terms import Part
from truefit.formula.variables import Numeric

MOST_DENSE_DUMMIES = 24  # so few are quicker to sum as whole columns than as entries


class Layout:
    """Within a term the first variable varies fastest, as in R.

    With `every_level`, no level is left out as a baseline. That serves while levels are still
    being met, since which one comes first is not yet known. The `absorbed` categories, each of
    which is a term alone, have no columns.
    """

    def __init__(
        self,
        compiled: CompiledFormula,
        levels: Mapping[int, Sequence[Any]],
        *,
        every_level: bool = False,
        absorbed: tuple[int, ...] = (),
    ) -> None:
        self.compiled, self.levels, self.absorbed = compiled, levels, absorbed
        self.terms = [term for term in compiled.terms if term[0].variable not in absorbed]
        if every_level:
            self.terms = [tuple(Part(part.variable, False) for part in term) for term in self.terms]
        self.widths = [math.prod(map(self._width, term)) for term in self.terms]
        self.starts = [0, *accumulate(self.widths)]
        self.width = self.starts[-1]
        self.dummies = sum(
            width
            for term, width in zip(self.terms, self.widths, strict=True)
            if any(part.variable in levels for part in term)
        )
        # Every level together is collinear, which the fast sums allow for only in sparse columns.
        self.is_sparse = self.dummies > (0 if every_level else MOST_DENSE_DUMMIES)
        self.is_sparse &= not self.factors  # demeaning fills every column

    def __getstate__(self) -> dict[str, Any]:
        return {
            field: value for field, value in vars(self).items() if field not in ("names", "factors")
        }

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(name for term in self.terms for name in self._naming.of_columns(term))

    @cached_property
    def factors(self) -> tuple[AbsorbedFactor, ...]:
        """Those after `|`, and then the absorbed categories."""
        categories = {v: self.compiled.categories[v] for v in self.absorbed}
        own = (AbsorbedFactor(display_name(x.node), (x,), v) for v, x in categories.items())
        return (*self.compiled.effects, *own)

    def term_name(self, position: int) -> str:
        return self._naming.of_term(self.terms[position])

    @property
    def baselines(self) -> list[str]:
        """Each level that a term leaves out, named as its column would be."""
        contrasted = {part.variable for term in self.terms for part in term if part.contrasts}
        return [f"{self._naming.stems[v]}[{self.levels[v][0]}]" for v in sorted(contrasted)]

    @cached_property
    def _naming(self) -> Naming:
        return distinct_naming(self.compiled, self.levels)

    def positions_in(self, full: "Layout", codes: Mapping[int, np.ndarray]) -> list[int]:
        """Each column's position in a layout with every level, or -1 if that lacks it.

        `codes` gives each of this layout's levels by its position among those of `full`.
        """
        positions: list[int] = []
        for term, start in zip(self.terms, full.starts, strict=False):
            cells, stride = np.array([start]), 1
            for variable, contrasts in term:
                size = full._width(Part(variable, False))
                steps = (codes[variable] if variable in codes else np.arange(size))[
                    contrasts:, None
                ]
                cells = np.where((steps < size) & (cells >= 0), cells + stride * steps, -1).ravel()
                stride *= size
            positions += cells.tolist()
        return positions

    def rows(
        self,
        cases: Cases,
        codes: Mapping[int, np.ndarray],
        *,
        observed: bool,
    ) -> Rows:
        compiled = self.compiled
        rows = Rows(cases.count, self.names, (), kept=cases.kept, locate=cases.locate)
        rows.response_names = (compiled.response,)
        with np.errstate(all="ignore"):
            evaluated = {
                v: variable.evaluate(cases)
                for v, variable in compiled.variables.items()
                if isinstance(variable, Numeric)
            }
            numbers = widened(compiled, evaluated)
            if self.is_sparse:
                self._fill_sparse(rows, numbers, codes)
            else:
                self._fill_dense(rows, numbers, codes)
            rows.offset = compiled.offset(cases)
            if observed:
                rows.responses = (compiled.response_less_offset(cases),)
                rows.weights, rows.frequencies = cases.weights, cases.frequencies
                rows.periods, rows.units = map(cases.array, (PERIODS, UNITS))
        return rows

    def _fill_dense(
        self, rows: Rows, numbers: Mapping[int, list[np.ndarray]], codes: Mapping[int, np.ndarray]
    ) -> None:
        def lines_of(variable: int, contrasts: bool) -> np.ndarray:
            """The variable's columns, each as a line of a matrix."""
            if columns := numbers.get(variable):
                return columns[0][None] if len(columns) == 1 else np.array(columns)
            levels = np.arange(
                int(contrasts), len(self.levels[variable]), dtype=codes[variable].dtype
            )
            return codes[variable] == levels[:, None]

        rows.dense = dense = []
        for position, term in enumerate(self.terms):
            if len(term) == 1 and term[0].variable in numbers:
                dense += numbers[term[0].variable]
            elif self.widths[position]:
                lines = lines_of(*term[0])
                for part in term[1:]:
                    crossed = self._times(lines, lines_of(*part)[:, None], position, rows)
                    lines = crossed.reshape(math.prod(crossed.shape[:2]), rows.count)
                dense.append(lines[0] if len(lines) == 1 else lines.T)

    def _fill_sparse(
        self, rows: Rows, numbers: Mapping[int, list[np.ndarray]], codes: Mapping[int, np.ndarray]
    ) -> None:
        dense: dict[int, np.ndarray] = {}
        entries: list[tuple[np.ndarray, Any, Any]] = []  # by row: column, value, and if present
        for position, term in enumerate(self.terms):
            if not self.widths[position]:
                continue
            products: dict[int, Any] = {self.starts[position]: None}
            cells: Any = None
            present: Any = True
            stride = 1
            for part in term:
                if part.variable in codes:
                    steps = codes[part.variable]
                    if part.contrasts:
                        present, steps = present & (steps > 0), steps - 1
                    steps = steps if stride == 1 else stride * steps
                    cells = steps if cells is None else cells + steps
                else:
                    products = {
                        first + stride * k: self._times(product, column, position, rows)
                        for k, column in enumerate(numbers[part.variable])
                        for first, product in products.items()
                    }
                stride *= self._width(part)
            if cells is None:
                dense |= products
            else:
                entries += [
                    (cells + first, product, present) for first, product in products.items()
                ]
        rows.dense = list(dense.values())
        rows.sparse = _compressed(entries, rows.count)
        rows.positions = np.array(list(dense), dtype=np.int64)

    def _times(
        self, product: np.ndarray | None, column: np.ndarray, term: int, rows: Rows
    ) -> np.ndarray:
        if product is None:
            return column
        if "b" in (product.dtype.kind, column.dtype.kind):
            return product * column
        product = as_float(product) * column
        if not np.isfinite(product).all():
            place = rows.locate(int(np.isfinite(product).argmin()) % rows.count)
            raise DataError(f"The product {self.term_name(term)!r} is too large in {place}.")
        return product

    def _width(self, part: Part) -> int:
        variable = self.compiled.variables[part.variable]
        if isinstance(variable, Numeric):
            return len(variable.suffixes)
        return max(len(self.levels[part.variable]) - part.contrasts, 0)


def layout_of(
    compiled: CompiledFormula,
    levels: Mapping[int, tuple[str, ...] | range],
    *,
    every_level: bool = False,
) -> Layout:
    """Cached if its levels are few, since a fit on many terms spends milliseconds making them."""
    if sum(map(len, levels.values())) > 100:
        return Layout(compiled, levels, every_level=every_level)
    return _cached_layout(compiled, tuple(levels.items()), every_level)


@lru_cache(maxsize=64)
def _cached_layout(compiled: CompiledFormula, levels: tuple[Any, ...], every_level: bool) -> Layout:
    return Layout(compiled, dict(levels), every_level=every_level)


def _compressed(entries: list[tuple[np.ndarray, Any, Any]], count: int) -> Sparse:
    shape = (count, len(entries))
    columns, values = np.empty(shape, dtype=np.int32), np.empty(shape)
    for k, (column, value, _) in enumerate(entries):
        columns[:, k], values[:, k] = column, 1.0 if value is None else value
    if all(present is True for *_, present in entries):
        return Sparse(np.arange(0, columns.size + 1, len(entries)), columns.ravel(), values.ravel())
    mask = np.column_stack([np.broadcast_to(present, count) for *_, present in entries])
    starts = np.zeros(count + 1, dtype=np.int64)
    np.cumsum(mask.sum(axis=1), out=starts[1:])
    chosen = np.flatnonzero(mask)
    return Sparse(starts, columns.take(chosen), values.take(chosen))
