"""A table's rows with their shifted columns, units and periods, before any row is dropped.

Times, units and the columns to be shifted are read whole, once for each table.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np
import polars as pl

from truefit.base.errors import DataError, Error
from truefit.formula.cases import Reading, meant_slices
from truefit.formula.expressions import unknown_column
from truefit.formula.groups import GroupEncoder
from truefit.formula.missing import each_in_threads
from truefit.formula.series.calls import Shift
from truefit.formula.series.ordering import PERIODS, UNITS, Ordering
from truefit.formula.series.periods import PERIOD, Period, first_days
from truefit.formula.transforms.protocol import State
from truefit.sources.timeline import Timeline, dense_ranks, ranks_within
from truefit.tables.columns.notation import PLAIN
from truefit.tables.columns.values import Slice, Values, as_series, kind_of, plain
from truefit.tables.parted import PartedTable
from truefit.tables.table import Table

Result = TypeVar("Result")


class SeriesReading(NamedTuple):
    """What a pass takes from the order of the rows."""

    ordering: Ordering
    shifts: Mapping[str, Shift]  # by the names of the columns that they make
    observed: bool  # so that the rows get their periods and units

    def slices(self, table: Table, reading: Reading) -> Iterator[Slice]:
        # To predict, a table may give a shifted column itself, as "lag(x, 1)".
        shifts = {
            name: shift
            for name, shift in self.shifts.items()
            if name in reading.columns and (self.observed or name not in table.kinds)
        }
        columns = {name: x for name, x in reading.columns.items() if name not in shifts}
        if not shifts and not self.observed:
            yield from meant_slices(table, reading)
            return
        sources = {
            name: whole_column(table, reading, shift.column, reading.columns[name])
            for name, shift in shifts.items()
            if shift.column
        }
        timeline = None
        if shifts or self.ordering.columns:
            height = max(map(len, sources.values()), default=0)
            key = self.ordering, reading.states.get(PERIOD), bool(self.shifts)
            timeline = _held(table, key, lambda: self._timeline(table, reading, height))
        if not columns:  # one is read all the same, for the rows' places
            name = next(iter(sources))
            columns = {shifts[name].column: reading.columns[name]}
        start = 0
        for part in meant_slices(table, reading._replace(columns=columns)):
            rows = slice(start, start := start + part.height)
            found = part.columns | (_shifted(timeline, shifts, sources, rows) if timeline else {})
            found = {name: found[name] for name in reading.columns}
            if self.observed and not timeline:
                found[PERIODS] = np.arange(rows.start, rows.stop)
            elif self.observed and timeline:
                found[PERIODS] = timeline.periods(rows)
                if timeline.units is not None:
                    found[UNITS] = timeline.units[rows]
            yield part._replace(columns=found)

    def _timeline(self, table: Table, reading: Reading, height: int) -> Timeline:
        time, unit, allows_repeats = self.ordering
        units = None if unit is None else _unit_codes(table, reading, unit)
        if time is None:
            ranks, step = np.arange(height) if units is None else ranks_within(units), 1
            counts = np.arange(ranks.max(initial=-1) + 1)
        else:
            period = reading.states[PERIOD]
            assert isinstance(period, Period)
            times, ranks = _ranked_times(table, reading, time)
            counts, step = period.counts(times, time), period.step
        if units is not None and units.min(initial=0) < 0:
            ranks, units = np.where(units < 0, -1, ranks), np.maximum(units, 0)
        timeline = Timeline(units, ranks, counts, step)
        if time is not None and (self.shifts or not allows_repeats) and (rows := timeline.repeat()):
            _refuse_repeat(table, reading, self.ordering, rows)
        return timeline


def learn_period(
    table: Table | PartedTable, reading: Reading
) -> tuple[dict[str, State], list[str]]:
    """What a period is, from every row that has a time, and notes on the order of the rows."""
    if isinstance(table, PartedTable):
        raise Error(
            "Lags, time, unit, NeweyWest and DriscollKraay need each row's neighbours, which Dask "
            "keeps in other partitions. Give the files without client, or a frame after compute()."
        )
    assert reading.series
    time, unit, _ = reading.series.ordering
    within = "" if unit is None else f", within each {unit!r}"
    if time is None:
        return {}, [f"Each row is a period, in the order of the data{within}."]
    table.follow(reading.notations)
    times, _ = _ranked_times(table, reading, time)
    period = Period.of(times, time)
    return {PERIOD: period}, [f"Time is {time!r}{within}. {period.note(times, time)}"]


def whole_column(table: Table, reading: Reading, name: str, is_numeric: bool) -> Values:
    """All of a column, with its missing values, as numbers or as labels."""

    def read() -> Values:
        if name not in table.kinds:
            raise DataError(unknown_column(name, table.kinds))
        alone = reading._replace(columns={name: is_numeric})
        return _joined([part.columns[name] for part in meant_slices(table, alone)])

    notation = reading.notations.get(name, PLAIN)
    return _held(table, (name, is_numeric, reading.kinds[name], notation), read)


def _held(table: Table, key: Any, make: Callable[[], Result]) -> Result:
    if key not in table.held:
        table.held[key] = make()
    return table.held[key]


def _joined(parts: list[Values]) -> Values:
    if len(parts) == 1:
        return parts[0]
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts or [np.empty(0)])
    series = [as_series(part).alias("part") for part in parts]
    if len({each.dtype for each in series}) > 1:  # as among files, each with its own categories
        series = [x.cast(pl.String) if kind_of(x.dtype) == "text" else x for x in series]
    return pl.concat([each.to_frame() for each in series], how="vertical_relaxed").to_series()


def _shifted(
    timeline: Timeline, shifts: Mapping[str, Shift], sources: Mapping[str, Values], rows: slice
) -> dict[str, Values]:
    """Threads share out the columns, since shuffled rows make each a wait on memory."""
    names = sorted(shifts, key=lambda name: shifts[name].periods)

    def column(name: str) -> Values:
        earlier = timeline.earlier(shifts[name].periods)[rows]
        if name in sources:
            return _gathered(sources[name], earlier)
        return np.where(earlier < 0, np.nan, 1.0)

    return dict(zip(names, each_in_threads(column, names, rows.stop - rows.start), strict=True))


def _gathered(values: Values, rows: np.ndarray) -> Values:
    """A missing value where the row is -1."""
    if not isinstance(values, np.ndarray) and values.dtype.is_float():
        values = values.to_numpy()
    if isinstance(values, np.ndarray) and values.dtype.kind == "f":
        taken = values.take(rows)
        np.putmask(taken, rows < 0, np.nan)
        return taken
    places = pl.select(pl.when(pl.Series(rows >= 0)).then(pl.Series(rows))).to_series()
    return plain(as_series(values).gather(places))


def _coded(values: Values, encode: Callable[[Values], np.ndarray]) -> np.ndarray:
    """The codes of the values that are there, and -1 for the missing."""
    if isinstance(values, np.ndarray) and values.dtype.kind != "f":
        return encode(values)
    series = as_series(values).alias("")
    series = series.fill_nan(None) if series.dtype.is_float() else series
    if not series.has_nulls():
        return encode(plain(series))
    codes = np.full(len(series), -1)
    codes[series.is_not_null().to_numpy()] = encode(plain(series.drop_nulls()))
    return codes


def _unit_codes(table: Table, reading: Reading, name: str) -> np.ndarray:
    is_verbatim = reading.notations.get(name, PLAIN).is_verbatim
    encoder = GroupEncoder(reading.kinds[name], is_verbatim=is_verbatim)
    return _coded(whole_column(table, reading, name, False), encoder.codes)


def _ranked_times(table: Table, reading: Reading, name: str) -> tuple[pl.Series, np.ndarray]:
    """The distinct times in order, and each row's position among them, or -1."""

    def rank() -> tuple[pl.Series, np.ndarray]:
        values, kind, distinct = whole_column(table, reading, name, True), reading.kinds[name], []
        if kind == "text":
            values, kind = first_days(as_series(values), name), "date"

        def encode(times: Values) -> np.ndarray:
            series = as_series(times)
            if len(series) and kind_of(series.dtype) != kind:
                raise DataError(f"The times in {name!r} must be {kind}s, but one is {series[0]}.")
            stored, ranks = dense_ranks(series.to_physical().to_numpy())
            distinct.append(pl.Series(stored).cast(series.dtype))
            return ranks

        ranks = _coded(values, encode)
        return distinct[0], ranks

    return _held(table, ("times", name), rank)


def _refuse_repeat(
    table: Table, reading: Reading, ordering: Ordering, rows: tuple[int, int]
) -> NoReturn:
    time, unit, _ = ordering
    assert time is not None
    places, start = [], 0
    for part in meant_slices(table, reading._replace(columns={time: True})):
        places += [part.locate(row - start) for row in rows if 0 <= row - start < part.height]
        start += part.height
    value = str(as_series(whole_column(table, reading, time, True))[rows[0]]).removesuffix(".0")
    finding = f"{time!r} is {value} in both {' and '.join(places)}"
    if unit is None:
        raise DataError(
            f"{finding}, but a series has one row for each time. If the data holds several "
            "series, give unit, the column that tells them apart."
        )
    label = as_series(whole_column(table, reading, unit, False))[rows[0]]
    raise DataError(
        f"{finding}, where {unit!r} is {label!r}, but a unit has one row for each time."
    )
