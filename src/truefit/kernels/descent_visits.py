"""Stochastic steps on rows whose predictors lie side by side in memory.

Rows come as (address, stride, bytes in a value, whether to leave them as they are). Entry j of
[1, predictors] is value·frame[0, j] + frame[1, j], and is not read where frame[0, j] is 0 in the
first and last vectors, which overhang the row.
"""

import math
from typing import Any

import numpy as np

from truefit.kernels.adjacent import load_floats, load_where
from truefit.kernels.compiled import helper, kernel
from truefit.kernels.descent_steps import (
    ADAM,
    ANCHOR_GRADIENT,
    AVERAGE_EVERY,
    AVERAGE_FROM,
    GRADIENT,
    MEAN,
    MOMENTUM,
    PENALTY,
    POSITION,
    WORK,
    follow,
    take_step,
)
from truefit.kernels.lanes import LANES, lane_sum, load, multiply_add, prefetch, store, zeros

# What a row does: a step of its own, with or without a shared part, or adding to a batch's.
_PLAIN, _ANCHORED, _PENALISED, _BATCHED = range(4)
_BYTES_AHEAD = 2048  # enough fetches under way to hide the wait for memory


@helper
def _vector(
    address: int, width: int, frame: np.ndarray, k: int, is_edge: bool, is_raw: bool
) -> Any:
    """Entries k onwards of [1, predictors]."""
    at = address + width * (k - 1)
    value = load_where(load(frame, k), at, width) if is_edge else load_floats(at, width)
    if is_raw and not is_edge:
        return value
    return multiply_add(value, load(frame, k), load(frame, frame.shape[1] + k))


@kernel
def squared_lengths(rows: tuple, frame: np.ndarray, order: np.ndarray, out: np.ndarray) -> None:
    width, last = rows[2], frame.shape[1] - LANES
    for i in range(len(order)):
        address = rows[0] + order[i] * rows[1]
        total = other = zeros(1)
        for k in range(0, last + 1, LANES):
            prefetch(address + _BYTES_AHEAD + width * k)
            value = _vector(address, width, frame, k, k == 0 or k == last, False)
            total, other = other, multiply_add(value, value, total)
        out[i] = lane_sum(total + other)


@helper
def _shared(state: np.ndarray, k: int) -> Any:
    """One vector of the part of the gradient that is the same for every row."""
    size = state.shape[1]
    penalty, position = load(state, PENALTY * size + k), load(state, POSITION * size + k)
    return multiply_add(penalty, position, load(state, ANCHOR_GRADIENT * size + k))


@helper
def _finish(state: np.ndarray, k: int, pull: float, rate: float, mode: int) -> Any:
    """Apply one vector of what the row in state[WORK] still owes. Returns that of the position."""
    size = state.shape[1]
    row, position = load(state, WORK * size + k), load(state, POSITION * size + k)
    if mode == _BATCHED:
        store(state, GRADIENT * size + k, multiply_add(row, pull, load(state, GRADIENT * size + k)))
        return position
    if mode == _PENALISED:
        position = multiply_add(_shared(state, k), -rate, position)
    elif mode == _ANCHORED:
        position = multiply_add(load(state, ANCHOR_GRADIENT * size + k), -rate, position)
    position = multiply_add(row, pull, position)
    store(state, POSITION * size + k, position)
    return position


@helper
def _sweep(visit: tuple, width: int, mode: int, is_raw: bool) -> tuple[float, float]:
    """Finish with one row while reading the next, and fetching one further on.

    Returns the new row's product with the position, and its squared length.
    """
    address, upcoming, frame, state, pull, rate = visit
    size = state.shape[1]
    last = size - LANES
    prefetch(upcoming)
    value = _vector(address, width, frame, 0, True, is_raw)
    product, length = value * _finish(state, 0, pull, rate, mode), value * value
    store(state, WORK * size, value)
    # Sums take turns with a spare, so that each addition need not wait for the one before.
    spare_product = spare_length = zeros(1)
    for k in range(LANES, last, LANES):
        prefetch(upcoming + width * k)
        value = _vector(address, width, frame, k, False, is_raw)
        position = _finish(state, k, pull, rate, mode)
        store(state, WORK * size + k, value)
        product, spare_product = spare_product, multiply_add(value, position, product)
        length, spare_length = spare_length, multiply_add(value, value, length)
    if last:
        prefetch(upcoming + width * (size - 2))
        value = _vector(address, width, frame, last, True, is_raw)
        product = multiply_add(value, _finish(state, last, pull, rate, mode), product)
        length = multiply_add(value, value, length)
        store(state, WORK * size + last, value)
    return lane_sum(product + spare_product), 0.0 if is_raw else lane_sum(length + spare_length)


