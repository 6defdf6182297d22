"""Conjugate gradients on the moments of centred and scaled predictors, in float64."""

from typing import NamedTuple

import numpy as np

from truefit.kernels.columns import aligned
from truefit.kernels.compiled import kernel, routine
from truefit.kernels.lanes import (
    LANES,
    lane_sum,
    load,
    load_run,
    multiply_add,
    prefetch,
    store,
    zeros,
)
from truefit.kernels.triangle import row_start

SOLUTION, RESIDUAL, PRODUCT, _DIRECTION, _UNSCALED, _VECTORS = range(6)
_RUN = 4 * LANES
_SLACK = 900.0  # by which the squared residual may lag behind an even pace toward its goal


class System(NamedTuple):
    """The last three have an entry for each of [1, predictors], and 0 for the first."""

    products: np.ndarray  # the moments' high parts
    scales: np.ndarray  # which make the diagonal 1
    means: np.ndarray  # zeros without an intercept
    penalties: np.ndarray


@routine
def _multiply(products: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    """By the symmetric matrix whose lower triangle is packed in `products`."""
    ahead = np.int64(products.ctypes.data) + 2048
    for i in range(len(vector)):
        start, own, runs, sums = row_start(i), vector[i], zeros(4), zeros(1)
        for j in range(0, i - i % _RUN, _RUN):
            for line in range(0, 8 * _RUN, 64):
                prefetch(ahead + 8 * (start + j) + line)
            run = load_run(products, start + j)
            runs = multiply_add(run, load_run(vector, j), runs)
            store(out, j, multiply_add(run, own, load_run(out, j)))
        for j in range(i - i % _RUN, i - i % LANES, LANES):
            values = load(products, start + j)
            sums = multiply_add(values, load(vector, j), sums)
            store(out, j, multiply_add(values, own, load(out, j)))
        total = products[start + i] * own
        for j in range(i - i % LANES, i):
            total += products[start + j] * vector[j]
            out[j] += products[start + j] * own
        store(out, i + 1, runs)  # where nothing is yet
        for j in range(i + 1, i + 1 + _RUN, LANES):
            sums = sums + load(out, j)
        out[i] = total + lane_sum(sums)


@routine
def _dot(left: np.ndarray, right: np.ndarray, size: int) -> float:
    total = 0.0
    for j in range(size):
        total += left[j] * right[j]
    return total


@routine
def _apply(system: System, vectors: np.ndarray, source: int) -> None:
    """Multiply a row of `vectors` by the system's matrix, into PRODUCT."""
    size, product, unscaled = len(system.scales), vectors[PRODUCT], vectors[_UNSCALED]
    for j in range(size):
        unscaled[j] = vectors[source, j] * system.scales[j]
    unscaled[0] = -_dot(system.means, unscaled, size)
    _multiply(system.products, unscaled[:size], product)
    for j in range(size):
        product[j] = (product[j] + system.penalties[j] * unscaled[j]) * system.scales[j]


@kernel
def solve(system: System, tolerance: float, vectors: np.ndarray, steps: np.ndarray) -> int:
    """Turn the RESIDUAL row of `vectors` into a SOLUTION, with its PRODUCT by the matrix.

    Each row of `steps` gets a step's length, and the share of its direction that the next keeps.
    Returns the number taken, or -1 as soon as they seem unlikely to be enough.
    """
    size, solution, residual = len(system.scales), vectors[SOLUTION], vectors[RESIDUAL]
    direction, product = vectors[_DIRECTION], vectors[PRODUCT]
    first = squares = _dot(residual, residual, size)
    kept, allowed, pace = 0.0, _SLACK * first, tolerance ** (2 / len(steps))
    for step in range(len(steps)):
        # Beside one large eigenvalue, as without an intercept, the solution is the far smaller.
        if squares <= tolerance**2 * min(first, _dot(solution, solution, size)):
            _apply(system, vectors, SOLUTION)
            return step
        for j in range(size):
            direction[j] = residual[j] + kept * direction[j]
        _apply(system, vectors, _DIRECTION)
        curvature = _dot(direction, product, size)
        if not (curvature > 0.0 and squares <= allowed):
            break
        length = squares / curvature
        for j in range(size):
            solution[j] += length * direction[j]
            residual[j] -= length * product[j]
        kept = _dot(residual, residual, size) / squares
        squares, allowed = squares * kept, allowed * pace
        steps[step, 0], steps[step, 1] = length, kept
    return -1


def allocate(size: int) -> np.ndarray:
    """Zeros for `solve`, with the spare room that it needs."""
    length = size + -size % LANES + _RUN
    return aligned(_VECTORS * length)[: _VECTORS * length].reshape(_VECTORS, length)
