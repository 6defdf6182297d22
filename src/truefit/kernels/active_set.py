"""The lasso's optimum from cross-products, by an active set, with a bound on its error.

Where the signs are known the optimum solves a linear system. A column leaves when its slope reaches
zero, and enters when it has an excess. Each step lowers the objective, so the search ends, and it
ends only where the optimality conditions hold. `lasso_steps` defines the terms.
"""

import math

import numpy as np

from truefit.kernels.compiled import helper, kernel, routine
from truefit.kernels.extended import pair_product, pair_sum
from truefit.kernels.fast_sums import dither_of
from truefit.kernels.lasso_steps import (
    ACTIVE,
    CHANGES,
    CHANGES_AT_PROBE,
    CORRELATIONS,
    PROBE,
    RELATION,
    SLOPES,
    Quadratic,
    State,
    adopt,
    correlate,
    direction_of,
    discrepancy,
    enter,
    excess_of,
    exchange,
    is_free,
    newton,
    project,
)
from truefit.kernels.updated_cholesky import (
    backward,
    clear,
    forward,
    get,
    put,
    times,
)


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
            excess = excess_of(problem, state, penalty, j, direction_of(problem, state, j))[0]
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
        excess, sign = violations[j] * state.sizes[j], direction_of(problem, state, j)
        violations[j] = 0.0
        if enter(problem, state, j, sign):
            entered += 1
        elif entered:  # an exchange needs the others' excesses to be zero
            break
        else:
            pivot, rounding, noise = project(problem, state, j, True)
            error = discrepancy(pivot, rounding, noise)
            is_clear = excess > error * (norm + error) + math.sqrt(noise) * doubt
            if is_clear and exchange(problem, state, j, sign, 10.0 * error):
                return True
    return entered > 0


@routine
def _inverse_norm(state: State) -> float:
    """By inverse iteration from a random vector."""
    vectors, count = state.vectors, state.counts[ACTIVE]
    if state.counts[CHANGES] == state.counts[CHANGES_AT_PROBE] and state.inverse_norm[0] < 1e3:
        return state.inverse_norm[0]
    clear(vectors, PROBE)
    norm = 0.0
    for k in range(count):
        vectors[0, PROBE, k] = dither_of(state.active[k])[1] - 1.5
        norm += vectors[0, PROBE, k] ** 2
    for _ in range(2):
        for k in range(count):
            scaled = vectors[0, PROBE, k] * state.sizes[state.active[k]] / math.sqrt(norm)
            put(vectors, PROBE, k, (scaled, 0.0))
        forward(state.upper, count, vectors, PROBE)
        backward(state.upper, count, vectors, PROBE)
        norm = 0.0
        for k in range(count):
            vectors[0, PROBE, k] *= state.sizes[state.active[k]]
            norm += vectors[0, PROBE, k] ** 2
    state.inverse_norm[0], state.counts[CHANGES_AT_PROBE] = math.sqrt(norm), state.counts[CHANGES]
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
        sign, margin = direction_of(problem, state, j), _margin(problem, penalty, j, doubt)
        slack = 4.0 * (problem.tolerances[j] + coarsest * state.sizes[j]) * norm
        if sign * vectors[0, CORRELATIONS, j] < threshold * (1.0 - 1e-15) - 4.0 * margin - slack:
            continue
        excess = excess_of(problem, state, penalty, j, sign)[0]
        pivot, rounding, noise = project(problem, state, j, True)
        margin += math.sqrt(noise) * doubt
        length, latest, error = state.sizes[j] ** 2, -1, discrepancy(pivot, rounding, noise)
        for k in range(state.counts[ACTIVE]):
            share = abs(vectors[0, RELATION, k]) * state.sizes[state.active[k]]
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
            lowers = state.signs[state.active[latest]] * vectors[0, RELATION, latest]
            if is_free(problem, penalty, j):
                sign = 1.0 if lowers > 0.0 else -1.0
            if sign * lowers > 0.0 and exchange(problem, state, j, sign, 10.0 * error):
                return -1.0
    return shift


@routine
def _solve(problem: Quadratic, state: State, penalty: float, ties: np.ndarray) -> float:
    """Returns the slopes' error as `Fit.digits` means it, which is infinite if the search fails."""
    last, refinements, moves = len(problem.spreads) - 1, 0, 0
    doubt = _measure(problem, state)[0]
    for _ in range(20 * last + 100):
        newton(problem, state, penalty, doubt)
        correlate(problem, state)
        doubt, norm, size = _measure(problem, state)
        remaining, margins = 0.0, 0.0
        for k in range(state.counts[ACTIVE]):
            j = state.active[k]
            excess = excess_of(problem, state, penalty, j, state.signs[j])[0]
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
    adopt(problem, state)
    correlate(problem, state)
    for at in range(first, last):
        errors[at] = _solve(problem, state, penalties[at], ties[at])
        for j in range(len(problem.spreads)):
            value = get(state.vectors, SLOPES if j else CORRELATIONS, j)
            coefficients[0, at, j], coefficients[1, at, j] = value
