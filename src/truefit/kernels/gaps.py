"""Finding the rows that have a NaN."""

import math

import numpy as np

from truefit.kernels.columns import TILE, widen
from truefit.kernels.compiled import kernel


@kernel
def mark_gaps(
    table: np.ndarray, scratch: np.ndarray, complete: np.ndarray, counts: np.ndarray
) -> None:
    """Clear `complete` in each row that has a NaN. `counts` gets a row for each column, with its
    numbers of NaNs and of infinities."""
    for column in range(len(table)):
        gaps = infinities = 0
        for start in range(0, len(complete), TILE):
            count = min(TILE, len(complete) - start)
            widen(table, column, start, count, scratch, 0)
            for row in range(np.uint64(count)):  # unsigned, so that it is vectorised
                is_present = scratch[row] == scratch[row]
                complete[np.uint64(start) + row] &= is_present
                gaps += not is_present
                infinities += abs(scratch[row]) == math.inf
        counts[column, 0], counts[column, 1] = gaps, infinities
