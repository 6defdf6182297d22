"""A table's rows with their shifted columns, units and periods, before any row is dropped.

Times, units and the columns to be shifted are read whole, once for each table.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np
import polars as pl

from truefit.base.errors import DataError, Error
from truefit.formula.cases import Reading, meant_slices
from truefit.formula.expressions import unknown_column
from truefit.formula.groups import GroupEncoder
from truefit.formula.missing import each_in_threads
from truefit.formula.series.calendar import read_times, refuse_bare_quarters
from truefit.formula.series.calls import Shift
from truefit.formula.series.ordering import PERIODS, UNITS, Ordering
from truefit.formula.series.periods import PERIOD, Period
from truefit.formula.transforms.protocol import State
from truefit.kernels.timeline import take_or_nan
from truefit.sources.timeline import Timeline, dense_ranks, ranks_within
from truefit.tables.columns.notation import PLAIN
from truefit.tables.columns.values import Slice, Values, as_series, kind_of, plain
from truefit.tables.parted import PartedTable
from truefit.tables.table import Table

Result = TypeVar("Result")

_MOST_SHIFTED_VALUES = 2**23  # in one block
_MOST_AS_FLOAT = 2**26  # up to which integers, and the product of two, are exact as floats


class SeriesReading(NamedTuple):
    """What a pass takes from the order of the rows."""

    ordering: Ordering
    shifts: Mapping[str, Shift]  # by the names of the columns that they make
    observed: bool  # so that the rows get their periods and units
    order_only_columns: frozenset[str]  # the time and the unit, unless they have another use

    def slices(self, table: Table, reading: Reading) -> Iterator[Slice]:
        # To predict, a table may give a shifted column itself, as "lag(x, 1)".
        shifts = {
            name: shift
            for name, shift in self.shifts.items()
            if name in reading.columns and (self.observed or name not in table.kinds)
        }
        if not shifts and not self.observed:
            yield from meant_slices(table, reading)
            return
        sources = {
            name: _whole_column(
                table, reading, shift.column, reading.columns[name], is_shifted=True
            )
            for name, shift in shifts.items()
            if shift.column
        }
        timeline, key = None, (self.ordering, reading.states.get(PERIOD), bool(self.shifts))
        if shifts or self.ordering.columns:
            height = max(map(len, sources.values()), default=0)
            timeline = _held(table, key, lambda: self._timeline(table, reading, height))
        # Those are read again only to drop and count the rows that lack them.
        unread = self.order_only_columns if timeline and timeline.places_every_row else ()
        wanted = [name for name in reading.columns if name not in unread]
        columns = {name: reading.columns[name] for name in wanted if name not in shifts}
        if not columns:  # one is read all the same, for the rows' places
            name = next(iter(sources))
            columns = {shifts[name].column: reading.columns[name]}
        # Shifted columns that are not views are made a block at a time.
        are_made = shifts and timeline and not timeline.is_consecutive
        most = max(_MOST_SHIFTED_VALUES // len(shifts), 256) if are_made else None
        start = 0
        for part in _no_longer(meant_slices(table, reading._replace(columns=columns)), most):
            rows = slice(start, start := start + part.height)
            found = part.columns
            if timeline and shifts:
                make = partial(_shifted, timeline, shifts, sources, rows)
                # A table's only block is kept for the next pass.
                own = key, *shifts, *map(id, sources.values())
                found = found | (_held(table, own, make) if part.is_whole else make())
            found = {name: found[name] for name in wanted}
            if self.observed:
                found[PERIODS] = timeline.periods(rows) if timeline else np.r_[rows]
                if timeline and timeline.units is not None:
                    found[UNITS] = timeline.units[rows]
            yield part._replace(columns=found)

    def _timeline(self, table: Table, reading: Reading, height: int) -> Timeline:
        time, unit, allows_repeats = self.ordering
        units = None if unit is None else _unit_codes(table, reading, unit)
        if time is None:
            times, step = np.arange(height) if units is None else ranks_within(units), 1
        else:
            period = reading.states[PERIOD]
            assert isinstance(period, Period)
            distinct, times = _ranked_times(table, reading, time)
            counts, step = period.from_first(distinct, time)
            if counts.max(initial=0) >= max(len(counts), 1):  # or else they are the ranks
                times = np.append(counts, -1).take(times)
        if units is not None and units.min(initial=0) < 0:
            times, units = np.where(units < 0, -1, times), np.maximum(units, 0)
        timeline = Timeline(units, times, step)
        if timeline.has_repeat and (self.shifts or not allows_repeats):
            _refuse_repeat(table, reading, self.ordering, timeline.first_repeat())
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
    if reading.kinds[time] == "text":
        refuse_bare_quarters(as_series(_whole_column(table, reading, time, True)), time)
    period = Period.of(times, time)
    return {PERIOD: period}, [f"Time is {time!r}{within}. {period.note(times, time)}"]


def _whole_column(
    table: Table, reading: Reading, name: str, is_numeric: bool, *, is_shifted: bool = False
) -> Values:
    """All of a column, with its missing values, as numbers or as labels."""

    def read() -> Values:
        if name not in table.kinds:
            raise DataError(unknown_column(name, table.kinds))
        alone = reading._replace(columns={name: is_numeric})
        values = _joined([part.columns[name] for part in meant_slices(table, alone)])
        return _as_floats(values, is_numeric) if is_shifted else values

    notation = reading.notations.get(name, PLAIN)
    return _held(table, (name, is_numeric, is_shifted, reading.kinds[name], notation), read)


def _as_floats(values: Values, is_numeric: bool) -> Values:
    """Where that loses nothing, since NaN is the quickest mark for a missing value."""
    if isinstance(values, np.ndarray) and values.dtype.kind == "f":
        return values
    series = as_series(values)
    if series.dtype.is_float():
        return series.to_numpy()
    if is_numeric and series.dtype.is_integer():
        floats = series.cast(pl.Float64)
        if not (floats.abs() > _MOST_AS_FLOAT).any():
            return floats.to_numpy()
    return values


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


def _no_longer(parts: Iterator[Slice], most: int | None) -> Iterator[Slice]:
    def cut(part: Slice, start: int, stop: int) -> Slice:
        columns = {name: values[start:stop] for name, values in part.columns.items()}
        return Slice(columns, stop - start, lambda row: part.locate(start + row))

    for part in parts:
        if most is None or part.height <= most:
            yield part
        else:
            for start in range(0, part.height, most):
                yield cut(part, start, min(start + most, part.height))


def _shifted(
    timeline: Timeline, shifts: Mapping[str, Shift], sources: Mapping[str, Values], rows: slice
) -> dict[str, Values]:
    if timeline.is_consecutive and len(sources) == len(shifts):
        return _sliced(shifts, sources, rows)
    periods = list({shift.periods for shift in shifts.values()})
    earlier = dict(zip(periods, timeline.earlier(periods, rows), strict=True))

    def column(name: str) -> Values:
        own = earlier[shifts[name].periods]
        return _gathered(sources[name], own) if name in sources else np.where(own < 0, np.nan, 1.0)

    # Threads share out the columns, since shuffled rows make each a wait on memory.
    columns = each_in_threads(column, list(shifts), rows.stop - rows.start)
    return dict(zip(shifts, columns, strict=True))


def _sliced(
    shifts: Mapping[str, Shift], sources: Mapping[str, Values], rows: slice
) -> dict[str, Values]:
    """Of consecutive rows, where all of a column's shifts are views of one copy with margins."""
    count, found = len(next(iter(sources.values()))), dict[str, Values]()
    periods = {name: min(max(shift.periods, -count), count) for name, shift in shifts.items()}
    most, least = max(periods.values()), min(periods.values())
    places = np.arange(rows.start - most, rows.stop - least)
    places[places.searchsorted(count) :] = -1
    copies = {key: _gathered(x, places) for key, x in {id(x): x for x in sources.values()}.items()}
    for name, k in periods.items():
        view = copies[id(sources[name])][most - k : most - k + rows.stop - rows.start]
        found[name] = view if isinstance(view, np.ndarray) else plain(view)
    return found


