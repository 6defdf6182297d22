"""The lasso's optimum from cross-products, by an active set, with a bound on its error.

With G the products of the predictors and the response, v the slopes followed by -1, D a ridge and
t the thresholds, it minimises ½·vᵀ·(G + D)·v + Σ t·|v|. Where the signs are known that is a linear
system. A column leaves when its slope reaches zero, and enters when its *correlation* with the
residuals, -(G + D)·v, exceeds its threshold. Each step lowers the objective, so the search ends,
and it ends only where the optimality conditions hold.

Arrays of three axes are in either precision: see `updated_cholesky`.
"""

import math
from typing import NamedTuple

import numpy as np

from truefit.kernels.compiled import helper, kernel, routine
from truefit.kernels.extended import Pair, pair_product, pair_quotient, pair_sum
from truefit.kernels.fast_sums import dither_of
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
SLOPES, CORRELATIONS, _EXCESS, _STEP, _PROJECTION, _RELATION, _PROBE, VECTORS = range(
    FIRST_FREE, FIRST_FREE + 8
)
# Entries of `counts`.
ACTIVE, _CHANGES, _CHANGES_AT_PROBE, COUNTS = range(4)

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
    _correlate(problem, state)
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
def _correlate(problem: Quadratic, state: State) -> None:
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
def _excess(problem: Quadratic, state: State, penalty: float, j: int, sign: float) -> Pair:
    """How far a column's correlation, in the direction of `sign`, is above its threshold."""
    threshold = pair_product(get(problem.factors, 0, j), (-penalty, 0.0))
    return pair_sum(times(get(state.vectors, CORRELATIONS, j), sign), threshold)


@helper
def _is_free(problem: Quadratic, penalty: float, j: int) -> bool:
    """Whether a slope may pass through zero, as the objective has no corner there."""
    return penalty * problem.factors[0, 0, j] == 0.0 and not problem.positive


@helper
def _direction(problem: Quadratic, state: State, j: int) -> float:
    return 1.0 if problem.positive or state.vectors[0, CORRELATIONS, j] >= 0.0 else -1.0


@routine
def _project(problem: Quadratic, state: State, j: int, in_full: bool) -> tuple[Pair, float, float]:
    """Regress a column on the active ones. Returns the sum of squares that they leave, and how much
    of it could be roundings of the data, and of the products. `_RELATION` gets the coefficients if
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
        clear(vectors, _RELATION)
        add_multiple(vectors, _RELATION, (1.0, 0.0), vectors, _PROJECTION, 0, count)
        backward(state.upper, count, vectors, _RELATION)
        for k in range(count):
            multiple = vectors[0, _RELATION, k]
            tolerance += abs(multiple) * problem.tolerances[state.active[k]]
            noise += multiple * multiple * problem.noise[state.active[k]]
    return pivot, 0.0 if state.ridges[j] else tolerance * tolerance, 4.0 * noise


@helper
def _discrepancy(pivot: Pair, rounding: float, noise: float) -> float:
    """For a dependent column: the norm by which roundings of the data may have moved it."""
    return math.sqrt(min(rounding, 16.0 * (max(pivot[0], 0.0) + noise)))


@routine
def _enter(problem: Quadratic, state: State, j: int, sign: float) -> bool:
    """Make a column active, unless those that are active reproduce it."""
    pivot, rounding, noise = _project(problem, state, j, len(state.upper) > 1)
    if not pivot[0] > rounding + noise:
        return False
    count = state.counts[ACTIVE]
    append(state.upper, count, state.vectors, _PROJECTION, pivot)
    state.active[count], state.signs[j] = j, sign
    state.counts[ACTIVE] += 1
    state.counts[_CHANGES] += 1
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
def _newton(problem: Quadratic, state: State, penalty: float, doubt: float) -> None:
    """Go to the least objective that the signs allow, dropping each slope that reaches zero."""
    vectors = state.vectors
    for k in range(state.counts[ACTIVE]):
        j = state.active[k]
        excess = _excess(problem, state, penalty, j, state.signs[j])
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
            if _is_free(problem, penalty, j):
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
            if _is_free(problem, penalty, j):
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
def _exchange(problem: Quadratic, state: State, j: int, sign: float, negligible: float) -> bool:
    """Let a dependent column take over from those in `_RELATION`, which changes no fitted value,
    until one of their slopes is zero."""
    vectors, blocker, length = state.vectors, -1, (math.inf, 0.0)
    for k in range(state.counts[ACTIVE]):
        i = state.active[k]
        if sign * state.signs[i] * vectors[0, _RELATION, k] * state.sizes[i] > negligible:
            reach = pair_quotient(get(vectors, SLOPES, i), times(get(vectors, _RELATION, k), sign))
            if reach[0] < length[0]:
                blocker, length = k, reach
    if blocker < 0:
        return False
    _move(state, _RELATION, times(length, -sign))
    _leave(state, blocker)
    put(vectors, SLOPES, j, times(length, sign))
    _adopt(problem, state)
    _correlate(problem, state)
    return True


@routine
def _adopt(problem: Quadratic, state: State) -> None:
    """Make active each column that has a slope, or else take its slope away."""
    for j in range(1, len(problem.spreads) - 1):
        slope = state.vectors[0, SLOPES, j]
        is_new = slope != 0.0 and state.signs[j] == 0.0
        if is_new and not _enter(problem, state, j, 1.0 if slope > 0.0 else -1.0):
            put(state.vectors, SLOPES, j, (0.0, 0.0))


@routine
def _measure(problem: Quadratic, state: State) -> tuple[float, float, float]:
    """The root of the noise in the residuals' squares, their norm, and that of the slopes."""
    vectors, last = state.vectors, len(problem.spreads) - 1
    noise, size = problem.noise[last], 0.0
    squares = get(vectors, CORRELATIONS, last)
    for k in range(state.counts[ACTIVE]):
        j = state.active[k]
        slope = get(vectors, SLOPES, j)
        noise += problem.noise[j] * slope[0] ** 2
        size += (problem.spreads[j] * slope[0]) ** 2
        squares = pair_sum(squares, times(pair_product(slope, get(vectors, CORRELATIONS, j)), -1.0))
    return math.sqrt(noise), math.sqrt(max(squares[0], 0.0) + noise), math.sqrt(size)


