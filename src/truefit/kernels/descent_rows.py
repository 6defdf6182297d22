"""Stochastic descent: shuffling rows, reading them where they lie, and stepping on them.

The table's columns are the weights, the frequencies, the dense predictors and the response.
A row becomes [1, predictors] with entry j equal to (value·SCALE - SHIFT)·FACTOR, by rows of
`frame`, whose last two entries belong to the response and the weights.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from truefit.kernels.columns import ADDRESS, FLOAT32, FLOAT64, KIND, STRIDE, _value
from truefit.kernels.compiled import helper, kernel, routine
from truefit.kernels.descent_steps import (
    ADAM,
    ANCHOR_GRADIENT,
    GRADIENT,
    MEAN,
    MOMENTUM,
    PENALTY,
    POSITION,
    WORK,
    settle,
    share_of_mean,
    take_step,
)
from truefit.kernels.lanes import (
    LANES,
    Vectors,
    lane_sum,
    load,
    multiply_add,
    peek,
    prefetch,
    store,
    zeros,
)
from truefit.kernels.survey import FIRST_DATA, is_weighted

SCALE, SHIFT, FACTOR = range(3)
RESPONSE, WEIGHTS = -2, -1
SCATTERED = -1  # in place of a kind, where a row's predictors are not side by side in memory

_LINE = 64
_LINES_AHEAD = 64  # enough fetches under way to hide the wait for memory


@intrinsic
def _load_where(_: Any, test: Any, address: Any, dtype: Any) -> Any:
    """Adjacent floats in the lanes where `test` is above zero. Other lanes read nothing."""
    bits = dtype.instance_type.bitwidth

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (test,) = cgutils.unpack_tuple(builder, values[0])
        vector = ir.VectorType(context.get_value_type(dtype.instance_type), LANES)
        arguments = [
            builder.inttoptr(values[1], vector.as_pointer()),
            ir.IntType(32)(1),
            builder.fcmp_ordered(">", test, test.type(None)),
            vector(None),
        ]
        shape = ir.FunctionType(vector, [argument.type for argument in arguments])
        name = f"llvm.masked.load.v{LANES}f{bits}.p0"
        value = builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments)
        return cgutils.pack_array(
            builder, [builder.fpext(value, test.type) if bits < 64 else value]
        )

    return Vectors(1)(test, types.intp, dtype), generate


@kernel
def deal(order: np.ndarray, start: int, seed: int, replace: bool, out: np.ndarray) -> None:
    """Fill `out` with random entries of `order`: any, or the next of a Fisher-Yates shuffle."""
    counter = np.uint64(seed)
    for i in range(len(out)):
        counter += np.uint64(0x9E3779B97F4A7C15)  # SplitMix64
        bits = (counter ^ counter >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        fraction = np.int64(bits >> np.uint64(11)) * 2.0**-53
        first = 0 if replace else start + i
        chosen = np.uint64(first + np.int64(fraction * (len(order) - first)))
        out[i] = order[chosen]
        if not replace:
            order[chosen] = order[first]
            order[first] = out[i]


@helper
def _cell(table: np.ndarray, column: int, row: int, scale: float, shift: float) -> float:
    address, kind = table[column, ADDRESS] + row * table[column, STRIDE], table[column, KIND]
    if kind == FLOAT64:
        return peek(address, np.float64) * scale - shift
    return _other_cell(address, kind, scale, shift)


@routine
def _other_cell(address: int, kind: int, scale: float, shift: float) -> float:
    high, low = _value(address, kind)
    return (high * scale - shift) + low * scale


@kernel
def copy_rows(table: np.ndarray, scales: np.ndarray, shifts: np.ndarray, out: np.ndarray) -> None:
    """Write the table's columns side by side, scaled and shifted."""
    for first in range(0, len(out), 64):
        for j in range(len(table)):
            for row in range(first, min(first + 64, len(out))):
                out[row, j] = _cell(table, j, row, scales[j], shifts[j])


@helper
def _read(source: tuple, row: int, state: np.ndarray) -> tuple[float, float, float]:
    """Put a row in state[WORK]. Returns its weight, squared length and product with the position."""
    table, kind, places, frame, starts, columns, values = source
    size, span = state.shape[1], frame.shape[1]
    if kind == SCATTERED:
        if len(starts):
            for k in range(0, size, LANES):
                store(state, WORK * size + k, load(frame, SHIFT * span + k) * -1.0)
            for at in range(starts[row], starts[row + 1]):
                state[WORK, columns[at]] += values[at] * frame[SCALE, columns[at]]
        state[WORK, 0] = 1.0
        for column in range(len(places)):
            j = places[column]
            state[WORK, j] = _cell(
                table, FIRST_DATA + column, row, frame[SCALE, j], frame[SHIFT, j]
            )
    address = table[FIRST_DATA, ADDRESS] + row * table[FIRST_DATA, STRIDE]
    length, product = zeros(1), zeros(1)
    for k in range(0, size, LANES):
        scale, shift = load(frame, SCALE * span + k), load(frame, SHIFT * span + k)
        if kind == FLOAT64:
            value = _load_where(scale, address + 8 * (k - 1), np.float64) * scale - shift
        elif kind == FLOAT32:
            value = _load_where(scale, address + 4 * (k - 1), np.float32) * scale - shift
        else:
            value = load(state, WORK * size + k)
        value = value * load(frame, FACTOR * span + k)
        store(state, WORK * size + k, value)
        length = multiply_add(value, value, length)
        product = multiply_add(value, load(state, POSITION * size + k), product)
    weight = frame[SCALE, span + WEIGHTS]
    if is_weighted(table):
        weight = _cell(table, 0, row, weight, 0.0) * _cell(table, 1, row, 1.0, 0.0)
    return weight, lane_sum(length), lane_sum(product)


