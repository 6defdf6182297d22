"""Which of many tables, laid end to end, are worth a search for totals.

The tests are those by which the search chooses the rows to weigh, made for all tables at once.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from truefit.tables.totals.excerpt import VERY_NEAR, is_subtotal_like, levels_of
from truefit.tables.totals.search import CLOSING_ROWS, may_be_mean, may_be_most, may_be_sum
from truefit.tables.totals.subtotals import BLOCK_ROWS


@np.errstate(all="ignore")
def may_hold_totals(
    numbers: np.ndarray, bounds: np.ndarray, labels: Sequence[pl.Series]
) -> np.ndarray:
    """By table. `numbers` is by column and row, and table i has rows bounds[i] to bounds[i + 1]."""
    tables = _Tables(numbers, bounds)
    found = tables.may_close_with_totals() | tables.may_open_with_total()
    for subtotal in None, 0, 1:
        found[tables.with_subtotals(subtotal)] = True
    # A far larger table above would leave no digits in the running sums of this one.
    largest = tables.largest(tables.starts, tables.stops)
    is_swamped = (largest > 0) & (np.maximum.accumulate(largest) > 1e6 * largest)
    return found | is_swamped.any(axis=1) | tables.may_hold_sets(largest, labels)


class _Tables:
    def __init__(self, numbers: np.ndarray, bounds: np.ndarray) -> None:
        self.starts, self.stops, self._lengths = bounds[:-1], bounds[1:], np.diff(bounds)
        self._is_blank = ~np.isfinite(numbers)
        self._values = np.where(self._is_blank, 0, numbers) if self._is_blank.any() else numbers
        # Each has a place for the row past the last.
        self._sums, self._sizes = np.zeros((2, len(numbers), bounds[-1] + 1))
        np.cumsum(self._values, axis=1, out=self._sums[:, 1:])
        np.abs(self._values, out=self._sizes[:, :-1])

    def _sum(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        return self._sums.T[stops] - self._sums.T[starts]

    def largest(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """By span of rows and column. The spans are in order, and do not overlap."""
        edges = np.column_stack([starts, stops]).ravel()
        largest = np.maximum.reduceat(self._sizes, edges, axis=1).T[::2]
        return largest * (stops > starts)[:, None]

    def may_open_with_total(self) -> np.ndarray:
        below = self.starts + 1, self.stops
        return may_be_sum(self._values.T[self.starts], self._sum(*below), self.largest(*below))

    def may_close_with_totals(self) -> np.ndarray:
        firsts = np.maximum(self.stops - CLOSING_ROWS, self.starts + 2)
        rows = firsts[:, None] + np.arange(CLOSING_ROWS)
        exists, rows = rows < self.stops[:, None], np.minimum(rows, self.stops[:, None] - 1)
        sums, counts = self._sum(self.starts[:, None], rows), self._counts_above(rows)
        largest = self.largest(self.starts, rows[:, 0])[:, None]
        entry, stop = np.tril_indices(CLOSING_ROWS)
        stated, is_blank = self._values.T[rows[:, entry]], self._is_blank.T[rows[:, entry]]
        is_mean = may_be_mean(stated, (sums / counts)[:, stop], largest, is_blank)
        is_most = (may_be_most(self._sizes.T[rows], largest[:, 0]) & exists).any(axis=1)
        is_summary = may_be_sum(stated, sums[:, stop], largest) | is_mean
        return is_most | (is_summary & exists[:, entry]).any(axis=1)

    def may_hold_sets(self, largest: np.ndarray, labels: Sequence[pl.Series]) -> np.ndarray:
        """Whether the largest row, a block at one end or a label holds a share of the sum."""
        sums, starts, stops = self._sum(self.starts, self.stops), self.starts, self.stops
        found: np.ndarray = levels_of(largest, np.abs(sums)).sum(axis=1) > 0
        for size in range(2, BLOCK_ROWS + 1):
            own = np.where(3 * size <= self._lengths, size, 0)
            for part in self._sum(starts, starts + own), self._sum(stops - own, stops):
                found |= (levels_of(part, sums) == 1).any(axis=1)
        labels = [each for each in labels if each.has_nulls() or not each.dtype.is_float()]
        codes = [each.cast(pl.String).hash().to_numpy() for each in labels]
        for column, values in enumerate(self._values if codes else ()):
            tops = np.flatnonzero(np.abs(values) == np.repeat(largest[:, column], self._lengths))
            tops = tops[np.searchsorted(tops, starts)]
            is_rough = np.minimum.reduceat(values, starts) >= 0
            for each in codes:
                has_label = each == np.repeat(each[tops], self._lengths)
                part, count = (np.add.reduceat(x, starts) for x in (has_label * values, has_label))
                found |= levels_of(part, sums[:, column], is_rough, count / self._lengths) > 0
        return found

    def _counts_above(self, rows: np.ndarray) -> np.ndarray:
        """Of the values in each table, by table, row and column."""
        starts = self.starts[:, None]
        blanks = map(np.flatnonzero, self._is_blank)
        absent = [np.searchsorted(x, rows) - np.searchsorted(x, starts) for x in blanks]
        return (rows - starts)[..., None] - np.stack(absent, axis=-1)

    def with_subtotals(self, place: int | None) -> np.ndarray:
        """Tables whose row at a `place` is like the sum of some below, or any row of all above."""
        is_near = np.zeros(self.stops[-1], bool)
        firsts = np.minimum(self.starts + (0 if place is None else place + 1), self.stops)
        for values, sizes, sums in zip(self._values, self._sizes, self._sums, strict=True):
            if place is None:
                gaps, allowed = sums[:-1] - values, VERY_NEAR * sizes[:-1]
                gaps -= np.repeat(sums[firsts], self._lengths)
            else:
                gaps = sums[1:] - np.repeat(sums[firsts] + values[firsts - 1], self._lengths)
                allowed = np.repeat(VERY_NEAR * sizes[firsts - 1], self._lengths)
            is_near |= np.abs(gaps, out=gaps) < allowed
        rows = np.flatnonzero(is_near)
        tables = np.searchsorted(self.stops, rows, "right")
        has_terms = rows + (place is not None) > firsts[tables]
        rows, tables = rows[has_terms], tables[has_terms]
        starts, stops = firsts[tables], rows + (place is not None)
        stated = self._values.T[rows if place is None else starts - 1]
        # Complex numbers are ordered by their real parts first, so each table starts afresh.
        steps = self.largest(np.maximum(starts, np.append(0, stops)[:-1]), stops)
        largest = np.maximum.accumulate(tables[:, None] + 1j * steps).imag
        return tables[is_subtotal_like(stated, self._sum(starts, stops), largest)]
