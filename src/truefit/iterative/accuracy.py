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
_CHANCE = 2e-4  # that a probe misses a flatter direction, if there is one


def gradient_error(quadratic: Quadratic, slopes: np.ndarray, size: float) -> float:
    """The error that a gradient of this size would mean if the least curvature were 1."""
    scale = max(
        float(np.linalg.norm(quadratic.spreads * slopes)), math.sqrt(quadratic.total) / 1000
    )
    return math.sqrt(size) / scale + 2.0**-50 if scale else math.nan


def least_curvature_by_ridge(quadratic: Quadratic) -> float:
    """A lower bound, or 0 if there is none."""
    varies = quadratic.inverse_diagonal > 0
    least = (quadratic.penalties * quadratic.inverse_diagonal)[varies].min(initial=1)
    return least if least > 1e-200 else 0.0


def least_curvature_by_probe(quadratic: Quadratic, most_passes: int) -> float:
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
