"""Passes over compressed rows, for solvers that form no moments.

A row of weight zero is skipped, whatever it holds. The two things that an entry touches lie side by
side, in one cache line, since these loops wait on memory and little else.
"""

import numpy as np

from truefit.kernels.compiled import kernel
from truefit.kernels.lanes import prefetch

_AHEAD = 24  # entries

# Records for each column.
TOTALS = np.dtype([("largest", float), ("count", float)], align=True)
SUMS = np.dtype([("values", float), ("squares", float)], align=True)
OPERANDS = np.dtype([("vector", float), ("product", float)], align=True)


@kernel
def add_totals(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add these rows to each column's `TOTALS`: its largest size, and its number of entries."""
    step = 1 if len(weights) else max(len(starts) - 1, 1)  # with no weights, one run of entries
    for row in range(0, len(starts) - 1, step):
        if not len(weights) or weights[row] > 0.0:
            for at in range(np.uint64(starts[row]), np.uint64(starts[row + step])):
                j = np.uint32(columns[at])
                out[j].largest = max(out[j].largest, abs(np.float64(values[at])))
                out[j].count += 1.0


@kernel
def add_column_sums(
    starts: np.ndarray,
    slots: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    scales: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add these rows to each scaled column's weighted `SUMS`."""
    for row in range(len(starts) - 1):
        if weights[row] > 0.0:
            for at in range(starts[row], starts[row + 1]):
                j = np.uint32(slots[at])
                value = values[at] * scales[j]
                out[j].values += weights[row] * value
                out[j].squares += weights[row] * value * value


@kernel
def normal_product(
    starts: np.ndarray,
    slots: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    fitted: np.ndarray,
    operands: np.ndarray,
) -> tuple[float, float]:
    """With r = fitted + X·vector: add Xᵀ·w·r to the product, in one reading of X.

    Leaves w·r in `fitted`, and returns Σ w·r and Σ w·r².
    """
    base, last, total, squares = np.int64(operands.ctypes.data), len(slots) - 1, 0.0, 0.0
    for row in range(len(starts) - 1):
        begin, end, value = np.uint64(starts[row]), np.uint64(starts[row + 1]), fitted[row]
        fitted[row] = 0.0
        if weights[row] == 0.0:
            continue
        for at in range(begin, end):
            prefetch(base + 16 * slots[np.uint64(np.minimum(np.int64(at) + _AHEAD, last))])
            value += values[at] * operands[np.uint32(slots[at])].vector
        fitted[row] = weighted = weights[row] * value
        total, squares = total + weighted, squares + weighted * value
        for at in range(begin, end):
            operands[np.uint32(slots[at])].product += values[at] * weighted
    return total, squares


@kernel
def load_vector(vector: np.ndarray, scales: np.ndarray, operands: np.ndarray) -> None:
    for j in range(len(operands)):
        operands[j].vector, operands[j].product = vector[j] * scales[j], 0.0


@kernel
def unload_vector(operands: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(operands)):
        out[j] += operands[j].product * scales[j]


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
    squared_norm: float,
) -> float:
    """One step of preconditioned conjugate gradients. `squared_norm` is the gradient's, under the
    preconditioner, and its new value is returned."""
    rate, updated = squared_norm / curvature, 0.0
    for j in range(len(position)):
        position[j] += rate * direction[j]
        gradient[j] += rate * product[j]
        updated += gradient[j] * gradient[j] * inverse_diagonal[j]
    beta = updated / squared_norm
    for j in range(len(position)):
        direction[j] = beta * direction[j] - gradient[j] * inverse_diagonal[j]
    return updated


@kernel
def finish_product(
    vector: np.ndarray, means: np.ndarray, total: float, penalties: np.ndarray, product: np.ndarray
) -> float:
    """Centre a product and add the ridge's part. Returns the penalty."""
    penalty = 0.0
    for j in range(len(vector)):
        derivative = penalties[j] * vector[j]
        product[j] += derivative - means[j] * total
        penalty += derivative * vector[j]
    return penalty


@kernel
def inspect(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, width: int
) -> tuple[bool, bool, bool]:
    """Whether the rows' indices are all in range, whether they rise, and whether the values are
    finite. `starts` must rise, and lie within the entries."""
    outside, falls, non_finite = 0, 0, 0
    for at in range(starts[0], starts[-1]):
        outside += (columns[np.uint64(at)] < 0) | (columns[np.uint64(at)] >= width)
        non_finite += values[np.uint64(at)] * 0.0 != 0.0
    # Counting every fall, then excusing those between rows, needs no branch on a row's length.
    for at in range(starts[0] + 1, starts[-1]):
        falls += columns[np.uint64(at)] <= columns[np.uint64(at - 1)]
    for row in range(1, len(starts) - 1):
        at = starts[row]
        if starts[0] < at < starts[row + 1]:
            falls -= columns[at] <= columns[at - 1]
    return outside == 0, falls == 0, non_finite == 0
