"""What is known of each column before it is summed: its scale, shift and precision."""

import functools
from collections.abc import Sequence

import numpy as np

from truefit.kernels.columns import Columns, aligned, thin
from truefit.kernels.sparse_rows import find_extents
from truefit.kernels.survey import LEAST_EXPONENT, SCRATCH, survey, tally
from truefit.rows import Rows
from truefit.sources.checks import refuse_non_finite, refuse_weight

_SAMPLE = 32  # rows from which the fast tier takes its scales and shifts

Frame = tuple[np.ndarray, np.ndarray, np.ndarray]  # each column's exponent, scale and shift


def scaling_of(
    rows: Rows, columns: Columns, start: int, from_every_row: bool, scratch: np.ndarray
) -> tuple[tuple[int, int, float], np.ndarray, np.ndarray, np.ndarray]:
    """The weights' exponent, count and logarithms; the columns' exponents, scales and shifts."""
    table, count, width = columns.table, columns.count, len(columns.table) - 1
    weight_exponent, nobs, log_weights = (0 if count else LEAST_EXPONENT), count, 0.0
    if rows.weights is not None or rows.frequencies is not None:
        bad, weight_exponent, nobs, log_weights = tally(table, count, scratch)
        if bad >= 0:
            refuse_weight(rows, start + bad)
    exponents, scales, shifts = _blank_frame(width)
    frame = 2.0**-weight_exponent, exponents, scales, shifts, scratch
    if from_every_row or count <= _SAMPLE or not _survey_sample(table, count, frame):
        bad, _ = survey(table, count, *frame)
        if bad >= 0:
            refuse_non_finite(rows, start + bad)
    return (weight_exponent, int(nobs), log_weights), exponents, scales, shifts


def _survey_sample(table: np.ndarray, count: int, frame: tuple) -> bool:
    """Take the frame from a few evenly spaced rows. False if they do not show every scale."""
    sample = np.empty(table.shape, np.int64)
    # The second try is for dummies, which a few rows may show only as zeros.
    for size in _SAMPLE, 32 * _SAMPLE:
        thin(table, count // size, sample)
        bad, blank = survey(sample, size, *frame) if size < count else (0, True)
        if bad < 0 and not blank:
            return True
    return False


def shared_frame(arrays: Sequence[np.ndarray], count: int) -> Frame | None:
    """One for every task, which makes merging a plain sum. None if a sample cannot give it."""
    step = max(count // (4 * _SAMPLE), 1)
    columns = Columns([None, None, *(array[::step] for array in arrays)], 0, count // step)
    frame = _blank_frame(width := len(columns.table) - 1)
    bad, blank = survey(columns.table, columns.count, 1.0, *frame, aligned(SCRATCH + 2 * width))
    return frame if bad < 0 and not blank else None


def _blank_frame(width: int) -> Frame:
    return np.zeros(width, np.int64), np.empty(width), np.zeros(width)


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
