"""The moments of many groups whose rows come in any order, and the sums for their robust errors.

Each thread takes a range of the groups, so nothing needs merging.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from truefit.kernels.bulk.exact_solve import Factors, combination, coordinate, read_row
from truefit.kernels.bulk.fast_solve import (
    Batch,
    Estimates,
    Problem,
    in_range,
    solve_batch,
    weight_in_range,
)
from truefit.kernels.bulk.stack import Stack, Work, add_row, value_at
from truefit.kernels.columns import FIRST_DATA, SCRATCH, TILE, WEIGHT, aligned, upcoming, widen
from truefit.kernels.compiled import helper, kernel
from truefit.kernels.extended import pair_product, pair_quotient, pair_sum, two_sum
from truefit.kernels.lanes import LANES, load, multiply_add, peek, prefetch, store
from truefit.kernels.triangle import row_start
from truefit.kernels.weights import is_weighted, weigh

_PLAIN_ROWS = 64  # of a group, that are summed in float64 before the sum moves to a pair
_COLUMN = 2 * TILE + LANES  # a tile of pairs, and a gap, or a row would share one set of the cache
_LOOK_AHEAD = 8  # rows


class GroupSums(NamedTuple):
    """The fast tier's, with a row for each group."""

    recent: np.ndarray  # the count of rows, the other columns' shifts, and the triangle
    earlier: np.ndarray  # the triangle, as pairs


def new_group_sums(count: int, width: int) -> GroupSums:
    size = row_start(width)
    return GroupSums(np.zeros((count, width + size)), np.zeros((count, 2, size)))


def new_room(width: int) -> tuple[np.ndarray, np.ndarray]:
    """The `scratch` and `chosen` of `sum_groups`."""
    return aligned(SCRATCH + _COLUMN * width), np.zeros(TILE + 1, np.uint64)


@helper
def _select(codes: np.ndarray, first: int, last: int, sums: GroupSums, chosen: np.ndarray) -> int:
    """List the rows of the groups in a range, and start to fetch their sums."""
    count = 0
    for k in range(np.uint64(len(codes))):
        chosen[np.uint64(count)] = k
        count += int(np.uint64(codes[k] - first) < np.uint64(last - first))
    if sums.recent.size > 100_000:  # too many to stay in the cache
        for k in range(count):
            address: Any = (
                np.intp(sums.recent.ctypes.data) + codes[chosen[k]] * sums.recent.strides[0]
            )
            for offset in range(0, sums.recent.strides[0] + 56, 64):
                prefetch(address + offset)
    return count


@kernel
def sum_groups(
    table: np.ndarray,
    codes: np.ndarray,
    first: int,
    last: int,
    intercept: bool,
    columns: Any,
    scratch: np.ndarray,
    chosen: np.ndarray,
    sums: GroupSums,
) -> None:
    """Each group is shifted by its first row. Only the length of `columns` is used: as a tuple's,
    it is known to the compiler, which then unrolls the products."""
    width, weighted = len(columns), is_weighted(table)
    address = np.intp(scratch.ctypes.data) + 8 * SCRATCH
    values = SCRATCH  # of one row, shifted, in the place of the column of ones
    for start in range(0, len(codes), TILE):
        own = codes[start : start + TILE]
        count = _select(own, first, last, sums, chosen)
        if not count:
            continue
        if weighted:
            weigh(table, start, len(own), 1.0, scratch)
            for k in range(0, len(own), LANES):
                store(scratch, WEIGHT + k, weight_in_range(load(scratch, WEIGHT + k)))
        for j in range(1, width):
            at = SCRATCH + _COLUMN * j
            widen(table, FIRST_DATA + j - 1, start, len(own), scratch, at)
            ahead = upcoming(table, j - 1, start + TILE)
            for k in range(0, len(own), LANES):
                prefetch(ahead + 8 * k)
                store(scratch, at + k, in_range(load(scratch, at + k)))
        for k in range(np.uint64(count)):
            row = chosen[k]
            recent, tile = sums.recent[np.uint64(own[row])], address + 8 * np.intp(row)
            if intercept and not recent[0]:
                for j in range(1, width):
                    recent[j] = peek(tile + 8 * _COLUMN * j, np.float64)
            recent[0] += 1.0
            weight = scratch[np.uint64(WEIGHT) + row] if weighted else 1.0
            recent[width] += weight
            for i in range(1, width):
                high = tile + 8 * _COLUMN * i
                value = peek(high, np.float64) - recent[i] + peek(high + 8 * TILE, np.float64)
                scratch[values + i], left = value, value * weight
                at = width + row_start(i)
                recent[at] += left
                for j in range(1, i + 1):
                    recent[at + j] = multiply_add(left, scratch[values + j], recent[at + j])
            if not int(recent[0]) & (_PLAIN_ROWS - 1):
                earlier = sums.earlier[own[row]]
                for at in range(earlier.shape[1]):
                    earlier[0, at], lost = two_sum(earlier[0, at], recent[width + at])
                    earlier[1, at], recent[width + at] = earlier[1, at] + lost, 0.0


