"""Gradient descent on many columns. There is no summary, so the gradient guides its stopping."""

import math
from functools import cached_property

import numpy as np

from truefit.descent.divergence import rounded_down
from truefit.descent.running import ASTRAY, RUNAWAY, WITHOUT_INFERENCE, Course, run
from truefit.descent.settings import GradientDescent, check_start, settings_of, starting_params
from truefit.design import Design
from truefit.errors import ConvergenceWarning, Error, warn
from truefit.iterative.accuracy import allow_for_curvature, gradient_error
from truefit.iterative.quadratic import Quadratic
from truefit.iterative.solver import least_squares_from
from truefit.iterative.steppers import WideBatch, WideStepper, WideStochastic
from truefit.options import Options
from truefit.problem import Source
from truefit.solvers.solution import Solution


def descend_widely(source: Source, options: Options) -> list[Solution]:
    settings = settings_of(options.solver)
    assert options.ridge != "auto"
    if settings.batch_size and not source.blocks:
        raise Error("Stochastic descent needs the rows in this process. Use solver='iterative'.")
    solutions = []
    for which, design in enumerate(source.designs):
        quadratic = Quadratic(source, which, options.ridge, not settings.is_automatic)
        with np.errstate(over="ignore", invalid="ignore"):
            kind = WideStochastic if settings.batch_size else WideBatch
            stepper = kind(quadratic, settings, _start(quadratic, settings, design))
            check_start(stepper.squares)
            solutions.append(_solve(stepper, options.ridge))
    allow_for_curvature(quadratic, solutions)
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


def _solve(stepper: WideStepper, ridge: float) -> Solution:
    quadratic, settings, course = stepper.quadratic, stepper.settings, _Course(stepper)
    record, converged = run(course, settings), course.has_converged()
    if settings.tol and not converged:
        epochs, share = len(record["history"]), math.sqrt(stepper.size / (course.first_size or 1))
        warn(
            ConvergenceWarning(
                f"Gradient descent ({settings.method}) has not converged after {epochs:,} "
                f"epochs: its gradient is {share:.2g} of that at zero slopes. "
                "Allow more epochs, add a ridge, or use solver='iterative'."
            )
        )
    slopes = stepper.position[:-1]
    return Solution(
        settings.method,
        quadratic.line(slopes, stepper.position[-1]),
        stepper.sums,
        ridge,
        error=gradient_error(quadratic, slopes, stepper.size),
        without_inference=WITHOUT_INFERENCE,
        converged=converged,
        **record,
    )


class _Course(Course):
    """Judged by its gradient, and then against what conjugate gradients reach."""

    most_epochs = 1000

    def __init__(self, stepper: WideStepper) -> None:
        self._stepper, self._settings, quadratic = stepper, stepper.settings, stepper.quadratic
        self.first_size = quadratic.size(quadratic.measure(np.zeros(len(quadratic.means)))[0])
        self._began = max(stepper.squares, quadratic.total)

    def advance(self, epochs: int) -> tuple[np.ndarray, np.ndarray | None]:
        self._stepper.epoch()
        keeps_path = self._settings.keep_path and not self.has_run_away()
        return np.array([self.loss()]), self.params()[None] if keeps_path else None

    def params(self) -> np.ndarray:
        quadratic, position = self._stepper.quadratic, self._stepper.position
        return quadratic.line(position[:-1], position[-1]).params()[1 - quadratic.intercept :]

    def loss(self) -> float:
        return self._stepper.sums.loss

    def has_steps_left(self) -> bool:
        return self._stepper.steps_left > 0

    def has_converged(self) -> bool:
        stepper, tol, total = self._stepper, self._settings.tol, self._stepper.quadratic.total
        if (
            stepper.size
            > min(tol**2 * self.first_size, tol * stepper.squares / 100) + 1e-14 * total
        ):
            return False
        # Correlated columns can leave a small gradient far from the least loss.
        return bool(stepper.squares <= (1 + tol) * self._least_squares + 1e-12 * total)

    @cached_property
    def _least_squares(self) -> float:
        return least_squares_from(self._stepper.quadratic, self._stepper.position[:-1])

    def has_run_away(self) -> bool:
        return not self._stepper.squares <= RUNAWAY * self._began

    def ends_astray(self) -> bool:
        most = self._began * (ASTRAY if self._settings.batch_size else 1)
        return not self._settings.is_automatic and self._stepper.squares > most

    def remedy(self) -> tuple[float, str]:
        limit = 2 / (self._stepper.curvature() or math.inf)
        if self._settings.is_automatic:
            return limit, "Leave schedule and shuffle at their defaults, or use solver='iterative'."
        advice = "Use a smaller rate, or learning_rate='auto'."
        if not limit > 0:
            return limit, advice
        small = ", and a small batch needs less" if self._settings.batch_size else ""
        return limit, f"Batch descent is stable up to about {rounded_down(limit)}{small}. {advice}"
