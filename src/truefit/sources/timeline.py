"""Each row's unit and period, and from those the row that lies some periods before it."""

import numpy as np

_MOST_SLOTS = 8  # for each row, up to which a table of every value beats sorting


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
    """How many earlier rows have each row's unit."""
    order, ranks = np.argsort(units, kind="stable"), np.empty(len(units), np.int64)
    ordered = units[order]
    ranks[order] = np.arange(len(units)) - np.searchsorted(ordered, ordered)
    return ranks


class Timeline:
    """`ranks` are the rows' positions in `counts`, the distinct times, which rise by `step` in
    each period. A row that lacks its time or its unit has a rank of -1."""

    def __init__(
        self, units: np.ndarray | None, ranks: np.ndarray, counts: np.ndarray, step: int = 1
    ) -> None:
        self.units, self._ranks, self._counts, self._step = units, ranks, counts, step
        # Each unit has a cell for each time, after one that stays empty, for the rank of -1.
        width = len(counts) + 1
        self._starts = 1 if units is None else np.multiply(units, width, dtype=np.int64) + 1
        self._cells, self._is_placed = self._starts + ranks, ranks >= 0
        self._size = width * (1 if units is None else int(units.max(initial=0)) + 1)
        self._grid: np.ndarray | None = None
        self._earlier: dict[int, np.ndarray] = {}
        if self._size <= _MOST_SLOTS * len(ranks):
            self._grid = np.full(self._size, -1, np.min_scalar_type(-len(ranks) - 1))
            self._grid[self._cells] = np.arange(len(ranks), dtype=self._grid.dtype)
            self._grid[::width] = -1
        else:
            placed = np.flatnonzero(self._is_placed)
            self._order = placed[np.argsort(self._cells[placed])]

    def periods(self, rows: slice) -> np.ndarray:
        """Counted from the first time. Those of rows that have no place mean nothing."""
        if not len(self._counts):
            return self._ranks[rows]
        return (self._counts.take(self._ranks[rows]) - self._counts[0]) // self._step

    def order(self) -> np.ndarray:
        """The rows that have a place, by unit and then by time. No time may be repeated."""
        return self._order if self._grid is None else self._grid[self._grid >= 0]

    def repeat(self) -> tuple[int, int] | None:
        """The first two rows of a unit that have one time, if there are any."""
        if self._grid is None:
            cells = self._cells[self._order]
            repeated = cells[1:][cells[1:] == cells[:-1]]
        elif np.count_nonzero(self._grid >= 0) < np.count_nonzero(self._is_placed):
            repeated = np.flatnonzero(np.bincount(self._cells[self._is_placed]) > 1)
        else:
            return None
        if not len(rows := np.flatnonzero(np.isin(self._cells, repeated))):
            return None
        first, second = np.flatnonzero(self._cells == self._cells[rows[0]])[:2]
        return int(first), int(second)

    def earlier(self, periods: int) -> np.ndarray:
        """For each row, the row of its unit that is so many periods earlier, or -1."""
        if periods not in self._earlier:
            wanted = self._starts + self._earlier_ranks(periods).take(self._ranks)
            self._earlier[periods] = self._rows_in(wanted)
        return self._earlier[periods]

    def _earlier_ranks(self, periods: int) -> np.ndarray:
        """For each distinct time, and last for the rank of -1."""
        counts, distance = self._counts, periods * self._step
        if not len(counts) or abs(distance) > int(counts[-1] - counts[0]):
            return np.full(len(counts) + 1, -1)
        if (np.diff(counts) == self._step).all():
            found = np.arange(len(counts)) - periods
            return np.append(np.where((found >= 0) & (found < len(counts)), found, -1), -1)
        return np.append(_positions(counts, counts - distance), -1)

    def _rows_in(self, cells: np.ndarray) -> np.ndarray:
        if self._grid is not None:
            return self._grid.take(cells)
        # Searching for cells in order keeps the search in the cache.
        rows, order = np.full(len(cells), -1), self._order
        rows[order] = np.append(order, -1).take(_positions(self._cells[order], cells[order]))
        return rows


def _positions(ordered: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Of each wanted value, or -1 if it is absent."""
    found = np.searchsorted(ordered, wanted)
    return np.where(ordered.take(found, mode="clip") == wanted, found, -1)
