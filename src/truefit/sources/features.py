"""A short, wide matrix read a few columns at a time."""

from typing import Any

import numpy as np

from truefit.kernels.columns import TILE
from truefit.moments.summing import column_roundings
from truefit.rows import Rows
from truefit.sources.checks import refuse_non_finite


class Features:
    """The observed rows' predictors, less the first row's if they are to be centred."""

    def __init__(self, rows: Rows, observed: np.ndarray, is_centred: bool) -> None:
        self._rows, self.is_centred = rows, is_centred
        self._observed = slice(None) if observed.all() else np.flatnonzero(observed)
        self.count, self.width = int(observed.sum()), len(rows.names)
        first = int(observed.argmax())
        self.origin = np.zeros(self.width)
        if is_centred:
            self.origin = np.concatenate(
                [np.ravel(array[first : first + 1]) for array in rows.dense], dtype=float
            )
        # What rounding a 64-bit integer to `origin` left of the first row.
        self.remainder = np.zeros(self.width)
        if is_centred and any(array.dtype.kind in "iu" for array in rows.dense):
            firsts = [np.ravel(array[first : first + 1]) for array in rows.dense]
            self.remainder = np.concatenate(
                [_less(values, values.astype(float)) for values in firsts]
            )
        self.roundings = column_roundings(rows.dense)[1:]
        if not observed.all():
            self.check_finite()

    def read(self, which: Any) -> np.ndarray:
        """The columns in a slice or an array of positions, as float64. A constant one is zeros."""
        arrays, origin = self._rows.dense, self.origin[which]
        with np.errstate(over="ignore", invalid="ignore"):
            if arrays[0].ndim == 2:
                block = _less(arrays[0][:, which][self._observed], origin)
            else:
                positions = np.arange(self.width)[which]
                block = np.column_stack(
                    [_less(arrays[j][:][self._observed], self.origin[j]) for j in positions]
                )
        if self.remainder[which].any():
            block -= self.remainder[which]
        slack = 4 * self.roundings[which] * np.abs(origin)
        suspects = np.flatnonzero((np.abs(block[-1]) <= slack) & (slack > 0))
        block[:, suspects[np.abs(block[:, suspects]).max(axis=0) <= slack[suspects]]] = 0.0
        return block

    def check_finite(self) -> None:
        for start in range(0, self._rows.count, TILE):
            refuse_non_finite(self._rows, start)


def _less(values: np.ndarray, origin: Any) -> np.ndarray:
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8:
        # In two halves, each exact as a float, so that a timestamp keeps its last digits.
        return ((values >> 32) * 2.0**32 - origin) + (values & 0xFFFFFFFF)
    return np.subtract(values, origin).astype(float, copy=False)
