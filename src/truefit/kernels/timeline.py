"""Finding the row of the same unit that lies some time before each row, and taking its value.

A time is a whole number from 0, or -1 for a row that has no place. `units` is empty if there is
only one. A row that is not found is -1.

A *grid* has a cell for each time from each unit's first to its last. `lives` has a row for each
unit: its first time, its last, and the cell of its first. Or it has one row, whose times all
the units share.
"""

import numpy as np

from truefit.kernels.compiled import helper, kernel
from truefit.kernels.lanes import prefetch

_AHEAD = 32  # rows. In a shuffled table, each waits on memory unless it was fetched early.


@helper
def _unit(units: np.ndarray, row: int) -> int:
    return units[row] if len(units) else 0


@helper
def _life(lives: np.ndarray, unit: int) -> tuple[int, int, int]:
    if len(lives) == 1:
        return lives[0, 0], lives[0, 1], unit * (lives[0, 1] - lives[0, 0] + 1)
    return lives[unit, 0], lives[unit, 1], lives[unit, 2]


@kernel
def count_earlier(units: np.ndarray, counts: np.ndarray, out: np.ndarray) -> None:
    """How many earlier rows have each row's unit, or -1 where that is. `counts` start at 0."""
    for row in range(len(units)):
        out[row] = -1
        if units[row] >= 0:
            out[row] = counts[units[row]]
            counts[units[row]] += 1


@kernel
def find_lives(units: np.ndarray, times: np.ndarray, lives: np.ndarray) -> None:
    """Widen each unit's first and last times to take in its rows."""
    for row in range(len(times)):
        unit, time = _unit(units, row), times[row]
        if time >= 0:
            lives[unit, 0], lives[unit, 1] = min(lives[unit, 0], time), max(lives[unit, 1], time)


@kernel
def fill_grid(units: np.ndarray, times: np.ndarray, lives: np.ndarray, grid: np.ndarray) -> None:
    for row in range(len(times)):
        unit, time = _unit(units, row), times[row]
        if time >= 0:
            least, _, cell = _life(lives, unit)
            grid[cell + time - least] = row


@kernel
def look_up_earlier(
    units: np.ndarray,
    times: np.ndarray,
    lives: np.ndarray,
    grid: np.ndarray,
    distances: np.ndarray,
    first: int,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """out[k, i] is the row that is distances[k] before row first + i, for i from start to stop."""
    for i in range(start, stop):
        coming = first + min(i + _AHEAD, stop - 1)
        least, _, cell = _life(lives, _unit(units, coming))
        prefetch(np.int64(grid.ctypes.data) + (cell + times[coming] - least) * grid.itemsize)
        unit, time = _unit(units, first + i), times[first + i]
        least, most, cell = _life(lives, unit)
        for k in range(len(distances)):
            wanted = time - distances[k]
            is_inside = time >= 0 and least <= wanted <= most
            out[k, i] = grid[cell + wanted - least] if is_inside else -1


@kernel
def search_earlier(
    units: np.ndarray,
    times: np.ndarray,
    order: np.ndarray,
    places: np.ndarray,
    distances: np.ndarray,
    first: int,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """The same with no grid. `units` and `times` are those of the rows in `order`, and `places`
    are the rows' positions in it."""
    for i in range(start, stop):
        place = places[first + i]
        for k in range(len(distances)):
            out[k, i] = -1
            if place < 0:
                continue
            unit, wanted = _unit(units, place), times[place] - distances[k]
            # No time is repeated, so the row is no more places away than it is times.
            reach = max(min(distances[k], place), place + 1 - len(order))
            low, high = min(place, place - reach), max(place, place - reach)
            while low < high:
                middle = (low + high) >> 1
                other = _unit(units, middle)
                if other < unit or (other == unit and times[middle] < wanted):
                    low = middle + 1
                else:
                    high = middle
            if _unit(units, low) == unit and times[low] == wanted:
                out[k, i] = order[low]


@kernel
def take_or_nan(values: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(rows)):
        coming = rows[min(i + _AHEAD, len(rows) - 1)]
        prefetch(np.int64(values.ctypes.data) + coming * values.strides[0])
        out[i] = values[np.uint64(rows[i])] if rows[i] >= 0 else np.nan
