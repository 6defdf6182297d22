"""The fast tier for many fits: each lane solves one, in float64, and bounds its own error.

It keeps a column that is clearly independent, and drops one that is exactly constant. A fit with
any other column, or with too few digits, is marked as doubtful and left to the exact tier.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from truefit.kernels.bulk.lanewise import where_at_most
from truefit.kernels.columns import TILE, aligned
from truefit.kernels.compiled import helper, kernel
from truefit.kernels.lanes import LANES, load_run, multiply_add, prefetch, square_root, store, zeros
from truefit.kernels.triangle import row_start

RUN = 4 * LANES  # fits that are solved together
STRIDE = TILE + RUN  # of a batch's arrays, whose last run may be written past the tile
DETERMINED, ALIASED, DOUBTFUL = range(3)  # what `Estimates.status` says of a fit

# Columns are not scaled here. Within these limits nothing overflows or underflows.
_LEAST_SQUARES, _MOST_SQUARES, _WEIGHT_RANGE = 1e-120, 1e120, 1e40
_LEAST_SPREAD = 1e-8  # of a column's squares, for centring to leave more than roundings


class Problem(NamedTuple):
    """What all the fits share. The columns are [1, predictors, response]."""

    intercept: bool
    ridge: float
    tolerances: np.ndarray  # for each column, that of a unit uncentred norm
    epsilon: float  # of the sums
    slope_error: float  # the most that is allowed
    squares_error: float


class Estimates(NamedTuple):
    """With a column for each fit, and padding. Row 0 is the intercept's, wanted or not."""

    params: np.ndarray
    se: np.ndarray
    sigma: np.ndarray
    r2: np.ndarray
    prediction: np.ndarray  # for a further row
    status: np.ndarray


class Batch(NamedTuple):
    """Up to a tile of fits. Each array has a column for each."""

    sums: np.ndarray  # a row for each entry of the moments' triangle
    shifts: np.ndarray
    earlier_squares: np.ndarray  # of each column, about other shifts at which it was summed
    further: np.ndarray  # the row to predict, shifted
    weight_scales: np.ndarray  # the weights in `sums`, over the true ones
    nobs: np.ndarray
    # For one run of fits, with G = L·D·Lᵀ.
    lower: np.ndarray
    inverse: np.ndarray  # L⁻¹
    products: np.ndarray  # a row of L·D
    reciprocals: np.ndarray  # of D, or 0 for a constant column
    variances: np.ndarray  # the diagonal of G⁻¹


def matrix(rows: int, columns: int) -> np.ndarray:
    """Zeros that start on a cache line."""
    return aligned(rows * columns)[: rows * columns].reshape(rows, columns)


def new_batch(width: int) -> Batch:
    entries = row_start(width)
    batch = Batch(
        *(matrix(rows, STRIDE) for rows in (entries, width, width, width, 1, 1)),
        *(matrix(rows, RUN) for rows in (entries, entries, width, width, width)),
    )
    batch.weight_scales[:] = 1.0
    return batch


@helper
def in_range(value: Any) -> Any:
    """NaN for a value so small that its column's squares might underflow, and seem constant."""
    unless_zero = where_at_most(value, 0.0, where_at_most(0.0, value, 0.0, math.nan), math.nan)
    return where_at_most(value * value, _LEAST_SQUARES, unless_zero, value)


@helper
def weight_in_range(weight: Any) -> Any:
    weight = where_at_most(1 / _WEIGHT_RANGE, weight, weight, math.nan)
    return where_at_most(weight, _WEIGHT_RANGE, weight, math.nan)


@helper
def _run(array: np.ndarray, row: int, at: int) -> Any:
    return load_run(array, row * STRIDE + at)


@helper
def _work(array: np.ndarray, row: int) -> Any:
    return load_run(array, row * RUN)


@helper
def _write(array: np.ndarray, at: int, run: Any) -> None:
    """To the result, whose place for the next tile is fetched meanwhile."""
    store(array, at, run)
    for k in range(TILE, TILE + RUN, 8):
        prefetch(np.intp(array.ctypes.data) + 8 * (at + k))


