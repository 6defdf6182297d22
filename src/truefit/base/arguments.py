"""Checks on single arguments, with messages that name them."""

import math
import numbers
from typing import Any

import numpy as np

from truefit.base.errors import Error


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise Error(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise Error(f"{name} must be True or False, not {value!r}.")


def whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise Error(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def real_number(
    name: str, value: Any, wanted: str, least: float, beyond: float = math.inf
) -> float:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and least <= float(value) < beyond):
        raise Error(f"{name} must be {wanted}, not {value!r}.")
    return float(value)
