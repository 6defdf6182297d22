"""Values by level for several columns at once, so that one visit to a level serves them all.

A *strip* is a level's values for a *batch* of columns. It fills a vector, or half of one, which
halves the memory that a narrow model reads. Kernels learn which from the dtype that `as_strips`
gives an array. Nothing here checks bounds.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from truefit.kernels.lanes import LANES, Vectors, intrinsic

_CACHE_LINE, _HUGE_PAGE = 8, 1 << 18  # in floats
_INDEX = ir.IntType(32)
_DTYPES = {width: np.dtype([("values", float, (width,))]) for width in (LANES // 2, LANES)}


def strip_width(columns: int) -> int:
    return LANES if columns > LANES // 2 else LANES // 2


def empty_strips(*shape: int) -> np.ndarray:
    """Floats, in which no strip on the last axis crosses a cache line."""
    size = math.prod(shape)
    # Memory that is new to the process comes several times as fast in whole huge pages.
    step = _HUGE_PAGE if size > _HUGE_PAGE // 2 else _CACHE_LINE
    buffer = np.empty(size + 2 * step)
    return buffer[-buffer.ctypes.data // 8 % step :][:size].reshape(shape)


def zero_strips(*shape: int) -> np.ndarray:
    out = empty_strips(*shape)
    out.fill(0)
    return out


def as_strips(array: np.ndarray) -> np.ndarray:
    """A view of contiguous floats, with one item in place of the last axis."""
    return array.view(_DTYPES[array.shape[-1]])[..., 0]


def _width(array: Any) -> int:
    return int(array.dtype.size) // 8


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, width: int) -> Any:
    """Of `width` floats, from an item of a contiguous array on."""
    item = builder.gep(context.make_array(kind)(context, builder, array).data, [index])
    return builder.bitcast(item, ir.VectorType(ir.DoubleType(), width).as_pointer())


def _picked(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    chosen = ir.Constant(ir.VectorType(_INDEX, len(lanes)), list(lanes))
    return builder.shuffle_vector(first, second, chosen)


@intrinsic
def load_strip(_: Any, array: Any, index: Any) -> Any:
    """As a vector, with zeros in any further lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, array, values[0], values[1], _width(array))
        strip = builder.load(address, align=8)
        return cgutils.pack_array(
            builder, [_picked(builder, strip, strip.type(None), range(LANES))]
        )

    return Vectors(1)(array, types.intp), generate


@intrinsic
def store_strip(_: Any, array: Any, index: Any, vectors: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector, width = builder.extract_value(values[2], 0), _width(array)
        address = _address(context, builder, array, values[0], values[1], width)
        builder.store(_picked(builder, vector, vector, range(width)), address, align=8)

    return types.void(array, types.intp, vectors), generate


@intrinsic
def gather_columns(_: Any, array: Any, codes: Any, start: Any) -> Any:
    """The strips at LANES codes from `start` on, as a vector for each column.

    The last code stands for any past the end.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        own, width = context.make_array(codes)(context, builder, values[1]), _width(array)
        last, vectors = builder.sub(own.nitems, own.nitems.type(1)), []
        for lane in range(LANES):
            row = builder.add(values[2], last.type(lane))
            row = builder.select(builder.icmp_signed("<", row, last), row, last)
            level = builder.zext(builder.load(builder.gep(own.data, [row])), last.type)
            address = _address(context, builder, array, values[0], level, width)
            vectors.append(builder.load(address, align=8))
        if width < LANES:
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            vectors = [_picked(builder, *pair, range(LANES)) for pair in pairs]
        for _ in range(width.bit_length() - 1):  # each round parts even places from odd
            pairs = zip(vectors[::2] * 2, vectors[1::2] * 2, strict=True)
            vectors = [
                _picked(builder, *pair, range(2 * k // width, 2 * LANES, 2))
                for k, pair in enumerate(pairs)
            ]
        return cgutils.pack_array(builder, vectors)

    return Vectors(_width(array))(array, codes, types.intp), generate


@intrinsic
def store_as_strips(_: Any, array: Any, index: Any, columns: Any) -> Any:
    """Write a vector for each column as LANES strips, from `index` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vectors, half = cgutils.unpack_tuple(builder, values[2]), columns.count // 2
        woven = [k // 2 + k % 2 * LANES for k in range(2 * LANES)]
        for _ in range(half.bit_length()):  # each round undoes one of `gather_columns`
            vectors = [
                _picked(builder, *pair, lanes)
                for pair in zip(vectors[:half], vectors[half:], strict=True)
                for lanes in (woven[:LANES], woven[LANES:])
            ]
        first = _address(context, builder, array, values[0], values[1], LANES)
        for k, vector in enumerate(vectors):
            builder.store(vector, builder.gep(first, [_INDEX(k)]), align=8)

    return types.void(array, types.intp, columns), generate


def _spaced(context: Any, builder: Any, kind: Any, values: Any, count: int) -> list[Any]:
    array, start, step = values[:3]
    places = [builder.add(start, builder.mul(step, step.type(k))) for k in range(count)]
    return [_address(context, builder, kind, array, place, LANES) for place in places]


@intrinsic
def load_columns(_: Any, floats: Any, start: Any, step: Any, like: Any) -> Any:
    """Vectors that lie `step` floats apart: one for each column of the strips in `like`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = _spaced(context, builder, floats, values, _width(like))
        return cgutils.pack_array(builder, [builder.load(each, align=8) for each in addresses])

    return Vectors(_width(like))(floats, types.intp, types.intp, like), generate


@intrinsic
def store_columns(_: Any, floats: Any, start: Any, step: Any, columns: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        addresses = _spaced(context, builder, floats, values, columns.count)
        for vector, each in zip(cgutils.unpack_tuple(builder, values[3]), addresses, strict=True):
            builder.store(vector, each, align=8)

    return types.void(floats, types.intp, types.intp, columns), generate
