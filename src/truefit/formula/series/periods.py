"""What one period is, for a column of whole numbers or of dates."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
import polars as pl

from truefit.base.errors import DataError
from truefit.formula import dates
from truefit.formula.series.calendar import refuse_calendar_codes

PERIOD = "period"  # its key among what a formula has learnt, where the others are calls

# Times are counted as the numbers that they are, in months, or by their rank in the table.
Count: TypeAlias = Literal["value", "month", "rank"]


class Period(NamedTuple):
    """A model keeps it, so that new data with every other year has gaps, not longer periods."""

    count_by: Count
    step: int

    @classmethod
    def of(cls, times: pl.Series, name: str) -> "Period":
        """From a column's distinct times, in order."""
        count_by: Count = "value"
        if times.dtype in (pl.Date, pl.Datetime):
            count_by = "month" if _are_monthly(times.head(2)) and _are_monthly(times) else "rank"
        counts = cls(count_by, 1).counts(times, name)
        steps = np.diff(counts)
        step = 1 if (steps == 1).any() else int(np.gcd.reduce(steps)) or 1
        if times.dtype.is_numeric():
            refuse_calendar_codes(counts, step, name)
        return cls(count_by, step)

    def counts(self, times: pl.Series, name: str) -> np.ndarray:
        """Distinct times, in order, as integers that rise by `step` in each period."""
        if self.count_by == "rank":
            return np.arange(len(times))
        if self.count_by == "value":
            return _whole_numbers(times, name)
        months = _months(times)
        if len(same := np.flatnonzero(np.diff(months) == 0)):
            first, second = times.slice(int(same[0]), 2)
            raise DataError(
                f"The model counts {name!r} in months, but {first} and {second} are in one month."
            )
        return months

    def from_first(self, times: pl.Series, name: str) -> tuple[np.ndarray, int]:
        """`counts` from 0 and their step, in lowest terms: 1, unless times fall between periods."""
        counts = self.counts(times, name)
        counts = counts - counts[:1]
        common = math.gcd(self.step, int(np.gcd.reduce(counts))) if self.step > 1 else 1
        return counts // common if common > 1 else counts, self.step // common

    def note(self, times: pl.Series, name: str) -> str:
        if self.count_by == "rank":
            return "A period is the step to the next date that occurs in the data."
        length = f"{self.step:,}"
        if self.count_by == "month":
            length += " month" + "s" * (self.step > 1)
        elif times.dtype == pl.Duration:
            length = f"{self.step / 1e9:g} seconds"
        counts = self.counts(times, name)
        spanned = int(counts[-1] - counts[0]) // self.step + 1 if len(counts) else 0
        gaps = f", and {spanned - len(counts):,} of the {spanned:,} periods have no row"
        return f"A period is {length}{gaps * (spanned > len(counts))}."

    def to_json(self) -> dict[str, Any]:
        return self._asdict()

    @classmethod
    def restore(cls, record: Mapping[str, Any]) -> "Period":
        count_by, step = record.get("count_by"), record.get("step")
        if count_by not in get_args(Count) or type(step) is not int or not 0 < step < 2**63:
            raise ValueError
        return cls(count_by, step)  # type: ignore[arg-type]


def _months(times: pl.Series) -> np.ndarray:
    return (times.dt.year().cast(pl.Int64) * 12 + times.dt.month()).to_numpy()


def _are_monthly(times: pl.Series) -> bool:
    """On one day of the month, or on the last of a month that is too short to have it."""
    days, lengths = times.dt.day().to_numpy(), times.dt.days_in_month().to_numpy()
    is_one_day = (days == np.minimum(days.max(initial=0), lengths)).all()
    return bool(is_one_day and np.diff(_months(times)).all())


def _whole_numbers(times: pl.Series, name: str) -> np.ndarray:
    values = dates.count(times, "nanoseconds") if times.dtype == pl.Duration else times.to_numpy()
    # The limit keeps differences of times within 64 bits.
    is_whole = (np.abs(values.astype(float)) < 2.0**62) & (np.floor(values) == values)
    if not is_whole.all():
        raise DataError(
            f"Times are whole numbers or dates, but {name!r} holds {values[is_whole.argmin()]}. "
            "Count the periods in whole numbers, such as 4*year + quarter."
        )
    return values.astype(np.int64)
