"""Running a descent: where it starts, when it stops, and what it reports."""

import math
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import numpy as np

from truefit.descent.batch import BatchStepper
from truefit.descent.deck import Deck
from truefit.descent.divergence import RUNAWAY, divergence, ends_astray
from truefit.descent.objective import Objective
from truefit.descent.optimum import Optimum, optima
from truefit.descent.settings import SHORTHANDS, GradientDescent, starting_params
from truefit.descent.stepper import Stepper
from truefit.descent.stochastic import StochasticStepper
from truefit.design import Design
from truefit.errors import CollinearityWarning, ConvergenceWarning, Error, listed, warn
from truefit.options import Options
from truefit.problem import Blocks, Problem
from truefit.progress import progress
from truefit.solvers.solution import Solution

# Without `epochs`, a run gets as many as this much work buys, within these bounds.
_WORK, _LEAST_CAP, _MOST_CAP = 2e10, 1_000, 100_000

WITHOUT_INFERENCE = (
    "A gradient descent fit has no standard errors or tests, which assume the exact optimum. "
    "Use solver='direct' for them."
)


def descend(
    problem: Problem, options: Options, elsewhere: Callable[..., Stepper] | None = None
) -> list[Solution]:
    """A solution for each response. For rows that are not in memory here, `elsewhere` makes the
    stepper from the response's number, the objective, the settings, the start and the generator."""
    settings, blocks = options.solver, problem.blocks
    if isinstance(settings, str):
        settings = SHORTHANDS[settings]
    assert isinstance(settings, GradientDescent)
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
            deck = Deck(blocks, objective, settings, random, cleanup)
            stepper = StochasticStepper(objective, settings, start, deck)
        record = _run(stepper, goal)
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
    if not objective.measure(position)[0] < 1e280:
        raise Error("start is so far from the data that its loss overflows.")
    return position


def _run(stepper: Stepper, goal: float) -> dict:
    """Step until something says stop. Returns the history and whatever else was to be kept."""
    settings, objective = stepper.settings, stepper.objective
    cap = settings.epochs or int(min(max(_WORK / stepper.epoch_cost, _LEAST_CAP), _MOST_CAP))
    if settings.max_steps and not settings.epochs:
        cap = settings.max_steps
    first_loss = max(stepper.loss, objective.null_loss, goal)
    ceiling = math.inf if settings.adam else RUNAWAY * first_loss
    target = goal if settings.tol else -1.0
    history, path, epoch = [], [stepper.position[None]], 0
    with progress("Descending", cap if settings.epochs or not settings.tol else None) as show:
        while epoch < cap and stepper.steps_left:
            losses, positions = stepper.advance(
                1 if settings.callback else cap - epoch, target, ceiling
            )
            history.append(losses)
            if settings.keep_path:
                path.append(positions)
            if settings.verbose:
                print_losses(objective.user_loss(losses), epoch, settings.verbose)
            epoch += len(losses)
            show(epoch)
            if not stepper.loss < ceiling or _is_called_off(stepper, epoch):
                break
            if stepper.loss <= target:
                break
    record = {"history": objective.user_loss(np.concatenate(history))}
    if settings.keep_path:
        path = [path[0], *stepper.step_path] if settings.keep_path == "steps" else path
        record["path"] = objective.params(np.concatenate(path))
    if settings.keep_step_losses:
        record["step_losses"] = objective.user_loss(np.concatenate(stepper.step_losses))
    if not stepper.loss < ceiling or (stepper.loss > goal and ends_astray(stepper, first_loss)):
        error = divergence(stepper, epoch)
        vars(error).update(
            {"path": None} | {name: _while_finite(values) for name, values in record.items()}
        )
        raise error
    return record


def _is_called_off(stepper: Stepper, epoch: int) -> bool:
    callback, objective = stepper.settings.callback, stepper.objective
    if callback is None:
        return False
    params, loss = objective.params(stepper.position), float(objective.user_loss(stepper.loss))
    answer = callback(epoch, params, loss)
    # Only True stops it: a callback that ends in a call to write or plot returns all sorts.
    return isinstance(answer, bool | np.bool_) and bool(answer)


def print_losses(losses: np.ndarray, done: int, every: int) -> None:
    for epoch, loss in enumerate(losses.tolist(), done + 1):
        if epoch % every == 0:
            print(f"epoch {epoch}: loss {loss:.9g}", file=sys.stderr)


def _while_finite(values: np.ndarray) -> np.ndarray:
    is_finite = np.isfinite(values.reshape(len(values), -1)).all(axis=1)
    return values if is_finite.all() else values[: is_finite.argmin()]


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