@helper
def _factorise(batch: Batch, at: int, intercept: bool, penalty: Any) -> None:
    """The response comes last, so its pivot is the least penalised sum of squares, and its row of
    L⁻¹ is minus the coefficients."""
    last = len(batch.shifts) - 1
    for i in range(last + 1):
        row = row_start(i)
        squares = _run(batch.sums, row + i, at)
        pivot = squares + penalty if 0 < i < last else squares
        for j in range(i):
            product = _run(batch.sums, row + j, at)
            for k in range(j):
                product = product - _work(batch.products, k) * _work(batch.lower, row_start(j) + k)
            ratio = product * _work(batch.reciprocals, j)
            store(batch.products, j * RUN, product)
            store(batch.lower, (row + j) * RUN, ratio)
            pivot = pivot - product * ratio
        store(batch.products, i * RUN, pivot)
        for k in range(i):
            total = _work(batch.lower, row + k)
            for j in range(k + 1, i):
                own = _work(batch.inverse, row_start(j) + k)
                total = multiply_add(_work(batch.lower, row + j), own, total)
            store(batch.inverse, (row + k) * RUN, total * -1.0)
        if i < last:
            reciprocal = where_at_most(_LEAST_SQUARES, pivot, 1.0 / pivot, math.nan)
            reciprocal = where_at_most(
                squares, 0.0 if intercept or i else math.inf, 0.0, reciprocal
            )
            store(batch.reciprocals, i * RUN, reciprocal)
    for k in range(last):
        variance = _work(batch.reciprocals, k)
        for i in range(k + 1, last):
            entry = _work(batch.inverse, row_start(i) + k)
            variance = multiply_add(entry * entry, _work(batch.reciprocals, i), variance)
        store(batch.variances, k * RUN, variance)


@helper
def _coefficient(batch: Batch, j: int) -> Any:
    return _work(batch.inverse, row_start(len(batch.shifts) - 1) + j) * -1.0


@helper
def _squares(batch: Batch, j: int, at: int) -> tuple[Any, Any, Any]:
    """A column's sum of squares as it is, after any centring, and as it bounds the roundings."""
    squares, earlier = _run(batch.sums, row_start(j) + j, at), _run(batch.earlier_squares, j, at)
    centred = squares - _run(batch.sums, row_start(j), at) * _work(batch.lower, row_start(j))
    return squares, centred, where_at_most(squares, earlier, earlier, squares)


@helper
def _status(batch: Batch, at: int, problem: Problem, residual: Any, df: Any) -> Any:
    """The bounds are those of `regression.regress`, or above them."""
    last, weight = len(batch.shifts) - 1, _run(batch.sums, 0, at)
    squares, total, noise = _squares(batch, last, at)
    squares_error = multiply_add(_coefficient(batch, 0) * _coefficient(batch, 0), weight, noise)
    variance_error, largest = _work(batch.variances, 0) * weight, noise
    status = size = sensitivity = nearness = zeros(4)
    for j in range(1, last):
        squares, centred, noise = _squares(batch, j, at)
        slope, variance = _coefficient(batch, j), _work(batch.variances, j)
        shift = _run(batch.shifts, j, at)
        squares_error = multiply_add(slope * slope, noise, squares_error)
        variance_error = multiply_add(variance, noise, variance_error)
        size = multiply_add(slope * slope, centred, size)
        sensitivity = multiply_add(variance, centred, sensitivity)
        tolerance = multiply_add(shift * shift, weight, squares) * (2 * problem.tolerances[j] ** 2)
        nearness = multiply_add(variance, tolerance, nearness)
        # A ridge hides from the variances that a column is next to constant.
        doubt = where_at_most(
            tolerance * 16.0 + squares * _LEAST_SPREAD, centred, 0.0, float(DOUBTFUL)
        )
        status = status + where_at_most(squares, 0.0, 1 / last, doubt)
        largest = largest + noise
    squares_error, variance_error = (
        squares_error * problem.epsilon,
        variance_error * problem.epsilon,
    )
    size = where_at_most(size, total * 1e-6, total * 1e-6, size)
    error = sensitivity * variance_error * squares_error
    allowed = where_at_most(df, 0.0, math.inf, residual * problem.squares_error)
    doubtful = float(DOUBTFUL)
    status = where_at_most(status, 0.0, 0.0, where_at_most(status, 1.0, float(ALIASED), doubtful))
    status = where_at_most(error, size * problem.slope_error**2, status, doubtful)
    status = where_at_most(variance_error, problem.squares_error, status, doubtful)
    status = where_at_most(squares_error, allowed, status, doubtful)
    status = where_at_most(nearness, 0.25 / last, status, doubtful)
    return where_at_most(largest, _MOST_SQUARES, status, doubtful)


