"""Scores summed by cluster, in forms that merge across partitions."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy

from truefit.base.rows import Rows
from truefit.inference.selection import take_rows
from truefit.kernels.demeaning import add_by_group

_RUN_VALUES = 1 << 19  # scores at work at once
# Values that the sums of an intersection might come to. Sparse ones take more bytes and more time.
_WORTH_SORTING, _SPARSE_COST = 1 << 24, 4


def cluster_keys(rows: Rows, way: int) -> np.ndarray:
    """Each row's cluster in the first or second way, or (2) in their intersection."""
    if way < 2:
        return np.ascontiguousarray(rows.clusters[way])
    return cluster_keys(rows, 0).astype(np.int64) << 32 | cluster_keys(rows, 1)


class DenseSums(NamedTuple):
    """For one way of clustering, and only for clusters that have an observation."""

    keys: np.ndarray
    sums: np.ndarray

    @property
    def clusters(self) -> int:
        return len(self.keys)

    def runs(self) -> Iterator[np.ndarray]:
        yield self.sums

    def merge(self, other: "DenseSums") -> "DenseSums":
        keys, places = np.unique(np.concatenate([self.keys, other.keys]), return_inverse=True)
        sums = np.zeros((len(keys), self.sums.shape[1]))
        sums[places[: len(self.keys)]] = self.sums
        sums[places[len(self.keys) :]] += other.sums
        return DenseSums(keys, sums)


