"""The iterative solver: eliminate the dense columns, bound the curvature, and iterate."""

import math
from typing import NamedTuple

import numpy as np

from truefit.base.errors import ConvergenceWarning
from truefit.base.progress import progress
from truefit.model.combination import Line
from truefit.model.design import Design
from truefit.model.iterative_settings import Iterative
from truefit.model.solution import Solution
from truefit.model.source import Source
from truefit.model.start import check_start, starting_params
from truefit.solvers.iterative import accuracy, undetermined
from truefit.solvers.iterative.conjugate import ROUNDING, Curvature, Goal, Run, minimise
from truefit.solvers.iterative.elimination import Basis, can_eliminate, eliminate, no_basis
from truefit.solvers.iterative.quadratic import Quadratic

_TOL, _POLISHED = 1e-8, 1e-14
_POLISHING_WORK, _POLISHING_PASSES = 50_000, 200  # entries in a pass
_NAMING_ROUNDS = 2
_NEGLIGIBLE = 1e-20  # of the response's sum of squares

_WITHOUT_INFERENCE = (
    "An iterative fit has no standard errors or tests: they need the inverse of XᵀX, which it "
    "never forms. With up to 4,096 columns, solver='direct' has them."
)


class _Outcome(NamedTuple):
    coefficients: np.ndarray  # pairs, on [1, predictors]
    run: Run
    error: float  # in the slopes, if the least curvature were 1


def solve_iteratively(
    source: Source, ridge: float, settings: Iterative, *, wants_shortest: bool
) -> list[Solution]:
    solutions, basis = [], None
    for which, design in enumerate(source.designs):
        quadratic = Quadratic(source, which, ridge)
        basis = basis or _naming_basis(quadratic, settings, design)  # which the responses share
        start = np.zeros(len(quadratic.means))
        if settings.start is not None:
            start = quadratic.slopes_of(starting_params(settings.start, design))
        is_shortest = wants_shortest and undetermined.is_short(quadratic)
        coefficients, run, error = _solve(quadratic, basis, start, settings, is_shortest)
        solution = Solution(
            "iterative",
            _line(quadratic, coefficients),
            run.sums,
            ridge,
            error=error,
            without_inference=_WITHOUT_INFERENCE,
            converged=run.converged,
            history=_losses(run),
        )
        undetermined.report(solution, design, quadratic, basis, start, is_shortest)
        if not run.converged:
            solution.warnings += (_shortfall(len(run.history), settings, is_shortest),)
        solutions.append(solution)
    if not accuracy.check_against_direct(source, solutions, quadratic.work):
        assert basis
        accuracy.allow_for_curvature(quadratic, solutions, basis)
    return solutions


def least_squares_from(quadratic: Quadratic, slopes: np.ndarray, max_iterations: int) -> float:
    """The least penalised sum of squares, for judging a descent. 0 if it cannot be found."""
    settings = Iterative(1e-6, max_iterations)
    run = _solve(quadratic, _basis(quadratic, settings), slopes, settings, False).run
    return (run.sums.residual + run.sums.penalty) * run.converged


def _basis(quadratic: Quadratic, settings: Iterative) -> Basis:
    if undetermined.is_short(quadratic):
        return no_basis(quadratic, Curvature())
    return eliminate(quadratic, settings.max_iterations)


def _naming_basis(quadratic: Quadratic, settings: Iterative, design: Design) -> Basis:
    """One that also finds which of a formula's levels to leave out, if those in doubt are few."""
    basis, suspects = _basis(quadratic, settings), list[int]()
    for _ in range(_NAMING_ROUNDS):
        more = undetermined.suspects(design, quadratic, basis)
        # If they are many, a few relations may still involve them all.
        more = more if can_eliminate(quadratic, basis, len(more)) else more[-1:]
        if not more or not can_eliminate(quadratic, basis, len(more)):
            break
        basis = eliminate(quadratic, settings.max_iterations, suspects := suspects + more)
    return basis


