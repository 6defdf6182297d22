"""One line's fitted values in float64, read column by column or row by row."""

from typing import Any

import numpy as np

from truefit.kernels.adjacent import load_floats
from truefit.kernels.columns import (
    FIRST_DATA,
    FLOAT64,
    TILE,
    VALUE,
    WEIGHT,
    upcoming,
    widen,
)
from truefit.kernels.compiled import helper, kernel
from truefit.kernels.lanes import (
    LANES,
    gather,
    lane_sum,
    load,
    multiply_add,
    prefetch,
    store,
    zeros,
)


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
            if table[column].kind == FLOAT64 and count == TILE:
                stride, ahead = table[column].stride, upcoming(table, j - 1, start + TILE)
                address = table[column].address + start * stride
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
        nan_if_any = zeros(1)
        for k in range(0, count, LANES):
            value = (load(scratch, WEIGHT + k) + level) * unit
            nan_if_any = nan_if_any + value * 0.0
            store(scratch, WEIGHT + k, value)
        if lane_sum(nan_if_any) != 0.0:
            return start
        for k in range(count):
            out[start + k] = scratch[WEIGHT + k]
    return -1


@helper
def _add_term(total: Any, address: int, size: int, terms: tuple) -> Any:
    value = load_floats(address, size)
    return multiply_add(multiply_add(value, terms[0], terms[1]), terms[2], total)


@kernel
def predict_by_rows(
    first: int,
    stride: int,
    size: int,
    width: int,
    terms: np.ndarray,
    level: float,
    unit: float,
    out: np.ndarray,
) -> int:
    """`predict` for rows of `width` adjacent floats of `size` bytes, from the address `first`.

    `terms` comes from `terms_by_rows`. Returns a row at or soon before the first result that is
    not finite, or -1.
    """
    last = len(out) - 1
    for row in range(0, last + 1, 4):
        rows = row, min(row + 1, last), min(row + 2, last), min(row + 3, last)
        a = b = c = d = zeros(1)
        for k in range(0, width, LANES):
            at = first + size * min(k, width - LANES)
            own = load(terms, 3 * k), load(terms, 3 * k + LANES), load(terms, 3 * k + 2 * LANES)
            prefetch(at + (row + 16) * stride + 3 * size * k)
            prefetch(at + (row + 16) * stride + 3 * size * k + 64)
            a = _add_term(a, at + rows[0] * stride, size, own)
            b = _add_term(b, at + rows[1] * stride, size, own)
            c = _add_term(c, at + rows[2] * stride, size, own)
            d = _add_term(d, at + rows[3] * stride, size, own)
        sums, nan_if_any = (lane_sum(a), lane_sum(b), lane_sum(c), lane_sum(d)), 0.0
        for k in range(4):
            value = out[np.uint64(rows[k])] = (sums[k] + level) * unit
            nan_if_any += value * 0.0
        if nan_if_any != 0.0:
            return row
    return -1


def terms_by_rows(scales: np.ndarray, shifts: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Each vector's scales, negated shifts and slopes. The last vector ends where the row does,
    so it has zeros where it overlaps the one before."""
    terms, whole = np.array([scales, -shifts, slopes]), len(slopes) // LANES * LANES
    terms = np.hstack([terms[:, :whole], np.zeros((3, -len(slopes) % LANES)), terms[:, whole:]])
    return terms.reshape(3, -1, LANES).swapaxes(0, 1).ravel()
