"""The compensated tier: cross-products good to 27 digits, in a third of the exact tier's time.

As there, each sum starts from a bias that outweighs its terms. A fused multiply-add then recovers
what each step rounded away, and these remainders are summed in float64. This needs values that are
single floats, so there may be no weights, and no shift may round.
"""

from typing import Any

import numpy as np

from truefit.kernels.columns import SCRATCH, TILE, VALUE, padded, upcoming
from truefit.kernels.compiled import helper, kernel, routine
from truefit.kernels.exact_sums import NORM, pack_pairs, weigh_tile
from truefit.kernels.extended import add_pair
from truefit.kernels.fast_sums import CACHED_PANELS, PANEL_SIZE, column_start, tile_size
from truefit.kernels.lanes import (
    LANES,
    PANEL,
    fused,
    lane_max,
    larger_size,
    load,
    load_panel,
    prefetch,
    store,
    totals,
    where_positive,
    zeros,
)
from truefit.kernels.triangle import entries, put_entries, row_start
from truefit.kernels.weights import weigh

_LANE_NUMBERS = VALUE + PANEL * LANES


@helper
def _has_low_parts(width: int, count: int, scratch: np.ndarray) -> bool:
    largest = zeros(1)
    for j in range(width):
        for k in range(0, padded(count), LANES):
            at = SCRATCH + tile_size(width) + column_start(j) + k * PANEL
            largest = larger_size(largest, load(scratch, at))
    return lane_max(largest) > 0.0


@helper
def _bias(row: int, scratch: np.ndarray) -> Any:
    """For a column's products with the panel whose norms are at VALUE."""
    norm = scratch[SCRATCH + row // PANEL * PANEL_SIZE + NORM + row % PANEL]
    return load_panel(scratch, VALUE) * (2.5 * norm)


@helper
def _step(sums: Any, remainders: Any, left: Any, right: Any) -> tuple[Any, Any]:
    grown = fused(left, right, sums)
    return grown, remainders + fused(left, right, sums - grown)


@helper
def _add(gram: np.ndarray, row: int, panel: int, lanes: Any, sums: Any, remainders: Any) -> None:
    at, room = row_start(row) + panel * PANEL, float(row + 1 - panel * PANEL) - lanes
    term = where_positive(room, totals(sums)), where_positive(room, totals(remainders))
    put_entries(gram, at, add_pair(entries(gram, at), term))


@routine
def _add_products(
    row: int, other: int, panel: int, count: int, ahead: int, scratch: np.ndarray, gram: np.ndarray
) -> None:
    """Of two columns, which may be the same, with a panel of columns."""
    left, below = SCRATCH + column_start(row), SCRATCH + column_start(other)
    right = SCRATCH + panel * PANEL_SIZE
    for j in range(PANEL):
        store(scratch, VALUE + j * LANES, zeros(1) + scratch[right + NORM + j])
    one, two = _bias(row, scratch), _bias(other, scratch)
    one_rest = two_rest = zeros(PANEL)
    for k in range(0, padded(count), LANES):
        prefetch(ahead + 8 * k)
        values = load_panel(scratch, right + k * PANEL)
        one, one_rest = _step(one, one_rest, load(scratch, left + k * PANEL), values)
        two, two_rest = _step(two, two_rest, load(scratch, below + k * PANEL), values)
    lanes = load(scratch, _LANE_NUMBERS)
    _add(gram, row, panel, lanes, one - _bias(row, scratch), one_rest)
    if other > row:
        _add(gram, other, panel, lanes, two - _bias(other, scratch), two_rest)


@kernel
def compensated_sums(
    table: np.ndarray,
    rows: int,
    weight_scale: float,
    scales: np.ndarray,
    shifts: np.ndarray,
    scratch: np.ndarray,
    gram: np.ndarray,
) -> bool:
    """Add the cross-products of [1, columns] to `gram`. Gives up, and returns False, at a tile
    with a value that is not a single float."""
    width = len(shifts)
    panels = (width + PANEL - 1) // PANEL
    for first in range(0, rows, TILE):
        count = min(TILE, rows - first)
        weigh(table, first, count, weight_scale, scratch)
        pack_pairs(table, first, count, scales, shifts, scratch)
        if _has_low_parts(width, count, scratch):
            return False
        weigh_tile(width, count, False, scratch)
        for lane in range(LANES):
            scratch[_LANE_NUMBERS + lane] = lane
        for group in range(0, panels, CACHED_PANELS):
            for row in range(group * PANEL, width, 2):
                other = min(row + 1, width - 1)
                for panel in range(group, min(group + CACHED_PANELS, other // PANEL + 1)):
                    ahead = upcoming(table, row + panel % 2, first + TILE)
                    _add_products(row, other, panel, count, ahead, scratch, gram)
    return True