class RunningSums:
    """`DenseSums` in the making."""

    def __init__(self, rank: int, keys_are_slots: bool) -> None:
        self._sums, self._seen = np.zeros((0, rank)), np.zeros(0, bool)
        self._keys_are_slots = keys_are_slots
        # Otherwise, the keys met so far, sorted, and the slot given to each.
        self._keys, self._slots = np.zeros(0, np.int64), np.zeros(0, np.int64)

    def slots(self, keys: np.ndarray) -> np.ndarray:
        """Where each row's score goes."""
        slots, have = keys if self._keys_are_slots else self._look_up(keys), len(self._seen)
        if (needed := slots.max(initial=-1) + 1) > have:
            more = max(needed - have, have // 2)
            sums, self._sums = self._sums, np.zeros((have + more, self._sums.shape[1]))
            self._sums[:have] = sums
            self._seen = np.concatenate([self._seen, np.zeros(more, bool)])
        return slots

    def add(self, slots: np.ndarray, vectors: Any, factors: np.ndarray, observed: Any) -> None:
        observed = observed if np.ndim(observed) else np.ones(len(slots), bool)
        add_by_group(slots, factors, vectors.T, observed, self._sums, self._seen)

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

    def result(self) -> DenseSums:
        keys = np.arange(len(self._seen))
        keys[self._slots] = self._keys
        count = np.count_nonzero(self._seen)
        # A view where it can be: there may be nearly as many clusters as rows.
        chosen = slice(count) if self._seen[:count].all() else self._seen
        return DenseSums(keys[chosen], self._sums[chosen])


class _Piece(NamedTuple):
    keys: np.ndarray  # rising
    sums: Any  # a CSR array, with a row for each key


class SparseSums:
    """Like `DenseSums` and `RunningSums` in one, holding only the entries that are not zero.

    They are kept in sorted pieces, which are merged a range of keys at a time.
    """

    def __init__(self, pieces: Sequence[_Piece] = (), limit: int = 4 * _RUN_VALUES) -> None:
        self._pieces, self._limit = list(pieces), limit

    def slots(self, keys: np.ndarray) -> np.ndarray:
        return keys

    def add(self, keys: np.ndarray, vectors: Any, factors: np.ndarray, observed: Any) -> None:
        rows = np.flatnonzero(np.broadcast_to(observed, len(keys)))
        if len(rows):
            self._pieces.append(_summed(keys, vectors, factors, rows))
            self._compact()

    def result(self) -> "SparseSums":
        return self

    def merge(self, other: "SparseSums") -> "SparseSums":
        both = SparseSums(self._pieces + other._pieces, max(self._limit, other._limit))
        both._compact()
        return both

    @property
    def clusters(self) -> int:
        keys = self._sorted_keys()
        return len(_run_starts(keys))

    def runs(self) -> Iterator[Any]:
        """The whole sums, of some clusters at a time."""
        return (piece.sums for piece in self._merged())

    @property
    def _size(self) -> int:
        return sum(piece.sums.nnz + len(piece.keys) for piece in self._pieces)

    def _compact(self) -> None:
        if (size := self._size) > self._limit:
            # Where nearly every key is new, merging would only double the memory for a while.
            if 2 * self.clusters < sum(len(piece.keys) for piece in self._pieces):
                self._pieces = list(self._merged())
                size = self._size
            self._limit = max(self._limit, 2 * size)

    def _sorted_keys(self) -> np.ndarray:
        keys = np.concatenate([np.zeros(0, np.int64), *(piece.keys for piece in self._pieces)])
        keys.sort()
        return keys

    def _merged(self) -> Iterator[_Piece]:
        if len(self._pieces) < 2:
            yield from self._pieces
            return
        every = self._sorted_keys()
        step = max(len(every) * _RUN_VALUES // self._size, 1)
        edges = np.unique(np.append(every[::step], every[-1] + 1))
        del every
        for bounds in itertools.pairwise(edges):
            cuts = [(piece, slice(*np.searchsorted(piece.keys, bounds))) for piece in self._pieces]
            cuts = [(piece, cut) for piece, cut in cuts if cut.stop > cut.start]
            keys = np.concatenate([piece.keys[cut] for piece, cut in cuts])
            sums = scipy.sparse.vstack([piece.sums[cut] for piece, cut in cuts], format="csr")
            yield _summed(keys, sums, np.ones(len(keys)), np.arange(len(keys)))


def _summed(keys: np.ndarray, vectors: Any, factors: np.ndarray, rows: np.ndarray) -> _Piece:
    """Σ factor·vector over the given rows that share a key."""
    rows = rows[np.argsort(keys[rows])].astype(np.int32)
    starts = _run_starts(keys := keys[rows])
    parts = factors[rows], rows, np.append(starts, len(rows)).astype(np.int32)
    adder = scipy.sparse.csr_array(parts, (len(starts), vectors.shape[0]))
    return _Piece(keys[starts], adder @ vectors)


def _run_starts(keys: np.ndarray) -> np.ndarray:
    """Where each distinct value begins among sorted keys."""
    is_new = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_new[1:])
    return np.flatnonzero(is_new)


def has_many_cells(rows: Rows, width: int) -> bool:
    """Whether the intersection of two ways might take much memory, at `width` values a cell."""
    width *= 1 if rows.sparse is None else _SPARSE_COST
    if len(rows.clusters) < 2 or rows.count * width <= _WORTH_SORTING:
        return False
    first, second = (int(codes.max()) + 1 for codes in rows.clusters)
    return first * second * width > _WORTH_SORTING


def by_whole_cells(rows: Rows, width: int) -> tuple[int, Iterator[Rows]]:
    """The number of cells in the intersection, and their observations in runs of whole cells.

    A run's cells are then done with at once, so their sums are never all held.
    """
    keys = cluster_keys(rows, 2)
    for weights in rows.weights, rows.frequencies:
        if weights is not None:
            keys[np.asarray(weights[:]) == 0] = -1
    order = np.argsort(keys)
    keys.sort()
    starts = _run_starts(keys)[int(keys[0] < 0) :]
    targets = np.arange(starts[0], rows.count, max(_RUN_VALUES // width, 4096))
    edges = np.unique(np.append(starts[np.searchsorted(starts, targets, "right") - 1], rows.count))
    # A column in chunks would be joined again for each run.
    whole = replace(rows.part(0, rows.count), locate=rows.locate)
    runs = (take_rows(whole, np.sort(order[a:b])) for a, b in itertools.pairwise(edges))
    return len(starts), runs
