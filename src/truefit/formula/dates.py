"""Dates as numbers: counts of one unit since 1970, whatever resolution they are stored in."""

from collections.abc import Callable

import numpy as np
import polars as pl

from truefit.formula.arithmetic import ARITHMETIC
from truefit.tables.cells import are_missing
from truefit.tables.dates import parse_iso
from truefit.tables.table import StrayValue

NANOSECONDS = {
    "days": 86_400 * 10**9,
    "seconds": 10**9,
    "milliseconds": 10**6,
    "microseconds": 10**3,
    "nanoseconds": 1,
}


def from_text(name: str, text: pl.Series, locate: Callable[[int], str]) -> pl.Series:
    """The dates in a column of ISO text, which may mark missing ones as a file does."""
    text = text.alias("")  # Polars takes names such as "*" for patterns
    dates = parse_iso(text)
    if dates.null_count() > text.null_count():
        strays = (dates.is_null() & ~are_missing(text.str.strip_chars())).arg_true()
        if len(strays):
            stray = StrayValue.of_kind(strays[0], text[strays[0]], "date", "as in 2024-01-31, ")
            raise stray.error(name, locate)
    return dates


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
    if isinstance(dates.dtype, pl.Datetime):
        return ticks, {"ms": 10**6, "us": 10**3, "ns": 1}[dates.dtype.time_unit]
    return ticks, NANOSECONDS["days"]
