"""Stochastic steps on rows whose predictors lie side by side in memory."""

import math
from typing import Any, NamedTuple

import numpy as np

from truefit.kernels.adjacent import load_floats, load_where
from truefit.kernels.compiled import helper, kernel
from truefit.kernels.descent_steps import Rule, State, take_step, update_mean
from truefit.kernels.lanes import LANES, lane_sum, load, multiply_add, prefetch, store, zeros

# What a row does: a step of its own, with or without a shared part, or adding to a batch's.
_PLAIN, _ANCHORED, _PENALISED, _BATCHED = range(4)
_BYTES_AHEAD = 2048  # enough fetches under way to hide the wait for memory


class RowMajor(NamedTuple):
    """Entry j of [1, predictors] is value·scales[j] + offsets[j]. It is not read where the scale
    is 0 in the first and last vectors, which overhang the row."""

    address: int
    stride: int
    itemsize: int
    scales: np.ndarray
    offsets: np.ndarray


@helper
def _vector(rows: RowMajor, address: int, itemsize: int, k: int, is_edge: bool) -> Any:
    """Entries k onwards of [1, predictors]."""
    at, scales = address + itemsize * (k - 1), load(rows.scales, k)
    value = load_where(scales, at, itemsize) if is_edge else load_floats(at, itemsize)
    return multiply_add(value, scales, load(rows.offsets, k))


@kernel
def squared_lengths(rows: RowMajor, order: np.ndarray, out: np.ndarray) -> None:
    last = len(rows.scales) - LANES
    for i in range(len(order)):
        address = rows.address + order[i] * rows.stride
        total = other = zeros(1)
        for k in range(0, last + 1, LANES):
            prefetch(address + _BYTES_AHEAD + rows.itemsize * k)
            value = _vector(rows, address, rows.itemsize, k, k == 0 or k == last)
            total, other = other, multiply_add(value, value, total)
        out[i] = lane_sum(total + other)


@helper
def _shared(state: State, k: int) -> Any:
    """One vector of the part of the gradient that is the same for every row."""
    penalty, position = load(state.penalty, k), load(state.position, k)
    return multiply_add(penalty, position, load(state.anchor_gradient, k))


@helper
def _finish(state: State, k: int, multiple: float, rate: float, mode: int) -> Any:
    """Apply one vector of the pending step, by the row in state.work. Returns the position's."""
    row, position = load(state.work, k), load(state.position, k)
    if mode == _BATCHED:
        store(state.gradient, k, multiply_add(row, multiple, load(state.gradient, k)))
        return position
    if mode == _PENALISED:
        position = multiply_add(_shared(state, k), -rate, position)
    elif mode == _ANCHORED:
        position = multiply_add(load(state.anchor_gradient, k), -rate, position)
    position = multiply_add(row, multiple, position)
    store(state.position, k, position)
    return position


@helper
def _sweep(visit: tuple, itemsize: int, mode: int) -> tuple[float, float]:
    """Finish with one row while reading the next, and fetching one further on.

    Returns the new row's product with the position, and its squared length.
    """
    rows, address, upcoming, state, multiple, rate = visit
    size = len(state.position)
    last = size - LANES
    prefetch(upcoming)
    value = _vector(rows, address, itemsize, 0, True)
    product, length = value * _finish(state, 0, multiple, rate, mode), value * value
    store(state.work, 0, value)
    # Sums take turns with a spare, so that each addition need not wait for the one before.
    spare_product = spare_length = zeros(1)
    for k in range(LANES, last, LANES):
        prefetch(upcoming + itemsize * k)
        value = _vector(rows, address, itemsize, k, False)
        position = _finish(state, k, multiple, rate, mode)
        store(state.work, k, value)
        product, spare_product = spare_product, multiply_add(value, position, product)
        length, spare_length = spare_length, multiply_add(value, value, length)
    if last:
        prefetch(upcoming + itemsize * (size - 2))
        value = _vector(rows, address, itemsize, last, True)
        product = multiply_add(value, _finish(state, last, multiple, rate, mode), product)
        length = multiply_add(value, value, length)
        store(state.work, last, value)
    # Only steps from an anchor use the length.
    squared_length = 0.0 if mode == _PLAIN else lane_sum(length + spare_length)
    return lane_sum(product + spare_product), squared_length


