"""Rows in memory, in the form in which the stochastic kernels read them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from truefit.base.rows import Rows, Sparse
from truefit.kernels.columns import FLOAT32, FLOAT64, Columns
from truefit.kernels.descent_rows import Affine, add_entries, gather_rows
from truefit.kernels.descent_visits import RowMajor, squared_lengths
from truefit.moments.scaling import Scaling
from truefit.solvers.descent.moments_stepper import padded_vectors
from truefit.solvers.descent.objective import Objective

_NO_SPARSE = Sparse(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0))
_NOTHING = np.zeros(0)
# Between visits of this many values Ctrl-C is answered. A gathered tile must stay in the cache.
_VISITS_AT_ONCE, _VALUES_IN_PLACE, _VALUES_GATHERED = 1 << 15, 1 << 22, 1 << 17
# In place, the scale and shift are rounded products, which must not swamp a column's spread.
_MOST_OFFSET = 1e10


class Visits(NamedTuple):
    """The first arguments of `row_steps`, and what keeps the rows' address valid."""

    rows: RowMajor
    order: np.ndarray
    responses: np.ndarray
    weights: np.ndarray
    owner: object


class ScaledRows(NamedTuple):
    """Rows of our own, with the dense values scaled and shifted as in the moments."""

    dense: np.ndarray  # any weights and frequencies, the dense predictors, and the response
    lengths: np.ndarray  # each row's number of sparse entries, or empty if none has any
    columns: np.ndarray  # of those entries, among the predictors
    values: np.ndarray

    @classmethod
    def of(cls, rows: Rows, objective: Objective) -> "ScaledRows":
        extra = [array for array in (rows.weights, rows.frequencies) if array is not None]
        own = objective.moments.scaling[np.append(rows.dense_positions + 1, -1)]
        scaling = Scaling.identity(len(extra)).followed_by(own)
        columns = Columns([*extra, *rows.dense, *rows.responses], 0, rows.count)
        dense, order = np.empty((rows.count, scaling.width)), numbered(0, rows.count)
        gather_rows(columns.table, np.arange(scaling.width), _affine(scaling), order, dense)
        if rows.sparse is None:
            return cls(dense, *_NO_SPARSE)
        starts, positions, values = rows.sparse
        entries = slice(starts[0], starts[-1])
        lengths = np.diff(starts).astype(np.int64)
        return cls(
            dense, lengths, positions[entries].astype(np.int32), values[entries].astype(float)
        )

    @classmethod
    def joined(cls, parts: Sequence["ScaledRows"]) -> "ScaledRows":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self)

    @property
    def starts(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(self.lengths)])

    def take(self, chosen: np.ndarray, starts: np.ndarray) -> "ScaledRows":
        dense = self.dense.take(chosen, axis=0)
        if not len(self.lengths):
            return self._replace(dense=dense)
        lengths = self.lengths[chosen]
        moves = np.repeat(starts[chosen] + lengths - np.cumsum(lengths), lengths)
        entries = np.arange(len(moves)) + moves
        return ScaledRows(dense, lengths, self.columns[entries], self.values[entries])

    def buffer(self, template: Rows, objective: Objective) -> "Buffer":
        """`template` is any of the blocks that these came from."""
        dense, extra = self.dense, len(template.weighting)
        rows = replace(
            template,
            count=len(dense),
            dense=[dense[:, extra:-1]],
            responses=[dense[:, -1]],
            weights=None if template.weights is None else dense[:, 0],
            frequencies=None if template.frequencies is None else dense[:, extra - 1],
            sparse=Sparse(self.starts, self.columns, self.values) if len(self.lengths) else None,
        )
        return Buffer(rows, objective, is_scaled=True)


