"""Descent on a problem whose moments are known: where it starts, and which stepper it takes."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

import numpy as np

from truefit.base.errors import CollinearityWarning, listed, warn
from truefit.base.rows import Rows
from truefit.model.descent_settings import GradientDescent
from truefit.model.design import Design
from truefit.model.penalties import Penalty
from truefit.model.solution import Solution
from truefit.model.source import Ability, Source
from truefit.model.start import check_start, starting_params
from truefit.solvers.descent.batch import BatchStepper
from truefit.solvers.descent.loop import run
from truefit.solvers.descent.moments_stepper import MomentsStepper
from truefit.solvers.descent.objective import Objective
from truefit.solvers.descent.optimum import Optimum, optima
from truefit.solvers.descent.row_stepper import RowStepper
from truefit.solvers.descent.sampler import RowSampler


def descend(source: Source, settings: GradientDescent, penalty: Penalty) -> list[Solution]:
    """A solution for each response."""
    found = enumerate(optima(source, penalty))
    return [_solve(source, response, optimum, settings) for response, optimum in found]


def _solve(source: Source, response: int, optimum: Optimum, settings: GradientDescent) -> Solution:
    def blocks() -> Iterator[Rows]:
        return (rows.response(response) for rows in source.blocks())

    design = source.designs[response]
    objective = Objective(
        optimum.moments, design.intercept, optimum.exact.ridge, settings.is_automatic
    )
    _report_constants(design, objective, settings)
    random = np.random.default_rng(settings.seed)
    # Divergence is caught by its loss, whether or not its arithmetic has overflowed.
    with ExitStack() as cleanup, np.errstate(over="ignore", invalid="ignore", under="ignore"):
        start = _start(design, objective, settings, random)
        stepper: MomentsStepper
        if not settings.batch_size:
            stepper = BatchStepper(objective, settings, start)
        elif source.can(Ability.BLOCKS):
            sampler = RowSampler(blocks, objective, settings, random, cleanup)
            stepper = RowStepper(objective, settings, start, sampler)
        else:
            stepper = source.minibatch_stepper(
                response, objective, settings, start, random, cleanup
            )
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
