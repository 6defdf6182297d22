"""Finding the rows that sum or average the others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from truefit.tables.totals.evidence import (
    DOUBTFUL,
    STRONG,
    Evidence,
    label_chance,
    weigh_statistics,
    weigh_sums,
)
from truefit.tables.totals.excerpt import Excerpt, is_near
from truefit.tables.totals.subtotals import find_subtotals

CLOSING_ROWS = 8  # among which totals, means and the like may stand


class Totals(NamedTuple):
    """Entries of an excerpt that are no observations, or that may be none."""

    entries: list[int]  # in order
    stated: int  # the one of them that shows it
    columns: list[int]  # where it does
    is_certain: bool
    is_lone: bool = False  # only one column shows it, and others look ordinary
    is_exact: bool = False
    are_last: bool = False
    labels: Sequence[tuple[int, str | None]] = ()  # that mark such rows, each with its column
    sums_all: bool = False  # one row, which all the others add up to
    are_partial: bool = False  # the sums show further subtotals, but not which rows they are

    @classmethod
    def of(
        cls, evidence: Evidence, entries: list[int], stated: int, is_certain: bool = False
    ) -> "Totals":
        return cls(
            entries, stated, evidence.columns, is_certain, evidence.is_lone, evidence.is_exact
        )


@np.errstate(all="ignore")
def find_totals(table: Excerpt) -> list[Totals]:
    """Subtotals, and totals at either end."""
    end = table.end
    last = _closing_rows(table, end)
    end = last.entries[0] if last and last.is_certain else end
    first = _opening_row(table, end)
    start = int(bool(first and first.is_certain))
    inner = _inner_rows(table, start, end)
    ends = [each for each in (first, last) if each]
    if not inner:
        return ends
    # Rows below a total are among its terms, unless it sums those above without them.
    if inner.sums_all and 0 < inner.stated < end - 1 and not (last and last.is_exact):
        return [inner, *(each for each in ends if each.is_certain)]
    if any(set(inner.entries) <= set(each.entries) for each in ends):
        return ends
    return [inner, *(each for each in ends if each.stated not in inner.entries)]


@np.errstate(all="ignore")
def may_open_with_totals(head: Excerpt) -> bool:
    """From the first rows alone, whether it is worth adding up all the others."""
    end, sizes = head.end, head.sizes
    if 2 * (2 * sizes.max(axis=0) > sizes.sum(axis=0)).sum() >= sizes.shape[1]:
        return True  # as one row outweighs all the others
    return _stands_out(head, slice(0, 1), slice(1, end)) or bool(
        _inner_rows(head, 0, end) or _opening_row(head, end)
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
    candidates = []
    for entry, stop in first + np.argwhere(np.tril(may_be_sum(stated, sums, largest)))[::-1]:
        candidates.append((weigh_sums(table, entry, slice(0, stop)), entry, stop))
    stops = np.tril(may_be_mean(stated, sums / counts, largest, is_blank)).sum(axis=0)
    is_most = may_be_most(table.sizes[first:end], largest)
    if (
        is_most.any()
        and (table.sizes == table.sizes[first:][is_most.argmax()]).sum(axis=0).max() < 4
    ):
        stops[: np.flatnonzero(is_most)[-1] + 1] = 1
    for stop in first + np.flatnonzero(stops)[::-1]:
        evidence, entries = weigh_statistics(table, stop, end)
        candidates += [(evidence, entry, stop) for entry in entries[:1]]
    for evidence, entry, stop in candidates:
        # Rows between the terms and their summary need an explanation, so they must earn it.
        evidence = evidence._replace(chance=evidence.chance * 10.0 ** (entry - stop))
        if evidence.chance < (best.chance if best else DOUBTFUL):
            best, cut, found = evidence, int(stop), int(entry)
    if best is None:
        return None
    explained = {found, *weigh_statistics(table, cut, end)[1]}
    are_explained = all(
        entry in explained
        or not table.counts[entry].any()
        or weigh_sums(table, entry, slice(0, cut)).chance < DOUBTFUL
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
    """A total above all its terms."""
    below = slice(1, end)
    if end < 4 or not may_be_sum(
        table.values[0], table.values[below].sum(axis=0), table.sizes[below].max(axis=0)
    ):
        return None
    evidence = weigh_sums(table, 0, below)
    return Totals.of(evidence, [0], 0, evidence.is_certain) if evidence.chance < DOUBTFUL else None


def _inner_rows(table: Excerpt, start: int, end: int) -> Totals | None:
    """Only a total of all the rest is certain. Rows that sum groups may be wanted as a level."""
    is_whole = end - start == len(table.lines)
    found = find_subtotals(table if is_whole else table.take(np.arange(start, end)))
    if not found:
        return None
    entries = sorted(start + int(entry) for each in found for entry in each.entries)
    evidence, are_partial = found[0].evidence, found[-1].levels > 1
    sums_all = len(entries) == 1 and found[0].is_grand
    is_certain = sums_all and evidence.is_certain
    return Totals.of(evidence, entries, entries[0], is_certain)._replace(
        labels=[each.label for each in found if each.label],
        sums_all=sums_all,
        are_partial=are_partial,
    )


def may_be_sum(stated: np.ndarray, sums: np.ndarray, largest: np.ndarray) -> np.ndarray:
    """Along the last axis. Among mixed signs, one value or another is often near its sum."""
    is_common = 2 * is_near(stated, sums).sum(axis=-1) >= (stated != 0).sum(axis=-1).clip(min=1)
    return is_common | (is_near(stated, sums, 0.5) & (np.abs(stated) > largest)).any(axis=-1)


def may_be_most(closing: np.ndarray, most_above: np.ndarray) -> np.ndarray:
    """By closing row, whether it repeats the greatest values above it."""
    above = np.concatenate([most_above[..., None, :], closing[..., :-1, :]], axis=-2)
    return (closing == np.maximum.accumulate(above, axis=-2)).all(axis=-1)


def may_be_mean(
    stated: np.ndarray, means: np.ndarray, largest: np.ndarray, is_blank: np.ndarray
) -> np.ndarray:
    """Along the last axis. It must be so to its own last digit."""
    allowed = np.where(stated % 1 != 0, 0.051, np.where(stated % 10 != 0, 0.51, np.inf))
    allowed = np.minimum(allowed + 1e-12 * largest, 0.02 * largest)
    return (is_blank | (np.abs(stated - means) < allowed)).all(axis=-1)
