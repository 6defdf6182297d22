"""Factorising the summary in double-double, and solving with it to the summary's own precision."""

import math
from typing import Any, NamedTuple

import numpy as np

from truefit.kernels.compiled import helper, kernel, routine
from truefit.kernels.extended import (
    Pair,
    add_pair,
    add_product,
    pair_product,
    pair_quotient,
    pair_sum,
    tidy,
)
from truefit.kernels.lanes import LANES, load, multiply_add, store, zeros
from truefit.kernels.triangle import SLACK, entries, entry, place, put_entries, row_start

# A column is aliased when others reproduce it within this many machine epsilons of all involved.
_EPSILONS = 3.0
_SAVED_ROUNDING = 5e-15  # besides, floats may have been saved to 15 digits, as R and Excel do
_CLEARLY = 1.1
_MOST_REFINEMENTS = 20


class ColumnNorms(NamedTuple):
    """With an entry for each column of the moments."""

    spreads: np.ndarray  # the norm, after any centring
    tolerances: np.ndarray  # the norm of the roundings that it may carry
    penalties: np.ndarray  # what a ridge adds to its squares


@helper
def column_tolerance(epsilon: Any, uncentred: Any, centred: Any) -> Any:
    """The norm of the roundings that a column may carry, from its dtype's epsilon (0 for integers)
    and its norms. From Python it also takes arrays."""
    given = (_EPSILONS * epsilon + _SAVED_ROUNDING * (epsilon > 0)) * uncentred
    return np.maximum(given, _EPSILONS * 2.0**-52 * centred)


@helper
def _pair(gram: np.ndarray, i: int, j: int) -> Pair:
    return gram[0, place(i, j)], gram[1, place(i, j)]


@routine
def _spread(gram: np.ndarray, j: int, intercept: bool) -> Pair:
    """A column's sum of squares, about its mean if there is an intercept."""
    if not intercept or j == 0:
        return _pair(gram, j, j)
    high, low = pair_product(pair_quotient(_pair(gram, j, 0), _pair(gram, 0, 0)), _pair(gram, j, 0))
    return pair_sum(_pair(gram, j, j), (-high, -low))


@kernel
def describe(
    gram: np.ndarray, shifts: np.ndarray, roundings: np.ndarray, intercept: bool, out: ColumnNorms
) -> None:
    """Fill in each column's spread and tolerance."""
    for j in range(len(shifts)):
        out.spreads[j] = math.sqrt(max(_spread(gram, j, intercept)[0], 0.0))
        shifted = max(gram[0, place(j, j)], 0.0)
        uncentred = shifted + shifts[j] * (2.0 * gram[0, place(j, 0)] + shifts[j] * gram[0, 0])
        uncentred = math.sqrt(max(uncentred, 0.0))
        out.tolerances[j] = column_tolerance(roundings[j], uncentred, math.sqrt(shifted))


@routine
def _subtract(
    square: np.ndarray, row: int, factor: Pair, source: int, start: int, stop: int
) -> None:
    """Take a multiple of one row of pairs from another, over whole vectors."""
    stride, low = square.shape[2], square.shape[1] * square.shape[2]
    for k in range(start - start % LANES, stop, LANES):
        at, origin = row * stride + k, source * stride + k
        term = pair_product(
            (load(square, origin), load(square, low + origin)), (-factor[0], -factor[1])
        )
        total = pair_sum((load(square, at), load(square, low + at)), term)
        store(square, at, total[0])
        store(square, low + at, total[1])


