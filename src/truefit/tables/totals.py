"""Rows that sum or average the others, told by their values in whatever language.

A row is weighed by the chance that an ordinary one would come as close to the sums. That is small
where the numbers have many digits, the sum far exceeds its terms, and several columns agree.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from truefit.tables.cells import is_value, stripped
from truefit.tables.excerpt import Excerpt, is_near, is_subtotal_like
from truefit.tables.marks import is_missing

_CERTAIN, _DOUBTFUL = 1e-5, 1e-3  # chances of a coincidence
_CLOSING_ROWS = 8  # among which totals, means and the like may stand
_MOST_SUBTOTALS = 100
_UNITS = 10.0 ** np.arange(6, -13, -1)


class Totals(NamedTuple):
    """Entries of an excerpt that are no observations, or that may be none."""

    entries: list[int]  # in order
    stated: int  # the one of them that shows it
    columns: list[int]  # where it does
    is_certain: bool
    is_lone: bool = False  # only one column shows it, and others look ordinary
    are_last: bool = False


class _Evidence(NamedTuple):
    chance: float
    columns: list[int]
    is_exact: bool  # to within rounding, in some column
    is_lone: bool

    @property
    def is_certain(self) -> bool:
        return self.chance < _CERTAIN and self.is_exact and not self.is_lone

    def of(self, entries: list[int], stated: int, is_certain: bool, last: bool = False) -> Totals:
        return Totals(entries, stated, self.columns, is_certain, self.is_lone, last)


@np.errstate(all="ignore")
def find_totals(table: Excerpt) -> list[Totals]:
    """Subtotals, and totals at either end."""
    end = table.end
    last = _closing_rows(table, end)
    end = last.entries[0] if last and last.is_certain else end
    return list(filter(None, [_subtotals(table, end), _opening_row(table, end), last]))


@np.errstate(all="ignore")
def may_open_with_totals(head: Excerpt) -> bool:
    """From the first rows alone, whether it is worth adding up all the others."""
    end = head.end
    return _stands_out(head, slice(0, 1), slice(1, end)) or bool(
        _subtotals(head, end) or _opening_row(head, end)
    )


@np.errstate(all="ignore")
def may_close_with_totals(ends: Excerpt) -> bool:
    """Likewise from the first rows and the last."""
    start = max(ends.end - _CLOSING_ROWS, 0)
    return _stands_out(ends, slice(start, ends.end), slice(0, start))


def _stands_out(table: Excerpt, entries: slice, others: slice) -> bool:
    is_large = table.sizes[entries] > 1.25 * table.sizes[others].max(axis=0, initial=0)
    if (4 * is_large.sum(axis=1) > table.counts[entries].sum(axis=1)).any():
        return True
    return _label_chance(table, entries, others) < 1


def _closing_rows(table: Excerpt, end: int) -> Totals | None:
    """Totals and means at the end, with any remarks below them."""
    first = max(end - _CLOSING_ROWS, 2)
    if first >= end:
        return None
    stated = table.values[first:end, None]
    sums, counts = (each[: end - 1].cumsum(axis=0)[first - 1 :] for each in table[2:4])
    largest, is_blank = table.sizes[:first].max(axis=0), table.counts[first:end, None] == 0
    may_be_mean = (is_blank | (np.abs(stated - sums / counts) < 0.02 * largest)).all(axis=2)
    best, cut, found = None, end, end
    for weigh, is_candidate in (
        (_weigh_sums, _may_be_sum(stated, sums, largest)),
        (_weigh_means, may_be_mean),
    ):
        for entry, stop in (first + np.argwhere(np.tril(is_candidate))[::-1]).tolist():
            evidence = weigh(table, entry, slice(0, stop))
            # Rows between the terms and their summary need an explanation, so they must earn it.
            evidence = evidence._replace(chance=evidence.chance * 10.0 ** (entry - stop))
            if evidence.chance < (best.chance if best else _DOUBTFUL):
                best, cut, found = evidence, stop, entry
    if best is None:
        return None
    terms = slice(0, cut)
    are_explained = all(
        entry == found
        or _weigh_means(table, entry, terms).is_exact
        or _weigh_sums(table, entry, terms).chance < _DOUBTFUL
        for entry in range(cut, end)
    )
    if not are_explained and best.chance >= _CERTAIN:
        return None
    while cut > 2 and not (
        table.counts[cut - 1].any() or any(each[int(cut) - 1] for each in table.labels)
    ):
        cut -= 1
    entries = list(range(cut, len(table.lines)))
    return best.of(entries, found, best.is_certain and are_explained, last=True)


def _opening_row(table: Excerpt, end: int) -> Totals | None:
    """A total above all its terms, or a subtotal above the first group's."""
    for entry in range(min(2, end - 3)):
        stated, below = table.values[entry], slice(entry + 1, end)
        sums = table.values[below].cumsum(axis=0)
        largest = np.maximum.accumulate(table.sizes[below])
        if entry == 0 and _may_be_sum(stated, sums[-1], largest[-1]):
            evidence = _weigh_sums(table, 0, below)
            if evidence.chance < _DOUBTFUL:
                return evidence.of([0], 0, evidence.is_certain)
        is_sum = is_near(stated, sums) & (table.sizes[entry] > largest)
        if is_subtotal_like(stated, sums, largest).any():
            count = 1 + np.where(is_sum, np.abs(sums / stated - 1), 1).sum(axis=1).argmin()
            evidence = _weigh_sums(table, entry, slice(entry + 1, entry + 1 + count))
            if evidence.is_exact and evidence.chance * count < _CERTAIN:
                return evidence.of([entry], entry, False)
    return None


