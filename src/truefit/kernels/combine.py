"""Linear combinations of columns, row by row: predictions, residuals and whitened rows."""

import math

import numpy as np

from truefit.kernels.columns import (
    ADDRESS,
    FIRST_DATA,
    FLOAT64,
    KIND,
    STRIDE,
    TILE,
    padded,
    upcoming,
    widen,
)
from truefit.kernels.compiled import kernel
from truefit.kernels.exact_sums import pack_pairs
from truefit.kernels.extended import pair_product, pair_sum
from truefit.kernels.fast_sums import PANEL_SIZE, column_start, pack, tile_size
from truefit.kernels.lanes import (
    LANES,
    PANEL,
    gather,
    lane_sum,
    load,
    multiply_add,
    prefetch,
    store,
    zeros,
)
from truefit.kernels.survey import SCRATCH, VALUE, WEIGHT, weigh

RUN = 4 * LANES


@kernel
def predict(
    table: np.ndarray,
    rows: int,
    scales: np.ndarray,
    shifts: np.ndarray,
    coefficients: np.ndarray,
    level: float,
    unit: float,
    scratch: np.ndarray,
    out: np.ndarray,
) -> int:
    """out = unit·(level + Σ coefficient·(scale·x - shift)), over columns 1 onwards.

    Returns the first row of the first tile with a result that is not finite, or -1.
    """
    for start in range(0, rows, TILE):
        count = min(TILE, rows - start)
        for k in range(0, count, LANES):
            store(scratch, WEIGHT + k, zeros(1))
        for j in range(1, len(shifts)):
            column, scale, shift, slope = FIRST_DATA + j - 1, scales[j], -shifts[j], coefficients[j]
            if table[column, KIND] == FLOAT64 and count == TILE:
                stride, ahead = table[column, STRIDE], upcoming(table, j - 1, start + TILE)
                address = table[column, ADDRESS] + start * stride
                for k in range(0, count, LANES):
                    prefetch(ahead + 8 * k)
                    value = multiply_add(
                        gather(address + k * stride, stride, np.float64), scale, shift
                    )
                    store(
                        scratch, WEIGHT + k, multiply_add(value, slope, load(scratch, WEIGHT + k))
                    )
            else:
                widen(table, column, start, count, scratch, VALUE)
                for k in range(0, count, LANES):
                    value = multiply_add(load(scratch, VALUE + k), scale, shift)
                    value = multiply_add(load(scratch, VALUE + TILE + k), scale, value)
                    store(
                        scratch, WEIGHT + k, multiply_add(value, slope, load(scratch, WEIGHT + k))
                    )
        poison = zeros(1)
        for k in range(0, count, LANES):
            value = (load(scratch, WEIGHT + k) + level) * unit
            poison = poison + value * 0.0
            store(scratch, WEIGHT + k, value)
        if lane_sum(poison) != 0.0:
            return start
        for k in range(count):
            out[start + k] = scratch[WEIGHT + k]
    return -1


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


@kernel
def combine_plainly(
    table: np.ndarray,
    rows: int,
    scales: np.ndarray,
    shifts: np.ndarray,
    matrix: np.ndarray,
    lengths: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
    first: int,
) -> int:
    """Like `combine_exactly` in float64, for rows of `matrix` that are zero past their `lengths`.

    Writes whole runs of RUN rows from out[:, first] on. Returns as `predict` does.
    """
    for start in range(0, rows, TILE):
        count, poison = min(TILE, rows - start), zeros(1)
        weigh(table, start, count, 1.0, scratch)
        pack(table, start, count, (1.0, 1.0), scales, shifts, scratch)
        for j in range(len(shifts) - 1):
            ahead = upcoming(table, j, start + TILE)
            for line in range(0, 8 * TILE, 64):
                prefetch(ahead + line)
        for i in range(len(matrix)):
            for k in range(0, count, RUN):
                a = b = c = d = zeros(1)
                for panel in range((lengths[i] + PANEL - 1) // PANEL):
                    for j in range(PANEL):
                        at = SCRATCH + panel * PANEL_SIZE + j * LANES + k * PANEL
                        factor = matrix[np.uint64(i), np.uint64(panel * PANEL + j)]
                        a = multiply_add(load(scratch, at), factor, a)
                        b = multiply_add(load(scratch, at + PANEL * LANES), factor, b)
                        c = multiply_add(load(scratch, at + 2 * PANEL * LANES), factor, c)
                        d = multiply_add(load(scratch, at + 3 * PANEL * LANES), factor, d)
                at, poison = (
                    i * out.shape[1] + first + start + k,
                    poison + ((a + b) + (c + d)) * 0.0,
                )
                store(out, at, a)
                store(out, at + LANES, b)
                store(out, at + 2 * LANES, c)
                store(out, at + 3 * LANES, d)
        if lane_sum(poison) != 0.0:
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
    """The intercept and slopes, from coefficients on [1, predictors, response] in a frame.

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
def add_by_group(
    codes: np.ndarray, factors: np.ndarray, vectors: np.ndarray, sums: np.ndarray
) -> None:
    """sums[codes[k]] += factors[k]·vectors[:, k]"""
    for k in range(len(codes)):
        for j in range(len(vectors)):
            sums[codes[k], j] += factors[k] * vectors[j, k]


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
