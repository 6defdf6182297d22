"""Factorising the moments in double-double, and telling which columns are aliased."""

import math
from typing import Any, NamedTuple

import numpy as np

from truefit.kernels.compiled import helper, kernel, routine
from truefit.kernels.extended import (
    Pair,
    pair_product,
    pair_quotient,
    pair_sum,
    two_sum,
)
from truefit.kernels.lanes import LANES, load, multiply_add, store, zeros
from truefit.kernels.triangle import index_of

# A column is aliased when others reproduce it within this many machine epsilons of all involved.
_EPSILONS = 3.0
_SAVED_ROUNDING = 5e-15  # besides, floats may have been saved to 15 digits, as R and Excel do
_CLEARLY = 1.1  # times better than an earlier column, or else roundings would settle ties
_STRIP = 16


class ColumnNorms(NamedTuple):
    """With an entry for each column of the moments."""

    spreads: np.ndarray  # the norm, after any centring
    tolerances: np.ndarray  # the norm of the roundings that it may carry
    penalties: np.ndarray  # what a ridge adds to its squares

    @property
    def is_varying(self) -> np.ndarray:
        """False for a constant column beside an intercept, and for a column of zeros."""
        return self.spreads > 2 * self.tolerances


@helper
def column_tolerance(epsilon: Any, uncentred: Any, centred: Any) -> Any:
    """The norm of the roundings that a column may carry, from its dtype's epsilon (0 for integers)
    and its norms. From Python it also takes arrays."""
    given = (_EPSILONS * epsilon + _SAVED_ROUNDING * (epsilon > 0)) * uncentred
    return np.maximum(given, _EPSILONS * 2.0**-52 * centred)


@helper
def product_of(gram: np.ndarray, i: int, j: int) -> Pair:
    return gram[0, index_of(i, j)], gram[1, index_of(i, j)]


@routine
def centred_squares(gram: np.ndarray, j: int, intercept: bool) -> Pair:
    """A column's sum of squares, about its mean if there is an intercept."""
    if not intercept or j == 0:
        return product_of(gram, j, j)
    high, low = pair_product(
        pair_quotient(product_of(gram, j, 0), product_of(gram, 0, 0)), product_of(gram, j, 0)
    )
    return pair_sum(product_of(gram, j, j), (-high, -low))


@kernel
def fill_norms(
    gram: np.ndarray, shifts: np.ndarray, roundings: np.ndarray, intercept: bool, out: ColumnNorms
) -> None:
    """Fill in each column's spread and tolerance."""
    for j in range(len(shifts)):
        out.spreads[j] = math.sqrt(max(centred_squares(gram, j, intercept)[0], 0.0))
        shifted = max(gram[0, index_of(j, j)], 0.0)
        uncentred = shifted + shifts[j] * (2.0 * gram[0, index_of(j, 0)] + shifts[j] * gram[0, 0])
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
        high, lost = two_sum(load(square, at), term[0])
        rest = lost + (load(square, low + at) + term[1])
        total = high + rest  # if `rest` is the larger, this loses no more than summing it did
        store(square, at, total)
        store(square, low + at, rest - (total - high))


@helper
def _tolerance(
    norms: ColumnNorms, column: int, kept: np.ndarray, inverse: np.ndarray, rank: int
) -> float:
    """The roundings of a column, and of the multiples of earlier ones in its row of `inverse`."""
    tolerance = norms.tolerances[column]
    for k in range(rank):
        tolerance += abs(inverse[0, rank, k]) * norms.tolerances[kept[k]]
    return tolerance


@kernel
def invert(
    norms: ColumnNorms,
    kept: np.ndarray,
    first: int,
    last: int,
    lower: np.ndarray,
    inverse: np.ndarray,
) -> bool:
    """Fill the rows of `inverse` that `factorise` left out. False if a column is aliased."""
    for row in range(first, last):
        for k in range(row):
            _subtract(inverse, row, (lower[0, k, row], lower[1, k, row]), k, 0, k + 1)
        if not lower[0, -1, row] > _tolerance(norms, kept[row], kept, inverse, row) ** 2:
            return False
    return True


@kernel
def factorise(
    gram: np.ndarray,
    norms: ColumnNorms,
    columns: np.ndarray,
    first: int,
    last: int,
    choices: int,
    with_inverse: bool,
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

    Unless `with_inverse`, some aliased columns may be kept, which `invert` then finds.
    """
    work, pivots = len(columns), len(columns) + 1  # two spare rows of `lower`
    for position in range(first, last):
        column = columns[position]
        for k in range(rank):
            lower[0, work, k], lower[1, work, k] = product_of(gram, column, kept[k])
            inverse[0, rank, k] = inverse[1, rank, k] = 0.0
        pivot = pair_sum(product_of(gram, column, column), (norms.penalties[column], 0.0))
        for k in range(rank):
            product = lower[0, work, k], lower[1, work, k]
            ratio = pair_quotient(product, (lower[0, pivots, k], lower[1, pivots, k]))
            pivot = pair_sum(pivot, pair_product(product, (-ratio[0], -ratio[1])))
            _subtract(lower, work, product, k, k + 1, rank)
            if with_inverse:
                _subtract(inverse, rank, ratio, k, 0, k + 1)
            lower[0, k, rank], lower[1, k, rank] = ratio
        tolerance = _tolerance(norms, column, kept, inverse, rank)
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
            squares = pair_sum(product_of(gram, column, column), (norms.penalties[column], 0.0))
            lower[0, count, j], lower[1, count, j] = squares
        strength = lower[0, count, j] / norms.tolerances[column] ** 2
        if strength > most:
            best, most = j, math.inf if column == 0 else strength * _CLEARLY
    if best < 0:
        return False
    order[step] = best
    for j in range(count):
        lower[0, step, j], lower[1, step, j] = product_of(gram, columns[best], columns[j])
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
    for top in range(0, rank, _STRIP):  # whose rows of T stay in the cache
        stop = min(top + _STRIP, rank)
        for j in range(stop):
            for k in range(0, j + 1, LANES):
                total = zeros(1)
                for i in range(max(top, j), stop):
                    factor = inverse[0, np.uint64(i), np.uint64(j)]
                    total = multiply_add(load(inverse, i * stride + k), factor, total)
                at = j * covariance.shape[1] + k
                store(covariance, at, load(covariance, at) + total)
    for j in range(rank):
        for k in range(j):
            covariance[k, j] = covariance[j, k]


@kernel
def mirror_and_test(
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
