"""Products with the normal equations of several factors, once the largest is eliminated.

A *group* is a level of that factor, and its cells lie together, as in `cells`. The other factors'
levels are numbered in one run, each factor's from its offset. A vector over them has a strip
for each, so that a batch of columns is solved for at once.
"""

from typing import Any

import numpy as np

from truefit.kernels.cells import Codes, value_or_one
from truefit.kernels.compiled import helper, kernel
from truefit.kernels.lanes import load, store, zeros
from truefit.kernels.strips import load_strip, store_strip

Offsets = tuple[int, ...]


@helper
def _place(codes: Codes, offsets: Offsets, factor: int, cell: int) -> int:
    return offsets[factor] + codes[factor][np.uint64(cell)]


@helper
def _of_cell(codes: Codes, offsets: Offsets, cell: int, vector: np.ndarray) -> Any:
    total = load_strip(vector, _place(codes, offsets, 0, cell))
    for factor in range(1, len(codes)):
        total = total + load_strip(vector, _place(codes, offsets, factor, cell))
    return total


@helper
def _to_cell(codes: Codes, offsets: Offsets, cell: int, value: Any, out: np.ndarray) -> None:
    for factor in range(len(codes)):
        place = _place(codes, offsets, factor, cell)
        store_strip(out, place, load_strip(out, place) + value)


@kernel
def add_product(
    starts: np.ndarray,
    codes: Codes,
    offsets: Offsets,
    weights: np.ndarray,
    inverse_totals: np.ndarray,
    vector: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the Schur complement times a vector: the weighted sums, by level, of the vector's
    values on the cells less their groups' means."""
    for group in range(len(starts) - 1):
        first, stop = starts[group], starts[group + 1]
        if stop - first < 2:
            continue
        # Differences keep their digits along a chain of levels whose effects drift far apart.
        base, mean = _of_cell(codes, offsets, first, vector), zeros(1)
        for cell in range(first + 1, stop):
            gap = _of_cell(codes, offsets, cell, vector) - base
            mean = mean + gap * np.float64(value_or_one(weights, cell))
        mean, balance = mean * inverse_totals[group], zeros(1)
        for cell in range(first + 1, stop):
            gap = _of_cell(codes, offsets, cell, vector) - base - mean
            gap = gap * np.float64(value_or_one(weights, cell))
            _to_cell(codes, offsets, cell, gap, out)
            balance = balance - gap
        _to_cell(codes, offsets, first, balance, out)


@kernel
def subtract_group_sums(
    starts: np.ndarray,
    codes: Codes,
    offsets: Offsets,
    weights: np.ndarray,
    means: np.ndarray,
    out: np.ndarray,
) -> None:
    """Subtract the weighted sums, by level, of each cell's group's mean."""
    for group in range(len(starts) - 1):
        own = load_strip(means, group) * -1.0
        for cell in range(starts[group], starts[group + 1]):
            _to_cell(codes, offsets, cell, own * np.float64(value_or_one(weights, cell)), out)


@kernel
def subtract_group_means(
    starts: np.ndarray,
    codes: Codes,
    offsets: Offsets,
    weights: np.ndarray,
    inverse_totals: np.ndarray,
    vector: np.ndarray,
    means: np.ndarray,
) -> None:
    """Take from each group's mean the weighted mean of a vector on its cells."""
    for group in range(len(starts) - 1):
        total = zeros(1)
        for cell in range(starts[group], starts[group + 1]):
            weight = np.float64(value_or_one(weights, cell))
            total = total + _of_cell(codes, offsets, cell, vector) * weight
        store_strip(means, group, load_strip(means, group) - total * inverse_totals[group])


# What follows takes a factor for each column, and gives a total for each, as `LANES` floats.


@kernel
def divide_by_level(
    sums: np.ndarray, inverses: np.ndarray, out: np.ndarray, totals: np.ndarray
) -> None:
    """Write each strip times its level's inverse, and total its products with the result."""
    total = zeros(1)
    for level in range(len(sums)):
        own = load_strip(sums, level)
        mean = own * inverses[level]
        store_strip(out, level, mean)
        total = total + mean * own
    store(totals, 0, total)


@kernel
def dot(left: np.ndarray, right: np.ndarray, totals: np.ndarray) -> None:
    total = zeros(1)
    for level in range(len(left)):
        total = total + load_strip(left, level) * load_strip(right, level)
    store(totals, 0, total)


@kernel
def scale(factors: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    for level in range(len(out)):
        store_strip(out, level, load_strip(vector, level) * load(factors, 0))


@kernel
def add_multiple(
    first: np.ndarray, factors: np.ndarray, second: np.ndarray, out: np.ndarray
) -> None:
    """out = first + factors·second"""
    for level in range(len(out)):
        step = load_strip(second, level) * load(factors, 0)
        store_strip(out, level, load_strip(first, level) + step)
