"""The moments of many windows in the fast tier, by additions alone.

Subtracting a row that leaves would let one outlier spoil every later window. Instead, the windows
that straddle a boundary are each a *head*, summed backwards from it, plus a *tail*, summed
forwards. A window that only grows has no head.
"""

import math
from typing import NamedTuple

import numpy as np

from truefit.kernels.bulk.fast_solve import (
    DETERMINED,
    STRIDE,
    Batch,
    Estimates,
    Problem,
    in_range,
    matrix,
    solve_batch,
    weight_in_range,
)
from truefit.kernels.bulk.lanewise import first_lane, last_lane, prefix_sums, suffix_sums
from truefit.kernels.bulk.stack import (
    FIRST,
    Stack,
    Work,
    add_moved,
    centre_of,
    clear,
    new_stack,
    new_work,
    put,
    value_at,
)
from truefit.kernels.bulk.windows import HALF_LIVES, Windows, half_lives
from truefit.kernels.columns import (
    FIRST_DATA,
    SCRATCH,
    TILE,
    VALUE,
    WEIGHT,
    aligned,
    upcoming,
    widen,
)
from truefit.kernels.compiled import helper, kernel, routine
from truefit.kernels.extended import add_pair, tidy
from truefit.kernels.lanes import LANES, load, prefetch, store, zeros
from truefit.kernels.triangle import entries, put_entries, row_start
from truefit.kernels.weights import is_weighted, weigh


class Tiles(NamedTuple):
    """Room for the fast tier's sums."""

    scratch: np.ndarray
    values: np.ndarray  # a tile of shifted columns, and then of those times the weights
    heads: np.ndarray  # for each entry of the triangle, the sum from each row of a tile on
    tails: np.ndarray  # likewise up to each row, from column LANES - 1
    totals: np.ndarray  # of the last tile alone
    checkpoints: np.ndarray  # a head's sums over each number of whole tiles
    earlier_squares: np.ndarray
    before: Stack  # the tail's rows before this tile
    work: Work


