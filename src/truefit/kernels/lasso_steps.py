"""The steps of the lasso's search on cross-products. `active_set` says when each is taken.

With G the products of the predictors and the response, v the slopes followed by -1, D a ridge and
t the thresholds, the objective is ½·vᵀ·(G + D)·v + Σ t·|v|. A column's *correlation* with the
residuals is its entry of -(G + D)·v, and its *excess* is how far that is above its threshold.

Arrays of three axes are in either precision: see `updated_cholesky`.
"""

import math
from typing import NamedTuple

import numpy as np

from truefit.kernels.compiled import helper, kernel, routine
from truefit.kernels.extended import Pair, pair_product, pair_quotient, pair_sum
from truefit.kernels.updated_cholesky import (
    FIRST_FREE,
    add_multiple,
    append,
    backward,
    clear,
    dot,
    forward,
    get,
    put,
    remove,
    times,
)

# Rows of `vectors`. The first two have an entry for each column, the rest for each active one.
SLOPES, CORRELATIONS, _EXCESS, _STEP, _PROJECTION, RELATION, PROBE, VECTORS = range(
    FIRST_FREE, FIRST_FREE + 8
)
# Entries of `counts`.
ACTIVE, CHANGES, CHANGES_AT_PROBE, COUNTS = range(4)

_SUSPECT = 1e-4  # a column with no more than this share of its squares left may be dependent


class Quadratic(NamedTuple):
    """Arrays have an entry for each of [1, predictors, response]."""

    gram: np.ndarray  # centred, with each column's mean in place of its product with the ones
    factors: np.ndarray  # one row: each column's threshold at a penalty of 1
    spreads: np.ndarray  # the roots of the diagonal, with 0 for columns that cannot enter
    noise: np.ndarray  # as in `Moments`, with that of the arithmetic
    tolerances: np.ndarray  # as in `ColumnNorms`
    relative_error: float  # as in `Moments`
    positive: bool


class State(NamedTuple):
    upper: np.ndarray  # the factor of G + D on the active columns
    vectors: np.ndarray
    active: np.ndarray  # columns, in the factor's order
    signs: np.ndarray  # for each column, with 0 unless it is active
    ridges: np.ndarray  # D
    sizes: np.ndarray  # the roots of the diagonal of G + D
    violations: np.ndarray
    counts: np.ndarray
    inverse_norm: np.ndarray  # one entry: the latest estimate of that of G + D, scaled by `sizes`


@helper
def soft_threshold(value: float, threshold: float, positive: bool) -> float:
    if value > threshold:
        return value - threshold
    return value + threshold if value < -threshold and not positive else 0.0


@kernel
def sweep(problem: Quadratic, state: State, penalty: float, sweeps: int) -> None:
    """Coordinate descent in float64, which finds most of the active columns at little cost."""
    vectors, width = state.vectors, len(problem.spreads)
    correlate(problem, state)
    for _ in range(sweeps):
        is_settled = True
        for j in range(1, width - 1):
            if problem.spreads[j] == 0.0:
                continue
            old, curvature = vectors[0, SLOPES, j], state.sizes[j] ** 2
            pull = vectors[0, CORRELATIONS, j] + curvature * old
            threshold = penalty * problem.factors[0, 0, j]
            new = soft_threshold(pull, threshold, problem.positive) / curvature
            if new != old:
                add_multiple(vectors, CORRELATIONS, (old - new, 0.0), problem.gram, j, 0, width)
                vectors[0, CORRELATIONS, j] += (old - new) * state.ridges[j]
                vectors[0, SLOPES, j], is_settled = new, is_settled and old * new > 0.0
        if is_settled:
            return


@routine
def correlate(problem: Quadratic, state: State) -> None:
    """Entry 0 becomes the intercept, since the means stand in that column."""
    vectors, width = state.vectors, len(problem.spreads)
    clear(vectors, CORRELATIONS)
    for j in range(width - 1, 0, -1):
        if vectors[0, SLOPES, j] != 0.0:
            slope = times(get(vectors, SLOPES, j), -1.0)
            add_multiple(vectors, CORRELATIONS, slope, problem.gram, j, 0, width)
    for j in range(1, width - 1):
        if state.ridges[j] != 0.0:
            shrinkage = pair_product(get(vectors, SLOPES, j), (-state.ridges[j], 0.0))
            put(vectors, CORRELATIONS, j, pair_sum(get(vectors, CORRELATIONS, j), shrinkage))


