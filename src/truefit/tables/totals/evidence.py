"""How surely one row sums or averages some others, whatever the language of its label.

The measure is the chance that an ordinary row would come as close. That is small where the numbers
have many digits, the sum far exceeds its terms, and several columns agree.
"""

import math
from typing import NamedTuple

import numpy as np

from truefit.tables.columns.cells import is_value, strip, stripped
from truefit.tables.columns.marks import is_missing
from truefit.tables.totals.excerpt import Excerpt, is_near

CERTAIN, STRONG, DOUBTFUL = 1e-6, 1e-5, 1e-3
_UNITS = 10.0 ** np.arange(6, -13, -1)


class Evidence(NamedTuple):
    chance: float
    columns: list[int]
    is_exact: bool  # to within rounding, in some column
    is_lone: bool

    @property
    def is_certain(self) -> bool:
        return self.chance < CERTAIN and self.is_exact and not self.is_lone


def weigh_sums(table: Excerpt, entry: int, terms: slice) -> Evidence:
    label = label_chance(table, slice(entry, entry + 1), terms)
    width, is_exact = _agreement(table, entry, terms, is_labelled=label < 1)
    size, largest = table.sizes[entry], table.sizes[terms].max(axis=0)
    share = largest / size
    chances = width / np.maximum(size, largest / 2) * np.minimum(share**2, 1)
    is_sum = (size > 0) & (chances <= 0.5) & ~_is_trivial(table, entry, terms)
    if table.spans[entry] > 1 or not (count := int(is_sum.sum())):
        return Evidence(1, [], False, False)
    is_stated = table.counts[entry] > 0
    chance = _joint_chance(chances[is_sum], (width / size)[is_sum], share[is_sum], True)
    chance *= math.comb(int(is_stated.sum()), count) * label
    if has_others := (is_stated & np.isinf(width) & ~_are_means(table, entry, terms)).any():
        chance *= 10
    if table.counts[terms].sum(axis=0).max() < 3 and label == 1:  # as in a table made up by hand
        chance *= 100
    is_lone = count == 1 and has_others and label > DOUBTFUL
    return Evidence(chance, np.flatnonzero(is_sum).tolist(), is_exact[is_sum].any(), is_lone)


def weigh_groups(table: Excerpt, is_total: np.ndarray, groups: np.ndarray, levels: int) -> Evidence:
    """That in each group the other rows add up to the totals, `levels` times over."""
    is_known = np.isin(groups, groups[is_total]) & np.isin(groups, groups[~is_total])
    if not is_known.any():
        return Evidence(1, [], False, False)
    places = is_total[is_known] * 1, np.unique(groups[is_known], return_inverse=True)[1]

    def by_group(function: np.ufunc, each: np.ndarray) -> np.ndarray:
        result = np.zeros((2, places[1].max() + 1, each.shape[1]))
        function.at(result, places, each[is_known])
        return result

    (sums, stated), counts = by_group(np.add, table.values), by_group(np.add, table.counts)
    largest, own_largest = by_group(np.maximum, table.sizes)
    size, error, unit = np.abs(stated), np.abs(stated - sums / levels), unit_of(table.values[:50])
    allowed, unit = rounding(unit, counts.sum(axis=0), size), np.maximum(unit, 1e-12 * size)
    width = np.where(error < unit / 4, unit, np.maximum(2 * allowed, unit))
    is_stated, agrees = counts[1] > 0, error <= allowed
    is_sum = agrees & (4 * (agrees & is_stated).sum(axis=0) >= 3 * is_stated.sum(axis=0))
    # Data often have such sums: of one term, in 1, 2, 3, of shares of 100, in a doubling series.
    is_sum &= (size > 0) & (largest > 0) & (np.abs(largest - size) > width)
    is_step = is_near(largest, own_largest * 2 * levels / (2 * levels + 1), 0.02)
    is_sum &= ~is_step | (counts[0] != 2 * levels * counts[1])
    slip = np.minimum(allowed, 3 * error + 3 * unit * (unit < 1))
    second_digit = 10 ** np.floor(np.log10(size) - 1)
    is_sum &= (np.abs(size - second_digit * (size / second_digit).round()) > slip) | (counts[1] < 2)
    if len(size) == 1:
        is_sum &= ~is_near(own_largest, 2 * largest, 0.02) | (levels > 1)
    if (counts[1] <= 1).all() and levels == 1:
        steps = np.diff(table.sizes[is_known], axis=0)
        is_sum &= (steps > 0).any(axis=0) & (steps < 0).any(axis=0)
    if not is_sum.any():
        return Evidence(1, [], False, False)
    share, rarity = largest / size, np.minimum(largest / own_largest / levels, 1) ** 2
    width = np.maximum(width, _step_of(table.values[:50]))
    chances = width / np.maximum(size, largest / 2) * rarity
    chance = _joint_chance(chances[is_sum], (width / size)[is_sum], share[is_sum], len(size) == 1)
    varies = (table.values != table.values[0]).any(axis=0)
    columns = np.flatnonzero(is_sum.any(axis=0))
    count = int(((is_stated & varies) | is_sum).any(axis=0).sum())
    chance *= math.comb(count, len(columns)) * (10 if len(columns) < count else 1)
    return Evidence(chance, columns.tolist(), True, bool(is_sum.sum() == 1 < count))


