"""The fast tier: cross-products in float64 within a tile, added up across tiles without loss.

A tile is stored as panels of PANEL columns. A panel holds LANES rows of its first column, the
same rows of its second, and so on, which is the order in which the products read them.

Equal values round the same way every time, so on dummies or repeated rows the errors would add
up. Each tile is therefore multiplied by its own arbitrary number, its *dither*, which is divided
out of its sums. The tiles' errors are then independent, and shrink as their number grows.
"""

import math
from typing import Any

import numpy as np

from truefit.kernels.auxiliary import Substitution, substitute_residuals
from truefit.kernels.columns import (
    FETCHES,
    FIRST_DATA,
    FLOAT32,
    FLOAT64,
    INT64,
    SCRATCH,
    STEP,
    TILE,
    VALUE,
    WEIGHT,
    WHOLE_LIMIT,
    Fetch,
    fetch_on,
    padded,
    widen,
)
from truefit.kernels.compiled import helper, kernel, routine
from truefit.kernels.extended import Triple, two_product
from truefit.kernels.lanes import (
    HAS_FMA,
    LANES,
    PANEL,
    add_half_products,
    add_lower_products,
    add_products,
    fused,
    gather,
    gather_neighbours,
    load,
    load_panel,
    multiply_add,
    square_root,
    store,
    totals,
    zeros,
)
from truefit.kernels.triangle import row_start
from truefit.kernels.weights import is_weighted, weigh

PANEL_SIZE = PANEL * TILE + 8  # the odd cache line keeps panels out of each other's cache sets
CACHED_PANELS = 12 * LANES // PANEL  # these stay in the second-level cache while others pass by
_PRODUCTS = PANEL * PANEL
_FACTORS = WEIGHT + TILE  # in place of the weights' low parts, which this tier has no use for
_STRIP = 64  # rows of a wide row-major array that are turned into columns at a time

# Rows of one column: their address, stride and number, and where their factors and results go.
_Run = tuple[int, int, int, int, int]


