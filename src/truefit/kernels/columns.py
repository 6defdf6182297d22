"""Reading columns of any dtype and layout in place, with one compiled kernel for them all.

A *table* has a record for each column, which says where its values lie.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from truefit.kernels.compiled import helper, kernel, routine
from truefit.kernels.extended import Pair, two_sum
from truefit.kernels.lanes import (
    LANES,
    gather,
    gather_short,
    lane_max,
    larger_size,
    peek,
    prefetch,
    store,
    zeros,
)

# `stride` is in bytes. A column prefetches `share` bytes of each tile's memory, from `lead` bytes
# past its own first value. A row-major group shares out the whole tile, in runs of adjacent bytes.
_FIELDS = "address", "stride", "kind", "lead", "share"
COLUMN = np.dtype([(name, np.int64) for name in _FIELDS], align=True)
FIRST_DATA = 2  # in a table, the weights and frequencies come first
FLOAT64, FLOAT32, INT64, UINT64, INT32, UINT32, INT16, UINT16, INT8, UINT8, PAIRS, ABSENT = range(
    12
)
_KINDS = {
    np.dtype(code): kind
    for kind, code in enumerate(["f8", "f4", "i8", "u8", "i4", "u4", "i2", "u2", "i1", "u1"])
} | {np.dtype(bool): UINT8, np.dtype(complex): PAIRS}

WHOLE_LIMIT = 2.0**53  # an integer that becomes a smaller float than this was not rounded

# Rows in a tile. Short enough for the cache, and to keep each lane's float64 sum accurate.
TILE = 256
STEP = 2 * LANES  # rows that the innermost loop takes at once; tiles are padded to a multiple
# Past these, prefetching whole rows would fetch too many bytes that are not wanted.
_MOST_SHARE, _MOST_GAP = 40 * TILE, 1024

# Offsets in a kernel's scratch array, each with room for a tile of pairs.
WEIGHT, VALUE, SCRATCH = 0, 2 * TILE, 4 * TILE

FETCHES = 4  # prefetches at each step of a loop


class Fetch(NamedTuple):
    """How far the prefetching of a tile has got."""

    start: int  # the tile's first row
    step: int  # bytes from one prefetch to the next
    column: int  # the next one
    address: int  # what remains of this column runs from here
    end: int  # to here


class Columns:
    """Rows `start` to `stop` of some arrays, side by side. None stands for a column of ones."""

    __slots__ = ("count", "table", "_alive")

    def __init__(self, arrays: Sequence[np.ndarray | None], start: int, stop: int) -> None:
        self.count, self._alive = stop - start, []
        groups: list[int] = []
        for array in arrays:
            if array is None:
                groups += 0, 0, ABSENT, 0, 1
                continue
            first, kind = start, _KINDS.get(array.dtype) if isinstance(array, np.ndarray) else None
            if kind is None:
                first, (array, kind) = 0, _convert(array[start:stop])
            self._alive.append(array)
            strides, columns = array.strides, array.shape[1] if array.ndim == 2 else 1
            groups += array.ctypes.data + first * strides[0], strides[0], kind, strides[-1], columns
        self.table = np.empty(sum(groups[4::5]), COLUMN)
        _tabulate(np.array(groups, np.int64), self.table)


def is_native(array: np.ndarray) -> bool:
    """Whether kernels read the array where it is, with no converted copy."""
    return isinstance(array, np.ndarray) and array.dtype in _KINDS


def _convert(array: np.ndarray) -> tuple[np.ndarray, int]:
    if array.dtype.itemsize > 8:
        pairs = array.astype(np.complex128)
        with np.errstate(invalid="ignore"):
            pairs.imag = array - pairs.real
        return pairs, PAIRS
    dtype = np.dtype("f4") if array.dtype.char == "e" else array.dtype.newbyteorder("=")
    return array.astype(dtype, copy=False), _KINDS[dtype]


@kernel
def _tabulate(groups: np.ndarray, table: np.ndarray) -> None:
    row = 0
    for group in range(0, len(groups), 5):
        stride, step, columns = groups[group + 1], groups[group + 3], groups[group + 4]
        is_by_rows = 0 < step < stride
        share = stride * TILE // (max(columns, 1) if is_by_rows else 1)
        if not 0 < share <= _MOST_SHARE or stride - columns * step > _MOST_GAP:
            share = 0
        for column in range(columns):
            table[row].address = groups[group] + column * step
            table[row].stride = stride
            table[row].kind = groups[group + 2]
            table[row].lead = column * (share - step) if is_by_rows and share else 0
            table[row].share = share
            row += 1


def aligned(size: int) -> np.ndarray:
    """Zeros that start on a cache line."""
    buffer = np.zeros(size + 8)
    return buffer[-buffer.ctypes.data % 64 // 8 :]


@helper
def padded(count: int) -> int:
    return (count + STEP - 1) // STEP * STEP


@helper
def upcoming(table: np.ndarray, column: int, start: int) -> int:
    """The address of a column's share of the tile that begins at row `start`."""
    column = min(FIRST_DATA + column, len(table) - 1)
    return table[column].address + start * table[column].stride + table[column].lead