def _gathered(values: Values, rows: np.ndarray) -> Values:
    """A missing value where the row is negative."""
    if isinstance(values, np.ndarray) and values.dtype in (np.float64, np.float32):
        take_or_nan(values, rows, taken := np.empty(len(rows), values.dtype))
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
    return _coded(_whole_column(table, reading, name, False), encoder.codes)


def _ranked_times(table: Table, reading: Reading, name: str) -> tuple[pl.Series, np.ndarray]:
    """The distinct times in order, and each row's position among them, or -1."""

    def rank() -> tuple[pl.Series, np.ndarray]:
        values, kind, distinct = _whole_column(table, reading, name, True), reading.kinds[name], []
        if kind == "text":
            values = read_times(as_series(values), name)
            kind = kind_of(values.dtype)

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
    value = str(as_series(_whole_column(table, reading, time, True))[rows[0]]).removesuffix(".0")
    finding = f"{time!r} is {value} in both {' and '.join(places)}"
    if unit is None:
        raise DataError(
            f"{finding}, but a series has one row for each time. If the data holds several "
            "series, give unit, the column that tells them apart."
        )
    label = as_series(_whole_column(table, reading, unit, False))[rows[0]]
    raise DataError(
        f"{finding}, where {unit!r} is {label!r}, but a unit has one row for each time."
    )
