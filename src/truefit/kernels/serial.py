"""Sums of scores over periods, and over windows of periods."""

import numpy as np

from truefit.kernels.compiled import kernel


@kernel
def window_sums(
    vectors: np.ndarray,
    factors: np.ndarray,
    periods: np.ndarray,
    first: int,
    end: int,
    length: int,
    sums: np.ndarray,
    repeats: np.ndarray,
) -> int:
    """The sums of the windows of `length` periods that end from periods[first] to before `end`.

    A score is a column of `vectors` times its factor, and `periods` rise. The rows before `first`
    are those of its own window. Each column of `sums` stands for `repeats` windows in a row, which
    hold the same scores. Returns how many there are.
    """
    width, count = vectors.shape
    for j in range(width):
        total = 0.0
        for row in range(first):
            total += vectors[j, row] * factors[row]
        sums[j, 0] = total
    entering, leaving, now, found = first, 0, periods[first], 0
    while now < end:
        enters = entering < count and periods[entering] == now
        leaves = periods[leaving] + length == now
        new, old = min(entering, count - 1), leaving
        gain, loss = factors[new] * enters, factors[old] * leaves
        entering, leaving = entering + enters, leaving + leaves
        previous = max(found - 1, 0)
        if leaving == entering:  # an empty window also clears the roundings of those before
            for j in range(width):
                sums[j, found] = 0.0
        else:
            for j in range(width):
                change = vectors[j, new] * gain - vectors[j, old] * loss
                sums[j, found] = sums[j, previous] + change
        until = periods[entering] if entering < count else end
        if leaving < entering:
            until = min(until, periods[leaving] + length)
        repeats[found], now, found = until - now, until, found + 1
    return found


@kernel
def add_by_period(
    vectors: np.ndarray, factors: np.ndarray, ranks: np.ndarray, sums: np.ndarray
) -> None:
    """Add each column of `vectors`, times its factor, to the column of `sums` at its rank."""
    for j in range(len(vectors)):
        for row in range(len(ranks)):
            sums[j, ranks[row]] += vectors[j, row] * factors[row]
