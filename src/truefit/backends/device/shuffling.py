"""Random orders that a device works out a block at a time, from a few numbers that the host draws.

The Array API has no random numbers, and a whole permutation would be as slow to send as a column.
"""

import math

import numpy as np

from truefit.backends.device.libraries import Array, Device

_ROUNDS = 4


class Permutation:
    """Of the numbers below `count`. Each round multiplies them modulo `count`, lays them out as a
    square, and rotates each full line of it by an amount of its own. All of these are one-to-one.
    """

    def __init__(self, device: Device, count: int, random: np.random.Generator) -> None:
        self._xp, self._count, self._side = device.xp, count, math.isqrt(count)
        turns = random.integers(self._side, size=(_ROUNDS, count // self._side + 1))
        turns[:, -1] = 0  # the line that is not full
        self._turns = device.put(turns)
        self._maps = [(_coprime(count, random), int(random.integers(count))) for _ in turns]

    def __call__(self, numbers: Array) -> Array:
        side = self._side
        for which, (factor, offset) in enumerate(self._maps):
            numbers = (numbers * factor + offset) % self._count
            lines = numbers // side
            numbers = lines * side + (numbers + self._xp.take(self._turns[which, :], lines)) % side
        return numbers


class Draws:
    """Numbers below `count` with replacement, as the sum of two unrelated permutations."""

    def __init__(self, device: Device, count: int, random: np.random.Generator) -> None:
        self._count, self._orders = count, [Permutation(device, count, random) for _ in range(2)]

    def __call__(self, numbers: Array) -> Array:
        return (self._orders[0](numbers) + self._orders[1](numbers)) % self._count


def _coprime(count: int, random: np.random.Generator) -> int:
    """A multiplier with which no product overflows."""
    while math.gcd(factor := int(random.integers(1, min(count, 2**62 // count) + 1)), count) > 1:
        pass
    return factor