def _subtotals(table: Excerpt, end: int) -> Totals | None:
    """Rows that each sum a group above them. A small group's may be missed, so none is certain."""
    found = list(_each_subtotal(table, end))
    if not found or found[0][0] >= end - _CLOSING_ROWS and len(found) == 1:
        return None
    return found[0][1].of([entry for entry, _ in found], found[0][0], False)


def _each_subtotal(table: Excerpt, end: int) -> Iterator[tuple[int, _Evidence]]:
    start, bound = 0, _CERTAIN
    for _ in range(_MOST_SUBTOTALS):
        for entry in table.running_totals(start)[:_CLOSING_ROWS]:
            evidence = _weigh_sums(table, entry, slice(start, entry))
            # Any row might have matched, and after one subtotal others are expected.
            if entry < end and evidence.is_exact and evidence.chance * (entry - start) < bound:
                yield entry, evidence
                start, bound = entry + 1, 1
                break
        else:
            return


def _may_be_sum(stated: np.ndarray, sums: np.ndarray, largest: np.ndarray) -> np.ndarray:
    """Along the last axis. Among mixed signs, one value or another is often near its sum."""
    is_common = 2 * is_near(stated, sums).sum(axis=-1) >= (stated != 0).sum(axis=-1).clip(min=1)
    return is_common | (is_near(stated, sums, 0.5) & (np.abs(stated) > largest)).any(axis=-1)