@kernel
def solve_groups(
    sums: GroupSums,
    nobs: np.ndarray,
    first: int,
    last: int,
    problem: Problem,
    batch: Batch,
    out: Estimates,
) -> None:
    width = len(batch.shifts)
    for start in range(first, last, TILE):
        count = min(TILE, last - start)
        for k in range(count):
            recent, earlier = sums.recent[start + k], sums.earlier[start + k]
            batch.nobs[0, k] = nobs[start + k]
            for j in range(1, width):
                batch.shifts[j, k] = recent[j]
            for at in range(len(batch.sums)):
                more = earlier[0, at] + earlier[1, at] if recent[0] >= _PLAIN_ROWS else 0.0
                batch.sums[at, k] = recent[width + at] + more
        solve_batch(batch, count, problem, out, start)


@helper
def _row_in_turn(table: np.ndarray, order: np.ndarray, k: int) -> int:
    """order[k]. A later row is fetched meanwhile."""
    later = order[min(k + _LOOK_AHEAD, len(order) - 1)]
    for column in range(len(table)):
        prefetch(table[column].address + later * table[column].stride)
    return order[k]


@kernel
def sum_groups_exactly(
    table: np.ndarray, places: np.ndarray, order: np.ndarray, work: Work, out: Stack
) -> None:
    """Add the rows in `order`. `places` gives each row's place in the stack."""
    for k in range(len(order)):
        row = _row_in_turn(table, order, k)
        add_row(out, np.int64(places[row]), table, row, 1.0, np.int64(0), work)


class ScoreSums(NamedTuple):
    """For each group, twice: over the scores, and over the rows of leverage 1, which have none."""

    matrices: np.ndarray  # lower triangles, in orthonormal coordinates
    variances: np.ndarray  # of the kept parameters, summed as squares so that nothing cancels
    # Here both are over the scores: the greatest of [weight, predictors], and then of
    # [1 / (1 - leverage), -predictors].
    greatest: np.ndarray


@kernel
def sum_scores(
    table: np.ndarray,
    codes: np.ndarray,
    order: np.ndarray,
    stack: Stack,
    factors: Factors,
    loadings: np.ndarray,
    resolutions: np.ndarray,
    power: int,
    scratch: np.ndarray,
    out: ScoreSums,
) -> None:
    """Each squared score is divided by a `power` of 1 - leverage, unless that is within the
    group's resolution of zero. `loadings` has each parameter's orthonormal coordinates."""
    row, coordinates = scratch[:2], scratch[2]
    for k in range(len(order)):
        position = _row_in_turn(table, order, k)
        fit = np.int64(codes[position])
        read_row(stack, fit, table, position, row)
        rank, count = factors.ranks[fit], value_at(table, 1, position)[0]
        weight = math.ldexp(value_at(table, 0, position)[0], -stack.exponents[fit, 0])
        complement = 1.0, 0.0
        for i in range(rank):
            own = coordinate(factors, fit, i, row)
            coordinates[i] = own[0]
            if power:  # the factor's rows have unit length only to float64's precision
                scale = factors.inverses[fit, 0, i, i], 0.0
                pivot = factors.pivots[fit, 0, i], factors.pivots[fit, 1, i]
                length = pair_product(pair_product(scale, scale), pivot)
                square = pair_quotient(pair_product(own, own), length)
                complement = pair_sum(complement, pair_product(square, (-weight, 0.0)))
        which, squares = 1, weight
        if not power or complement[0] > resolutions[fit]:
            residual = combination(factors, fit, row, row.shape[1])[0]
            which, squares = 0, count * (weight * residual) ** 2 / complement[0] ** power
        for j in range(out.greatest.shape[2] if power and not which else 0):
            value = value_at(table, FIRST_DATA + j - 1, position)[0] if j else weight
            out.greatest[fit, 0, j] = max(out.greatest[fit, 0, j], value)
            out.greatest[fit, 1, j] = max(
                out.greatest[fit, 1, j], -value if j else 1 / complement[0]
            )
        for j in range(rank):
            change = 0.0
            for i in range(j, rank):
                change += loadings[fit, i, j] * coordinates[i]
                out.matrices[fit, which, i, j] += squares * coordinates[i] * coordinates[j]
            out.variances[fit, which, j] += squares * change * change
