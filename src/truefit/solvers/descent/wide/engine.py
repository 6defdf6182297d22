"""Gradient descent on many columns, judged by the iterative solver."""

from collections.abc import Callable
from functools import partial

import numpy as np

from truefit.model.descent_settings import GradientDescent
from truefit.model.design import Design
from truefit.model.penalties import Ridge
from truefit.model.solution import Solution
from truefit.model.source import Source
from truefit.model.start import check_start, starting_params
from truefit.moments import MAX_COLUMNS
from truefit.solvers.descent.loop import run
from truefit.solvers.descent.optimum import optima
from truefit.solvers.descent.wide.steppers import WideBatch, WideStepper
from truefit.solvers.descent.wide.stochastic import DualStepper, TextbookStepper
from truefit.solvers.iterative.accuracy import allow_for_curvature, gradient_error
from truefit.solvers.iterative.engine import least_squares_from
from truefit.solvers.iterative.quadratic import Quadratic


def descend_widely(source: Source, settings: GradientDescent, ridge: float) -> list[Solution]:
    stochastic = DualStepper if settings.is_automatic else TextbookStepper
    kind, solutions = stochastic if settings.batch_size else WideBatch, []
    for which, design in enumerate(source.designs):
        quadratic = Quadratic(source, which, ridge, not settings.is_automatic)
        with np.errstate(over="ignore", invalid="ignore"):
            stepper = kind(quadratic, settings, _start(quadratic, settings, design))
            check_start(stepper.loss)
            solutions.append(_solve(stepper, partial(_least_loss, stepper, source, which)))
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
    constant = np.ldexp(params[0], -quadratic.scaling.exponents[-1]) * design.intercept
    return np.append(quadratic.slopes_of(params), constant)


def _least_loss(stepper: WideStepper, source: Source, which: int) -> float | None:
    quadratic = stepper.quadratic
    may_be_direct = source.width <= MAX_COLUMNS
    if squares := least_squares_from(
        quadratic, stepper.position[:-1], 500 if may_be_direct else 10_000
    ):
        return squares / (2 * quadratic.weight)
    if may_be_direct:
        return optima(source, Ridge(quadratic.ridge))[which].least(stepper.exponent)
    return None


def _solve(stepper: WideStepper, find_least: Callable[[], float | None]) -> Solution:
    quadratic, record = stepper.quadratic, run(stepper, find_least)
    slopes = stepper.position[:-1]
    return Solution(
        stepper.settings.method,
        quadratic.line(slopes, stepper.position[-1]),
        stepper.sums,
        quadratic.ridge,
        error=gradient_error(quadratic, slopes, stepper.squared_norm),
        **record,
    )
