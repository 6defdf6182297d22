"""A descent's losses and parameters from its start, whether or not it went on to diverge."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from truefit.base.errors import DivergenceError
from truefit.model.descent_settings import GradientDescent
from truefit.model.penalties import Ridge
from truefit.model.source import Source
from truefit.solvers.descent.engine import descend

_FEW_EPOCHS = 3
_MOST_STEPS, _MOST_VALUES = 20_000, 1 << 20  # to keep


class Trace(NamedTuple):
    times: np.ndarray  # in epochs, from 0
    losses: np.ndarray
    path: np.ndarray | None

    @classmethod
    def of(cls, first_loss: float, losses: np.ndarray, path: Any, per_epoch: int = 1) -> "Trace":
        count = 1 + len(losses) if path is None else min(1 + len(losses), len(path))
        path = None if path is None else path[:count]
        return cls(np.arange(count) / per_epoch, np.r_[first_loss, losses][:count], path)

    def until(self, loss: float) -> int:
        """How many points come before the loss passes a level, the first step included."""
        is_beyond = self.losses > loss
        return max(int(is_beyond.argmax()), 2) if is_beyond.any() else len(self.losses)


def outcome_of(source: Source, settings: GradientDescent, ridge: float) -> Any:
    """A `Solution`, or a `DivergenceError`, which holds the same records."""
    try:
        return descend(source, settings, Ridge(ridge))[0]
    except DivergenceError as error:
        return error


def trace_of_divergence(
    source: Source, settings: GradientDescent, ridge: float, error: Any
) -> Trace:
    """Of the run that raised `error`. One that blew up too fast to show by epochs is run again,
    keeping every step."""
    per_epoch, first = settings.steps_in_epoch(source.moments().nobs), error.first_loss
    if per_epoch > 1 and (len(error.history) <= _FEW_EPOCHS or settings.keep_path == "steps"):
        most = min(_MOST_STEPS, _MOST_VALUES // source.moments().width, settings.max_steps or 2**62)
        quiet = replace(settings, callback=None, verbose=False, tol=0, max_steps=most)
        keep_path: Any = settings.keep_path and "steps"
        again = outcome_of(
            source, replace(quiet, keep_step_losses=True, keep_path=keep_path), ridge
        )
        if type(again) is type(error) or settings.keep_path == "steps":
            return Trace.of(first, again.step_losses, again.path, per_epoch)
    return Trace.of(first, error.history, error.path)
