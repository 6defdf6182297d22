"""Adding the sparse columns to the moments of a block's dense ones."""

import itertools
from dataclasses import replace

import numpy as np

from truefit.base import threads
from truefit.base.rows import Rows, Sparse
from truefit.kernels import triangle
from truefit.kernels.sparse_sums import (
    LINK,
    allocate_mixed,
    pairs_by_column,
    place_dense,
    sparse_sums,
    workspace,
)
from truefit.moments.measuring import column_roundings, measure_sparse
from truefit.moments.scaling import Scaling
from truefit.moments.state import Moments

_MANY_COLUMNS = 400  # whose products no longer stay in the second-level cache
_LEAST_ENTRIES = 1 << 17  # that are sorted by column at a time
_ENTRY_WORK, _MIXED_WORK = 14, 2  # for each entry, in products of two
_NONE = np.zeros(0)


def entries_per_row(rows: Rows) -> float:
    assert rows.sparse is not None
    return (rows.sparse.starts[-1] - rows.sparse.starts[0]) / max(rows.count, 1)


def _is_summed_by_column(rows: Rows) -> bool:
    return len(rows.names) > _MANY_COLUMNS and entries_per_row(rows) > 3


def is_shared_by_bands(rows: Rows) -> bool:
    """Whether each thread should read all the rows, for its own band of the columns. Sharing out
    the rows would need moments for each thread, and then merging."""
    width = len(rows.names)
    return _is_summed_by_column(rows) and rows.count * (rows.dense_count + 10) < 4 * width**2


def with_entries(dense: Moments, rows: Rows, scaled: tuple) -> Moments:
    """`scaled` has the leading arguments of the kernel that summed the dense columns."""
    assert rows.sparse is not None
    predictors, sparse = len(rows.names), rows.sparse
    width = 1 + predictors + len(rows.response_names)
    places = np.concatenate([[0], 1 + rows.dense_positions, np.arange(1 + predictors, width)])
    own = measure_sparse(rows, dense.weight_exponent)[0]
    gram, mixed = triangle.allocate(width), allocate_mixed(dense.width, predictors)
    arguments = *scaled, dense.is_exact, gram, mixed, *sparse, own.scales
    by_column = _is_summed_by_column(rows) and not dense.is_exact
    weights = rows.row_weights(dense.weight_exponent) if by_column and rows.weighting else _NONE

    def task(first: int, last: int) -> None:
        if last == predictors:
            sparse_sums(*arguments, not by_column, *workspace(dense.width, predictors))
        if by_column:
            _add_pairs(sparse, own.scales, weights, (first, last), gram)

    threads.run(task, _bands(rows) if by_column else [(0, predictors)])
    place_dense(dense.gram, mixed, places, gram)
    scaling, noise = Scaling.identity(width), np.zeros(width)
    roundings = np.full(width, column_roundings([sparse.values])[1])
    scaling[1 : 1 + predictors] = own
    scaling[places], noise[places], roundings[places] = dense.scaling, dense.noise, dense.roundings
    return replace(dense, gram=gram, scaling=scaling, noise=noise, roundings=roundings)


def _add_pairs(
    sparse: Sparse, scales: np.ndarray, weights: np.ndarray, band: threads.Span, gram: np.ndarray
) -> None:
    starts, most = sparse.starts, max(_LEAST_ENTRIES, len(scales) ** 2 // 4)
    cuts = np.searchsorted(starts, np.arange(starts[0], starts[-1], most))
    links = np.empty(min(most + len(scales), starts[-1] - starts[0]) + 1, LINK)
    for start, stop in itertools.pairwise([*cuts, len(starts) - 1]):
        entries = starts[start : stop + 1], sparse.columns, sparse.values
        ends = np.zeros(len(scales) + 1, np.int64)
        pairs_by_column(*entries, scales, weights[start:stop], band, ends, links, gram)


def _bands(rows: Rows) -> list[threads.Span]:
    """Runs of predictors with like work. The last also takes the products with dense columns."""
    count = threads.thread_count() if is_shared_by_bands(rows) else 1
    shares = np.linspace(0, 1, len(rows.names) + 1)
    work = shares * (_ENTRY_WORK + shares * entries_per_row(rows) / 2)
    cuts = np.searchsorted(work, np.arange(count) * (work[-1] + _MIXED_WORK) / count)
    return list(
        itertools.pairwise(sorted({*cuts.clip(0, len(rows.names)).tolist(), len(rows.names)}))
    )
