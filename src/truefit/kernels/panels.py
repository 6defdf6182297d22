"""Large float64 matrix products, Aᵀ·B, from copies of both that are laid out for the cache.

A *panel* holds LANES columns, a row after a row. Making one converts, shifts and weighs the values,
which BLAS would need further passes for.
"""

from typing import Any

import numpy as np

from truefit.kernels.columns import FLOAT32, TILE, read_value
from truefit.kernels.compiled import helper, kernel, routine
from truefit.kernels.lanes import (
    LANES,
    add_outer_products,
    gather,
    lane_sum,
    load,
    multiply_add,
    prefetch,
    store,
    zeros,
)

ACROSS = 3  # panels of B that meet one of A; their running sums all but fill the registers
_PRODUCTS = ACROSS * LANES
WORK = _PRODUCTS * LANES
WHOLE, LOWER_RESULT, UPPER_RIGHT = range(3)  # which triangle is all that is wanted, or is not zero
_CACHED = 8 * ACROSS  # tiles of B's panels that stay in the second-level cache
_STRIP = 8  # rows of a row-major array that are read side by side

# A matrix of float32 or float64: its address, two strides, two lengths, and kind as in a table.
Layout = tuple[int, int, int, int, int, int]


@helper
def _read(address: int, step: int, count: int, kind: int, work: np.ndarray) -> Any:
    """A vector of `count` values, and then zeros."""
    if count >= LANES:
        if kind == FLOAT32:
            return gather(address, step, np.float32)
        return gather(address, step, np.float64)
    for lane in range(LANES):
        work[lane] = read_value(address + lane * step, kind)[0] if lane < count else 0.0
    return load(work, 0)


@kernel
def pack(
    layout: Layout,
    first: int,
    last: int,
    shifts: np.ndarray,
    factors: np.ndarray,
    panels: np.ndarray,
    totals: np.ndarray,
    work: np.ndarray,
) -> None:
    """Fill some panels with (value - its column's shift)·its row's factor. The two rows of `totals`
    gain each column's products with the factors and with itself."""
    address, stride, step, rows, columns, kind = layout
    strip = _STRIP if abs(step) < abs(stride) else TILE
    for start in range(0, rows, strip):
        for panel in range(first, last):
            column, out = panel * LANES, panel * panels.shape[1]
            shift, sums, squares = load(shifts, column), zeros(1), zeros(1)
            for row in range(start, min(start + strip, rows)):
                at, factor = address + row * stride + column * step, factors[np.uint64(row)]
                prefetch(at + strip * stride)
                value = (_read(at, step, columns - column, kind, work) - shift) * factor
                store(panels, out + row * LANES, value)
                sums = multiply_add(value, factor, sums)
                squares = multiply_add(value, value, squares)
            store(totals, column, load(totals, column) + sums)
            column += totals.shape[1]
            store(totals, column, load(totals, column) + squares)


@routine
def _multiply_tiles(
    left: np.ndarray, right: np.ndarray, i: int, j: int, start: int, stop: int, work: np.ndarray
) -> None:
    sums, gap = zeros(_PRODUCTS), right.shape[1]
    i, j = i * left.shape[1], j * gap
    for k in range(start * LANES, stop * LANES, LANES):
        vectors = load(right, j + k), load(right, j + gap + k), load(right, j + 2 * gap + k)
        sums = add_outer_products(sums, left, i + k, vectors)
    store(work, 0, sums)


@helper
def _add_block(
    work: np.ndarray, base: np.ndarray, is_first: bool, out: np.ndarray, top: int, left: int
) -> None:
    rows, width = min(LANES, len(out) - top), out.shape[1]
    for row in range(rows):
        for column in range(left, min(left + ACROSS * LANES, width), LANES):
            at, own = (top + row) * width + column, (column - left + row) * LANES
            if column + LANES <= width:
                before = load(base, column) if is_first else load(out, at)
                store(out, at, before + load(work, own))
                continue
            for j in range(column, width):
                out[top + row, j] = (base[j] if is_first else out[top + row, j]) + work[own]
                own += 1


@kernel
def multiply(
    left: np.ndarray,
    right: np.ndarray,
    depth: int,
    first: int,
    last: int,
    shape: int,
    base: np.ndarray,
    out: np.ndarray,
    work: np.ndarray,
) -> None:
    """Write Aᵀ·B plus the row `base`, or with an empty one add it, for some of A's panels."""
    address, (stride, size) = np.int64(out.ctypes.data), out.strides
    for group in range(0, len(right), _CACHED):
        for start in range(0, depth, TILE):
            is_first = start == 0 and len(base) > 0
            for i in range(first, last):
                end = min(group + _CACHED, i + 1 if shape == LOWER_RESULT else len(right))
                for j in range(group, end, ACROSS):
                    stop = min(start + TILE, depth)
                    if shape == UPPER_RIGHT:
                        stop = min(stop, (j + ACROSS) * LANES)
                    if stop <= start:
                        continue
                    for row in range(i * LANES, (i + 1) * LANES):
                        for column in range(j * LANES, (j + ACROSS) * LANES + 1, 8):
                            prefetch(address + row * stride + column * size)
                    _multiply_tiles(left, right, i, j, start, stop, work)
                    _add_block(work, base, is_first, out, i * LANES, j * LANES)


@kernel
def mirror(matrix: np.ndarray, size: int) -> None:
    """Copy the lower triangle to the upper one."""
    for top in range(0, size, _STRIP):
        for j in range(min(top + _STRIP, size)):
            for i in range(max(top, j), min(top + _STRIP, size)):
                matrix[np.uint64(j), np.uint64(i)] = matrix[np.uint64(i), np.uint64(j)]


@kernel
def add_gradient(
    layout: Layout,
    shifts: np.ndarray,
    slopes: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
    values: np.ndarray,
    work: np.ndarray,
) -> tuple[float, float]:
    """Add the shifted columns' weighted products with one response's residuals, in a single read
    of each row. Returns the residuals' weighted sum and sum of squares."""
    address, stride, step, rows, columns, kind = layout
    total = squares = 0.0
    for row in range(rows):
        fitted = zeros(1)
        for column in range(0, columns, LANES):
            at = address + row * stride + column * step
            prefetch(at + stride)
            value = _read(at, step, columns - column, kind, work) - load(shifts, column)
            store(values, column, value)
            fitted = multiply_add(value, load(slopes, column), fitted)
        residual = y[row] - lane_sum(fitted)
        weighted = weights[row] * residual
        for column in range(0, columns, LANES):
            store(out, column, multiply_add(load(values, column), weighted, load(out, column)))
        total, squares = total + weighted, squares + weighted * residual
    return total, squares


@kernel
def sum_row_squares(layout: Layout, weights: np.ndarray, out: np.ndarray, work: np.ndarray) -> None:
    """Each row's squares, times their columns' weights."""
    address, stride, step, rows, columns, kind = layout
    for row in range(rows):
        sums = zeros(1)
        for column in range(0, columns, LANES):
            at = address + row * stride + column * step
            value = _read(at, step, columns - column, kind, work)
            sums = multiply_add(value * value, load(weights, column), sums)
        out[row] = lane_sum(sums)
