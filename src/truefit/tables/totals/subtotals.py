"""Finding totals anywhere in a table: sets of rows that each sum a group of the others."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from truefit.tables.columns.cells import count_values, is_value, strip
from truefit.tables.totals.evidence import (
    DOUBTFUL,
    STRONG,
    Evidence,
    rounding,
    unit_of,
    weigh_groups,
)
from truefit.tables.totals.excerpt import VERY_NEAR, Excerpt, is_subtotal_like, levels_of

BLOCK_ROWS = 8  # at either end, that may sum the rest between them
_MOST_ROUNDS = 20


class Subtotals(NamedTuple):
    entries: np.ndarray
    evidence: Evidence
    levels: int  # how many times the other rows hold them: more than once if some are totals too
    is_grand: bool  # they sum all the other rows, once
    label: tuple[int, str | None] | None  # in which column of labels they alone have which word


class _Grouping(NamedTuple):
    is_total: np.ndarray  # by entry
    groups: np.ndarray  # by entry, in which the totals should be the sum of the rest; -1 for none
    choices: float  # how many such might have been tried
    levels: int = 1


def find_subtotals(table: Excerpt) -> list[Subtotals]:
    """One set after another, each sought among the rows that the earlier ones leave."""
    found, rest = list[Subtotals](), np.arange(len(table.lines))
    while len(found) < _MOST_ROUNDS and len(rest) > 2:
        part = table.take(rest) if found else table
        is_expected = bool(found) and found[-1].levels > 1
        folded = int((part.spans > 1).argmax())
        each = _search(part, is_expected)
        if not each and folded > 2:  # the labels of folded rows are lost
            each = _search(part.take(np.arange(folded)), is_expected)
            each = each._replace(is_grand=False) if each else None
        if not each:
            break
        found.append(each._replace(entries=rest[each.entries]))
        rest = np.delete(rest, each.entries)
    return found if math.prod(each.evidence.chance for each in found) < STRONG else []


def _search(table: Excerpt, is_expected: bool) -> Subtotals | None:
    runs = (_runs(table, *way) for way in ((0, False), (0, True), (1, True)))
    for is_total, groups, choices, levels in chain(
        _by_size(table), _by_label(table), filter(None, runs), _blocks(table, is_expected)
    ):
        evidence = weigh_groups(table, is_total, groups, levels)
        if evidence.chance * choices < (DOUBTFUL if is_expected or levels > 1 else STRONG):
            evidence = evidence._replace(chance=evidence.chance * choices)
            if label := _own_label(table, is_total, ~is_total & (groups >= 0)):
                is_total = is_total | _with_label(table, *label)  # though its group has gaps
            is_grand = levels == 1 and not groups.any()
            return Subtotals(np.flatnonzero(is_total), evidence, levels, is_grand, label)
    return None


def _as_one_group(table: Excerpt, entries: np.ndarray, choices: float, levels: int) -> _Grouping:
    is_total = np.zeros(len(table.lines), bool)
    is_total[entries] = True
    return _Grouping(is_total, np.zeros(len(is_total), int), choices, levels)


def _by_size(table: Excerpt) -> Iterator[_Grouping]:
    """A column's largest value, which is a half of its sum, or a third if there are subtotals."""
    largest = table.sizes.argmax(axis=0)
    levels = levels_of(table.values[largest].diagonal(), table.values.sum(axis=0))
    for entry, count in dict(zip(largest[levels > 0], levels[levels > 0], strict=True)).items():
        if table.spans[entry] == 1:  # Only one row is the largest, so less evidence will do.
            yield _as_one_group(table, entry, count / 10, int(count))


def _by_label(table: Excerpt) -> Iterator[_Grouping]:
    """The rows labelled as a largest one is, in all, or within each label of another column."""
    largest = set(table.sizes.argmax(axis=0).tolist())
    for position, column in enumerate(table.labels):
        labels = {column.item(entry) or "" for entry in largest}
        if count_values(labels)[0] == len(labels):
            continue
        for label in sorted(labels):
            if is_value(strip(label)):
                continue
            is_total = _with_label(table, position, label)
            if (count := is_total.sum()) < 2:
                continue
            sums = is_total @ table.values, table.values.sum(axis=0)
            # Roughly, as a group may be cut short. Among mixed signs that would be no test.
            levels = levels_of(*sums, table.values.min(axis=0) >= 0, count / table.spans.sum())
            for each in np.unique(levels[levels > 0]).tolist():
                whole = _as_one_group(table, is_total, each, each)
                for other in table.labels[:position] + table.labels[position + 1 :]:
                    yield whole._replace(groups=other.rank("dense").fill_null(0).to_numpy())
                yield whole