def _solve(
    quadratic: Quadratic, basis: Basis, start: np.ndarray, settings: Iterative, is_shortest: bool
) -> _Outcome:
    reduced, tol = basis.applied_to(quadratic), _TOL if settings.tol is None else settings.tol
    first = reduced.squared_norm(reduced.measure(np.zeros(len(start)))[0])
    # If the response is orthogonal to every column, the first gradient is itself only rounding.
    noise = ROUNDING * reduced.total * len(start)
    start = start * (first > noise)
    if start.any():
        check_start(quadratic.squared_norm(quadratic.measure(start)[0]))
    slopes, negligible = basis.slopes_of(quadratic, start), _NEGLIGIBLE * reduced.total
    goal = Goal(max(tol, _POLISHED), basis.curvature, negligible, max(tol**2 * first, noise))
    metric = _user_metric(quadratic) if is_shortest else None
    with progress("Iterating", 1.0) as show:

        def callback(squared_norm: float) -> None:
            whole = math.log(goal.squared_norm / first) if goal.squared_norm < first else -1.0
            show(math.log(max(squared_norm, goal.squared_norm) / first) / whole if first else 1.0)

        run = minimise(reduced, slopes, goal, settings.max_iterations, metric, callback)
        if is_shortest and not run.converged:  # the least loss matters more than the length
            run = _after(run, minimise(reduced, slopes, goal, settings.max_iterations))
    passes = min(_spare_passes(reduced, run), settings.max_iterations - len(run.history))
    if run.converged and run.history and settings.tol is None and passes > 0:
        closer = goal._replace(squared_norm=max(_POLISHED**2 * first, noise))
        run = _after(run, minimise(reduced, slopes, closer, passes, metric))
    coefficients = basis.coefficients(reduced, slopes)
    error = accuracy.gradient_error(reduced, slopes, run.squared_norm) * basis.magnification(
        quadratic
    )
    own = accuracy.scale_of(quadratic, coefficients[0, quadratic.columns])
    return _Outcome(coefficients, run, error * accuracy.scale_of(reduced, slopes) / (own or 1))


def _spare_passes(quadratic: Quadratic, run: Run) -> int:
    """How many more may go on digits: few beside the passes that bounding the curvature took."""
    if quadratic.work <= _POLISHING_WORK:
        return _POLISHING_PASSES
    return 0 if quadratic.ridge or undetermined.is_short(quadratic) else len(run.history) + 10


def _after(earlier: Run, later: Run) -> Run:
    return later._replace(history=earlier.history + later.history, converged=earlier.converged)


def _user_metric(quadratic: Quadratic) -> np.ndarray:
    """The preconditioner under which steps from zero keep the slopes shortest in users' units."""
    varies, exponents = quadratic.inverse_diagonal > 0, quadratic.scaling.exponents
    own = exponents[quadratic.columns]
    return np.ldexp(1.0 * varies, 2 * (own - own[varies].max(initial=exponents.min())))


def _line(quadratic: Quadratic, coefficients: np.ndarray) -> Line:
    whole = np.column_stack([coefficients, [-1.0, 0.0]])
    terms = np.linalg.norm(quadratic.spreads * whole[0, quadratic.columns])
    return Line(whole, quadratic.scaling, bool(terms > 1000 * quadratic.total**0.5))


def _losses(run: Run) -> np.ndarray:
    """The running estimates, which can be off by a rounding, made to fall to the final loss."""
    losses = [run.sums._replace(residual=squares, penalty=0.0).loss for squares in run.history]
    losses[-1:] = [run.sums.loss] * bool(losses)
    return np.maximum(np.minimum.accumulate(losses), run.sums.loss)


def _shortfall(iterations: int, settings: Iterative, is_shortest: bool) -> ConvergenceWarning:
    advice = "Columns are so nearly collinear that rounding stops it: centre them, or add a ridge."
    if is_shortest:
        advice = "The columns' units are too far apart: rescale them, or add a ridge."
    elif iterations >= settings.max_iterations:
        advice = "Allow more with solver=truefit.Iterative(max_iterations=...), or add a ridge."
    doubt = "its slopes may not be the shortest" if is_shortest else "its loss may not be the least"
    return ConvergenceWarning(
        f"The iterative solver has not converged after {iterations:,} iterations, so {doubt}. "
        + advice
    )
