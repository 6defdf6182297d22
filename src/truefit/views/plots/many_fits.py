"""Very many fits' estimates with their intervals: along the rows or time, or by group."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from truefit.base.errors import Error, listed
from truefit.inference.fitted import check_level
from truefit.inference.many import ManyFitted
from truefit.views.plots.canvas import (
    BLUE,
    COLOURS,
    INK,
    MUTED,
    Picture,
    describe,
    say,
    shortened,
)
from truefit.views.text import counted

_MOST_PANELS, _MOST_NAMED_PANELS = 6, 12
_MOST_LABELLED, _MOST_BARS = 40, 400  # groups
_BINS = 700  # across a panel, which is about one for each pixel
_BINS_OF_SERIES = 150
_NOTHING = "No fit determines this."


class _Column(NamedTuple):
    """One parameter, in every fit. The limits are NaN where there is no interval."""

    estimates: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    def of(self, fits: np.ndarray) -> "_Column":
        return _Column(self.estimates[fits], self.lower[fits], self.upper[fits])


def draw_fits(fits: ManyFitted, names: str | Sequence[str] | None, level: float) -> Picture:
    check_level(level)
    chosen = _choose(fits, names)
    limits = None if fits.ridge else fits.conf_int(level, list(chosen.values()))
    columns = {}
    for k, (name, position) in enumerate(chosen.items()):
        estimates = fits.params[:, position]
        own = np.full((2, len(estimates)), np.nan) if limits is None else limits[:, k].T
        columns[name] = _Column(estimates, *own)
    interval = None if fits.ridge else f"{100 * level:g}% interval"
    title = fits.design.formula or f"{fits.design.response} on {listed(fits.design.predictors, 3)}"
    if names is None and len(fits.design.predictors) > len(chosen):
        title = f"{len(chosen)} of {len(fits.design.predictors)} slopes in {title}"
    if fits.window is not None:
        return _over_time(fits, columns, f"{title}: {fits.window}", interval).finished()
    draw = _labelled_groups if len(fits) <= _MOST_LABELLED else _ranked_groups
    return draw(fits, columns, title, interval).finished()


def _choose(fits: ManyFitted, names: str | Sequence[str] | None) -> dict[str, int]:
    known = fits.names
    if names is None:
        names = (known[fits.design.intercept :] or known)[:_MOST_PANELS]
    wanted = list(names) if isinstance(names, list | tuple) else [names]
    if unknown := [str(name) for name in wanted if name not in known]:
        raise Error(f"There is no parameter {listed(unknown)}. The fits have {listed(known)}.")
    if not 0 < len(wanted) <= _MOST_NAMED_PANELS:
        raise Error(f"names must hold from 1 to {_MOST_NAMED_PANELS} parameters.")
    return {str(name): known.index(str(name)) for name in wanted}


def _stacked(count: int) -> tuple[Picture, list[Axes]]:
    picture = Picture(7.2, 2.6 + 1.6 * count)
    panels = [picture.panel(count, 1, 1)]
    panels += [picture.panel(count, 1, k + 1, sharex=panels[0]) for k in range(1, count)]
    for axes in panels[:-1]:
        axes.tick_params(labelbottom=False)
    return picture, panels


def _label(panels: list[Axes], names: Sequence[str], title: str, across: str) -> None:
    for axes, name in zip(panels, names, strict=True):
        up = name if name == "Intercept" else f"slope of {name}"
        up = shortened(up, 44 if len(panels) == 1 else 24)
        describe(
            axes, shortened(title, 56) * (axes is panels[0]), across * (axes is panels[-1]), up
        )


def _frame(axes: Axes, column: _Column, vertical: bool = True) -> None:
    """Around most of the estimates and intervals, since a fit on very few rows can be far out."""
    estimates = column.estimates[np.isfinite(column.estimates)]
    if not len(estimates):
        say(axes, _NOTHING)
        return
    values = np.concatenate([each[:: 1 + len(estimates) // 100_000] for each in column])
    values = values[np.isfinite(values)]
    inner = np.quantile(values, [0.1, 0.9]) if len(values) else np.zeros(2)
    reach = 3 * (inner[1] - inner[0])
    is_near = (inner[0] - reach <= values) & (values <= inner[1] + reach)
    # Limits show how sure the estimates are, but the widest few should not set the scale.
    shown = np.quantile(values[is_near], [0.005, 0.995]) if is_near.any() else np.zeros(0)
    is_shown = (inner[0] - reach <= estimates) & (estimates <= inner[1] + reach)
    if len(estimates) <= _MOST_LABELLED:
        shown, is_shown = values[is_near], np.isfinite(estimates)
    shown = np.concatenate([shown, estimates[is_shown]])
    low, high = (shown.min(), shown.max()) if len(shown) else (estimates.min(), estimates.max())
    margin = 0.06 * (high - low) + 1e-6 * max(abs(low), abs(high)) or 1.0
    (axes.set_ylim if vertical else axes.set_xlim)(low - margin, high + margin)
    (axes.axhline if vertical else axes.axvline)(0, color=MUTED, linewidth=0.8, zorder=1)
    if beyond := np.count_nonzero((estimates < low - margin) | (estimates > high + margin)):
        note = f"{counted(int(beyond), 'estimate')} out of view"
        axes.text(
            1, 1, note, transform=axes.transAxes, ha="right", va="bottom", color=MUTED, size=8
        )


# By group


def _key_texts(keys: pl.DataFrame) -> list[str]:
    return [", ".join(map(str, key)) for key in keys.rows()]


def _labelled_groups(
    fits: ManyFitted, columns: dict[str, _Column], title: str, interval: str | None
) -> Picture:
    """A row for each group, in the order of the first panel's estimates."""
    assert fits.labels is not None
    order, count = np.argsort(-next(iter(columns.values())).estimates), len(fits)
    picture = Picture(max(7.2, 2 + 1.8 * len(columns)), 1.6 + 0.22 * max(count, 4))
    picture.suptitle(
        shortened(f"{title}, by {', '.join(fits.labels.columns)}", 80), size=11, color=INK
    )
    picture.supxlabel(f"estimate and {interval}" if interval else "estimate", size=10, color=INK)
    labels = [shortened(text, 28) for text in _key_texts(fits.labels[order])]
    for k, (name, column) in enumerate(columns.items()):
        axes, rows, own = picture.panel(1, len(columns), k + 1), np.arange(count), column.of(order)
        axes.hlines(rows, own.lower, own.upper, color=BLUE, linewidth=1.8, gid="intervals")
        axes.plot(own.estimates, rows, "o", color=BLUE, ms=4.5, gid="estimates")
        _frame(axes, own, vertical=False)
        for row in np.flatnonzero(np.isnan(own.estimates)).tolist():
            place = axes.get_yaxis_transform()
            axes.text(0.02, row, "undetermined", transform=place, va="center", color=MUTED, size=8)
        axes.set_yticks(rows, labels if k == 0 else [""] * count, color=INK)
        axes.set_ylim(count - 0.4, -0.6)
        axes.tick_params(axis="y", length=0)
        axes.locator_params(axis="x", nbins=max(3, 8 // len(columns)))
        describe(axes, "", shortened(name, 70 // len(columns) + 8), "")
    return picture


def _ranked_groups(
    fits: ManyFitted, columns: dict[str, _Column], title: str, interval: str | None
) -> Picture:
    """Each panel has the groups in the order of its own estimates, and names the two ends."""
    assert fits.labels is not None
    picture, panels = _stacked(len(columns))
    marks: dict[str, Artist] = {}
    for axes, column in zip(panels, columns.values(), strict=True):
        order = np.argsort(column.estimates)[: np.count_nonzero(~np.isnan(column.estimates))]
        own, ranks = column.of(order), 1.0 + np.arange(len(order))
        if len(fits) <= _MOST_BARS:
            bars = axes.vlines(ranks, own.lower, own.upper, color=BLUE, alpha=0.35, gid="intervals")
            (marks["estimate"],) = axes.plot(
                ranks, own.estimates, ".", color=BLUE, ms=4, gid="estimates"
            )
            marks |= {interval: bars} if interval else {}
        elif len(order):
            firsts = np.unique(
                np.linspace(0, len(order), _BINS_OF_SERIES, endpoint=False).astype(int)
            )
            lower, upper = (_quantiles(each, firsts, [0.5])[0] for each in (own.lower, own.upper))
            middles = (ranks[firsts] + np.append(ranks[firsts[1:] - 1], ranks[-1])) / 2
            band = axes.fill_between(
                middles, lower, upper, color=BLUE, alpha=0.22, lw=0, gid="intervals"
            )
            shown = np.unique(np.linspace(0, len(order) - 1, 4 * _BINS).astype(int))
            (marks["estimate"],) = axes.plot(
                ranks[shown], own.estimates[shown], color=BLUE, gid="estimates"
            )
            marks |= {f"typical {interval} at that rank": band} if interval else {}
        _frame(axes, own)
        if len(order):
            least, greatest = (shortened(x, 24) for x in _key_texts(fits.labels[order[[0, -1]]]))
            lines = [f"least in group {least}", f"greatest in group {greatest}"]
            if lacking := len(fits) - len(order):
                lines.append(f"undetermined in {lacking:,}")
            axes.text(
                0.06, 0.97, "\n".join(lines), transform=axes.transAxes, va="top", color=INK, size=8
            )
    across = f"{len(fits):,} groups of {', '.join(fits.labels.columns)}, ranked by the estimate"
    _label(panels, list(columns), title, across)
    if len(marks) > 1:
        picture.add_legend(marks, 2)
    return picture


def _quantiles(values: np.ndarray, firsts: np.ndarray, shares: list[float]) -> np.ndarray:
    """For each share, a value for each run that begins at one of `firsts`, or NaN."""
    runs = [run[np.isfinite(run)] for run in np.split(values, firsts[1:])]
    return np.array([np.quantile(x, shares) if len(x) else [np.nan] * len(shares) for x in runs]).T


# Over time


def _over_time(
    fits: ManyFitted, columns: dict[str, _Column], title: str, interval: str | None
) -> Picture:
    picture, panels = _stacked(len(columns))
    by = pl.DataFrame() if fits.labels is None else fits.labels
    by = pl.DataFrame([own for own in by.get_columns() if own.name != fits.time])
    series, count = _series_of(by, len(fits))
    times, across = _times(fits, series, by.width > 0)
    placed = np.flatnonzero((series >= 0) & ~np.isnan(times))
    marks: dict[str, Artist] = {}
    if count > len(COLOURS):
        order = placed[np.argsort(times[placed], kind="stable")]
        for axes, column in zip(panels, columns.values(), strict=True):
            marks |= _spread(axes, times[order], column.estimates[order], count)
    else:
        for k in range(count):
            rows = placed[series[placed] == k]
            rows = rows[np.argsort(times[rows], kind="stable")]
            for axes, column in zip(panels, columns.values(), strict=True):
                line, band = _series(axes, times[rows], column.of(rows), COLOURS[k])
            if by.width and len(rows):
                marks[_key_texts(by[rows[:1]])[0]] = line
            elif interval and len(rows):
                marks |= {"estimate": line, interval: band}
        for axes, column in zip(panels, columns.values(), strict=True):
            _frame(axes, column)
        across += f" (bands: {interval}s)" * bool(interval and by.width)
    if times.dtype.kind == "M":
        panels[-1].xaxis.set_major_locator(locator := AutoDateLocator())
        panels[-1].xaxis.set_major_formatter(ConciseDateFormatter(locator))
    _label(panels, list(columns), title, across)
    if marks:
        picture.add_legend(marks, min(len(marks), 3))
    return picture


def _series_of(by: pl.DataFrame, height: int) -> tuple[np.ndarray, int]:
    """Each row's code, or -1, and the number of series."""
    if not by.width:
        return np.zeros(height, int), 1
    plain = pl.DataFrame({str(way): own for way, own in enumerate(by)})
    is_known = pl.all_horizontal(pl.all().is_not_null())
    ranks = plain.select(pl.when(is_known).then(pl.struct(pl.all())).rank("dense")).to_series()
    codes = ranks.fill_null(0).to_numpy().astype(int) - 1
    return codes, int(codes.max()) + 1


def _times(fits: ManyFitted, series: np.ndarray, is_grouped: bool) -> tuple[np.ndarray, str]:
    if fits.time is None or fits.labels is None:
        if not is_grouped:
            return np.arange(len(series)), "row"
        places = pl.DataFrame({"series": series}).select(pl.int_range(pl.len()).over("series"))
        return places.to_series().to_numpy(), "row of the group"
    times = fits.labels.get_column(fits.time).alias("")
    if isinstance(times.dtype, pl.Duration):
        return times.dt.total_microseconds().to_numpy() / 1e6, f"{fits.time} (seconds)"
    if isinstance(times.dtype, pl.Datetime):
        times = times.dt.replace_time_zone(None)
    return times.to_numpy(), fits.time


def _bins(times: np.ndarray, count: int) -> np.ndarray:
    """The first of the sorted times in each of so many equal stretches that has any."""
    ticks = times.view(np.int64) if times.dtype.kind == "M" else times
    since = (ticks - ticks[0]).astype(float)
    return np.unique(np.searchsorted(since, np.linspace(0, since[-1], count, endpoint=False)))


def _series(axes: Axes, times: np.ndarray, column: _Column, colour: str) -> tuple[Artist, Artist]:
    """A line in its band. A long one is drawn through its extremes at each pixel."""
    estimates, lower, upper = column
    across = times
    if len(times) > 4 * _BINS:
        firsts = _bins(times, _BINS)
        lower, upper = np.fmin.reduceat(lower, firsts), np.fmax.reduceat(upper, firsts)
        extremes = np.fmin.reduceat(estimates, firsts), np.fmax.reduceat(estimates, firsts)
        times, across, estimates = times[firsts], times[firsts].repeat(2), np.ravel(extremes, "F")
    band = axes.fill_between(times, lower, upper, color=colour, alpha=0.2, lw=0, gid="intervals")
    marker = "." if len(across) < 60 else ""
    (line,) = axes.plot(across, estimates, color=colour, lw=1.3, marker=marker, gid="estimates")
    return line, band


def _spread(axes: Axes, times: np.ndarray, estimates: np.ndarray, count: int) -> dict[str, Artist]:
    """Too many series to tell apart: how their estimates are distributed at each time."""
    firsts = _bins(times, _BINS_OF_SERIES)
    outer, inner, median, *uppers = _quantiles(estimates, firsts, [0.05, 0.25, 0.5, 0.75, 0.95])
    times = times[(firsts + np.append(firsts[1:], len(times)) - 1) // 2]
    wide = axes.fill_between(times, outer, uppers[1], color=BLUE, alpha=0.15, lw=0)
    narrow = axes.fill_between(times, inner, uppers[0], color=BLUE, alpha=0.3, lw=0)
    (line,) = axes.plot(times, median, color=BLUE, gid="estimates")
    _frame(axes, _Column(median, outer, uppers[1]))
    return {f"median of {count:,} groups": line, "middle half of them": narrow, "middle 90%": wide}
