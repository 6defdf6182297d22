"""Numbering 64-bit keys by first appearance, with an open-addressed hash table."""

import numpy as np

from truefit.kernels.compiled import kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # spreads evenly spaced keys evenly


@kernel
def number_keys(
    keys: np.ndarray, start: int, slots: np.ndarray, count: int, firsts: np.ndarray, out: np.ndarray
) -> tuple[int, int]:
    """Give keys[start:] their codes, until `firsts` is full.

    Each of the slots, whose number is a power of two, holds a key and its code plus 1, or zeros.
    `firsts` gets the row in which each new code first appears. Returns the row reached, and the
    count of codes.
    """
    mask, shift = np.uint64(len(slots) - 1), np.uint64(64)
    while len(slots) >> (64 - np.int64(shift)) > 1:
        shift -= np.uint64(1)
    for row in range(np.uint64(start), np.uint64(len(keys))):
        key = keys[row]
        # Floats differ mostly in their high bits, which a product alone would not spread.
        slot = np.uint64(key ^ key >> 32) * _GOLDEN >> shift
        while slots[slot, 0] != key and slots[slot, 1]:
            slot = (slot + np.uint64(1)) & mask
        if not slots[slot, 1]:
            if count == len(firsts):
                return np.intp(row), count  # type: ignore[return-value]
            firsts[count], slots[slot, 0], slots[slot, 1] = row, key, count + 1
            count += 1
        out[row] = slots[slot, 1] - 1
    return len(keys), count
