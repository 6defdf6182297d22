"""Lower bounds on the loss's least curvature, on standardised columns."""

import math

import numpy as np

from truefit.kernels.sparse_rows import inner
from truefit.solvers.iterative.conjugate import LEAST_SQUARED_NORM, Curvature, steps
from truefit.solvers.iterative.quadratic import Quadratic

_CHANCE = 2e-4  # that a probe misses a flatter direction, if there is one
_NULL = 1e-12  # a direction that moves the fitted values by so little has no curvature


def by_ridge(quadratic: Quadratic) -> float:
    varies = quadratic.inverse_diagonal > 0
    least = (quadratic.penalties * quadratic.inverse_diagonal)[varies].min(initial=1)
    return least if least > 1e-200 else 0.0


def by_probe(quadratic: Quadratic, max_iterations: int) -> Curvature:
    """From fitting a response of zeros, starting at random slopes.

    The fit's own iterations give no bound, since a flat direction hardly shows in its gradient.
    Random slopes have about 1 in every direction, and the steps leave a share of at least
    1 - curvature·t of that, where t is their `ritz_trace`. So once almost nothing is left, no
    curvature is under 1/(2·t).
    What no step can remove lies in the null space.
    """
    quadratic, inverse = quadratic.fitting(None), quadratic.inverse_diagonal
    diagonal = np.divide(1, inverse, out=np.zeros(len(inverse)), where=inverse > 0)
    flat = (_NULL**2 * diagonal + 4 * quadratic.tolerances**2) * (inverse > 0)
    slopes = np.random.default_rng(0).normal(size=len(inverse)) * np.sqrt(inverse)
    ritz_trace, iterations, previous = 0.0, 0, math.inf

    def is_gone() -> bool:
        return inner(slopes * diagonal, slopes) <= (_CHANCE / 2) ** 2

    while not is_gone():
        gradient, squares = quadratic.curvature(slopes)
        if squares <= (null_squares := inner(slopes * flat, slopes)):
            null = null_squares / inner(slopes * diagonal, slopes)
            return Curvature(
                1 / max(2 * ritz_trace, 1), slopes, math.sqrt(null_squares), null, iterations
            )
        if iterations >= max_iterations or squares > previous / 2:
            return Curvature()
        previous, earlier = squares, ritz_trace
        for step in steps(quadratic, slopes, gradient, inverse):
            iterations, ritz_trace = iterations + 1, earlier + step.ritz_trace
            squares -= step.decrease
            # The updated sum of squares has only so many digits. Past them, use the gradient.
            left = squares if squares > 1e-12 * previous else step.squared_norm * ritz_trace
            is_null = (
                left <= inner(slopes * flat, slopes) / 4
                or step.squared_norm <= LEAST_SQUARED_NORM * left
            )
            if is_null or is_gone() or iterations == max_iterations:
                break
    return Curvature(1 / max(2 * ritz_trace, 1))
