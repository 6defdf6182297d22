"""Descent on a problem whose moments are known: where it starts, and which stepper it takes."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import numpy as np

from truefit.descent.batch import BatchStepper
from truefit.descent.loop import run
from truefit.descent.moments_stepper import MomentsStepper
from truefit.descent.objective import Objective
from truefit.descent.optimum import Optimum, optima
from truefit.descent.row_stepper import RowStepper
from truefit.descent.sampler import RowSampler
from truefit.descent.settings import GradientDescent, check_start, settings_of, starting_params
from truefit.design import Design
from truefit.errors import CollinearityWarning, Error, listed, warn
from truefit.options import Options
from truefit.problem import Blocks, Problem
from truefit.solvers.solution import Solution


def descend(
    problem: Problem, options: Options, elsewhere: Callable[..., MomentsStepper] | None = None
) -> list[Solution]:
    """A solution for each response. For rows that are not in memory here, `elsewhere` makes the
    stepper from the response's number, the objective, the settings, the start and the generator."""
    settings, blocks = settings_of(options.solver), problem.blocks
    if settings.batch_size and blocks is None and elsewhere is None:
        raise Error(
            "Stochastic and mini-batch descent need the rows, which an Accumulator does not keep. "
            "Use solver='bgd', which works from its sums, or give the rows to truefit.fit."
        )

    def rows_of(which: int) -> Blocks:
        assert blocks is not None
        return lambda: (rows.response(which) for rows in blocks())

    return [
        _solve(design, optimum, settings, None, partial(elsewhere, which))
        if elsewhere
        else _solve(design, optimum, settings, rows_of(which) if settings.batch_size else None)
        for which, (design, optimum) in enumerate(
            zip(problem.designs, optima(problem, options.ridge), strict=True)
        )
    ]


def _solve(
    design: Design,
    optimum: Optimum,
    settings: GradientDescent,
    blocks: Blocks | None,
    elsewhere: Callable[..., MomentsStepper] | None = None,
) -> Solution:
    objective = Objective(
        optimum.moments, design.intercept, optimum.exact.ridge, settings.is_automatic
    )
    _report_constants(design, objective, settings)
    random = np.random.default_rng(settings.seed)
    # Divergence is caught by its loss, whether or not its arithmetic has overflowed.
    with ExitStack() as cleanup, np.errstate(over="ignore", invalid="ignore", under="ignore"):
        start = _start(design, objective, settings, random)
        stepper: MomentsStepper
        if elsewhere:
            stepper = elsewhere(objective, settings, start, random)
        elif blocks is None:
            stepper = BatchStepper(objective, settings, start)
        else:
            sampler = RowSampler(blocks, objective, settings, random, cleanup)
            stepper = RowStepper(objective, settings, start, sampler)
        record = run(stepper, partial(optimum.least, objective.exponent))
    return optimum.solution(settings.method, objective, stepper.position, **record)


def _start(
    design: Design, objective: Objective, settings: GradientDescent, random: np.random.Generator
) -> np.ndarray:
    start = settings.start
    if start is None:
        return np.zeros(objective.size)
    if isinstance(start, str):
        draws = random.normal(size=objective.size) * (objective.factors > 0)
        if settings.is_automatic:
            return draws * math.sqrt(2 * objective.null_loss)
        params = draws[1 - design.intercept :]
    else:
        params = starting_params(start, design)
    position = objective.position(params)
    check_start(objective.measure(position)[0])
    return position


def _report_constants(design: Design, objective: Objective, settings: GradientDescent) -> None:
    constant = np.flatnonzero(~objective.is_varying[1:]).tolist()
    if not constant or not design.intercept or objective.ridge or objective.moments.nobs == 1:
        return
    names = listed([design.predictors[position] for position in constant])
    outcome = (
        "Such a column is set aside, with a slope of 0."
        if settings.is_automatic
        else "The textbook method shares the intercept's work with such a column."
    )
    warn(CollinearityWarning(f"Constant beside the intercept: {names}. {outcome}"))