@kernel
def factorise(
    gram: np.ndarray,
    norms: ColumnNorms,
    columns: np.ndarray,
    first: int,
    last: int,
    choices: int,
    rank: int,
    kept: np.ndarray,
    lower: np.ndarray,
    inverse: np.ndarray,
    relations: np.ndarray,
) -> int:
    """Take columns[first:last] in turn, keeping each that those kept before do not reproduce.

    With G = L·D·Lᵀ on the kept columns, row k of `lower` gets column k of L, its last row
    gets D, and `inverse` gets L⁻¹. Row i of `relations` gets the coefficients that reproduce
    the i-th aliased column, and last the norm that they leave over. All start as zeros. Unless
    `choices` is negative, just so many of the first columns are kept. Returns the number kept.
    """
    work, pivots = len(columns), len(columns) + 1  # two spare rows of `lower`
    for position in range(first, last):
        column = columns[position]
        for k in range(rank):
            lower[0, work, k], lower[1, work, k] = _pair(gram, column, kept[k])
            inverse[0, rank, k] = inverse[1, rank, k] = 0.0
        pivot = pair_sum(_pair(gram, column, column), (norms.penalties[column], 0.0))
        for k in range(rank):
            product = lower[0, work, k], lower[1, work, k]
            ratio = pair_quotient(product, (lower[0, pivots, k], lower[1, pivots, k]))
            pivot = pair_sum(pivot, pair_product(product, (-ratio[0], -ratio[1])))
            _subtract(lower, work, product, k, k + 1, rank)
            _subtract(inverse, rank, ratio, k, 0, k + 1)
            lower[0, k, rank], lower[1, k, rank] = ratio
        tolerance = norms.tolerances[column]
        for k in range(rank):
            tolerance += abs(inverse[0, rank, k]) * norms.tolerances[kept[k]]
        if choices >= 0:
            tolerance = 0.0 if position < choices else math.inf
        if pivot[0] > tolerance * tolerance:
            kept[rank], inverse[0, rank, rank] = column, 1.0
            lower[0, pivots, rank], lower[1, pivots, rank] = pivot
            rank += 1
        else:
            for k in range(rank):
                relations[position - rank, k] = -inverse[0, rank, k]
            relations[position - rank, -1] = math.sqrt(abs(pivot[0]))
    return rank


@kernel
def pivot(
    gram: np.ndarray,
    norms: ColumnNorms,
    columns: np.ndarray,
    step: int,
    order: np.ndarray,
    lower: np.ndarray,
) -> bool:
    """One step of a pivoted factorisation: set order[step] to the position of the column with most
    left beside its tolerance, and eliminate it. False if none has more left than its tolerance.

    Row k of `lower` gets what step k's column shares with each, and its last row what is left of
    each one's squares. It starts as zeros. The column of ones, if there, goes first.
    """
    count, best, most = len(columns), -1, 1.0
    for j in range(count):
        column = columns[j]
        if step == 0:
            squares = pair_sum(_pair(gram, column, column), (norms.penalties[column], 0.0))
            lower[0, count, j], lower[1, count, j] = squares
        # A column must be clearly better than an earlier one, or roundings would settle ties.
        strength = lower[0, count, j] / norms.tolerances[column] ** 2
        if strength > most:
            best, most = j, math.inf if column == 0 else strength * _CLEARLY
    if best < 0:
        return False
    order[step] = best
    for j in range(count):
        lower[0, step, j], lower[1, step, j] = _pair(gram, columns[best], columns[j])
    for k in range(step):
        own = lower[0, k, order[k]], lower[1, k, order[k]]
        _subtract(
            lower, step, pair_quotient((lower[0, k, best], lower[1, k, best]), own), k, 0, count
        )
    own = lower[0, step, best], lower[1, step, best] = lower[0, count, best], lower[1, count, best]
    for j in range(count):
        shared = lower[0, step, j], lower[1, step, j]
        high, low = pair_product(shared, pair_quotient(shared, own))
        left = pair_sum((lower[0, count, j], lower[1, count, j]), (-high, -low))
        lower[0, count, j], lower[1, count, j] = left
    lower[0, count, best] = -math.inf
    return True