def _joint_chance(
    chances: np.ndarray, widths: np.ndarray, shares: np.ndarray, is_one_row: bool
) -> float:
    """That several sums agree, from each one's chance, relative width and largest term's share.

    Sums whose terms are in proportion agree for one reason, so each but a typical one counts only
    as far as its terms depart from that proportion.
    """
    logs, firsts = np.unique(np.log(shares).round(9), return_index=True)
    typical = len(logs) // 2
    given = (widths[firsts] / np.abs(logs - logs[typical])).clip(max=1)
    if is_one_row:  # whose columns are unrelated if they are far from proportional
        is_unrelated = np.insert(np.diff(logs) > 0.01, typical, False)
        given = np.where(is_unrelated, np.minimum(chances[firsts], given), given)
    return float(chances[firsts[typical]] * given.prod())


def rounding(unit: np.ndarray, counts: np.ndarray, size: np.ndarray) -> np.ndarray:
    """How far a total may lie from the sum of so many terms, all rounded to a unit."""
    allowed = unit * np.minimum(counts / 2 + 0.5, 1.5 * np.sqrt(counts))
    return np.minimum(allowed + 1e-9 * size, 0.01 * size)


def _agreement(
    table: Excerpt, entry: int, terms: slice, is_labelled: bool
) -> tuple[np.ndarray, np.ndarray]:
    """By column, the width of the least allowance that makes the entry the sum, or infinity.

    Also whether that allowance is only for rounding.
    """
    stated, size, is_stated = table.values[entry], table.sizes[entry], table.counts[entry] > 0
    sums, counts = table.values[terms].sum(axis=0), table.counts[terms].sum(axis=0)
    unit, own = np.maximum([unit_of(table.values[terms][:50]), unit_of(stated[None])], 1e-12 * size)
    slack = unit * np.minimum(counts / 2, 1.5 * np.sqrt(counts)) + own.clip(max=1) / 2
    slack = np.minimum(slack + 1e-7 * size, 0.05 * size)
    # A total may cover values that are withheld, or rows that are not listed, as World does.
    withheld = (table.spans[terms].sum() - counts) * table.sizes[terms].max(axis=0)
    loose = slack + 0.005 * size + np.minimum(withheld, size / 4)
    allowances = [np.minimum(unit, own) / 2, slack, loose]
    exceeds = ~is_stated | (is_near(stated, sums, 0.5) & (1.05 * size > np.abs(sums)))
    # Without a name, a row that is merely very large is an outlier.
    if is_labelled or (exceeds.all() and is_stated.sum() > 1 and _has_name(table, entry)):
        allowances.append(exceeds * size / 2)
    is_within = [np.abs(stated - sums) <= each for each in allowances]
    width = np.maximum(2 * np.select(is_within, allowances, np.inf), unit)
    if not is_labelled:  # so it may be one more sale at the same price
        width = np.maximum(width, _step_of(np.vstack([table.values[terms][:50], stated])))
    return width, is_within[0] | is_within[1]


