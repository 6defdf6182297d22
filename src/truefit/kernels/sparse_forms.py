"""Sums of products of sparse rows, at a cost that follows their entries and not their width."""

import math

import numpy as np

from truefit.kernels.compiled import kernel
from truefit.kernels.extended import pair_sum, two_product


@kernel
def interleave(
    full: np.ndarray,
    full_positions: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    positions: np.ndarray,
    scales: np.ndarray,
    out_starts: np.ndarray,
    out_columns: np.ndarray,
    out_values: np.ndarray,
) -> None:
    """Compressed rows, from full columns (a row of `full` each) and sparse entries.

    Sparse column j is scaled and goes to positions[j], or is left out if that is negative.
    """
    size = 0
    for row in range(full.shape[1]):
        for k in range(len(full_positions)):
            out_columns[size], out_values[size] = full_positions[k], full[k, row]
            size += 1
        for at in range(starts[row], starts[row + 1]):
            j = columns[at]
            if positions[j] >= 0:
                out_columns[size], out_values[size] = positions[j], values[at] * scales[j]
                size += 1
        out_starts[row + 1] = size


@kernel
def quadratic_forms(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    matrix: np.ndarray,
    roots: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[0] = xᵀ·matrix·x for each row x, and out[1] = (|x|·roots)², which bounds its terms if
    `roots` holds the roots of the symmetric matrix's diagonal."""
    for row in range(len(starts) - 1):
        total = bound = 0.0
        for at in range(starts[row], starts[row + 1]):
            i, inner = columns[at], 0.0
            for other in range(starts[row], at):
                inner += matrix[columns[other], i] * values[other]
            total += values[at] * (2.0 * inner + matrix[i, i] * values[at])
            bound += abs(values[at]) * roots[i]
        out[0, row], out[1, row] = total, bound * bound


@kernel
def add_outer_products(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add weight·x·xᵀ for each row x to a symmetric matrix of pairs.

    The weight's root is rounded into x first, so that each term has rank 1 exactly.
    """
    for row in range(len(starts) - 1):
        root = math.sqrt(abs(weights[row]))
        signed_root = math.copysign(root, weights[row])
        for at in range(starts[row], starts[row + 1]):
            i, value = columns[at], values[at] * signed_root
            for other in range(starts[row], starts[row + 1]):
                j, term = columns[other], two_product(value, values[other] * root)
                out[0, i, j], out[1, i, j] = pair_sum((out[0, i, j], out[1, i, j]), term)


@kernel
def add_pairs(total: np.ndarray, other: np.ndarray) -> None:
    """Add one matrix of pairs to another."""
    for i in range(total.shape[1]):
        for j in range(total.shape[2]):
            if other[0, i, j] or other[1, i, j]:
                own, term = (total[0, i, j], total[1, i, j]), (other[0, i, j], other[1, i, j])
                total[0, i, j], total[1, i, j] = pair_sum(own, term)
