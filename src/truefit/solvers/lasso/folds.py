"""Ways to divide rows into training sets and held-out sets.

A set is given by how many times each row occurs in it, so that a row with a frequency can fall in
several folds, as its repeats would. A block carries what decides this in its `clusters`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from truefit.base.errors import DataError, Error
from truefit.base.partitions import Partitions
from truefit.base.rows import Rows
from truefit.moments.checks import refuse_weight


class Folds(ABC):
    is_partition = True  # whether each training set is all the other folds

    def marked(self, partitions: Partitions) -> Partitions:
        """The blocks, with the `clusters` that the other methods read."""
        return partitions

    def present(self, rows: Rows) -> Iterable[int]:
        """The folds that may have some of these rows."""
        return np.unique(rows.clusters[0]).tolist()

    def held_out(self, rows: Rows, fold: int) -> np.ndarray:
        is_inside = rows.clusters[0] == fold
        return is_inside if not rows.weighting else is_inside * occurrences(rows)

    def training(self, rows: Rows, fold: int) -> np.ndarray:
        return occurrences(rows) - self.held_out(rows, fold)

    @abstractmethod
    def check(self, found: int, nobs: int) -> None:
        """Given how many folds had any observations."""


class Labelled(Folds):
    """A fold for each label, of which the source gives the codes as its clusters."""

    def check(self, found: int, nobs: int) -> None:
        if found < 2:
            raise DataError("Every observation is in one fold, which leaves none to train on.")


@dataclass
class Listed(Labelled):
    """A code for each row of a table, incomplete ones included."""

    codes: np.ndarray

    def marked(self, partitions: Partitions) -> Partitions:
        return partitions.numbered(height, self._mark)

    def _mark(self, first: int, rows: Rows) -> Rows:
        codes = self.codes[first : first + height(rows)]
        return replace(rows, clusters=[codes if rows.kept is None else codes[rows.kept]])


@dataclass
class Seeded(Folds):
    """Each run of `count` successive observations has one in every fold, from a random first.

    So the folds' sizes differ by one at most, and an observation's fold depends only on its place.
    """

    count: int
    seed: int = 0
    allows_fewer: bool = False  # whether too few observations are each a fold

    def marked(self, partitions: Partitions) -> Partitions:
        return partitions.numbered(_observations, self._mark)

    def present(self, rows: Rows) -> Iterable[int]:
        is_few = rows.frequencies is None and rows.count < self.count
        return super().present(rows) if is_few else range(self.count)

    def held_out(self, rows: Rows, fold: int) -> np.ndarray:
        if rows.frequencies is None:
            return super().held_out(rows, fold)
        first = rows.clusters[0]
        return self._before(first + occurrences(rows), fold) - self._before(first, fold)

    def check(self, found: int, nobs: int) -> None:
        if self.allows_fewer and nobs < 2:
            raise DataError("Cross-validation needs two observations or more.")
        if nobs < self.count and not self.allows_fewer:
            raise DataError(
                f"There are {self.count:,} folds but only {nobs:,} "
                f"observation{'s' * (nobs != 1)}, and each fold needs one."
            )

    def _mark(self, first: int, rows: Rows) -> Rows:
        """With each row's fold, or under frequencies the place of its first observation."""
        if not rows.weighting:
            return replace(rows, clusters=[self._folds_at(np.arange(first, first + rows.count))])
        counts = occurrences(rows)
        places = first + np.cumsum(counts) - counts
        marks = self._folds_at(places) if rows.frequencies is None else places
        return replace(rows, clusters=[marks])

    def _folds_at(self, places: np.ndarray) -> np.ndarray:
        if not len(places):
            return places
        runs = places // self.count
        every = np.arange(runs[0], runs[-1] + 1)
        folds = places + (self._first_folds(every) - every * self.count).take(runs - runs[0])
        return folds - self.count * (folds >= self.count)

    def _before(self, places: np.ndarray, fold: int) -> np.ndarray:
        """How many of the observations before each place are in a fold."""
        runs, within = np.divmod(places, self.count)
        return runs + ((fold - self._first_folds(runs)) % self.count < within)

    def _first_folds(self, runs: np.ndarray) -> np.ndarray:
        """By the SplitMix64 hash."""
        bits = runs.astype(np.uint64) + np.uint64((self.seed + 1) * 0xD1342543DE82EF95 % 2**64)
        bits *= np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
            bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
        return (bits >> np.uint64(32)).astype(np.int64) % self.count


class Splits(Folds):
    """Any pairs of training and held-out rows, as indices or masks, for rows in one block."""

    def __init__(self, pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
        self._pairs = list(pairs)
        self._counts: Sequence[Sequence[np.ndarray]] = ()

    def marked(self, partitions: Partitions) -> Partitions:
        return partitions.prepared(self._mark)

    def present(self, rows: Rows) -> Iterable[int]:
        return range(len(self._pairs))

    def training(self, rows: Rows, fold: int) -> np.ndarray:
        return self._counts[fold][0].take(rows.clusters[0]) * occurrences(rows)

    def held_out(self, rows: Rows, fold: int) -> np.ndarray:
        return self._counts[fold][1].take(rows.clusters[0]) * occurrences(rows)

    def check(self, found: int, nobs: int) -> None:
        if not self._pairs or found < len(self._pairs):
            raise Error("Cross-validation needs splits, each with a held-out row of some weight.")

    def _mark(self, rows: Rows) -> Rows:
        every = np.arange(rows.count)
        self._counts = [
            [np.bincount(every[which], minlength=rows.count).astype(np.int32) for which in pair]
            for pair in self._pairs
        ]
        self.is_partition = bool(np.all(sum(test for _, test in self._counts) == 1)) and all(
            (train + test == 1).all() for train, test in self._counts
        )
        return replace(rows, clusters=[every])


def occurrences(rows: Rows) -> np.ndarray:
    """How many observations each row is."""
    if not rows.weighting:
        return np.ones(rows.count, np.int64)
    weights, counts = np.broadcast_arrays(*rows.scaled_weights(0))
    is_good = (weights >= 0) & (weights < np.inf) & (counts >= 0) & (counts < 2**63)
    if not (is_good := is_good & (np.floor(counts) == counts)).all():
        refuse_weight(rows, int(is_good.argmin()))
    return counts.astype(np.int64) * (weights > 0)


def _observations(rows: Rows) -> int:
    return int(occurrences(rows).sum()) if rows.weighting else rows.count


def height(rows: Rows) -> int:
    """How many of the input's rows a block stands for."""
    return rows.count if rows.kept is None else len(rows.kept)