@helper
def fetch_on(table: np.ndarray, fetch: Fetch) -> Fetch:
    """Prefetch some more of a tile, which is taken column by column."""
    start, step, column, address, end = fetch
    if address < end:
        for k in range(FETCHES):
            prefetch(address + k * step)
        address += FETCHES * step
    elif step and column < len(table):
        address = upcoming(table, column - FIRST_DATA, start)
        column, end = column + 1, address + table[column].share
    return Fetch(start, step, column, address, end)


@helper
def read_value(address: int, kind: int) -> Pair:
    if kind == FLOAT64:
        return peek(address, np.float64), 0.0
    if kind == FLOAT32:
        return np.float64(peek(address, np.float32)), 0.0
    if kind == PAIRS:
        return peek(address, np.float64), peek(address + 8, np.float64)
    if kind == ABSENT:
        return 1.0, 0.0
    if kind <= UINT64:
        whole = peek(address, np.int64)
        upper = whole >> 32 if kind == INT64 else whole >> 32 & 0xFFFFFFFF
        return two_sum(upper * 4294967296.0, np.float64(whole & 0xFFFFFFFF))
    return lane_max(gather_short(address, 0, kind - INT32)), 0.0


@helper
def _copy(address: int, stride: int, dtype: Any, count: int, out: np.ndarray, at: int) -> Any:
    """Returns each lane's largest size."""
    largest = zeros(1)
    for row in range(0, count, LANES):
        value = gather(address + row * stride, stride, dtype)
        store(out, at + row, value)
        largest = larger_size(largest, value)
    return largest


@helper
def _split_integers(address: int, stride: int, count: int, out: np.ndarray, at: int) -> None:
    """For int64 values that a float would round, such as timestamps. The low half comes first."""
    for row in range(0, count, LANES):
        upper = gather(address + row * stride + 4, stride, np.int32) * 2.0**32
        high, low = two_sum(upper, gather(address + row * stride, stride, np.uint32))
        store(out, at + row, high)
        store(out, at + TILE + row, low)


@routine
def widen(table: np.ndarray, column: int, start: int, count: int, out: np.ndarray, at: int) -> None:
    """Write a column's values as pairs, at out[at:] and out[at + TILE:], padded with zeros."""
    stride, kind = table[column].stride, table[column].kind
    address = table[column].address + start * stride
    for row in range(0, padded(count), LANES):
        store(out, at + TILE + row, zeros(1))
    done = count - count % LANES
    if kind == FLOAT64:
        _copy(address, stride, np.float64, done, out, at)
    elif kind == FLOAT32:
        _copy(address, stride, np.float32, done, out, at)
    elif kind == INT64:
        if lane_max(_copy(address, stride, np.int64, done, out, at)) >= WHOLE_LIMIT:
            _split_integers(address, stride, done, out, at)
    elif INT32 <= kind <= UINT8:
        for row in range(0, done, LANES):
            store(out, at + row, gather_short(address + row * stride, stride, kind - INT32))
    else:
        done = 0
    for row in range(done, padded(count)):
        value = read_value(address + row * stride, kind) if row < count else (0.0, 0.0)
        out[at + row], out[at + TILE + row] = value
