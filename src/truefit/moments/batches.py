"""Moments of rows that are seen once, and so must suit whatever they are merged with."""

import numpy as np

from truefit.base.rows import Rows, Sparse
from truefit.moments.precision import is_accurate_in_every_direction
from truefit.moments.state import Moments
from truefit.moments.summing import sparse_slots, sum_rows


def batch_moments(rows: Rows) -> Moments:
    """The moments of rows that will not be read again, fit to be merged with any others."""
    if rows.sparse is None:
        moments, whole = sum_rows(rows, exact=False), []
    elif _are_indicators(rows, rows.sparse):
        moments = sum_rows(rows, exact=False)
        whole = (
            1 + np.flatnonzero(sparse_slots(rows, 1 + rows.dense_count) > rows.dense_count)
        ).tolist()
    else:
        return sum_rows(rows, exact=True)
    if is_accurate_in_every_direction(moments, whole):
        return moments
    return sum_rows(rows, exact=True)


def _are_indicators(rows: Rows, sparse: Sparse) -> bool:
    """A column for every level is collinear with the intercept, which float64 bears only if the
    sums are counts, and so exact. Checking the rest must also cost less than it saves."""
    is_worthwhile = rows.dense_count > 1 and len(rows.names) ** 3 < 10 * rows.count
    values = sparse.values[sparse.starts[0] : sparse.starts[-1]]
    return is_worthwhile and not rows.weighting and bool((values == 1).all())
