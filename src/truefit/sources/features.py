"""A short, wide matrix read a few columns at a time."""

from functools import cached_property
from typing import Any

import numpy as np

from truefit.combination import plain_product
from truefit.kernels.columns import TILE
from truefit.moments.framing import column_roundings
from truefit.rows import Rows
from truefit.sources.checks import refuse_non_finite

_HARMLESS_OFFSET = 4  # the first row's squared length, over its distance from others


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
        block[:, self._constants(which, block, 0.0)] = 0.0
        return block

    @cached_property
    def as_given(self) -> np.ndarray | None:
        """The whole array, if taking the first row from the others would hardly shrink them."""
        array = self._rows.dense[0]
        if array.ndim != 2 or array.dtype != np.float64 or self.count < self._rows.count:
            return None
        with np.errstate(over="ignore", invalid="ignore"):
            gaps = array[self.count // 2] - self.origin, array[-1] - self.origin
            size, *spreads = (np.einsum("i,i", each, each) for each in (self.origin, *gaps))
        return array if size <= _HARMLESS_OFFSET * min(spreads) < np.inf else None

    def combine(self, multiples: np.ndarray, which: slice) -> np.ndarray:
        """Rows of multiples of the rows. Each sums to zero if the features are centred."""
        if self.as_given is None:
            return plain_product(multiples, self.read(which))
        block = self.as_given[:, which]
        sums = plain_product(multiples, block)
        sums[:, self._constants(which, block, self.origin[which])] = 0.0
        return sums

    def _constants(self, which: Any, block: np.ndarray, first: Any) -> np.ndarray:
        """Those of the block's columns that differ from `first` by no more than roundings."""
        slack = 4 * self.roundings[which] * np.abs(self.origin[which])
        suspects = np.flatnonzero((np.abs(block[-1] - first) <= slack) & (slack > 0))
        gaps = block[:, suspects] - np.broadcast_to(first, slack.shape)[suspects]
        return suspects[np.abs(gaps).max(axis=0) <= slack[suspects]]

    def check_finite(self) -> None:
        for start in range(0, self._rows.count, TILE):
            refuse_non_finite(self._rows, start)


def _less(values: np.ndarray, origin: Any) -> np.ndarray:
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8:
        # In two halves, each exact as a float, so that a timestamp keeps its last digits.
        return ((values >> 32) * 2.0**32 - origin) + (values & 0xFFFFFFFF)
    return np.subtract(values, origin).astype(float, copy=False)
