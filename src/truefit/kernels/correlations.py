"""Every column's products with a few vectors, and the lasso's conditions on those products."""

from typing import Any

import numpy as np

from truefit.kernels.columns import FLOAT32, FLOAT64, TILE, widen
from truefit.kernels.compiled import helper, kernel
from truefit.kernels.float_cholesky import RUN
from truefit.kernels.lanes import (
    LANES,
    PANEL,
    add_products,
    fused,
    gather,
    load,
    load_panel,
    multiply_add,
    prefetch,
    spread,
    store,
    zeros,
)

# Rows that are taken at once, where the columns of a row are adjacent and where they are not.
_ROW_STRIP, _COLUMN_STRIP = 64, 128
_PRODUCTS = PANEL * PANEL
_LINE = 64  # bytes
# Offsets in the scratch array.
_STRIP, _COLUMN = 0, _COLUMN_STRIP * RUN
_SUMS = _COLUMN + 2 * TILE
SCRATCH = _SUMS + PANEL * RUN


@helper
def _adjacent_kind(table: np.ndarray, first: int) -> int:
    """The kind of a run of float columns that lie side by side, or -1."""
    kind, stride, address = table[first].kind, table[first].stride, table[first].address
    if first + RUN > len(table) or kind > FLOAT32:
        return -1
    size, mismatches = 8 if kind == FLOAT64 else 4, 0
    for k in range(1, RUN):
        own = table[np.uint64(first + k)]
        mismatches |= (own.address - address - k * size) | (own.kind - kind) | (own.stride - stride)
    return -1 if mismatches else kind


@helper
def _pack_rows(
    column: Any,
    size: int,
    dtype: Any,
    span: tuple[int, int, int],
    scaling: tuple[np.ndarray, np.ndarray],
    weights: np.ndarray,
    scratch: np.ndarray,
) -> None:
    start, count, first = span
    address, stride = column.address + start * column.stride, column.stride
    for i in range(count):
        mask = 1.0 if weights[np.uint64(start + i)] else 0.0
        for k in range(0, RUN, LANES):
            value = gather(address + i * stride + k * size, size, dtype) * mask
            shift = load(scaling[1], first + k) * -1.0
            store(scratch, i * RUN + k, fused(value, load(scaling[0], first + k), shift))


@kernel
def dense_products(
    table: np.ndarray,
    scales: np.ndarray,
    shifts: np.ndarray,
    weights: np.ndarray,
    vectors: np.ndarray,
    kinds: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
    at: int,
    squares: np.ndarray,
) -> None:
    """Add to row k of `out`, from column `at` on, each scaled column's product with column k of
    `vectors`. If there is room in `squares`, add there its weighted sum of squares.

    The vectors come in whole panels, with one to spare, and are zero where the weight is. The
    outputs are padded to whole runs, and `kinds` has room for an entry for each run.
    """
    width, rows = len(table), len(weights)
    for first in range(0, width, RUN):
        kinds[first // RUN] = _adjacent_kind(table, first)
    strip = _ROW_STRIP if kinds[0] >= 0 else _COLUMN_STRIP
    for start in range(0, rows, strip):
        count = min(strip, rows - start)
        for first in range(0, width, RUN):
            span, kind = (start, count, first), kinds[first // RUN]
            if kind == FLOAT64:
                _pack_rows(table[first], 8, np.float64, span, (scales, shifts), weights, scratch)
            elif kind == FLOAT32:
                _pack_rows(table[first], 4, np.float32, span, (scales, shifts), weights, scratch)
            else:
                for j in range(first, min(first + RUN, width)):
                    widen(table, j, start, count, scratch, _COLUMN)
                    for i in range(np.uint64(count)):
                        high, low = scratch[_COLUMN:][i], scratch[_COLUMN + TILE :][i]
                        scale = scales[j] if weights[start:][i] else 0.0
                        value = multiply_add(low, scale, multiply_add(high, scale, -shifts[j]))
                        scratch[i * np.uint64(RUN) + np.uint64(j - first)] = value
            # A later run of these rows is fetched bit by bit, while this one is multiplied.
            size = 0 if kind < 0 else RUN * (8 if kind == FLOAT64 else 4)
            stride, step = table[first].stride, _LINE * -(-len(out) // PANEL)
            later = table[first].address + start * stride + 2 * size
            for k in range(0, len(out), PANEL):
                sums = zeros(_PRODUCTS)
                for i in range(count):
                    offset = k // PANEL * _LINE
                    while offset < size:
                        prefetch(later + i * stride + offset)
                        offset += step
                    row = vectors[np.uint64(start + i), np.uint64(k) :]
                    factors = spread((row[0], row[1], row[2], row[3]))
                    sums = add_products(sums, factors, load_panel(scratch, _STRIP + i * RUN))
                store(scratch, _SUMS, sums)
                for r in range(min(PANEL, len(out) - k)):
                    to = (k + r) * out.shape[1] + at + first
                    store(out, to, load_panel(out, to) + load_panel(scratch, _SUMS + r * RUN))
            if len(squares):
                total = load_panel(squares, at + first)
                for i in range(count):
                    values = load_panel(scratch, _STRIP + i * RUN)
                    total = multiply_add(values * weights[np.uint64(start + i)], values, total)
                store(squares, at + first, total)


@kernel
def sparse_products(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, vector: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(starts) - 1):
        factor = vector[row]
        if factor != 0.0:
            for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                out[np.uint32(columns[at])] += values[at] * factor


@kernel
def select_entries(
    starts: np.ndarray,
    columns: np.ndarray,
    is_wanted: np.ndarray,
    new_starts: np.ndarray,
    places: np.ndarray,
) -> None:
    """The places of the entries in some columns, and where each row's begin among them. `places`
    has room for every entry."""
    count = new_starts[0] = 0
    for row in range(len(starts) - 1):
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            places[np.uint64(count)] = at
            count += is_wanted[np.uint32(columns[at])]
        new_starts[row + 1] = count


@kernel
def raise_scores(
    correlations: np.ndarray,
    norms: np.ndarray,
    margin: float,
    reciprocals: np.ndarray,
    penalty: float,
    positive: bool,
    is_outside: np.ndarray,
    scores: np.ndarray,
) -> int:
    """Raise each score to the column's correlation over its threshold, allowing an error of
    `margin` times its norm. Returns how many columns `is_outside` that may exceed 1."""
    failures, inverse = 0, 1.0 / penalty
    for j in range(np.uint64(len(scores))):
        pull = (correlations[j] if positive else abs(correlations[j])) + margin * norms[j]
        score = pull * reciprocals[j] * inverse
        score = score if score == score else np.inf
        score = score if reciprocals[j] > 0.0 else 0.0
        scores[j] = score if score > scores[j] else scores[j]
        failures += (score > 1.0) & is_outside[j]
    return failures
