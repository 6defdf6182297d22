"""The combinations of levels that occur, with their weights, and their singletons."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from truefit.base.rows import Rows
from truefit.kernels import cells as kernels
from truefit.kernels.cells import Codes

_UNIT_WEIGHTS, _UNIT_COUNTS = np.zeros(0), np.zeros(0, np.uint8)
_FEW_CELLS = 1 << 22  # that may be held without looking for equal ones
_SAMPLES, _SAMPLE_CELLS = 8, 2000


class Cells(NamedTuple):
    """Some may be equal. A block's rows are cells as they stand."""

    codes: Codes  # each factor's levels, as int32
    weights: np.ndarray = _UNIT_WEIGHTS  # empty if all are 1
    counts: np.ndarray = _UNIT_COUNTS  # of observations, up to 2; likewise

    @classmethod
    def of(cls, rows: Rows) -> "Cells":
        weights = rows.row_weights(0) if rows.weighting else _UNIT_WEIGHTS
        if rows.frequencies is None:
            return cls(tuple(rows.effects), weights)
        return cls(tuple(rows.effects), weights, 1 + (rows.frequencies[:] > 1).view(np.uint8))

    @classmethod
    def empty(cls, factors: int, size: int, has_weights: bool, has_counts: bool) -> "Cells":
        codes = tuple(np.empty(size, np.int32) for _ in range(factors))
        return cls(codes, np.empty(size * has_weights), np.empty(size * has_counts, np.uint8))

    @property
    def size(self) -> int:
        return len(self.codes[0])

    def take(self, which: np.ndarray | slice) -> "Cells":
        weights, counts = (each[which] if len(each) else each for each in self[1:])
        return Cells(tuple(each[which] for each in self.codes), weights, counts)


@dataclass
class Grouped:
    """Cells in the order of the factor with the most levels, whose levels are the *groups*."""

    cells: Cells
    sizes: Sequence[int]  # each factor's levels, of which some may have no cell
    starts: np.ndarray  # of each group's cells

    @classmethod
    def of(cls, pieces: list[Cells], sizes: Sequence[int]) -> "Grouped":
        """It empties the list as it goes, so that the cells are never held twice."""
        largest, starts = int(np.argmax(sizes)), np.zeros(max(sizes) + 1, np.int64)
        are_sorted = [
            kernels.add_by_level(each.codes[largest], _UNIT_COUNTS, starts[1:]) for each in pieces
        ]
        np.cumsum(starts, out=starts)
        if are_sorted == [True]:
            return cls(pieces.pop(), sizes, starts)
        has_weights = any(len(each.weights) for each in pieces)
        has_counts = any(len(each.counts) for each in pieces)
        cells, cursors = Cells.empty(len(sizes), starts[-1], has_weights, has_counts), starts.copy()
        while pieces:
            piece = pieces.pop(0)
            kernels.place_cells(piece.codes[largest], cursors, *piece, *cells)
        return cls(cells, sizes, starts)

    @property
    def largest(self) -> int:
        return int(np.argmax(self.sizes))

    @property
    def others(self) -> list[int]:
        return [factor for factor in range(len(self.sizes)) if factor != self.largest]

    @cached_property
    def counts(self) -> list[np.ndarray]:
        """For each factor's levels: 0, 1, or more if they have more observations."""
        return self._by_level(self.cells.counts, np.int64)

    @cached_property
    def weights(self) -> list[np.ndarray]:
        """Of each factor's levels."""
        if not len(self.cells.weights):
            return [counts.astype(float) for counts in self.counts]
        return self._by_level(self.cells.weights, float)

    def _by_level(self, values: np.ndarray, dtype: type) -> list[np.ndarray]:
        totals: list[np.ndarray] = [np.zeros(size, dtype) for size in self.sizes]
        for factor, codes in enumerate(self.cells.codes):
            if factor == self.largest and not len(values):
                totals[factor] = np.diff(self.starts)
            else:
                kernels.add_by_level(codes, values, totals[factor])
        return totals

    def merged(self) -> "Grouped":
        """With one cell in place of equal ones, unless a sample shows those to be rare."""
        size, starts = self.cells.size, self.starts
        if size > 4 * _SAMPLES * _SAMPLE_CELLS:
            places = np.linspace(0, size - _SAMPLE_CELLS, _SAMPLES)
            firsts = np.searchsorted(starts, places, "right") - 1
            lasts = np.searchsorted(starts, places + _SAMPLE_CELLS)
            samples = [starts[first : last + 1] for first, last in zip(firsts, lasts, strict=True)]
            if np.mean([self._merged(x).cells.size / (x[-1] - x[0]) for x in samples]) > 0.8:
                return self
        return self._merged(starts)

    def _merged(self, starts: np.ndarray) -> "Grouped":
        slots = np.full(4 << int(np.diff(starts).max(initial=0)).bit_length(), -1)
        # The system lends memory only as it is written to.
        cells = Cells.empty(len(self.sizes), starts[-1] - starts[0], True, True)
        own = np.zeros_like(starts)
        size = kernels.merge_cells(starts, *self.cells, slots, own, *cells)
        return Grouped(cells.take(slice(size)), self.sizes, own)

    def without_singletons(self, factors: Sequence[int]) -> "Grouped":
        """Less each observation that is alone in a level of these, or is once such are gone."""
        if not any((self.counts[factor] == 1).any() for factor in factors):
            return self
        codes = tuple(self.cells.codes[factor] for factor in factors)
        totals = np.concatenate([self.counts[factor] for factor in factors])
        offsets = np.array(offsets_of([self.sizes[factor] for factor in factors]))
        work, is_kept = np.zeros((2, len(totals)), np.int64), np.ones(self.cells.size, bool)
        kernels.peel_singletons(codes, offsets, totals, *work, is_kept)
        return Grouped.of([self.cells.take(is_kept)], self.sizes)

    def of_factors(self, factors: Sequence[int]) -> "Grouped":
        """The cells of some of the factors, with no weights."""
        codes = tuple(self.cells.codes[factor] for factor in factors)
        return Grouped.of([Cells(codes)], [self.sizes[factor] for factor in factors])


@dataclass
class Tally:
    """The cells of some blocks, in memory that grows only with the distinct ones."""

    pieces: list[Cells] = field(default_factory=list)
    limit: int = _FEW_CELLS

    def add(self, cells: Cells, sizes: Sequence[int]) -> None:
        """`sizes` counts the levels that have been met so far."""
        if len(self.pieces) > 1 and self.size > self.limit:
            self.compact(sizes)
        self.pieces.append(cells)

    @property
    def size(self) -> int:
        return sum(each.size for each in self.pieces)

    def compact(self, sizes: Sequence[int]) -> None:
        self.pieces = [Grouped.of(self.pieces, sizes).merged().cells]
        self.limit = max(_FEW_CELLS, 3 * self.size)


def offsets_of(sizes: Sequence[int]) -> tuple[int, ...]:
    """Where each factor's levels start, when all are numbered in one run."""
    return tuple(accumulate(sizes[:-1], initial=0))
