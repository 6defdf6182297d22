"""From a block of rows to its summary, on as many threads as are worth using."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from truefit import threads
from truefit.kernels import triangle
from truefit.kernels.columns import TILE, Columns, aligned, is_native, thin
from truefit.kernels.exact_sums import TILES, exact_sums
from truefit.kernels.fast_sums import fast_sums, tile_size
from truefit.kernels.leftovers import SLOT
from truefit.kernels.sparse_rows import find_extents
from truefit.kernels.sparse_sums import sparse_sums, workspace
from truefit.kernels.survey import LEAST_EXPONENT, SCRATCH, survey, tally
from truefit.moments.factor import is_accurate_in_every_direction
from truefit.moments.state import Moments, check_width
from truefit.rows import Rows, Sparse
from truefit.sources.checks import refuse_non_finite, refuse_weight

# The error of a tile's cross-product, relative to its columns' norms. These cover repeated values,
# whose roundings pile up within a tile; on most data the errors are some thirty times smaller.
FAST_EPSILON, EXACT_EPSILON = 5e-15, 3e-31

EXACT_COST = 6  # of a product, in fast multiply-adds
_FREE_EXACT_WORK = 60_000  # rows·columns² for which the exact tier costs less than the call does
_SAMPLE = 32  # rows from which the fast tier takes its scales and shifts
_CONVERTED_VALUES = 1 << 20  # in a task, of a dtype that kernels cannot read in place
_MERGE_COST = 8000  # a task should do this much work for each entry of the summary that it merges
_SHARED_FRAME_COLUMNS = 32  # below this, merging costs nothing anyway

Frame = tuple[np.ndarray, np.ndarray, np.ndarray]  # each column's exponent, scale and shift


class Relations(NamedTuple):
    """Columns to be summed as their leftovers: `matrix` times [1, columns·2**-exponents]."""

    targets: np.ndarray
    matrix: np.ndarray
    exponents: np.ndarray
    is_used: np.ndarray  # which columns are read

    def losses(self, squares: np.ndarray) -> np.ndarray:
        """The norm of each leftover's error, given the unshifted columns' sums of squares."""
        terms, sizes = np.count_nonzero(self.matrix, axis=1), np.abs(self.matrix).sum(axis=1)
        return 2.0**-104 * terms * sizes * np.sqrt(squares[0] + squares[self.is_used].sum())

    def arguments(self, table: np.ndarray) -> tuple[np.ndarray, ...]:
        """For one task's kernel."""
        which, columns = np.nonzero(self.matrix)
        scales = np.ldexp(1.0, -self.exponents) * self.is_used
        starts = np.searchsorted(which, np.arange(len(self.targets) + 1))
        work = aligned((len(scales) + 1 + len(self.targets)) * SLOT)
        terms = starts, columns.copy(), self.matrix[which, columns]
        return table.copy(), scales, self.targets, np.abs(self.matrix).sum(axis=1), *terms, work


def row_work(width: int) -> float:
    """What a row costs the fast tier, in multiply-adds."""
    return width * (width / 2 + 8)


def summarise(rows: Rows) -> Moments:
    """The summary of rows that will not be read again, fit to be merged with any others."""
    if rows.sparse is None:
        moments, whole = sum_rows(rows, exact=False), []
    elif _are_indicators(rows, rows.sparse):
        moments = sum_rows(rows, exact=False)
        whole = (1 + np.flatnonzero(_slots(rows, 1 + rows.dense_count) > rows.dense_count)).tolist()
    else:
        return sum_rows(rows, exact=True)
    if moments.is_exact or is_accurate_in_every_direction(moments, whole):
        return moments
    return sum_rows(rows, exact=True)


def _are_indicators(rows: Rows, sparse: Sparse) -> bool:
    """A column for every level is collinear with the intercept, which float64 bears only if the
    sums are counts, and so exact. Checking the rest must also cost less than it saves."""
    is_worthwhile = rows.dense_count > 1 and len(rows.names) ** 3 < 10 * rows.count
    values = sparse.values[sparse.starts[0] : sparse.starts[-1]]
    return is_worthwhile and not rows.weighting and bool((values == 1).all())


