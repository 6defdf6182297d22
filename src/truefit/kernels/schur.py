"""Products with the normal equations of several factors, once the largest is eliminated.

A *group* is a level of that factor, and its cells lie together, as in `cells`. The other factors'
levels are numbered in one run, each factor's from its offset. A vector over them has a row of
`LANES` floats for each, so that as many columns are solved for at once.
"""

from typing import Any

import numpy as np

from truefit.kernels.cells import Codes, value_or_one
from truefit.kernels.compiled import helper, kernel
from truefit.kernels.lanes import LANES, load, store, zeros

Offsets = tuple[int, ...]


@helper
def _place(codes: Codes, offsets: Offsets, factor: int, cell: int) -> int:
    return (offsets[factor] + codes[factor][np.uint64(cell)]) * LANES


@helper
def _of_cell(codes: Codes, offsets: Offsets, cell: int, vector: np.ndarray) -> Any:
    total = load(vector, _place(codes, offsets, 0, cell))
    for factor in range(1, len(codes)):
        total = total + load(vector, _place(codes, offsets, factor, cell))
    return total


@helper
def _to_cell(codes: Codes, offsets: Offsets, cell: int, value: Any, out: np.ndarray) -> None:
    for factor in range(len(codes)):
        place = _place(codes, offsets, factor, cell)
        store(out, place, load(out, place) + value)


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
def add_group_values(
    starts: np.ndarray,
    codes: Codes,
    offsets: Offsets,
    weights: np.ndarray,
    values: np.ndarray,
    first_group: int,
    lanes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the weighted sums, by level, of each cell's group's column of `values`."""
    for group in range(len(starts) - 1):
        for lane in range(len(values)):
            lanes[lane] = values[lane, first_group + group]
        own = load(lanes, 0)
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
    first_group: int,
    lanes: np.ndarray,
    values: np.ndarray,
) -> None:
    """Take from each group's column of `values` the weighted mean of a vector on its cells."""
    for group in range(len(starts) - 1):
        total = zeros(1)
        for cell in range(starts[group], starts[group + 1]):
            weight = np.float64(value_or_one(weights, cell))
            total = total + _of_cell(codes, offsets, cell, vector) * weight
        store(lanes, 0, total * inverse_totals[group])
        for lane in range(len(values)):
            values[lane, first_group + group] -= lanes[lane]
