"""A column of times as whole numbers, with a rolling fit's spans in the same unit."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl

from truefit.base.errors import DataError, Error
from truefit.formula.dates import NANOSECONDS
from truefit.formula.series.calendar import read_times, refuse_bare_quarters
from truefit.model.windowing import Clock, Span, Windowing
from truefit.sources.objects import is_from
from truefit.tables.columns.values import kind_of

_TICKS = {"ms": 10**6, "us": 10**3, "ns": 1}
_EARLIEST = int(np.iinfo(np.int64).min)


def as_times(values: pl.Series, name: str, given: Any) -> pl.Series:
    """`given` is the column as the user holds it."""
    if kind_of(values.dtype) != "text":
        return _in_own_zone(values, given)
    refuse_bare_quarters(values, name)
    return read_times(values, name)


def _in_own_zone(times: pl.Series, given: Any) -> pl.Series:
    """Tables give pandas' zoned times in UTC, where a month may begin on another day."""
    zone = getattr(getattr(given, "dtype", None), "tz", None) if is_from("pandas", given) else None
    if zone is None:
        return times
    try:
        return times.dt.replace_time_zone("UTC").dt.convert_time_zone(str(zone))
    except pl.exceptions.ComputeError:  # a fixed offset, which Polars has no name for
        return times + zone.utcoffset(None)


def read_clock(times: pl.Series, name: str, windowing: Windowing) -> Clock:
    if (kind := kind_of(times.dtype)) not in ("number", "date", "duration"):
        raise DataError(f"Times are numbers or dates, but {name!r} holds neither.")
    is_known = times.is_not_null().to_numpy() if times.has_nulls() else None
    times = times.fill_null(strategy="min")
    values = (times := _by_calendar(times)).to_physical().to_numpy()
    is_whole = values.dtype.kind != "f" or bool(((values % 1 == 0) & (abs(values) < 2**62)).all())
    ticks = values.astype(np.int64) if is_whole else np.unique(values, return_inverse=True)[1]

    def length(span: Span) -> Fraction:
        if kind == "number" and not (span.steps and is_whole):
            advice = "Give its own steps, such as '5i'" if is_whole else "Count rows instead"
            raise Error(
                f"{name!r} holds {'whole numbers' if is_whole else 'fractions'}, not dates, so "
                f"{span.text!r} has no length there. {advice}."
            )
        if kind != "number" and (span.steps or (span.months and kind != "date")):
            raise Error(f"{name!r} holds {kind}s, so give a span such as '90d', not {span.text!r}.")
        if isinstance(times.dtype, pl.Datetime | pl.Duration):
            return span.nanoseconds / _TICKS[times.dtype.time_unit]
        return span.steps or span.nanoseconds / NANOSECONDS["days"]

    limits, half_life = None, None
    if isinstance(span := windowing.window, Span):
        count = min(math.ceil(length(span)), 2**63 - 1)
        limits = np.maximum(ticks, _EARLIEST + count) - count
        if span.months:
            limits = _months_before(times, span.months).to_physical().to_numpy().astype(np.int64)
    if isinstance(windowing.half_life, Span):
        half_life = max(float(length(windowing.half_life)), 1e-4)
    return Clock(name, ticks, is_known, limits, half_life, lambda row: str(times[row]))


def _by_calendar(times: pl.Series) -> pl.Series:
    """Daily times lose their zone, so that they stay a day apart when the clocks change."""
    if not (isinstance(times.dtype, pl.Datetime) and times.dtype.time_zone):
        return times
    is_daily = all(each.dt.time().n_unique() == 1 for each in (times.head(9), times))
    return times.dt.replace_time_zone(None) if is_daily else times


def _months_before(times: pl.Series, months: int) -> pl.Series:
    """By the clock on the wall."""
    years = times.dt.year().to_numpy()
    offset = f"-{min(months, 12 * (int(np.ptp(years)) + 1))}mo"  # further back changes nothing
    if not (isinstance(times.dtype, pl.Datetime) and (zone := times.dtype.time_zone)):
        return times.dt.offset_by(offset)
    earlier = times.dt.replace_time_zone(None).dt.offset_by(offset)
    exact, before = (
        each.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        for each in (earlier, earlier.dt.offset_by("-1h"))
    )
    return exact.fill_null(before)  # where the clocks skipped that time