@kernel
def row_steps(
    rows: tuple,
    frame: np.ndarray,
    order: np.ndarray,
    responses: np.ndarray,
    weights: np.ndarray,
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

    A row's gradient is `boost` times its weight (1 if there are none) times its residual times
    the row; a batch's is their mean, plus the penalty's, plus state[ANCHOR_GRADIENT]. If
    `most_curvature` is finite, the position is an offset from the anchor, so the responses cancel
    out; and a row with more curvature than that shares its weight among its several visits.
    """
    size, step, last = state.shape[1], 0, len(order) - 1
    is_anchored, width = most_curvature < math.inf, rows[2]
    mode = _ANCHORED if is_anchored else _PLAIN
    for j in range(size):
        mode = _PENALISED if state[PENALTY, j] else mode
    if batch > 1 or rule[MOMENTUM] or rule[ADAM]:
        mode = _BATCHED
    ahead, every = 2 + _BYTES_AHEAD // (size * width), np.int64(rule[AVERAGE_EVERY])
    average_from = np.int64(min(rule[AVERAGE_FROM], 2.0**62)) - first
    pull = rate = 0.0
    for i in range(len(order)):
        address = rows[0] + order[np.uint64(i)] * rows[1]
        upcoming = rows[0] + order[np.uint64(min(i + ahead, last))] * rows[1]
        visit = address, upcoming, frame, state, pull, rate
        # Constant arguments give each common case a loop of its own, twice as quick.
        if width == 8 and mode == _PLAIN and rows[3]:
            residual, length = _sweep(visit, 8, _PLAIN, True)
        elif width == 8 and mode == _ANCHORED:
            residual, length = _sweep(visit, 8, _ANCHORED, False)
        elif width == 8 and mode == _BATCHED:
            residual, length = _sweep(visit, 8, _BATCHED, False)
        else:
            residual, length = _sweep(visit, width, mode, False)
        weight = weights[np.uint64(i)] if len(weights) else 1.0
        if not is_anchored:
            residual -= responses[np.uint64(i)]
        elif weight * length > most_curvature:
            weight /= np.ceil(weight * length / most_curvature)
        if mode == _BATCHED:
            pull, filled = residual * weight, filled + 1
            is_step = filled == batch or (ends_epoch and i == last)
        else:
            rate, is_step = rates[np.uint64(step)], True
            pull = residual * (-rate * weight * boost)
        is_averaged = step >= average_from and (step - average_from) & (every - 1) == 0
        if i == last or (is_step and (mode == _BATCHED or is_averaged or len(trail))):
            for k in range(0, size, LANES):
                _finish(state, k, pull, rate, mode)
            pull = rate = 0.0
        if not is_step:
            continue
        if mode == _BATCHED:
            # A short last batch is noisier than the automatic rate allows for.
            part = filled / batch if is_anchored else 1.0
            for k in range(0, size, LANES):
                total = load(state, GRADIENT * size + k) * (boost / filled) + _shared(state, k)
                store(state, GRADIENT * size + k, total * part)
            take_step(state, rule, rates[step], first + step)
            for k in range(0, size, LANES):
                store(state, GRADIENT * size + k, zeros(1))
            filled = 0
        if is_averaged:
            follow(state, every / (step - average_from + every))
        if len(trail):
            for j in range(trail.shape[1]):
                trail[step, j] = state[MEAN if step >= average_from else POSITION, j]
        step += 1
    if step <= average_from:
        follow(state, 1.0)