@helper
def _fetch(table: np.ndarray, kind: int, row: int, reads_response: bool) -> None:
    last = len(table) - 1
    if kind == SCATTERED:
        for column in range(FIRST_DATA, last):
            prefetch(table[column, ADDRESS] + row * table[column, STRIDE])
    else:
        offset = row * table[FIRST_DATA, STRIDE]
        end = table[last - 1, ADDRESS] + offset
        for address in range((table[FIRST_DATA, ADDRESS] + offset) & -_LINE, end + 1, _LINE):
            prefetch(address)
    if reads_response:
        prefetch(table[last, ADDRESS] + row * table[last, STRIDE])
    if is_weighted(table):
        prefetch(table[0, ADDRESS] + row * table[0, STRIDE])
        prefetch(table[1, ADDRESS] + row * table[1, STRIDE])


@kernel
def curvatures(source: tuple, state: np.ndarray, first: int, out: np.ndarray) -> None:
    """Each row's weight times its squared length, or -1 if it has no weight."""
    for i in range(len(out)):
        weight, length, _ = _read(source, first + i, state)
        out[i] = weight * length if weight > 0.0 else -1.0


@kernel
def row_steps(
    source: tuple,
    order: np.ndarray,
    state: np.ndarray,
    rule: np.ndarray,
    rates: np.ndarray,
    first: int,
    batch: int,
    filled: int,
    ends_epoch: bool,
    boost: float,
    most_curvature: float,
    trail: np.ndarray,
) -> None:
    """Visit rows in turn, and step whenever a batch is full. `filled` rows of one are already in.

    A row's gradient is its weight times `boost` times residual times the row; a batch's is their
    mean, plus the penalty's, plus state[ANCHOR_GRADIENT]. If `most_curvature` is finite, the
    position is an offset from the anchor, so the response cancels out; and a row with more
    curvature than that shares its weight among the several visits that it gets.
    """
    table, kind, frame = source[0], source[1], source[3]
    size, response, step = state.shape[1], frame.shape[1] + RESPONSE, 0
    is_anchored = most_curvature < math.inf
    is_plain = batch == 1 and rule[MOMENTUM] == 0.0 and rule[ADAM] == 0.0
    ahead = 2 + _LINES_AHEAD // (len(table) if kind == SCATTERED else 2 + len(table) // 8)
    for i in range(len(order)):
        _fetch(table, kind, order[min(i + ahead, len(order) - 1)], not is_anchored)
        weight, length, residual = _read(source, order[i], state)
        if not is_anchored:
            scale, shift = frame[SCALE, response], frame[SHIFT, response]
            residual -= _cell(table, len(table) - 1, order[i], scale, shift)
        elif weight * length > most_curvature:
            weight /= np.ceil(weight * length / most_curvature)
        weight *= boost
        if is_plain:
            rate, share = rates[step], share_of_mean(rule, first + step)
            pull = residual * (-rate * weight)
            for k in range(0, size, LANES):
                position = multiply_add(_shared(state, k), -rate, load(state, POSITION * size + k))
                settle(state, k, multiply_add(load(state, WORK * size + k), pull, position), share)
        else:
            for k in range(0, size, LANES):
                total = load(state, GRADIENT * size + k) if filled else zeros(1)
                total = multiply_add(load(state, WORK * size + k), residual * weight, total)
                store(state, GRADIENT * size + k, total)
            filled += 1
            if filled < batch and not (ends_epoch and i == len(order) - 1):
                continue
            # A short last batch is noisier than the automatic rate allows for.
            part = filled / batch if is_anchored else 1.0
            for k in range(0, size, LANES):
                total = load(state, GRADIENT * size + k) * (1.0 / filled) + _shared(state, k)
                store(state, GRADIENT * size + k, total * part)
            take_step(state, rule, rates[step], first + step)
            filled = 0
        if len(trail):
            for j in range(trail.shape[1]):
                trail[step, j] = state[MEAN, j]
        step += 1


@helper
def _shared(state: np.ndarray, k: int) -> Any:
    """One vector of the part of the gradient that is the same for every row."""
    size = state.shape[1]
    penalty, position = load(state, PENALTY * size + k), load(state, POSITION * size + k)
    return multiply_add(penalty, position, load(state, ANCHOR_GRADIENT * size + k))
