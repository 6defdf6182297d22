"""Which rows each window has, and how a half-life weighs them."""

from typing import NamedTuple

import numpy as np

from truefit.kernels.compiled import helper, kernel
from truefit.kernels.lanes import fused

HALF_LIVES = 6  # the most that pass between one centring and the next


class Windows(NamedTuple):
    """Fit k is on rows starts[k] to stops[k]. Neither ever falls."""

    starts: np.ndarray
    stops: np.ndarray
    is_withheld: np.ndarray  # for having too few rows
    nobs_before: np.ndarray  # each row, or empty if every row is one observation
    is_growing: bool  # whether a start moves only where another series begins
    half_life: float  # or 0, when there are no times
    row_times: np.ndarray  # from the start of each series
    fit_times: np.ndarray

    def of(self, fits: np.ndarray) -> "Windows":
        return self._replace(
            starts=self.starts[fits],
            stops=self.stops[fits],
            is_withheld=self.is_withheld[fits],
            fit_times=self.fit_times[fits] if self.half_life else self.fit_times,
        )


@helper
def half_lives(time: int, half_life: float) -> tuple[int, float]:
    """The whole number of them in a time, and the fraction left over, with one rounding."""
    rounded = float(time)
    whole = np.floor(rounded / half_life)
    return int(whole), (fused(-whole, half_life, rounded) + (time - int(rounded))) / half_life


@kernel
def fill_half_lives(
    times: np.ndarray, half_life: float, wholes: np.ndarray, fractions: np.ndarray
) -> None:
    for k in range(len(times)):
        wholes[k], fractions[k] = half_lives(times[k], half_life)


@kernel
def find_starts(
    edges: np.ndarray, length: int, times: np.ndarray, limits: np.ndarray, starts: np.ndarray
) -> bool:
    """For each row of the groups between `edges`, the first of its window: the first after its
    limit, if there are limits. False if a window would start before the one before it."""
    for group in range(len(edges) - 1):
        first = start = edges[group]
        rows = np.uint64(first), np.uint64(edges[group + 1])
        if not len(limits):
            for row in range(*rows):
                starts[row] = max(first, np.int64(row) + 1 - length)
            continue
        for row in range(*rows):
            if start > first and times[start - 1] > limits[row]:
                return False
            while start < np.int64(row) and times[start] <= limits[row]:
                start += 1
            starts[row] = start
    return True
