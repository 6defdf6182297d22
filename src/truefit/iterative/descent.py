"""Gradient descent on many columns. There is no summary, so the gradient guides its stopping."""

import functools
import math
from dataclasses import replace

import numpy as np

from truefit.descent.divergence import RUNAWAY, rounded_down
from truefit.descent.engine import WITHOUT_INFERENCE, print_losses
from truefit.descent.settings import SHORTHANDS, GradientDescent, starting_params
from truefit.design import Design
from truefit.errors import ConvergenceWarning, DivergenceError, Error, warn
from truefit.iterative.conjugate import error_bound, least_squares_from
from truefit.iterative.quadratic import Quadratic
from truefit.iterative.steppers import WideBatch, WideStepper, WideStochastic
from truefit.options import Options
from truefit.problem import Source
from truefit.progress import progress
from truefit.solvers.solution import Solution

_MOST_EPOCHS = 1000


def descend_widely(source: Source, options: Options) -> list[Solution]:
    settings = SHORTHANDS[options.solver] if isinstance(options.solver, str) else options.solver
    assert isinstance(settings, GradientDescent) and options.ridge != "auto"
    if settings.batch_size and not source.blocks:
        raise Error("Stochastic descent needs the rows in this process. Use solver='iterative'.")
    solutions = []
    for which, design in enumerate(source.designs):
        quadratic = Quadratic(source, which, options.ridge, not settings.is_automatic)
        with np.errstate(over="ignore", invalid="ignore"):
            kind = WideStochastic if settings.batch_size else WideBatch
            solution = _run(kind(quadratic, settings, _start(quadratic, settings, design)))
        solutions.append(replace(solution, ridge=options.ridge))
    return solutions


def _start(quadratic: Quadratic, settings: GradientDescent, design: Design) -> np.ndarray:
    start = settings.start
    if start is None:
        return np.zeros(len(quadratic.means) + 1)
    if isinstance(start, str):
        start = np.random.default_rng(settings.seed).normal(
            size=len(design.predictors) + design.intercept
        )
        if settings.is_automatic:
            spreads = np.sqrt(quadratic.inverse_diagonal * quadratic.total / len(start))
            return np.append(start[: len(spreads)] * spreads, 0.0)
    params = starting_params(start, design)
    constant = np.ldexp(params[0], -quadratic.frame.exponents[-1]) * design.intercept
    return np.append(quadratic.slopes_of(params), constant)


def _run(stepper: WideStepper) -> Solution:
    quadratic, settings = stepper.quadratic, stepper.settings
    first = quadratic.size(quadratic.measure(np.zeros(len(quadratic.means)))[0])
    cap = settings.epochs or settings.max_steps or _MOST_EPOCHS
    began = max(stepper.squares, quadratic.total)

    def params() -> np.ndarray:
        line = quadratic.line(stepper.position[:-1], stepper.position[-1])
        return line.params()[1 - quadratic.intercept :]

    @functools.cache
    def least() -> float:
        return least_squares_from(quadratic, stepper.position[:-1])

    def is_settled() -> bool:
        # Correlated columns can leave a small gradient far from the least loss, so that is checked.
        goal = min(settings.tol**2 * first, settings.tol * stepper.squares / 100)
        if stepper.size > goal + 1e-14 * quadratic.total:
            return False
        return stepper.squares <= (1 + settings.tol) * least() + 1e-12 * quadratic.total

    history, path = list[float](), [params()] if settings.keep_path else []
    with progress("Descending", cap if settings.epochs or not settings.tol else None) as show:
        while len(history) < cap and stepper.steps_left:
            stepper.epoch()
            history.append(stepper.sums.loss)
            show(len(history))
            if not stepper.squares <= RUNAWAY * began:
                raise _divergence(stepper, len(history))
            if settings.keep_path:
                path.append(params())
            if settings.verbose:
                print_losses(np.array(history[-1:]), len(history) - 1, settings.verbose)
            answer = settings.callback and settings.callback(len(history), params(), history[-1])
            if answer is True or answer is np.True_ or (settings.tol and is_settled()):
                break
    if not settings.is_automatic and stepper.squares > began * (10 if settings.batch_size else 1):
        raise _divergence(stepper, len(history))
    if settings.tol and not is_settled():
        warn(
            ConvergenceWarning(
                f"Gradient descent ({settings.method}) has not converged after {len(history):,} "
                f"epochs: its gradient is {math.sqrt(stepper.size / (first or 1)):.2g} of that at "
                "zero slopes. Allow more epochs, add a ridge, or use solver='iterative'."
            )
        )
    slopes = stepper.position[:-1]
    return Solution(
        settings.method,
        quadratic.line(slopes, stepper.position[-1]),
        stepper.sums,
        error=error_bound(quadratic, slopes, stepper.size),
        without_inference=WITHOUT_INFERENCE,
        converged=bool(is_settled()),
        history=np.array(history),
        path=np.array(path) if settings.keep_path else None,
    )


def _divergence(stepper: WideStepper, epoch: int) -> DivergenceError:
    settings, limit = stepper.settings, 2 / (stepper.curvature() or math.inf)
    advice = "Lower the schedule's multiples."
    if not settings.is_automatic:
        small = ", and a small batch needs less" if settings.batch_size else ""
        known = (
            f"Batch descent is stable up to about {rounded_down(limit)}{small}. "
            if limit > 0
            else ""
        )
        advice = f"{known}Use a smaller rate, or learning_rate='auto'."
    error = DivergenceError(
        f"Gradient descent is diverging at epoch {epoch:,} with "
        f"learning_rate={settings.learning_rate!r}. {advice}"
    )
    vars(error).update(stable_rate=limit, path=None)
    return error
