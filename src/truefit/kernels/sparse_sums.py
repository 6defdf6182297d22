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
from truefit.kernels.lanes import LANES, load, multiply_add, peek, prefetch, store
from truefit.kernels.triangle import entries, entry, index_of, put_entries, row_start
from truefit.kernels.weights import weigh

LINK = np.dtype([("row", np.uint32), ("place", np.uint32)], align=True)  # of an entry in its row
_AHEAD = 12  # links


@helper
def _at(index: int) -> Any:
    return np.uint64(index)  # which spares Numba's test for a negative index


@helper
def _add_product(gram: np.ndarray, at: int, left: float, right: float) -> None:
    """In the fast tier. It keeps what the sum rounds away, to within a rounding of the product."""
    total = gram[0, at]
    grown = gram[0, at] = multiply_add(left, right, total)
    gram[1, at] += multiply_add(left, right, total - grown)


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
    mixed: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    sparse_scales: np.ndarray,
    with_pairs: bool,
    scratch: np.ndarray,
    seen_columns: np.ndarray,
    seen_values: np.ndarray,
) -> None:
    """Add each entry's products with the table's columns to its predictor's row of `mixed`, and
    `with_pairs`, its products with the earlier entries of its row to `gram`."""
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
                column = columns[_at(begin + one)]
                value = values[_at(begin + one)] * sparse_scales[_at(column)]
                seen_values[_at(one)], seen_columns[_at(one)] = value, column
                left = pair_product(weight, (value, 0.0)) if exact else (weight[0] * value, 0.0)
                for j in range(0, width, LANES):
                    _add_dense(mixed, column * stride + j, left, scratch, line + j, stride, exact)
                own = row_start(column + 1) + 1
                for other in range(one + 1 if with_pairs else 0):
                    at = _at(own + seen_columns[_at(other)])
                    if exact:
                        term = pair_product(left, (seen_values[_at(other)], 0.0))
                        gram[0, at], gram[1, at], gram[2, at] = add_pair(entry(gram, at), term)
                    else:
                        _add_product(gram, at, left[0], seen_values[_at(other)])


@kernel
def pairs_by_column(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    scales: np.ndarray,
    weights: np.ndarray,
    band: tuple[int, int],
    ends: np.ndarray,
    links: np.ndarray,
    gram: np.ndarray,
) -> None:
    """The same products of entries in the fast tier, for a `band` of predictors. Sorting them by
    column first keeps each row of a large `gram` in the cache while it is summed.

    `ends` has a zero for each predictor and one more, and `links` a `LINK` for each entry and
    a spare one, which takes those of other bands.
    """
    first, last = band
    for at in range(_at(starts[0]), _at(starts[-1])):
        ends[_at(columns[at] + 1)] += 1
    ends[first] = 0
    for column in range(first, last):
        ends[column + 1] += ends[column]
    for column in range(len(ends)):
        if not first <= column < last:
            ends[column] = len(links) - 1
    for row in range(len(starts) - 1):
        begin = starts[row]
        for place in range(starts[row + 1] - begin):
            column = columns[_at(begin + place)]
            link = links[_at(ends[_at(column)])]
            link.row, link.place = row, place
            ends[_at(column)] += (first <= column) & (column < last)
    start, final = 0, ends[last - 1] - 1
    for column in range(first, last):
        own, stop = row_start(column + 1) + 1, ends[column]
        for at in range(own + column, own + 2 * column + 8, 8):  # the next row
            prefetch(np.int64(gram.ctypes.data) + 8 * at)
            prefetch(np.int64(gram.ctypes.data) + 8 * at + gram.strides[0])
        for k in range(start, stop):
            ahead = starts[links[_at(min(k + _AHEAD, final))].row]
            prefetch(np.int64(columns.ctypes.data) + ahead * columns.itemsize)
            prefetch(np.int64(values.ctypes.data) + ahead * values.itemsize)
            prefetch(np.int64(values.ctypes.data) + ahead * values.itemsize + 64)
            row = links[_at(k)].row
            begin, weight = starts[row], weights[row] if len(weights) else 1.0
            end = begin + links[_at(k)].place
            left = weight * (values[_at(end)] * scales[column])
            for other in range(_at(begin), _at(end + 1 if weight else begin)):
                right = values[other] * scales[_at(columns[other])]
                _add_product(gram, _at(own + columns[other]), left, right)
        start = stop


@kernel
def place_dense(dense: np.ndarray, mixed: np.ndarray, places: np.ndarray, gram: np.ndarray) -> None:
    """Complete `gram` with the products of the table's columns, which stand at `places` in it."""
    stride = -(-len(places) // LANES) * LANES
    for part in range(3):
        for column in range(mixed.shape[1] // stride):
            for j in range(len(places)):
                gram[part, index_of(column + 1, places[j])] = mixed[part, column * stride + j]
        for i in range(len(places)):
            for j in range(i + 1):
                gram[part, index_of(places[i], places[j])] = dense[part, row_start(i) + j]


def allocate_mixed(width: int, predictors: int) -> np.ndarray:
    return np.zeros((3, predictors * (width + -width % LANES)))


def workspace(width: int, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The last three arguments of `sparse_sums`, for rows of up to `most` entries."""
    scratch = aligned(SCRATCH + 2 * TILE * (width + LANES))
    return scratch, np.empty(most, np.int64), np.empty(most)