@helper
def excess_of(problem: Quadratic, state: State, penalty: float, j: int, sign: float) -> Pair:
    """How far a column's correlation, in the direction of `sign`, is above its threshold."""
    threshold = pair_product(get(problem.factors, 0, j), (-penalty, 0.0))
    return pair_sum(times(get(state.vectors, CORRELATIONS, j), sign), threshold)


@helper
def is_free(problem: Quadratic, penalty: float, j: int) -> bool:
    """Whether a slope may pass through zero, as the objective has no corner there."""
    return penalty * problem.factors[0, 0, j] == 0.0 and not problem.positive


@helper
def direction_of(problem: Quadratic, state: State, j: int) -> float:
    return 1.0 if problem.positive or state.vectors[0, CORRELATIONS, j] >= 0.0 else -1.0


@routine
def project(problem: Quadratic, state: State, j: int, in_full: bool) -> tuple[Pair, float, float]:
    """Regress a column on the active ones. Returns the sum of squares that they leave, and how much
    of it could be roundings of the data, and of the products. `RELATION` gets the coefficients if
    they are wanted `in_full`, or if the column may be dependent."""
    vectors, count = state.vectors, state.counts[ACTIVE]
    clear(vectors, _PROJECTION)
    for k in range(count):
        put(vectors, _PROJECTION, k, get(problem.gram, j, state.active[k]))
    forward(state.upper, count, vectors, _PROJECTION)
    explained = times(dot(vectors, _PROJECTION, vectors, _PROJECTION, 0, count), -1.0)
    pivot = pair_sum(pair_sum(get(problem.gram, j, j), (state.ridges[j], 0.0)), explained)
    tolerance, noise = problem.tolerances[j], problem.noise[j]
    if in_full or pivot[0] <= _SUSPECT * state.sizes[j] ** 2:
        clear(vectors, RELATION)
        add_multiple(vectors, RELATION, (1.0, 0.0), vectors, _PROJECTION, 0, count)
        backward(state.upper, count, vectors, RELATION)
        for k in range(count):
            multiple = vectors[0, RELATION, k]
            tolerance += abs(multiple) * problem.tolerances[state.active[k]]
            noise += multiple * multiple * problem.noise[state.active[k]]
    return pivot, 0.0 if state.ridges[j] else tolerance * tolerance, 4.0 * noise


@helper
def discrepancy(pivot: Pair, rounding: float, noise: float) -> float:
    """For a dependent column: the norm by which roundings of the data may have moved it."""
    return math.sqrt(min(rounding, 16.0 * (max(pivot[0], 0.0) + noise)))


@routine
def enter(problem: Quadratic, state: State, j: int, sign: float) -> bool:
    """Make a column active, unless those that are active reproduce it."""
    pivot, rounding, noise = project(problem, state, j, len(state.upper) > 1)
    if not pivot[0] > rounding + noise:
        return False
    count = state.counts[ACTIVE]
    append(state.upper, count, state.vectors, _PROJECTION, pivot)
    state.active[count], state.signs[j] = j, sign
    state.counts[ACTIVE] += 1
    state.counts[CHANGES] += 1
    return True


@routine
def _leave(state: State, position: int) -> None:
    vectors, count, j = state.vectors, state.counts[ACTIVE], state.active[position]
    remove(state.upper, count, vectors, position)
    for k in range(position, count - 1):
        state.active[k] = state.active[k + 1]
        put(vectors, _EXCESS, k, get(vectors, _EXCESS, k + 1))
    put(vectors, SLOPES, j, (0.0, 0.0))
    state.signs[j] = 0.0
    state.counts[ACTIVE] -= 1


