"""From a block of rows to its summary, on as many threads as are worth using."""

import functools

import numpy as np

from truefit import threads
from truefit.kernels import triangle
from truefit.kernels.columns import Columns, aligned, is_native, thin
from truefit.kernels.exact_sums import TILES, exact_sums, sparse_sums
from truefit.kernels.fast_sums import fast_sums, tile_size
from truefit.kernels.survey import LEAST_EXPONENT, SCRATCH, survey, tally
from truefit.moments.factor import is_accurate_in_every_direction
from truefit.moments.state import Moments, check_width
from truefit.rows import Rows, Sparse
from truefit.sources.checks import refuse_non_finite, refuse_weight

# The error of a tile's cross-product, relative to its columns' norms. These cover repeated values,
# whose roundings pile up within a tile; on most data the errors are some thirty times smaller.
FAST_EPSILON, EXACT_EPSILON = 5e-15, 3e-31
_LEAST_SHARE = 0.01  # of the fast tier's error, which remains however many tiles average it

_EXACT_COST = 6  # of a product, in fast multiply-adds
_FREE_EXACT_WORK = 60_000  # rows·columns² for which the exact tier costs less than the call does
_SAMPLE = 32  # rows from which the fast tier takes its scales and shifts
_CONVERTED_VALUES = 1 << 20  # in a task, of a dtype that kernels cannot read in place
_TASK_ROWS = 16_384  # fewer would leave merging a visible share of the time


def summarise(rows: Rows) -> Moments:
    """The summary of rows that will not be read again, fit to be merged with any others."""
    moments = sum_rows(rows, exact=False)
    if not moments.is_exact and not is_accurate_in_every_direction(moments):
        return sum_rows(rows, exact=True)
    return moments


