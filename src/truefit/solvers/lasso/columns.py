"""A working set that is too large for its moments, as a matrix of compressed columns."""

from typing import Any, NamedTuple

import numpy as np
import scipy

from truefit.base.rows import Rows
from truefit.kernels.cholesky import column_tolerance
from truefit.kernels.sparse_rows import inner
from truefit.moments.scaling import Scaling, Weighting
from truefit.moments.summing import column_roundings
from truefit.solvers.lasso import passes
from truefit.solvers.lasso.problem import Form


class Centred(NamedTuple):
    """Scaled columns times the weights' roots, less their projection on the intercept's column,
    which is never formed since it would fill them in."""

    matrix: Any  # CSC
    unit: np.ndarray  # the intercept's column, of length 1, or zeros without an intercept
    shares: np.ndarray  # each column's product with it

    def take(self, columns: np.ndarray) -> "Centred":
        return Centred(self.matrix[:, columns], self.unit, self.shares[columns])

    def times(self, slopes: np.ndarray) -> np.ndarray:
        return self.matrix @ slopes - inner(self.shares, slopes) * self.unit

    def correlations(self, residuals: np.ndarray) -> np.ndarray:
        return self.matrix.T @ residuals - inner(self.unit, residuals) * self.shares


class Columns(NamedTuple):
    predictors: Centred
    response: np.ndarray  # scaled, weighted and centred
    response_share: float  # as in `Centred`
    squares: np.ndarray  # centred, and 0 for columns that cannot enter
    factors: np.ndarray  # each column's threshold at a penalty of 1
    scaling: Scaling
    weighting: Weighting
    weight: float

    @classmethod
    def of(cls, rows: Rows, form: Form, most_l2: float) -> "Columns":
        weighting, scaling = passes.measure(True, passes.Block(rows))
        scaling = scaling if form.intercept else scaling.unshifted()
        if not form.standardize:
            scaling = scaling.for_ridge(most_l2, 0, slice(1, -1))
        weights = rows.row_weights(weighting.exponent)
        observed, weight = np.flatnonzero(weights), float(weights.sum())
        roots = np.sqrt(weights[observed])
        unit = roots / np.sqrt(weight)
        matrix = _scaled_matrix(rows, observed, scaling[1:-1])
        matrix.data *= roots[matrix.indices]
        response = _scaled(rows.responses[0][:][observed], scaling[-1:])[:, 0] * roots
        shares, whole = matrix.T @ unit, _column_sums(matrix, matrix.data**2)
        # The entries' part about the mean, and then the zeros', so that nothing cancels.
        own = np.repeat(shares, np.diff(matrix.indptr)) * unit[matrix.indices]
        covered = _column_sums(matrix, unit[matrix.indices] ** 2)
        centred = _column_sums(matrix, (matrix.data - own) ** 2)
        centred += shares**2 * np.where(np.diff(matrix.indptr) < len(unit), 1 - covered, 0).clip(0)
        uncentred = np.sqrt(whole) + np.abs(scaling.shifts[1:-1]) * np.sqrt(weight)
        tolerances = column_tolerance(_roundings(rows), uncentred, np.sqrt(whole))
        centred *= np.sqrt(centred) > 2 * tolerances
        factors = np.ldexp(weight, np.minimum(-scaling.exponents[1:-1], 960))
        factors = np.sqrt(weight * centred) if form.standardize else factors
        predictors = Centred(matrix, unit * form.intercept, shares * form.intercept)
        share, squares = inner(predictors.unit, response), centred if form.intercept else whole
        response -= share * unit
        factors *= squares > 0
        return cls(predictors, response, share, squares, factors, scaling, weighting, weight)


def _column_sums(matrix: Any, values: np.ndarray) -> np.ndarray:
    return type(matrix)((values, matrix.indices, matrix.indptr), matrix.shape).sum(axis=0)


def _roundings(rows: Rows) -> np.ndarray:
    roundings = np.zeros(len(rows.names))
    if rows.sparse is not None:
        roundings[:] = column_roundings([rows.sparse.values])[1]
    roundings[rows.dense_positions] = column_roundings(rows.dense)[1:]
    return roundings


def _scaled(array: np.ndarray, scaling: Scaling) -> np.ndarray:
    """As 2-D. Integers that a float would round are shifted first."""
    columns = array.reshape(len(array), -1)
    if array.dtype.kind in "iu" and array.dtype.itemsize == 8:
        high = (columns >> 32) * 2.0**32 * scaling.scales - scaling.shifts
        return high + (columns & 0xFFFFFFFF) * scaling.scales
    return np.asarray(columns * scaling.scales - scaling.shifts, float)


def _scaled_matrix(rows: Rows, observed: np.ndarray, scaling: Scaling) -> Any:
    positions, width, count = rows.dense_positions, len(rows.names), len(observed)
    dense, first = np.empty((len(positions), count)), 0
    for array in rows.dense:
        last = first + (array.shape[1] if array.ndim == 2 else 1)
        dense[first:last] = _scaled(array[:][observed], scaling[positions[first:last]]).T
        first = last
    lengths = np.zeros(width + 1, np.int64)
    lengths[1 + positions] = count
    indices = np.tile(np.arange(count, dtype=np.int32), len(positions))
    matrix = scipy.sparse.csc_array((dense.ravel(), indices, lengths.cumsum()), (count, width))
    if rows.sparse is None:
        return matrix
    starts, columns, values = rows.sparse
    entries = scipy.sparse.csr_array((values, columns, starts), (rows.count, width))[observed]
    entries.data = entries.data * scaling.scales[entries.indices]
    return matrix + entries.tocsc()
