"""Cholesky's factor in float64, with its inverse, for matrices that fit in the cache."""

import math

import numpy as np

from truefit.kernels.compiled import helper, kernel, routine
from truefit.kernels.lanes import (
    LANES,
    PANEL,
    add_products,
    load,
    load_panel,
    multiply_add,
    spread,
    store,
    zeros,
)

RUN = PANEL * LANES  # columns taken at once; a matrix is padded to a multiple
WORK = PANEL * RUN
_PRODUCTS = PANEL * PANEL


@routine
def _add_panel_products(
    left: np.ndarray,
    right: np.ndarray,
    i: int,
    j: int,
    ks: tuple[int, int],
    sign: float,
    out: np.ndarray,
    work: np.ndarray,
) -> None:
    """out[i, j] += sign·Σ left[k, i]·right[k, j], for a panel of i and a run of j."""
    sums, stride, at = zeros(_PRODUCTS), out.shape[1], np.uint64(i)
    for k in range(ks[0], ks[1]):
        row = left[np.uint64(k), at:]
        factors = spread((row[0], row[1], row[2], row[3]))
        sums = add_products(sums, factors, load_panel(right, k * stride + j))
    store(work, 0, sums)
    for r in range(PANEL):
        offset = (i + r) * stride + j
        store(out, offset, multiply_add(load_panel(work, r * RUN), sign, load_panel(out, offset)))


@helper
def _eliminate(upper: np.ndarray, out: np.ndarray, row: int, start: int, stop: int) -> None:
    """Take from a row of `out` what the earlier rows of its panel account for."""
    stride = out.shape[1]
    for k in range(row - row % PANEL, row):
        for j in range(start, stop, LANES):
            at, earlier = row * stride + j, load(out, k * stride + j)
            store(out, at, multiply_add(earlier, -upper[k, row], load(out, at)))


@helper
def _scale(out: np.ndarray, row: int, start: int, stop: int, factor: float) -> None:
    for at in range(row * out.shape[1] + start, row * out.shape[1] + stop, LANES):
        store(out, at, load(out, at) * factor)


@kernel
def factorise(upper: np.ndarray, work: np.ndarray) -> int:
    """Turn G's upper triangle into U, with UᵀU = G, and overwrite the lower one. Returns the
    number of pivots above zero, and stops at one that is not."""
    size = len(upper)
    for i in range(0, size, PANEL):
        start = i - i % RUN
        for j in range(start, size, RUN):
            _add_panel_products(upper, upper, i, j, (0, i), -1.0, upper, work)
        for row in range(i, i + PANEL):
            _eliminate(upper, upper, row, start, size)
            if not upper[row, row] > 0.0:
                return row
            _scale(upper, row, start, size, 1.0 / math.sqrt(upper[row, row]))
    return size


@kernel
def invert(upper: np.ndarray, first: int, step: int, inverse: np.ndarray, work: np.ndarray) -> None:
    """Fill zeros with T = U⁻ᵀ, in every `step`-th run of columns from the `first`."""
    size = len(upper)
    for top in range(0, size, RUN):  # whose columns of U stay in the cache
        for j in range(first * RUN, top + 1, step * RUN):
            for i in range(top, top + RUN, PANEL):
                _add_panel_products(upper, inverse, i, j, (j, i), -1.0, inverse, work)
                for row in range(i, i + PANEL):
                    if j == top:
                        inverse[row, row] = 1.0
                    _eliminate(upper, inverse, row, j, j + RUN)
                    _scale(inverse, row, j, j + RUN, 1.0 / upper[row, row])


@kernel
def square(inverse: np.ndarray, first: int, step: int, out: np.ndarray, work: np.ndarray) -> None:
    """Likewise with the lower triangle of TᵀT."""
    size = len(inverse)
    for j in range(first * RUN, size, step * RUN):
        for i in range(j, size, PANEL):
            _add_panel_products(inverse, inverse, i, j, (i, size), 1.0, out, work)
