"""The fast tier: cross-products in float64 within a tile, added up across tiles without loss.

A tile is stored as panels of PANEL columns. A panel holds LANES rows of its first column, the
same rows of its second, and so on, which is the order in which the products read them.

Equal values round the same way every time, so on dummies or repeated rows the errors would pile
up. Each tile is therefore multiplied by its own arbitrary number, its *dither*, which is divided
out of its sums. The tiles' errors are then independent, and shrink as their number grows.
"""

import math
from typing import Any

import numpy as np

from truefit.kernels.columns import (
    ADDRESS,
    FIRST_DATA,
    FLOAT32,
    FLOAT64,
    KIND,
    STEP,
    STRIDE,
    TILE,
    padded,
    upcoming,
    widen,
)
from truefit.kernels.compiled import helper, kernel, routine
from truefit.kernels.extended import Triple, two_product
from truefit.kernels.lanes import (
    HAS_FMA,
    LANES,
    PANEL,
    add_lower_products,
    add_products,
    fused,
    gather,
    gather_neighbours,
    load,
    load_panel,
    multiply_add,
    prefetch,
    square_root,
    store,
    totals,
    zeros,
)
from truefit.kernels.leftovers import swap_in_leftovers
from truefit.kernels.survey import SCRATCH, VALUE, WEIGHT, is_weighted, weigh
from truefit.kernels.triangle import row_start

PANEL_SIZE = PANEL * TILE + 8  # the odd cache line keeps panels out of each other's cache sets
CACHED_PANELS = 48 // PANEL  # these stay in the second-level cache while all others pass by
_BLOCK = PANEL * PANEL
_FACTORS = WEIGHT + TILE  # in place of the weights' low parts, which this tier has no use for
_STRIP = 64  # rows of a wide row-major array that are turned into columns at a time


