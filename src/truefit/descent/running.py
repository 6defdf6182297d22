"""The loop over epochs that every descent runs, and what it keeps."""

import sys
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from truefit.descent.settings import GradientDescent
from truefit.errors import DivergenceError
from truefit.progress import progress

RUNAWAY = 1e12  # times the loss at the start: beyond recovery, yet far from overflow
ASTRAY = 10.0  # likewise, for the end of a run whose noise alone can raise the loss

WITHOUT_INFERENCE = (
    "A gradient descent fit has no standard errors or tests, which assume the exact optimum. "
    "Use solver='direct' for them."
)


class Course(ABC):
    """A stepper together with how it is judged. Figures are in the user's units."""

    most_epochs: int  # unless the settings say

    @abstractmethod
    def advance(self, epochs: int) -> tuple[np.ndarray, np.ndarray | None]:
        """Run from one to `epochs` epochs. Returns the loss after each, and the parameters after
        each if the path is kept."""

    @abstractmethod
    def params(self) -> np.ndarray: ...

    @abstractmethod
    def loss(self) -> float: ...

    @abstractmethod
    def has_steps_left(self) -> bool: ...

    @abstractmethod
    def has_converged(self) -> bool: ...

    @abstractmethod
    def has_run_away(self) -> bool: ...

    @abstractmethod
    def ends_astray(self) -> bool:
        """Whether a run that has stopped was diverging, though it had not yet got far."""

    @abstractmethod
    def remedy(self) -> tuple[float, str]:
        """For a run that diverges: the largest stable rate, and advice."""

    def steps_kept(self) -> dict[str, np.ndarray]:
        """`path` and `step_losses`, if either was kept for each step."""
        return {}


def run(course: Course, settings: GradientDescent) -> dict[str, Any]:
    """Step until something says stop. Returns the history and whatever else was to be kept."""
    cap, first_loss = settings.epochs or settings.max_steps or course.most_epochs, course.loss()
    history, epoch = [], 0
    path = [course.params()[None]] if settings.keep_path else []
    with progress("Descending", cap if settings.epochs or not settings.tol else None) as show:
        while epoch < cap and course.has_steps_left():
            losses, params = course.advance(1 if settings.callback else cap - epoch)
            history.append(losses)
            if params is not None:
                path.append(params)
            if settings.verbose:
                _print_losses(losses, epoch, settings.verbose)
            show(epoch := epoch + len(losses))
            if course.has_run_away() or _is_called_off(course, settings, epoch):
                break
            if settings.tol and course.has_converged():
                break
    record = {"history": np.concatenate(history), "path": np.concatenate(path) if path else None}
    record |= course.steps_kept()
    if course.has_run_away() or course.ends_astray():
        stable_rate, advice = course.remedy()
        error = DivergenceError(
            f"Gradient descent is diverging at epoch {epoch:,} with "
            f"learning_rate={settings.learning_rate!r}. {advice}"
        )
        record = {name: _while_finite(values) for name, values in record.items()}
        vars(error).update(record, stable_rate=stable_rate, first_loss=first_loss)
        raise error
    return record


def _is_called_off(course: Course, settings: GradientDescent, epoch: int) -> bool:
    answer = settings.callback and settings.callback(epoch, course.params(), course.loss())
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
