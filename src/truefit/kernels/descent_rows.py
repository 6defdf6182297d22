"""Choosing the rows of a stochastic descent, and gathering those that cannot be read in place."""

import numpy as np

from truefit.kernels.columns import ADDRESS, FLOAT32, FLOAT64, KIND, STRIDE, read_value
from truefit.kernels.compiled import kernel
from truefit.kernels.lanes import peek

SCALE, SHIFT, FACTOR = range(3)  # a value enters as (value·SCALE - SHIFT)·FACTOR

_STRIP = 64  # rows that are gathered one column after another


@kernel
def deal(order: np.ndarray, start: int, seed: int, replace: bool, out: np.ndarray) -> None:
    """Fill `out` with random entries of `order`: any at all, or those from `start` on of a
    Fisher-Yates shuffle."""
    counter = np.uint64(seed)
    for i in range(len(out)):
        counter += np.uint64(0x9E3779B97F4A7C15)  # SplitMix64
        bits = (counter ^ counter >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        fraction = np.int64(bits >> np.uint64(11)) * 2.0**-53
        first = 0 if replace else start + i
        chosen = np.uint64(first + np.int64(fraction * (len(order) - first)))
        out[i] = order[chosen]
        if not replace:
            order[chosen] = order[first]
            order[first] = out[i]


@kernel
def gather_rows(
    table: np.ndarray, places: np.ndarray, frame: np.ndarray, order: np.ndarray, out: np.ndarray
) -> None:
    """Write some rows of each column to its place in `out`, by that place's column of `frame`."""
    for first in range(0, len(order), _STRIP):
        last = min(first + _STRIP, len(order))
        for column in range(len(table)):
            address, stride, kind = (
                table[column, ADDRESS],
                table[column, STRIDE],
                table[column, KIND],
            )
            j = np.uint64(places[column])
            scale, shift, factor = frame[SCALE, j], frame[SHIFT, j], frame[FACTOR, j]
            for i in range(np.uint64(first), np.uint64(last)):
                at = address + order[i] * stride
                if kind == FLOAT64:
                    value = peek(at, np.float64) * scale - shift
                elif kind == FLOAT32:
                    value = peek(at, np.float32) * scale - shift
                else:
                    high, low = read_value(at, kind)
                    value = (high * scale - shift) + low * scale
                out[i, j] = value * factor


@kernel
def add_entries(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    frame: np.ndarray,
    order: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the sparse entries of some rows to what their columns would be at zero."""
    for i in range(len(order)):
        for at in range(starts[order[i]], starts[order[i] + 1]):
            j = columns[at]
            out[i, j] += values[at] * frame[SCALE, j] * frame[FACTOR, j]
