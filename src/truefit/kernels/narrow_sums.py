"""The fast tier for a few columns, whose running sums all fit in the registers.

Storing a tile would take longer than its products, so these come straight from the rows. The kernel
is compiled once for each width and dtype.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from truefit.kernels.columns import (
    FIRST_DATA,
    INT64,
    TILE,
    VALUE,
    WEIGHT,
)
from truefit.kernels.compiled import kernel
from truefit.kernels.fast_sums import add_tile, dither_of, may_round
from truefit.kernels.lanes import (
    HAS_FMA,
    LANES,
    PANEL,
    Vectors,
    emit_gather,
    fused,
    intrinsic,
    load,
    multiply_add,
    spread,
    square_root,
    store,
    totals,
)
from truefit.kernels.triangle import row_start
from truefit.kernels.weights import is_weighted, weigh

MOST_WIDTH = 6 if LANES == 8 else 4  # with the column of ones
_KINDS = {np.dtype(kind): kind(0) for kind in (np.float64, np.float32, np.int64, np.int32)}


def kinds_of(arrays: Sequence[np.ndarray]) -> tuple[np.generic, np.generic] | None:
    """The kernel's argument, or None for a mix that is too rare to be worth compiling for."""
    first, last = arrays[0].dtype, arrays[-1].dtype
    for array in arrays[: -1 if arrays[-1].shape[1:] in ((), (1,)) else None]:
        if array.dtype != first:
            return None
    return (_KINDS[first], _KINDS[last]) if first in _KINDS and last in _KINDS else None


@intrinsic
def _gather_columns(_: Any, ones: Any, kinds: Any, table: Any, row: Any) -> Any:
    """The first of `ones`, and in place of each other a column's vector from this row on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        records, vectors = context.make_array(table)(context, builder, values[2]).data, values[0]
        for j in range(1, ones.count):
            record = cgutils.gep(builder, records, FIRST_DATA + j - 1)
            address, stride = (
                builder.load(
                    cgutils.get_record_member(
                        builder, record, table.dtype.offset(field), cgutils.intp_t
                    )
                )
                for field in ("address", "stride")
            )
            address = builder.add(address, builder.mul(stride, values[3]))
            column = emit_gather(context, builder, address, stride, kinds[j == ones.count - 1])
            vectors = builder.insert_value(vectors, column, j)
        return vectors

    return ones(ones, kinds, table, types.intp), generate


@intrinsic
def _pair_up(_: Any, columns: Any) -> Any:
    """The left and the right factors of each entry of a triangle, and zeros to fill a panel."""
    pairs = [(i, j) for i in range(columns.count) for j in range(i + 1)]
    pairs += [(-1, -1)] * (-len(pairs) % PANEL)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        each = [*cgutils.unpack_tuple(builder, values[0]), values[0].type.element(None)]
        sides = [cgutils.pack_array(builder, [each[pair[k]] for pair in pairs]) for k in (0, 1)]
        return cgutils.pack_array(builder, sides)

    return types.UniTuple(Vectors(len(pairs)), 2)(columns), generate


@kernel
def narrow_sums(
    table: np.ndarray,
    rows: int,
    weight_scale: float,
    scales: tuple[float, ...],
    shifts: tuple[float, ...],
    kinds: tuple[np.generic, np.generic],
    seed: int,
    scratch: np.ndarray,
    gram: np.ndarray,
    tile_norms: np.ndarray,
) -> bool:
    """Like `fast_sums`. `kinds` holds a number of the dtype that the columns share, and one of the
    last column's. Returns False, having done nothing, for very few rows or large integers."""
    width, weighted, ones = len(shifts), is_weighted(table), spread(shifts) * 0.0 + 1.0
    may_dither_shifts = HAS_FMA
    for j in range(1, width):
        may_dither_shifts &= np.float32(shifts[j]) == shifts[j]  # short enough for an exact product
        is_whole = table[FIRST_DATA + j - 1].kind == INT64
        if rows < TILE or (is_whole and not may_round(scales[j], shifts[j])):
            return False
    for first in range(0, rows, TILE):
        # To end on a whole vector, the last tile starts with some rows again, at no weight.
        again, dither = -min(TILE, rows - first) % LANES, dither_of(seed + first)
        start = first - again
        count = min(TILE, rows - start)
        if not may_dither_shifts:
            dither = 1.0, dither[0] * dither[1]
        weigh(table, start, count, weight_scale, scratch)
        for k in range(again):
            scratch[WEIGHT + k] = 0.0
        scale, move = spread(scales) * dither[0], spread(shifts) * -dither[0]
        sums = _pair_up(ones)[0] * 0.0
        for k in range(0, count, LANES):
            weight = load(scratch, WEIGHT + k)
            values = _gather_columns(ones, kinds, table, start + k)
            values = fused(values, scale, move) if HAS_FMA else values * scale + move
            factor = (square_root(weight) if weighted else weight) * dither[1]
            lefts, rights = _pair_up(values * factor)
            sums = multiply_add(lefts, rights, sums)
        store(scratch, VALUE, totals(sums) * (1.0 / (dither[0] * dither[1]) ** 2))
        for at in range(0, row_start(width), PANEL):
            add_tile(gram, at, load(scratch, VALUE + at // PANEL * LANES))
        for j in range(width):
            at = row_start(j) + j
            tile_norms[j] += scratch[VALUE + at // PANEL * LANES + at % PANEL] ** 2
    for j in range(width):
        tile_norms[j] = math.sqrt(tile_norms[j])
    return True