@kernel
def row_steps(
    rows: RowMajor,
    order: np.ndarray,
    responses: np.ndarray,
    weights: np.ndarray,
    state: State,
    rule: Rule,
    rates: np.ndarray,
    first: int,
    batch: int,
    filled: int,
    ends_epoch: bool,
    weight_scale: float,
    max_curvature: float,
    path: np.ndarray,
) -> None:
    """Visit rows in turn, and step whenever a batch is full. `filled` rows of one are already in.

    A row's gradient is `weight_scale` times its weight (1 if there are none) times its residual
    times the row; a batch's is their mean, plus the penalty's, plus the anchor's. If
    `max_curvature` is finite, the position is an offset from the anchor, so the responses cancel
    out; and a row with more curvature than that shares its weight among its several visits.
    """
    size, step, last = len(state.position), 0, len(order) - 1
    is_anchored, itemsize = max_curvature < math.inf, rows.itemsize
    mode = _ANCHORED if is_anchored else _PLAIN
    for j in range(size):
        mode = _PENALISED if state.penalty[j] else mode
    if batch > 1 or rule.momentum or rule.adam_unit:
        mode = _BATCHED
    ahead, every = 2 + _BYTES_AHEAD // (size * itemsize), rule.average_every
    average_from = rule.average_from - first
    multiple = rate = 0.0
    for i in range(len(order)):
        address = rows.address + order[np.uint64(i)] * rows.stride
        upcoming = rows.address + order[np.uint64(min(i + ahead, last))] * rows.stride
        visit = rows, address, upcoming, state, multiple, rate
        # Constant arguments give each common case a loop of its own, twice as quick.
        if itemsize == 8 and mode == _PLAIN:
            residual, length = _sweep(visit, 8, _PLAIN)
        elif itemsize == 8 and mode == _ANCHORED:
            residual, length = _sweep(visit, 8, _ANCHORED)
        elif itemsize == 8 and mode == _BATCHED:
            residual, length = _sweep(visit, 8, _BATCHED)
        else:
            residual, length = _sweep(visit, itemsize, mode)
        weight = weights[np.uint64(i)] if len(weights) else 1.0
        if not is_anchored:
            residual -= responses[np.uint64(i)]
        elif weight * length > max_curvature:
            weight /= np.ceil(weight * length / max_curvature)
        if mode == _BATCHED:
            multiple, filled = residual * weight, filled + 1
            is_step = filled == batch or (ends_epoch and i == last)
        else:
            rate, is_step = rates[np.uint64(step)], True
            multiple = residual * (-rate * weight * weight_scale)
        is_averaged = step >= average_from and (step - average_from) & (every - 1) == 0
        if i == last or (is_step and (mode == _BATCHED or is_averaged or len(path))):
            for k in range(0, size, LANES):
                _finish(state, k, multiple, rate, mode)
            multiple = rate = 0.0
        if not is_step:
            continue
        if mode == _BATCHED:
            # A short last batch is noisier than the automatic rate allows for.
            part = filled / batch if is_anchored else 1.0
            for k in range(0, size, LANES):
                total = load(state.gradient, k) * (weight_scale / filled) + _shared(state, k)
                store(state.gradient, k, total * part)
            take_step(state, rule, rates[step], first + step)
            for k in range(0, size, LANES):
                store(state.gradient, k, zeros(1))
            filled = 0
        if is_averaged:
            update_mean(state, every / (step - average_from + every))
        if len(path):
            for j in range(path.shape[1]):
                path[step, j] = state.mean[j] if step >= average_from else state.position[j]
        step += 1
    if step <= average_from:
        update_mean(state, 1.0)
