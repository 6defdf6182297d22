"""What Python objects mean as values, to `fit` and to `lm` alike."""

import datetime
import numbers
import sys
from collections.abc import Collection, Sequence
from decimal import Decimal
from functools import cache
from typing import Any, Literal

import numpy as np

Kind = Literal["number", "text", "boolean", "date", "duration", "other"]


@cache
def kind_of_type(cls: type) -> Kind:
    if issubclass(cls, bool | np.bool_):
        return "boolean"
    if issubclass(cls, datetime.timedelta | np.timedelta64):
        return "duration"
    if issubclass(cls, numbers.Real | Decimal):
        return "number"
    if issubclass(cls, datetime.date | np.datetime64) or _is_period(cls):
        return "date"
    return "text" if issubclass(cls, str) else "other"


def kind_of_value(value: object) -> Kind:
    cls: Any = type(value)
    return kind_of_type(cls)


def is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64 | datetime.datetime):
        return bool(value != value)  # NaN and NaT
    if isinstance(value, Decimal):
        return value.is_nan()
    blank = getattr(sys.modules.get("pandas"), "NA", None)
    return value is None or value is blank or value is np.ma.masked


def as_numbers(values: np.ndarray, types: Collection[type]) -> np.ndarray:
    """Objects as floats, or as 64-bit integers if they are whole numbers that all fit."""
    if all(issubclass(each, numbers.Integral | Decimal) for each in types):
        for dtype in np.int64, np.uint64:
            try:
                whole = values.astype(dtype)
            except (OverflowError, ValueError):
                continue
            is_sure = dtype is np.int64 and {*types} <= {int, bool}  # other casts may cut or wrap
            if is_sure or (whole.astype(object) == values).all():
                return whole
    return values.astype(np.float64)


def as_times(values: Sequence[Any], kind: Kind) -> np.ndarray:
    """Dates in UTC, or durations, with NaT for None. The unit is the finest that they need."""
    dtype = "m8" if kind == "duration" else "M8"
    times = [_numpy_time(value) for value in values]
    if all(type(time) is datetime.date for time in times if time is not None):
        return np.array(times, f"{dtype}[D]")
    coarse = np.array(times, f"{dtype}[us]")
    is_fine = any(isinstance(time, np.generic) and "[ns]" in time.dtype.str for time in times)
    if is_fine and fits_nanoseconds(coarse):
        return np.array(times, f"{dtype}[ns]")
    return coarse


def fits_nanoseconds(microseconds: np.ndarray) -> bool:
    """NumPy and Polars wrap round, without a word, past 292 years from 1970."""
    ticks = microseconds[~np.isnat(microseconds)].view(np.int64)
    return bool(np.abs(ticks).max(initial=0) < 2**63 // 1000)


def _numpy_time(value: Any) -> Any:
    if _is_period(type(value)):
        value = value.start_time
    if is_from("pandas", value):
        return None if is_missing(value) else value.to_numpy()
    if isinstance(value, datetime.datetime) and value.tzinfo:
        return np.datetime64(value.replace(tzinfo=None)) - np.timedelta64(value.utcoffset())
    return value


def _is_period(cls: type) -> bool:
    return cls.__name__ == "Period" and "pandas" in _libraries(cls)


def is_from(library: str, value: object) -> bool:
    """Whether a library defines the value's type, found without importing the library."""
    cls: Any = type(value)
    return library in _libraries(cls)


@cache
def _libraries(cls: type) -> set[str]:
    return {base.__module__.partition(".")[0] for base in cls.__mro__}