def sum_rows(rows: Rows, *, exact: bool, relations: Relations | None = None) -> Moments:
    """The summary by one tier. Unless `exact`, the caller must check that it is good enough."""
    check_width(len(rows.names))
    arrays = [*rows.dense, *rows.responses]
    roundings = column_roundings(arrays)
    width, full_width = len(roundings), 1 + len(rows.names) + len(rows.response_names)
    exact = exact or (rows.count * full_width**2 <= _FREE_EXACT_WORK and not relations)
    work = row_work(width) * (EXACT_COST if exact else 1)
    if rows.sparse is not None:
        entries = (rows.sparse.starts[-1] - rows.sparse.starts[0]) / max(rows.count, 1)
        work += (30 if exact else 10) * entries * (entries + width + 4)
    most = most_converted(arrays, width)
    spans = threads.spans(rows.count, work, _MERGE_COST * full_width**2 / work, most)
    frame = (
        _shared_frame(rows)
        if len(spans) > 1 and width > _SHARED_FRAME_COLUMNS and not exact
        else None
    )
    arguments = rows, [rows.weights, rows.frequencies, *arrays], roundings, exact, relations, frame
    if len(spans) == 1:
        moments = _sum_span(*arguments, 0, rows.count)
    else:
        task = functools.partial(_sum_span, *arguments)
        # Each running task holds a summary, and together they should not outweigh the data.
        at_once = max(2, rows.count // (4 * full_width)) if full_width > 500 else None
        merge = functools.partial(Moments.merge, independent=not exact)
        moments = functools.reduce(merge, threads.in_order(task, spans, at_once))
        if not exact:
            moments.noise = np.maximum(
                moments.noise, FAST_EPSILON * _least_share(rows) * moments.squares
            )
    if rows.sparse is None:
        return moments
    order = np.concatenate([[0], _slots(rows, width), np.arange(1 + rows.dense_count, width)])
    return moments.rearranged(order, len(rows.names)).centred()


def most_converted(arrays: Sequence[np.ndarray], width: int) -> int | None:
    """The most rows for a task, if kernels cannot read some of the arrays in place."""
    return None if all(map(is_native, arrays)) else _CONVERTED_VALUES // width


def _shared_frame(rows: Rows) -> Frame | None:
    """One for every task, which makes merging a plain sum. None if a sample cannot give it."""
    if rows.weighting or rows.sparse is not None:
        return None
    sample = rows.part(0, rows.count, max(rows.count // (4 * _SAMPLE), 1))
    columns = Columns([None, None, *sample.dense, *sample.responses], 0, sample.count)
    frame = _blank_frame(width := len(columns.table) - 1)
    bad, blank = survey(columns.table, columns.count, 1.0, *frame, aligned(SCRATCH + 2 * width))
    return frame if bad < 0 and not blank else None


def _blank_frame(width: int) -> Frame:
    return np.zeros(width, np.int64), np.empty(width), np.zeros(width)


def _least_share(rows: Rows) -> float:
    """Of the fast tier's error, what remains however many tiles average it. Products of sparse
    entries are not dithered."""
    return 0.01 if rows.sparse is None else 0.1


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


def _sum_span(
    rows: Rows,
    arrays: list[np.ndarray | None],
    roundings: np.ndarray,
    exact: bool,
    relations: Relations | None,
    frame: Frame | None,
    start: int,
    stop: int,
) -> Moments:
    columns = Columns(arrays, start, stop)
    table, count, width = columns.table, columns.count, len(roundings)
    scratch = aligned(SCRATCH + tile_size(width) * (TILES if exact else 1))
    weighting, exponents, scales, shifts = (
        ((0, count, 0.0), frame[0].copy(), frame[1].copy(), frame[2].copy())
        if frame
        else frame_of(rows, columns, start, exact, scratch)
    )
    weight_scale = 2.0 ** -weighting[0]
    full_width = 1 + len(rows.names) + len(rows.response_names)
    gram, noise = triangle.blank(full_width), np.zeros(full_width)
    if exact:
        exact_sums(table, count, weight_scale, scales, shifts, scratch, gram)
    else:
        swaps = relations and relations.arguments(table)
        if relations:
            targets = relations.targets
            exponents[targets], scales[targets], shifts[targets] = (
                relations.exponents[targets],
                1,
                0,
            )
        fast_sums(table, count, start, weight_scale, scales, shifts, scratch, gram, noise, swaps)
        if rows.weights is None and rows.frequencies is None:
            gram[0, 0], gram[1, 0] = count, 0.0  # which the dither left a rounding away
    if rows.sparse is not None:
        entries = rows.sparse._replace(starts=rows.sparse.starts[start : stop + 1])
        slots, (sparse_exponents, _) = (
            _slots(rows, width),
            sparse_extents(rows.part(start, stop), weighting[0]),
        )
        sparse_part = (
            *entries,
            slots,
            np.ldexp(1.0, -sparse_exponents),
            *workspace(width, len(slots)),
        )
        sparse_sums(table, count, weight_scale, scales, shifts, exact, gram, *sparse_part)
        exponents = np.concatenate([exponents, sparse_exponents[slots >= width]])
        shifts = np.concatenate([shifts, np.zeros(full_width - width)])
        roundings = np.concatenate(
            [roundings, np.full(full_width - width, column_roundings([rows.sparse.values])[1])]
        )

    # The exact tier's roundings grow with the rows in a tile.
    epsilon, share = (
        (EXACT_EPSILON, min(0.15 + count / TILE, 1.0))
        if exact
        else (FAST_EPSILON, _least_share(rows))
    )
    if not triangle.settle(gram, epsilon, share, noise) < 1e60 and not exact:
        # The sample missed a huge value, or a NaN, which the full survey will find.
        if relations:
            raise OverflowError
        return _sum_span(rows, arrays, roundings, True, None, None, start, stop)
    return Moments(
        len(rows.names),
        gram,
        exponents,
        shifts,
        *weighting,
        noise,
        exact,
        roundings,
    )


def frame_of(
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


def sparse_extents(rows: Rows, weight_exponent: int) -> tuple[np.ndarray, np.ndarray]:
    """For each predictor, the exponent and the number of its sparse entries in observed rows."""
    found = np.zeros((len(rows.names), 2))
    if rows.sparse is not None:
        weights = rows.row_weights(weight_exponent) if rows.weighting else np.zeros(0)
        find_extents(*rows.sparse, weights, found)
    exponents = np.where(found[:, 0] > 0, np.frexp(found[:, 0])[1], LEAST_EXPONENT)
    return exponents.clip(LEAST_EXPONENT, 1022).astype(np.int64), found[:, 1]


def _slots(rows: Rows, width: int) -> np.ndarray:
    """Each predictor's column while summing, when the sparse ones follow the responses."""
    slots = np.zeros(len(rows.names), np.int64)
    if rows.positions is not None:
        slots[rows.positions] = 1 + np.arange(len(rows.positions))
    slots[slots == 0] = width + np.arange(np.count_nonzero(slots == 0))
    return slots
