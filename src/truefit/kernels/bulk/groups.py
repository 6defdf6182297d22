"""The fast tier's moments and robust errors for many groups, whose rows come in any order.

Each thread takes a range of the groups, so nothing needs merging. Kernels use only the length of
`columns`: as a tuple's, it is known to the compiler, which then unrolls the products.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from truefit.kernels.bulk.fast_solve import (
    DOUBTFUL,
    RUN,
    Batch,
    Estimates,
    Problem,
    in_range,
    matrix,
    solve_batch,
    weight_in_range,
)
from truefit.kernels.bulk.lanewise import local_floats
from truefit.kernels.columns import (
    ABSENT,
    FIRST_DATA,
    SCRATCH,
    TILE,
    VALUE,
    WEIGHT,
    aligned,
    upcoming,
    widen,
)
from truefit.kernels.compiled import helper, kernel
from truefit.kernels.extended import two_sum
from truefit.kernels.lanes import LANES, load, multiply_add, peek, prefetch, store
from truefit.kernels.triangle import row_start
from truefit.kernels.weights import is_weighted, weigh

MOST_UNROLLED = 8  # columns, up to which the kernels are compiled for each width
_PLAIN_ROWS = 64  # of a group, that are summed in float64 before the sum moves to a pair
_COLUMN = 2 * TILE + LANES  # a tile of pairs, and a gap, or a row would share one set of the cache
# Below these, a robust error would not have its digits: 1 - leverage, a variance over the
# classical one, and a variance over the squares of its terms.
_LEAST_COMPLEMENT, _LEAST_VARIANCE, _LEAST_UNCANCELLED = 1e-3, 1e-2, 1e-5


class GroupSums(NamedTuple):
    """The fast tier's, with a row for each group."""

    recent: np.ndarray  # the count of rows, the other columns' shifts, and the triangle
    earlier: np.ndarray  # pairs, with the triangle in the same place


