"""Codes for 64-bit integers, by first appearance."""

import numpy as np

from truefit.kernels.compiled import helper, kernel


@helper
def scrambled(key: int) -> np.uint64:
    """A hash, of which the upper half of the bits depend on all of the key's."""
    mixed = np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93) >> np.uint64(32)


@kernel
def number_keys(
    keys: np.ndarray, slots: np.ndarray, distinct: np.ndarray, count: int, out: np.ndarray
) -> tuple[int, int]:
    """Write each key's position in `distinct`, of which `count` are filled, adding any new one.

    `slots` is a hash table of those positions, or -1, whose length is a power of two. Returns the
    keys done, which is not all of them if `distinct` fills up, and the new count.
    """
    mask = np.uint64(len(slots) - 1)
    for row in range(len(keys)):
        key = keys[row]
        # Consecutive identifiers take consecutive slots, and only a collision is scrambled.
        slot = np.uint64(key + (key >> 32) * 40503) & mask
        code = slots[slot]
        while code >= 0 and distinct[np.uint32(code)] != key:
            slot = slot + (scrambled(key) | np.uint64(1)) & mask
            code = slots[slot]
        if code < 0:
            if count == len(distinct):
                return row, count
            code, slots[slot], distinct[count] = count, count, key
            count += 1
        out[row] = code
    return len(keys), count
