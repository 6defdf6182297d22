"""Dates and times as people write them."""

import re
from collections.abc import Collection
from typing import Literal, NamedTuple

import polars as pl

from truefit.tables.options import spelt
from truefit.tables.table import StrayValue, reading

_N, _MONTH = "[0-9]{1,2}", "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_YEARS = {"%Y": "[0-9]{4}", "%y": "[0-9]{2}"}
# Each shape of date, and the formats that it may be in.
_SHAPES = {f"[0-9]{{4}}[{m}]{_N}[{m}]{_N}": [f"%Y{m}%m{m}%d"] for m in "-/."}
_SHAPES |= {
    f"{_N}{m}{_N}{m}{digits}": [f"%d{m}%m{m}{year}", f"%m{m}%d{m}{year}"]
    for m in "/-"
    for year, digits in _YEARS.items()
}
_SHAPES |= {
    f"{_N}{m}{_MONTH}{m}{digits}": [f"%d{m}%B{m}{year}"]
    for m in " -"
    for year, digits in _YEARS.items()
}
_SHAPES |= {
    rf"{_N}\.{_N}\.[0-9]{{4}}": ["%d.%m.%Y", "%m.%d.%Y"],
    r"[0-9]{2}\.[0-9]{2}\.[0-9]{2}": ["%d.%m.%y", "%m.%d.%y"],
    f"{_MONTH} {_N}, [0-9]{{4}}": ["%B %d, %Y"],
    f"{_MONTH} {_N} [0-9]{{4}}": ["%B %d %Y"],
}
_TIME = "(?:[ T][0-9]{1,2}:[0-9]{2}.*)?"
_CLOCKS = [
    start + clock + zone
    for zone in ("", "%#z", " %#z", " UTC")
    for clock in ("%H:%M:%S%.f", "%H:%M")
    for start in " T"
] + ["", " %I:%M:%S %p", " %I:%M %p"]

is_date = re.compile(f"(?:{'|'.join(_SHAPES)}){_TIME}").fullmatch

_ISO_SHAPE = next(iter(_SHAPES))
is_iso_date = re.compile(_ISO_SHAPE + _TIME).fullmatch
_NANOSECONDS = r":[0-9]{2}\.[0-9]{7}"


class DateStyle(NamedTuple):
    """How one column writes its dates."""

    format: str
    unit: Literal["day", "us", "ns"]
    shape: str | None = None  # None for the user's format, which includes the time
    clock: str = ""  # the format of the time that is tried first
    rival: str | None = None  # a format that fits as well, with day and month swapped

    def suits(self, text: bytes) -> bool:
        """Whether another file's dates, if they can be read in this style, mean the same alone."""
        may_swap = self.format.startswith(("%d", "%m")) and "%B" not in self.format
        return not (may_swap or self.unit == "us" and re.search(_NANOSECONDS.encode(), text))

    def parse(self, cells: pl.Series) -> pl.Series:
        """Dates, or times in UTC, with null for anything else."""
        if self.shape and self.unit == "day":  # times of day may first come late in a column
            timed = cells.filter(cells.str.contains(":", literal=True))
            if not timed.is_empty():
                is_fine = timed.str.contains(_NANOSECONDS).any()
                style = self._replace(unit="ns" if is_fine else "us", clock=_likely_clock(timed[0]))
                return style.parse(cells)
        clocks = [self.clock, *_CLOCKS] if self.shape and self.unit != "day" else [""]
        if self.shape:  # a format alone would take 24 for the year 24
            cells = cells.set(~cells.str.contains(f"^{self.shape}{_TIME}$").fill_null(True), None)
        unit: Literal["us", "ns"] = "ns" if self.unit == "ns" else "us"
        moments = pl.Series(dtype=pl.Datetime(unit)).extend_constant(None, len(cells))
        for clock in dict.fromkeys(clocks):
            found = cells.str.to_datetime(self.format + clock, time_unit=unit, strict=False)
            moments = moments.fill_null(found.dt.replace_time_zone(None))
            if moments.null_count() == cells.null_count():
                break
        return moments.dt.date() if self.unit == "day" else moments

    def refuse_ambiguous(self, cells: pl.Series) -> None:
        if self.rival is None:
            return
        doubtful = (self.parse(cells) != self._replace(format=self.rival).parse(cells)).arg_true()
        if len(doubtful):
            raise StrayValue(
                doubtful[0],
                cells[doubtful[0]],
                "is ambiguous, as the day or the month may come first. "
                f"Give {spelt('date_format', self.format)} or {spelt('date_format', self.rival)}.",
            )


def _likely_clock(value: str) -> str:
    """A guess that only saves time, since every format that fails costs a pass."""
    time = re.search(r"([ T])[0-9]+:[0-9]+(:[0-9.]+)?([Z+-])?", value)
    if time is None:
        return ""
    # Polars is seven times as quick where it need not allow for a fraction.
    seconds = "" if not time[2] else ":%S%.f" if "." in time[2] else ":%S"
    return f"{time[1]}%H:%M{seconds}{'%#z' if time[3] else ''}"


def parse_iso(cells: pl.Series) -> pl.Series:
    """ISO text, the one spelling that is never in doubt, with null for anything else."""
    return DateStyle("%Y-%m-%d", "day", _ISO_SHAPE).parse(cells.str.strip_chars())


def date_style(values: Collection[str], given: str | None) -> DateStyle | None:
    """The style of a column's distinct values, if at least half of them are dates."""
    dates = [value for value in values if is_date(value)]
    is_dated = 2 * len(dates) >= len(values)
    if not (given or is_dated):
        return None
    cells = pl.Series(list(values), dtype=pl.String)
    joined = "\n".join(values)
    unit: Literal["us", "ns"] = "ns" if re.search(_NANOSECONDS, joined) else "us"
    shape = max(_SHAPES, key=lambda s: len(re.findall(f"(?m)^{s}{_TIME}$", joined)))
    clock = _likely_clock(dates[0]) if dates else ""
    found = [DateStyle(f, unit if ":" in joined else "day", shape, clock) for f in _SHAPES[shape]]
    if given:
        # Given for the date alone, a format also serves where a time follows.
        own = DateStyle(given, unit if re.search("%[-_0]?[HIklTRXcrs+]", given) else "day")
        for style in [style for style in found if style.format == given] or [own]:
            with reading(f"dates in the format {given!r}"):
                if style.parse(cells).count() * (len(values) if is_dated else 2) >= len(values):
                    return style
        if not is_dated:
            return None
    counts = [style.parse(cells).count() for style in found]
    best = found[counts.index(max(counts))]
    if 2 * max(counts) < len(dates):
        return None
    is_tied = counts.count(max(counts)) > 1
    return best._replace(rival=found[1].format) if is_tied else best
