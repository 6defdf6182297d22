"""How many of the dummies of some factors are independent. No tolerance enters into it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from truefit.kernels import cells as kernels
from truefit.solvers.effects.cells import Grouped, offsets_of

MOST_EXACT_LEVELS = 2500  # classes of levels, whose rank takes time as their cube
_MOST_JOINING_PASSES = 6
_PRIMES = 33554393, 33554383, 33554371, 33554347  # below 2**25, so that sums of products fit


class Rank(NamedTuple):
    value: int
    is_exact: bool = True  # or else it may be too high, which makes no standard error too small


def rank_of(grouped: Grouped, factors: Sequence[int]) -> Rank:
    """Of those factors' dummies together."""
    counts = {factor: int(np.count_nonzero(grouped.counts[factor])) for factor in factors}
    order = sorted(factors, key=counts.__getitem__, reverse=True)
    if len(order) > 2 and (exact := _by_elimination(grouped, factors)):
        return Rank(exact)
    # In each component that a factor forms with an earlier one, one of its levels is redundant.
    redundant = sum(
        max(components(grouped, earlier, factor).number for earlier in order[:position])
        for position, factor in enumerate(order[1:], 1)
    )
    return Rank(sum(counts.values()) - redundant, len(order) <= 2)


class Components(NamedTuple):
    """The sets of two factors' levels that the cells connect."""

    number: int
    least: np.ndarray  # for each level of the second factor, the least in its component

    def of_first(self, grouped: Grouped, first: int, second: int) -> np.ndarray:
        """The same for each level of the first factor."""
        if self.number == 1:
            return np.full(grouped.sizes[first], self.least[grouped.cells.codes[second][0]])
        out = np.zeros(grouped.sizes[first], self.least.dtype)
        out[grouped.cells.codes[first]] = self.least[grouped.cells.codes[second]]
        return out


def components(grouped: Grouped, first: int, second: int) -> Components:
    codes, sizes = grouped.cells.codes, grouped.sizes
    partners, least = np.full(sizes[first], -1, np.int32), np.arange(sizes[second], dtype=np.int32)
    occurring = int(np.count_nonzero(grouped.counts[second]))
    number = kernels.connect(codes[first], codes[second], occurring, partners, least)
    kernels.flatten(least)
    return Components(number, least)


class Classes(NamedTuple):
    """Levels whose effects must be equal, if all the effects are to cancel on every cell."""

    number: int
    of_levels: list[np.ndarray]  # for each factor but the largest
    is_enough: bool  # whether any effects that are equal in each class can be made to cancel


def classes_of(grouped: Grouped) -> Classes:
    codes = tuple(grouped.cells.codes[factor] for factor in grouped.others)
    offsets = np.array(offsets_of([grouped.sizes[factor] for factor in grouped.others]))
    occurs = np.concatenate([grouped.counts[factor] > 0 for factor in grouped.others])
    parents, number = np.arange(len(occurs), dtype=np.int32), int(occurs.sum())
    for _ in range(_MOST_JOINING_PASSES):
        before = number
        number, unsettled = kernels.join_equal_levels(
            grouped.starts, codes, offsets, number, parents
        )
        if number == before or not unsettled:
            break
    kernels.flatten(parents)
    numbers = np.cumsum(occurs & (parents == np.arange(len(parents))), dtype=np.int32) - 1
    return Classes(number, np.split(numbers[parents], offsets[1:]), not unsettled)


def _by_elimination(grouped: Grouped, factors: Sequence[int]) -> int | None:
    """The groups, and the rank of the other factors' differences within those.

    Most differences only join two levels into a class, which leaves a small matrix, or none.
    """
    own = grouped if len(factors) == len(grouped.sizes) else grouped.of_factors(factors)
    classes = classes_of(own)
    joined = int(sum(map(np.count_nonzero, own.counts))) - classes.number
    if classes.is_enough:
        return joined
    if classes.number > MOST_EXACT_LEVELS:
        return None
    pairs = zip(classes.of_levels, own.others, strict=True)
    codes = tuple(class_of[own.cells.codes[factor]] for class_of, factor in pairs)
    kernels.add_contrasts(own.starts, codes, gram := np.zeros((classes.number,) * 2, np.int64))
    for prime in _PRIMES:
        work = np.zeros(len(gram), np.int64), np.zeros(len(gram), np.uint32)
        if (rank := kernels.modular_rank((gram % prime).astype(np.uint32), prime, *work)) >= 0:
            return joined + rank
    return None
