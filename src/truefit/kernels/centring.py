"""The moments' triangle as a full matrix of centred products, in float64 or in double-double."""

import numpy as np

from truefit.kernels.cholesky import centred_squares, product_of
from truefit.kernels.compiled import kernel
from truefit.kernels.extended import pair_product, pair_quotient, pair_sum
from truefit.kernels.lanes import LANES, load, multiply_add, store
from truefit.kernels.triangle import row_start
from truefit.kernels.updated_cholesky import get, pair_root, put, times

_BLOCK = 16  # rows that are mirrored together, so that whole cache lines are written


@kernel
def centre(gram: np.ndarray, width: int, intercept: bool, out: np.ndarray) -> None:
    """Row and column 0 get the means, which are zeros without an intercept. `out` starts as zeros,
    in the shape of `updated_cholesky.allocate`."""
    stride = out.shape[2]
    for i in range(1, width if intercept else 0):
        put(out, 0, i, pair_quotient(product_of(gram, i, 0), product_of(gram, 0, 0)))
    for i in range(1, width):
        total, start = times(product_of(gram, i, 0), -1.0), row_start(i)
        if len(out) == 1:
            for j in range(0, i + 1, LANES):
                value = multiply_add(load(out, j), total[0], load(gram, start + j))
                store(out, i * stride + j, value)
            for j in range(width, i + LANES):
                out[0, i, j] = 0.0
        else:
            for j in range(1, i + 1):
                share = pair_product(get(out, 0, j), total)
                put(out, i, j, pair_sum(product_of(gram, i, j), share))
        put(out, i, 0, get(out, 0, i))
    for part in range(len(out)):
        for first in range(1, width, _BLOCK):
            for j in range(1, min(first + _BLOCK, width)):
                for i in range(max(first, j + 1), min(first + _BLOCK, width)):
                    out[part, np.uint64(j), np.uint64(i)] = out[part, np.uint64(i), np.uint64(j)]


@kernel
def weighted_deviations(gram: np.ndarray, width: int, out: np.ndarray) -> None:
    """Each column's standard deviation times the total weight, in the first row of `out`."""
    for j in range(1, width):
        squares = pair_product(centred_squares(gram, j, True), product_of(gram, 0, 0))
        put(out, 0, j, pair_root(squares) if squares[0] > 0.0 else (0.0, 0.0))


@kernel
def gather_upper(
    matrix: np.ndarray, columns: np.ndarray, diagonal: np.ndarray, out: np.ndarray
) -> None:
    """The upper triangle on some columns, with more on its diagonal."""
    for i in range(len(columns)):
        row = matrix[columns[i]]
        for j in range(np.uint64(i), np.uint64(len(columns))):
            out[i, j] = row[np.uint64(columns[j])]
        out[i, i] += diagonal[columns[i]]


@kernel
def copy_above_diagonal(matrix: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(matrix)):
        for j in range(np.uint64(i + 1), np.uint64(len(matrix))):
            out[i, j] = matrix[i, j]
