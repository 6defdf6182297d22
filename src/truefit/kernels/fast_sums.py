"""The fast tier: cross-products in float64 within a tile, added up across tiles without loss.

A tile is stored as panels of PANEL columns. A panel holds LANES rows of its first column, the
same rows of its second, and so on, which is the order in which the products read them.
"""

import math

import numpy as np

from truefit.kernels.columns import (
    ADDRESS,
    FLOAT32,
    FLOAT64,
    KIND,
    LEAD,
    STRIDE,
    TILE,
    padded,
    widen,
)
from truefit.kernels.compiled import helper, kernel, routine
from truefit.kernels.extended import two_sum
from truefit.kernels.lanes import (
    LANES,
    PANEL,
    add_products,
    gather,
    load,
    load_panel,
    multiply_add,
    prefetch,
    store,
    totals,
    zeros,
)
from truefit.kernels.survey import FIRST_DATA, SCRATCH, VALUE, WEIGHT, is_weighted, weigh
from truefit.kernels.triangle import leading, row_start

PANEL_SIZE = PANEL * TILE + 8  # the odd cache line keeps panels out of each other's cache sets
CACHED_PANELS = 96 // PANEL  # these stay in the second-level cache while all others pass by
_BLOCK = PANEL * PANEL
_STRIP = 32  # rows of a wide row-major array that are turned into columns at a time


def tile_size(width: int) -> int:
    return -(-width // PANEL) * PANEL_SIZE


@helper
def column_start(column: int) -> int:
    """Where a column begins in a tile. Its vector of rows from k on is at k·PANEL from there."""
    return column // PANEL * PANEL_SIZE + column % PANEL * LANES


@routine
def pack(
    table: np.ndarray,
    start: int,
    count: int,
    scales: np.ndarray,
    shifts: np.ndarray,
    scratch: np.ndarray,
    tile: int,
) -> None:
    """Fill columns 1 onwards of a tile with the data, scaled, shifted and multiplied by WEIGHT."""
    strip = _STRIP if table[FIRST_DATA, STRIDE] > 128 else TILE
    for first in range(0, count, strip):
        rows = min(strip, count - first)
        for j in range(1, len(shifts)):
            column = FIRST_DATA + j - 1
            stride, kind = table[column, STRIDE], table[column, KIND]
            address = table[column, ADDRESS] + (start + first) * stride
            out, factor = tile + column_start(j) + first * PANEL, WEIGHT + first
            scale, shift = scales[j], -shifts[j]
            if kind == FLOAT64 and rows % LANES == 0:
                for k in range(0, rows, LANES):
                    value = multiply_add(
                        gather(address + k * stride, stride, np.float64), scale, shift
                    )
                    store(scratch, out + k * PANEL, value * load(scratch, factor + k))
            elif kind == FLOAT32 and rows % LANES == 0:
                for k in range(0, rows, LANES):
                    value = multiply_add(
                        gather(address + k * stride, stride, np.float32), scale, shift
                    )
                    store(scratch, out + k * PANEL, value * load(scratch, factor + k))
            else:
                widen(table, column, start + first, rows, scratch, VALUE)
                for k in range(0, rows, LANES):
                    value = multiply_add(load(scratch, VALUE + k), scale, shift)
                    value = multiply_add(load(scratch, VALUE + TILE + k), scale, value)
                    store(scratch, out + k * PANEL, value * load(scratch, factor + k))


@helper
def upcoming(table: np.ndarray, column: int, start: int) -> int:
    """The address of a column's share of the tile that begins at row `start`."""
    column = min(FIRST_DATA + column, len(table) - 1)
    return table[column, ADDRESS] + start * table[column, STRIDE] + table[column, LEAD]


@kernel
def fast_sums(
    table: np.ndarray,
    rows: int,
    weight_scale: float,
    scales: np.ndarray,
    shifts: np.ndarray,
    scratch: np.ndarray,
    gram: np.ndarray,
) -> None:
    """Add the cross-products of [1, columns] to `gram`. `scratch` has room for one tile."""
    width, size = len(shifts), gram.shape[1]
    panels = (width + PANEL - 1) // PANEL
    for start in range(0, rows, TILE):
        count = min(TILE, rows - start)
        if start == 0 or count < TILE or is_weighted(table):
            weigh(table, start, count, weight_scale, scratch)
            for k in range(padded(count)):
                scratch[WEIGHT + k] = math.sqrt(scratch[WEIGHT + k])
            for k in range(0, count, LANES):
                store(scratch, SCRATCH + k * PANEL, load(scratch, WEIGHT + k))
        pack(table, start, count, scales, shifts, scratch, SCRATCH)
        # Each block of products fetches two columns of the next tile, hiding the wait for memory.
        fetched = width - panels * (panels + 1) if panels > CACHED_PANELS else 0
        for group in range(0, panels, CACHED_PANELS):
            for i in range(group, panels):
                for j in range(group, min(group + CACHED_PANELS, i + 1)):
                    left, right = SCRATCH + i * PANEL_SIZE, SCRATCH + j * PANEL_SIZE
                    one = upcoming(table, max(fetched, 0), start + TILE)
                    two = upcoming(table, max(fetched + 1, 0), start + TILE)
                    fetched += 2
                    sums = zeros(_BLOCK)
                    for k in range(0, count, LANES):
                        prefetch(one + 8 * k)
                        prefetch(two + 8 * k)
                        a = load_panel(scratch, left + k * PANEL)
                        sums = add_products(sums, a, load_panel(scratch, right + k * PANEL))
                    store(scratch, VALUE, totals(sums))
                    for row in range(i * PANEL, min(i * PANEL + PANEL, width)):
                        at = row_start(row) + j * PANEL
                        term = load(scratch, VALUE + (row - i * PANEL) * LANES)
                        high, lost = two_sum(load(gram, at), leading(term, row + 1 - j * PANEL))
                        store(gram, at, high)
                        store(gram, size + at, load(gram, size + at) + lost)
