"""How many of the dummies of some factors are independent. No tolerance enters into it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from truefit.kernels import cells as kernels
from truefit.solvers.effects.cells import Grouped, offsets_of

MOST_EXACT_LEVELS = 2500  # beside the largest factor's, where there are three factors or more
_PRIMES = 33554393, 33554383, 33554371, 33554347  # below 2**25, so that sums of products fit


class Rank(NamedTuple):
    value: int
    is_exact: bool = True  # or else it may be too high, which makes no standard error too small


def rank_of(grouped: Grouped, factors: Sequence[int]) -> Rank:
    """Of those factors' dummies together."""
    counts = {factor: int(np.count_nonzero(grouped.counts[factor])) for factor in factors}
    order = sorted(factors, key=counts.__getitem__, reverse=True)
    are_few = sum(counts[factor] for factor in order[1:]) <= MOST_EXACT_LEVELS
    if len(order) > 2 and are_few and (exact := _by_elimination(grouped, order)):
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
    return Components(
        kernels.connect(codes[first], codes[second], occurring, partners, least), least
    )


def _by_elimination(grouped: Grouped, order: Sequence[int]) -> int | None:
    """The largest factor's levels, and the rank of the others' differences within those."""
    own = grouped.of_factors(order)
    sizes = [own.sizes[factor] for factor in own.others]
    codes = tuple(own.cells.codes[factor] for factor in own.others)
    gram = np.zeros((sum(sizes), sum(sizes)), np.int64)
    kernels.add_contrasts(own.starts, codes, np.array(offsets_of(sizes)), gram)
    for prime in _PRIMES:
        work = np.zeros(len(gram), np.int64), np.zeros(len(gram), np.uint32)
        if (rank := kernels.modular_rank((gram % prime).astype(np.uint32), prime, *work)) >= 0:
            return own.sizes[own.largest] + rank
    return None
