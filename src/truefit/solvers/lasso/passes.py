"""What a lasso on working sets asks of a block of rows. Each result merges with other blocks'."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from truefit.base import threads
from truefit.base.rows import Rows, Sparse
from truefit.kernels import correlations
from truefit.kernels.columns import SCRATCH, Columns, aligned
from truefit.kernels.float_cholesky import RUN
from truefit.kernels.lanes import PANEL
from truefit.kernels.sparse_rows import SUMS, add_column_sums
from truefit.model.combination import Combinations
from truefit.moments.measuring import measure_dense, measure_sparse
from truefit.moments.scaling import Scaling, Weighting
from truefit.sources.arrays import NumberedNames

# Past both of these, chosen columns are views, each of which costs a few calls in Python.
_COPIED_VALUES, _COPIED_ROWS = 1 << 19, 3000


class Block(NamedTuple):
    rows: Rows  # with frequencies that count the training observations
    held_out: np.ndarray | None = None  # each row's weight among the held-out ones


class Chosen(NamedTuple):
    """A block, and its rows with only some of the predictors."""

    block: Block
    rows: Rows


class Scales(NamedTuple):
    weighting: Weighting
    scaling: Scaling  # of [1, predictors, response]

    def merge(self, other: "Scales") -> "Scales":
        heavy, light = sorted((self, other), key=lambda each: each.weighting[:2], reverse=True)
        return Scales(self.weighting.merge(other.weighting), heavy.scaling.merge(light.scaling))


def measure(from_every_row: bool, block: Block) -> Scales:
    rows = block.rows
    columns = Columns([rows.weights, rows.frequencies, *rows.dense, *rows.responses], 0, rows.count)
    scratch = aligned(SCRATCH + 2 * len(columns.table))
    weighting, dense = measure_dense(rows, columns, 0, from_every_row, scratch)
    if rows.sparse is None:
        return Scales(weighting, dense)
    scaling = Scaling.identity(len(rows.names) + 2)
    scaling[1:-1] = measure_sparse(rows, weighting.exponent)[0]
    scaling[np.concatenate([[0], 1 + rows.dense_positions, [-1]])] = dense
    return Scales(weighting, scaling)


class Totals(NamedTuple):
    """Weighted sums for each of [1, predictors, response], scaled and shifted."""

    sums: np.ndarray
    squares: np.ndarray
    with_response: np.ndarray
    probes: np.ndarray  # two rows: products with random vectors, in which only copies agree

    def merge(self, other: "Totals") -> "Totals":
        return Totals(*map(np.add, self, other))


def total(scales: Scales, block: Block) -> Totals:
    rows, scaling = block.rows, scales.scaling
    weights = rows.row_weights(scales.weighting.exponent)
    own = scaling[[0, -1]].with_zeros_unscaled()  # rows of no weight may have any value
    alone = Combinations(np.array([[[0.0, 1.0]], [[0.0, 0.0]]]), own)
    response = alone.of(Rows(rows.count, (), [], rows.responses, rows.response_names))[0]
    probes = np.random.default_rng(rows.count).random((2, rows.count)) - 0.5
    vectors = np.vstack([weights, weights * response, np.sqrt(weights) * probes])
    found, squares = np.zeros((4, scaling.width)), np.zeros(scaling.width)
    found[:, 1:-1] = _products(rows, scaling, weights, vectors, squares[1:-1])
    found[0, [0, -1]], squares[-1] = vectors[:2].sum(axis=1), (vectors[1] * response).sum()
    return Totals(found[0], squares, found[1], found[2:])


class Residuals(NamedTuple):
    """Under each of several lines, with the residuals on the lines' own scale."""

    correlations: np.ndarray  # a row for each line, with an entry for each predictor
    held_out: np.ndarray  # the weighted norm of the held-out rows' residuals

    def merge(self, other: "Residuals") -> "Residuals":
        return Residuals(
            self.correlations + other.correlations, np.hypot(self.held_out, other.held_out)
        )


def correlate(scales: Scales, lines: Combinations, chosen: Chosen) -> Residuals:
    """`lines` gives the residuals from the chosen columns."""
    (rows, held_out), residuals = chosen.block, lines.of(chosen.rows)
    weights, norms = rows.row_weights(scales.weighting.exponent), np.zeros(len(residuals))
    if held_out is not None:
        inside = np.flatnonzero(held_out)
        norms = np.hypot.reduce(residuals[:, inside] * np.sqrt(held_out[inside]), 1, initial=0.0)
    return Residuals(_products(rows, scales.scaling, weights, residuals * weights), norms)