def _weigh_sums(table: Excerpt, entry: int, terms: slice) -> _Evidence:
    stated, is_stated = table.values[entry], table.counts[entry] > 0
    sums, counts = table.values[terms].sum(axis=0), table.counts[terms].sum(axis=0)
    size, largest = np.abs(stated), table.sizes[terms].max(axis=0)
    unit = np.maximum(_unit(table.values[terms][:50]), 1e-12 * size)
    own = _unit(stated[None])
    # The terms and the total may each be rounded, and the total may cover values that are missing.
    rounding = unit * np.minimum(counts / 2, 1.5 * np.sqrt(counts)) + 1e-7 * size
    rounding = np.minimum(rounding + own.clip(max=1) / 2, 0.05 * size)
    unseen = np.minimum((table.spans[terms].sum() - counts) * largest, 0.25 * size)
    allowed = [
        np.minimum(unit, np.maximum(own, 1e-12 * size)) / 2,
        rounding,
        rounding + 0.005 * size + unseen,
    ]
    # So may it cover rows that are not listed, as World does below the largest countries.
    exceeds = ~is_stated | (is_near(stated, sums, 0.5) & (1.05 * size > np.abs(sums)))
    label = _label_chance(table, slice(entry, entry + 1), terms)
    if label < 1 or (exceeds.all() and is_stated.sum() > 1):
        allowed.append(exceeds * size / 2)
    is_within = [np.abs(stated - sums) <= each for each in allowed]
    width = np.maximum(2 * np.select(is_within, allowed, np.inf), unit)
    chances = width / np.maximum(size, largest / 2) * np.minimum((largest / size) ** 2, 1)
    # In 1, 2, 3 and in any series that doubles, a value is the sum of those before it.
    neighbour = terms.start if terms.start > entry else terms.stop - 1
    further = np.clip(2 * neighbour - entry, 0, len(table.lines) - 1)
    bend = np.abs(stated - 2 * table.values[neighbour] + table.values[further])
    is_series = (np.abs(largest / size - 0.5) < 0.01) | (bend < 1e-6 * size)
    is_sum = (
        is_stated
        & (chances <= 0.5)
        & ~is_series
        & (size > 0)
        & (sums != 0)
        & ~is_near(largest, np.abs(sums), 1e-3)
    )
    if table.spans[entry] > 1 or not (count := int(is_sum.sum())):
        return _Evidence(1, [], False, False)
    # Columns that are multiples of one another agree for one reason, and count once.
    order = np.argsort((largest / size)[is_sum])
    steps = np.diff(np.log(largest / size)[is_sum][order], prepend=-np.inf)
    distinct = np.minimum.reduceat(chances[is_sum][order], np.flatnonzero(steps > 0.01))
    chance = distinct.prod() * math.comb(int(is_stated.sum()), count) * label
    is_unexplained = is_stated & np.isinf(width) & ~_are_means(table, entry, terms)[0]
    is_lone = count == 1 and is_unexplained.any() and label > _DOUBTFUL
    is_exact = (is_sum & (is_within[0] | is_within[1])).any()
    chance *= 10 if is_unexplained.any() else 1
    chance *= 100 if counts.max() < 3 and label == 1 else 1  # as in a table made up by hand
    return _Evidence(chance, np.flatnonzero(is_sum).tolist(), is_exact, is_lone)


def _weigh_means(table: Excerpt, entry: int, terms: slice) -> _Evidence:
    """Every number must agree, as many an ordinary value lies near its column's mean."""
    is_mean, unit = _are_means(table, entry, terms)
    if (is_mean != (table.counts[entry] > 0)).any():
        return _Evidence(1, [], False, False)
    is_single = (table.spans[terms] == 1)[:, None] & (table.counts[terms] > 0)
    deviations = np.abs(table.values[terms] - table.values[entry])
    spread = np.ma.median(np.ma.array(deviations, mask=~is_single), axis=0).filled(0)
    columns = np.flatnonzero(is_mean & (unit < spread) & (table.values[entry] != 0))
    label = _label_chance(table, slice(entry, entry + 1), terms)
    chance = 100 * (unit / spread)[columns].prod() * label if len(columns) > 1 else 1
    return _Evidence(chance, columns.tolist(), True, False)


def _are_means(table: Excerpt, entry: int, terms: slice) -> tuple[np.ndarray, np.ndarray]:
    """By column, whether the entry is the mean to its own last digit, and that digit's unit."""
    stated = table.values[entry]
    unit = np.minimum(_unit(stated[None]), _unit(table.values[terms][:50]).clip(min=1))
    unit = np.maximum(unit, 1e-12 * np.abs(stated))
    means = table.values[terms].sum(axis=0) / table.counts[terms].sum(axis=0)
    return (table.counts[entry] > 0) & (np.abs(stated - means) <= 0.51 * unit), unit


def _unit(values: np.ndarray) -> np.ndarray:
    """For each column, the greatest power of ten that divides all its values, or else 0."""
    multiples = values / _UNITS[:, None, None]
    divides = (np.abs(multiples - multiples.round()) <= 1e-13 * np.abs(multiples)).all(axis=1)
    return np.where(divides.any(axis=0), _UNITS[divides.argmax(axis=0)], 0)


def _label_chance(table: Excerpt, entries: slice, terms: slice) -> float:
    """How rarely ordinary rows would be labelled so unlike the terms, whatever the words."""
    chance = 1.0
    for position, column in enumerate(table.labels):
        usual = stripped(column[terms])
        known = set(usual)
        for label in set(stripped(column[entries])) - known:
            if not label:
                chance = min(chance, _DOUBTFUL / 2)
            elif is_value(label) or is_missing(label):
                continue
            elif position == 0 and all(map(is_value, usual[:50])):
                chance = min(chance, _CERTAIN / 10)
            elif 2 * len(known) <= len(usual) and (column == label).sum() == 1:
                chance = min(chance, 0.1)
    return chance
