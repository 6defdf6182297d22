"""What is known of each column before it is summed: its scale, shift and precision."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from truefit.base.rows import Rows
from truefit.kernels.columns import Columns, thin
from truefit.kernels.sparse_rows import find_extents
from truefit.kernels.survey import LEAST_EXPONENT, survey, tally
from truefit.moments.checks import refuse_non_finite, refuse_weight

_SAMPLE = 32  # rows from which the fast tier takes its scales and shifts


class Weighting(NamedTuple):
    exponent: int
    nobs: int
    log_weights: float


class Scaling(NamedTuple):
    """Of [1, columns], each of which is summed as value·scale - shift."""

    exponents: np.ndarray
    scales: np.ndarray  # 2**-exponents
    shifts: np.ndarray


def scaling_of(
    rows: Rows, columns: Columns, start: int, from_every_row: bool, scratch: np.ndarray
) -> tuple[Weighting, Scaling]:
    """For the rows from `start` on that `columns` holds. Refuses bad weights and values."""
    table, count, width = columns.table, columns.count, len(columns.table) - 1
    weight_exponent, nobs, log_weights = (0 if count else LEAST_EXPONENT), count, 0.0
    if rows.weights is not None or rows.frequencies is not None:
        bad, weight_exponent, nobs, log_weights = tally(table, count, scratch)
        if bad >= 0:
            refuse_weight(rows, start + bad)
    scaling = Scaling(np.zeros(width, np.int64), np.empty(width), np.zeros(width))
    arguments = 2.0**-weight_exponent, *scaling, scratch
    if from_every_row or count <= _SAMPLE or not _survey_sample(table, count, arguments):
        bad, _ = survey(table, count, *arguments)
        if bad >= 0:
            refuse_non_finite(rows, start + bad)
    return Weighting(weight_exponent, int(nobs), log_weights), scaling


def _survey_sample(table: np.ndarray, count: int, arguments: tuple) -> bool:
    """Take the scaling from a few evenly spaced rows. False if they do not show every scale."""
    sample = np.empty(table.shape, np.int64)
    # The second try is for dummies, which a few rows may show only as zeros.
    for size in _SAMPLE, 32 * _SAMPLE:
        thin(table, count // size, sample)
        bad, blank = survey(sample, size, *arguments) if size < count else (0, True)
        if bad < 0 and not blank:
            return True
    return False


def sparse_extents(rows: Rows, weight_exponent: int) -> tuple[np.ndarray, np.ndarray]:
    """For each predictor, the exponent and the number of its sparse entries in observed rows."""
    found = np.zeros((len(rows.names), 2))
    if rows.sparse is not None:
        weights = rows.row_weights(weight_exponent) if rows.weighting else np.zeros(0)
        find_extents(*rows.sparse, weights, found)
    exponents = np.where(found[:, 0] > 0, np.frexp(found[:, 0])[1], LEAST_EXPONENT)
    return exponents.clip(LEAST_EXPONENT, 1022).astype(np.int64), found[:, 1]


def column_roundings(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """The machine epsilon of each of [1, columns]. It is shared, so it must not be changed."""
    return _roundings(tuple([(array.dtype, array.shape[1:]) for array in arrays]))


@functools.lru_cache(maxsize=8)
def _roundings(groups: tuple[tuple[np.dtype, tuple[int, ...]], ...]) -> np.ndarray:
    values = [0.0]
    for dtype, _ in groups:
        rounding = max(float(np.finfo(dtype).eps), 2.0**-52) if dtype.kind == "f" else 0.0
        values.append(rounding)
    return np.repeat(values, [1, *(shape[0] if shape else 1 for _, shape in groups)])