def new_tiles(width: int, intercept: bool, longest_head: int) -> Tiles:
    size = row_start(width)
    return Tiles(
        aligned(SCRATCH),
        matrix(2 * width, STRIDE),
        matrix(size, STRIDE),
        matrix(size, STRIDE),
        np.zeros(size + LANES),
        np.zeros((longest_head // TILE + 1, size)),
        np.zeros(width),
        new_stack(1, width),
        new_work(width, intercept),
    )


@routine
def _pack(
    table: np.ndarray, first: int, count: int, windows: Windows, phase: float, tiles: Tiles
) -> None:
    """Under a half-life, the first row's weight is multiplied by 2**phase, and later ones' more."""
    scratch, values, shifts = tiles.scratch, tiles.values, tiles.before.shifts[0]
    width = len(shifts)
    if is_weighted(table):
        weigh(table, first, count, 1.0, scratch)
    for k in range(0, count, LANES):
        store(values, k, zeros(1) + 1.0)
        weight = (
            weight_in_range(load(scratch, WEIGHT + k)) if is_weighted(table) else load(values, k)
        )
        store(values, width * STRIDE + k, weight)
    for k in range(count if windows.half_life else 0):
        time = windows.row_times[first + k] - windows.row_times[first]
        values[width, k] *= np.exp2(phase + time / windows.half_life)
    store(values, width * STRIDE + count, zeros(1))
    for j in range(1, width):
        widen(table, FIRST_DATA + j - 1, first, count, scratch, VALUE)
        ahead = upcoming(table, j - 1, first + TILE)
        for k in range(0, count, LANES):
            prefetch(ahead + 8 * k)
            value = in_range(load(scratch, VALUE + k) - shifts[j] + load(scratch, VALUE + TILE + k))
            store(values, j * STRIDE + k, value)
            store(values, (width + j) * STRIDE + k, value * load(values, width * STRIDE + k))
        store(values, j * STRIDE + count, zeros(1))
        store(values, (width + j) * STRIDE + count, zeros(1))


@routine
def _sum_backwards(count: int, checkpoint: int, tiles: Tiles) -> None:
    width, values, at = len(tiles.earlier_squares), tiles.values, 0
    fill = load(values, STRIDE - LANES)
    for i in range(width):
        for j in range(i + 1):
            total, later = zeros(1), tiles.checkpoints[checkpoint, at]
            for k in range((count - 1) // LANES * LANES, -1, -LANES):
                sums = suffix_sums(
                    load(values, (width + i) * STRIDE + k) * load(values, j * STRIDE + k), fill
                )
                store(tiles.heads, at * STRIDE + k, sums + total + later)
                total = total + first_lane(sums)
            at += 1


@routine
def _sum_forwards(count: int, tiles: Tiles) -> None:
    width, values, at = len(tiles.earlier_squares), tiles.values, 0
    fill = load(values, STRIDE - LANES)
    for i in range(width):
        for j in range(i + 1):
            total, earlier = zeros(1), tiles.before.grams[0, 0, at]
            tiles.tails[at, LANES - 1] = earlier
            for k in range(0, count, LANES):
                sums = prefix_sums(
                    load(values, (width + i) * STRIDE + k) * load(values, j * STRIDE + k), fill
                )
                store(tiles.tails, at * STRIDE + LANES + k, sums + total + earlier)
                total = total + last_lane(sums)
            store(tiles.totals, at, total)
            at += 1


@routine
def _carry(tiles: Tiles) -> None:
    """Add the last tile's totals to the sums before it, in which no further rounding builds up."""
    gram, size = tiles.before.grams[0], len(tiles.heads)
    store(tiles.totals, size, zeros(1))
    for at in range(0, size, LANES):
        put_entries(gram, at, tidy(add_pair(entries(gram, at), (load(tiles.totals, at), zeros(1)))))


@routine
def _begin(table: np.ndarray, start: int, boundary: int, windows: Windows, tiles: Tiles) -> None:
    """Shift by a row that is in every window to come, and sum the head a tile at a time."""
    before, row = tiles.before, max(boundary - 1, start)
    for j in range(len(tiles.earlier_squares)):
        tiles.earlier_squares[j], before.exponents[0, j] = 0.0, 0
        if j and tiles.work.is_shifted:
            before.shifts[0, j] = value_at(table, FIRST_DATA + j - 1, row)[0]
    clear(before.grams[0])
    for tile in range(1, (boundary - start - 1) // TILE + 1):
        _pack(table, boundary - tile * TILE, TILE, windows, 0.0, tiles)
        _sum_forwards(TILE, tiles)
        _carry(tiles)
        for at in range(len(tiles.heads)):
            tiles.checkpoints[tile, at] = before.grams[0, 0, at]
    clear(before.grams[0])


@routine
def _follow(table: np.ndarray, row: int, whole: int, tiles: Tiles) -> None:
    """Move a growing window's sums to its mean, or to the next row if that will outweigh them.
    The weights are then on the scale of so many whole half-lives."""
    before, work, gram = tiles.before, tiles.work, tiles.before.grams[0]
    decay = math.ldexp(1.0, max(before.exponents[0, 0] - whole, -2000))
    is_outweighed = gram[0, 0] * decay < value_at(table, 0, row)[0]
    work.exponents[0] = whole
    for j in range(1, len(work.shifts)):
        at = row_start(j)
        tiles.earlier_squares[j] = (tiles.earlier_squares[j] + tiles.totals[at + j]) * decay
        if work.is_shifted and is_outweighed:
            work.shifts[j] = value_at(table, FIRST_DATA + j - 1, row)[0]
        elif work.is_shifted:
            mean = gram[0, at] / gram[0, 0]
            own = 1.0, before.shifts[0, j], mean, gram[0, at + j] / gram[0, 0] - mean * mean
            work.shifts[j] = centre_of(own, (0.0, 0.0, 0.0, 0.0))
    add_moved(before, FIRST, work)
    put(work, before, FIRST)


@helper
def _tile_length(windows: Windows, start: int, first: int, rows: int) -> int:
    """No longer than the window so far, which is about as much as will be used."""
    count = min(TILE, rows - first, max(first - start, LANES))
    for k in range(1, count if windows.half_life else 0):
        if (
            not 0
            <= windows.row_times[first + k] - windows.row_times[first]
            <= HALF_LIVES * windows.half_life
        ):
            return k
    return count


@helper
def _count_below(rising: np.ndarray, first: int, most: int, limit: int) -> int:
    """Among so many values from `first` on."""
    least = most if rising[first + most - 1] < limit else 0
    while least < most:
        middle = (least + most) >> 1
        least, most = (middle + 1, most) if rising[first + middle] < limit else (least, middle)
    return least


@helper
def _join(
    windows: Windows,
    fit: int,
    count: int,
    head: int,
    tail: int,
    tiles: Tiles,
    batch: Batch,
    at: int,
) -> None:
    """Put some fits in the batch. The tiles' sums begin at rows `head` and `tail`."""
    starts, stops = windows.starts[fit : fit + count], windows.stops[fit : fit + count]
    step, unevenness = 0 if windows.is_growing else 1, 0
    nobs, start, stop = batch.nobs[0, at:], starts[0], stops[0]
    for k in range(np.uint64(count)):
        unevenness |= (starts[k] - start - np.int64(k) * step) | (stops[k] - stop - np.int64(k))
        nobs[k] = stops[k] - starts[k]
    for k in range(count if len(windows.nobs_before) else 0):
        nobs[k] = windows.nobs_before[stops[k]] - windows.nobs_before[starts[k]]
    tail -= LANES - 1
    for entry in range(len(tiles.heads)):
        row = entry * STRIDE
        if unevenness:
            for k in range(count):
                own = tiles.heads[entry, np.uint64(starts[k] - head)]
                batch.sums[entry, np.uint64(at + k)] = (
                    own + tiles.tails[entry, np.uint64(stops[k] - tail)]
                )
        else:
            for k in range(0, count, LANES):
                sums = load(tiles.heads, row + start - head + k)
                store(batch.sums, row + at + k, sums + load(tiles.tails, row + stop - tail + k))
    for j in range(1, len(batch.shifts)):
        for k in range(j * STRIDE + at, j * STRIDE + at + count, LANES):
            store(batch.shifts, k, zeros(1) + tiles.before.shifts[0, j])
            store(batch.earlier_squares, k, zeros(1) + tiles.earlier_squares[j])


@helper
def _read_further(
    table: np.ndarray, first: int, count: int, scratch: np.ndarray, batch: Batch
) -> None:
    for j in range(1, len(table) - 1):
        widen(table, FIRST_DATA + j - 1, first, count, scratch, VALUE)
        for k in range(0, count, LANES):
            value = load(scratch, VALUE + k) - load(batch.shifts, j * STRIDE + k)
            store(batch.further, j * STRIDE + k, value + load(scratch, VALUE + TILE + k))


@helper
def _withhold(is_withheld: np.ndarray, first: int, count: int, out: Estimates) -> None:
    found = False
    for fit in range(np.uint64(first), np.uint64(first + count)):
        found |= is_withheld[fit]
    for fit in range(np.uint64(first), np.uint64(first + count * found)):
        if is_withheld[fit]:
            out.sigma[fit] = out.r2[fit] = out.prediction[fit] = math.nan
            out.status[fit] = DETERMINED
            for j in range(len(out.params)):
                out.params[j, fit] = out.se[j, fit] = math.nan


@kernel
def solve_windows(
    table: np.ndarray,
    rows: int,
    further: np.ndarray,
    windows: Windows,
    first: int,
    last: int,
    problem: Problem,
    tiles: Tiles,
    batch: Batch,
    out: Estimates,
) -> None:
    """Fits `first` to `last` by the fast tier. Each but the very last predicts its own row of
    `further`. A fit on no rows is doubtful."""
    starts, stops, fit, filled = windows.starts, windows.stops, first, 0
    boundary = head = head_end = tail = tail_end = -1  # the tiles hold the rows between these
    phase = 0.0
    while fit < last:
        start, stop, count = starts[fit], stops[fit], 1
        if start == stop:
            batch.sums[0, filled] = math.nan
        else:
            if start != boundary if windows.is_growing else start >= boundary:
                boundary = tail = tail_end = start if windows.is_growing else stop
                head, head_end = start, start + windows.is_growing
                _begin(table, start, boundary, windows, tiles)
                _sum_forwards(0, tiles)
            if start >= head_end:
                tile = (boundary - start - 1) // TILE
                head_end = boundary - tile * TILE
                head = max(head_end - TILE, start)
                _pack(table, head, head_end - head, windows, 0.0, tiles)
                _sum_backwards(head_end - head, tile, tiles)
            while stop > tail_end:
                tail, whole = tail_end, 0
                if windows.half_life:
                    whole, phase = half_lives(windows.row_times[tail], windows.half_life)
                if windows.is_growing:
                    _follow(table, tail, whole, tiles)
                tail_end += _tile_length(windows, start, tail, rows)
                _pack(table, tail, tail_end - tail, windows, phase, tiles)
                _sum_forwards(tail_end - tail, tiles)
                _carry(tiles)
            most = min(last - fit, TILE - filled)
            count = _count_below(
                stops, fit, _count_below(starts, fit, most, head_end), tail_end + 1
            )
            _join(windows, fit, count, head, tail, tiles, batch, filled)
            for k in range(count if windows.half_life else 0):
                time = windows.fit_times[fit + k] - windows.row_times[tail]
                batch.weight_scales[0, filled + k] = np.exp2(phase + time / windows.half_life)
        fit, filled = fit + count, filled + count
        if filled == TILE or fit == last:
            done = fit - filled
            _read_further(further, done, min(filled, len(starts) - 1 - done), tiles.scratch, batch)
            solve_batch(batch, filled, problem, out, done)
            _withhold(windows.is_withheld, done, filled, out)
            filled = 0
