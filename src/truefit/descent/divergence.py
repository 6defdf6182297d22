"""Telling when a descent is running away, and what rate would not."""

import math
from decimal import ROUND_FLOOR, Context

from truefit.descent.batch import BatchStepper
from truefit.descent.running import ASTRAY
from truefit.descent.stepper import Stepper


def ends_astray(stepper: Stepper, first_loss: float) -> bool:
    settings = stepper.settings
    if settings.adam or settings.is_automatic:  # these shrink their own steps
        return False
    is_batch = isinstance(stepper, BatchStepper)
    if is_batch and settings.schedule is None:
        return stepper.rate > _stable_rate(stepper, stepper.objective.curvature)
    if stepper.loss <= first_loss * (1 if is_batch else ASTRAY):
        return False
    return is_batch or stepper.rate > _stable_rate(stepper, stepper.safe_curvature())


def remedy(stepper: Stepper) -> tuple[float, str]:
    settings, limit = stepper.settings, _stable_rate(stepper, stepper.objective.curvature)
    if settings.is_automatic:
        cause = "Lower the schedule's multiples or the momentum, or leave them out."
    elif not limit > 0:
        cause = (
            "The columns are too large for any rate. Use learning_rate='auto', which scales them."
        )
    elif settings.adam:
        cause = "Use a smaller rate, or learning_rate='auto'."
    else:
        cause = f"The largest stable rate on these columns is {rounded_down(limit)}"
        if not isinstance(stepper, BatchStepper):
            limit = _stable_rate(stepper, stepper.safe_curvature())
            cause += f" for batch descent; with this batch size, stay below {rounded_down(limit)}"
        cause += ". Use a smaller one, or learning_rate='auto'."
    return limit, cause


def _stable_rate(stepper: Stepper, curvature: float) -> float:
    """2/L, with what momentum does to it."""
    momentum = stepper.settings.momentum
    if not isinstance(stepper, BatchStepper) and curvature > stepper.objective.curvature:
        reach = 2 * (1 - momentum)  # momentum adds up the noise of successive batches
    else:
        reach = 2 * (1 + momentum) / (1 + 2 * momentum * stepper.settings.nesterov)
    return reach / curvature if curvature else math.inf


def rounded_down(rate: float) -> str:
    """So that the rate named is itself stable."""
    return f"{float(Context(3, ROUND_FLOOR).create_decimal_from_float(rate)):g}"
