"""Many bytes of text at a time. A text is a pair of its address and its size, at least `WINDOW`.

No load passes either end, so a text needs no padding.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from truefit.kernels.compiled import helper
from truefit.kernels.lanes import intrinsic, peek

Text = tuple[int, int]
WINDOW = 64


@intrinsic
def trailing_zeros(_: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return types.intp(bits), generate


@intrinsic
def _matches(_: Any, address: Any, sought: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, index = ir.VectorType(ir.IntType(8), WINDOW), ir.IntType(32)
        window = builder.load(builder.inttoptr(values[0], kind.as_pointer()), align=1)
        found = ir.VectorType(ir.IntType(1), WINDOW)(None)
        for byte in cgutils.unpack_tuple(builder, values[1]):
            first = builder.insert_element(kind(None), builder.trunc(byte, kind.element), index(0))
            repeated = builder.shuffle_vector(first, first, ir.VectorType(index, WINDOW)(None))
            found = builder.or_(found, builder.icmp_unsigned("==", window, repeated))
        return builder.bitcast(found, ir.IntType(WINDOW))

    return types.uint64(types.intp, sought), generate


@helper
def matches(text: Text, at: int, sought: tuple) -> np.uint64:
    """A bit for each of `WINDOW` bytes from `at` on, set if it is one of a tuple."""
    start = min(at, text[1] - WINDOW)
    return _matches(text[0] + start, sought) >> np.uint64(at - start)


@helper
def byte_at(text: Text, at: int) -> int:
    return np.intp(peek(text[0] + at, np.uint8))  # type: ignore[return-value]


@helper
def last_word(text: Text, start: int, stop: int) -> np.uint64:
    """The eight bytes before `stop`, the first as the lowest, with zeros before `start`."""
    return word_before(text, stop) & last_bytes(stop - start)


@helper
def word_before(text: Text, stop: int) -> np.uint64:
    if stop >= 8:
        return peek(text[0] + stop - 8, np.uint64)
    return peek(text[0], np.uint64) << np.uint64(64 - 8 * stop) if stop > 0 else np.uint64(0)


@helper
def last_bytes(count: int) -> np.uint64:
    """A mask for the end of a word."""
    bits = np.uint64(32 - 4 * min(max(count, 0), 8))  # twice, as a shift by 64 is undefined
    return ~np.uint64(0) << bits << bits


@helper
def ends_of(span: int) -> tuple[int, int]:
    """A span is a cell's start and stop, in the two halves of 64 bits."""
    return span >> 32, span & 0xFFFFFFFF
