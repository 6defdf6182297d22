"""Sums by cell that lose no digits, however many rows there are."""

import numpy as np

from truefit.kernels.compiled import kernel
from truefit.kernels.extended import pair_quotient, two_product, two_sum
from truefit.kernels.lanes import LANES, load, store, zeros


@kernel
def add_by_cell(
    count: int, values: np.ndarray, frequencies: np.ndarray, cells: np.ndarray, sums: np.ndarray
) -> None:
    """Add each of `count` values, times its frequency, to the pair `sums[cell]`. An array has one
    entry if all are alike."""
    value_step, frequency_step = int(len(values) > 1), int(len(frequencies) > 1)
    cell_step = int(len(cells) > 1)
    for row in range(count):
        high, low = two_product(values[row * value_step], frequencies[row * frequency_step])
        cell = cells[row * cell_step]
        sums[cell, 0], lost = two_sum(sums[cell, 0], high)
        sums[cell, 1] += lost + low


@kernel
def sum_by_lane(values: np.ndarray, parts: np.ndarray) -> None:
    """Fill 2·LANES parts, whose sum is that of all the whole vectors among the values."""
    high, low = zeros(1), zeros(1)
    for at in range(0, len(values) - LANES + 1, LANES):
        high, lost = two_sum(high, load(values, at))
        low = low + lost
    store(parts, 0, high)
    store(parts, LANES, low)


@kernel
def divide_rows(pairs: np.ndarray, divisors: np.ndarray) -> None:
    """Divide each row of a matrix, whose high and low parts are on the first axis."""
    for row in range(pairs.shape[1]):
        for j in range(pairs.shape[2]):
            pair = two_sum(pairs[0, row, j], pairs[1, row, j])
            pairs[0, row, j], pairs[1, row, j] = pair_quotient(pair, (divisors[row], 0.0))