@helper
def tile_size(width: int) -> int:
    return -(-width // PANEL) * PANEL_SIZE


@helper
def column_start(column: int) -> int:
    """Where a column begins in a tile. Its vector of rows from k on is at k·PANEL from there."""
    return column // PANEL * PANEL_SIZE + column % PANEL * LANES


@helper
def _dither(row: int) -> tuple[float, float]:
    """Two factors between 1 and 2. The first has 16 bits, so that its product with a shift is
    exact and the subtraction's rounding varies too. The second has all 53, because the last bits
    of short numbers' squares are not random."""
    bits = np.uint64(row + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
    return 1.0 + (bits >> np.uint64(49)) / 2.0**15, 1.0 + (bits << np.uint64(11)) / 2.0**64


@helper
def _pack_floats(
    address: int,
    stride: int,
    dtype: Any,
    rows: int,
    scale: float,
    shift: float,
    factors: int,
    scratch: np.ndarray,
    out: int,
) -> None:
    for k in range(0, rows, STEP):
        for half in range(0, STEP, LANES):
            value = fused(gather(address + (k + half) * stride, stride, dtype), scale, shift)
            store(scratch, out + (k + half) * PANEL, value * load(scratch, factors + k + half))


@helper
def _pack_neighbours(
    address: int,
    stride: int,
    rows: int,
    frames: tuple[Triple, Triple],
    factors: int,
    scratch: np.ndarray,
    outs: tuple[int, int],
) -> None:
    for k in range(0, rows, STEP):
        for half in range(0, STEP, LANES):
            values = gather_neighbours(address + (k + half) * stride, stride)
            factor, at = load(scratch, factors + k + half), (k + half) * PANEL
            store(scratch, outs[0] + at, fused(values[0], frames[0][0], frames[0][1]) * factor)
            store(scratch, outs[1] + at, fused(values[1], frames[1][0], frames[1][1]) * factor)


@helper
def _has_neighbour(table: np.ndarray, column: int, width: int) -> bool:
    return (
        column + 2 < FIRST_DATA + width
        and table[column + 1, ADDRESS] == table[column, ADDRESS] + 8
        and table[column + 1, STRIDE] == table[column, STRIDE]
        and table[column + 1, KIND] == FLOAT64
    )


@helper
def _dithered(scale: float, shift: float, dither: float) -> Triple:
    """The scale, minus the shift, and what rounding took from that."""
    product, inexact = two_product(-shift, dither)
    return scale * dither, product, inexact


@routine
def pack(
    table: np.ndarray,
    start: int,
    count: int,
    dither: tuple[float, float],
    scales: np.ndarray,
    shifts: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Fill the tile with [1, columns], scaled, shifted, and times the dither and √weight."""
    for k in range(0, padded(count), LANES):
        weight = load(scratch, WEIGHT + k)
        factor = (square_root(weight) if is_weighted(table) else weight) * dither[1]
        store(scratch, _FACTORS + k, factor)
        store(scratch, SCRATCH + k * PANEL, factor * dither[0])
    strip = _STRIP if table[min(FIRST_DATA, len(table) - 1), STRIDE] > 128 else TILE
    for first in range(0, count, strip):
        rows, factors = min(strip, count - first), _FACTORS + first
        is_packed = False
        for j in range(1, len(shifts)):
            if is_packed:
                is_packed = False
                continue
            column, out = FIRST_DATA + j - 1, SCRATCH + column_start(j) + first * PANEL
            stride, kind = table[column, STRIDE], table[column, KIND]
            address = table[column, ADDRESS] + (start + first) * stride
            frame = scale, shift, inexact = _dithered(scales[j], shifts[j], dither[0])
            is_plain, frames = HAS_FMA and rows % STEP == 0 and inexact == 0.0, (frame, frame)
            if is_plain and kind == FLOAT64 and _has_neighbour(table, column, len(shifts)):
                frames = frame, _dithered(scales[j + 1], shifts[j + 1], dither[0])
                is_packed = frames[1][2] == 0.0
            if is_packed:
                outs = out, SCRATCH + column_start(j + 1) + first * PANEL
                _pack_neighbours(address, stride, rows, frames, factors, scratch, outs)
            elif is_plain and kind == FLOAT64 and stride == 8:  # as a constant, for whole loads
                _pack_floats(address, 8, np.float64, rows, scale, shift, factors, scratch, out)
            elif is_plain and kind == FLOAT64:
                _pack_floats(address, stride, np.float64, rows, scale, shift, factors, scratch, out)
            elif is_plain and kind == FLOAT32:
                _pack_floats(address, stride, np.float32, rows, scale, shift, factors, scratch, out)
            else:
                widen(table, column, start + first, rows, scratch, VALUE)
                for k in range(0, padded(rows), LANES):
                    value = multiply_add(load(scratch, VALUE + k), scales[j], -shifts[j])
                    value = multiply_add(load(scratch, VALUE + TILE + k), scales[j], value)
                    store(
                        scratch,
                        out + k * PANEL,
                        value * load(scratch, SCRATCH + (first + k) * PANEL),
                    )


@helper
def _multiply_panels(i: int, j: int, count: int, one: int, two: int, scratch: np.ndarray) -> None:
    """Leave at VALUE a vector for each column of panel i: its products with those of panel j."""
    sums, left, right = zeros(_BLOCK), SCRATCH + i * PANEL_SIZE, SCRATCH + j * PANEL_SIZE
    for k in range(0, count, STEP):
        for line in range(0, 8 * STEP, 64):
            prefetch(one + 8 * k + line)
            prefetch(two + 8 * k + line)
        for half in range(0, STEP, LANES):
            a = load_panel(scratch, left + (k + half) * PANEL)
            if i == j:
                sums = add_lower_products(sums, a, a)
            else:
                sums = add_products(sums, a, load_panel(scratch, right + (k + half) * PANEL))
    store(scratch, VALUE, totals(sums))


@kernel
def fast_sums(
    table: np.ndarray,
    rows: int,
    weight_scale: float,
    scales: np.ndarray,
    shifts: np.ndarray,
    seed: int,
    paired: int,
    scratch: np.ndarray,
    gram: np.ndarray,
    bulk: np.ndarray,
    relations: tuple | None,
) -> None:
    """Add the cross-products of [1, columns] to `gram`. `scratch` has room for one tile.

    Two columns that are both past the first `paired` may be skipped. `bulk`, which starts as
    zeros, gets the root sum of squares of the tiles' diagonals. `relations` holds the last
    arguments of `swap_in_leftovers`.
    """
    width, size = len(shifts), gram.shape[1]
    panels, leading = (width + PANEL - 1) // PANEL, (paired + PANEL - 1) // PANEL
    blocks = (panels * (panels + 1) - (panels - leading) * (panels - leading - 1)) // 2
    for start in range(0, rows, TILE):
        count, dither = min(TILE, rows - start), _dither(seed + start)
        weigh(table, start, count, weight_scale, scratch)
        if relations is not None:
            swap_in_leftovers(table, start, count, *relations)
        pack(table, start, count, dither, scales, shifts, scratch)
        # The last blocks of products each fetch two columns of the next tile, hiding the wait.
        fetched, undo = min(width - 2 * blocks, 0), 1.0 / (dither[0] * dither[1]) ** 2
        for group in range(0, panels, CACHED_PANELS):
            for i in range(group, panels):
                for j in range(group, min(group + CACHED_PANELS, i + 1)):
                    if leading <= j < i:
                        continue
                    one = two = np.int64(scratch.ctypes.data)
                    if fetched >= -1:
                        one = upcoming(table, max(fetched, 0), start + TILE)
                        two = upcoming(table, fetched + 1, start + TILE)
                    fetched += 2
                    _multiply_panels(i, j, count, one, two, scratch)
                    for r in range(min(PANEL, width - i * PANEL)):
                        at = row_start(i * PANEL + r) + j * PANEL
                        total, term = load(gram, at), load(scratch, VALUE + r * LANES) * undo
                        grown = total + term
                        store(gram, at, grown)
                        store(gram, size + at, load(gram, size + at) + (term - (grown - total)))
                        if i == j:
                            bulk[i * PANEL + r] += (scratch[VALUE + r * LANES + r] * undo) ** 2
    for j in range(width):
        bulk[j] = math.sqrt(bulk[j])
