"""A table's numbers in little memory: the rows that may be totals, and sums of all the others."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

_FIRST_ROWS, _LAST_ROWS, _LARGEST_ROWS = 4000, 16, 32  # that stay apart; the last two in each batch
_NEAR, VERY_NEAR = 0.05, 0.01


class Excerpt(NamedTuple):
    """Each entry stands for a row of the table, or for the sum of a run of them."""

    lines: np.ndarray  # of each entry's first row
    spans: np.ndarray  # how many rows it stands for
    values: np.ndarray  # by entry and column, with 0 for a missing value
    counts: np.ndarray  # how many values each of those adds up
    sizes: np.ndarray  # the greatest magnitude among them
    labels: list[pl.Series]  # the table's first columns, as they are written

    @classmethod
    def of(
        cls, lines: Sequence[int], columns: Sequence[np.ndarray], labels: list[pl.Series]
    ) -> "Excerpt":
        numbers = np.array(columns, float).T
        is_present = np.isfinite(numbers)
        values, spans = np.where(is_present, numbers, 0), np.ones(len(lines), int)
        return cls(np.asarray(lines), spans, values, 1 * is_present, np.abs(values), labels)

    @property
    def end(self) -> int:
        """The number of entries up to the last that holds a number."""
        return int(np.flatnonzero(self.counts.any(axis=1)).max(initial=-1)) + 1

    def take(self, entries: np.ndarray) -> "Excerpt":
        lines, spans, values, counts, sizes = (each[entries] for each in self[:5])
        return Excerpt(lines, spans, values, counts, sizes, [x[entries] for x in self.labels])

    def _folded(self, is_apart: np.ndarray) -> "Excerpt":
        if is_apart.all():
            return self
        starts = np.flatnonzero(is_apart | np.append(True, is_apart[:-1]))
        spans, values, counts = (
            np.add.reduceat(each, starts) for each in (self.spans, self.values, self.counts)
        )
        sizes = np.maximum.reduceat(self.sizes, starts)
        # A gathered series would keep all the text of its batch alive.
        labels = [pl.Series(x.gather(starts).to_list(), dtype=pl.String) for x in self.labels]
        return Excerpt(self.lines[starts], spans, values, counts, sizes, labels)


def is_near(stated: np.ndarray, sums: np.ndarray, share: float = _NEAR) -> np.ndarray:
    return np.abs(stated - sums) < share * np.abs(stated)


def is_subtotal_like(stated: np.ndarray, sums: np.ndarray, largest: np.ndarray) -> np.ndarray:
    """By row, whether values exceed every term and near the sum: two, or one very nearly."""
    gaps = np.where(np.abs(stated) > largest, np.abs(sums / stated - 1), 1)
    return ((gaps < VERY_NEAR).sum(axis=1) > 1) | (gaps < 1e-3).any(axis=1)


def levels_of(
    stated: np.ndarray,
    sums: np.ndarray,
    is_rough: np.ndarray | bool = False,
    rows: np.ndarray | float = 0,
) -> np.ndarray:
    """How many times over, up to 3, the rest of a column's sum holds a part of it, or else 0.

    The part must be well above its share of the `rows`.
    """
    times = sums / stated - 1
    levels = times.round()
    fits = (np.abs(times - levels) < np.where(is_rough, 0.1, 0.002) * levels) & (levels <= 3)
    return np.where(fits & (1.4 * rows * (levels + 1) < 1), levels, 0).astype(int)


def concatenate(parts: Sequence[Excerpt]) -> Excerpt:
    if len(parts) == 1:
        return parts[0]
    *arrays, labels = zip(*parts, strict=True)
    lines, spans, values, counts, sizes = map(np.concatenate, arrays)
    columns = [pl.concat(pieces) for pieces in zip(*labels, strict=True)]
    return Excerpt(lines, spans, values, counts, sizes, columns)


@np.errstate(all="ignore")
def condense(batches: Iterable[Excerpt]) -> Excerpt | None:
    """One excerpt of a table of any length, or None if it has no rows."""
    parts: list[Excerpt] = []
    seen = 0
    for batch in batches:
        is_apart = np.arange(len(batch.lines)) < _FIRST_ROWS - seen
        is_apart[-_LAST_ROWS:] = True
        if not is_apart.all():
            shares = np.nan_to_num(batch.sizes / batch.sizes.sum(axis=0))
            is_apart[np.argsort(shares.sum(axis=1))[-_LARGEST_ROWS:]] = True
        parts.append(batch._folded(is_apart))
        seen += len(is_apart)
    return concatenate(parts) if parts else None
