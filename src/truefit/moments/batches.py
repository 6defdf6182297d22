"""Moments of rows that are seen once, and so must suit whatever they are merged with."""

from functools import partial

import numpy as np

from truefit.base.rows import Rows, Sparse
from truefit.moments.precision import summed_once
from truefit.moments.state import Moments
from truefit.moments.summing import sparse_slots, sum_rows


def batch_moments(rows: Rows) -> Moments:
    """The moments of rows that will not be read again, fit to be merged with any others."""
    if rows.sparse is None:
        return summed_once(partial(sum_rows, rows))
    if not _are_indicators(rows, rows.sparse):
        return sum_rows(rows, exact=True)
    is_sparse = sparse_slots(rows, 1 + rows.dense_count) > rows.dense_count
    return summed_once(partial(sum_rows, rows), (1 + np.flatnonzero(is_sparse)).tolist())


def _are_indicators(rows: Rows, sparse: Sparse) -> bool:
    """A column for every level is collinear with the intercept, which float64 bears only if the
    sums are counts, and so exact. Checking the rest must also cost less than it saves."""
    is_worthwhile = rows.dense_count > 1 and len(rows.names) ** 3 < 10 * rows.count
    values = sparse.values[sparse.starts[0] : sparse.starts[-1]]
    return is_worthwhile and not rows.weighting and bool((values == 1).all())
