"""The exact tier: cross-products good to about 32 digits, of dense and sparse columns.

Each running sum starts from a bias several times larger than all that will be added to it. So it
keeps its exponent, and one subtraction recovers exactly what each addition rounded away.
"""

import math

import numpy as np

from truefit.kernels.columns import (
    FIRST_DATA,
    SCRATCH,
    STEP,
    TILE,
    VALUE,
    WEIGHT,
    padded,
    upcoming,
    widen,
)
from truefit.kernels.compiled import helper, kernel, routine
from truefit.kernels.extended import Pair, add_pair, pair_product, two_product, two_sum
from truefit.kernels.fast_sums import CACHED_PANELS, PANEL_SIZE, column_start, tile_size
from truefit.kernels.lanes import (
    LANES,
    PANEL,
    fused,
    lane_sum,
    load,
    load_panel,
    multiply_add,
    prefetch,
    store,
    totals,
    where_positive,
    zeros,
)
from truefit.kernels.triangle import entries, put_entries, row_start
from truefit.kernels.weights import is_weighted, weigh

# The scratch array holds four tiles: the values' high and low parts, then those of weight·value.
TILES = 4
NORM = PANEL * TILE  # in each panel of the first tile, the spare line holds its columns' norms


@helper
def scaled_exactly(scratch: np.ndarray, k: int, scale: float, shift: float) -> Pair:
    """A vector of the pairs at VALUE, from row k on, scaled and shifted with no rounding."""
    high, low = two_sum(load(scratch, VALUE + k) * scale, zeros(1) - shift)
    return two_sum(high, low + load(scratch, VALUE + TILE + k) * scale)


@routine
def pack_pairs(
    table: np.ndarray,
    start: int,
    count: int,
    scales: np.ndarray,
    shifts: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Fill the first two tiles with [1, columns], scaled and shifted with no rounding.

    Rows whose WEIGHT is zero become zeros, however large they were.
    """
    size = tile_size(len(shifts))
    for j in range(len(shifts)):
        out = SCRATCH + column_start(j)
        if j:
            widen(table, FIRST_DATA + j - 1, start, count, scratch, VALUE)
        for k in range(0, padded(count), LANES):
            if j:
                high, low = scaled_exactly(scratch, k, scales[j], shifts[j])
            else:
                high, low = zeros(1) + 1.0, zeros(1)
            weight = load(scratch, WEIGHT + k)
            store(scratch, out + k * PANEL, where_positive(weight, high))
            store(scratch, out + size + k * PANEL, where_positive(weight, low))


@helper
def weigh_tile(width: int, count: int, weighted: bool, scratch: np.ndarray) -> bool:
    """Fill the weighted tiles and the norms. Returns whether a few rows make up some column."""
    size, is_uneven = tile_size(width), False
    for j in range(width):
        squares = zeros(1)
        for k in range(0, padded(count), LANES):
            at = SCRATCH + column_start(j) + k * PANEL
            high = left = load(scratch, at)
            if weighted:
                weight = load(scratch, WEIGHT + k), load(scratch, WEIGHT + TILE + k)
                left, low = pair_product((high, load(scratch, at + size)), weight)
                store(scratch, at + 2 * size, left)
                store(scratch, at + 3 * size, low)
            squares = multiply_add(left, high, squares)
        norm = SCRATCH + j // PANEL * PANEL_SIZE + NORM + j % PANEL
        total = lane_sum(squares)
        scratch[norm] = math.sqrt(total)
        is_uneven |= lane_sum(where_positive(zeros(1) + 1e-6 * total - squares, squares)) > 0.0
    return is_uneven


@helper
def _add_panel_products(
    row: int,
    panel: int,
    left: int,
    size: int,
    count: int,
    ahead: int,
    is_uneven: bool,
    scratch: np.ndarray,
    gram: np.ndarray,
) -> None:
    """Add the products of one weighted column with a panel of columns.

    Remainders add up exactly, unless one row so outweighs the others that their products are
    mostly remainder. In such an uneven tile they are kept small, by handing them back to the sums.
    """
    right = SCRATCH + panel * PANEL_SIZE
    # By Cauchy-Schwarz, the terms' sizes add up to no more than the product of the norms.
    bound = 2.5 * scratch[SCRATCH + row // PANEL * PANEL_SIZE + NORM + row % PANEL]
    for j in range(PANEL):
        sums = bias = zeros(1) + bound * scratch[right + NORM + j]
        remainders = errors = zeros(1)
        for k in range(0, count if panel * PANEL + j <= row else 0, STEP):
            prefetch(ahead + 8 * k)
            for half in range(0, STEP, LANES):
                one, other = left + (k + half) * PANEL, right + j * LANES + (k + half) * PANEL
                a, b = load(scratch, one), load(scratch, other)
                product, error = two_product(a, b)
                error = fused(a, load(scratch, other + size), error)
                grown = sums + product
                remainders = remainders + (product - (grown - sums))
                sums, errors = grown, errors + fused(load(scratch, one + size), b, error)
            if is_uneven:
                grown = sums + remainders
                sums, remainders = grown, remainders - (grown - sums)
        store(scratch, VALUE + j * LANES, sums - bias)
        store(scratch, VALUE + (PANEL + j) * LANES, remainders)
        store(scratch, VALUE + (2 * PANEL + j) * LANES, errors)
    at, sums = row_start(row) + panel * PANEL, totals(load_panel(scratch, VALUE))
    middle, low = two_sum(
        totals(load_panel(scratch, VALUE + PANEL * LANES)),
        totals(load_panel(scratch, VALUE + 2 * PANEL * LANES)),
    )
    total = add_pair(entries(gram, at), (sums, middle))
    put_entries(gram, at, (total[0], total[1], total[2] + low))


@kernel
def exact_sums(
    table: np.ndarray,
    rows: int,
    weight_scale: float,
    scales: np.ndarray,
    shifts: np.ndarray,
    scratch: np.ndarray,
    gram: np.ndarray,
) -> bool:
    """Add the cross-products of [1, columns] to `gram`. Returns whether any tile was uneven."""
    width, weighted = len(shifts), is_weighted(table)
    size, panels = tile_size(width), (width + PANEL - 1) // PANEL
    lefts = SCRATCH + 2 * size if weighted else SCRATCH
    was_uneven = False
    for first in range(0, rows, TILE):
        count = min(TILE, rows - first)
        weigh(table, first, count, weight_scale, scratch)
        pack_pairs(table, first, count, scales, shifts, scratch)
        is_uneven = weigh_tile(width, count, weighted, scratch)
        was_uneven |= is_uneven
        for group in range(0, panels, CACHED_PANELS // 2):
            for row in range(group * PANEL, width):
                left, ahead = lefts + column_start(row), upcoming(table, row, first + TILE)
                for panel in range(group, min(group + CACHED_PANELS // 2, row // PANEL + 1)):
                    _add_panel_products(
                        row, panel, left, size, count, ahead, is_uneven, scratch, gram
                    )
    return was_uneven
