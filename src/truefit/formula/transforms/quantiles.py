"""A variable's exact quantiles, in bounded memory and whatever the blocks.

A pass counts the values by their leading bits, keeping as many bits as there is room for. The
next counts only those in the bins that hold a wanted rank. One pass is enough for a variable with
few different values, and two for some millions.
"""

import copy
import math
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple, Self

import numpy as np

from truefit.formula.transforms.protocol import Learner
from truefit.formula.transforms.recurrence import shifted

MOST_BINS = 2**15


class Histogram(NamedTuple):
    lost_bits: int  # at the end of each value, so that at 0 the bins are the values themselves
    bins: np.ndarray  # in rising order
    counts: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, counts: np.ndarray | None, lost_bits: int = 0) -> "Histogram":
        """It may reorder the values, of which none is -0.0."""
        if counts is None:
            values.sort()
        else:
            order = values.argsort(kind="stable")  # which is quick on two sorted runs
            values, counts = values[order], counts[order]
        if len(values) > MOST_BINS + 1:
            changes = values[1:].view(np.uint64) ^ values[:-1].view(np.uint64)
            changes.partition(-MOST_BINS)
            lost_bits = max(lost_bits, int(changes[-MOST_BINS]).bit_length())
        bins = _truncated(values, lost_bits)
        starts = np.flatnonzero(np.r_[len(bins) > 0, bins[1:] != bins[:-1]])
        if counts is None:
            return cls(lost_bits, bins[starts], np.diff(starts, append=len(bins)).astype(float))
        return cls(lost_bits, bins[starts] + 0.0, np.add.reduceat(counts, starts, dtype=float))

    def merge(self, other: "Histogram") -> "Histogram":
        if not len(self.bins) or not len(other.bins):
            return self if len(self.bins) else other
        bins, counts = np.r_[self.bins, other.bins] + 0.0, np.r_[self.counts, other.counts]
        return Histogram.of(bins, counts, max(self.lost_bits, other.lost_bits))


_EMPTY = Histogram(0, np.empty(0), np.empty(0))


class Quantiles(NamedTuple):
    least: Fraction
    greatest: Fraction
    inner: dict[Fraction, Fraction]  # by probability

    def at(self, probability: Fraction) -> Fraction:
        return self.inner.get(probability, self.greatest if probability else self.least)


class QuantileLearner(Learner):
    """Learns the range, and R's default quantiles of the values that lie `within` two bounds."""

    def __init__(
        self, probabilities: Iterable[Fraction], within: tuple[float, float] | None = None
    ) -> None:
        self._probabilities, self.within = [p for p in probabilities if 0 < p < 1], within
        self._least, self._greatest, self._histogram = math.inf, -math.inf, _EMPTY
        self._origin: float = 0
        # After the first pass: the only bins still counted, and where each rank lies among them.
        self._earlier: Histogram | None = None
        self._ranks: dict[int, float] = {}
        self._count = 0

    def add(self, x: np.ndarray, frequencies: np.ndarray | None) -> None:
        if len(x) and not self._earlier:
            self._least = min(self._least, x.min().item())
            self._greatest = max(self._greatest, x.max().item())
        if not self._probabilities:
            return
        values, chosen = shifted(x, self._origin), None
        if self.within:
            chosen = (self.within[0] <= x) & (x <= self.within[1])
        if self._earlier:
            is_wanted = np.isin(_truncated(values, self._earlier.lost_bits), self._earlier.bins)
            chosen = is_wanted if chosen is None else chosen & is_wanted
        if chosen is not None:
            values = values[chosen]
            frequencies = None if frequencies is None else frequencies[chosen]
        values += 0.0
        self._histogram = self._histogram.merge(Histogram.of(values, frequencies))

    def merge(self, later: Self) -> Self:
        both = copy.copy(self)
        both._least = min(self._least, later._least)
        both._greatest = max(self._greatest, later._greatest)
        both._histogram = self._histogram.merge(later._histogram)
        return both

    @property
    def is_empty(self) -> bool:
        """Whether there were no values to take a quantile of."""
        return self._least > self._greatest or bool(
            self._probabilities and not len(self._histogram.bins)
        )

    def finish(self) -> Quantiles | Self:
        """The quantiles, or a learner for the further pass that they need."""
        least, greatest = Fraction(self._least), Fraction(self._greatest)
        if not self._probabilities:
            return Quantiles(least, greatest, {})
        (lost_bits, bins, counts), following = self._histogram, copy.copy(self)
        following._histogram, origin = _EMPTY, origin_of(least, greatest)
        if 2**53 < abs(origin) < 2**64 and not self._origin:  # floats merge such integers
            following._origin = origin
            return following
        ends = np.cumsum(counts)
        count = self._count or math.ceil(ends[-1])
        positions = {p: p * (count - 1) for p in self._probabilities}
        ranks = self._ranks or {
            rank: rank for at in positions.values() for rank in (math.floor(at), math.ceil(at))
        }
        places = ends[:-1].searchsorted(list(ranks.values()), "right")
        if lost_bits:
            kept, slots = np.unique(places, return_inverse=True)
            skipped = (ends[kept] - np.cumsum(counts[kept]))[slots]
            following._earlier = Histogram(lost_bits, bins[kept], counts[kept])
            following._ranks = dict(zip(ranks, list(ranks.values()) - skipped, strict=True))
            following._count = count
            return following
        values = dict(zip(ranks, map(Fraction, bins[places].tolist()), strict=True))
        start = Fraction(self._origin)
        inner = {
            p: start + (1 - at % 1) * values[math.floor(at)] + at % 1 * values[math.ceil(at)]
            for p, at in positions.items()
        }
        return Quantiles(least, greatest, inner)


def origin_of(least: Fraction, greatest: Fraction) -> float:
    """What to take off values that lie far from 0, which by Sterbenz's lemma is then exact."""
    if greatest - least > min(abs(least), abs(greatest)):
        return 0
    origin = float(least)
    return int(origin) if origin.is_integer() and -(2**63) <= origin < 2**64 else origin


def _truncated(values: np.ndarray, bits: int) -> np.ndarray:
    """Rounded toward 0, which keeps their order."""
    return (values.view(np.int64) & (-1 << bits)).view(float)
