"""Preconditioned conjugate gradients on the normal equations, stopped by the loss that is left.

A gradient's norm is taken on standardised columns. The sum of squares is above its least by no
more than the squared norm over the least curvature.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from truefit.kernels.sparse_rows import conjugate_step, inner
from truefit.model.solution import Sums
from truefit.solvers.iterative.quadratic import Quadratic

# Of the sum of squares. So small a squared norm leaves under 1e-4 of the loss at condition 1e10.
LEAST_SQUARED_NORM = 1e-24
ROUNDING = 2.0**-100  # of the sum of squares, in each column's squared gradient
_DRIFT = 1e-26  # of its first squared norm, past which an updated gradient is all rounding


class Curvature(NamedTuple):
    """What is known of the loss's curvature, on standardised columns."""

    least: float = 0.0  # a lower bound in the directions that have any, or 0 if there is none
    null_vector: np.ndarray | None = None  # a random one, if some directions have only roundings'
    null_norm: float = 0.0  # within which the fitted values' change along it is zero
    null: float = 0.0  # the most curvature that such a direction may have
    iterations: int = 0  # that it took to find one


class Goal(NamedTuple):
    """When to stop: the loss that is left must be small, and so must the gradient."""

    share: float  # of the sum of squares, that may be left
    curvature: Curvature
    negligible: float  # a sum of squares that is as good as none
    squared_norm: float = np.inf

    def is_met(self, squared_norm: float, squares: float) -> bool:
        allowed = self.share * squares + self.negligible
        is_near = squared_norm <= max(self.curvature.least * allowed, LEAST_SQUARED_NORM * squares)
        is_rounding = (
            squared_norm <= self.curvature.null * squares
        )  # as much may lie along a null vector
        return is_rounding or squared_norm <= self.squared_norm and (is_near or squares <= allowed)


class Run(NamedTuple):
    sums: Sums
    squared_norm: float
    history: list[float]  # the sum of squares after each iteration
    converged: bool


class Step(NamedTuple):
    squared_norm: float  # afterwards, under the preconditioner
    decrease: float  # in the sum of squares
    ritz_trace: float  # the sum of the inverse curvatures (Ritz values) removed so far


def steps(
    quadratic: Quadratic, slopes: np.ndarray, gradient: np.ndarray, preconditioner: np.ndarray
) -> Iterator[Step]:
    """Move `slopes` and `gradient` in place, until the gradient is lost in rounding."""
    direction = -gradient * preconditioner
    first = squared_norm = -inner(direction, gradient)
    ritz_trace, multiple = 0.0, 1.0
    while squared_norm > _DRIFT * first:
        product, curvature = quadratic.curvature(direction)
        if not curvature > 0:
            return
        before, rate = squared_norm, squared_norm / curvature
        squared_norm = conjugate_step(
            slopes, gradient, direction, product, curvature, preconditioner, squared_norm
        )
        ritz_trace, multiple = ritz_trace + multiple * rate, 1 + multiple * squared_norm / before
        yield Step(squared_norm, rate * before, ritz_trace)


def minimise(
    quadratic: Quadratic,
    slopes: np.ndarray,
    goal: Goal,
    max_iterations: int,
    preconditioner: np.ndarray | None = None,
    callback: Callable[[float], None] = lambda squared_norm: None,
) -> Run:
    """Move `slopes` to the least loss: of many, to the nearest in the preconditioner's metric."""
    is_standard, history = preconditioner is None, list[float]()
    metric = quadratic.inverse_diagonal if preconditioner is None else preconditioner
    gradient, sums = quadratic.measure(slopes)
    squared_norm, squares = quadratic.squared_norm(gradient), sums.residual + sums.penalty
    while not goal.is_met(squared_norm, squares) and len(history) < max_iterations:
        before, start, is_met = Run(sums, squared_norm, history, False), slopes.copy(), False
        first_squares = squares
        for step in steps(quadratic, slopes, gradient, metric):
            squared_norm = step.squared_norm if is_standard else quadratic.squared_norm(gradient)
            squares = max(squares - step.decrease, 1e-14 * first_squares)
            history.append(squares)
            callback(squared_norm)
            # Further steps would chase roundings along directions with no curvature.
            is_met = goal.is_met(squared_norm, squares) or squared_norm <= ROUNDING * squares * len(
                slopes
            )
            if is_met or len(history) == max_iterations:
                break
        # The updated gradient drifts from the true one, which alone may end the run.
        gradient, sums = quadratic.measure(slopes)
        squared_norm, squares = quadratic.squared_norm(gradient), sums.residual + sums.penalty
        history[-1:] = [squares]
        decrease, allowed = first_squares - squares, goal.share * squares + goal.negligible
        if not decrease >= -allowed:
            slopes[:] = start
            return before
        if decrease <= allowed and squared_norm > before.squared_norm / 4:
            # What stays in the true gradient is rounding, if removing it all gained nothing.
            return Run(sums, squared_norm, history, is_met and squared_norm <= goal.squared_norm)
    return Run(sums, squared_norm, history, goal.is_met(squared_norm, squares))
