"""Scores summed by cluster, in a form that merges across partitions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from truefit.kernels.combine import add_by_group


class ClusterSums(NamedTuple):
    """For one way of clustering, and only for clusters that have an observation."""

    keys: np.ndarray
    sums: np.ndarray

    def merge(self, other: "ClusterSums") -> "ClusterSums":
        keys, places = np.unique(np.concatenate([self.keys, other.keys]), return_inverse=True)
        sums = np.zeros((len(keys), self.sums.shape[1]))
        sums[places[: len(self.keys)]] = self.sums
        sums[places[len(self.keys) :]] += other.sums
        return ClusterSums(keys, sums)


class Clusters:
    """Running sums for each way of clustering and, if two, for their intersection."""

    def __init__(self, ways: int, rank: int, *, meets_all: bool) -> None:
        """Unless it `meets_all` the rows, it may meet only a few of a great many codes."""
        self._ways = [_Way(rank, meets_all and way < 2) for way in range(2 * ways - 1)]

    def slots(self, clusters: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Where each row's score goes, in each way."""
        keys = [np.ascontiguousarray(each, np.int64) for each in clusters]
        if len(keys) == 2:
            keys.append(keys[0] << 32 | keys[1])
        return [way.slots(each) for way, each in zip(self._ways, keys, strict=True)]

    def add(
        self, slots: list[np.ndarray], coordinates: np.ndarray, pulls: np.ndarray, observed: Any
    ) -> None:
        for way, each in zip(self._ways, slots, strict=True):
            add_by_group(each, pulls, coordinates, way.sums)
            way.seen[each[observed] if np.ndim(observed) else each] = True

    def sums(self) -> list[ClusterSums]:
        return [way.result() for way in self._ways]


class _Way:
    def __init__(self, rank: int, keys_are_slots: bool) -> None:
        self.sums, self.seen = np.zeros((0, rank)), np.zeros(0, bool)
        self._keys_are_slots = keys_are_slots
        # Otherwise, the keys met so far, sorted, and the slot given to each.
        self._keys, self._slots = np.zeros(0, np.int64), np.zeros(0, np.int64)

    def slots(self, keys: np.ndarray) -> np.ndarray:
        slots, have = keys if self._keys_are_slots else self._look_up(keys), len(self.seen)
        if (needed := slots.max(initial=-1) + 1) > have:
            more = max(needed - have, have // 2)
            sums, self.sums = self.sums, np.zeros((have + more, self.sums.shape[1]))
            self.sums[:have] = sums
            self.seen = np.concatenate([self.seen, np.zeros(more, bool)])
        return slots

    def _look_up(self, keys: np.ndarray) -> np.ndarray:
        distinct, which = np.unique(keys, return_inverse=True)
        if not len(self._keys):
            self._keys, self._slots = distinct, np.arange(len(distinct))
            return which
        places = np.searchsorted(self._keys, distinct)
        new = np.append(self._keys, -1)[places] != distinct
        slots = np.append(self._slots, -1)[places]
        slots[new] = len(self._keys) + np.arange(new.sum())
        self._keys = np.insert(self._keys, places[new], distinct[new])
        self._slots = np.insert(self._slots, places[new], slots[new])
        return slots[which]

    def result(self) -> ClusterSums:
        keys = np.arange(len(self.seen))
        keys[self._slots] = self._keys
        count = np.count_nonzero(self.seen)
        # A view where it can be: there may be nearly as many clusters as rows.
        chosen = slice(count) if self.seen[:count].all() else self.seen
        return ClusterSums(keys[chosen], self.sums[chosen])
