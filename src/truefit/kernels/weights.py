"""Each row's weight times its frequency, and their totals."""

import math

import numpy as np

from truefit.kernels.columns import ABSENT, TILE, VALUE, WEIGHT, padded, widen
from truefit.kernels.compiled import helper, kernel, routine
from truefit.kernels.extended import pair_product
from truefit.kernels.lanes import (
    LANES,
    lane_max,
    lane_sum,
    larger_size,
    load,
    store,
    where_positive,
    zeros,
)


@helper
def is_weighted(table: np.ndarray) -> bool:
    return table[0].kind != ABSENT or table[1].kind != ABSENT


@routine
def weigh(table: np.ndarray, start: int, count: int, scale: float, scratch: np.ndarray) -> None:
    """Write each row's scaled weight times frequency at WEIGHT, and zeros in the padding."""
    if start and count == TILE and not is_weighted(table):
        return  # the ones of the tile before are still there
    widen(table, 0, start, count, scratch, WEIGHT)
    counted = table[1].kind != ABSENT
    if counted:
        widen(table, 1, start, count, scratch, VALUE)
    for row in range(0, padded(count), LANES):
        high, low = load(scratch, WEIGHT + row) * scale, load(scratch, WEIGHT + TILE + row) * scale
        if counted:  # the scale is blind to a row that never occurred, whose weight may overflow
            frequency = load(scratch, VALUE + row), load(scratch, VALUE + TILE + row)
            weight = where_positive(frequency[0], high), where_positive(frequency[0], low)
            high, low = pair_product(weight, frequency)
        store(scratch, WEIGHT + row, high)
        store(scratch, WEIGHT + TILE + row, low)


@helper
def _total_ordinary(count: int, scratch: np.ndarray) -> tuple[float, float]:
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
def total_weights(
    table: np.ndarray, rows: int, scratch: np.ndarray
) -> tuple[int, float, float, float]:
    """The first row with a bad weight or frequency (or -1), the largest weight, the number
    of observations, and the sum of their weights' logarithms."""
    heaviest, observations, logs, product = 0.0, 0.0, 0.0, 1.0
    counted = table[1].kind != ABSENT
    for start in range(0, rows, TILE):
        count = min(TILE, rows - start)
        widen(table, 0, start, count, scratch, WEIGHT)
        if counted:
            widen(table, 1, start, count, scratch, VALUE)
        else:
            largest, more = _total_ordinary(count, scratch)
            if not math.isnan(more):
                heaviest, observations, logs = (
                    max(heaviest, largest),
                    observations + count,
                    logs + more,
                )
                continue
        for row in range(count):
            weight, frequency = scratch[WEIGHT + row], scratch[VALUE + row] if counted else 1.0
            if not 0.0 <= weight < math.inf:
                return start + row, 0.0, 0.0, 0.0
            if counted and not (0.0 <= frequency < 2.0**63 and frequency == math.floor(frequency)):
                return start + row, 0.0, 0.0, 0.0
            if weight > 0.0 and frequency > 0.0:
                heaviest = max(heaviest, weight)
                observations += frequency
                # A logarithm for each row would cost more than a narrow fit.
                if frequency == 1.0 and 1e-200 < product * weight < 1e200:
                    product *= weight
                elif frequency == 1.0:
                    logs, product = logs + math.log(product), weight
                elif weight != 1.0:
                    logs += frequency * math.log(weight)
    return -1, heaviest, observations, logs + math.log(product)
