"""Taking effects off a column, and sums by level.

Values by level come as a tuple with an array for each factor. The array has one row, or for pairs
the high parts and then the low.
"""

import numpy as np

from truefit.kernels.columns import TILE, VALUE, WEIGHT, padded, widen
from truefit.kernels.compiled import helper, kernel
from truefit.kernels.extended import two_product, two_sum
from truefit.kernels.lanes import LANES, load, store

ByFactor = tuple[np.ndarray, ...]

_HIGH, _LOW, _OTHER = VALUE, VALUE + TILE, WEIGHT  # in the scratch array


@helper
def _subtract(codes: np.ndarray, effects: np.ndarray, scratch: np.ndarray) -> None:
    for part in range(len(effects)):
        for k in range(len(codes)):
            scratch[_OTHER + k] = effects[part, np.uint32(codes[k])]
        for k in range(0, padded(len(codes)), LANES):
            high, carry = two_sum(load(scratch, _HIGH + k), load(scratch, _OTHER + k) * -1.0)
            high, low = two_sum(high, load(scratch, _LOW + k) + carry)
            store(scratch, _HIGH + k, high)
            store(scratch, _LOW + k, low)


@helper
def _weigh(weights: np.ndarray, scratch: np.ndarray) -> None:
    for k in range(len(weights)):
        scratch[_HIGH + k], carry = two_product(scratch[_HIGH + k], weights[k])
        scratch[_LOW + k] = scratch[_LOW + k] * weights[k] + carry


@helper
def _add(codes: np.ndarray, scratch: np.ndarray, sums: np.ndarray) -> None:
    if len(sums) == 1:
        for k in range(len(codes)):
            sums[0, np.uint32(codes[k])] += scratch[_HIGH + k]
        return
    for k in range(len(codes)):
        level = np.uint32(codes[k])
        sums[0, level], carry = two_sum(sums[0, level], scratch[_HIGH + k])
        sums[1, level] += carry + scratch[_LOW + k]


@kernel
def demean(
    table: np.ndarray,
    column: int,
    codes: ByFactor,
    effects: ByFactor,
    weights: np.ndarray,
    sums: ByFactor,
    out: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Subtract from each value of a column the `effects` of its levels, in double-double.

    What is left goes to `out`, which has a row for each, of one float or a pair. Times its
    weight, it is added to the `sums` of those levels. An empty array leaves out its step.
    """
    for start in range(0, len(codes[0]), TILE):
        stop = min(start + TILE, len(codes[0]))
        widen(table, column, start, stop - start, scratch, VALUE)
        for factor in range(len(codes)):
            _subtract(codes[factor][start:stop], effects[factor], scratch)
        if out.shape[1] == 1:
            for k in range(stop - start):
                out[np.uint64(start + k), 0] = scratch[_HIGH + k]
        elif out.shape[1] == 2:
            for k in range(stop - start):
                out[start + k, 0], out[start + k, 1] = scratch[_HIGH + k], scratch[_LOW + k]
        if len(sums[0]):
            _weigh(weights[start:stop], scratch)
            for factor in range(len(codes)):
                _add(codes[factor][start:stop], scratch, sums[factor])


@kernel
def add_by_group(
    codes: np.ndarray, factors: np.ndarray, vectors: np.ndarray, sums: np.ndarray
) -> None:
    """sums[codes[k]] += factors[k]·vectors[:, k]"""
    for start in range(0, len(codes), TILE):
        own, times = codes[start : start + TILE], factors[start : start + TILE]
        for j in range(len(vectors)):
            values = vectors[j, start : start + TILE]
            for k in range(len(own)):
                sums[np.uint64(own[k]), j] += times[k] * values[k]
