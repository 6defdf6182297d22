"""The rows of a ridge problem as blocks of two matrices, and the totals of their columns."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from truefit.base.rows import Rows
from truefit.kernels.cholesky import column_tolerance
from truefit.kernels.columns import TILE, WHOLE_LIMIT
from truefit.moments.measuring import column_roundings
from truefit.moments.precision import TooCoarse
from truefit.moments.scaling import Weighting
from truefit.moments.summing import sum_rows

RANGE = 1e100  # of squares and penalties either side of 1, within which nothing needs scaling
_SAMPLE = 32  # rows whose mean is a column's shift
_BLOCK_VALUES = 1 << 20


class Totals(NamedTuple):
    """Weighted, for columns less their shifts."""

    shifts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray
    roundings: np.ndarray  # as in `Moments`


class Matrix:
    """One 2-D array or some 1-D columns, which are joined only a block at a time."""

    def __init__(self, arrays: Sequence[Any]) -> None:
        if any(array.dtype.itemsize > 8 or array.ndim == 2 <= len(arrays) for array in arrays):
            raise TooCoarse
        self._arrays, self.roundings = arrays, column_roundings(arrays)[1:]
        self.width = len(self.roundings)

    def __getitem__(self, where: tuple[slice, slice]) -> np.ndarray:
        if self._arrays[0].ndim == 2:
            return self._arrays[0][where]
        rows, columns = where
        return np.array([column[rows] for column in self._arrays[columns]], float).T

    def sample(self, positions: np.ndarray) -> np.ndarray:
        return np.column_stack([array[:][positions] for array in self._arrays]).astype(float)


class Problem:
    """Weights are over 2**`weighting.exponent`, as in the moments."""

    def __init__(self, rows: Rows, intercept: bool) -> None:
        self.rows, self.intercept, self.count = rows, intercept, rows.count
        ones = replace(rows, names=(), dense=(), responses=(), response_names=(), sparse=None)
        moments = sum_rows(replace(ones, positions=None), exact=True)
        if not moments.nobs:
            raise TooCoarse
        self.weighting = Weighting(moments.weight_exponent, moments.nobs, moments.log_weights)
        self.weight, self.weights = moments.gram.item(0), rows.row_weights(moments.weight_exponent)
        self.roots = np.sqrt(self.weights)
        self.x, self.y, self.width = Matrix(rows.dense), Matrix(rows.responses), len(rows.names)

    def ridges(self, given: Any) -> np.ndarray:
        """On the scale of the weights."""
        ridges = np.ldexp(np.asarray(given, float), -self.weighting.exponent)
        if not ((ridges > 1 / RANGE) & (ridges < RANGE)).all():
            raise TooCoarse
        return ridges

    def shifts(self, matrix: Matrix) -> np.ndarray:
        """Near the means, and exactly a constant column's value."""
        if not (self.intercept and matrix.width):
            return np.zeros(matrix.width)
        observed = np.flatnonzero(self.weights)
        sample = matrix.sample(observed[:: -(-len(observed) // _SAMPLE)])
        return sample[0] + (sample - sample[0]).mean(axis=0)

    def on_every_predictor(self, dense: np.ndarray, others: Any) -> np.ndarray:
        """Values for the dense predictors, among those for the sparse ones."""
        if self.rows.sparse is None:
            return dense
        values = np.full((*dense.shape[:-1], self.width), others, float)
        values[..., self.rows.dense_positions] = dense
        return values

    def predictors(self, rows: slice) -> np.ndarray:
        """Some rows, with any sparse columns filled in."""
        if self.rows.sparse is None:
            return self.x[rows, :]
        entries = self.entries[rows].toarray()
        return self.on_every_predictor(self.x[rows, :], entries) if self.x.width else entries

    @cached_property
    def entries(self) -> Any:
        """The sparse predictors as a SciPy matrix, in which the dense ones are empty."""
        from scipy.sparse import csr_array

        assert self.rows.sparse
        starts, columns, values = self.rows.sparse
        return csr_array((values, columns, starts), shape=(self.count, self.width), dtype=float)

    def predictor_totals(self, shifts: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> Totals:
        sparse = self.rows.sparse and column_roundings([self.rows.sparse.values])[1]
        totals = self.totals(
            shifts, sums, squares, self.on_every_predictor(self.x.roundings, sparse)
        )
        # Such a column is constant but for roundings, so it would have to be set aside.
        if ((self.spreads(totals) <= 2 * self.tolerances(totals)) & (squares > 0)).any():
            raise TooCoarse
        return totals

    def totals(
        self, shifts: np.ndarray, sums: np.ndarray, squares: np.ndarray, roundings: np.ndarray
    ) -> Totals:
        """Gives up on NaN, on extreme units, and on integers that float64 may have rounded."""
        is_in_range = (squares > 1 / RANGE) & (squares < RANGE) | (squares == 0) & (sums == 0)
        if not (is_in_range & (np.abs(shifts) < np.where(roundings, RANGE, WHOLE_LIMIT / 4))).all():
            raise TooCoarse
        return Totals(shifts, sums, squares, roundings)

    def tolerances(self, totals: Totals) -> np.ndarray:
        """At least the norms of the roundings that the columns may carry."""
        sizes = np.sqrt(totals.squares) + np.abs(totals.shifts) * self.weight**0.5
        return column_tolerance(totals.roundings, sizes, self.spreads(totals)) * (
            totals.squares > 0
        )

    def offsets(self, totals: Totals) -> np.ndarray:
        """From the shifts to the means, or zeros without an intercept."""
        return totals.sums * (self.intercept / self.weight)

    def spreads(self, totals: Totals) -> np.ndarray:
        """The columns' norms, after any centring."""
        return np.sqrt(np.maximum(totals.squares - totals.sums * self.offsets(totals), 0))


def blocks(count: int, other_length: int) -> list[slice]:
    """Of a matrix's rows or columns, each few enough to stay in the cache."""
    step = max(_BLOCK_VALUES // other_length // TILE, 2) * TILE
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def sum_error(terms: int) -> float:
    """Of a product of two columns, relative to their norms. It covers repeated values, whose
    roundings add up within a tile and then over the tiles."""
    return 2.0**-53 * (90 + terms / TILE / 2)
