"""Linear combinations of columns, row by row: residuals and whitened rows."""

import math
from typing import Any

import numpy as np

from truefit.kernels.columns import (
    FIRST_DATA,
    SCRATCH,
    TILE,
    VALUE,
    WEIGHT,
    Fetch,
    padded,
    upcoming,
    widen,
)
from truefit.kernels.compiled import helper, kernel
from truefit.kernels.exact_sums import pack_pairs
from truefit.kernels.extended import pair_product, pair_sum
from truefit.kernels.fast_sums import PANEL_SIZE, column_start, pack, tile_size
from truefit.kernels.lanes import (
    LANES,
    PANEL,
    lane_sum,
    load,
    multiply_add,
    prefetch,
    store,
    zeros,
)
from truefit.kernels.weights import weigh

RUN = 4 * LANES
_TOGETHER = 3  # combinations, whose sums over a run of rows then fill the registers


@kernel
def combine_exactly(
    table: np.ndarray,
    rows: int,
    scales: np.ndarray,
    shifts: np.ndarray,
    matrix: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[i] = Σ matrix[i, j]·(column j of [1, columns], scaled and shifted), in pairs.

    `matrix` and `out` have the two parts on their first axis, and `out` has padded rows.
    """
    width = len(shifts)
    size = tile_size(width)
    for k in range(TILE):
        scratch[WEIGHT + k] = 1.0
    for start in range(0, rows, TILE):
        count = min(TILE, rows - start)
        pack_pairs(table, start, count, scales, shifts, scratch)
        for i in range(matrix.shape[1]):
            high = i * out.shape[2] + start
            low = high + out.shape[1] * out.shape[2]
            for j in range(width):
                factor, column = (matrix[0, i, j], matrix[1, i, j]), SCRATCH + column_start(j)
                if factor[0] == 0.0:
                    continue
                for k in range(0, padded(count), LANES):
                    at = column + k * PANEL
                    term = pair_product((load(scratch, at), load(scratch, at + size)), factor)
                    total = pair_sum((load(out, high + k), load(out, low + k)), term)
                    store(out, high + k, total[0])
                    store(out, low + k, total[1])


@helper
def _add_multiples(sums: tuple, value: Any, factors: tuple) -> tuple:
    return (
        multiply_add(value, factors[0], sums[0]),
        multiply_add(value, factors[1], sums[1]),
        multiply_add(value, factors[2], sums[2]),
    )


@helper
def _put(values: tuple, which: int, squared: int, at: int, out: np.ndarray) -> Any:
    """Write a combination's run of rows, or add its squares to the first row of `out`. Returns
    zeros, or NaN if any value is not finite."""
    a, b, c, d = values
    nan_if_any = ((a + b) + (c + d)) * 0.0
    if which >= squared:
        at += (which - max(squared - 1, 0)) * out.shape[1]
    elif which:
        a, b = multiply_add(a, a, load(out, at)), multiply_add(b, b, load(out, at + LANES))
        c = multiply_add(c, c, load(out, at + 2 * LANES))
        d = multiply_add(d, d, load(out, at + 3 * LANES))
    else:
        a, b, c, d = a * a, b * b, c * c, d * d
    store(out, at, a)
    store(out, at + LANES, b)
    store(out, at + 2 * LANES, c)
    store(out, at + 3 * LANES, d)
    return nan_if_any


@kernel
def combine_plainly(
    table: np.ndarray,
    rows: int,
    scales: np.ndarray,
    shifts: np.ndarray,
    matrix: np.ndarray,
    squared: int,
    scratch: np.ndarray,
    out: np.ndarray,
    first: int,
) -> int:
    """Like `combine_exactly` in float64. The first `squared` combinations share one row of `out`,
    for the sum of their squares.

    Writes whole runs of RUN rows from out[:, first] on. Returns the first row of the first tile
    with a result that is not finite, or -1.
    """
    last, step = len(matrix) - 1, PANEL * LANES
    for start in range(0, rows, TILE):
        count, nan_if_any = min(TILE, rows - start), zeros(1)
        weigh(table, start, count, 1.0, scratch)
        pack(table, start, count, (1.0, 1.0), scales, shifts, scratch, Fetch(0, 0, 0, 0, 0))
        for j in range(len(shifts) - 1):
            ahead = upcoming(table, j, start + TILE)
            for line in range(0, 8 * TILE, 64):
                prefetch(ahead + line)
        for i in range(0, last + 1, _TOGETHER):
            one, two, three = matrix[i], matrix[min(i + 1, last)], matrix[min(i + 2, last)]
            length = len(shifts)  # a triangle's zeros are skipped
            while length > 1 and not (one[length - 1] or two[length - 1] or three[length - 1]):
                length -= 1
            for k in range(0, count, RUN):
                a = b = c = d = zeros(1), zeros(1), zeros(1)
                at, in_panel = SCRATCH + k * PANEL, 0
                for j in range(np.uint64(length)):
                    factors = one[j], two[j], three[j]
                    a = _add_multiples(a, load(scratch, at), factors)
                    b = _add_multiples(b, load(scratch, at + step), factors)
                    c = _add_multiples(c, load(scratch, at + 2 * step), factors)
                    d = _add_multiples(d, load(scratch, at + 3 * step), factors)
                    at, in_panel = at + LANES, in_panel + 1
                    if in_panel == PANEL:
                        at, in_panel = at + PANEL_SIZE - step, 0
                at = first + start + k
                nan_if_any = nan_if_any + _put((a[0], b[0], c[0], d[0]), i, squared, at, out)
                if i + 1 <= last:
                    nan_if_any = nan_if_any + _put(
                        (a[1], b[1], c[1], d[1]), i + 1, squared, at, out
                    )
                if i + 2 <= last:
                    nan_if_any = nan_if_any + _put(
                        (a[2], b[2], c[2], d[2]), i + 2, squared, at, out
                    )
        if lane_sum(nan_if_any) != 0.0:
            return start
    return -1


@kernel
def add_sparse(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    scales: np.ndarray,
    matrix: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add sparse predictors, which have no shift, to what `combine_exactly` has made."""
    for i in range(matrix.shape[1]):
        for row in range(len(starts) - 1):
            total = out[0, i, row], out[1, i, row]
            for at in range(starts[row], starts[row + 1]):
                j = 1 + columns[at]
                term = pair_product(
                    (matrix[0, i, j], matrix[1, i, j]), (values[at] * scales[j], 0.0)
                )
                total = pair_sum(total, term)
            out[0, i, row], out[1, i, row] = total


@kernel
def absorb_shifts(matrix: np.ndarray, shifts: np.ndarray) -> None:
    """Change the constant terms, so that the same combinations take unshifted columns."""
    for i in range(matrix.shape[1]):
        total = matrix[0, i, 0], matrix[1, i, 0]
        for j in range(1, len(shifts)):
            total = pair_sum(
                total, pair_product((matrix[0, i, j], matrix[1, i, j]), (-shifts[j], 0.0))
            )
        matrix[0, i, 0], matrix[1, i, 0] = total


@kernel
def to_user_units(
    coefficients: np.ndarray, exponents: np.ndarray, shifts: np.ndarray, out: np.ndarray
) -> int:
    """The intercept and slopes, from coefficients on [1, predictors, response], scaled and shifted.

    Returns the first that float64 cannot hold, or -1.
    """
    last, lost = len(shifts) - 1, -1
    constant = pair_sum((coefficients[0, 0], coefficients[1, 0]), (shifts[last], 0.0))
    for j in range(last - 1, 0, -1):
        value = coefficients[0, j], coefficients[1, j]
        constant = pair_sum(constant, pair_product(value, (-shifts[j], 0.0)))
        out[j] = math.ldexp(value[0], exponents[last] - exponents[j])
        if abs(out[j]) == math.inf or (abs(out[j]) < 1e-312 and abs(value[0]) > 1e-14):
            lost = j
    out[0] = math.ldexp(constant[0], exponents[last])
    return 0 if abs(out[0]) == math.inf else lost


@kernel
def project(
    table: np.ndarray,
    rows: int,
    scales: np.ndarray,
    shifts: np.ndarray,
    factors: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add Σ factor·z to out[0] and Σ factor·z² to out[1], for z each scaled, shifted column."""
    for start in range(0, rows, TILE):
        count = min(TILE, rows - start)
        for k in range(padded(count)):
            scratch[WEIGHT + k] = factors[start + k] if k < count else 0.0
        for j in range(1, len(shifts)):
            widen(table, FIRST_DATA + j - 1, start, count, scratch, VALUE)
            first, second = zeros(1), zeros(1)
            for k in range(0, count, LANES):
                value = multiply_add(load(scratch, VALUE + k), scales[j], -shifts[j])
                value = multiply_add(load(scratch, VALUE + TILE + k), scales[j], value)
                term = value * load(scratch, WEIGHT + k)
                first, second = first + term, multiply_add(term, value, second)
            out[0, j] += lane_sum(first)
            out[1, j] += lane_sum(second)