@helper
def _margin(problem: Quadratic, penalty: float, j: int, doubt: float) -> float:
    """The error of a column's excess."""
    relative = problem.relative_error * penalty * problem.factors[0, 0, j]
    return math.sqrt(problem.noise[j]) * doubt + relative


@routine
def _admit(problem: Quadratic, state: State, penalty: float, doubt: float, norm: float) -> bool:
    """Bring in the columns that most exceed their thresholds. Returns whether any came."""
    width, violations, entered = len(problem.spreads), state.violations, 0
    for j in range(1, width - 1):
        violations[j] = 0.0
        is_near = abs(state.vectors[0, CORRELATIONS, j]) >= penalty * problem.factors[0, 0, j]
        if is_near and state.signs[j] == 0.0 and problem.spreads[j] > 0.0:
            excess = _excess(problem, state, penalty, j, _direction(problem, state, j))[0]
            if excess > _margin(problem, penalty, j, doubt):
                violations[j] = excess / state.sizes[j]
    most = 4 + state.counts[ACTIVE] // 4
    for _ in range(width):
        j = 1
        for other in range(2, width - 1):
            if violations[other] > violations[j]:
                j = other
        if width < 3 or violations[j] == 0.0 or entered == most:
            break
        excess, sign = violations[j] * state.sizes[j], _direction(problem, state, j)
        violations[j] = 0.0
        if _enter(problem, state, j, sign):
            entered += 1
        elif entered:  # an exchange needs the others' excesses to be zero
            break
        else:
            pivot, rounding, noise = _project(problem, state, j, True)
            error = _discrepancy(pivot, rounding, noise)
            is_clear = excess > error * (norm + error) + math.sqrt(noise) * doubt
            if is_clear and _exchange(problem, state, j, sign, 10.0 * error):
                return True
    return entered > 0


@routine
def _inverse_norm(state: State) -> float:
    """By inverse iteration from a random vector."""
    vectors, count = state.vectors, state.counts[ACTIVE]
    if state.counts[_CHANGES] == state.counts[_CHANGES_AT_PROBE] and state.inverse_norm[0] < 1e3:
        return state.inverse_norm[0]
    clear(vectors, _PROBE)
    norm = 0.0
    for k in range(count):
        vectors[0, _PROBE, k] = dither_of(state.active[k])[1] - 1.5
        norm += vectors[0, _PROBE, k] ** 2
    for _ in range(2):
        for k in range(count):
            scaled = vectors[0, _PROBE, k] * state.sizes[state.active[k]] / math.sqrt(norm)
            put(vectors, _PROBE, k, (scaled, 0.0))
        forward(state.upper, count, vectors, _PROBE)
        backward(state.upper, count, vectors, _PROBE)
        norm = 0.0
        for k in range(count):
            vectors[0, _PROBE, k] *= state.sizes[state.active[k]]
            norm += vectors[0, _PROBE, k] ** 2
    state.inverse_norm[0], state.counts[_CHANGES_AT_PROBE] = math.sqrt(norm), state.counts[_CHANGES]
    return state.inverse_norm[0]


