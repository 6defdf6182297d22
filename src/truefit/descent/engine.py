"""Running a descent: where it starts, when it stops, and what it reports."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import numpy as np

from truefit.descent.batch import BatchStepper
from truefit.descent.deck import RowDeck
from truefit.descent.divergence import ends_astray, remedy
from truefit.descent.objective import Objective
from truefit.descent.optimum import Optimum, optima
from truefit.descent.row_stepper import RowStepper
from truefit.descent.running import RUNAWAY, WITHOUT_INFERENCE, Course, run
from truefit.descent.settings import GradientDescent, check_start, settings_of, starting_params
from truefit.descent.stepper import Stepper
from truefit.design import Design
from truefit.errors import CollinearityWarning, ConvergenceWarning, Error, listed, warn
from truefit.options import Options
from truefit.problem import Blocks, Problem
from truefit.solvers.solution import Solution

# Without `epochs`, a run gets as many as this much work buys, within these bounds.
_WORK, _LEAST_CAP, _MOST_CAP = 2e10, 1_000, 100_000


def descend(
    problem: Problem, options: Options, elsewhere: Callable[..., Stepper] | None = None
) -> list[Solution]:
    """A solution for each response. For rows that are not in memory here, `elsewhere` makes the
    stepper from the response's number, the objective, the settings, the start and the generator."""
    settings, blocks = settings_of(options.solver), problem.blocks
    if settings.batch_size and blocks is None and elsewhere is None:
        raise Error(
            "Stochastic and mini-batch descent need the rows, which an Accumulator does not keep. "
            "Use solver='bgd', which works from its summary, or give the rows to truefit.fit."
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
    elsewhere: Callable[..., Stepper] | None = None,
) -> Solution:
    objective = Objective(
        optimum.moments, design.intercept, optimum.exact.ridge, settings.is_automatic
    )
    _report_constants(design, objective, settings)
    random = np.random.default_rng(settings.seed)
    goal = optimum.goal(objective, settings.tol)
    # A runaway is caught by its loss, whether or not its arithmetic has overflowed.
    with ExitStack() as cleanup, np.errstate(over="ignore", invalid="ignore", under="ignore"):
        start = _start(design, objective, settings, random)
        stepper: Stepper
        if elsewhere:
            stepper = elsewhere(objective, settings, start, random)
        elif blocks is None:
            stepper = BatchStepper(objective, settings, start)
        else:
            deck = RowDeck(blocks, objective, settings, random, cleanup)
            stepper = RowStepper(objective, settings, start, deck)
        record = run(_Course(stepper, goal), settings)
    converged = stepper.loss <= goal
    if settings.tol and not converged:
        warn(_shortfall(stepper, len(record["history"]), optimum.least(objective)))
    return optimum.solution(
        settings.method,
        objective,
        stepper.position,
        WITHOUT_INFERENCE,
        converged=converged,
        **record,
    )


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


class _Course(Course):
    """Judged by the exact loss, against the least that is possible."""

    def __init__(self, stepper: Stepper, goal: float) -> None:
        self._stepper, self._objective, self._goal = stepper, stepper.objective, goal
        self._start, self._first_loss = (
            stepper.position,
            max(stepper.loss, stepper.objective.null_loss, goal),
        )
        self._ceiling = math.inf if stepper.settings.adam else RUNAWAY * self._first_loss
        self.most_epochs = int(min(max(_WORK / stepper.epoch_cost, _LEAST_CAP), _MOST_CAP))

    def advance(self, epochs: int) -> tuple[np.ndarray, np.ndarray | None]:
        settings = self._stepper.settings
        target = self._goal if settings.tol else -1.0
        losses, positions = self._stepper.advance(epochs, target, self._ceiling)
        path = self._objective.params(positions) if settings.keep_path else None
        return self._objective.user_loss(losses), path

    def params(self) -> np.ndarray:
        return self._objective.params(self._stepper.position)

    def loss(self) -> float:
        return float(self._objective.user_loss(self._stepper.loss))

    def has_steps_left(self) -> bool:
        return self._stepper.steps_left > 0

    def has_converged(self) -> bool:
        return self._stepper.loss <= self._goal

    def has_run_away(self) -> bool:
        return not self._stepper.loss < self._ceiling

    def ends_astray(self) -> bool:
        return not self.has_converged() and ends_astray(self._stepper, self._first_loss)

    def remedy(self) -> tuple[float, str]:
        return remedy(self._stepper)

    def steps_kept(self) -> dict[str, np.ndarray]:
        stepper, kept = self._stepper, {}
        if stepper.settings.keep_path == "steps":
            kept["path"] = self._objective.params(np.vstack([self._start, *stepper.step_path]))
        if stepper.settings.keep_step_losses:
            kept["step_losses"] = self._objective.user_loss(np.concatenate(stepper.step_losses))
        return kept


def _shortfall(stepper: Stepper, epochs: int, least: float) -> ConvergenceWarning:
    settings, user_loss = stepper.settings, stepper.objective.user_loss
    if not settings.is_automatic:
        advice = "Allow more epochs, or use learning_rate='auto'. With tol=0 there is no warning."
    elif settings.epochs or settings.max_steps or settings.callback:
        advice = "Let it run longer. With tol=0 there is no warning."
    elif settings.is_accelerated and settings.schedule is None and settings.shuffle:
        advice = "The columns are too nearly collinear for descent: use solver='direct'."
    else:
        advice = "Allow more epochs, or leave the other settings at their defaults."
    return ConvergenceWarning(
        f"Gradient descent ({settings.method}) has not converged after {epochs:,} "
        f"epoch{'s' * (epochs != 1)}: its loss is {user_loss(stepper.loss):.6g}, and the least is "
        f"{user_loss(least):.6g}. {advice}"
    )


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
