"""Each row's unit and period, and from those the row that lies some periods before it."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from truefit.base import threads
from truefit.kernels.timeline import (
    count_earlier,
    fill_grid,
    find_lives,
    look_up_earlier,
    search_earlier,
)

_MOST_SLOTS = 8  # for each row, up to which a table of every value beats sorting
_MOST_SHARED_SLOTS = 3
_LOOK_UP_WORK = 50  # in fast multiply-adds
_ONE_UNIT = np.zeros(0, np.int32)


def dense_ranks(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values in order, and each value's position among them."""
    if len(values) and np.can_cast(values.dtype, np.int64) and values.dtype.kind != "b":
        least, most = int(values.min()), int(values.max())
        if most - least < _MOST_SLOTS * len(values):
            slots = np.subtract(values, least, dtype=np.int64)
            is_present = np.zeros(most - least + 1, bool)
            is_present[slots] = True
            if is_present.all():
                return np.arange(least, most + 1), slots
            return np.flatnonzero(is_present) + least, (np.cumsum(is_present) - 1).take(slots)
    if (values[1:] > values[:-1]).all():
        return values, np.arange(len(values))
    return np.unique(values, return_inverse=True)


def ranks_within(units: np.ndarray) -> np.ndarray:
    """How many earlier rows have each row's unit, or -1 where that is."""
    ranks = np.empty(len(units), np.int64)
    count_earlier(units, np.zeros(units.max(initial=0) + 1, np.int64), ranks)
    return ranks


def are_in_order(units: np.ndarray | None, times: np.ndarray) -> bool:
    """By unit and then by time, with no time repeated."""
    is_later = times[1:] > times[:-1]
    if units is not None:
        is_later = (is_later | (units[1:] > units[:-1])) & (units[1:] >= units[:-1])
    return bool(is_later.all())


class Timeline:
    """`times` are whole numbers from 0, which rise by `step` in each period. A row that lacks its
    time or its unit has a time of -1."""

    def __init__(self, units: np.ndarray | None, times: np.ndarray, step: int = 1) -> None:
        self.units, self._times, self._step = units, times, step
        self._units = _ONE_UNIT if units is None else np.ascontiguousarray(units)
        self._row_type = np.int32 if len(times) < 2**31 else np.int64
        self._span = int(times.max(initial=0)) + 1
        self.places_every_row = bool(times.min(initial=0) >= 0)
        # One series in order and without gaps, in which a lag is a slice.
        is_full = units is None and step == 1 and self._span == len(times)
        self.is_consecutive = is_full and self.places_every_row and are_in_order(None, times)
        self._grid: np.ndarray | None = None
        lives, size = self._lives()
        if size <= _MOST_SLOTS * len(times):
            self._grid = np.full(size, -1, self._row_type)
            fill_grid(self._units, times, lives, self._grid)
            self.has_repeat = bool(np.count_nonzero(self._grid >= 0) < np.count_nonzero(times >= 0))
            self._find = partial(look_up_earlier, self._units, times, lives, self._grid)
            return
        self._order = order = self._sorted()
        places = np.full(len(times), -1)
        places[order] = np.arange(len(order))
        units, times = None if units is None else units[order], times[order]
        self.has_repeat = not are_in_order(units, times)
        units = _ONE_UNIT if units is None else units
        self._find = partial(search_earlier, units, times, order, places)

    def periods(self, rows: slice) -> np.ndarray:
        """Counted from the first time. Those of rows that have no place mean nothing."""
        return self._times[rows] if self._step == 1 else self._times[rows] // self._step

    def order(self) -> np.ndarray:
        """The rows that have a place, by unit and then by time. No time may be repeated."""
        return self._order if self._grid is None else self._grid[self._grid >= 0]

    def first_repeat(self) -> tuple[int, int]:
        """The first two rows of a unit that have one time, if it `has_repeat`."""
        keys = np.where(self._times < 0, -1 - np.arange(len(self._times)), self._keys())
        _, which, counts = np.unique(keys, return_inverse=True, return_counts=True)
        first, second = np.flatnonzero(keys == keys[(counts[which] > 1).argmax()])[:2]
        return int(first), int(second)

    def earlier(self, periods: Sequence[int], rows: slice) -> np.ndarray:
        """For each number of periods, the row that is so many before each of these rows, or -1."""
        span, (first, stop, _) = self._span, rows.indices(len(self._times))
        distances = np.array([min(max(k * self._step, -span), span) for k in periods])
        out = np.empty((len(periods), stop - first), self._row_type)
        spans = threads.spans(stop - first, _LOOK_UP_WORK * len(periods))
        threads.run(partial(self._find, distances, first, out), spans)
        return out

    def _lives(self) -> tuple[np.ndarray, int]:
        """As the kernels take them, and the size of their grid."""
        count = int(self._units.max(initial=0)) + 1
        # Shared times spare each row a look-up, and suit any panel that is nearly balanced.
        if count == 1 or count * self._span <= _MOST_SHARED_SLOTS * len(self._times):
            return np.array([[0, self._span - 1, 0]]), count * self._span
        lives = np.full((count, 3), [self._span, -1, 0])
        find_lives(self._units, self._times, lives)
        lengths = np.maximum(lives[:, 1] - lives[:, 0] + 1, 0)
        lives[:, 2] = np.cumsum(lengths) - lengths
        return lives, int(lengths.sum(dtype=float))  # which cannot overflow

    def _keys(self) -> np.ndarray:
        """Which rise with the unit, and then with the time."""
        if self.units is None:
            return self._times
        distinct, ranks = dense_ranks(self._times)  # since the times themselves could overflow
        return np.multiply(self.units, len(distinct), dtype=np.int64) + ranks

    def _sorted(self) -> np.ndarray:
        placed = np.flatnonzero(self._times >= 0)
        if are_in_order(self.units, self._times):
            return placed
        return placed[np.argsort(self._keys()[placed])]
