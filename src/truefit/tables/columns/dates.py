"""Dates and times as people write them."""

import re
from collections.abc import Collection
from itertools import pairwise
from typing import Literal, NamedTuple

import polars as pl

from truefit.sources.objects import fits_nanoseconds
from truefit.tables.failures import StrayValue, reading
from truefit.tables.options import spelt

_N, _MONTH = "[0-9]{1,2}", "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_YEARS = {"%Y": "[0-9]{4}", "%y": "[0-9]{2}"}
# Each shape of date, and the formats that it may be in.
_SHAPES = {f"[0-9]{{4}}[{m}]{_N}[{m}]{_N}": [f"%Y{m}%m{m}%d"] for m in "-/."}
_SHAPES |= {f"{_N}[{m}]{_N}[{m}][0-9]{{4}}": [f"%d{m}%m{m}%Y", f"%m{m}%d{m}%Y"] for m in "/-."}
_SHAPES |= {
    f"{part}[{m}]{part}[{m}][0-9]{{2}}": [f"%d{m}%m{m}%y", f"%m{m}%d{m}%y", f"%y{m}%m{m}%d"]
    for m, part in (("/", _N), ("-", _N), (".", "[0-9]{2}"))
}
_SHAPES |= {
    f"{_N}{m}{_MONTH}{m}{digits}": [f"%d{m}%B{m}{year}"]
    for m in " -"
    for year, digits in _YEARS.items()
}
_SHAPES |= {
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

_SHAPE_OF = {format: shape for shape, formats in _SHAPES.items() for format in formats}
_ISO = "%Y-%m-%d"
is_iso_date = re.compile(_SHAPE_OF[_ISO] + _TIME).fullmatch
_NANOSECONDS = r":[0-9]{2}\.[0-9]{6}0{0,2}[1-9]"
# Spreadsheets start their century of two-digit years in 1930, and POSIX in 1969.
_FIRST_YEAR, _FIRST_AGREED_YEAR = 1930, 1969
Years = tuple[int, int]


class DateStyle(NamedTuple):
    """How one column writes its dates."""

    format: str  # of the date alone if it is a usual one, and otherwise of the whole cell
    alternatives: tuple[str, ...] = ()  # formats that fit as well, with the parts in another order
    years: Years | None = None  # those that two digits stand for, if the user has settled it
    is_inferred: bool = False
    is_settled: bool = True  # whether more rows could not tell more

    @classmethod
    def of(cls, format: str | None, years: Years | None) -> "DateStyle":
        if format and (century := re.search("(1[89]|20)%y", format)):
            return cls(format.replace(century[0], "%y"), years=_century_from(100 * int(century[1])))
        return cls(format or _ISO, years=years)

    @property
    def own_format(self) -> str | None:
        return None if self.format == _ISO else self.format

    @property
    def needs_showing(self) -> bool:
        """Whether another file's day and month could stand the other way round."""
        return self.is_inferred and bool(re.match("%[dm].%[dm]", self.format))

    def following(self, format: str | None, years: Years | None) -> "DateStyle":
        """With doubts settled as they were for a fit."""
        style = self._replace(years=years or self.years)
        if format and format in (self.format, *self.alternatives):
            return style._replace(format=format, alternatives=())
        return style

    def parse(self, cells: pl.Series) -> pl.Series:
        """Dates, or times in UTC, with null for anything else."""
        cells, clocks = cells.alias(""), [""]
        has_time = bool(re.search("%[-_0]?[HIklTRXcrs+]", self.format))
        if shape := _SHAPE_OF.get(self.format):  # a format alone would take 24 for the year 24
            cells = cells.set(~cells.str.contains(f"^{shape}{_TIME}$").fill_null(True), None)
            if has_time := bool(timed := _first_timed(cells)):
                clocks = [_likely_clock(timed), *_CLOCKS]
        moments = self._moments(cells, clocks, "us")
        if not has_time:
            return moments.dt.date()
        is_fine = (cells.str.len_bytes() > 23).any() and cells.str.contains(_NANOSECONDS).any()
        if is_fine and fits_nanoseconds(moments.to_numpy()):
            return self._moments(cells, clocks, "ns")
        return moments

    def _moments(self, cells: pl.Series, clocks: list[str], unit: Literal["us", "ns"]) -> pl.Series:
        moments = pl.Series(dtype=pl.Datetime(unit)).extend_constant(None, len(cells))
        for clock in dict.fromkeys(clocks):
            found = cells.str.to_datetime(self.format + clock, time_unit=unit, strict=False)
            moments = moments.fill_null(found.dt.replace_time_zone(None))
            if moments.null_count() == cells.null_count():
                break
        if "%y" not in self.format:
            return moments
        centuries = (moments.dt.year() - (self.years[0] if self.years else _FIRST_YEAR)) // 100
        return moments.dt.offset_by((-100 * centuries).cast(pl.String) + "y")

    def refuse_ambiguous(self, cells: pl.Series, dates: pl.Series) -> None:
        for other in self.alternatives:
            if len(rows := (dates != self._replace(format=other).parse(cells)).arg_true()):
                options = " or ".join(
                    spelt("date_format", x) for x in (self.format, *self.alternatives)
                )
                cause = "the order of the day, the month and the year is in doubt"
                raise StrayValue(
                    rows[0], cells[rows[0]], f"is ambiguous, as {cause}. Give {options}."
                )
        if "%y" not in self.format or self.years:
            return
        if len(rows := (dates.dt.year() < _FIRST_AGREED_YEAR).arg_true()):
            raise StrayValue(
                rows[0],
                cells[rows[0]],
                f"is ambiguous, as its century is in doubt. {century_advice(self.format)} For "
                f"dates on both sides of 2000, give {self.format!r}, which keeps them close.",
            )


def century_advice(format: str) -> str:
    return f"Give {spelt('date_format', format.replace('%y', '19%y'))}, or the same with 20%y."


def _first_timed(cells: pl.Series) -> str:
    """The first with a time of day, which may come late in a column, or "" if none has one."""
    for some in cells.head(10), cells:
        if len(rows := some.str.contains(":", literal=True).arg_true()):
            return some[rows[0]]
    return ""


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
    return DateStyle(_ISO).parse(cells.str.strip_chars())


def date_style(values: Collection[str], given: str | None) -> DateStyle | None:
    """The style of a column's distinct values, if at least half of them are dates."""
    dates = [value for value in values if is_date(value)]
    is_dated = 2 * len(dates) >= len(values)
    if not (given or is_dated):
        return None
    cells = pl.Series(list(values), dtype=pl.String)
    if given and (style := _given_style(cells, given, is_dated)):
        return style
    if not is_dated:
        return None
    joined = "\n".join(dates)
    shape = max(_SHAPES, key=lambda shape: len(re.findall(f"(?m)^{shape}{_TIME}$", joined)))
    readings = {format: DateStyle(format).parse(cells) for format in _SHAPES[shape]}
    most = max(reading.count() for reading in readings.values())
    if 2 * most < len(dates):
        return None
    best, *alternatives = (
        format for format, reading in readings.items() if reading.count() == most
    )
    if _fills_months(readings[best]):
        alternatives = [other for other in alternatives if not other.startswith("%y")]
    return DateStyle(best, tuple(alternatives), is_inferred=True, is_settled=not alternatives)


def _fills_months(dates: pl.Series) -> bool:
    """Whether a few years have every day of the month, where the reverse would be absurd."""
    return dates.dt.day().n_unique() > 29 and dates.dt.year().n_unique() < 15


def _given_style(cells: pl.Series, given: str, is_dated: bool) -> DateStyle | None:
    stated = DateStyle.of(given, None)
    # The cells may spell the century out too.
    for style in dict.fromkeys((stated, stated._replace(format=given))):
        with reading(f"dates in the format {given!r}"):
            dates = style.parse(cells)
        if dates.count() * (len(cells) if is_dated else 2) >= len(cells):
            if "%y" not in given or style.years:
                return style
            return style._replace(years=_closest_century(dates), is_settled=False)
    return None


def _century_from(first: int) -> Years:
    return first, first + 99


def _closest_century(dates: pl.Series) -> Years | None:
    """The hundred years that keep the dates closest together, or None if they leave no gap."""
    years = dates.dt.year().drop_nulls().unique().sort().to_list()
    if years[0] >= _FIRST_AGREED_YEAR:
        return _century_from(_FIRST_YEAR)
    gap, first = max((b - a, b) for a, b in pairwise([*years, years[0] + 100]))
    if gap < 5:
        return None
    # Of the two centuries left, the one in which they reach into the years that are agreed.
    last = first + 100 - gap
    return _century_from(first - gap // 2 - (100 if first > 2000 and last >= 2069 else 0))
