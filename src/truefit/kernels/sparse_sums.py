"""Cross-products of sparse entries, with the dense columns and with each other, in either tier."""

from typing import Any

import numpy as np

from truefit.kernels.columns import (
    FIRST_DATA,
    FLOAT64,
    SCRATCH,
    TILE,
    VALUE,
    WEIGHT,
    aligned,
    upcoming,
    widen,
)
from truefit.kernels.compiled import helper, kernel
from truefit.kernels.exact_sums import scaled_exactly
from truefit.kernels.extended import Pair, add_pair, pair_product, two_sum
from truefit.kernels.lanes import LANES, load, peek, prefetch, store
from truefit.kernels.triangle import entries, entry, put_entries, row_start
from truefit.kernels.weights import weigh


@helper
def _at(index: int) -> Any:
    return np.uint64(index)  # which spares Numba's test for a negative index


@helper
def _add_dense(
    gram: np.ndarray, at: int, left: Pair, scratch: np.ndarray, line: int, stride: int, exact: bool
) -> None:
    """Add an entry times a vector of its row's dense values, which has zeros past their end."""
    if exact:
        term = pair_product((load(scratch, line), load(scratch, line + stride)), left)
        put_entries(gram, at, add_pair(entries(gram, at), term))
    else:
        (high, lost), low = (
            two_sum(load(gram, at), load(scratch, line) * left[0]),
            at + gram.shape[1],
        )
        store(gram, at, high)
        store(gram, low, load(gram, low) + lost)


@kernel
def sparse_sums(
    table: np.ndarray,
    rows: int,
    weight_scale: float,
    scales: np.ndarray,
    shifts: np.ndarray,
    exact: bool,
    gram: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    slots: np.ndarray,
    sparse_scales: np.ndarray,
    scratch: np.ndarray,
    seen_rows: np.ndarray,
    seen_values: np.ndarray,
) -> None:
    """`slots` gives each sparse column's row of `gram`, which must follow the dense ones."""
    width = len(shifts)
    stride = -(-width // LANES) * LANES
    by_row = SCRATCH  # the tile's dense values, a row at a time: high parts, then low ones
    for k in range(TILE):
        scratch[by_row + 2 * stride * k] = 1.0
    for first in range(0, rows, TILE):
        count = min(TILE, rows - first)
        weigh(table, first, count, weight_scale, scratch)
        for j in range(1, width):
            column, scale, shift = FIRST_DATA + j - 1, scales[j], shifts[j]
            if not exact and table[column].kind == FLOAT64:
                step = table[column].stride
                address, ahead = (
                    table[column].address + first * step,
                    upcoming(table, j - 1, first + TILE),
                )
                for k in range(count):
                    prefetch(ahead + 8 * k)
                    value = peek(address + k * step, np.float64) * scale - shift
                    scratch[_at(by_row + 2 * stride * k + j)] = value
                continue
            widen(table, column, first, count, scratch, VALUE)
            for k in range(0, count, LANES):
                high, low = scaled_exactly(scratch, k, scale, shift)
                store(scratch, VALUE + k, high)
                store(scratch, VALUE + TILE + k, low)
            for part in range(1 + exact):
                for k in range(count):
                    target = by_row + stride * (2 * k + part) + j
                    scratch[_at(target)] = scratch[_at(VALUE + part * TILE + k)]
        for k in range(count):
            weight, begin = (scratch[WEIGHT + k], scratch[WEIGHT + TILE + k]), starts[first + k]
            line, length = (
                by_row + 2 * stride * k,
                starts[first + k + 1] - begin if weight[0] else 0,
            )
            for one in range(length):
                sparse = _at(columns[_at(begin + one)])
                value, row = values[_at(begin + one)] * sparse_scales[sparse], slots[sparse]
                seen_values[_at(one)], seen_rows[_at(one)], own = value, row, row_start(row)
                left = pair_product(weight, (value, 0.0)) if exact else (weight[0] * value, 0.0)
                for j in range(0, width, LANES):
                    _add_dense(gram, own + j, left, scratch, line + j, stride, exact)
                for other in range(one + 1):
                    at = _at(own + seen_rows[_at(other)])
                    if exact:
                        term = pair_product(left, (seen_values[_at(other)], 0.0))
                        gram[0, at], gram[1, at], gram[2, at] = add_pair(entry(gram, at), term)
                    else:
                        gram[0, at], lost = two_sum(gram[0, at], left[0] * seen_values[_at(other)])
                        gram[1, at] += lost


def workspace(width: int, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The kernel's last three arguments, for rows of up to `most` entries."""
    scratch = aligned(SCRATCH + 2 * TILE * (width + LANES))
    return scratch, np.empty(most, np.int64), np.empty(most)