@helper
def _intercept_variance(batch: Batch, at: int) -> Any:
    """Of the fitted value at zero, over σ²."""
    variance = _work(batch.reciprocals, 0)
    for i in range(1, len(batch.shifts) - 1):
        row = row_start(i)
        coordinate = _work(batch.inverse, row) - _run(batch.shifts, i, at)
        for k in range(1, i):
            coordinate = coordinate - _work(batch.inverse, row + k) * _run(batch.shifts, k, at)
        variance = multiply_add(coordinate * coordinate, _work(batch.reciprocals, i), variance)
    return variance


@helper
def _sums_of_squares(batch: Batch, at: int, penalty: Any) -> tuple[Any, Any, Any]:
    """The residual and the explained one, and the residual degrees of freedom."""
    last, explained, shrinkage = len(batch.shifts) - 1, zeros(4), zeros(4)
    df = _run(batch.nobs, 0, at) - where_at_most(_work(batch.reciprocals, 0), 0.0, 0.0, 1.0)
    for j in range(1, last):
        slope, variance = _coefficient(batch, j), _work(batch.variances, j)
        ratio = _work(batch.lower, row_start(last) + j)
        explained = multiply_add(_work(batch.products, j), ratio, explained)
        shrinkage = multiply_add(slope * slope, penalty, shrinkage)
        df = df - where_at_most(variance, 0.0, 0.0, 1.0 - variance * penalty)
    residual = where_at_most(df, 0.0, 0.0, _work(batch.products, last) - shrinkage)
    return residual, explained + shrinkage, df


@kernel
def solve_batch(batch: Batch, count: int, problem: Problem, out: Estimates, first: int) -> None:
    """Write whole runs of fits, from column `first` of `out`."""
    last, size = len(batch.shifts) - 1, len(out.sigma)
    for at in range(0, count, RUN):
        weight_scale, to = weight_in_range(_run(batch.weight_scales, 0, at)), first + at
        penalty = weight_scale * problem.ridge
        _factorise(batch, at, problem.intercept, penalty)
        residual, explained, df = _sums_of_squares(batch, at, penalty)
        variance = residual / df
        _write(out.sigma, to, square_root(variance / weight_scale))
        _write(out.r2, to, explained / (explained + residual))
        _write(out.se, to, square_root(variance * _intercept_variance(batch, at)))
        intercept = prediction = _coefficient(batch, 0)
        for j in range(1, last):
            slope, own = _coefficient(batch, j), _work(batch.variances, j)
            shift, further = _run(batch.shifts, j, at), _run(batch.further, j, at)
            nan_if_aliased = where_at_most(own, 0.0, math.nan, 0.0)
            _write(out.params, j * size + to, slope + nan_if_aliased)
            _write(out.se, j * size + to, square_root(variance * own) + nan_if_aliased)
            intercept = intercept - slope * shift
            prediction = multiply_add(slope, further, prediction)
            if not problem.ridge:  # under which every row has a prediction
                tolerance = shift * shift * (2 * problem.tolerances[j]) ** 2
                undetermined = prediction + nan_if_aliased
                prediction = where_at_most(further * further, tolerance, prediction, undetermined)
        _write(out.params, to, intercept + _run(batch.shifts, last, at))
        _write(out.prediction, to, prediction + _run(batch.shifts, last, at))
        store(batch.products, 0, _status(batch, at, problem, residual, df))
        status, found = out.status[to:], batch.products[0]
        for lane in range(RUN):
            status[lane] = np.int32(found[lane])
