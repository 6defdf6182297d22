"""Passes over compressed rows, for solvers that never form a summary.

A row of weight zero is skipped, whatever it holds. Arrays with two columns keep the two things
that an entry touches in one cache line, since these loops wait on memory and little else.
"""

import numpy as np

from truefit.kernels.compiled import kernel
from truefit.kernels.lanes import prefetch

_AHEAD = 24  # entries


@kernel
def find_extents(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Raise out[j, 0] to column j's largest size, and count its entries in out[j, 1]."""
    step = 1 if len(weights) else max(len(starts) - 1, 1)  # with no weights, one run of entries
    for row in range(0, len(starts) - 1, step):
        if not len(weights) or weights[row] > 0.0:
            for at in range(np.uint64(starts[row]), np.uint64(starts[row + step])):
                j = np.uint32(columns[at])
                out[j, 0] = max(out[j, 0], abs(np.float64(values[at])))
                out[j, 1] += 1.0


@kernel
def add_column_sums(
    starts: np.ndarray,
    slots: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    scales: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each scaled column's weighted sum to out[j, 0], and its sum of squares to out[j, 1]."""
    for row in range(len(starts) - 1):
        if weights[row] > 0.0:
            for at in range(starts[row], starts[row + 1]):
                j = np.uint32(slots[at])
                value = values[at] * scales[j]
                out[j, 0] += weights[row] * value
                out[j, 1] += weights[row] * value * value


@kernel
def normal_product(
    starts: np.ndarray,
    slots: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    fitted: np.ndarray,
    vectors: np.ndarray,
) -> tuple[float, float]:
    """With r = fitted + X·vectors[:, 0]: add Xᵀ·w·r to vectors[:, 1], in one reading of X.

    Leaves w·r in `fitted`, and returns Σ w·r and Σ w·r².
    """
    base, last, total, squares = np.int64(vectors.ctypes.data), len(slots) - 1, 0.0, 0.0
    for row in range(len(starts) - 1):
        begin, end, value = np.uint64(starts[row]), np.uint64(starts[row + 1]), fitted[row]
        fitted[row] = 0.0
        if weights[row] == 0.0:
            continue
        for at in range(begin, end):
            prefetch(base + 16 * slots[np.uint64(np.minimum(np.int64(at) + _AHEAD, last))])
            value += values[at] * vectors[np.uint32(slots[at]), 0]
        fitted[row] = pull = weights[row] * value
        total, squares = total + pull, squares + pull * value
        for at in range(begin, end):
            vectors[np.uint32(slots[at]), 1] += values[at] * pull
    return total, squares


@kernel
def load_vector(vector: np.ndarray, scales: np.ndarray, vectors: np.ndarray) -> None:
    for j in range(len(vectors)):
        vectors[j, 0], vectors[j, 1] = vector[j] * scales[j], 0.0


@kernel
def unload_vector(vectors: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(vectors)):
        out[j] += vectors[j, 1] * scales[j]


@kernel
def inner(a: np.ndarray, b: np.ndarray) -> float:
    """a·b without BLAS, whose threads would spin against the next pass."""
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@kernel
def conjugate_step(
    position: np.ndarray,
    gradient: np.ndarray,
    direction: np.ndarray,
    product: np.ndarray,
    curvature: float,
    inverse_diagonal: np.ndarray,
    size: float,
) -> float:
    """One step of preconditioned conjugate gradients. `size` is the gradient's squared norm
    under the preconditioner, whose new value is returned."""
    rate, new_size = size / curvature, 0.0
    for j in range(len(position)):
        position[j] += rate * direction[j]
        gradient[j] += rate * product[j]
        new_size += gradient[j] * gradient[j] * inverse_diagonal[j]
    turn = new_size / size
    for j in range(len(position)):
        direction[j] = turn * direction[j] - gradient[j] * inverse_diagonal[j]
    return new_size


@kernel
def finish_product(
    vector: np.ndarray, means: np.ndarray, total: float, penalties: np.ndarray, product: np.ndarray
) -> float:
    """Centre a product and add the ridge's part. Returns the penalty."""
    penalty = 0.0
    for j in range(len(vector)):
        pull = penalties[j] * vector[j]
        product[j] += pull - means[j] * total
        penalty += pull * vector[j]
    return penalty


@kernel
def inspect(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, width: int
) -> tuple[bool, bool, bool]:
    """Whether the rows' indices are all in range, whether they rise, and whether the values are
    finite. `starts` must rise, and lie within the entries."""
    outside, falls, poison = 0, 0, 0
    for at in range(starts[0], starts[-1]):
        outside += (columns[np.uint64(at)] < 0) | (columns[np.uint64(at)] >= width)
        poison += values[np.uint64(at)] * 0.0 != 0.0
    # Counting every fall, then excusing those between rows, needs no branch on a row's length.
    for at in range(starts[0] + 1, starts[-1]):
        falls += columns[np.uint64(at)] <= columns[np.uint64(at - 1)]
    for row in range(1, len(starts) - 1):
        at = starts[row]
        if starts[0] < at < starts[row + 1]:
            falls -= columns[at] <= columns[at - 1]
    return outside == 0, falls == 0, poison == 0
