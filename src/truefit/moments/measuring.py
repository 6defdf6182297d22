"""What is measured of a block before it is summed: its weights, scaling and precision."""

from collections.abc import Sequence

import numpy as np

from truefit.base.rows import Rows
from truefit.kernels.columns import Columns
from truefit.kernels.scaling import LEAST_EXPONENT, choose_scaling, exponent_of
from truefit.kernels.sparse_rows import TOTALS, add_totals
from truefit.kernels.weights import total_weights
from truefit.moments.checks import refuse_non_finite, refuse_weight
from truefit.moments.scaling import Scaling, Weighting

_SAMPLE = 32  # rows from which the fast tier takes its scaling
_EPSILONS = {"e": 2.0**-10, "f": 2.0**-23, "d": 2.0**-52, "g": 2.0**-52}  # by NumPy's codes


def measure_dense(
    rows: Rows, columns: Columns, start: int, from_every_row: bool, scratch: np.ndarray
) -> tuple[Weighting, Scaling]:
    """For the rows from `start` on that `columns` holds. Refuses bad weights and values."""
    table, count = columns.table, columns.count
    weighting = Weighting(0 if count else LEAST_EXPONENT, count, 0.0)
    if rows.weighting:
        bad, largest, nobs, log_weights = total_weights(table, count, scratch)
        if bad >= 0:
            refuse_weight(rows, start + bad)
        weighting = Weighting(exponent_of(largest), int(nobs), log_weights)
    scaling = Scaling.identity(len(table) - 1)
    arguments = 2.0**-weighting.exponent, scaling.exponents, scaling.shifts, scratch
    # The second sample is for dummies, which a few rows may show only as zeros.
    for size in () if from_every_row else (_SAMPLE, 32 * _SAMPLE):
        if size < count:
            sample = table.copy()
            sample["stride"] *= count // size
            bad, has_zeros = choose_scaling(sample, size, *arguments)
            if bad < 0 and not has_zeros:
                return weighting, scaling
    if (bad := choose_scaling(table, count, *arguments)[0]) >= 0:
        refuse_non_finite(rows, start + bad)
    return weighting, scaling


def measure_sparse(rows: Rows, weight_exponent: int) -> tuple[Scaling, np.ndarray]:
    """For each predictor, the scaling and the number of its sparse entries in observed rows."""
    totals = np.zeros(len(rows.names), TOTALS)
    if rows.sparse is not None:
        weights = rows.row_weights(weight_exponent) if rows.weighting else np.zeros(0)
        add_totals(*rows.sparse, weights, totals)
    return Scaling.of_sizes(totals["largest"]), totals["count"]


def column_roundings(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """The machine epsilon of each of [1, columns], or 0 for integers."""
    roundings = np.array([0.0, *(_EPSILONS.get(array.dtype.char, 0.0) for array in arrays)])
    return roundings.repeat([1, *(array.shape[1] if array.ndim == 2 else 1 for array in arrays)])
