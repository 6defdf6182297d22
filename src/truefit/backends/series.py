"""Rolling fits: putting the rows in order, and finding each one's window."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from truefit.base.errors import DataError, Error
from truefit.base.rows import Rows
from truefit.kernels.bulk.fast_solve import Estimates
from truefit.kernels.bulk.windows import Windows, find_starts
from truefit.model.windowing import Clock, Windowing
from truefit.solvers.bulk.ordering import gathered, places_in, sorted_by_group
from truefit.solvers.bulk.problem import Model
from truefit.solvers.bulk.windows import fit_windows

_NONE = np.zeros(0, np.int64)


class Series(NamedTuple):
    """The input's rows. Each block is dense, and its `kept` says which of them it holds."""

    observed: Rows
    predictors: Rows | None  # of every row that has them, if `observed` lacks any
    groups: np.ndarray | None  # codes in order of appearance, or -1 for a row that has no key
    clock: Clock | None


class _Layout(NamedTuple):
    """The rows that have a group and a time, in the order of those."""

    order: np.ndarray | None  # or None if that is all the rows as they stand
    edges: np.ndarray  # where each group begins, and the last one ends
    times: np.ndarray  # or empty

    @property
    def firsts(self) -> np.ndarray:
        return self.edges[:-1]

    @property
    def height(self) -> int:
        return int(self.edges[-1])

    def arranged(self, values: np.ndarray) -> np.ndarray:
        return values if self.order is None else gathered(values, self.order)

    def follows(self, relation: np.ufunc) -> np.ndarray:
        """Whether each row's time has a relation to that of the row before it in its group."""
        holds = np.empty(self.height, bool)
        relation(self.times[1:], self.times[:-1], out=holds[1:])
        holds[self.firsts] = False
        return holds


def fit_rolling(
    series: Series, windowing: Windowing, model: Model
) -> tuple[Estimates, np.ndarray, np.ndarray | None]:
    """The estimates, with each row's prediction from the window before it; the observations in
    each; and where each of the input's rows is among them, unless they are in its order."""
    layout = _layout(series)
    is_tied = _ties(series.clock, windowing, layout)
    rows, is_observed = _arranged(series.observed, layout)
    windows, nobs = _windows(series.clock, windowing, layout, is_tied, rows, is_observed)
    ahead, has_predictors = replace(rows, responses=(), weights=None, frequencies=None), None
    if series.predictors is not None:
        ahead, has_predictors = _arranged(series.predictors, layout, keeps_places=True)
    estimates = fit_windows(rows, ahead, windows, nobs, model)

    forecast = estimates.prediction
    if is_tied is not None:  # rows with the same time are all predicted from the time before
        earliest = np.maximum.accumulate(np.where(is_tied, 0, np.arange(layout.height)))
        used = np.append(earliest[1:] - 1, layout.height - 1).clip(0)
        forecast[:] = fit_windows(rows, ahead, windows.of(used), nobs[used], model).prediction
        forecast[np.isin(earliest, layout.firsts)] = np.nan
    forecast[layout.firsts] = np.nan
    if has_predictors is not None:
        forecast[~has_predictors] = np.nan
    if ahead.offset is not None:
        forecast += ahead.offset
    places = None if layout.order is None else places_in(layout.order, series.observed.height)
    return estimates, nobs, places


def _layout(series: Series) -> _Layout:
    groups, clock, height = series.groups, series.clock, series.observed.height
    if clock and clock.is_known is not None:
        groups = np.where(clock.is_known, 0 if groups is None else groups, -1).astype(np.int32)

    def by_group(order: np.ndarray | None) -> _Layout:
        """Within each group, the rows keep the order given."""
        edges = np.array([0, height])
        if groups is not None:
            codes = groups if order is None else gathered(groups, order)
            if (count := int(codes.max()) + 1) == 0:
                raise DataError("There are no rows to fit: each lacks its time or its group.")
            if codes[0] < 0 or (codes[1:] < codes[:-1]).any():
                within, edges = sorted_by_group(codes, count)
                order = within if order is None else gathered(order, within)
            else:
                edges = codes.searchsorted(np.arange(count + 1, dtype=np.int32))
        layout = _Layout(order, np.unique(edges), _NONE)
        return layout._replace(times=layout.arranged(clock.ticks)) if clock else layout

    layout = by_group(None)
    return by_group(clock.ticks.argsort()) if clock and layout.follows(np.less).any() else layout


