"""Regressing a column on a factor's, refined to the moments' own precision, with error bounds."""

import math
from typing import NamedTuple

import numpy as np

from truefit.kernels.cholesky import ColumnNorms, centred_squares, product_of
from truefit.kernels.compiled import helper, kernel, routine
from truefit.kernels.extended import add_pair, add_product, pair_product, pair_sum, tidy
from truefit.kernels.lanes import LANES, lane_sum, load, multiply_add, zeros
from truefit.kernels.triangle import SLACK, entries, entry, index_of, put_entries, row_start

_MOST_REFINEMENTS = 20


class Workspace(NamedTuple):
    """For `measure` and `regress`. Each has an entry for every column, and padding."""

    gradient: np.ndarray  # half that of the penalised sum of squares
    product: np.ndarray  # triples
    scratch: np.ndarray  # two rows


def workspace(width: int) -> Workspace:
    size = width + SLACK
    return Workspace(np.zeros(size), np.zeros((3, size)), np.zeros((2, size)))


@routine
def _multiply(gram: np.ndarray, vector: np.ndarray, leading: int, work: Workspace) -> None:
    """The product G·vector for a vector of pairs, on the leading rows and where it is not zero."""
    size, product, seen = len(work.gradient), work.product, work.scratch
    for j in range(size):
        seen[0, j] = seen[1, j] = 0.0
    for i in range(vector.shape[1]):
        # Lanes past a row's end meet zeros here, or overwrite entries that are yet to be set.
        own = seen[0, i], seen[1, i] = vector[0, i], vector[1, i]
        if i >= leading and own[0] == 0.0:
            product[0, i] = product[1, i] = product[2, i] = 0.0
            continue
        sums = zeros(1), zeros(1), zeros(1)
        for j in range(0, i + 1, LANES):
            values = entries(gram, row_start(i) + j)
            sums = add_product(sums, values, (load(seen, j), load(seen, size + j)))
            put_entries(product, j, add_product(entries(product, j), values, own))
        put_entries(product, i, sums)
        total = 0.0, 0.0, 0.0
        for lane in range(i, i + LANES):
            total = add_pair(total, (product[0, lane], product[1, lane]))
            total = total[0], total[1], total[2] + product[2, lane]
        product[0, i], product[1, i], product[2, i] = total


@routine
def _measure(
    gram: np.ndarray,
    norms: ColumnNorms,
    leading: int,
    target: int,
    intercept: bool,
    vector: np.ndarray,
    work: Workspace,
) -> tuple[float, float, float]:
    """For coefficients with -1 at the target: the residual and explained sums of squares, and the
    penalty. Half the penalised sum's gradient on the leading columns is left in `work`."""
    _multiply(gram, vector, leading, work)
    squares, penalty = (0.0, 0.0), 0.0
    for j in range(vector.shape[1]):
        value = vector[0, j], vector[1, j]
        if j >= leading and value[0] == 0.0:
            continue
        product = tidy(entry(work.product, j))
        squares = pair_sum(squares, pair_product((product[0], product[1]), value))
        work.gradient[j] = tidy(add_product(product, (norms.penalties[j], 0.0, 0.0), value))[0]
        penalty += norms.penalties[j] * value[0] * value[0]
    explained = pair_sum(centred_squares(gram, target, intercept), (-squares[0], -squares[1]))
    return squares[0], explained[0], penalty


measure = kernel(_measure.py_func)


@routine
def _correct(
    kept: np.ndarray, inverse: np.ndarray, norms: ColumnNorms, vector: np.ndarray, work: Workspace
) -> tuple[float, float]:
    """Take G⁻¹·gradient from the coefficients. Returns their scaled size, and the decrease in the
    sum of squares. Float64 is enough: the next exact gradient repairs this step's roundings."""
    rank, decrease, size = len(kept), 0.0, 0.0
    gradient, step = work.scratch[0], work.scratch[1]  # on the kept columns
    for k in range(rank):
        gradient[k], step[k] = work.gradient[kept[k]], 0.0
    for i in range(rank):
        row, sums, whole = inverse[0, i], zeros(1), i - i % LANES
        for k in range(0, whole, LANES):
            sums = multiply_add(load(row, k), load(gradient, k), sums)
        whitened = lane_sum(sums)
        for k in range(whole, i + 1):
            whitened += row[k] * gradient[k]
        for k in range(i + 1):
            step[k] += row[k] * whitened
        decrease += whitened * whitened
    for k in range(rank):
        j = kept[k]
        vector[0, j], vector[1, j] = pair_sum((vector[0, j], vector[1, j]), (-step[k], 0.0))
        size += (vector[0, j] * norms.spreads[j]) ** 2
    return math.sqrt(size), decrease


@helper
def _assess(
    kept: np.ndarray,
    covariance: np.ndarray,
    norms: ColumnNorms,
    noise: np.ndarray,
    target: int,
    vector: np.ndarray,
    squares: float,
    kept_noise: np.ndarray,
) -> tuple[float, float, float]:
    """What the moments' own roundings can do to a solution: the error of the scaled slopes,
    the size to compare it with, and the error of the residual sum of squares."""
    epsilon = noise[0] / norms.spreads[0] ** 2  # of the sums that gave each block's means
    squares_error, size, amplification = noise[target] + epsilon * squares, 0.0, 0.0
    whole = len(kept) - len(kept) % LANES
    for k in range(len(kept)):
        kept_noise[k] = noise[kept[k]] if kept[k] else 0.0
    for i in range(len(kept)):
        column, sums = kept[i], zeros(1)
        if column == 0:
            continue
        squares_error += noise[column] * vector[0, column] ** 2
        size += (norms.spreads[column] * vector[0, column]) ** 2
        for k in range(0, whole, LANES):
            values = load(covariance[i], k)
            sums = multiply_add(values * values, load(kept_noise, k), sums)
        row = epsilon * covariance[i, i] + lane_sum(sums)
        for k in range(whole, len(kept)):
            row += covariance[i, k] ** 2 * kept_noise[k]
        amplification += row * norms.spreads[column] ** 2
    return (
        math.sqrt(amplification * squares_error),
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
    work: Workspace,
) -> tuple[float, float, float, float, float, float]:
    """Fill `vector`, which starts as zeros, refining until the moments have no more to give.

    Returns what `measure` does, and then what `_assess` does.
    """
    vector[0, target], amplification = -1.0, 0.0
    for k in range(len(kept)):
        work.gradient[kept[k]] = -gram[0, index_of(kept[k], target)]
        amplification += covariance[k, k] * norms.spreads[kept[k]] ** 2
    decrease = _correct(kept, inverse, norms, vector, work)[1]
    for _ in range(_MOST_REFINEMENTS):
        residual, explained, penalty = _measure(
            gram, norms, leading, target, intercept, vector, work
        )
        before = decrease
        size, decrease = _correct(kept, inverse, norms, vector, work)
        # The sum of squares falls steadily. The steps' lengths, if ill conditioned, do not.
        remaining = (
            math.sqrt(amplification * decrease * min(decrease / before, 1.0)) if before else 0.0
        )
        if remaining <= 1e-24 * size or decrease > before / 4:
            break
    if not penalty:
        residual, explained = residual - decrease, max(explained + decrease, 0.0)
    residual = max(residual, 0.0)
    error, size, residual_error = _assess(
        kept, covariance, norms, noise, target, vector, residual, work.scratch[0]
    )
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
