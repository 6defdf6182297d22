"""The moments' matrix: the rows of a lower triangle, end to end, in three parts that add up."""

from typing import Any

import numpy as np

from truefit.kernels.compiled import helper, kernel
from truefit.kernels.extended import Triple, add_pair, add_product, tidy, two_sum
from truefit.kernels.lanes import LANES, load, store

SLACK = 16  # zeros after the last row, so that whole vectors of any length can be read there


def allocate(width: int) -> np.ndarray:
    return np.zeros((3, width * (width + 1) // 2 + SLACK))


@helper
def row_start(row: int) -> int:
    return row * (row + 1) >> 1


@helper
def index_of(i: int, j: int) -> int:
    return row_start(max(i, j)) + min(i, j)


@helper
def entry(gram: np.ndarray, at: int) -> Triple:
    return gram[0, at], gram[1, at], gram[2, at]


@helper
def entries(gram: np.ndarray, at: int) -> Triple:
    size = gram.shape[1]
    return load(gram, at), load(gram, at + size), load(gram, at + 2 * size)


@helper
def put_entries(gram: np.ndarray, at: int, value: Triple) -> None:
    store(gram, at, value[0])
    store(gram, at + gram.shape[1], value[1])
    store(gram, at + 2 * gram.shape[1], value[2])


@kernel
def bound_errors(gram: np.ndarray, epsilon: float, share: float, noise: np.ndarray) -> float:
    """Tidy every entry, and turn the norm of each column's tile sums, in `noise`, into its error
    bound. That norm counts as at least a share of its sum of squares. Returns the trace."""
    width, trace = len(noise), 0.0
    for at in range(0, row_start(width), LANES):
        put_entries(gram, at, tidy(entries(gram, at)))
    for j in range(width):
        noise[j] = epsilon * max(noise[j], share * gram[0, row_start(j) + j])
        trace += gram[0, row_start(j) + j]
    return trace


@kernel
def unpack(gram: np.ndarray, columns: np.ndarray, lower_only: bool, out: np.ndarray) -> None:
    for i in range(len(columns)):
        for j in range(i + 1 if lower_only else len(columns)):
            out[i, j] = gram[0, index_of(columns[i], columns[j])]


@kernel
def select(gram: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """Copy the given rows and columns into a triangle of zeros, in which -1 leaves zeros."""
    for i in range(len(columns)):
        for j in range(i + 1):
            if columns[i] >= 0 and columns[j] >= 0:
                for part in range(3):
                    out[part, row_start(i) + j] = gram[part, index_of(columns[i], columns[j])]


@kernel
def add_rescaled(
    out: np.ndarray,
    gram: np.ndarray,
    weight_scale: float,
    rescale: np.ndarray,
    old_shifts: np.ndarray,
    new_shifts: np.ndarray,
    old_sums: np.ndarray,
    moves: np.ndarray,
    scales: np.ndarray,
) -> None:
    """Add `gram` to `out`, which has other scales and shifts. The last three are padded zeros, to
    hold triples, pairs and floats.

    Moving column j by d[j] adds d[i]·(old sum of j) + (new sum of i)·d[j] to entry (i, j).
    """
    width, size = len(new_shifts), len(scales)
    total = _scaled(entry(gram, 0), weight_scale)
    for i in range(width):
        scale = scales[i] = rescale[i]
        move = moves[0, i], moves[1, i] = two_sum(old_shifts[i] * scale, -new_shifts[i])
        old_sum = _scaled(entry(gram, row_start(i)), scale * weight_scale)
        old_sums[0, i], old_sums[1, i], old_sums[2, i] = old_sum
        new_sum = tidy(add_product(old_sum, total, move))
        # Lanes past the row's end meet the zeros that are still there.
        for j in range(0, i + 1, LANES):
            at = row_start(i) + j
            factors = load(scales, j) * (scale * weight_scale)
            high, middle, low = _scaled(entries(gram, at), factors)
            sums = add_pair(entries(out, at), (high, middle))
            sums = add_product((sums[0], sums[1], sums[2] + low), entries(old_sums, j), move)
            others = load(moves, j), load(moves, size + j)
            put_entries(out, at, tidy(add_product(sums, new_sum, others)))


@helper
def _scaled(value: Triple, scale: Any) -> Triple:
    return value[0] * scale, value[1] * scale, value[2] * scale