@helper
def place_of_row(i: int, width: int) -> int:
    """Where a row of the triangle starts in `GroupSums`. Wide ones are padded to whole vectors."""
    if width <= MOST_UNROLLED:
        return width + row_start(i)
    whole, rest = i // LANES, i % LANES
    return LANES * (-(-width // LANES) + LANES * row_start(whole) + rest * (whole + 1))


def new_group_sums(count: int, width: int) -> GroupSums:
    size = place_of_row(width, width)
    return GroupSums(matrix(count, size), np.zeros((count, 2, size)))


def new_workspace(width: int) -> tuple[np.ndarray, np.ndarray]:
    """The `scratch` and `chosen` of a kernel that reads rows."""
    return aligned(SCRATCH + _COLUMN * width), np.zeros(TILE + 1, np.uint64)


@helper
def _fetch(records: np.ndarray, codes: np.ndarray, chosen: np.ndarray, count: int) -> None:
    if records.size > 100_000:  # too many to stay in the cache
        for k in range(count):
            address: Any = np.intp(records.ctypes.data) + codes[chosen[k]] * records.strides[0]
            for offset in range(0, records.strides[0] + 56, 64):
                prefetch(address + offset)


@kernel
def _read_tile(
    table: np.ndarray,
    start: int,
    codes: np.ndarray,
    first: int,
    last: int,
    records: np.ndarray,
    scratch: np.ndarray,
    chosen: np.ndarray,
) -> int:
    """List a tile's rows that are in a range of the groups, and count them. Their groups' records
    are fetched while the weights and the columns are put in `scratch`."""
    count = 0
    for k in range(np.uint64(len(codes))):
        chosen[np.uint64(count)] = k
        count += int(np.uint64(codes[k] - first) < np.uint64(last - first))
    if not count:
        return 0
    _fetch(records, codes, chosen, count)
    if is_weighted(table):
        weigh(table, start, len(codes), 1.0, scratch)
        for k in range(0, len(codes), LANES):
            store(scratch, WEIGHT + k, weight_in_range(load(scratch, WEIGHT + k)))
    for j in range(1, len(table) - 1):
        at = SCRATCH + _COLUMN * j
        widen(table, FIRST_DATA + j - 1, start, len(codes), scratch, at)
        ahead = upcoming(table, j - 1, start + TILE)
        for k in range(0, len(codes), LANES):
            prefetch(ahead + 8 * k)
            store(scratch, at + k, in_range(load(scratch, at + k)))
    return count


@helper
def _shifted(tile: int, column: int, shift: float) -> float:
    """`tile` is the address of a row's place in the column of ones."""
    high = tile + 8 * _COLUMN * column
    return peek(high, np.float64) - shift + peek(high + 8 * TILE, np.float64)


@helper
def _add_wide_row(
    values: Any, weight: float, width: int, scratch: np.ndarray, recent: np.ndarray
) -> None:
    """The padding gets products too, which are never read."""
    for i in range(width):
        scratch[SCRATCH + i] = values[i]  # in the place of the column of ones
    at = place_of_row(0, width)
    for i in range(width):
        left = values[i] * weight
        for j in range(SCRATCH, SCRATCH + i + 1, LANES):
            store(recent, at, multiply_add(left, load(scratch, j), load(recent, at)))
            at += LANES


@kernel
def sum_groups(
    table: np.ndarray,
    codes: np.ndarray,
    first: int,
    last: int,
    columns: Any,
    scratch: np.ndarray,
    chosen: np.ndarray,
    intercept: bool,
    sums: GroupSums,
) -> None:
    """Each group is shifted by its first row."""
    width, weighted = len(columns), is_weighted(table)
    address = np.intp(scratch.ctypes.data) + 8 * SCRATCH
    values, first_row = local_floats(), place_of_row(0, width)
    values[0] = 1.0
    for start in range(0, len(codes), TILE):
        own = codes[start : start + TILE]
        count = _read_tile(table, start, own, first, last, sums.recent, scratch, chosen)
        for k in range(np.uint64(count)):
            row = chosen[k]
            recent, tile = sums.recent[np.uint64(own[row])], address + 8 * np.intp(row)
            if intercept and not recent[0]:
                for j in range(1, width):
                    recent[j] = peek(tile + 8 * _COLUMN * j, np.float64)
            recent[0] += 1.0
            weight = scratch[np.uint64(WEIGHT) + row] if weighted else 1.0
            for i in range(1, width):
                values[i] = _shifted(tile, i, recent[i])
            if width <= MOST_UNROLLED:
                for i in range(width):
                    left, at = values[i] * weight, place_of_row(i, width)
                    for j in range(i + 1):
                        recent[at + j] = multiply_add(left, values[j], recent[at + j])
            else:
                _add_wide_row(values, weight, width, scratch, recent)
            if not int(recent[0]) & (_PLAIN_ROWS - 1):
                earlier = sums.earlier[own[row]]
                for at in range(np.uint64(first_row), np.uint64(len(recent))):
                    earlier[0, at], lost = two_sum(earlier[0, at], recent[at])
                    earlier[1, at], recent[at] = earlier[1, at] + lost, 0.0


@kernel
def solve_groups(
    sums: GroupSums,
    nobs: np.ndarray,
    first: int,
    last: int,
    problem: Problem,
    batch: Batch,
    inverses: np.ndarray,
    out: Estimates,
) -> None:
    """Unless it is empty, `inverses` gets for each group its shifts, and then the triangle that
    turns a shifted row into its orthonormal coordinates and its residual."""
    width = len(batch.shifts)
    for start in range(first, last, RUN):
        count = min(RUN, last - start)
        for k in range(count):
            recent, earlier = sums.recent[start + k], sums.earlier[start + k]
            batch.nobs[0, k] = nobs[start + k]
            for j in range(1, width):
                batch.shifts[j, k] = recent[j]
            for i in range(width):
                for j in range(i + 1):
                    at = place_of_row(i, width) + j
                    more = earlier[0, at] + earlier[1, at] if recent[0] >= _PLAIN_ROWS else 0.0
                    batch.sums[row_start(i) + j, k] = recent[at] + more
        solve_batch(batch, count, problem, out, start)
        for k in range(count if len(inverses) else 0):
            inverse = inverses[start + k]
            for i in range(width):
                scale = math.sqrt(batch.reciprocals[i, k]) if i < width - 1 else 1.0
                inverse[i], inverse[width + row_start(i) + i] = batch.shifts[i, k], scale
                for at in range(row_start(i), row_start(i) + i):
                    inverse[width + at] = batch.inverse[at, k] * scale


@kernel
def sum_scores_fast(
    table: np.ndarray,
    codes: np.ndarray,
    first: int,
    last: int,
    columns: Any,
    scratch: np.ndarray,
    chosen: np.ndarray,
    inverses: np.ndarray,
    power: int,
    out: np.ndarray,
) -> None:
    """Add to each group's triangle its scores' products, over a `power` of 1 - leverage. A row
    whose leverage is too near 1 makes them NaN."""
    width, weighted = len(columns), is_weighted(table)
    address = np.intp(scratch.ctypes.data) + 8 * SCRATCH
    values, coordinates = local_floats(), local_floats()
    for start in range(0, len(codes), TILE):
        own = codes[start : start + TILE]
        count = _read_tile(table, start, own, first, last, inverses, scratch, chosen)
        _fetch(out, own, chosen, count)
        for k in range(np.uint64(count)):
            row = chosen[k]
            inverse, sums = inverses[np.uint64(own[row])], out[np.uint64(own[row])]
            length = residual = 0.0
            for i in range(width):
                if i:
                    values[i] = _shifted(address + 8 * np.intp(row), i, inverse[i])
                at = width + row_start(i)
                length, residual = multiply_add(residual, residual, length), inverse[at]
                for j in range(1, i + 1):
                    residual = multiply_add(inverse[at + j], values[j], residual)
                coordinates[i] = residual  # which it is only for the last column
            counted = weight = scratch[np.uint64(WEIGHT) + row] if weighted else 1.0
            if table[1].kind != ABSENT:
                weight /= scratch[np.uint64(VALUE) + row]
            squares, complement = counted * weight * residual**2, 1.0 - weight * length
            if power:
                squares /= complement if power == 1 else complement**2
                squares = squares if complement >= _LEAST_COMPLEMENT else math.nan
            for i in range(width - 1):
                left, at = squares * coordinates[i], row_start(i)
                for j in range(i + 1):
                    sums[at + j] = multiply_add(left, coordinates[j], sums[at + j])


@kernel
def robust_variances(
    inverses: np.ndarray,
    scores: np.ndarray,
    inflations: np.ndarray,
    loadings: np.ndarray,
    out: Estimates,
) -> None:
    """Replace the classical errors, or else mark the group as doubtful."""
    width = len(loadings)
    for group in range(len(scores)):
        inverse, sums = inverses[group], scores[group]
        for j in range(width - 1):
            if not inverse[width + row_start(j) + j] > 0:  # the group lacks this parameter
                continue
            variance = squares = 0.0
            for i in range(j, width - 1):
                at = row_start(i)
                loadings[i] = inverse[width + at + j]
                for k in range(1, 1 if j else i + 1):  # the intercept is the fitted value at zero
                    loadings[i] -= inverse[width + at + k] * inverse[k]
                for k in range(j, i):
                    variance += 2 * loadings[i] * loadings[k] * sums[at + k]
                squares += loadings[i] ** 2 * sums[at + i]
            variance, classical = variance + squares, out.se[j, group] ** 2
            if not _LEAST_VARIANCE * classical + _LEAST_UNCANCELLED * squares < variance < math.inf:
                out.status[group] = DOUBTFUL
            out.se[j, group] = math.sqrt(variance * inflations[group])
