"""Which rows a rolling fit looks back on, and how they fade."""

import datetime
import math
import numbers
import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from truefit.base.arguments import whole_number
from truefit.base.errors import Error

_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9}
_NANOSECONDS |= {"min": _NANOSECONDS["m"], "h": 3600 * 10**9, "d": 86_400 * 10**9}
_NANOSECONDS |= {"D": _NANOSECONDS["d"], "w": 7 * _NANOSECONDS["d"]}
_MONTHS = {"mo": 1, "q": 3, "y": 12}
_PART = r"(\d+(?:\.\d+)?)([a-zA-Z]+)"
_UNITS = "ns, us, ms, s, m, h, d, w, mo, q or y, or i for a time that is a whole number"


class Span(NamedTuple):
    """A length of time. Only one of its three measures is not zero."""

    text: str
    nanoseconds: Fraction = Fraction(0)
    months: int = 0
    steps: Fraction = Fraction(0)  # of a time that is a number


class Windowing(NamedTuple):
    window: int | Span | None  # None for all the rows so far
    half_life: float | Span | None
    min_rows: int | None

    @classmethod
    def of(cls, window: Any, half_life: Any, min_rows: Any, has_time: bool) -> "Windowing":
        if window is not None and half_life is not None:
            raise Error("Give window or half_life, not both: a half-life weighs every earlier row.")
        window, half_life = _length("window", window), _length("half_life", half_life)
        for option, length in ("window", window), ("half_life", half_life):
            if isinstance(length, Span) and not has_time:
                raise Error(
                    f"{option}={length.text!r} is a span of time, so it needs time=, which says "
                    "when each row was."
                )
        if isinstance(half_life, Span) and half_life.months:
            raise Error("half_life must have a fixed length, which months lack. Give it in days.")
        if min_rows is not None:
            min_rows = whole_number("min_rows", min_rows, 1)
        return cls(window, half_life, min_rows)

    @property
    def counts_rows(self) -> bool:
        """Whether the answer would depend on the order of rows that have the same time."""
        return any(isinstance(each, int | float) for each in (self.window, self.half_life))

    @property
    def description(self) -> str:
        if self.window is None and self.half_life is None:
            return "expanding window"
        kind, length = ("window", self.window) if self.window else ("half-life", self.half_life)
        return f"{kind} of {length.text if isinstance(length, Span) else f'{length:,.10g} rows'}"


class Clock(NamedTuple):
    """When each of the input's rows was."""

    name: str
    ticks: np.ndarray  # int64
    is_known: np.ndarray | None  # if any time is missing
    limits: np.ndarray | None  # under a span, the time after which each row's window opens
    half_life: float | None  # in ticks, if it is a span
    show: Callable[[int], str]  # a row's time, for messages


def _length(option: str, value: Any) -> Any:
    if value is None:
        return None
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if isinstance(value, str | datetime.timedelta | np.timedelta64):
        span = _span(value)
        if span and span.nanoseconds >= 0 and sum(map(bool, span[1:])) == 1:
            return span
    elif is_number and 0 < value < math.inf:
        if option == "half_life":
            return max(float(value), 1e-4)  # at which no earlier row has any weight left
        if value == int(value):
            return min(int(value), 2**62)
    rows = "number" if option == "half_life" else "whole number"
    units = f" The units are {_UNITS}." if isinstance(value, str) else ""
    raise Error(
        f"{option} must be a positive {rows} of rows, or a span such as '90d', not {value!r}."
        + units
    )


def _span(value: str | datetime.timedelta | np.timedelta64) -> Span | None:
    if isinstance(value, np.timedelta64):
        unit, count = np.datetime_data(value.dtype)
        names = {"Y": "y", "M": "mo", "W": "w", "D": "d"}
        return _span(f"{int(value.astype(np.int64)) * count}{names.get(unit, unit)}")
    if isinstance(value, datetime.timedelta):
        return Span(str(value), Fraction(value // datetime.timedelta(microseconds=1) * 1000))
    if not re.fullmatch(f"(?:{_PART})+", value):
        return None
    parts = [(Fraction(count), unit) for count, unit in re.findall(_PART, value)]
    nanoseconds, months, steps = (
        sum((count * sizes.get(unit, 0) for count, unit in parts), Fraction(0))
        for sizes in (_NANOSECONDS, _MONTHS, {"i": 1})
    )
    is_known = all(unit in {*_NANOSECONDS, *_MONTHS, "i"} for _, unit in parts)
    return Span(value, nanoseconds, int(months), steps) if is_known and not months % 1 else None