def _has_name(table: Excerpt, entry: int) -> bool:
    labels = (strip(column[int(entry)] or "") for column in table.labels)
    return not all(is_value(label) or is_missing(label) for label in labels)


def _is_trivial(table: Excerpt, entry: int, terms: slice) -> np.ndarray:
    """By column, whether data often have such a sum: 0, 5, 5, or 1, 2, 3, or a doubling series."""
    neighbour = terms.start if terms.start > entry else terms.stop - 1
    further = np.clip(2 * neighbour - entry, 0, len(table.lines) - 1)
    bend = np.abs(table.values[entry] - 2 * table.values[neighbour] + table.values[further])
    size, largest = table.sizes[entry], table.sizes[terms].max(axis=0)
    total = np.abs(table.values[terms].sum(axis=0))
    is_one_term = (total == 0) | is_near(largest, total, 1e-3)
    return is_one_term | (bend < 0.01 * size) | is_near(size, 2 * largest, 0.02)


def weigh_statistics(table: Excerpt, stop: int, end: int) -> tuple[Evidence, list[int]]:
    """That rows from `stop` on are means, extremes and the like of those above, and which are.

    Every number of a row must agree, as many an ordinary value lies near its column's mean.
    """
    terms = slice(0, stop)
    values = np.where(table.counts[terms] > 0, table.values[terms], np.nan)
    singles, count = values[table.spans[terms] == 1], table.counts[terms].sum(axis=0)
    mean = table.values[terms].sum(axis=0) / count
    variance = np.nansum((values - mean) ** 2, axis=0) / (count - 1)
    ordered, known = np.sort(singles, axis=0), np.isfinite(singles).sum(axis=0)
    least, low, high, most = np.take_along_axis(
        ordered, np.array([0 * known, (known - 1) // 2, known // 2, known - 1]), axis=0
    )
    spread = np.sort(np.abs(singles - mean), axis=0)[known // 2, np.arange(len(mean))]
    variances = variance, variance * (count - 1) / count, variance / count
    unused = [mean, *np.sqrt(variances), variance, count, (low + high) / 2, least, most]
    terms_unit = unit_of(table.values[terms][:50])  # which the last three of those keep
    terms_step = _step_of(table.values[terms][:50])
    is_derived = _are_derived(table.values[:end][table.spans[:end] == 1])
    chance, entries, columns = 1.0, [], set()
    for entry in range(stop, end):
        stated, is_stated = table.values[entry], table.counts[entry] > 0
        unit = _last_digit(table, entry, terms)
        for index, statistic in enumerate(unused):
            allowed = 0.51 * (unit if index < len(unused) - 3 else np.minimum(unit, terms_unit))
            if is_stated.any() and (np.abs(stated - statistic) <= allowed)[is_stated].all():
                step = np.maximum(unit, _step_of(np.vstack([table.values[terms][:50], stated])))
                is_usual = ((terms_step < 5 * step) & (unit >= terms_unit.clip(max=1))).all()
                step = step if is_usual else unit  # as no observation has such digits
                tells = is_stated & (step < spread) & (stated != 0) & ~(is_derived & is_usual)
                # A value that some row has already may be a repeat of that row.
                repeats = singles[:, tells] == stated[tells]
                chances = np.maximum((step / spread)[tells], repeats.mean(axis=0))
                chance *= max(chances.prod(), repeats.all(axis=1).mean())
                entries.append(entry)
                columns.update(np.flatnonzero(tells).tolist())
                unused[index] = np.full_like(mean, np.nan)
                break
    if len(entries) * len(columns) < 2:  # as where a mean stands in for a missing value
        return Evidence(1, [], False, False), entries
    label = label_chance(table, slice(entries[0], entries[0] + 1), terms)
    chance *= 20 * min(label, DOUBTFUL if _is_set_apart(table, stop) else 1)
    chance *= 1 if np.isnan(unused[0]).all() else 3  # as others are rarer than the mean
    return Evidence(chance, sorted(columns), True, False), entries


def _are_derived(values: np.ndarray) -> np.ndarray:
    """By column, whether it is linear in one with fewer steps, as a cost is in a quantity.

    Its statistics then agree whenever that column's do, and so show nothing more.
    """
    centred = values - values.mean(axis=0)
    lengths = np.linalg.norm(centred, axis=0)
    is_linear = np.abs(centred.T @ centred) > (1 - 1e-6) * np.outer(lengths, lengths)
    ranks = np.argsort(np.argsort(lengths / _step_of(values[:50]), kind="stable"))
    return (is_linear & (ranks < ranks[:, None])).any(axis=1)


def _is_set_apart(table: Excerpt, entry: int) -> bool:
    """Whether the first line with no numbers is just above the entry."""
    filled = np.flatnonzero(table.counts[: entry + 1].any(axis=1))
    gaps = np.diff(table.lines[filled]) > table.spans[filled[:-1]]
    return bool(gaps[-1:].any() and not gaps[:-1].any())


def _are_means(table: Excerpt, entry: int, terms: slice) -> np.ndarray:
    means = table.values[terms].sum(axis=0) / table.counts[terms].sum(axis=0)
    return np.abs(table.values[entry] - means) <= 0.51 * _last_digit(table, entry, terms)


def _last_digit(table: Excerpt, entry: int, terms: slice) -> np.ndarray:
    """By column, the unit to which the entry seems rounded."""
    stated = table.values[entry]
    unit = np.minimum(unit_of(stated[None]), unit_of(table.values[terms][:50]).clip(min=1))
    return np.maximum(unit, 1e-12 * np.abs(stated))


def unit_of(values: np.ndarray) -> np.ndarray:
    """For each column, the greatest power of ten that divides all its values, or else 0."""
    multiples = values / _UNITS[:, None, None]
    divides = (np.abs(multiples - multiples.round()) <= 1e-13 * np.abs(multiples)).all(axis=1)
    return np.where(divides.any(axis=0), _UNITS[divides.argmax(axis=0)], 0)


def _step_of(values: np.ndarray) -> np.ndarray:
    """For each column, the greatest common divisor, such as 4.99 for sales at that price, or 0."""
    multiples = np.abs(values / (unit := unit_of(values))).round()
    multiples = np.where((multiples < 1e12).all(axis=0), multiples, 0)
    return unit * np.gcd.reduce(multiples.astype(np.int64))


def label_chance(table: Excerpt, entries: slice, terms: slice) -> float:
    """How rarely ordinary rows would be labelled so unlike the terms, whatever the words."""
    chance = 1.0
    for position, column in enumerate(table.labels):
        own = stripped(column[entries])
        if not (words := {x for x in own if not (x and (is_value(x) or is_missing(x)))}):
            continue
        first = stripped(column[terms].head(50))
        for label in words.difference(first):
            written = column[entries][own.index(label)]
            if column.eq_missing(written).sum() > own.count(label):  # so it is a level
                continue
            if not label:
                chance = min(chance, DOUBTFUL / 2)
            elif position == 0 and all(map(is_value, first)):
                # Among numbers, 3+ is one more of them.
                chance = min(chance, 0.1 if label[0].isdigit() else CERTAIN / 10)
            elif own.count(label) == 1 and 2 * column[terms].n_unique() <= len(column[terms]):
                chance = min(chance, 0.1)
    return chance