def sum_rows(rows: Rows, *, exact: bool) -> Moments:
    """The summary by one tier. Unless `exact`, the caller must check that it is good enough."""
    check_width(len(rows.names))
    arrays = [*rows.dense, *rows.responses]
    roundings = _roundings(tuple([(array.dtype, array.shape[1:]) for array in arrays]))
    width = len(roundings)
    exact = exact or rows.sparse is not None or rows.count * width * width <= _FREE_EXACT_WORK
    row_work = width * (width / 2 + 8) * (_EXACT_COST if exact else 1)
    most = None if all(map(is_native, arrays)) else _CONVERTED_VALUES // width
    spans = threads.spans(rows.count, row_work, _TASK_ROWS, most)
    task = functools.partial(
        _sum_span, rows, [rows.weights, rows.frequencies, *arrays], roundings, exact
    )
    if len(spans) == 1:
        moments = task(*spans[0])
    else:
        # Each running task holds a summary, and together they should not outweigh the data.
        full_width = 1 + len(rows.names) + len(rows.response_names)
        at_once = max(2, rows.count // (4 * full_width)) if full_width > 500 else None
        merge = functools.partial(Moments.merge, independent=not exact)
        moments = functools.reduce(merge, threads.in_order(task, spans, at_once))
        if not exact:
            moments.noise = np.maximum(moments.noise, FAST_EPSILON * _LEAST_SHARE * moments.squares)
    return moments if rows.sparse is None else moments.centred()


@functools.lru_cache(maxsize=64)
def _roundings(groups: tuple[tuple[np.dtype, tuple[int, ...]], ...]) -> np.ndarray:
    values = [0.0]
    for dtype, shape in groups:
        rounding = max(float(np.finfo(dtype).eps), 2.0**-52) if dtype.kind == "f" else 0.0
        values += [rounding] * (shape[0] if shape else 1)
    return np.array(values)


def _sum_span(
    rows: Rows,
    arrays: list[np.ndarray | None],
    roundings: np.ndarray,
    exact: bool,
    start: int,
    stop: int,
) -> Moments:
    columns = Columns(arrays, start, stop)
    table, count, width = columns.table, columns.count, len(roundings)
    scratch = aligned(SCRATCH + tile_size(width) * (TILES if exact else 1))
    weight_exponent, nobs, log_weights = (0 if count else LEAST_EXPONENT), count, 0.0
    if rows.weights is not None or rows.frequencies is not None:
        bad, weight_exponent, nobs, log_weights = tally(table, count, scratch)
        if bad >= 0:
            refuse_weight(rows, start + bad)
    weight_scale = 2.0**-weight_exponent

    exponents, shifts, scales = np.zeros(width, np.int64), np.zeros(width), np.empty(width)
    frame = weight_scale, exponents, scales, shifts, scratch
    if exact or count <= _SAMPLE or not _survey_sample(table, count, frame):
        bad, _ = survey(table, count, *frame)
        if bad >= 0:
            refuse_non_finite(rows, start + bad)

    full_width = 1 + len(rows.names) + len(rows.response_names)
    gram, noise = triangle.blank(full_width), np.zeros(full_width)
    if exact:
        exact_sums(table, count, weight_scale, scales, shifts, scratch, gram)
    else:
        fast_sums(table, count, start, weight_scale, scales, shifts, scratch, gram, noise)
    if rows.sparse is not None:
        starts, slots, values, sparse_exponents, order = _sparse_part(
            rows, rows.sparse, width, start, stop
        )
        scratch[:] = 0.0
        sparse_sums(
            table, count, weight_scale, scales, shifts, starts, slots, values, scratch, gram
        )
        exponents = np.concatenate([exponents, sparse_exponents])
        shifts = np.concatenate([shifts, np.zeros(full_width - width)])
        roundings = np.concatenate([roundings, np.full(full_width - width, 2.0**-52)])

    epsilon, share = (EXACT_EPSILON, 1.0) if exact else (FAST_EPSILON, _LEAST_SHARE)
    if not triangle.settle(gram, epsilon, share, noise) < 1e60 and not exact:
        # The sample missed a huge value, or a NaN, which the full survey will find.
        return _sum_span(rows, arrays, roundings, True, start, stop)
    moments = Moments(
        len(rows.names),
        gram,
        exponents,
        shifts,
        weight_exponent,
        int(nobs),
        log_weights,
        noise,
        exact,
        roundings,
    )
    return moments if rows.sparse is None else moments.rearranged(order, len(rows.names))


def _survey_sample(table: np.ndarray, count: int, frame: tuple) -> bool:
    """Take the frame from a few evenly spaced rows. False if they do not show every scale."""
    sample = np.empty(table.shape, np.int64)
    thin(table, count // _SAMPLE, sample)
    bad, blank = survey(sample, _SAMPLE, *frame)
    return bad < 0 and not blank


def _sparse_part(
    rows: Rows, sparse: Sparse, width: int, start: int, stop: int
) -> tuple[np.ndarray, ...]:
    """A span's sparse entries, scaled and numbered after the dense columns; their exponents;
    and the order that puts all the columns back in their places."""
    is_sparse = np.ones(len(rows.names), bool)
    slots = np.empty(len(rows.names), np.int64)
    if rows.positions is not None:
        is_sparse[rows.positions] = False
        slots[rows.positions] = 1 + np.arange(len(rows.positions))
    slots[is_sparse] = width + np.arange(is_sparse.sum())
    starts = sparse.starts[start : stop + 1].astype(np.int64)
    entries = slice(starts[0], starts[-1])
    columns, values = sparse.columns[entries], sparse.values[entries]
    for factor in rows.weights, rows.frequencies:
        if factor is not None:
            values = values * np.repeat(factor[start:stop] > 0, np.diff(starts))
    sizes = np.zeros(len(slots))
    np.maximum.at(sizes, columns, np.abs(values))
    exponents = np.where(sizes > 0, np.frexp(sizes)[1], LEAST_EXPONENT).clip(LEAST_EXPONENT, 1022)
    values = values * np.ldexp(1.0, -exponents)[columns]
    order = np.concatenate([[0], slots, np.arange(1 + rows.dense_count, width)])
    return starts - starts[0], slots[columns], values, exponents[is_sparse], order
