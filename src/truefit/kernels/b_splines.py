"""Splines at many points, by the recurrence of Cox and de Boor.

Every B-spline is worked out at every point. Finding the few that are not 0 there would take
longer, since neighbouring points could not then share vectors.
"""

import numpy as np

from truefit.kernels.compiled import kernel
from truefit.kernels.lanes import LANES, load_run, multiply_add, store, where_positive, zeros

RUN = 4 * LANES  # points that are taken at once


@kernel
def splines(
    x: np.ndarray,
    knots: np.ndarray,
    inverse_spans: np.ndarray,
    coefficients: np.ndarray,
    basis: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill a row of `out` for each row of `coefficients`, which multiply the B-splines.

    `inverse_spans[j, i]` is 1 / (knots[i + j] - knots[i]), for j up to the degree. `basis` is
    scratch, with a RUN for each B-spline, and the rows of `out` are padded to a whole RUN. Past
    the boundary, the end pieces continue.
    """
    degree, (columns, count) = len(inverse_spans) - 1, coefficients.shape
    pieces = count - degree
    for start in range(0, len(x), RUN):
        if start + RUN <= len(x):
            at = load_run(x, start)
        else:
            for k in range(RUN):
                basis[k] = x[min(start + k, len(x) - 1)]
            at = load_run(basis, 0)
        is_earlier = zeros(4)
        for i in range(pieces - 1):
            is_below = where_positive(knots[degree + i + 1] - at, 1.0)
            store(basis, i * RUN, is_below - is_earlier)
            is_earlier = is_below
        store(basis, (pieces - 1) * RUN, 1.0 - is_earlier)
        for j in range(1, degree + 1):
            carried, first = zeros(4), degree + 1 - j
            for i in range(pieces + j - 1):
                left = np.uint64(first + i)
                share = load_run(basis, i * RUN) * inverse_spans[j, left]
                store(basis, i * RUN, multiply_add(knots[left + np.uint64(j)] - at, share, carried))
                carried = (at - knots[left]) * share
            store(basis, (pieces + j - 1) * RUN, carried)
        for column in range(columns):
            total = zeros(4)
            for i in range(count):
                if coefficients[column, i]:
                    total = multiply_add(load_run(basis, i * RUN), coefficients[column, i], total)
            store(out, column * out.shape[1] + start, total)
