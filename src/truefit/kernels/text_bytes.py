"""Many bytes of text at a time. A text is a pair of its address and its size, at least `WINDOW`.

Loads that would pass the end start earlier and are shifted, so a text needs no padding.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from truefit.kernels.compiled import helper
from truefit.kernels.lanes import intrinsic, peek

Text = tuple[int, int]
WINDOW = 32


@intrinsic
def trailing_zeros(_: Any, bits: Any) -> Any:
    """All 64 of them for zero."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return bits(bits), generate


@intrinsic
def _matches(_: Any, address: Any, sought: Any) -> Any:
    """A bit for each of `WINDOW` bytes, set if it is one of a tuple."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, index = ir.VectorType(ir.IntType(8), WINDOW), ir.IntType(32)
        window = builder.load(builder.inttoptr(values[0], kind.as_pointer()), align=1)
        found = ir.VectorType(ir.IntType(1), WINDOW)(None)
        for each in range(len(sought)):
            byte = builder.trunc(builder.extract_value(values[1], each), kind.element)
            first = builder.insert_element(kind(None), byte, index(0))
            repeated = builder.shuffle_vector(first, first, ir.VectorType(index, WINDOW)(None))
            found = builder.or_(found, builder.icmp_unsigned("==", window, repeated))
        return builder.zext(builder.bitcast(found, ir.IntType(WINDOW)), ir.IntType(64))

    return types.intp(types.intp, sought), generate


@helper
def byte_at(text: Text, at: int) -> int:
    return np.intp(peek(text[0] + at, np.uint8))


@helper
def word_at(text: Text, at: int) -> np.uint64:
    """Eight bytes, of which the first is the lowest, and any past the end are zero."""
    if at + 8 <= text[1]:
        return peek(text[0] + at, np.uint64)
    return peek(text[0] + text[1] - 8, np.uint64) >> np.uint64(8 * (at + 8 - text[1]))


@helper
def first_word(text: Text, start: int, stop: int) -> np.uint64:
    """`word_at`, with zeros from `stop` on."""
    bits = np.uint64(4 * min(stop - start, 8))  # twice, as a shift by 64 is undefined
    return word_at(text, start) & (np.uint64(1) << bits << bits) - np.uint64(1)


@helper
def find(text: Text, at: int, sought: tuple) -> int:
    """The first place from `at` on that holds one of some bytes. There must be one."""
    last = text[1] - WINDOW
    while at < last:
        found = _matches(text[0] + at, sought)
        if found:
            return at + trailing_zeros(found)
        at += WINDOW
    return at + trailing_zeros(_matches(text[0] + last, sought) >> at - last)
