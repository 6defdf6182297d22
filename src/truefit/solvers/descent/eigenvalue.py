"""The largest eigenvalue of a matrix that is known by its products."""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dsterf

_MOST_STEPS = 80


def largest_eigenvalue(times: Callable[[np.ndarray], np.ndarray], size: int, tol: float) -> float:
    """By Lanczos iteration on a positive semidefinite matrix, until a step adds under `tol` of it.

    The sums are einsum's, because BLAS's threads would go on spinning while the epochs run.
    """
    vector = np.random.default_rng(0).normal(size=size)
    vector /= math.sqrt(np.einsum("i,i", vector, vector))
    before, diagonal, beside = np.zeros(size), np.zeros(_MOST_STEPS), np.zeros(_MOST_STEPS)
    largest = 0.0
    for step in range(min(size, _MOST_STEPS)):
        product = times(vector)
        diagonal[step] = np.einsum("i,i", product, vector)
        if not 0 < diagonal[0] < math.inf:
            return math.inf if diagonal[0] else 0.0
        previous, largest = largest, dsterf(diagonal[: step + 1], beside[: max(step, 1)])[0][-1]
        product = (product - diagonal[step] * vector - beside[step - 1] * before) / largest
        length = math.sqrt(np.einsum("i,i", product, product))
        if largest <= previous * (1 + tol) or length < 1e-10:
            break
        before, vector, beside[step] = vector, product / length, length * largest
    return float(largest)