@routine
def _examine_borderline(
    problem: Quadratic,
    state: State,
    penalty: float,
    doubt: float,
    norm: float,
    may_move: bool,
    ties: np.ndarray,
) -> float:
    """For inactive columns whose excess may be zero: how far their entering could move the slopes.

    One that the active columns reproduce is a *tie*: the optimum is then not unique. Of the optima
    the one that favours earlier columns is wanted, and after a step towards it this returns -1.
    """
    vectors, coarsest, shift = state.vectors, 0.0, 0.0
    for k in range(state.counts[ACTIVE]):
        i = state.active[k]
        coarsest = max(coarsest, problem.tolerances[i] / state.sizes[i])
    for j in range(1, len(problem.spreads) - 1):
        ties[j] = False
        threshold = penalty * problem.factors[0, 0, j]
        if state.signs[j] != 0.0 or problem.spreads[j] == 0.0 or threshold > 1e100:
            continue
        sign, margin = _direction(problem, state, j), _margin(problem, penalty, j, doubt)
        slack = 4.0 * (problem.tolerances[j] + coarsest * state.sizes[j]) * norm
        if sign * vectors[0, CORRELATIONS, j] < threshold * (1.0 - 1e-15) - 4.0 * margin - slack:
            continue
        excess = _excess(problem, state, penalty, j, sign)[0]
        pivot, rounding, noise = _project(problem, state, j, True)
        margin += math.sqrt(noise) * doubt
        length, latest, error = state.sizes[j] ** 2, -1, _discrepancy(pivot, rounding, noise)
        for k in range(state.counts[ACTIVE]):
            share = abs(vectors[0, _RELATION, k]) * state.sizes[state.active[k]]
            length += share * share
            is_latest = latest < 0 or state.active[k] > state.active[latest]
            if is_latest and share > 1e-9 * state.sizes[j] + 100.0 * error:
                latest = k
        if pivot[0] > rounding + noise:
            shift = max(shift, (excess + margin) * math.sqrt(length) / pivot[0])
            continue
        margin += error * (norm + error)
        if excess < -margin:
            continue
        if excess > 2.0 * margin or noise > 1e-24 * length:
            return math.inf
        ties[j] = True
        if may_move and latest >= 0 and state.active[latest] > j:
            lowers = state.signs[state.active[latest]] * vectors[0, _RELATION, latest]
            if _is_free(problem, penalty, j):
                sign = 1.0 if lowers > 0.0 else -1.0
            if sign * lowers > 0.0 and _exchange(problem, state, j, sign, 10.0 * error):
                return -1.0
    return shift


@routine
def _solve(problem: Quadratic, state: State, penalty: float, ties: np.ndarray) -> float:
    """Returns the slopes' error as `Fit.digits` means it, which is infinite if the search fails."""
    last, refinements, moves = len(problem.spreads) - 1, 0, 0
    doubt = _measure(problem, state)[0]
    for _ in range(20 * last + 100):
        _newton(problem, state, penalty, doubt)
        _correlate(problem, state)
        doubt, norm, size = _measure(problem, state)
        remaining, margins = 0.0, 0.0
        for k in range(state.counts[ACTIVE]):
            j = state.active[k]
            excess = _excess(problem, state, penalty, j, state.signs[j])[0]
            remaining += (excess / state.sizes[j]) ** 2
            margins += (_margin(problem, penalty, j, doubt) / state.sizes[j]) ** 2
        if remaining > margins and refinements < 3:
            refinements += 1
            continue
        refinements = 0
        if _admit(problem, state, penalty, doubt, norm):
            continue
        # Among many columns that are copies but for roundings, the moves could go round for ever.
        may_move, moves = moves < 4 * state.counts[ACTIVE] + 20, moves + 1
        shift = _examine_borderline(problem, state, penalty, doubt, norm, may_move, ties)
        if shift >= 0.0:
            inverse = _inverse_norm(state)
            error = inverse * math.sqrt(remaining + margins) + shift
            error += problem.relative_error * math.sqrt(inverse) * norm
            return error / max(size, problem.spreads[last] / 1000.0) if error else 0.0
    return math.inf


@kernel
def follow(
    problem: Quadratic,
    state: State,
    penalties: np.ndarray,
    coefficients: np.ndarray,
    errors: np.ndarray,
    ties: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Solve for some of the penalties in turn, each from the slopes of the one before."""
    _adopt(problem, state)
    _correlate(problem, state)
    for at in range(first, last):
        errors[at] = _solve(problem, state, penalties[at], ties[at])
        for j in range(len(problem.spreads)):
            value = get(state.vectors, SLOPES if j else CORRELATIONS, j)
            coefficients[0, at, j], coefficients[1, at, j] = value
