"""The kept columns themselves as a basis, in which rows of dummies stay sparse.

Orthonormal coordinates fill every row, so with thousands of levels they cost far more than the
fit. Here sums cancel instead, which whoever uses this basis must guard against.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from truefit.base.rows import Rows, Sparse
from truefit.kernels.sparse_forms import interleave, quadratic_forms
from truefit.model.combination import Combinations
from truefit.moments.factor import Factor

_MOST_CANCELLATION = 1e5  # of a sum's terms over the sum, to leave it ten digits


class QuadraticForm(NamedTuple):
    """A positive semidefinite matrix on the basis."""

    matrix: np.ndarray
    roots: np.ndarray  # of the diagonal, whose products bound the other entries

    @classmethod
    def of_matrix(cls, matrix: np.ndarray) -> "QuadraticForm":
        return cls(matrix, np.sqrt(np.abs(matrix.diagonal())))

    def of(self, entries: Sparse) -> tuple[np.ndarray, np.ndarray]:
        """Its value on each row, and whether that has lost too many digits."""
        out = np.empty((2, len(entries.starts) - 1))
        quadratic_forms(*entries, self.matrix, self.roots, out)
        return out[0], ~(out[1] <= _MOST_CANCELLATION * out[0])


class SparseBasis:
    """Kept column k enters as in the moments, but less `shifts[k]`, which is 0 for most."""

    def __init__(self, factor: Factor, shifts: np.ndarray | None = None) -> None:
        self.factor, moments = factor, factor.moments
        own = moments.scaling.shifts[factor.kept]
        if shifts is None:
            # A mean that exceeds the spread is worth taking off, and its column is mostly full.
            shifts = own * (own**2 * moments.gram[0, 0] > moments.squares[factor.kept])
        self.shifts, self._gaps = shifts, own - shifts

    def entries(self, rows: Rows) -> Sparse:
        """The rows on this basis. Within a row the columns are in no order."""
        kept, moments = self.factor.kept, self.factor.moments
        width = 1 + moments.predictors
        is_full = np.ones(len(kept), bool)
        if rows.sparse is not None:
            dense = rows.dense_positions + 1
            is_full = (kept == 0) | (self.shifts != 0) | np.isin(kept, dense)
        full_places = np.flatnonzero(is_full)
        choice, shifts = np.zeros((2, len(full_places), width)), np.zeros(width)
        choice[0, np.arange(len(full_places)), kept[is_full]] = 1.0
        shifts[kept] = self.shifts
        full = Combinations(choice, moments.scaling[:width].with_shifts(shifts)).of(rows)

        places = np.full(width, -1)
        places[kept[~is_full]] = np.flatnonzero(~is_full)
        scales = moments.scaling[1:width].scales
        given = rows.sparse or _no_entries(rows.count)
        most = full.size + given.starts[-1] - given.starts[0]
        out = Sparse(np.zeros(rows.count + 1, np.int64), np.empty(most, np.int32), np.empty(most))
        interleave(full, full_places, *given, places[1:], scales, *out)
        return Sparse(out.starts, out.columns[: out.starts[-1]], out.values[: out.starts[-1]])

    @cached_property
    def inverse_gram(self) -> np.ndarray:
        """(XᵀWX)⁻¹ on this basis."""
        inverse = self._restated(self.factor.covariance.copy())
        inverse[:, :1] -= (inverse @ self._gaps)[:, None]
        return inverse

    @cached_property
    def squared_length(self) -> QuadraticForm:
        """Of a row's orthonormal coordinates: its leverage, if its weight is 1."""
        return QuadraticForm.of_matrix(self.inverse_gram)

    def loadings(self, coordinates: np.ndarray) -> np.ndarray:
        """(XᵀWX)⁻¹·x on this basis, for the combinations x whose coordinates are given.

        A row's score times this is what that row adds to the combination's estimate.
        """
        return self._restated(self.factor.inverse[0].T @ coordinates)

    def parameter_loadings(self) -> np.ndarray:
        """The same for each kept parameter."""
        if not self.shifts.any():
            return self.inverse_gram
        loadings = self.inverse_gram.copy()
        loadings[:, 0] -= loadings @ self.shifts
        return loadings

    def _restated(self, coefficients: np.ndarray) -> np.ndarray:
        """Changes columns of coefficients, in place, from the moments' shifts to these."""
        coefficients[:1] -= self._gaps @ coefficients
        return coefficients


def _no_entries(count: int) -> Sparse:
    return Sparse(np.zeros(count + 1, np.int64), np.zeros(0, np.int32), np.zeros(0))
