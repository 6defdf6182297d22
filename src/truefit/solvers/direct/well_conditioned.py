"""Many nearly uncorrelated columns, solved from the moments in time p² and not p³.

Conjugate gradients find the slopes. They would also converge on aliased columns, so a second run
from a random vector bounds the least eigenvalue, which settles the rank and the error. The factor
is left until something asks for it, as standard errors do.
"""

import math
from collections.abc import Sequence

import numpy as np

from truefit.base import threads
from truefit.kernels import conjugate_gradients
from truefit.kernels.conjugate_gradients import PRODUCT, RESIDUAL, SOLUTION, System
from truefit.kernels.triangle import row_start
from truefit.moments.factor import Factor, Regression
from truefit.moments.factorising import column_norms, factorise_later
from truefit.moments.state import Moments

_LEAST_COLUMNS = 400  # below this, a factor takes under a millisecond more
_COLUMNS_A_STEP = 8  # so many steps cost as much as the factor
_LEAST_STEPS = 12
_TOLERANCE = 1e-13
_FINE_TOLERANCE, _FINE_COLUMNS = 1e-15, 1200  # for slopes, while further steps take next to no time
_CHANCE = 1e-8  # that the random vector all but misses the least eigenvector
_MOST_MAGNIFICATION = 4e5  # of float64's roundings in the factor, as `factorise` allows
_BOUNDS = 2.0 ** -np.arange(0, 10, 0.5)  # that are tried for the least eigenvalue


def regress_without_factor(
    moments: Moments, intercept: bool, penalties: np.ndarray | None, targets: Sequence[int]
) -> tuple[Factor, list[Regression]] | None:
    """None unless the predictors prove well conditioned, and this way the quicker."""
    predictors, size = moments.predictors, 1 + moments.predictors
    most_steps = int(2 * predictors / (_COLUMNS_A_STEP * (1 + len(targets))))
    if predictors < _LEAST_COLUMNS or most_steps < _LEAST_STEPS or moments.is_exact:
        return None
    norms, slopes = column_norms(moments, intercept, penalties), slice(1, size)
    if not norms.is_varying[slopes].all():
        return None
    scales = np.append(0.0, (norms.spreads**2 + norms.penalties)[slopes] ** -0.5)
    sums, total = moments.sums * intercept, moments.gram.item(0)
    means = np.append(0.0, sums[slopes] / total)
    system = System(moments.gram[0], scales, means, norms.penalties[:size])
    rights = [np.random.default_rng(0).standard_normal(size) * (scales > 0)]
    rights += [
        (moments.gram[0, row_start(target) :][:size] - means * sums[target]) * scales
        for target in targets
    ]

    def task(which: int, _: int) -> tuple[np.ndarray, np.ndarray] | None:
        vectors, steps = conjugate_gradients.allocate(size), np.empty((most_steps, 2))
        vectors[RESIDUAL, :size] = rights[which]
        tolerance = _FINE_TOLERANCE if which and predictors <= _FINE_COLUMNS else _TOLERANCE
        taken = conjugate_gradients.solve(system, tolerance, vectors, steps)
        return None if taken < 0 else (vectors[:, :size], steps[:taken])

    runs = []
    for run in threads.in_order(task, [(k, k + 1) for k in range(len(rights))]):
        if run is None:
            return None
        runs.append(run)
    least = _least_eigenvalue(runs[0][1], _TOLERANCE * math.sqrt(np.sum(rights[0] ** 2)))
    diagonal = (moments.squares + norms.penalties)[:size] * scales**2
    roundings = np.sum((norms.tolerances[:size] * scales) ** 2)
    if not (diagonal.sum() <= _MOST_MAGNIFICATION * least and 16 * roundings < least):
        return None
    factor = factorise_later(moments, intercept, norms)
    return factor, [
        _regression(factor, system, target, right, vectors, least)
        for target, right, (vectors, _) in zip(targets, rights[1:], runs[1:], strict=True)
    ]


def _least_eigenvalue(steps: np.ndarray, residual: float) -> float:
    """A lower bound, or 0, from the steps that took a standard normal vector to this residual.

    The steps multiply each eigenvector's part by a polynomial in its eigenvalue, which falls from
    1 at zero to its first root. Where it is still large, so small a residual leaves no room.
    """
    value, direction = np.ones(len(_BOUNDS)), np.ones(len(_BOUNDS))
    is_below_roots = np.ones(len(_BOUNDS), bool)
    for length, kept in steps.tolist():
        value -= length * _BOUNDS * direction
        direction = value + kept * direction
        is_below_roots &= value > 0
    return float(_BOUNDS[is_below_roots & (value * _CHANCE >= residual)].max(initial=0))


def _regression(
    factor: Factor, system: System, target: int, right: np.ndarray, run: np.ndarray, least: float
) -> Regression:
    """Its errors are as in `kernels.regression`, with the least eigenvalue for the covariance."""
    moments, size, spread = factor.moments, len(right), factor.spreads.item(target)
    vector, slopes = np.zeros((2, moments.width)), run[SOLUTION] * system.scales
    mean = moments.gram.item(row_start(target)) / moments.gram.item(0) * factor.intercept
    vector[0, :size], vector[0, target] = slopes, -1.0
    vector[0, 0] = mean - np.sum(system.means * slopes)
    gradient, penalty = run[PRODUCT] - right, np.sum(system.penalties * slopes**2)
    explained = max(np.sum(run[SOLUTION] * (right - gradient)) + penalty, 0.0)
    residual, excess = max(spread**2 - explained, 0.0), np.sum(gradient**2) / least

    rounding = factor.epsilon * moments.squares  # of this arithmetic, beside the moments' own
    noise, terms = moments.noise + rounding, vector[0] ** 2
    squares_error = np.sum(noise * terms) + moments.relative_error * residual
    spread_error = np.sum(noise[:size] * system.scales**2) + moments.relative_error * size * least
    error = (math.sqrt(spread_error * squares_error) + math.sqrt(excess * least)) / least
    squares_error += excess + math.sqrt(size) / 2 * np.sum(rounding * terms)
    length = math.sqrt(np.sum((factor.spreads[:size] * slopes) ** 2))
    found = Regression(
        vector, float(residual), float(explained), float(penalty), error, float(squares_error)
    )
    return found.relative_to(max(length, spread / 1000), spread, False)
