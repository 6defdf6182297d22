"""Dates and durations as counts of one unit, dates since 1970, however they are stored."""

import numpy as np
import polars as pl

from truefit.formula.arithmetic import ARITHMETIC

NANOSECONDS = {
    "days": 86_400 * 10**9,
    "seconds": 10**9,
    "milliseconds": 10**6,
    "microseconds": 10**3,
    "nanoseconds": 1,
}


def count(dates: pl.Series, unit: str) -> np.ndarray:
    ticks, tick = _ticks(dates)
    if tick >= NANOSECONDS[unit]:
        return ARITHMETIC["*"](ticks, np.asarray(tick // NANOSECONDS[unit]))
    ticks_per_unit = NANOSECONDS[unit] // tick
    whole, rest = np.divmod(ticks, ticks_per_unit)
    return whole + rest / ticks_per_unit if rest.any() else whole


def whole_unit(dates: pl.Series, longest: str) -> str:
    """The longest unit, up to `longest`, that counts every date without a fraction."""
    ticks, tick = _ticks(dates)
    return next(
        unit
        for unit, length in NANOSECONDS.items()
        if length <= NANOSECONDS[longest]
        and (length <= tick or not (ticks % (length // tick)).any())
    )


def _ticks(dates: pl.Series) -> tuple[np.ndarray, int]:
    """The stored integers, and the nanoseconds in each."""
    ticks = dates.cast(pl.Int64).to_numpy()
    if isinstance(dates.dtype, pl.Datetime | pl.Duration):
        return ticks, {"ms": 10**6, "us": 10**3, "ns": 1}[dates.dtype.time_unit]
    return ticks, NANOSECONDS["days"]
