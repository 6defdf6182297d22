"""Rolling fits: putting rows in order, finding each one's window, and restoring their order."""

from typing import NamedTuple

import numpy as np

from truefit.base.errors import DataError, Error
from truefit.base.rows import Rows
from truefit.inference.selection import take_rows
from truefit.kernels.bulk.fast_solve import DETERMINED, Estimates
from truefit.kernels.bulk.windows import Windows, find_starts
from truefit.model.windowing import Clock, Windowing
from truefit.solvers.bulk.problem import Model, blank
from truefit.solvers.bulk.windows import fit_windows

_NONE = np.zeros(0, np.int64)


class Series(NamedTuple):
    """The input's rows. Each block is dense, and its `kept` says which of them it holds."""

    observed: Rows
    predictors: Rows  # of every row that has them
    groups: np.ndarray | None  # codes, or -1 for a row that has no key
    clock: Clock | None


def fit_rolling(series: Series, windowing: Windowing, model: Model) -> tuple[Estimates, np.ndarray]:
    """For each of the input's rows: the estimates, with that row's prediction from the window
    before it, and the number of observations."""
    order = _order(series)
    count = series.observed.height if order is None else len(order)

    def in_order(values: np.ndarray) -> np.ndarray:
        return values if order is None else values.take(order)

    firsts = np.zeros(1, np.int32)  # of each group
    if series.groups is not None:
        firsts = np.flatnonzero(np.diff(in_order(series.groups), prepend=-1)).astype(np.int32)
    times = None if series.clock is None else in_order(series.clock.ticks)
    is_tied = _ties(series, windowing, times, firsts, order)
    starts, stops = _bounds(series, windowing, count, firsts, times, is_tied, order)
    rows, is_observed = _arranged(series.observed, order)
    if is_observed is not None:
        before = np.concatenate([[0], np.cumsum(is_observed)], dtype=np.int32)
        starts, stops = before.take(starts), before.take(stops)
    windows = _windows(series, windowing, rows, is_observed, starts, stops, firsts, times)
    ahead, has_predictors = _arranged(series.predictors, order, keeps_places=True)
    withheld = _before_full_window(windowing, firsts, count), windowing.min_rows
    estimates, nobs = fit_windows(rows, ahead, windows, model, *withheld)

    forecast = estimates.prediction
    if is_tied is not None:  # rows with the same time are all predicted from the time before
        earliest = np.maximum.accumulate(np.where(is_tied, 0, np.arange(count)))
        used = np.append(earliest[1:] - 1, count - 1).clip(0)
        earlier = windows._replace(starts=starts[used], stops=stops[used])
        if windows.half_life:
            earlier = earlier._replace(fit_times=windows.fit_times[used])
        forecast[:] = fit_windows(rows, ahead, earlier, model, *withheld)[0].prediction
        forecast[np.isin(earliest, firsts)] = np.nan
    forecast[firsts] = np.nan
    if has_predictors is not None:
        forecast[~has_predictors] = np.nan
    if ahead.offset is not None:
        forecast += ahead.offset
    if order is None:
        return estimates, nobs
    return _restored(estimates, nobs, order, series.observed.height)


def _order(series: Series) -> np.ndarray | None:
    groups, clock = series.groups, series.clock
    is_placed = None if clock is None else clock.is_known
    if groups is not None and groups.min() < 0:
        is_placed = (groups >= 0) if is_placed is None else is_placed & (groups >= 0)
    order = None if is_placed is None else np.flatnonzero(is_placed)
    if order is not None and not len(order):
        raise DataError("There are no rows to fit: each lacks its time or its group.")
    keys = [x for x in (None if clock is None else clock.ticks, groups) if x is not None]
    if order is None and len(keys) == 2:
        steps = np.diff(keys[1])
        if ((steps > 0) | (steps == 0) & (keys[0][1:] >= keys[0][:-1])).all():
            return None
    for key in keys:
        own = key if order is None else key.take(order)
        if (own[1:] < own[:-1]).any():
            is_short = int(own.max()) - (least := int(own.min())) < 2**16  # for a radix sort
            within = np.argsort((own - least).astype(np.uint16) if is_short else own, kind="stable")
            order = within if order is None else order.take(within)
    return order


def _ties(
    series: Series,
    windowing: Windowing,
    times: np.ndarray | None,
    firsts: np.ndarray,
    order: np.ndarray | None,
) -> np.ndarray | None:
    """Whether each row has the time of the one before it, if any has."""
    if times is None or series.clock is None:
        return None
    is_tied = np.concatenate([[False], times[1:] == times[:-1]])
    is_tied[firsts] = False
    if not is_tied.any():
        return None
    if windowing.counts_rows:
        at = int(is_tied.argmax())
        first, second = (at - 1, at) if order is None else order[at - 1 : at + 1].tolist()
        within = "" if series.groups is None else " of one group"
        raise DataError(
            f"{series.clock.name!r} is {series.clock.show(first)} in both rows {first} and "
            f"{second}{within}, so a count of rows would depend on their order. Give by, if the "
            "data holds several series, or a span such as '90d', which takes such rows together."
        )
    return is_tied


