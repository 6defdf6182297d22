"""The first pass: each column's scale, each dense column's shift, and the weights' totals."""

import functools
from dataclasses import dataclass

import numpy as np

from truefit.base import threads
from truefit.base.rows import Rows
from truefit.kernels.columns import TILE, Columns
from truefit.kernels.survey import SCRATCH
from truefit.moments.scaling import column_roundings, scaling_of, sparse_extents


@dataclass(slots=True)
class Extent:
    """Arrays have an entry for each of [1, predictors, response], in a summary's sense."""

    exponents: np.ndarray
    shifts: np.ndarray
    roundings: np.ndarray
    counts: np.ndarray  # of a sparse column's entries, or infinity if it is dense in any block
    weight_exponent: int
    nobs: int
    log_weights: float
    rows: int = 0  # that have any weight, however often each occurred
    longest_row: int = 0  # in sparse entries
    least_weight: float = np.inf  # of those rows, over 2**weight_exponent

    def merge(self, other: "Extent") -> "Extent":
        exponents = np.maximum(self.exponents, other.exponents)
        heavy = max(
            self, other, key=lambda side: np.log2(side.nobs + 1e-300) + side.weight_exponent
        )
        weight_exponent = max(self.weight_exponent, other.weight_exponent)
        return Extent(
            exponents,
            np.ldexp(heavy.shifts, heavy.exponents - exponents),
            np.maximum(self.roundings, other.roundings),
            self.counts + other.counts,
            weight_exponent,
            self.nobs + other.nobs,
            self.log_weights + other.log_weights,
            self.rows + other.rows,
            max(self.longest_row, other.longest_row),
            min(
                np.ldexp(x.least_weight, x.weight_exponent - weight_exponent) for x in (self, other)
            ),
        )


def dense_spans(rows: Rows) -> list[threads.Span]:
    width = rows.dense_count + 2
    return threads.spans(rows.count, 8 * width, most=max((1 << 20) // width, TILE))


def dense_columns(rows: Rows) -> np.ndarray:
    """Where the ones, the dense predictors and the response stand among all the columns."""
    positions = np.arange(rows.dense_count) if rows.positions is None else rows.positions
    return np.concatenate([[0], positions + 1, [1 + len(rows.names)]])


def measure_extent(rows: Rows) -> Extent:
    arrays, dense = [*rows.dense, *rows.responses], dense_columns(rows)
    roundings = column_roundings(arrays)

    def of_span(start: int, stop: int) -> Extent:
        columns = Columns([rows.weights, rows.frequencies, *arrays], start, stop)
        scratch = np.zeros(SCRATCH + 2 * len(dense))
        weighting, (exponents, _, shifts) = scaling_of(rows, columns, start, True, scratch)
        return Extent(exponents, shifts, roundings, np.full(len(dense), np.inf), *weighting)

    part = functools.reduce(Extent.merge, threads.in_order(of_span, dense_spans(rows)))
    exponents, counts = (np.pad(each, 1) for each in sparse_extents(rows, part.weight_exponent))
    shifts, roundings = np.zeros((2, len(counts)))
    if rows.sparse is not None:
        roundings[:] = column_roundings([rows.sparse.values])[1]
    exponents[dense], shifts[dense], roundings[dense], counts[dense] = (
        part.exponents,
        part.shifts,
        part.roundings,
        part.counts,
    )
    weighting = part.weight_exponent, part.nobs, part.log_weights
    weights = rows.row_weights(part.weight_exponent)
    observed, least = np.count_nonzero(weights), weights.min(initial=np.inf, where=weights > 0)
    longest = np.diff(rows.sparse.starts).max(initial=0) if rows.sparse else 0
    return Extent(
        exponents, shifts, roundings, counts, *weighting, int(observed), int(longest), least
    )
