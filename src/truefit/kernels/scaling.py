"""Choosing the power of two and the shift with which each column is summed."""

import math

import numpy as np

from truefit.kernels.columns import (
    FIRST_DATA,
    SCRATCH,
    TILE,
    VALUE,
    WEIGHT,
    padded,
    widen,
)
from truefit.kernels.compiled import helper, kernel
from truefit.kernels.lanes import (
    LANES,
    lane_max,
    lane_sum,
    larger_size,
    load,
    multiply_add,
    store,
    where_positive,
    zeros,
)
from truefit.kernels.weights import weigh

LEAST_EXPONENT = -1020  # also that of a column of zeros, so that any other scale overrides it
GREATEST_EXPONENT = 1022


@helper
def exponent_of(size: float) -> int:
    return (
        min(max(math.frexp(size)[1], LEAST_EXPONENT), GREATEST_EXPONENT) if size else LEAST_EXPONENT
    )


@kernel
def choose_scaling(
    table: np.ndarray,
    rows: int,
    weight_scale: float,
    exponents: np.ndarray,
    shifts: np.ndarray,
    scratch: np.ndarray,
) -> tuple[int, bool]:
    """Choose for each column a power of two that brings it below 1, and a shift near its mean.

    Entry 0 of `exponents` and `shifts` belongs to the column of ones. Returns the first row of the
    first tile with NaN or infinity in it (or -1), and whether any column held only zeros.
    """
    width = len(shifts)
    mean, squares = SCRATCH, SCRATCH + width  # running sums about `shifts`
    for j in range(1, width):
        exponents[j], shifts[j] = LEAST_EXPONENT, 0.0
        scratch[mean + j] = scratch[squares + j] = 0.0
    total = 0.0
    for start in range(0, rows, TILE):
        count = min(TILE, rows - start)
        weigh(table, start, count, weight_scale, scratch)
        first, largest, anchor, before = zeros(1), zeros(1), 0, total
        for row in range(0, count, LANES):
            weights = load(scratch, WEIGHT + row)
            first, largest = first + weights, larger_size(largest, weights)
        total, heaviest = total + lane_sum(first), lane_max(largest)
        while before <= heaviest and scratch[WEIGHT + anchor] < heaviest:
            anchor += 1
        for j in range(1, width):
            widen(table, FIRST_DATA + j - 1, start, count, scratch, VALUE)
            largest, nan_if_any = zeros(1), zeros(1)
            for row in range(0, padded(count), LANES):
                value = load(scratch, VALUE + row)
                nan_if_any = nan_if_any + value * 0.0
                value = where_positive(load(scratch, WEIGHT + row), value)
                largest = larger_size(largest, value)
                store(scratch, VALUE + row, value)
            if lane_sum(nan_if_any) != 0.0:
                return start, False
            if heaviest == 0.0:
                continue
            exponent = max(exponents[j], exponent_of(lane_max(largest)))
            scale, shrink = math.ldexp(1.0, -exponent), math.ldexp(1.0, exponents[j] - exponent)
            exponents[j] = exponent
            # Sums about the heaviest value so far leave a constant column exactly constant.
            origin = shifts[j] * shrink if before > heaviest else scratch[VALUE + anchor] * scale
            first, second = zeros(1), zeros(1)
            for row in range(0, padded(count), LANES):
                deviation = load(scratch, VALUE + row) * scale - origin
                weighted = deviation * load(scratch, WEIGHT + row)
                first, second = first + weighted, multiply_add(weighted, deviation, second)
            gap = shifts[j] * shrink - origin
            moment = scratch[mean + j] * shrink
            summed = lane_sum(first) + moment + gap * before
            spread = lane_sum(second) + scratch[squares + j] * shrink * shrink
            spread += gap * (2.0 * moment + gap * before)
            shifts[j] = origin + summed / total
            moved = shifts[j] - origin
            scratch[mean + j] = summed - moved * total
            scratch[squares + j] = spread - moved * (2.0 * summed - moved * total)
    has_zeros = False
    for j in range(1, width):
        has_zeros |= exponents[j] == LEAST_EXPONENT
        shifts[j] = rounded_mean(shifts[j], scratch[squares + j] / total)
        scratch[mean + j] = scratch[squares + j] = 0.0
    return -1, has_zeros


@helper
def rounded_mean(mean: float, variance: float) -> float:
    """The mean with no more digits than the spread warrants.

    Subtracting it is then usually exact, and leaves whole numbers with exact products.
    """
    if not variance > 0.0:
        return mean
    step = math.ldexp(1.0, math.frexp(variance)[1] // 2 - 1)
    return np.rint(mean / step) * step
