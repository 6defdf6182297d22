"""Schedules for `GradientDescent`: functions from a step's number to a multiple of the rate.

Steps count from 0, across epochs. Any function of one int that gives a number will do.
"""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from truefit.base.errors import Error

__all__ = ["constant", "exponential", "inverse_time", "step"]

Schedule = Callable[[int], float]


@dataclass(frozen=True, repr=False)
class _Formula:
    """A schedule that can be pickled, and evaluated on a whole array of steps."""

    name: str
    function: Callable[..., Any]
    arguments: tuple[float, ...]

    def __call__(self, step: Any) -> Any:
        return self.function(step, *self.arguments)

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(map(repr, self.arguments))})"


def constant() -> Schedule:
    """1 at every step.

    Returns:
        The schedule, for `GradientDescent(schedule=...)`.

    Examples:
        >>> truefit.schedules.constant()(100)
        1.0
    """
    return _Formula("constant", _constant, ())


def inverse_time(decay: float, power: float = 1.0) -> Schedule:
    """1 / (1 + decay·step)**power

    Args:
        decay: Above 0. At `power` 1, the rate has halved after 1/decay steps.
        power: Above 0.

    Returns:
        The schedule, for `GradientDescent(schedule=...)`.

    Raises:
        Error: If either is not a finite number above 0.

    Examples:
        >>> truefit.schedules.inverse_time(0.01)(100)
        0.5
    """
    arguments = _checked("decay", decay, math.inf), _checked("power", power, math.inf)
    return _Formula("inverse_time", _inverse_time, arguments)


def exponential(factor: float, every: float = 1) -> Schedule:
    """factor**(step / every), which falls smoothly.

    Args:
        factor: Above 0 and at most 1.
        every: The steps over which the rate falls by `factor`.

    Returns:
        The schedule, for `GradientDescent(schedule=...)`.

    Raises:
        Error: If either is out of its range.

    Examples:
        >>> truefit.schedules.exponential(0.25, every=10)(5)
        0.5
    """
    arguments = _checked("factor", factor, 1), _checked("every", every, math.inf)
    return _Formula("exponential", _exponential, arguments)


def step(factor: float, every: float) -> Schedule:
    """factor**(step // every), which falls in stairs.

    Args:
        factor: Above 0 and at most 1.
        every: The steps over which the rate falls by `factor`.

    Returns:
        The schedule, for `GradientDescent(schedule=...)`.

    Raises:
        Error: If either is out of its range.

    Examples:
        >>> truefit.schedules.step(0.5, every=10)(25)
        0.25
    """
    arguments = _checked("factor", factor, 1), _checked("every", every, math.inf)
    return _Formula("step", _stairs, arguments)


def multiples(schedule: Schedule, first: int, count: int) -> np.ndarray:
    """A schedule's values at `count` steps from `first` on."""
    if isinstance(schedule, _Formula):
        with np.errstate(over="ignore", under="ignore"):
            return schedule(np.arange(first, first + count, dtype=float))
    if schedule in (constant, inverse_time, exponential, step):
        raise Error(f"schedule needs a call, such as schedules.{schedule.__name__}(...).")
    values = [schedule(each) for each in range(first, first + count)]
    for each, value in enumerate(values, first):
        if not ((type(value) is float or _is_number(value)) and 0 <= value < math.inf):
            raise Error(
                f"The schedule gave {value!r} at step {each}. "
                "It must give a finite number that is not negative."
            )
    return np.array(values, dtype=float)


def _constant(step: Any) -> Any:
    return step * 0.0 + 1.0


def _inverse_time(step: Any, decay: float, power: float) -> Any:
    return (1 + decay * step) ** -power


def _exponential(step: Any, factor: float, every: float) -> Any:
    return factor ** (step / every)


def _stairs(step: Any, factor: float, every: float) -> Any:
    return factor ** (step // every)


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _checked(name: str, value: Any, most: float) -> float:
    if not (_is_number(value) and 0 < value <= most and math.isfinite(value)):
        limit = f" and at most {most}" if most < math.inf else ""
        raise Error(f"A schedule's {name} must be a number above 0{limit}, not {value!r}.")
    return float(value)
