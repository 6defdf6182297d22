"""What must be known of a block before its products are summed: weights, scales and centres."""

import math

import numpy as np

from truefit.kernels.columns import ABSENT, FIRST_DATA, KIND, TILE, padded, widen
from truefit.kernels.compiled import helper, kernel, routine
from truefit.kernels.extended import pair_product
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

LEAST_EXPONENT = -1020  # also that of a column of zeros, so that any other scale overrides it

# Places in a kernel's scratch array, each with room for a tile of pairs.
WEIGHT, VALUE, SCRATCH = 0, 2 * TILE, 4 * TILE


@helper
def exponent_of(size: float) -> int:
    return min(max(math.frexp(size)[1], LEAST_EXPONENT), 1022) if size else LEAST_EXPONENT


@helper
def is_weighted(table: np.ndarray) -> bool:
    return table[0, KIND] != ABSENT or table[1, KIND] != ABSENT


@routine
def weigh(table: np.ndarray, start: int, count: int, scale: float, scratch: np.ndarray) -> None:
    """Write each row's scaled weight times frequency at WEIGHT, and zeros in the padding."""
    if start and count == TILE and not is_weighted(table):
        return  # the ones of the tile before are still there
    widen(table, 0, start, count, scratch, WEIGHT)
    counted = table[1, KIND] != ABSENT
    if counted:
        widen(table, 1, start, count, scratch, VALUE)
    for row in range(0, padded(count), LANES):
        high, low = load(scratch, WEIGHT + row) * scale, load(scratch, WEIGHT + TILE + row) * scale
        if counted:  # the scale is blind to a row that never occurred, whose weight may overflow
            times = load(scratch, VALUE + row), load(scratch, VALUE + TILE + row)
            weight = where_positive(times[0], high), where_positive(times[0], low)
            high, low = pair_product(weight, times)
        store(scratch, WEIGHT + row, high)
        store(scratch, WEIGHT + TILE + row, low)


@helper
def _tally_ordinary(count: int, scratch: np.ndarray) -> tuple[float, float]:
    """The largest of the weights at WEIGHT, and the sum of their logarithms. That is NaN unless
    they fill whole vectors, are all above zero, and are of like size."""
    largest, signs = zeros(1), zeros(1) + 1.0
    for row in range(0, count, LANES):
        weights = load(scratch, WEIGHT + row)
        largest, signs = larger_size(largest, weights), where_positive(weights, signs)
    heaviest = lane_max(largest)
    if count % LANES or lane_sum(signs) < LANES or not 1e-300 < heaviest < 1e300:
        return heaviest, math.nan
    products, scale = zeros(1) + 1.0, 1.0 / heaviest
    for row in range(0, count, LANES):
        products = products * (load(scratch, WEIGHT + row) * scale)
    store(scratch, VALUE, products)
    logs = -count * math.log(scale)
    for lane in range(VALUE, VALUE + LANES, 2):
        pair = scratch[lane] * scratch[lane + 1]
        logs += math.log(pair) if pair > 1e-300 else math.nan
    return heaviest, logs


@kernel
def tally(table: np.ndarray, rows: int, scratch: np.ndarray) -> tuple[int, int, float, float]:
    """The first row with a bad weight or frequency (or -1), the weights' exponent, the number
    of observations, and the sum of their weights' logarithms."""
    heaviest, observations, logs, product = 0.0, 0.0, 0.0, 1.0
    counted = table[1, KIND] != ABSENT
    for start in range(0, rows, TILE):
        count = min(TILE, rows - start)
        widen(table, 0, start, count, scratch, WEIGHT)
        if counted:
            widen(table, 1, start, count, scratch, VALUE)
        else:
            largest, more = _tally_ordinary(count, scratch)
            if not math.isnan(more):
                heaviest, observations, logs = (
                    max(heaviest, largest),
                    observations + count,
                    logs + more,
                )
                continue
        for row in range(count):
            weight, times = scratch[WEIGHT + row], scratch[VALUE + row] if counted else 1.0
            if not 0.0 <= weight < math.inf:
                return start + row, 0, 0.0, 0.0
            if counted and not (0.0 <= times < 2.0**63 and times == math.floor(times)):
                return start + row, 0, 0.0, 0.0
            if weight > 0.0 and times > 0.0:
                heaviest = max(heaviest, weight)
                observations += times
                # A logarithm for each row would cost more than a narrow fit.
                if times == 1.0 and 1e-200 < product * weight < 1e200:
                    product *= weight
                elif times == 1.0:
                    logs, product = logs + math.log(product), weight
                elif weight != 1.0:
                    logs += times * math.log(weight)
    return -1, exponent_of(heaviest), observations, logs + math.log(product)


@kernel
def survey(
    table: np.ndarray,
    rows: int,
    weight_scale: float,
    exponents: np.ndarray,
    scales: np.ndarray,
    shifts: np.ndarray,
    scratch: np.ndarray,
) -> tuple[int, bool]:
    """Choose for each column a power of two that brings it below 1, and a shift near its mean.

    Entry 0 of `exponents` and `shifts` belongs to the column of ones. Returns the first row of the
    first tile with NaN or infinity in it (or -1), and whether any column held only zeros.
    """
    width, scales[0] = len(shifts), 1.0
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
            # Sums about the weightiest value so far leave a constant column exactly constant.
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
    blank = False
    for j in range(1, width):
        blank |= exponents[j] == LEAST_EXPONENT
        scales[j] = math.ldexp(1.0, -exponents[j])
        shifts[j] = coarse(shifts[j], scratch[squares + j] / total)
        scratch[mean + j] = scratch[squares + j] = 0.0
    return -1, blank


@helper
def coarse(mean: float, variance: float) -> float:
    """The mean with no more digits than the spread warrants.

    Subtracting it is then usually exact, and leaves whole numbers with exact products.
    """
    if not variance > 0.0:
        return mean
    step = math.ldexp(1.0, math.frexp(variance)[1] // 2 - 1)
    return np.rint(mean / step) * step
