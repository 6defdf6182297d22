"""A short, wide matrix read a few columns at a time."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from truefit.base.rows import Rows
from truefit.kernels.cholesky import column_tolerance
from truefit.kernels.columns import TILE
from truefit.model.combination import plain_product
from truefit.moments.checks import refuse_non_finite
from truefit.moments.measuring import column_roundings

_HARMLESS_OFFSET = 4  # the first row's squared length, over its distance from others


def filled_columns(rows: Rows) -> int:
    """How many predictors are dense or have an entry."""
    return rows.dense_count + len(_sparse_positions(rows))


def _sparse_positions(rows: Rows) -> np.ndarray:
    if rows.sparse is None:
        return np.zeros(0, np.int64)
    starts, columns, _ = rows.sparse
    return np.flatnonzero(np.bincount(columns[starts[0] : starts[-1]]))


class Features:
    """The observed rows' predictors, less the first row's if they are to be centred.

    The dense ones come first, and empty sparse ones are left out.
    """

    def __init__(self, rows: Rows, observed: np.ndarray, is_centred: bool, has_ridge: bool) -> None:
        self._rows, self.is_centred = rows, is_centred
        self._observed = slice(None) if observed.all() else np.flatnonzero(observed)
        self._groups: list[Any] = list(rows.dense)
        self.positions: Any = slice(len(rows.names))  # among the predictors
        if rows.sparse is not None:
            from scipy.sparse import csr_array

            (starts, columns, values), filled = rows.sparse, _sparse_positions(rows)
            matrix = csr_array((values, columns, starts), shape=(rows.count, len(rows.names)))
            self._groups += [matrix.tocsc()[:, filled]] * bool(len(filled))
            self.positions = np.append(rows.dense_positions, filled)
        widths = [group.shape[1] if group.ndim == 2 else 1 for group in self._groups]
        self._starts = np.cumsum([0, *widths])
        self.count, self.width = int(observed.sum()), int(self._starts[-1])
        # The first row, and what rounding a 64-bit integer to `origin` left of it.
        self.origin, self.remainder = np.zeros((2, self.width))
        first = int(observed.argmax())
        for group, start, stop in zip(self._groups, self._starts, self._starts[1:], strict=False):
            if is_centred:
                self.origin[start:stop] = values = np.ravel(_dense(group[first : first + 1]))
                if values.dtype.kind in "iu":
                    self.remainder[start:stop] = _less(values, self.origin[start:stop])
        # The share of its size by which a value may be off. A ridge determines every slope, so
        # it takes float32 values as they are given.
        roundings = column_roundings(self._groups)[1:].clip(max=2.0**-52 if has_ridge else 1)
        self.tolerances = column_tolerance(roundings, 1.0, 0.0)
        if not observed.all():
            self.check_finite()

    def read(self, which: Any) -> np.ndarray:
        """The columns in a slice or an array of rising positions, as float64.

        A constant one is zeros.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            parts = [
                _less(_dense(columns)[self._observed], self.origin[among_all])
                for columns, among_all in self._parts(which)
            ]
        values = parts[0] if len(parts) == 1 else np.hstack(parts)
        if self.remainder[which].any():
            values -= self.remainder[which]
        values[:, self._constants(which, values, 0.0)] = 0.0
        return values

    def _parts(self, which: Any) -> Iterator[tuple[Any, Any]]:
        """Those of each group's columns that are wanted, and where they stand."""
        if len(self._groups) == 1 and self._groups[0].ndim == 2:
            yield self._groups[0][:, which], which
            return
        wanted = np.arange(self.width)[which]
        cuts = np.searchsorted(wanted, self._starts)
        for number in np.flatnonzero(np.diff(cuts)):
            group, own = self._groups[number], wanted[cuts[number] : cuts[number + 1]]
            columns = group[:, own - self._starts[number]] if group.ndim == 2 else group[:][:, None]
            yield columns, own

    @cached_property
    def as_given(self) -> np.ndarray | None:
        """The whole array, if taking the first row from the others would hardly shrink them."""
        if len(self._groups) != 1 or self._rows.sparse is not None:
            return None
        array = self._groups[0]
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
        values = self.as_given[:, which]
        sums = plain_product(multiples, values)
        sums[:, self._constants(which, values, self.origin[which])] = 0.0
        return sums

    def _constants(self, which: Any, values: np.ndarray, first: Any) -> np.ndarray:
        """Those of these columns that differ from `first` by no more than roundings."""
        slack = self.tolerances[which] * np.abs(self.origin[which])
        suspects = np.flatnonzero((np.abs(values[-1] - first) <= slack) & (slack > 0))
        gaps = values[:, suspects] - np.broadcast_to(first, slack.shape)[suspects]
        return suspects[np.abs(gaps).max(axis=0) <= slack[suspects]]

    def check_finite(self) -> None:
        for start in range(0, self._rows.count, TILE):
            refuse_non_finite(self._rows, start)


def _dense(array: Any) -> np.ndarray:
    return array.toarray() if hasattr(array, "toarray") else array


def _less(values: np.ndarray, origin: Any) -> np.ndarray:
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8:
        # In two halves, each exact as a float, so that a timestamp keeps its last digits.
        return ((values >> 32) * 2.0**32 - origin) + (values & 0xFFFFFFFF)
    return np.subtract(values, origin).astype(float, copy=False)
