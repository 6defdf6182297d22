"""Regressing a column on a factor's, refined to the moments' own precision, with error bounds."""

import math

import numpy as np

from truefit.kernels.cholesky import ColumnNorms, centred_squares, product_of
from truefit.kernels.compiled import helper, kernel, routine
from truefit.kernels.extended import add_pair, add_product, pair_product, pair_sum, tidy
from truefit.kernels.lanes import LANES, load, zeros
from truefit.kernels.triangle import SLACK, entries, entry, place, put_entries, row_start

_MOST_REFINEMENTS = 20


def workspace(width: int) -> np.ndarray:
    """For `measure` and `regress`: three rows for a vector of triples, and two more."""
    return np.zeros((5, width + SLACK))


@routine
def _multiply(gram: np.ndarray, vector: np.ndarray, leading: int, work: np.ndarray) -> None:
    """work[:3] = G·vector for a vector of pairs, on the leading rows and where it is not zero."""
    size = work.shape[1]
    for j in range(size):
        work[3, j] = work[4, j] = 0.0
    for i in range(vector.shape[1]):
        # Lanes past a row's end meet zeros here, or spoil entries that are yet to be set.
        own = work[3, i], work[4, i] = vector[0, i], vector[1, i]
        if i >= leading and own[0] == 0.0:
            work[0, i] = work[1, i] = work[2, i] = 0.0
            continue
        sums = zeros(1), zeros(1), zeros(1)
        for j in range(0, i + 1, LANES):
            values = entries(gram, row_start(i) + j)
            sums = add_product(sums, values, (load(work, 3 * size + j), load(work, 4 * size + j)))
            put_entries(work, j, add_product(entries(work, j), values, own))
        put_entries(work, i, sums)
        total = 0.0, 0.0, 0.0
        for lane in range(i, i + LANES):
            total = add_pair(total, (work[0, lane], work[1, lane]))
            total = total[0], total[1], total[2] + work[2, lane]
        work[0, i], work[1, i], work[2, i] = total


@routine
def _measure(
    gram: np.ndarray,
    norms: ColumnNorms,
    leading: int,
    target: int,
    intercept: bool,
    vector: np.ndarray,
    work: np.ndarray,
) -> tuple[float, float, float]:
    """For coefficients with -1 at the target: the residual and explained sums of squares, and the
    penalty. Half the penalised sum's gradient on the leading columns is left in work[0]."""
    _multiply(gram, vector, leading, work)
    squares, penalty = (0.0, 0.0), 0.0
    for j in range(vector.shape[1]):
        value = vector[0, j], vector[1, j]
        if j >= leading and value[0] == 0.0:
            continue
        product = tidy(entry(work, j))
        squares = pair_sum(squares, pair_product((product[0], product[1]), value))
        work[0, j] = tidy(add_product(product, (norms.penalties[j], 0.0, 0.0), value))[0]
        penalty += norms.penalties[j] * value[0] * value[0]
    explained = pair_sum(centred_squares(gram, target, intercept), (-squares[0], -squares[1]))
    return squares[0], explained[0], penalty


measure = kernel(_measure.py_func)


@routine
def _correct(
    kept: np.ndarray, inverse: np.ndarray, norms: ColumnNorms, vector: np.ndarray, work: np.ndarray
) -> tuple[float, float]:
    """Take G⁻¹·work[0] from the coefficients. Returns their scaled size, and the fall in the sum
    of squares. Float64 is enough here: the next exact gradient repairs this step's roundings."""
    rank, fall, size = len(kept), 0.0, 0.0
    for k in range(rank):
        work[1, k], work[2, k] = work[0, kept[k]], 0.0
    for i in range(rank):
        whitened = 0.0
        for k in range(i + 1):
            whitened += inverse[0, i, k] * work[1, k]
        for k in range(i + 1):
            work[2, k] += inverse[0, i, k] * whitened
        fall += whitened * whitened
    for k in range(rank):
        j = kept[k]
        vector[0, j], vector[1, j] = pair_sum((vector[0, j], vector[1, j]), (-work[2, k], 0.0))
        size += (vector[0, j] * norms.spreads[j]) ** 2
    return math.sqrt(size), fall


@helper
def _assess(
    kept: np.ndarray,
    covariance: np.ndarray,
    norms: ColumnNorms,
    noise: np.ndarray,
    target: int,
    vector: np.ndarray,
    squares: float,
) -> tuple[float, float, float]:
    """What the moments' own roundings can do to a solution: the error of the scaled slopes,
    the size to compare it with, and the error of the residual sum of squares."""
    epsilon = noise[0] / norms.spreads[0] ** 2  # of the sums that gave each block's means
    squares_error, size, gain = noise[target] + epsilon * squares, 0.0, 0.0
    for i in range(len(kept)):
        column = kept[i]
        if column == 0:
            continue
        squares_error += noise[column] * vector[0, column] ** 2
        size += (norms.spreads[column] * vector[0, column]) ** 2
        row = epsilon * covariance[i, i]
        for k in range(len(kept)):
            row += covariance[i, k] ** 2 * noise[kept[k]] if kept[k] else 0.0
        gain += row * norms.spreads[column] ** 2
    return (
        math.sqrt(gain * squares_error),
        max(math.sqrt(size), norms.spreads[target] / 1000),
        squares_error,
    )


@kernel
def regress(
    gram: np.ndarray,
    noise: np.ndarray,
    norms: ColumnNorms,
    kept: np.ndarray,
    inverse: np.ndarray,
    covariance: np.ndarray,
    leading: int,
    target: int,
    intercept: bool,
    vector: np.ndarray,
    work: np.ndarray,
) -> tuple[float, float, float, float, float, float]:
    """Fill `vector`, which starts as zeros, refining until the moments have no more to give.

    Returns what `measure` does, and then what `_assess` does.
    """
    vector[0, target], gain = -1.0, 0.0
    for k in range(len(kept)):
        work[0, kept[k]] = -gram[0, place(kept[k], target)]
        gain += covariance[k, k] * norms.spreads[kept[k]] ** 2
    fall = _correct(kept, inverse, norms, vector, work)[1]
    for _ in range(_MOST_REFINEMENTS):
        residual, explained, penalty = _measure(
            gram, norms, leading, target, intercept, vector, work
        )
        before = fall
        size, fall = _correct(kept, inverse, norms, vector, work)
        # The sum of squares falls steadily. The steps' lengths, if ill conditioned, do not.
        remaining = math.sqrt(gain * fall * min(fall / before, 1.0)) if before else 0.0
        if remaining <= 1e-24 * size or fall > before / 4:
            break
    if not penalty:
        residual, explained = residual - fall, max(explained + fall, 0.0)
    residual = max(residual, 0.0)
    error, size, residual_error = _assess(kept, covariance, norms, noise, target, vector, residual)
    return residual, explained, penalty, error + remaining, size, residual_error


@kernel
def whiten_column(
    gram: np.ndarray, kept: np.ndarray, inverse: np.ndarray, column: int, out: np.ndarray
) -> None:
    for i in range(len(kept)):
        total = 0.0, 0.0
        for k in range(i + 1):
            term = pair_product(
                (inverse[0, i, k], inverse[1, i, k]), product_of(gram, column, kept[k])
            )
            total = pair_sum(total, term)
        out[i] = total[0]
