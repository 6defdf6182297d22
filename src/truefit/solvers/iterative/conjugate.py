"""Preconditioned conjugate gradients on the normal equations, stopped by the loss that is left.

A *size* is a gradient's squared norm on standardised columns. The sum of squares is above its
least by no more than the size over the least curvature.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from truefit.kernels.sparse_rows import conjugate_step, inner
from truefit.model.solution import Sums
from truefit.solvers.iterative.quadratic import Quadratic

# Of the sum of squares. So small a size leaves under 1e-4 of the loss even at condition 1e10.
LEAST_SIZE = 1e-24
ROUNDING = 2.0**-100  # of the sum of squares, in each column's squared gradient
_DRIFT = 1e-26  # of its first size, past which a gradient that is only updated is all rounding


class Curvature(NamedTuple):
    """What is known of the loss's curvature, on standardised columns."""

    least: float = 0.0  # a lower bound in the directions that have any, or 0 if there is none
    null_vector: np.ndarray | None = None  # a random one, if some directions have only roundings'
    null_norm: float = 0.0  # within which the fitted values' change along it is zero
    null: float = 0.0  # the most curvature that such a direction may have


class Goal(NamedTuple):
    """When to stop: the loss that is left must be small, and so must the gradient."""

    share: float  # of the sum of squares, that may be left
    curvature: Curvature
    negligible: float  # a sum of squares that is as good as none
    size: float = np.inf

    def is_met(self, size: float, squares: float) -> bool:
        allowed = self.share * squares + self.negligible
        is_near = size <= max(self.curvature.least * allowed, LEAST_SIZE * squares)
        is_rounding = size <= self.curvature.null * squares  # as much may lie along a null vector
        return is_rounding or size <= self.size and (is_near or squares <= allowed)


class Run(NamedTuple):
    sums: Sums
    size: float
    history: list[float]  # the sum of squares after each iteration
    converged: bool


class Step(NamedTuple):
    size: float  # afterwards, under the preconditioner
    decrease: float  # in the sum of squares
    reach: float  # the sum of the inverse curvatures that the steps so far have removed


def steps(
    quadratic: Quadratic, slopes: np.ndarray, gradient: np.ndarray, preconditioner: np.ndarray
) -> Iterator[Step]:
    """Move `slopes` and `gradient` in place, until the gradient is lost in rounding."""
    direction = -gradient * preconditioner
    first = size = -inner(direction, gradient)
    reach, stride = 0.0, 1.0
    while size > _DRIFT * first:
        product, curvature = quadratic.curvature(direction)
        if not curvature > 0:
            return
        before, rate = size, size / curvature
        size = conjugate_step(slopes, gradient, direction, product, curvature, preconditioner, size)
        reach, stride = reach + stride * rate, 1 + stride * size / before
        yield Step(size, rate * before, reach)


def minimise(
    quadratic: Quadratic,
    slopes: np.ndarray,
    goal: Goal,
    max_iterations: int,
    preconditioner: np.ndarray | None = None,
    watch: Callable[[float], None] = lambda size: None,
) -> Run:
    """Move `slopes` to the least loss: of many, to the nearest in the preconditioner's metric."""
    is_standard, history = preconditioner is None, list[float]()
    metric = quadratic.inverse_diagonal if preconditioner is None else preconditioner
    gradient, sums = quadratic.measure(slopes)
    size, squares = quadratic.size(gradient), sums.residual + sums.penalty
    while not goal.is_met(size, squares) and len(history) < max_iterations:
        before, start, is_met = Run(sums, size, history, False), slopes.copy(), False
        first_squares = squares
        for step in steps(quadratic, slopes, gradient, metric):
            size = step.size if is_standard else quadratic.size(gradient)
            squares = max(squares - step.decrease, 1e-14 * first_squares)
            history.append(squares)
            watch(size)
            # Further steps would chase roundings along directions with no curvature.
            is_met = goal.is_met(size, squares) or size <= ROUNDING * squares * len(slopes)
            if is_met or len(history) == max_iterations:
                break
        # The updated gradient drifts from the true one, which alone may end the run.
        gradient, sums = quadratic.measure(slopes)
        size, squares = quadratic.size(gradient), sums.residual + sums.penalty
        history[-1:] = [squares]
        gain, allowed = first_squares - squares, goal.share * squares + goal.negligible
        if not gain >= -allowed:
            slopes[:] = start
            return before
        if gain <= allowed and size > before.size / 4:
            # What stays in the true gradient is rounding, if removing it all gained nothing.
            return Run(sums, size, history, is_met and size <= goal.size)
    return Run(sums, size, history, goal.is_met(size, squares))
