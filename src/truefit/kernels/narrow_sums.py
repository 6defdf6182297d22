"""The fast tier for a few float64 columns, whose running sums all fit in the registers.

Storing a tile would take longer than its products, so these come straight from the rows. The kernel
is compiled once for each width.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from truefit.kernels.columns import ADDRESS, FIELDS, FIRST_DATA, STRIDE, TILE, widen
from truefit.kernels.compiled import helper, kernel
from truefit.kernels.fast_sums import add_tile, dither_of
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
from truefit.kernels.survey import SCRATCH, VALUE, WEIGHT, is_weighted, weigh
from truefit.kernels.triangle import row_start

MOST_WIDTH = 6 if LANES == 8 else 4  # with the column of ones


@intrinsic
def _gather_columns(_: Any, ones: Any, table: Any, row: Any) -> Any:
    """The first of `ones`, and in place of each other a column's vector from this row on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        fields, vectors = context.make_array(table)(context, builder, values[1]).data, values[0]
        for j in range(1, ones.count):
            address, stride = (
                builder.load(cgutils.gep(builder, fields, (FIRST_DATA + j - 1) * FIELDS + field))
                for field in (ADDRESS, STRIDE)
            )
            address = builder.add(address, builder.mul(stride, values[2]))
            column = emit_gather(context, builder, address, stride, types.float64)
            vectors = builder.insert_value(vectors, column, j)
        return vectors

    return ones(ones, table, types.intp), generate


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


@helper
def _pad_last_tile(table: np.ndarray, start: int, count: int, scratch: np.ndarray) -> None:
    """Point the table at a copy, since whole vectors would read past the columns' ends."""
    for column in range(FIRST_DATA, len(table)):
        at = SCRATCH + (column - FIRST_DATA) * TILE
        widen(table, column, start, count, scratch, at)
        table[column, ADDRESS] = np.int64(scratch.ctypes.data) + 8 * (at - start)
        table[column, STRIDE] = 8


@kernel
def narrow_sums(
    table: np.ndarray,
    rows: int,
    weight_scale: float,
    scales: tuple[float, ...],
    shifts: tuple[float, ...],
    seed: int,
    scratch: np.ndarray,
    gram: np.ndarray,
    bulk: np.ndarray,
) -> None:
    """Like `fast_sums`, but it spoils the table."""
    width, weighted, ones = len(shifts), is_weighted(table), spread(shifts) * 0.0 + 1.0
    may_dither_shifts = HAS_FMA
    for shift in shifts:
        may_dither_shifts &= np.float32(shift) == shift  # short enough for an exact product
    for start in range(0, rows, TILE):
        count, dither = min(TILE, rows - start), dither_of(seed + start)
        if not may_dither_shifts:
            dither = 1.0, dither[0] * dither[1]
        weigh(table, start, count, weight_scale, scratch)
        if count % LANES:
            _pad_last_tile(table, start, count, scratch)
        scale, move = spread(scales) * dither[0], spread(shifts) * -dither[0]
        sums = _pair_up(ones)[0] * 0.0
        for k in range(0, count, LANES):
            weight, values = load(scratch, WEIGHT + k), _gather_columns(ones, table, start + k)
            values = fused(values, scale, move) if HAS_FMA else values * scale + move
            factor = (square_root(weight) if weighted else weight) * dither[1]
            lefts, rights = _pair_up(values * factor)
            sums = multiply_add(lefts, rights, sums)
        store(scratch, VALUE, totals(sums) * (1.0 / (dither[0] * dither[1]) ** 2))
        for at in range(0, row_start(width), PANEL):
            add_tile(gram, at, load(scratch, VALUE + at // PANEL * LANES))
        for j in range(width):
            at = row_start(j) + j
            bulk[j] += scratch[VALUE + at // PANEL * LANES + at % PANEL] ** 2
    for j in range(width):
        bulk[j] = math.sqrt(bulk[j])
