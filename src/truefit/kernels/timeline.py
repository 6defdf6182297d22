"""Finding the row of the same unit that lies some time before each row, and taking its value.

A time is a whole number from 0, or -1 for a row that has no place. `units` is empty if there is
only one. A row that is not found is -1.
"""

import numpy as np

from truefit.kernels.compiled import kernel, routine


@routine
def _unit(units: np.ndarray, row: int) -> int:
    return units[row] if len(units) else 0


@kernel
def fill_grid(units: np.ndarray, times: np.ndarray, grid: np.ndarray) -> bool:
    """Write each row's number at grid[unit, time], over -1. Returns whether any is repeated."""
    is_repeated = False
    for row in range(len(times)):
        unit, time = _unit(units, row), times[row]
        if time >= 0:
            if grid[unit, time] >= 0:
                is_repeated = True
            grid[unit, time] = row
    return is_repeated


@kernel
def look_up_earlier(
    units: np.ndarray,
    times: np.ndarray,
    grid: np.ndarray,
    distances: np.ndarray,
    first: int,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """out[k, i] is the row that is distances[k] before row first + i, for i from start to stop."""
    for i in range(start, stop):
        unit, time = _unit(units, first + i), times[first + i]
        for k in range(len(distances)):
            wanted = time - distances[k]
            is_inside = time >= 0 and 0 <= wanted < grid.shape[1]
            out[k, i] = grid[unit, wanted] if is_inside else -1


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
        value = values[max(rows[i], 0)]
        out[i] = value if rows[i] >= 0 else np.nan