def _products(
    rows: Rows,
    scaling: Scaling,
    weights: np.ndarray,
    vectors: np.ndarray,
    squares: np.ndarray | None = None,
) -> np.ndarray:
    """Each scaled predictor's product with each row of `vectors`. It may fill in `squares` too."""
    scales, shifts = scaling.scales[1:-1], scaling.shifts[1:-1]
    if rows.sparse is None:
        return _dense_products(rows, scales, shifts, weights, vectors, squares)
    out, entries, at = np.zeros((len(vectors), len(scales))), rows.sparse, rows.dense_positions

    def task(first: int, last: int) -> None:
        for k in range(first, last):
            correlations.sparse_products(*entries, vectors[k], out[k])
            out[k] *= scales

    is_large = len(entries.values) > 1 << 18
    threads.run(task, list(pairwise(range(len(out) + 1))) if is_large else [(0, len(out))])
    own = None if squares is None else np.zeros(len(at))
    out[:, at] = _dense_products(rows, scales[at], shifts[at], weights, vectors, own)
    if squares is not None:
        add_column_sums(*entries, weights, scales, sums := np.zeros(len(scales), SUMS))
        squares[:], squares[at] = sums["squares"], own
    return out


def _dense_products(
    rows: Rows,
    scales: np.ndarray,
    shifts: np.ndarray,
    weights: np.ndarray,
    vectors: np.ndarray,
    squares: np.ndarray | None,
) -> np.ndarray:
    count, width = len(vectors), len(scales)
    columns, padded = Columns(rows.dense, 0, rows.count), width + -width % RUN
    by_row = np.zeros((rows.count, count + PANEL + 1))
    by_row[:, :count] = vectors.T
    out, own = np.zeros((count, padded)), np.zeros(0 if squares is None else padded)

    def task(first: int, last: int) -> None:
        part, kinds = slice(first * RUN, last * RUN), np.empty(last - first, np.int64)
        given = columns.table[part], scales[part], shifts[part], weights, by_row
        scratch = aligned(correlations.SCRATCH)
        correlations.dense_products(*given, kinds, scratch, out, part.start, own)

    tasks = len(threads.spans(rows.count * width, 10 + count))
    edges = np.unique(np.linspace(0, padded // RUN, min(tasks, threads.thread_count()) + 1) // 1)
    threads.run(task, list(pairwise(edges.astype(int).tolist())))
    if squares is not None:
        squares[:] = own[:width]
    return out[:, :width]


def choose(columns: np.ndarray, block: Block) -> Chosen:
    """`columns` are rising positions among the predictors."""
    rows, names = block.rows, NumberedNames("x", len(columns))
    if rows.sparse is None:
        dense = _dense_columns(rows.dense, columns, rows.count)
        return Chosen(block, replace(rows, names=names, dense=dense))
    _, positions, own = np.intersect1d(columns, rows.dense_positions, return_indices=True)
    dense = _dense_columns(rows.dense, own, rows.count)
    if len(positions) == len(columns):
        return Chosen(block, replace(rows, names=names, dense=dense, sparse=None, positions=None))
    sparse = _sparse_columns(rows.sparse, columns, len(rows.names))
    chosen = replace(rows, names=names, dense=dense, sparse=sparse, positions=positions)
    return Chosen(block, chosen)


def _dense_columns(
    arrays: Sequence[np.ndarray], wanted: np.ndarray, count: int
) -> list[np.ndarray]:
    widths = [array.shape[1] if array.ndim == 2 else 1 for array in arrays]
    firsts = np.cumsum([0, *widths])
    edges, found = np.searchsorted(wanted, firsts), []
    for k in np.flatnonzero(np.diff(edges)).tolist():
        array, own = arrays[k], wanted[edges[k] : edges[k + 1]] - firsts[k]
        if len(own) == widths[k]:
            found.append(array)
        elif count > _COPIED_ROWS and count * len(wanted) > _COPIED_VALUES:
            found += [array[:, j] for j in own.tolist()]
        else:
            found.append(array.take(own, axis=1) if array.flags.c_contiguous else array[:, own])
    return found


def _sparse_columns(sparse: Sparse, wanted: np.ndarray, width: int) -> Sparse:
    is_wanted, ranks = np.zeros(width, np.uint8), np.empty(width, np.int32)
    is_wanted[wanted], ranks[wanted] = 1, np.arange(len(wanted))
    starts = np.empty(len(sparse.starts), np.int64)
    places = np.empty(sparse.starts[-1] - sparse.starts[0] + 1, np.int64)
    correlations.select_entries(sparse.starts, sparse.columns, is_wanted, starts, places)
    places = places[: starts[-1]]
    return Sparse(starts, ranks.take(sparse.columns.take(places)), sparse.values.take(places))