def _before_full_window(windowing: Windowing, firsts: np.ndarray, count: int) -> np.ndarray:
    if not isinstance(windowing.window, int):
        return _NONE
    sizes = np.minimum(np.diff(firsts, append=count), min(windowing.window - 1, count))
    return np.arange(sizes.sum()) + np.repeat(firsts - (np.cumsum(sizes) - sizes), sizes)


def _of_group(values: np.ndarray, firsts: np.ndarray, count: int) -> np.ndarray:
    """For each row, its group's value."""
    return np.repeat(values, np.diff(firsts, append=count))


def _bounds(
    series: Series,
    windowing: Windowing,
    count: int,
    firsts: np.ndarray,
    times: np.ndarray | None,
    is_tied: np.ndarray | None,
    order: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Where each row's window starts and stops, among all the rows in order."""
    stops = np.arange(1, count + 1, dtype=np.int32)
    starts = np.zeros(count, np.int32) if len(firsts) == 1 else _of_group(firsts, firsts, count)
    if isinstance(windowing.window, int):
        np.maximum(starts, stops - min(windowing.window, count), out=starts)
    elif series.clock and (limits := series.clock.limits) is not None:
        limits = limits if order is None else limits.take(order)
        find_starts(times, limits, starts)
        _check_rising(series, times, limits, starts, firsts)
    if is_tied is not None:
        stops[:-1][is_tied[1:]] = count
        stops = np.minimum.accumulate(stops[::-1])[::-1].copy()
    return starts, stops


def _check_rising(
    series: Series,
    times: np.ndarray | None,
    limits: np.ndarray,
    starts: np.ndarray,
    firsts: np.ndarray,
) -> None:
    """A month before the 30th at noon and before the 31st at dawn may be the same day, in the
    other order. That matters if a row lies between."""
    assert times is not None
    assert series.clock
    fallen = 1 + np.flatnonzero(limits[1:] < limits[:-1])
    fallen = fallen[~np.isin(starts[fallen], firsts)]
    if (times[starts[fallen] - 1] > limits[fallen]).any():
        raise Error(
            f"{series.clock.name!r} has times of day, so at the end of a month a window of whole "
            "months would open earlier than the one before it. Give the span in days."
        )


def _arranged(
    rows: Rows, order: np.ndarray | None, keeps_places: bool = False
) -> tuple[Rows, np.ndarray | None]:
    """The block's rows in order, and which places they fill, unless it is all. If it
    `keeps_places`, some other row stands in for each that it lacks."""
    if rows.kept is None:
        return rows if order is None else take_rows(rows, order), None
    positions, is_there = (np.cumsum(rows.kept) - 1).clip(0), rows.kept
    if order is not None:
        positions, is_there = positions.take(order), is_there.take(order)
    if not is_there.any():
        raise DataError("There are no rows to fit: each lacks a value, or has no weight.")
    return take_rows(rows, positions if keeps_places else positions[is_there]), is_there


def _windows(
    series: Series,
    windowing: Windowing,
    rows: Rows,
    is_observed: np.ndarray | None,
    starts: np.ndarray,
    stops: np.ndarray,
    firsts: np.ndarray,
    times: np.ndarray | None,
) -> Windows:
    nobs, half_life, row_times, fit_times = _NONE, 0.0, _NONE, _NONE
    if rows.frequencies is not None:
        nobs = np.concatenate([[0], np.cumsum(rows.frequencies.astype(np.int64))])
    if isinstance(windowing.half_life, float):
        half_life, fit_times = windowing.half_life, np.arange(len(starts))
    elif series.clock and series.clock.half_life and times is not None:
        half_life = series.clock.half_life
        fit_times = times - _of_group(times[firsts], firsts, len(times))
        if not 0 <= fit_times.min() <= fit_times.max() < 2**52 * half_life:
            raise Error(f"half_life is too short for the times in {series.clock.name!r}.")
    if half_life:
        row_times = fit_times if is_observed is None else fit_times[is_observed]
    return Windows(starts, stops, nobs, windowing.window is None, half_life, row_times, fit_times)


def _restored(
    estimates: Estimates, nobs: np.ndarray, order: np.ndarray, height: int
) -> tuple[Estimates, np.ndarray]:
    """In the input's order, with nothing for a row that had no place."""
    places = np.full(height, -1)
    places[order] = np.arange(len(order))
    restored, nobs = Estimates(*(x.take(places, axis=-1) for x in estimates)), nobs.take(places)
    blank(restored, unplaced := np.flatnonzero(places < 0), DETERMINED)
    nobs[unplaced] = 0
    return restored, nobs