class Buffer:
    """Rows that can be visited in any order. Only `ScaledRows` may have a sparse part."""

    def __init__(self, rows: Rows, objective: Objective, is_scaled: bool = False) -> None:
        self.rows, moments, count = rows, objective.moments, objective.size - 1
        self._predictors, self._positions = (
            Columns(rows.dense, 0, rows.count),
            rows.dense_positions,
        )
        self._others = Columns([*rows.responses, rows.weights, rows.frequencies], 0, rows.count)
        # One column for each predictor, then the response, the weights and the frequencies.
        weighting = Scaling(np.array([moments.weight_exponent, 0]), np.zeros(2))
        scaling = moments.scaling[1:].followed_by(weighting)
        if is_scaled:
            scaling[np.append(self._positions, count)] = Scaling.identity(1)
        self._affine = affine = _affine(scaling[:count], objective.factors[1:])
        self._other_affines = [_affine(scaling[[column]]) for column in range(count, count + 3)]
        scales = affine.scales * affine.factors
        self._zeros = -affine.shifts * affine.factors  # what a value of 0 becomes
        itemsize = 0 if rows.sparse else _itemsize_side_by_side(self._predictors.table)
        is_in_range = np.isfinite(scales).all() and (abs(self._zeros) < _MOST_OFFSET).all()
        self.is_in_place = bool(itemsize and is_in_range)
        row_scales, offsets = padded_vectors(2, objective.size)
        offsets[0] = objective.intercept
        if self.is_in_place:
            row_scales[1 : count + 1], offsets[1 : count + 1] = scales, self._zeros
            address, stride = self._predictors.table[["address", "stride"]][0].item()
        else:  # each tile will have an address of its own
            row_scales[1 : count + 1], address, stride, itemsize = 1.0, 0, 8 * count, 8
        self._layout = RowMajor(address, stride, itemsize, row_scales, offsets)
        values = _VALUES_IN_PLACE if self.is_in_place else _VALUES_GATHERED
        self.at_once = min(_VISITS_AT_ONCE, values // objective.size)

    def visits(
        self, rows: np.ndarray, is_textbook: bool, mixing: np.ndarray | None = None
    ) -> Visits:
        """To some rows, in turn or as `mixing` permutes them.

        Only textbook descent needs the responses, and its visits stand for one repeat each.
        """
        order = rows if mixing is None else rows.take(mixing)
        responses = self._other(0, order) if is_textbook else _NOTHING
        weights = self._weights(order, not is_textbook) if self.rows.weighting else _NOTHING
        if mixing is None or self.is_in_place:
            return self._located(order, responses, weights)
        return self._located(rows, responses, weights)._replace(order=mixing)

    def curvatures(self, order: np.ndarray) -> np.ndarray:
        """Each row's weight, frequency and squared length multiplied, or -1 if it has no weight."""
        lengths = np.empty(len(order))
        visits = self._located(order, _NOTHING, _NOTHING)
        squared_lengths(visits.rows, visits.order, lengths)
        if not self.rows.weighting:
            return lengths
        weights = self._weights(order, counts_repeats=True)
        with np.errstate(all="ignore"):  # a row without weight may hold anything
            return np.where(weights > 0, weights * lengths, -1.0)

    def values(self, order: np.ndarray) -> np.ndarray:
        """The predictors and the response, as descent sees them."""
        return np.column_stack([self._gathered(order), self._other(0, order)])

    def _located(self, order: np.ndarray, responses: np.ndarray, weights: np.ndarray) -> Visits:
        if self.is_in_place:
            return Visits(self._layout, order, responses, weights, self)
        tile = self._gathered(order)
        rows = self._layout._replace(address=tile.ctypes.data)
        return Visits(rows, numbered(0, len(tile)), responses, weights, tile)

    def _gathered(self, order: np.ndarray) -> np.ndarray:
        tile = np.empty((len(order), len(self._zeros)))
        if self.rows.sparse:
            tile[:] = self._zeros
            add_entries(*self.rows.sparse, self._affine, order, tile)
        gather_rows(self._predictors.table, self._positions, self._affine, order, tile)
        return tile

    def _weights(self, order: np.ndarray, counts_repeats: bool) -> np.ndarray:
        weights = self._other(1, order)
        if counts_repeats and self.rows.frequencies is not None:
            weights *= self._other(2, order)
        return weights

    def _other(self, column: int, order: np.ndarray) -> np.ndarray:
        out, affine = np.empty((len(order), 1)), self._other_affines[column]
        gather_rows(self._others.table[column, None], np.zeros(1, np.int64), affine, order, out)
        return out.ravel()


def numbered(start: int, stop: int) -> np.ndarray:
    return np.arange(start, stop, dtype=np.int32 if stop < 2**31 else np.int64)


def _affine(scaling: Scaling, factors: np.ndarray | float = 1.0) -> Affine:
    return Affine(scaling.scales, scaling.shifts, np.full(scaling.width, factors))


def _itemsize_side_by_side(table: np.ndarray) -> int:
    """The bytes in each predictor if a row of them can be loaded as whole vectors, or else 0."""
    if not len(table):
        return 0
    size = {FLOAT64: 8, FLOAT32: 4}.get(int(table["kind"][0]), 0)
    is_alike = all((table[field] == table[field][0]).all() for field in ("kind", "stride"))
    is_adjacent = (np.diff(table["address"]) == size).all()
    return size if is_alike and is_adjacent else 0
