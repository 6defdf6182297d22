"""The compiled steps by which the recurrence of a variable's orthogonal polynomials is learnt."""

import numpy as np

from truefit.kernels.compiled import kernel, routine
from truefit.kernels.lanes import LANES, lane_max, lane_sum, larger_size, load, store, zeros

_RUN = 32 * LANES  # sums are taken in runs, so that their roundings do not accumulate


@routine
def _dot(basis: np.ndarray, left: int, right: int) -> float:
    size, total = basis.shape[1], 0.0
    for start in range(0, size, _RUN):
        run = zeros(1)
        for at in range(start, min(start + _RUN, size), LANES):
            run = run + load(basis, left * size + at) * load(basis, right * size + at)
        total += lane_sum(run)
    return total


@routine
def _combine(basis: np.ndarray, row: int, scale: float, other: int, weight: float) -> float:
    """Makes `row` a sum of itself and another, and returns the size of its largest entry."""
    size, peak = basis.shape[1], zeros(1)
    for at in range(0, size, LANES):
        value = load(basis, row * size + at) * scale + load(basis, other * size + at) * weight
        store(basis, row * size + at, value)
        peak = larger_size(peak, value)
    return lane_max(peak)


@kernel
def lanczos(
    diagonal: np.ndarray,
    beside: np.ndarray,
    basis: np.ndarray,
    centres: np.ndarray,
    spreads: np.ndarray,
) -> int:
    """Steps on a symmetric tridiagonal matrix, from the unit vector in the first row of `basis`.

    `basis` has a row more than `centres` has entries, and its rows and `diagonal` are padded with
    zeros to a multiple of LANES. Returns the number of centres found.
    """
    size = basis.shape[1]
    for k in range(len(centres)):
        for at in range(0, size, LANES):
            store(basis, (k + 1) * size + at, load(diagonal, at) * load(basis, k * size + at))
        for at in range(len(beside)):
            basis[k + 1, at] += beside[at] * basis[k, at + 1]
            basis[k + 1, at + 1] += beside[at] * basis[k, at]
        centres[k] = _dot(basis, k, k + 1)
        if k + 1 == len(centres):
            break
        peak = _combine(basis, k + 1, 1.0, k, -centres[k])
        if k:
            _combine(basis, k + 1, 1.0, k - 1, -spreads[k - 1])
        for done in range(k + 1):  # removes what rounding left of the recurrence
            peak = _combine(basis, k + 1, 1.0, done, -_dot(basis, done, k + 1))
        if not peak:
            return k + 1
        peak = max(peak, 1e-300)
        _combine(basis, k + 1, 1 / peak, k, 0.0)  # squares of extreme units would overflow
        length = np.sqrt(_dot(basis, k + 1, k + 1))
        _combine(basis, k + 1, 1 / length, k, 0.0)
        spreads[k] = peak * length
    return len(centres)
