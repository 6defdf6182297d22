"""The sums of a variable's powers, and the values of its orthogonal polynomials."""

import numpy as np

from truefit.kernels.columns import FIRST_DATA, TILE, VALUE, WEIGHT, padded, widen
from truefit.kernels.compiled import helper, kernel
from truefit.kernels.extended import Pair, two_sum
from truefit.kernels.lanes import LANES, load, multiply_add, store, zeros
from truefit.kernels.weights import weigh


@helper
def _shifted(scratch: np.ndarray, row: int, origin: Pair) -> float:
    """A vector of the widened values, less the origin."""
    return (load(scratch, VALUE + row) - origin[0]) + (
        load(scratch, VALUE + TILE + row) - origin[1]
    )


@kernel
def power_sums(
    table: np.ndarray, rows: int, origin: Pair, scale: float, scratch: np.ndarray, sums: np.ndarray
) -> None:
    """Add Σ frequency·(scale·(x - origin))^k to sums[k], which is a pair of vectors.

    There is an even number of powers.
    """
    for start in range(0, rows, TILE):
        count = min(TILE, rows - start)
        weigh(table, start, count, 1.0, scratch)
        widen(table, FIRST_DATA, start, count, scratch, VALUE)
        for row in range(0, padded(count), LANES):
            store(scratch, VALUE + row, _shifted(scratch, row, origin) * scale)
            store(scratch, VALUE + TILE + row, load(scratch, WEIGHT + row))
        for k in range(0, len(sums), 2):
            evens = odds = zeros(1)
            for row in range(0, padded(count), LANES):
                z, even = load(scratch, VALUE + row), load(scratch, VALUE + TILE + row)
                evens, odds = evens + even, odds + even * z
                store(scratch, VALUE + TILE + row, even * z * z)
            for at, term in (2 * k * LANES, evens), (2 * (k + 1) * LANES, odds):
                total, error = two_sum(load(sums, at), term)
                store(sums, at, total)
                store(sums, at + LANES, load(sums, at + LANES) + error)


@kernel
def orthogonal_polynomials(
    table: np.ndarray,
    rows: int,
    origin: Pair,
    constant: float,
    centres: np.ndarray,
    spreads: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill a row of `out`, which is padded, for each degree after the `constant` of degree 0."""
    length = out.shape[1]
    for start in range(0, rows, TILE):
        count = min(TILE, rows - start)
        widen(table, FIRST_DATA, start, count, scratch, VALUE)
        for k in range(len(spreads)):
            at, centre, inverse = k * length + start, centres[k], 1 / spreads[k]
            back = -spreads[k - 1] if k else 0.0
            for row in range(0, padded(count), LANES):
                last = load(out, at - length + row) if k else zeros(1) + constant
                earlier = load(out, at - 2 * length + row) if k > 1 else zeros(1) + constant
                z = _shifted(scratch, row, origin) - centre
                store(out, at + row, multiply_add(z, last, earlier * back) * inverse)