def _ties(clock: Clock | None, windowing: Windowing, layout: _Layout) -> np.ndarray | None:
    """Whether each row has the time of the one before it, if any has."""
    if clock is None or not (is_tied := layout.follows(np.equal)).any():
        return None
    if windowing.counts_rows:
        at = int(is_tied.argmax())
        first, second = sorted(
            layout.arranged(np.arange(len(clock.ticks)))[at - 1 : at + 1].tolist()
        )
        within = " of one group" * (len(layout.firsts) > 1)
        raise DataError(
            f"{clock.name!r} is {clock.show(first)} in both rows {first} and "
            f"{second}{within}, so a count of rows would depend on their order. Give by, if the "
            "data holds several series, or a span such as '90d', which takes such rows together."
        )
    return is_tied


def _arranged(
    rows: Rows, layout: _Layout, keeps_places: bool = False
) -> tuple[Rows, np.ndarray | None]:
    """The block's rows in order, and which places they fill, unless it is all. If it
    `keeps_places`, some other row stands in for each that it lacks."""
    positions, is_there = layout.order, None if rows.kept is None else layout.arranged(rows.kept)
    if rows.kept is not None and is_there is not None:
        if not is_there.any():
            raise DataError("There are no rows to fit: each lacks a value, or has no weight.")
        if keeps_places or positions is not None:
            positions = layout.arranged(np.cumsum(rows.kept) - 1)
            positions = positions if keeps_places else positions[is_there]
    if positions is None:
        return rows, is_there

    def taken(array: Any) -> Any:
        return None if array is None else gathered(array[:].T, positions).T

    return Rows(
        len(positions),
        rows.names,
        list(map(taken, rows.dense)),
        list(map(taken, rows.responses)),
        weights=taken(rows.weights),
        frequencies=taken(rows.frequencies),
        offset=taken(rows.offset),
    ), is_there


def _windows(
    clock: Clock | None,
    windowing: Windowing,
    layout: _Layout,
    is_tied: np.ndarray | None,
    rows: Rows,
    is_observed: np.ndarray | None,
) -> tuple[Windows, np.ndarray]:
    """Each row's window among the observed `rows`, and the observations in it."""
    starts, stops = _bounds(clock, windowing, layout, is_tied)
    nobs, nobs_before = stops - starts, _NONE
    is_withheld = nobs < (windowing.window if isinstance(windowing.window, int) else 0)
    if is_observed is not None:
        before = _totals_before(is_observed, np.int32)
        starts, stops = gathered(before, starts), gathered(before, stops)
        nobs = stops - starts
    if rows.frequencies is not None:
        nobs_before = _totals_before(rows.frequencies, np.int64)
        nobs = nobs_before.take(stops) - nobs_before.take(starts)
    if windowing.min_rows is not None:
        is_withheld = nobs < windowing.min_rows
    half_life, fit_times = _ages(clock, windowing, layout)
    row_times = fit_times[is_observed] if half_life and is_observed is not None else fit_times
    is_growing = windowing.window is None
    return Windows(
        starts, stops, is_withheld, nobs_before, is_growing, half_life, row_times, fit_times
    ), nobs


def _totals_before(counts: np.ndarray, dtype: type[np.integer]) -> np.ndarray:
    totals = np.zeros(len(counts) + 1, dtype)
    np.cumsum(counts[:].astype(dtype), out=totals[1:], dtype=dtype)
    return totals


def _bounds(
    clock: Clock | None, windowing: Windowing, layout: _Layout, is_tied: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Where each row's window starts and stops, among all the rows in order."""
    count = layout.height
    starts, stops = np.empty(count, np.int32), np.arange(1, count + 1, dtype=np.int32)
    length = windowing.window if isinstance(windowing.window, int) else count
    limits = _NONE if clock is None or clock.limits is None else layout.arranged(clock.limits)
    if not find_starts(layout.edges, length, layout.times, limits, starts) and clock:
        # A month before the 30th at noon and before the 31st at dawn may be the same day.
        raise Error(
            f"{clock.name!r} has times of day, so at the end of a month a window of whole "
            "months would open earlier than the one before it. Give the span in days."
        )
    if is_tied is not None:
        stops[:-1][is_tied[1:]] = count
        stops = np.minimum.accumulate(stops[::-1])[::-1].copy()
    return starts, stops


def _ages(clock: Clock | None, windowing: Windowing, layout: _Layout) -> tuple[float, np.ndarray]:
    """Any half-life, and each row's time in the same unit, counted from no later than its group."""
    if isinstance(windowing.half_life, float):
        return windowing.half_life, np.arange(layout.height)
    if not (clock and clock.half_life):
        return 0.0, _NONE
    times = layout.times - layout.times[layout.firsts].repeat(np.diff(layout.edges))
    if not 0 <= times.min() <= times.max() < 2**52 * clock.half_life:
        raise Error(f"half_life is too short for the times in {clock.name!r}.")
    return clock.half_life, times
