"""Finding the rows that sum or average the others."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from truefit.tables.totals.evidence import (
    DOUBTFUL,
    STRONG,
    Evidence,
    label_chance,
    weigh_means,
    weigh_sums,
)
from truefit.tables.totals.excerpt import Excerpt, is_near, is_subtotal_like

CLOSING_ROWS = 8  # among which totals, means and the like may stand
_MOST_SUBTOTALS = 100


class Totals(NamedTuple):
    """Entries of an excerpt that are no observations, or that may be none."""

    entries: list[int]  # in order
    stated: int  # the one of them that shows it
    columns: list[int]  # where it does
    is_certain: bool
    is_lone: bool = False  # only one column shows it, and others look ordinary
    are_last: bool = False

    @classmethod
    def of(
        cls, evidence: Evidence, entries: list[int], stated: int, is_certain: bool = False
    ) -> "Totals":
        return cls(entries, stated, evidence.columns, is_certain, evidence.is_lone)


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
    start = max(ends.end - CLOSING_ROWS, 0)
    return _stands_out(ends, slice(start, ends.end), slice(0, start))


def _stands_out(table: Excerpt, entries: slice, others: slice) -> bool:
    is_large = table.sizes[entries] > 1.25 * table.sizes[others].max(axis=0, initial=0)
    if (4 * is_large.sum(axis=1) > table.counts[entries].sum(axis=1)).any():
        return True
    return label_chance(table, entries, others) < 1


def _closing_rows(table: Excerpt, end: int) -> Totals | None:
    """Totals and means at the end, with any remarks below them."""
    first = max(end - CLOSING_ROWS, 2)
    if first >= end:
        return None
    stated = table.values[first:end, None]
    sums, counts = (
        each[: end - 1].cumsum(axis=0)[first - 1 :] for each in (table.values, table.counts)
    )
    largest, is_blank = table.sizes[:first].max(axis=0), table.counts[first:end, None] == 0
    best, cut, found = None, end, end
    for weigh, is_candidate in (
        (weigh_sums, may_be_sum(stated, sums, largest)),
        (weigh_means, may_be_mean(stated, sums / counts, largest, is_blank)),
    ):
        for entry, stop in (first + np.argwhere(np.tril(is_candidate))[::-1]).tolist():
            evidence = weigh(table, entry, slice(0, stop))
            # Rows between the terms and their summary need an explanation, so they must earn it.
            evidence = evidence._replace(chance=evidence.chance * 10.0 ** (entry - stop))
            if evidence.chance < (best.chance if best else DOUBTFUL):
                best, cut, found = evidence, stop, entry
    if best is None:
        return None
    terms = slice(0, cut)
    are_explained = all(
        entry == found
        or weigh_means(table, entry, terms).is_exact
        or weigh_sums(table, entry, terms).chance < DOUBTFUL
        for entry in range(cut, end)
    )
    if not are_explained and best.chance >= STRONG:
        return None
    while cut > 2 and not (
        table.counts[cut - 1].any() or any(each[cut - 1] for each in table.labels)
    ):
        cut -= 1
    entries = list(range(cut, len(table.lines)))
    return Totals.of(best, entries, found, best.is_certain and are_explained)._replace(
        are_last=True
    )


def _opening_row(table: Excerpt, end: int) -> Totals | None:
    """A total above all its terms, or a subtotal above the first group's."""
    for entry in range(min(2, end - 3)):
        stated, below = table.values[entry], slice(entry + 1, end)
        sums = table.values[below].cumsum(axis=0)
        largest = np.maximum.accumulate(table.sizes[below])
        if entry == 0 and may_be_sum(stated, sums[-1], largest[-1]):
            evidence = weigh_sums(table, 0, below)
            if evidence.chance < DOUBTFUL:
                return Totals.of(evidence, [0], 0, evidence.is_certain)
        if is_subtotal_like(stated, sums, largest).any():
            is_sum = is_near(stated, sums) & (table.sizes[entry] > largest)
            count = 1 + np.where(is_sum, np.abs(sums / stated - 1), 1).sum(axis=1).argmin()
            evidence = weigh_sums(table, entry, slice(entry + 1, entry + 1 + count))
            if evidence.is_exact and evidence.chance * count < STRONG:
                return Totals.of(evidence, [entry], entry)
    return None


def _subtotals(table: Excerpt, end: int) -> Totals | None:
    """Rows that each sum a group above them. A small group's may be missed, so none is certain."""
    found = list(_each_subtotal(table, end))
    if not found or found[0][0] >= end - CLOSING_ROWS and len(found) == 1:
        return None
    return Totals.of(found[0][1], [entry for entry, _ in found], found[0][0])


def _each_subtotal(table: Excerpt, end: int) -> Iterator[tuple[int, Evidence]]:
    start, bound = 0, STRONG
    for _ in range(_MOST_SUBTOTALS):
        for entry in table.running_totals(start)[:CLOSING_ROWS]:
            evidence = weigh_sums(table, entry, slice(start, entry))
            # Any row might have matched, and after one subtotal others are expected.
            if entry < end and evidence.is_exact and evidence.chance * (entry - start) < bound:
                yield entry, evidence
                start, bound = entry + 1, 1
                break
        else:
            return


def may_be_sum(stated: np.ndarray, sums: np.ndarray, largest: np.ndarray) -> np.ndarray:
    """Along the last axis. Among mixed signs, one value or another is often near its sum."""
    is_common = 2 * is_near(stated, sums).sum(axis=-1) >= (stated != 0).sum(axis=-1).clip(min=1)
    return is_common | (is_near(stated, sums, 0.5) & (np.abs(stated) > largest)).any(axis=-1)


def may_be_mean(
    stated: np.ndarray, means: np.ndarray, largest: np.ndarray, is_blank: np.ndarray
) -> np.ndarray:
    """Along the last axis."""
    return (is_blank | (np.abs(stated - means) < 0.02 * largest)).all(axis=-1)
