"""Which of many tables, laid end to end, are worth a search for totals.

The rows that the search would weigh are found for all tables at once. Chance makes many of them,
so a table is worth a search only if their sums are close, or a label at one end is odd.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from truefit.tables.totals.evidence import rounding, unit_of
from truefit.tables.totals.excerpt import VERY_NEAR, is_near, is_subtotal_like, levels_of
from truefit.tables.totals.search import CLOSING_ROWS, may_be_mean, may_be_most, may_be_sum
from truefit.tables.totals.subtotals import BLOCK_ROWS


@np.errstate(all="ignore")
def may_hold_totals(
    numbers: np.ndarray, bounds: np.ndarray, labels: Sequence[pl.Series]
) -> np.ndarray:
    """By table. `numbers` is by column and row, and table i has rows bounds[i] to bounds[i + 1]."""
    tables = _Tables(numbers, bounds)
    codes = [each.cast(pl.String).hash().to_numpy() for each in labels if _are_words(each)]
    (may_close, closes), (may_open, opens) = tables.closing_totals(), tables.opening_total()
    found = closes | opens
    is_unlabelled = np.any([each.is_null().to_numpy() for each in labels], axis=0)
    for table in np.flatnonzero((may_close | may_open) & ~found):
        rows = slice(*bounds[table : table + 2])
        is_blank = is_unlabelled[rows][0] or is_unlabelled[rows][-CLOSING_ROWS:].any()
        found[table] = is_blank or any(_has_odd_end(each[rows].tolist()) for each in codes)
    for subtotal in None, 0, 1:
        found[tables.with_subtotals(subtotal)] = True
    # A far larger table above would leave no digits in the running sums of this one.
    largest = tables.largest(tables.starts, tables.stops)
    is_imprecise = (largest > 0) & (np.maximum.accumulate(largest) > 1e6 * largest)
    return found | is_imprecise.any(axis=1) | tables.may_hold_sets(largest, codes)


def _are_words(labels: pl.Series) -> bool:
    return labels.has_nulls() or not labels.dtype.is_float()


def _has_odd_end(labels: list[int]) -> bool:
    """Whether labels repeat, but for the first or one of the last."""
    ends = labels[0], *labels[-CLOSING_ROWS:]
    return 2 * len(set(labels)) <= len(labels) + 1 and 1 in map(labels.count, ends)


class _Tables:
    def __init__(self, numbers: np.ndarray, bounds: np.ndarray) -> None:
        self.starts, self.stops, self._lengths = bounds[:-1], bounds[1:], np.diff(bounds)
        self._is_blank = ~np.isfinite(numbers)
        self._values = np.where(self._is_blank, 0, numbers) if self._is_blank.any() else numbers
        # Each has a place for the row past the last.
        self._sums, self._sizes = np.zeros((2, len(numbers), bounds[-1] + 1))
        np.cumsum(self._values, axis=1, out=self._sums[:, 1:])
        np.abs(self._values, out=self._sizes[:, :-1])
        self._unit = unit_of(self._values.T[:: bounds[-1] // 100 + 1])
        self._has_blanks = np.logical_or.reduceat(self._is_blank, self.starts, axis=1).T

    def _are_close(
        self, stated: np.ndarray, sums: np.ndarray, tables: np.ndarray, largest: np.ndarray | None
    ) -> np.ndarray:
        """By row. Given the `largest` terms, it is enough to come near or to exceed the sums."""
        sizes, gaps = np.abs(stated), np.abs(stated - sums)
        allowed = rounding(self._unit, self._lengths[tables, None], sizes) + 1e-7 * sizes
        agrees = (gaps <= allowed) & (sizes > 0)
        is_unlikely = agrees & (sizes > 30 * self._unit)
        if largest is not None:
            agrees |= gaps < sizes * np.where(self._has_blanks[tables], 0.3, 0.01)
            exceeds = is_near(stated, sums, 0.5) & (1.05 * sizes > np.abs(sums))
            agrees |= exceeds & (exceeds | (sizes == 0)).all(axis=1, keepdims=True)
            is_unlikely |= agrees & (sizes > 3 * largest)
        count = agrees.sum(axis=1)
        return is_unlikely.any(axis=1) | (count > 2) | (2 * count > (sizes > 0).sum(axis=1))

    def _sum(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        return self._sums.T[stops] - self._sums.T[starts]

    def largest(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """By span of rows and column. The spans are in order, and do not overlap."""
        edges = np.column_stack([starts, stops]).ravel()
        largest = np.maximum.reduceat(self._sizes, edges, axis=1).T[::2]
        return largest * (stops > starts)[:, None]

    def opening_total(self) -> tuple[np.ndarray, np.ndarray]:
        """Whether the first row is roughly the sum of the rest, and whether it is closely."""
        below, stated = (self.starts + 1, self.stops), self._values.T[self.starts]
        sums, largest = self._sum(*below), self.largest(*below)
        is_rough = may_be_sum(stated, sums, largest)
        return is_rough, is_rough & self._are_close(stated, sums, np.arange(len(sums)), largest)

    def closing_totals(self) -> tuple[np.ndarray, np.ndarray]:
        """Likewise of the last rows, among which means and maxima count as close."""
        firsts = np.maximum(self.stops - CLOSING_ROWS, self.starts + 2)
        rows = firsts[:, None] + np.arange(CLOSING_ROWS)
        exists, rows = rows < self.stops[:, None], np.minimum(rows, self.stops[:, None] - 1)
        sums, counts = self._sum(self.starts[:, None], rows), self._counts_above(rows)
        largest = self.largest(self.starts, rows[:, 0])[:, None]
        is_most = (may_be_most(self._sizes.T[rows], largest[:, 0]) & exists).any(axis=1)
        # By table, by the row that may be a summary, and by the row above which its terms end.
        is_pair = exists[..., None] & np.tri(CLOSING_ROWS, dtype=bool)
        stated, is_blank = self._values.T[rows][:, :, None], self._is_blank.T[rows][:, :, None]
        is_mean = may_be_mean(stated, (sums / counts)[:, None], largest[:, None], is_blank)
        is_close = is_most | (is_mean & is_pair).any(axis=(1, 2))
        is_rough = may_be_sum(stated, sums[:, None], largest[:, None]) & is_pair
        tables, entries, stops = np.nonzero(is_rough)
        own = stated[tables, entries, 0], sums[tables, stops], tables, largest[tables, 0]
        is_close[tables[self._are_close(*own)]] = True
        return is_rough.any(axis=(1, 2)), is_close

    def _hold_shares(self, parts: np.ndarray, sums: np.ndarray, levels: np.ndarray) -> np.ndarray:
        rest = np.where(levels > 0, (sums - parts) / levels, np.inf)
        return self._are_close(parts, rest, np.arange(len(sums)), None)

    def may_hold_sets(self, largest: np.ndarray, codes: Sequence[np.ndarray]) -> np.ndarray:
        """Whether the largest row, a block at one end or a label holds a share of the sum."""
        sums, starts, stops = self._sum(self.starts, self.stops), self.starts, self.stops
        found = self._hold_shares(largest, np.abs(sums), levels_of(largest, np.abs(sums)))
        for size in range(2, BLOCK_ROWS + 1):
            own = np.where(3 * size <= self._lengths, size, 0)
            for part in self._sum(starts, starts + own), self._sum(stops - own, stops):
                found |= self._hold_shares(part, sums, levels_of(part, sums) == 1)
        for column, values in enumerate(self._values if codes else ()):
            tops = np.flatnonzero(np.abs(values) == np.repeat(largest[:, column], self._lengths))
            tops = tops[np.searchsorted(tops, starts)]
            is_rough = np.minimum.reduceat(values, starts) >= 0
            for each in codes:
                has_label = each == np.repeat(each[tops], self._lengths)
                part, count = (np.add.reduceat(x, starts) for x in (has_label * values, has_label))
                levels = levels_of(part, sums[:, column], is_rough, count / self._lengths)
                is_exact = is_near(part, (sums[:, column] - part) / levels, 1e-3)
                found |= (levels > 0) & (count > 1) & (is_rough | is_exact)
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
        sums = self._sum(starts, stops)
        is_like = is_subtotal_like(stated, sums, largest)
        return tables[is_like & self._are_close(stated, sums, tables, None)]
