"""Auxiliary residuals: what a linear relation leaves of a column, worked out a tile at a time."""

from typing import NamedTuple

import numpy as np

from truefit.kernels.columns import (
    FIRST_DATA,
    FLOAT64,
    INT64,
    PAIRS,
    TILE,
    UINT64,
    VALUE,
    WEIGHT,
    padded,
    upcoming,
    widen,
)
from truefit.kernels.compiled import helper, kernel, routine
from truefit.kernels.extended import Triple, add_product, tidy, two_product, two_sum
from truefit.kernels.lanes import (
    LANES,
    fused,
    gather,
    larger_size,
    load,
    load_run,
    prefetch,
    store,
    zeros,
)
from truefit.kernels.triangle import entry, index_of
from truefit.kernels.weights import weigh

# Column j has a slot in the work array, for a tile of high parts and a tile of low ones. Two spare
# cache lines keep slots out of each other's cache sets.
SLOT = 2 * TILE + 16
_RUN = 4


class Substitution(NamedTuple):
    """Columns to be replaced by auxiliary residuals: sums of multiples of the scaled columns."""

    originals: np.ndarray  # the table before any is replaced
    scales: np.ndarray  # 0 for a column that is not read
    targets: np.ndarray
    norms: np.ndarray  # the 1-norm of each target's multiples
    starts: np.ndarray  # of each target's terms among the next two
    columns: np.ndarray
    multiples: np.ndarray
    work: np.ndarray


@helper
def _scale_columns(
    table: np.ndarray, start: int, count: int, scales: np.ndarray, work: np.ndarray
) -> None:
    """Fill the slots of columns that have a scale, and the next with each row's largest size."""
    sizes = len(scales) * SLOT
    for k in range(0, TILE, LANES):
        store(work, k, zeros(1) + 1.0)
        store(work, sizes + k, zeros(1) + 1.0)
    for j in range(1, len(scales)):
        column, scale = FIRST_DATA + j - 1, scales[j]
        stride = table[column].stride
        address = table[column].address + start * stride
        if scale and (table[column].kind != FLOAT64 or count < TILE):
            widen(table, column, start, count, work, j * SLOT)
            address, stride = np.int64(work.ctypes.data) + 8 * j * SLOT, 8
        for k in range(0, padded(count) if scale else 0, LANES):
            value = gather(address + k * stride, stride, np.float64) * scale
            store(work, j * SLOT + k, value)
            store(work, sizes + k, larger_size(load(work, sizes + k), value))


@routine
def substitute_residuals(
    table: np.ndarray, start: int, count: int, substitution: Substitution
) -> None:
    """Point the table's targets at this tile's residuals.

    As in the exact tier, each sum starts from a bias that outweighs its terms, so they may cancel.
    """
    originals, scales, targets, norms, starts, columns, multiples, work = substitution
    _scale_columns(originals, start, count, scales, work)
    sizes = len(scales) * SLOT
    for k in range(0, count, _RUN * LANES):
        for i in range(len(targets)):
            ahead = upcoming(originals, targets[i] - 1, start + TILE)
            for line in range(0, 8 * _RUN * LANES, 64):
                prefetch(ahead + 8 * k + line)
            bias = load_run(work, sizes + k) * (2.5 * norms[i])
            sums, remainders = bias, zeros(_RUN)
            for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                values, multiple = load_run(work, columns[at] * SLOT + k), multiples[at]
                grown = fused(values, multiple, sums)
                sums, remainders = grown, remainders + fused(values, multiple, sums - grown)
            store(work, sizes + (i + 1) * SLOT + k, (sums - bias) + remainders)
    for i in range(len(targets)):
        column, out = FIRST_DATA + targets[i] - 1, sizes + (i + 1) * SLOT
        for term in range(starts[i], starts[i + 1]):
            j = columns[term]
            kind = originals[FIRST_DATA + j - 1].kind
            if j and (INT64 <= kind <= UINT64 or kind == PAIRS):
                for k in range(0, count, LANES):
                    low = load(work, j * SLOT + TILE + k) * scales[j]
                    store(work, out + k, fused(low, multiples[term], load(work, out + k)))
        table[column].address = np.int64(work.ctypes.data) + 8 * (out - start)
        table[column].stride, table[column].kind = 8, FLOAT64
        table[column].lead = table[column].share = 0


@kernel
def project_residual(
    table: np.ndarray,
    rows: int,
    weight_scale: float,
    shifts: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
    substitution: Substitution,
) -> None:
    """Add to out[j] the weighted products of one residual with shifted column j, as a vector of
    high parts and one of low ones. The last row of `out` gets its products with itself."""
    scales, work, width = substitution.scales, substitution.work, len(shifts)
    residual = (width + 1) * SLOT
    for start in range(0, rows, TILE):
        count = min(TILE, rows - start)
        weigh(table, start, count, weight_scale, scratch)
        substitute_residuals(table, start, count, substitution)
        for k in range(0, padded(count), LANES):
            store(scratch, VALUE + k, load(scratch, WEIGHT + k) * load(work, residual + k))
        for j in range(width + 1):
            slot, scale, shift = residual, 1.0, zeros(1)
            if j < width:
                slot, scale, shift = j * SLOT, scales[j], zeros(1) - shifts[j]
            ahead = upcoming(substitution.originals, max(j - 1, 0), start + TILE)
            high, low = load(out, 2 * j * LANES), zeros(1)
            for k in range(0, count if scale else 0, LANES):
                prefetch(ahead + 8 * k)
                value, rest = two_sum(load(work, slot + k), shift)
                rest, weighted = (
                    fused(load(work, slot + TILE + k), scale, rest),
                    load(scratch, VALUE + k),
                )
                product, error = two_product(value, weighted)
                high, lost = two_sum(high, product)
                low = low + (lost + fused(rest, weighted, error))
            high, low = two_sum(high, low + load(out, (2 * j + 1) * LANES))
            store(out, 2 * j * LANES, high)
            store(out, (2 * j + 1) * LANES, low)


@helper
def _add_multiples(total: Triple, gram: np.ndarray, row: int, multiples: np.ndarray) -> Triple:
    for k in range(len(multiples)):
        if multiples[k]:
            total = add_product(total, entry(gram, index_of(row, k)), (multiples[k], 0.0))
    return tidy(total)


@kernel
def add_to_column(gram: np.ndarray, target: int, multiples: np.ndarray) -> None:
    """Change the moments to those of rows whose target column has gained multiples of others."""
    own = index_of(target, target)
    square = _add_multiples(entry(gram, own), gram, target, multiples)
    for row in range(len(multiples)):
        at = index_of(row, target)
        gram[0, at], gram[1, at], gram[2, at] = _add_multiples(
            entry(gram, at), gram, row, multiples
        )
    gram[0, own], gram[1, own], gram[2, own] = _add_multiples(square, gram, target, multiples)
