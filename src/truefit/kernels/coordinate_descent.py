"""The lasso's iterations, on compressed columns that are centred only implicitly."""

import math
from typing import NamedTuple

import numpy as np

from truefit.kernels.compiled import helper, kernel
from truefit.kernels.lanes import LANES, lane_sum, load, multiply_add, store, zeros
from truefit.kernels.lasso_steps import soft_threshold
from truefit.kernels.sparse_rows import conjugate_step


class Centred(NamedTuple):
    """Columns less their projection on the intercept's, which is never subtracted since it would
    fill them in."""

    starts: np.ndarray  # these three are a CSC matrix, in which each column's rows rise
    rows: np.ndarray
    values: np.ndarray
    unit: np.ndarray  # the intercept's column, of length 1, or zeros without an intercept
    shares: np.ndarray  # each column's product with it


@helper
def _in_vectors(matrix: Centred, j: int) -> int:
    """How many of a column's first entries can be taken by vectors, as it has every row."""
    count = len(matrix.unit)
    return count & -LANES if matrix.starts[j + 1] - matrix.starts[j] == count else 0


@helper
def _dot(matrix: Centred, j: int, vector: np.ndarray) -> float:
    start, whole, total = matrix.starts[j], _in_vectors(matrix, j), 0.0
    if whole:
        sums, others = zeros(1), zeros(1)
        for i in range(0, whole, LANES):
            sums, others = (
                others,
                multiply_add(load(matrix.values, start + i), load(vector, i), sums),
            )
        total = lane_sum(sums + others)
    for at in range(np.uint64(start + whole), np.uint64(matrix.starts[j + 1])):
        total += matrix.values[at] * vector[np.uint32(matrix.rows[at])]
    return total


@helper
def _add(matrix: Centred, j: int, factor: float, vector: np.ndarray) -> None:
    start, whole = matrix.starts[j], _in_vectors(matrix, j)
    for i in range(0, whole, LANES):
        store(vector, i, multiply_add(load(matrix.values, start + i), factor, load(vector, i)))
    for at in range(np.uint64(start + whole), np.uint64(matrix.starts[j + 1])):
        vector[np.uint32(matrix.rows[at])] += factor * matrix.values[at]


@kernel
def weigh(matrix: Centred, roots: np.ndarray, squares: np.ndarray, centred: np.ndarray) -> None:
    """Multiply each row by its root, and find `shares` and both kinds of sums of squares."""
    values, unit = matrix.values, matrix.unit
    for j in range(len(squares)):
        start, stop = np.uint64(matrix.starts[j]), np.uint64(matrix.starts[j + 1])
        share, total, about_mean, covered = 0.0, 0.0, 0.0, 0.0
        for at in range(start, stop):
            row = np.uint32(matrix.rows[at])
            values[at] = value = values[at] * roots[row]
            share, total = share + value * unit[row], total + value * value
        # The entries' part about the mean, and then the zeros', so that nothing cancels.
        for at in range(start, stop):
            own = unit[np.uint32(matrix.rows[at])]
            about_mean, covered = about_mean + (values[at] - share * own) ** 2, covered + own * own
        if stop - start < len(unit):
            about_mean += share * share * max(1.0 - covered, 0.0)
        matrix.shares[j], squares[j], centred[j] = share, total, about_mean


@kernel
def multiply(matrix: Centred, columns: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = 0.0
    share = 0.0
    for k in range(len(columns)):
        _add(matrix, columns[k], factors[k], out)
        share += matrix.shares[columns[k]] * factors[k]
    for i in range(len(out)):
        out[i] -= share * matrix.unit[i]


@kernel
def correlate(matrix: Centred, columns: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    share = 0.0
    for i in range(len(vector)):
        share += matrix.unit[i] * vector[i]
    for k in range(len(columns)):
        out[k] = _dot(matrix, columns[k], vector) - share * matrix.shares[columns[k]]


@kernel
def conjugate_steps(
    matrix: Centred,
    columns: np.ndarray,
    ridges: np.ndarray,
    reciprocals: np.ndarray,
    tolerance: float,
    steps: int,
    vectors: np.ndarray,
    fitted: np.ndarray,
) -> tuple[float, bool]:
    """Conjugate gradients on XᵀX + ridges, whose diagonal has these reciprocals. Returns the
    gradient's scaled norm, and whether more steps would help. `fitted` is room for a column."""
    position, gradient, direction, product = vectors[0], vectors[1], vectors[2], vectors[3]
    squares = 0.0
    for k in range(len(columns)):
        squares += gradient[k] ** 2 * reciprocals[k]
    for _ in range(steps):
        if math.sqrt(squares) <= tolerance:
            return math.sqrt(squares), False
        multiply(matrix, columns, direction, fitted)
        correlate(matrix, columns, fitted, product)
        curvature, diagonal = 0.0, 0.0
        for k in range(len(columns)):
            product[k] += ridges[k] * direction[k]
            curvature += direction[k] * product[k]
            diagonal += direction[k] ** 2 / reciprocals[k]
        if not curvature > 1e-14 * diagonal:
            return math.sqrt(squares), False
        squares = conjugate_step(
            position, gradient, direction, product, curvature, reciprocals, squares
        )
    return math.sqrt(squares), True


@kernel
def descend(
    matrix: Centred,
    squares: np.ndarray,
    ridges: np.ndarray,
    thresholds: np.ndarray,
    positive: bool,
    columns: np.ndarray,
    sweeps: int,
    slopes: np.ndarray,
    residuals: np.ndarray,
) -> None:
    """Sweeps of coordinate descent. The squares are centred, and the residuals must start so."""
    drift = 0.0  # the residuals' product with the intercept's column
    for _ in range(sweeps):
        for j in columns:
            partial = _dot(matrix, j, residuals) - matrix.shares[j] * drift + squares[j] * slopes[j]
            slope = soft_threshold(partial, thresholds[j], positive) / (squares[j] + ridges[j])
            change = slope - slopes[j]
            if change != 0.0:
                slopes[j], drift = slope, drift - change * matrix.shares[j]
                _add(matrix, j, -change, residuals)
