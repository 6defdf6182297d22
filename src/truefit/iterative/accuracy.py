"""How far slopes may be from the exact ones, when only their gradient is known.

That is the gradient over the least curvature, both on standardised columns.
"""

import math

import numpy as np

from truefit.iterative.quadratic import Quadratic
from truefit.kernels.sparse_rows import conjugate_step
from truefit.problem import Source
from truefit.solvers import direct
from truefit.solvers.solution import Solution

_CHECKED_COLUMNS, _CHECKING_WORK = 500, 2e10
_PROBING_WORK = 3e7  # entries read, in all
_SPARE_PASSES = 100  # since a warm start or a loose tolerance ends a fit sooner than its probe
_FIRM = 1e-3  # a bound from the ridge that leaves a probe few digits to gain
_CHANCE = 2e-4  # that a probe misses a flatter direction, if there is one


def gradient_error(quadratic: Quadratic, slopes: np.ndarray, size: float) -> float:
    """The error that a gradient of this size would mean if the least curvature were 1."""
    scale = max(
        float(np.linalg.norm(quadratic.spreads * slopes)), math.sqrt(quadratic.total) / 1000
    )
    rounding = 2.0**-50 * (scale + math.sqrt(quadratic.total))  # by which a gradient may seem 0
    return (math.sqrt(size) + rounding) / scale if scale else math.nan


def allow_for_curvature(quadratic: Quadratic, solutions: list[Solution]) -> None:
    """Turn each `gradient_error` into a bound. A probe costs about what the fit did, so only a
    quick fit gets one."""
    least = _least_curvature_by_ridge(quadratic)
    passes, affordable = len(solutions[0].history), int(_PROBING_WORK / quadratic.work)
    unknowns = np.count_nonzero(quadratic.inverse_diagonal) + quadratic.intercept
    if least < _FIRM and unknowns <= solutions[0].sums.nobs and passes <= affordable:
        most_passes = min(2 * passes + _SPARE_PASSES, 2 * affordable)
        least = max(least, _least_curvature_by_probe(quadratic, most_passes))
    for solution in solutions:
        share = solution.error / least if least else math.nan
        solution.error = share / max(1 - share, 0.5)  # the exact slopes may be that much shorter


def _least_curvature_by_ridge(quadratic: Quadratic) -> float:
    """A lower bound, or 0 if there is none."""
    varies = quadratic.inverse_diagonal > 0
    least = (quadratic.penalties * quadratic.inverse_diagonal)[varies].min(initial=1)
    return least if least > 1e-200 else 0.0


def _least_curvature_by_probe(quadratic: Quadratic, most_passes: int) -> float:
    """A lower bound from conjugate gradients on a random gradient, or 0 if they do not finish.

    The fit's own iterations cannot give one, since a flat direction hardly shows in its gradient.
    A random gradient has about 1 in every direction, and the steps leave a share of at least
    1 - curvature·reach of that. So once almost nothing is left, no curvature is under 1/(2·reach).
    """
    inverse = quadratic.inverse_diagonal
    draws = np.random.default_rng(0).normal(size=len(inverse))
    gradient = np.divide(draws, np.sqrt(inverse), out=np.zeros(len(inverse)), where=inverse > 0)
    position, direction = np.zeros(len(inverse)), -gradient * inverse
    size, reach, stride = quadratic.size(gradient), 0.0, 1.0
    for _ in range(most_passes):
        product, curvature = quadratic.curvature(direction)
        if not curvature > 0 or (reach := reach + stride * size / curvature) > 1e12:
            break
        before = size
        size = conjugate_step(position, gradient, direction, product, curvature, inverse, size)
        stride = 1 + stride * size / before
        if size <= (_CHANCE / 2) ** 2:
            return 1 / (2 * reach)
    return 0.0


def check_against_summary(source: Source, solutions: list[Solution], work: int) -> bool:
    """Where a summary is cheap, measure each solution's error against the exact slopes.
    Returns whether that could be done."""
    design = source.designs[0]
    width = len(design.predictors)
    if not source.summarise or width > _CHECKED_COLUMNS or work * width > _CHECKING_WORK:
        return False
    exact = direct.solve(
        source.summarise(),
        design.intercept,
        True,
        solutions[0].ridge,
        False,
        source.exact_moments,
        source.reread,
    )
    factor = exact[0].factor
    assert factor is not None
    if factor.is_varying(factor.aliased).any():
        return False
    for solution, best in zip(solutions, exact, strict=True):
        solution.error = best.distance_to(solution.line)
    return True
