"""Splines at many points, by the recurrence of Cox and de Boor."""

import numpy as np

from truefit.kernels.compiled import helper, kernel


@helper
def _interval(knots: np.ndarray, first: int, count: int, x: float) -> int:
    """The last of `count` knots from `first` that is at most x, or else the first."""
    while count > 1:
        half = count >> 1
        first += half * (knots[np.uint64(first + half)] <= x)  # a branch would be mispredicted
        count -= half
    return first


@kernel
def splines(
    x: np.ndarray,
    knots: np.ndarray,
    inverse_spans: np.ndarray,
    coefficients: np.ndarray,
    orders: tuple[int, ...],
    basis: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill a row of `out` for each row of `coefficients`, which multiply the B-splines.

    `inverse_spans[j, i]` is 1 / (knots[i + j] - knots[i]). Only the length of `orders` matters:
    it is the degree plus 1, and being part of its type it lets the loops be unrolled. `basis` is
    scratch of that length. Past the boundary, the end pieces continue.
    """
    order, one = len(orders), np.uint64(1)
    pieces = coefficients.shape[1] - order + 1
    for row in range(len(x)):
        at = x[row]
        after = np.uint64(_interval(knots, order - 1, pieces, at) + 1)
        basis[0] = 1.0
        for j in range(1, order):
            carried, left = 0.0, after - np.uint64(j)
            for r in range(j):
                share = basis[r] * inverse_spans[j, left]
                basis[r] = carried + (knots[left + np.uint64(j)] - at) * share
                carried = (at - knots[left]) * share
                left += one
            basis[j] = carried
        first = after - np.uint64(order)
        for column in range(len(out)):
            total = 0.0
            for r in range(order):
                total += coefficients[column, first + np.uint64(r)] * basis[r]
            out[column, row] = total
