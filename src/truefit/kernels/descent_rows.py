"""Choosing the rows of a stochastic descent, and gathering those that cannot be read in place."""

from typing import Any, NamedTuple

import numpy as np

from truefit.kernels.columns import FLOAT32, FLOAT64, read_value
from truefit.kernels.compiled import helper, kernel
from truefit.kernels.lanes import peek, prefetch

_STRIP = 64  # rows that are gathered one column after another


class Affine(NamedTuple):
    """Column j enters as (value·scales[j] - shifts[j])·factors[j]."""

    scales: np.ndarray
    shifts: np.ndarray
    factors: np.ndarray


@kernel
def draw_rows(order: np.ndarray, start: int, seed: int, replace: bool, out: np.ndarray) -> None:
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


@helper
def _copy_floats(column: tuple, dtype: Any, rows: np.ndarray, at: int, step: int) -> None:
    address, stride, scale, shift, factor, out = column
    for i in range(np.uint64(len(rows))):
        value = peek(address + rows[i] * stride, dtype) * scale - shift
        out.flat[np.uint64(at)] = value * factor
        at += step


@kernel
def gather_rows(
    table: np.ndarray, positions: np.ndarray, affine: Affine, order: np.ndarray, out: np.ndarray
) -> None:
    """Write some rows of each column to its position in `out`, through that entry of `affine`."""
    width = out.shape[1]
    for first in range(0, len(order), _STRIP):
        rows, upcoming = order[first : first + _STRIP], order[first + _STRIP : first + 2 * _STRIP]
        # In runs of neighbouring rows, one fetch brings several.
        gap = 8 if len(upcoming) > 7 and upcoming[7] - upcoming[0] == 7 else 1
        for k in range(len(table)):
            address, stride, kind = table[k].address, table[k].stride, table[k].kind
            for i in range(gap - 1, len(upcoming), gap):
                prefetch(address + upcoming[np.uint64(i)] * stride)
                prefetch(address + upcoming[np.uint64(i + 1 - gap)] * stride)
            j = positions[k]
            scale, shift, factor = affine.scales[j], affine.shifts[j], affine.factors[j]
            column = address, stride, scale, shift, factor, out
            if kind == FLOAT64:
                _copy_floats(column, np.float64, rows, first * width + j, width)
            elif kind == FLOAT32:
                _copy_floats(column, np.float32, rows, first * width + j, width)
            else:
                for i in range(len(rows)):
                    high, low = read_value(address + rows[i] * stride, kind)
                    out[first + i, j] = ((high * scale - shift) + low * scale) * factor


@kernel
def add_entries(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    affine: Affine,
    order: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the sparse entries of some rows to what their columns would be at zero."""
    for i in range(len(order)):
        for at in range(starts[order[i]], starts[order[i] + 1]):
            j = columns[at]
            out[i, j] += values[at] * affine.scales[j] * affine.factors[j]