@routine
def _move(state: State, row: int, length: Pair) -> None:
    vectors = state.vectors
    for k in range(state.counts[ACTIVE]):
        j, change = state.active[k], pair_product(get(vectors, row, k), length)
        put(vectors, SLOPES, j, pair_sum(get(vectors, SLOPES, j), change))


@routine
def newton(problem: Quadratic, state: State, penalty: float, doubt: float) -> None:
    """Go to the least objective that the signs allow, dropping each slope that reaches zero.
    `doubt` is the root of the noise in the residuals' squares."""
    vectors = state.vectors
    for k in range(state.counts[ACTIVE]):
        j = state.active[k]
        excess = excess_of(problem, state, penalty, j, state.signs[j])
        put(vectors, _EXCESS, k, times(excess, state.signs[j]))
    while True:
        count, length, blocker = state.counts[ACTIVE], 1.0, -1
        clear(vectors, _STEP)
        for k in range(count):
            put(vectors, _STEP, k, get(vectors, _EXCESS, k))
        forward(state.upper, count, vectors, _STEP)
        backward(state.upper, count, vectors, _STEP)
        for k in range(count):
            j = state.active[k]
            if is_free(problem, penalty, j):
                continue
            slope, step = state.signs[j] * vectors[0, SLOPES, j], vectors[0, _STEP, k]
            end = state.signs[j] * pair_sum(get(vectors, SLOPES, j), get(vectors, _STEP, k))[0]
            # A slope that roundings alone could account for is zero.
            if 2.0 * end * state.sizes[j] ** 2 <= math.sqrt(problem.noise[j]) * doubt:
                reach = 1.0 if end > 0.0 else slope / abs(step) if slope > 0.0 else 0.0
                if reach <= length:
                    length, blocker = reach, k
        reached = length, 0.0
        if 0.0 < length < 1.0:
            slope_pair = get(vectors, SLOPES, state.active[blocker])
            reached = pair_quotient(times(slope_pair, -1.0), get(vectors, _STEP, blocker))
        _move(state, _STEP, reached)
        for k in range(count):
            j = state.active[k]
            if is_free(problem, penalty, j):
                state.signs[j] = 1.0 if vectors[0, SLOPES, j] >= 0.0 else -1.0
        if blocker < 0:
            return
        rest = pair_sum((1.0, 0.0), times(reached, -1.0))
        for k in range(count - 1, -1, -1):
            j = state.active[k]
            put(vectors, _EXCESS, k, pair_product(get(vectors, _EXCESS, k), rest))
            is_stuck = state.signs[j] * vectors[0, SLOPES, j] <= 0.0
            if k == blocker or (is_stuck and state.signs[j] * vectors[0, _STEP, k] <= 0.0):
                _leave(state, k)


@routine
def exchange(problem: Quadratic, state: State, j: int, sign: float, negligible: float) -> bool:
    """Let a dependent column take over from those in `RELATION`, which changes no fitted value,
    until one of their slopes is zero."""
    vectors, blocker, length = state.vectors, -1, (math.inf, 0.0)
    for k in range(state.counts[ACTIVE]):
        i = state.active[k]
        if sign * state.signs[i] * vectors[0, RELATION, k] * state.sizes[i] > negligible:
            reach = pair_quotient(get(vectors, SLOPES, i), times(get(vectors, RELATION, k), sign))
            if reach[0] < length[0]:
                blocker, length = k, reach
    if blocker < 0:
        return False
    _move(state, RELATION, times(length, -sign))
    _leave(state, blocker)
    put(vectors, SLOPES, j, times(length, sign))
    adopt(problem, state)
    correlate(problem, state)
    return True


@routine
def adopt(problem: Quadratic, state: State) -> None:
    """Make active each column that has a slope, or else take its slope away."""
    for j in range(1, len(problem.spreads) - 1):
        slope = state.vectors[0, SLOPES, j]
        is_new = slope != 0.0 and state.signs[j] == 0.0
        if is_new and not enter(problem, state, j, 1.0 if slope > 0.0 else -1.0):
            put(state.vectors, SLOPES, j, (0.0, 0.0))
