"""Taking effects off a column in double-double, and summing what is left by level."""

from typing import Any

import numpy as np

from truefit.kernels.columns import TILE, VALUE, widen
from truefit.kernels.compiled import helper, kernel
from truefit.kernels.extended import two_product, two_sum

ByFactor = tuple[np.ndarray, ...]


@helper
def _add(sums: np.ndarray, level: Any, high: float, low: float) -> None:
    sums[level, 0], carry = two_sum(sums[level, 0], high)
    sums[level, 1] += carry + low


@kernel
def demean(
    table: np.ndarray,
    column: int,
    codes: ByFactor,
    effects: ByFactor | None,
    weights: np.ndarray | None,
    sums: ByFactor | None,
    out: np.ndarray | None,
    scratch: np.ndarray,
) -> None:
    """Subtract from each value of a column the `effects` of its levels, which are pairs.

    What is left goes to `out`, which has a row for each, of one float or a pair. Times its
    weight, it is added to the `sums` of those levels, which are pairs too.
    """
    rows = len(codes[0])
    for start in range(0, rows, TILE):
        count = min(TILE, rows - start)
        widen(table, column, start, count, scratch, VALUE)
        for k in range(count):
            row, high, low = np.uint64(start + k), scratch[VALUE + k], scratch[VALUE + TILE + k]
            if effects is not None:
                for factor in range(len(codes)):
                    level = np.uint32(codes[factor][row])
                    high, carry = two_sum(high, -effects[factor][level, 0])
                    low += carry - effects[factor][level, 1]
                high, low = two_sum(high, low)
            if out is not None:
                out[row, 0] = high
                if out.shape[1] == 2:
                    out[row, 1] = low
            if weights is not None:
                high, carry = two_product(high, weights[row])
                low = low * weights[row] + carry
            if sums is not None:
                for factor in range(len(codes)):
                    _add(sums[factor], np.uint32(codes[factor][row]), high, low)


@kernel
def add_to_pairs(pairs: np.ndarray, values: np.ndarray) -> None:
    """Add a float to each row of `pairs`."""
    for k in range(len(values)):
        high, carry = two_sum(pairs[k, 0], values[k])
        pairs[k, 0], pairs[k, 1] = two_sum(high, pairs[k, 1] + carry)
