"""When a descent has converged, when it is diverging, and what to advise."""

import math
from collections.abc import Callable
from decimal import ROUND_FLOOR, Context
from functools import cached_property

from truefit.base.errors import ConvergenceWarning
from truefit.solvers.descent.stepper import Stepper

_EXACT_FIT = 1e-12  # of the loss at zero slopes: the slack where the least loss is about 0
_CEILING = 1e12  # times the loss at the start: beyond recovery, yet far from overflow
_NOISE = 10.0  # likewise, for what a stable run's batches alone can do to the loss


class StoppingRule:
    """Judges a descent by its loss, against the least that an exact solver finds. That enters no
    step, and is None if it could not be found."""

    def __init__(self, stepper: Stepper, find_least: Callable[[], float | None]) -> None:
        self._stepper, self._settings, self._find_least = stepper, stepper.settings, find_least
        # A constant response leaves no slack but its own rounding.
        self._slack = _EXACT_FIT * stepper.null_loss or 2.0**-100
        self._first_loss = max(stepper.loss, stepper.null_loss, self._slack)
        self.ceiling = math.inf if self._settings.adam else _CEILING * self._first_loss

    @cached_property
    def _least(self) -> float | None:
        return self._find_least()

    def goal(self, is_final: bool = False) -> float:
        """A loss at or below which the descent has converged."""
        stepper, tol = self._stepper, self._settings.tol
        if stepper.loss > self._slack and (
            (is_final and tol) or stepper.may_be_within(tol * stepper.loss + self._slack)
        ):
            return (1 + tol) * (self._least or 0.0) + self._slack
        return self._slack

    def has_converged(self, is_final: bool = False) -> bool:
        return bool(self._stepper.loss <= self.goal(is_final))

    def is_past_ceiling(self) -> bool:
        return not self._stepper.loss < self.ceiling

    def is_diverging(self) -> bool:
        """For a run that has stopped, perhaps before its loss got far."""
        stepper, settings = self._stepper, self._settings
        if self.is_past_ceiling():
            return True
        if settings.adam or settings.is_automatic or self.has_converged():
            return False  # the first two shrink their own steps
        if settings.batch_size:
            has_grown = stepper.loss > _NOISE * self._first_loss
            return has_grown and stepper.rate > self._stable_rate(stepper.batch_curvature())
        if settings.schedule is None:
            return stepper.rate > self._stable_rate(stepper.known_curvature(), is_batch=True)
        return stepper.loss > self._first_loss

    def remedy(self) -> tuple[float, str]:
        """For a run that diverges: the largest stable rate, and advice."""
        stepper, settings = self._stepper, self._settings
        limit = self._stable_rate(stepper.curvature(), is_batch=True)
        if settings.is_automatic:
            return limit, "Lower the schedule's multiples or the momentum, or leave them out."
        if not limit > 0:
            return limit, (
                "The columns are too large for any rate. "
                "Use learning_rate='auto', which scales them."
            )
        if settings.adam:
            return limit, "Use a smaller rate, or learning_rate='auto'."
        advice = f"The largest stable rate on these columns is {_rounded_down(limit)}"
        if settings.batch_size:
            limit = self._stable_rate(stepper.batch_curvature())
            advice += f" for batch descent; with this batch size, stay below {_rounded_down(limit)}"
        return limit, f"{advice}. Use a smaller one, or learning_rate='auto'."

    def shortfall(self, epochs: int) -> ConvergenceWarning:
        stepper, settings = self._stepper, self._settings
        least = f"the least is {stepper.user_loss(self._least or 0.0):.6g}"
        if self._least is None:
            least = "the least is not known"
            advice = "The columns are too nearly collinear to tell how near it is: add a ridge."
        elif not settings.is_automatic:
            advice = (
                "Allow more epochs, or use learning_rate='auto'. With tol=0 there is no warning."
            )
        elif settings.epochs or settings.max_steps or settings.callback:
            advice = "Let it run longer. With tol=0 there is no warning."
        elif settings.is_accelerated and settings.schedule is None and settings.shuffle:
            advice = (
                "The columns are too nearly collinear for descent: "
                f"use solver={stepper.exact_solver!r}."
            )
        else:
            advice = "Allow more epochs, or leave the other settings at their defaults."
        return ConvergenceWarning(
            f"Gradient descent ({settings.method}) has not converged after {epochs:,} "
            f"epoch{'s' * (epochs != 1)}: its loss is {stepper.user_loss(stepper.loss):.6g}, "
            f"and {least}. {advice}"
        )

    def _stable_rate(self, curvature: float, is_batch: bool = False) -> float:
        """2/L, with what momentum does to it."""
        momentum = self._settings.momentum
        if not is_batch and curvature > self._stepper.curvature():
            limit = 2 * (1 - momentum)  # momentum adds up the noise of successive batches
        else:
            limit = 2 * (1 + momentum) / (1 + 2 * momentum * self._settings.nesterov)
        return limit / curvature if curvature else math.inf


def _rounded_down(rate: float) -> str:
    """So that the rate named is itself stable."""
    return f"{float(Context(3, ROUND_FLOOR).create_decimal_from_float(rate)):g}"
