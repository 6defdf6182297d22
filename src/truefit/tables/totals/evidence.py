"""How surely one row sums or averages some others, whatever the language of its label.

The measure is the chance that an ordinary row would come as close. That is small where the numbers
have many digits, the sum far exceeds its terms, and several columns agree.
"""

import math
from typing import NamedTuple

import numpy as np

from truefit.tables.columns.cells import is_value, stripped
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
    # Columns that are multiples of one another agree for one reason, and count once.
    order = np.argsort(share[is_sum])
    starts = np.flatnonzero(np.diff(np.log(share[is_sum][order]), prepend=-np.inf) > 0.01)
    is_stated = table.counts[entry] > 0
    chance = np.minimum.reduceat(chances[is_sum][order], starts).prod()
    chance *= math.comb(int(is_stated.sum()), count) * label
    if has_others := (is_stated & np.isinf(width) & ~_are_means(table, entry, terms)[0]).any():
        chance *= 10
    if table.counts[terms].sum(axis=0).max() < 3 and label == 1:  # as in a table made up by hand
        chance *= 100
    is_lone = count == 1 and has_others and label > DOUBTFUL
    return Evidence(chance, np.flatnonzero(is_sum).tolist(), is_exact[is_sum].any(), is_lone)


def _agreement(
    table: Excerpt, entry: int, terms: slice, is_labelled: bool
) -> tuple[np.ndarray, np.ndarray]:
    """By column, the width of the least allowance that makes the entry the sum, or infinity.

    Also whether that allowance is only for rounding.
    """
    stated, size, is_stated = table.values[entry], table.sizes[entry], table.counts[entry] > 0
    sums, counts = table.values[terms].sum(axis=0), table.counts[terms].sum(axis=0)
    unit, own = np.maximum([_unit(table.values[terms][:50]), _unit(stated[None])], 1e-12 * size)
    rounding = unit * np.minimum(counts / 2, 1.5 * np.sqrt(counts)) + own.clip(max=1) / 2
    rounding = np.minimum(rounding + 1e-7 * size, 0.05 * size)
    # A total may cover values that are withheld, or rows that are not listed, as World does.
    withheld = (table.spans[terms].sum() - counts) * table.sizes[terms].max(axis=0)
    loose = rounding + 0.005 * size + np.minimum(withheld, size / 4)
    allowances = [np.minimum(unit, own) / 2, rounding, loose]
    exceeds = ~is_stated | (is_near(stated, sums, 0.5) & (1.05 * size > np.abs(sums)))
    if is_labelled or (exceeds.all() and is_stated.sum() > 1):
        allowances.append(exceeds * size / 2)
    is_within = [np.abs(stated - sums) <= each for each in allowances]
    width = np.maximum(2 * np.select(is_within, allowances, np.inf), unit)
    return width, is_within[0] | is_within[1]


def _is_trivial(table: Excerpt, entry: int, terms: slice) -> np.ndarray:
    """By column, whether data often have such a sum: 0, 5, 5, or 1, 2, 3, or a doubling series."""
    neighbour = terms.start if terms.start > entry else terms.stop - 1
    further = np.clip(2 * neighbour - entry, 0, len(table.lines) - 1)
    bend = np.abs(table.values[entry] - 2 * table.values[neighbour] + table.values[further])
    size, largest = table.sizes[entry], table.sizes[terms].max(axis=0)
    total = np.abs(table.values[terms].sum(axis=0))
    is_one_term = (total == 0) | is_near(largest, total, 1e-3)
    return is_one_term | (bend < 1e-6 * size) | is_near(size, 2 * largest, 0.02)


def weigh_means(table: Excerpt, entry: int, terms: slice) -> Evidence:
    """Every number must agree, as many an ordinary value lies near its column's mean."""
    is_mean, unit = _are_means(table, entry, terms)
    if (is_mean != (table.counts[entry] > 0)).any():
        return Evidence(1, [], False, False)
    is_single = (table.spans[terms] == 1)[:, None] & (table.counts[terms] > 0)
    deviations = np.abs(table.values[terms] - table.values[entry])
    spread = np.ma.median(np.ma.array(deviations, mask=~is_single), axis=0).filled(0)
    columns = np.flatnonzero(is_mean & (unit < spread) & (table.values[entry] != 0))
    label = label_chance(table, slice(entry, entry + 1), terms)
    chance = 100 * (unit / spread)[columns].prod() * label if len(columns) > 1 else 1
    return Evidence(chance, columns.tolist(), True, False)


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


def label_chance(table: Excerpt, entries: slice, terms: slice) -> float:
    """How rarely ordinary rows would be labelled so unlike the terms, whatever the words."""
    chance = 1.0
    for position, column in enumerate(table.labels):
        usual = stripped(column[terms])
        known = set(usual)
        for label in set(stripped(column[entries])) - known:
            if not label:
                chance = min(chance, DOUBTFUL / 2)
            elif is_value(label) or is_missing(label):
                continue
            elif position == 0 and all(map(is_value, usual[:50])):
                chance = min(chance, CERTAIN / 10)
            elif 2 * len(known) <= len(usual) and (column == label).sum() == 1:
                chance = min(chance, 0.1)
    return chance
