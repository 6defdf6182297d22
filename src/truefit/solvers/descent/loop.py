"""The loop over epochs that every descent runs, and what it keeps."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from truefit.base.errors import DivergenceError, warn
from truefit.base.progress import progress
from truefit.solvers.descent.stepper import Stepper
from truefit.solvers.descent.stopping import StoppingRule

_WITHOUT_INFERENCE = (
    "A gradient descent fit has no standard errors or tests, which assume the exact optimum. "
    "Use solver='direct' for them."
)


def run(stepper: Stepper, find_least: Callable[[], float | None]) -> dict[str, Any]:
    """Step until something says stop. Returns the fields of a `Solution` that describe the run."""
    settings, rule = stepper.settings, StoppingRule(stepper, find_least)
    first_loss = float(stepper.user_loss(stepper.loss))
    record = _epochs(stepper, rule) | stepper.step_records()
    epochs = len(record["history"])
    if rule.is_diverging():
        stable_rate, advice = rule.remedy()
        error = DivergenceError(
            f"Gradient descent is diverging at epoch {epochs:,} with "
            f"learning_rate={settings.learning_rate!r}. {advice}"
        )
        record = {name: _while_finite(values) for name, values in record.items()}
        vars(error).update(record, stable_rate=stable_rate, first_loss=first_loss)
        raise error
    converged = rule.has_converged(is_final=True)
    if settings.tol and not converged:
        warn(rule.shortfall(epochs))
    return record | {"converged": converged, "without_inference": _WITHOUT_INFERENCE}


def _epochs(stepper: Stepper, rule: StoppingRule) -> dict[str, Any]:
    settings, history, epoch = stepper.settings, [], 0
    cap = settings.epochs or settings.max_steps or stepper.default_epochs
    path = [stepper.params()[None]] if settings.keep_path else []
    with progress("Descending", cap if settings.epochs or not settings.tol else None) as show:
        while epoch < cap and stepper.steps_left:
            at_once, goal = 1 if settings.callback else cap - epoch, -1.0
            if settings.tol:
                goal = rule.goal()
            losses, positions = stepper.advance(at_once, goal, rule.ceiling)
            history.append(stepper.user_loss(losses))
            if settings.keep_path:
                path.append(stepper.params(positions))
            if settings.verbose:
                _print_losses(history[-1], epoch, settings.verbose)
            show(epoch := epoch + len(losses))
            if rule.is_past_ceiling() or _is_called_off(stepper, epoch):
                break
            if settings.tol and rule.has_converged():
                break
    return {"history": np.concatenate(history), "path": np.concatenate(path) if path else None}


def _is_called_off(stepper: Stepper, epoch: int) -> bool:
    callback = stepper.settings.callback
    answer = callback and callback(epoch, stepper.params(), float(stepper.user_loss(stepper.loss)))
    # Only True stops it: a callback that ends in a call to write or plot returns all sorts.
    return answer is True or answer is np.True_


def _print_losses(losses: np.ndarray, done: int, every: int) -> None:
    for epoch, loss in enumerate(losses.tolist(), done + 1):
        if epoch % every == 0:
            print(f"epoch {epoch}: loss {loss:.9g}", file=sys.stderr)


def _while_finite(values: np.ndarray | None) -> np.ndarray | None:
    if values is None:
        return None
    is_finite = np.isfinite(values.reshape(len(values), -1)).all(axis=1)
    return values if is_finite.all() else values[: is_finite.argmin()]
