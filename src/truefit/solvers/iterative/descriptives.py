"""The first pass: each column's scale, each dense column's shift, and the weights' totals."""

import functools
from dataclasses import dataclass

import numpy as np

from truefit.base import threads
from truefit.base.rows import Rows
from truefit.kernels.columns import SCRATCH, TILE, Columns
from truefit.moments.measuring import column_roundings, measure_dense, measure_sparse
from truefit.moments.scaling import Scaling, Weighting


@dataclass(slots=True)
class Descriptives:
    """`scaling`, `roundings` and `counts` are for [1, predictors, response]."""

    weighting: Weighting
    scaling: Scaling
    roundings: np.ndarray
    counts: np.ndarray  # of a sparse column's entries, or infinity if it is dense in any block
    rows: int = 0  # that have any weight, however often each occurred
    longest_row: int = 0  # in sparse entries

    def merge(self, other: "Descriptives") -> "Descriptives":
        weighting = self.weighting.merge(other.weighting)
        own, others = (2.0 ** (x.weighting.exponent - weighting.exponent) for x in (self, other))
        is_heavier = own * self.weighting.nobs >= others * other.weighting.nobs
        heavy, light = (self, other) if is_heavier else (other, self)
        return Descriptives(
            weighting,
            heavy.scaling.merge(light.scaling),
            np.maximum(self.roundings, other.roundings),
            self.counts + other.counts,
            self.rows + other.rows,
            max(self.longest_row, other.longest_row),
        )


def dense_spans(rows: Rows) -> list[threads.Span]:
    width = rows.dense_count + 2
    return threads.spans(rows.count, 8 * width, most=max((1 << 20) // width, TILE))


def dense_indices(rows: Rows) -> np.ndarray:
    """Where the ones, the dense predictors and the response stand among all the columns."""
    return np.concatenate([[0], rows.dense_positions + 1, [1 + len(rows.names)]])


def describe(rows: Rows) -> Descriptives:
    arrays, dense = [*rows.dense, *rows.responses], dense_indices(rows)
    dense_roundings = column_roundings(arrays)

    def of_span(start: int, stop: int) -> Descriptives:
        columns = Columns([rows.weights, rows.frequencies, *arrays], start, stop)
        measured = measure_dense(rows, columns, start, True, np.zeros(SCRATCH + 2 * len(dense)))
        return Descriptives(*measured, dense_roundings, np.full(len(dense), np.inf))

    part = functools.reduce(Descriptives.merge, threads.in_order(of_span, dense_spans(rows)))
    sparse, counts = measure_sparse(rows, part.weighting.exponent)
    scaling, counts = Scaling.identity(sparse.width + 2), np.pad(counts, 1)
    roundings = np.full(
        len(counts), column_roundings([rows.sparse.values])[1] if rows.sparse else 0.0
    )
    scaling[1:-1] = sparse
    scaling[dense], roundings[dense], counts[dense] = part.scaling, part.roundings, part.counts
    weights = rows.row_weights(part.weighting.exponent)
    return Descriptives(
        part.weighting,
        scaling,
        roundings,
        counts,
        int(np.count_nonzero(weights)),
        int(np.diff(rows.sparse.starts).max(initial=0)) if rows.sparse else 0,
    )