@kernel
def normalise(rank: int, lower: np.ndarray, inverse: np.ndarray, covariance: np.ndarray) -> None:
    """Turn L⁻¹ into T = D^(-1/2)·L⁻¹, and add G⁻¹ = TᵀT to `covariance`."""
    stride = inverse.shape[2]
    for i in range(rank):
        scale = 1.0 / math.sqrt(lower[0, lower.shape[1] - 1, i]), 0.0
        for k in range(i + 1):
            value = pair_product((inverse[0, i, k], inverse[1, i, k]), scale)
            inverse[0, i, k], inverse[1, i, k] = value
        for j in range(i + 1):
            for k in range(0, i + 1, LANES):
                at = j * covariance.shape[1] + k
                term = load(inverse, i * stride + k)
                store(covariance, at, multiply_add(term, inverse[0, i, j], load(covariance, at)))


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
    explained = pair_sum(_spread(gram, target, intercept), (-squares[0], -squares[1]))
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
    """What the summary's own roundings can do to a solution: the error of the scaled slopes,
    the size to compare it with, and the error of the residual sum of squares."""
    epsilon = noise[0] / norms.spreads[0] ** 2  # of the sums that gave each block's means
    push, size, reach = noise[target] + epsilon * squares, 0.0, 0.0
    for i in range(len(kept)):
        column = kept[i]
        if column == 0:
            continue
        push += noise[column] * vector[0, column] ** 2
        size += (norms.spreads[column] * vector[0, column]) ** 2
        row = epsilon * covariance[i, i]
        for k in range(len(kept)):
            row += covariance[i, k] ** 2 * noise[kept[k]] if kept[k] else 0.0
        reach += row * norms.spreads[column] ** 2
    return math.sqrt(reach * push), max(math.sqrt(size), norms.spreads[target] / 1000), push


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
    """Fill `vector`, which starts as zeros, refining until the summary has no more to give.

    Returns what `measure` does, and then what `_assess` does.
    """
    vector[0, target], reach = -1.0, 0.0
    for k in range(len(kept)):
        work[0, kept[k]] = -gram[0, place(kept[k], target)]
        reach += covariance[k, k] * norms.spreads[kept[k]] ** 2
    fall = _correct(kept, inverse, norms, vector, work)[1]
    for _ in range(_MOST_REFINEMENTS):
        residual, explained, penalty = _measure(
            gram, norms, leading, target, intercept, vector, work
        )
        before = fall
        size, fall = _correct(kept, inverse, norms, vector, work)
        # The sum of squares falls steadily. The steps' lengths, if ill conditioned, do not.
        remaining = math.sqrt(reach * fall * min(fall / before, 1.0)) if before else 0.0
        if remaining <= 1e-24 * size or fall > before / 4:
            break
    if not penalty:
        residual, explained = residual - fall, max(explained + fall, 0.0)
    residual = max(residual, 0.0)
    error, size, residual_error = _assess(kept, covariance, norms, noise, target, vector, residual)
    return residual, explained, penalty, error + remaining, size, residual_error


@kernel
def mirror_and_reach(
    covariance: np.ndarray, inverse: np.ndarray, norms: ColumnNorms, kept: np.ndarray
) -> float:
    """Complete a covariance from its lower triangle. Returns the largest ratio of a column's
    tolerance to its pivot, which is 1 or more if it is aliased."""
    worst = 0.0
    for i in range(len(kept)):
        ratio = 0.0
        for k in range(i + 1):
            covariance[k, i] = covariance[i, k]
            ratio += abs(inverse[0, i, k]) * norms.tolerances[kept[k]]
        worst = max(worst, ratio)
    return worst


@kernel
def whiten_column(
    gram: np.ndarray, kept: np.ndarray, inverse: np.ndarray, column: int, out: np.ndarray
) -> None:
    for i in range(len(kept)):
        total = 0.0, 0.0
        for k in range(i + 1):
            term = pair_product((inverse[0, i, k], inverse[1, i, k]), _pair(gram, column, kept[k]))
            total = pair_sum(total, term)
        out[i] = total[0]