@helper
def tile_size(width: int) -> int:
    return -(-width // PANEL) * PANEL_SIZE


@helper
def column_start(column: int) -> int:
    """Where a column begins in a tile. Its vector of rows from k on is at k·PANEL from there."""
    return column // PANEL * PANEL_SIZE + column % PANEL * LANES


@helper
def dither_of(row: int) -> tuple[float, float]:
    """Two factors between 1 and 2. The first has 16 bits, so that its product with a shift is
    exact and the subtraction's rounding varies too. The second has all 53, because the last bits
    of short numbers' squares are not random."""
    bits = np.uint64(row + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
    return 1.0 + (bits >> np.uint64(49)) / 2.0**15, 1.0 + (bits << np.uint64(11)) / 2.0**64


@helper
def _pack_one(
    table: np.ndarray, run: _Run, dtype: Any, scaling: Triple, scratch: np.ndarray, fetch: Fetch
) -> Fetch:
    address, stride, rows, factors, out = run
    for k in range(0, rows, STEP):
        if k & STEP:
            fetch = fetch_on(table, fetch)
        for half in range(0, STEP, LANES):
            value = fused(
                gather(address + (k + half) * stride, stride, dtype), scaling[0], scaling[1]
            )
            store(scratch, out + (k + half) * PANEL, value * load(scratch, factors + k + half))
    return fetch


@helper
def _pack_neighbours(
    table: np.ndarray,
    run: _Run,
    scalings: tuple[Triple, Triple],
    gap: int,
    scratch: np.ndarray,
    fetch: Fetch,
) -> Fetch:
    address, stride, rows, factors, out = run
    for k in range(0, rows, STEP):
        fetch = fetch_on(table, fetch)
        for half in range(0, STEP, LANES):
            values = gather_neighbours(address + (k + half) * stride, stride)
            factor, at = load(scratch, factors + k + half), out + (k + half) * PANEL
            store(scratch, at, fused(values[0], scalings[0][0], scalings[0][1]) * factor)
            store(scratch, at + gap, fused(values[1], scalings[1][0], scalings[1][1]) * factor)
    return fetch


@helper
def _has_neighbour(table: np.ndarray, column: int, width: int) -> bool:
    return (
        column + 2 < FIRST_DATA + width
        and table[column + 1].address == table[column].address + 8
        and table[column + 1].stride == table[column].stride
        and table[column + 1].kind == FLOAT64
    )


@helper
def may_round(scale: float, shift: float) -> bool:
    """Whether a column's integers can become floats before the shift. Any that this rounds are
    then so far from it that subtracting it would round them as much."""
    return abs(shift) < scale * WHOLE_LIMIT / 4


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
    fetch: Fetch,
) -> Fetch:
    """Fill the tile with [1, columns], scaled, shifted, and times the dither and √weight."""
    for k in range(0, padded(count), LANES):
        weight = load(scratch, WEIGHT + k)
        factor = (square_root(weight) if is_weighted(table) else weight) * dither[1]
        store(scratch, _FACTORS + k, factor)
        store(scratch, SCRATCH + k * PANEL, factor * dither[0])
    strip = _STRIP if table[min(FIRST_DATA, len(table) - 1)].stride > 128 else TILE
    for first in range(0, count, strip):
        rows, is_packed = min(strip, count - first), False
        for j in range(1, len(shifts)):
            if is_packed:
                is_packed = False
                continue
            column, out = FIRST_DATA + j - 1, SCRATCH + column_start(j) + first * PANEL
            stride, kind = table[column].stride, table[column].kind
            address = table[column].address + (start + first) * stride
            run = address, stride, rows, _FACTORS + first, out
            scaling = _dithered(scales[j], shifts[j], dither[0])
            is_plain, scalings = (
                HAS_FMA and rows % STEP == 0 and scaling[2] == 0.0,
                (scaling, scaling),
            )
            if is_plain and kind == FLOAT64 and _has_neighbour(table, column, len(shifts)):
                scalings = scaling, _dithered(scales[j + 1], shifts[j + 1], dither[0])
                is_packed = scalings[1][2] == 0.0
            if is_packed:
                gap = column_start(j + 1) - column_start(j)
                fetch = _pack_neighbours(table, run, scalings, gap, scratch, fetch)
            elif is_plain and kind == FLOAT64:
                fetch = _pack_one(table, run, np.float64, scaling, scratch, fetch)
            elif is_plain and kind == FLOAT32:
                fetch = _pack_one(table, run, np.float32, scaling, scratch, fetch)
            elif is_plain and kind == INT64 and may_round(scales[j], shifts[j]):
                fetch = _pack_one(table, run, np.int64, scaling, scratch, fetch)
            else:
                widen(table, column, start + first, rows, scratch, VALUE)
                for k in range(0, padded(rows), LANES):
                    if k % STEP == 0:
                        fetch = fetch_on(table, fetch)
                    value = multiply_add(load(scratch, VALUE + k), scales[j], -shifts[j])
                    value = multiply_add(load(scratch, VALUE + TILE + k), scales[j], value)
                    factor = load(scratch, SCRATCH + (first + k) * PANEL)
                    store(scratch, out + k * PANEL, value * factor)
    return fetch


@helper
def _multiply_panels(
    table: np.ndarray, i: int, j: int, width: int, count: int, scratch: np.ndarray, fetch: Fetch
) -> Fetch:
    """Leave at VALUE a vector for each column of panel i: its products with those of panel j."""
    sums, left, right = zeros(_PRODUCTS), SCRATCH + i * PANEL_SIZE, SCRATCH + j * PANEL_SIZE
    for k in range(0, count, STEP):
        fetch = fetch_on(table, fetch)
        for half in range(0, STEP, LANES):
            a = load_panel(scratch, left + (k + half) * PANEL)
            if i == j:
                sums = add_lower_products(sums, a, a)
            elif width - i * PANEL <= PANEL // 2:
                sums = add_half_products(sums, a, load_panel(scratch, right + (k + half) * PANEL))
            else:
                sums = add_products(sums, a, load_panel(scratch, right + (k + half) * PANEL))
    store(scratch, VALUE, totals(sums))
    return fetch


@helper
def add_tile(gram: np.ndarray, at: int, term: Any) -> None:
    """Add a vector of one tile's sums, and keep what that rounds away."""
    total, lows = load(gram, at), gram.shape[1] + at
    grown = total + term
    store(gram, at, grown)
    store(gram, lows, load(gram, lows) + (term - (grown - total)))


@helper
def _fetch_step(table: np.ndarray, pairs: int) -> int:
    """The least that has the next tile fetched when this ends. Any more would stall the loops."""
    size, steps = 0, (pairs + len(table) // 2 - 1) * (TILE // STEP) - 2 * len(table)
    for column in range(len(table)):
        size += table[column].share
    return min(1 + size // max(FETCHES * steps, 1), 64)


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
    tile_norms: np.ndarray,
    substitution: Substitution | None,
) -> None:
    """Add the cross-products of [1, columns] to `gram`. `scratch` has room for one tile.

    Two columns that are both past the first `paired` may be skipped. `tile_norms`, which starts as
    zeros, gets the root sum of squares of the tiles' diagonals.
    """
    width = len(shifts)
    panels, leading = (width + PANEL - 1) // PANEL, (paired + PANEL - 1) // PANEL
    pairs = (panels * (panels + 1) - (panels - leading) * (panels - leading - 1)) // 2
    fetch_step = _fetch_step(table, pairs)
    for start in range(0, rows, TILE):
        count, dither = min(TILE, rows - start), dither_of(seed + start)
        weigh(table, start, count, weight_scale, scratch)
        if substitution is not None:
            substitute_residuals(table, start, count, substitution)
        fetch = Fetch(start + TILE, fetch_step, 0, 0, 0)
        fetch = pack(table, start, count, dither, scales, shifts, scratch, fetch)
        undo = 1.0 / (dither[0] * dither[1]) ** 2
        for group in range(0, panels, CACHED_PANELS):
            for i in range(group, panels):
                for j in range(group, min(group + CACHED_PANELS, i + 1)):
                    if leading <= j < i:
                        continue
                    fetch = _multiply_panels(table, i, j, width, count, scratch, fetch)
                    for r in range(min(PANEL, width - i * PANEL)):
                        at = row_start(i * PANEL + r) + j * PANEL
                        add_tile(gram, at, load(scratch, VALUE + r * LANES) * undo)
                        if i == j:
                            tile_norms[i * PANEL + r] += (
                                scratch[VALUE + r * LANES + r] * undo
                            ) ** 2
    for j in range(width):
        tile_norms[j] = math.sqrt(tile_norms[j])
