"""Taking effects off a batch of columns, and sums by level.

Values by level come as a tuple with an array of strips for each factor. The array has one row, or
for pairs the high parts and then the low.
"""

from typing import Any

import numpy as np

from truefit.kernels.cells import value_or_one
from truefit.kernels.columns import TILE, widen
from truefit.kernels.compiled import helper, kernel
from truefit.kernels.extended import Pair, two_product, two_sum
from truefit.kernels.lanes import LANES, load, prefetch, store
from truefit.kernels.strips import (
    gather_columns,
    load_columns,
    load_strip,
    store_as_strips,
    store_columns,
    store_strip,
)

ByFactor = tuple[np.ndarray, ...]

# From one column's tile of pairs to the next. The extra vector spreads them over the cache.
COLUMN_STEP = 2 * TILE + LANES
_CACHED_STRIPS, _ROWS_AHEAD = 1 << 14, 32


@helper
def _subtract(codes: ByFactor, effects: ByFactor, row: int, high: Any, low: Any) -> Pair:
    for factor in range(len(codes)):
        for part in range(len(effects[factor])):
            own = gather_columns(effects[factor][part], codes[factor], row)
            high, carry = two_sum(high, own * -1.0)
            low = low + carry
    return two_sum(high, low)


@helper
def _fetch_strips(codes: ByFactor, values: ByFactor, row: int) -> None:
    """Those of LANES rows, unless they are few enough to stay in the cache, or in order."""
    for factor in range(len(codes)):
        own, strips = codes[factor], values[factor]
        is_far = strips.size > _CACHED_STRIPS and row + LANES <= len(own)
        if is_far and np.uint32(own[row + LANES - 1] - own[row]) > LANES:
            address = np.intp(strips.ctypes.data)
            for lane in range(LANES):
                prefetch(address + own[np.uint64(row + lane)] * strips.itemsize)


@helper
def _copy(tile: np.ndarray, start: int, count: int, out: np.ndarray) -> None:
    for column in range(len(out)):
        values, own = tile[column * COLUMN_STEP :], out[column, start:]
        if out.shape[2] == 1:
            whole = count - count % LANES
            for k in range(0, whole, LANES):
                prefetch(np.intp(own.ctypes.data) + 8 * (TILE + k))
                store(own, k, load(values, k))
            for k in range(whole, count):
                own[k, 0] = values[k]
        else:
            for k in range(count):
                own[k, 0], own[k, 1] = values[k], values[TILE + k]


@helper
def _add(codes: np.ndarray, weights: np.ndarray, strips: np.ndarray, sums: np.ndarray) -> None:
    if len(sums) == 1:
        for k in range(len(codes)):
            value = load_strip(strips, k) * np.float64(value_or_one(weights, k))
            store_strip(sums, codes[k], load_strip(sums, codes[k]) + value)
        return
    for k in range(len(codes)):
        weight, level = np.float64(value_or_one(weights, k)), codes[k]
        value, lost = two_product(load_strip(strips, k), weight)
        high, carry = two_sum(load_strip(sums[0], level), value)
        low = carry + (load_strip(strips, TILE + k) * weight + lost)
        store_strip(sums[0], level, high)
        store_strip(sums[1], level, load_strip(sums[1], level) + low)


@kernel
def demean(
    table: np.ndarray,
    first: int,
    last: int,
    codes: ByFactor,
    effects: ByFactor,
    weights: np.ndarray,
    sums: ByFactor,
    out: np.ndarray,
    tile: np.ndarray,
    strips: np.ndarray,
) -> None:
    """Subtract from some rows of a batch the `effects` of their levels, in double-double.

    What is left goes to `out`, by column and row, as one float or a pair. Times its weight, it is
    added to the `sums` of those levels. An empty array leaves out its step. `tile` and `strips`
    are room for a tile of pairs, by column and by row.
    """
    for start in range(first, last, TILE):
        count = min(TILE, last - start)
        for column in range(len(table)):
            widen(table, column, start, count, tile, column * COLUMN_STEP)
        for k in range(0, count, LANES):
            for column in range(len(table)):
                prefetch(table[column].address + (start + TILE + k) * table[column].stride)
            _fetch_strips(codes, effects, start + TILE + k)
            _fetch_strips(codes, sums, start + k)
            high = load_columns(tile, k, COLUMN_STEP, strips)
            low = load_columns(tile, TILE + k, COLUMN_STEP, strips)
            if len(effects[0]):
                high, low = _subtract(codes, effects, start + k, high, low)
                store_columns(tile, k, COLUMN_STEP, high)
                store_columns(tile, TILE + k, COLUMN_STEP, low)
            if len(sums[0]):
                store_as_strips(strips, k, high)
            if len(sums[0]) == 2:
                store_as_strips(strips, TILE + k, low)
        _copy(tile, start, count, out)
        for factor in range(len(codes) if len(sums[0]) else 0):
            own = codes[factor][start : start + count]
            _add(own, weights[start : start + count], strips, sums[factor])


@kernel
def add_by_group(
    codes: np.ndarray,
    factors: np.ndarray,
    vectors: np.ndarray,
    observed: np.ndarray,
    sums: np.ndarray,
    is_seen: np.ndarray,
) -> None:
    """sums[codes[k]] += factors[k]·vectors[:, k], and note the groups that have an observed row."""
    for first in range(0, max(len(vectors), 1), 4):
        count = len(vectors) - first
        for k in range(len(codes)):
            ahead = codes[min(k + _ROWS_AHEAD, len(codes) - 1)]
            prefetch(np.intp(sums.ctypes.data) + ahead * sums.strides[0] + 8 * first)
            group = np.uint64(codes[k])
            for j in range(4):
                if j < count:
                    column = np.uint64(first + j)
                    sums[group, column] += factors[k] * vectors[column, k]
            if observed[k]:
                is_seen[group] = True
