"""Conjugate gradients on the normal equations, preconditioned by their diagonal.

Where many slopes fit equally well, it reaches those nearest its start on standardised columns.
"""

import math

import numpy as np

from truefit.descent.settings import check_start, starting_params
from truefit.errors import ConvergenceWarning, warn
from truefit.iterative import accuracy
from truefit.iterative.quadratic import Quadratic
from truefit.iterative.settings import Iterative
from truefit.kernels.sparse_rows import conjugate_step
from truefit.options import Options
from truefit.problem import Source
from truefit.progress import progress
from truefit.solvers.solution import Solution

_TOL, _POLISHED = 1e-8, 1e-14
_ROUNDING = 2.0**-100  # of the sum of squares, in each column's squared gradient
_POLISHING_WORK, _POLISHING_PASSES = 50_000, 200  # entries in a pass

_WITHOUT_INFERENCE = (
    "An iterative fit has no standard errors or tests: they need the inverse of XᵀX, which it "
    "never forms. With up to 4,096 columns, solver='direct' has them."
)


def solve_iteratively(source: Source, options: Options) -> list[Solution]:
    settings = options.solver if isinstance(options.solver, Iterative) else Iterative()
    assert options.ridge != "auto"
    solutions = []
    for which, design in enumerate(source.designs):
        quadratic = Quadratic(source, which, options.ridge)
        slopes = np.zeros(len(quadratic.means))
        if settings.start is not None:
            slopes = quadratic.slopes_of(starting_params(settings.start, design))
        solutions.append(_solve(quadratic, slopes, settings, options.ridge))
    if not accuracy.check_against_summary(source, solutions, quadratic.work):
        accuracy.allow_for_curvature(quadratic, solutions)
    return solutions


def least_squares_from(quadratic: Quadratic, slopes: np.ndarray) -> float:
    """The penalised sum of squares that a few hundred iterations reach, for judging a descent."""
    sums = _solve(quadratic, slopes.copy(), Iterative(max_iterations=500), 0.0, is_quiet=True).sums
    return sums.residual + sums.penalty


def _solve(
    quadratic: Quadratic,
    slopes: np.ndarray,
    settings: Iterative,
    ridge: float,
    is_quiet: bool = False,
) -> Solution:
    gradient, sums = quadratic.measure(np.zeros(len(slopes)))
    first = size = quadratic.size(gradient)
    # If the response is orthogonal to every column, the first gradient is itself only rounding.
    noise = _ROUNDING * quadratic.total * len(slopes)
    if first <= noise:
        slopes[:] = 0.0
    elif slopes.any():
        gradient, sums = quadratic.measure(slopes)
        check_start(size := quadratic.size(gradient))
    goal = max((_TOL if settings.tol is None else settings.tol) ** 2 * first, noise)
    polishing = _POLISHING_PASSES * (
        settings.tol is None and quadratic.work <= _POLISHING_WORK and size > goal
    )
    history: list[float] = []

    def is_unfinished(size: float) -> bool:
        wanted = max(_POLISHED**2 * first, noise) if len(history) < polishing else goal
        return size > wanted and len(history) < settings.max_iterations

    with progress("Iterating", 1.0) as show:
        while is_unfinished(size):
            began, squares = size, sums.residual + sums.penalty
            direction = -gradient * quadratic.inverse_diagonal
            # Steps after rounding alone is left would chase it along directions with no curvature.
            floor = _ROUNDING * squares * len(slopes)
            while is_unfinished(size) and size > floor:
                product, curvature = quadratic.curvature(direction)
                if not curvature > 0:
                    break
                squares = max(squares - size * size / curvature, 0.0)
                size = conjugate_step(
                    slopes,
                    gradient,
                    direction,
                    product,
                    curvature,
                    quadratic.inverse_diagonal,
                    size,
                )
                history.append(sums._replace(residual=squares, penalty=0.0).loss)
                show(
                    math.log(max(size, goal) / first) / math.log(goal / first)
                    if goal < first
                    else 1
                )
            # The running gradient drifts from the true one, which alone may end the run.
            gradient, sums = quadratic.measure(slopes)
            size, history[-1:] = quadratic.size(gradient), [sums.loss]
            if size > began / 4:
                break
    if size > goal and not is_quiet:
        warn(_shortfall(len(history), settings, math.sqrt(size / first), math.sqrt(goal / first)))
    return Solution(
        "iterative",
        quadratic.line(slopes),
        sums,
        ridge,
        error=accuracy.gradient_error(quadratic, slopes, size),  # until the curvature is known
        without_inference=_WITHOUT_INFERENCE,
        converged=size <= goal,
        history=np.maximum(history, sums.loss),
    )


def _shortfall(
    iterations: int, settings: Iterative, reached: float, wanted: float
) -> ConvergenceWarning:
    advice = "Rounding allows no less, because columns are nearly collinear: add a ridge."
    if iterations >= settings.max_iterations:
        advice = "Allow more with solver=truefit.Iterative(max_iterations=...), or add a ridge."
    return ConvergenceWarning(
        f"The iterative solver has not converged after {iterations:,} iterations: its gradient is "
        f"{reached:.2g} of that at zero slopes, not {wanted:.2g}. {advice}"
    )
