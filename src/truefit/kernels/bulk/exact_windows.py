"""The moments of the doubtful windows in the exact tier, each as a head plus a tail."""

import numpy as np

from truefit.kernels.bulk.stack import (
    FIRST,
    SECOND,
    Stack,
    Work,
    add_row,
    clear,
    copy,
    merge,
)
from truefit.kernels.bulk.windows import HALF_LIVES, Windows, half_lives
from truefit.kernels.compiled import helper, kernel


@helper
def _add(table: np.ndarray, row: int, windows: Windows, running: Stack, work: Work) -> None:
    whole, fraction = 0, 0.0
    if windows.half_life:
        whole, fraction = half_lives(windows.row_times[row], windows.half_life)
    add_row(running, FIRST, table, np.int64(row), np.exp2(fraction), whole, work)
    if windows.half_life and whole > running.exponents[0, 0] + HALF_LIVES:
        merge(running, FIRST, running, SECOND, work)


@kernel
def sum_windows_exactly(
    table: np.ndarray,
    windows: Windows,
    fits: np.ndarray,
    running: Stack,
    span: np.ndarray,
    work: Work,
    out: Stack,
) -> None:
    """The moments of some windows, in rising order, each with a row or more.

    `running` has two places, of which the second stays empty. The first holds the rows in `span`,
    from which a later call may go on.
    """
    starts, stops, first = windows.starts, windows.stops, 0
    while first < len(fits):
        boundary, last = (starts if windows.is_growing else stops)[fits[first]], first
        while last < len(fits) and starts[fits[last]] <= boundary:
            last += 1
        if not (windows.is_growing and span[0] == boundary):
            clear(running.grams[0])
            row = span[0] = span[1] = boundary
            for k in range(last - 1, first - 1, -1):
                while row > starts[fits[k]]:
                    row -= 1
                    _add(table, row, windows, running, work)
                copy(running, 0, out, k)
            clear(running.grams[0])
        for k in range(first, last):
            for row in range(span[1], stops[fits[k]]):
                _add(table, row, windows, running, work)
            span[1] = stops[fits[k]]
            merge(out, k, running, FIRST, work)
        first = last
