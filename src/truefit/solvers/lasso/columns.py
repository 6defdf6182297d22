"""A working set that is too large for its moments, as a matrix of compressed columns."""

from typing import Any, NamedTuple

import numpy as np
import scipy

from truefit.base.rows import Rows
from truefit.kernels.cholesky import column_tolerance
from truefit.kernels.coordinate_descent import Centred, weigh
from truefit.kernels.sparse_rows import inner
from truefit.moments.scaling import Scaling, Weighting
from truefit.moments.summing import column_roundings
from truefit.solvers.lasso import passes
from truefit.solvers.lasso.problem import Form


class Columns(NamedTuple):
    predictors: Centred  # scaled, and times the weights' roots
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
        observed = slice(None) if weights.all() else np.flatnonzero(weights)
        weight = float(weights.sum())
        roots = np.sqrt(weights[observed])
        unit = roots / np.sqrt(weight)
        matrix = _scaled_matrix(rows, observed, len(roots), scaling[1:-1])
        response = _scaled(rows.responses[0][:][observed], scaling[-1:])[:, 0] * roots
        shares, whole, centred = np.empty((3, len(rows.names)))
        entries = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)
        predictors = Centred(*entries, matrix.data, unit, shares)
        weigh(predictors, roots, whole, centred)
        uncentred = np.sqrt(whole) + np.abs(scaling.shifts[1:-1]) * np.sqrt(weight)
        tolerances = column_tolerance(_roundings(rows), uncentred, np.sqrt(whole))
        centred *= np.sqrt(centred) > 2 * tolerances
        factors = np.ldexp(weight, np.minimum(-scaling.exponents[1:-1], 960))
        factors = np.sqrt(weight * centred) if form.standardize else factors
        predictors = predictors._replace(unit=unit * form.intercept, shares=shares * form.intercept)
        share, squares = inner(predictors.unit, response), centred if form.intercept else whole
        response -= share * unit
        factors *= squares > 0
        return cls(predictors, response, share, squares, factors, scaling, weighting, weight)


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
    scaled = np.asarray(columns * scaling.scales, float)
    scaled -= scaling.shifts
    return scaled


def _scaled_matrix(rows: Rows, observed: np.ndarray | slice, count: int, scaling: Scaling) -> Any:
    positions, width = rows.dense_positions, len(rows.names)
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
    entries = scipy.sparse.csr_array((values, columns, starts), (rows.count, width))
    entries = (entries if count == rows.count else entries[observed]).tocsc()
    entries.data = entries.data * scaling.scales.repeat(np.diff(entries.indptr))
    return matrix + entries if len(positions) else entries