def _blocks(table: Excerpt, is_expected: bool) -> Iterator[_Grouping]:
    """The first few rows or the last. If subtotals are known to be there, the largest too."""
    count, entries = len(table.lines), np.arange(len(table.lines))
    orders, sums = [entries, entries[::-1]], table.values.sum(axis=0)
    if is_expected:
        orders += list(np.argsort(-table.sizes, axis=0).T)
    for order in orders:
        block = order[: count // 3 if is_expected else min(count // 3, BLOCK_ROWS)]
        is_half = levels_of(table.values[block].cumsum(axis=0), sums) == 1
        for size in (np.nonzero(is_half[1:])[0] + 2).tolist():
            if (table.spans[block[:size]] == 1).all():
                yield _as_one_group(table, block[:size], 1 if is_expected else 10 * size, 1)


def _runs(table: Excerpt, start: int, leads: bool) -> _Grouping | None:
    """Runs of rows, one after another, that each have their sum next to them."""
    is_total, groups = np.zeros(len(table.lines), bool), np.full(len(table.lines), -1)
    columns, choices = None, 1.0
    while start < len(groups) - 1 and (run := _next_run(table, start, leads, columns)):
        stop, columns = run
        is_total[start if leads else stop - 1], groups[start:stop] = True, start
        # Any row of the run might have been the sum, unless it is as long as the one before.
        if not start or (groups == groups[start - 1]).sum() != stop - start:
            choices = min(choices * (stop - start - 1), 1e100)
        start = stop
    if columns is None:
        return None
    # Most runs are chance ones, whose sums have too few digits to be worth weighing.
    digits = np.log10(table.sizes[is_total] / unit_of(table.values[:50]) + 1)[:, columns].sum()
    return None if digits < np.log10(100 * choices) else _Grouping(is_total, groups, choices)


def _next_run(
    table: Excerpt, start: int, leads: bool, columns: np.ndarray | None
) -> tuple[int, np.ndarray] | None:
    """Where it stops, and the columns that add up. Those of the first run hold for the others."""
    own, terms = slice(start + 1, None), slice(start, -1)
    if leads:
        own, terms = slice(start, start + 1), own
    sums = table.values[terms].cumsum(axis=0)
    if not (is_near := np.abs(table.values[own] - sums) < VERY_NEAR * table.sizes[own]).any():
        return None
    lasts = np.flatnonzero(is_near.any(axis=1))
    entries = start + (lasts + 1) * (not leads)
    stated, is_like = table.values[entries], table.spans[entries] == 1
    if columns is None:
        largest = np.maximum.accumulate(table.sizes[terms][: lasts[-1] + 1])[lasts]
        is_like &= is_subtotal_like(stated, sums[lasts], largest)
    if not is_like.any():
        return None
    counts = table.spans[terms].cumsum()[lasts, None]
    allowed = rounding(unit_of(table.values[:50]), counts, np.abs(stated))
    agrees = (np.abs(stated - sums[lasts]) <= allowed) & is_like[:, None]
    agrees &= stated != 0 if columns is None else columns
    best = agrees.sum(axis=1).argmax()
    columns = agrees[best] if columns is None else columns
    return (
        (start + int(lasts[best]) + 2, columns) if 2 * agrees[best].sum() > columns.sum() else None
    )


def _own_label(
    table: Excerpt, is_total: np.ndarray, is_term: np.ndarray
) -> tuple[int, str | None] | None:
    for position, column in enumerate(table.labels):
        label = column[int(is_total.argmax())]
        has_it = _with_label(table, position, label)
        if has_it[is_total].all() and not (has_it[is_term].any() or is_value(strip(label or ""))):
            return position, label
    return None


def _with_label(table: Excerpt, position: int, label: str | None) -> np.ndarray:
    return has_label(table.labels[position], label) & (table.spans == 1)


def has_label(cells: pl.Series, label: str | None) -> np.ndarray:
    # Polars takes longer to start a comparison than Python takes over a small table.
    label = label or None
    return np.frombuffer(bytes([(cell or None) == label for cell in cells.to_list()]), bool)
