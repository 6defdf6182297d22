"""Rows in memory, in the form in which the stochastic kernels read them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from truefit import threads
from truefit.descent.objective import Objective
from truefit.descent.stepper import blank_state
from truefit.kernels import descent_rows as kernels
from truefit.kernels.columns import ADDRESS, FLOAT32, FLOAT64, KIND, STRIDE, Columns
from truefit.kernels.descent_rows import FACTOR, RESPONSE, SCALE, SHIFT, WEIGHTS
from truefit.kernels.survey import FIRST_DATA
from truefit.rows import Rows, Sparse

_NO_SPARSE = Sparse(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0))


class Records(NamedTuple):
    """Rows of our own, with the dense values scaled and shifted as in the summary."""

    dense: np.ndarray  # any weights and frequencies, the dense predictors, and the response
    lengths: np.ndarray  # each row's number of sparse entries, or empty if none has any
    columns: np.ndarray  # of those entries, among [1, predictors]
    values: np.ndarray

    @classmethod
    def of(cls, rows: Rows, objective: Objective) -> "Records":
        extra = [array for array in (rows.weights, rows.frequencies) if array is not None]
        moments, places = objective.moments, np.append(_dense_places(rows), -1)
        scales = np.concatenate([np.ones(len(extra)), np.ldexp(1.0, -moments.exponents[places])])
        shifts = np.concatenate([np.zeros(len(extra)), moments.shifts[places]])
        columns = Columns([*extra, *rows.dense, *rows.responses], 0, rows.count)
        dense = np.empty((rows.count, len(scales)))
        kernels.copy_rows(columns.table, scales, shifts, dense)
        if rows.sparse is None:
            return cls(dense, *_NO_SPARSE)
        starts, places, values = rows.sparse
        entries = slice(starts[0], starts[-1])
        return cls(dense, np.diff(starts), places[entries] + 1, values[entries].copy())

    @classmethod
    def joined(cls, parts: Sequence["Records"]) -> "Records":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self)

    @property
    def starts(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(self.lengths)])

    def take(self, chosen: np.ndarray, starts: np.ndarray) -> "Records":
        dense = self.dense.take(chosen, axis=0)
        if not len(self.lengths):
            return self._replace(dense=dense)
        lengths = self.lengths[chosen]
        moves = np.repeat(starts[chosen] + lengths - np.cumsum(lengths), lengths)
        entries = np.arange(len(moves)) + moves
        return Records(dense, lengths, self.columns[entries], self.values[entries])

    def window(self, like: Rows, objective: Objective) -> "Window":
        """`like` is any of the blocks that these came from."""
        dense, extra = self.dense, len(like.weighting)
        rows = replace(
            like,
            count=len(dense),
            dense=[dense[:, extra:-1]],
            responses=[dense[:, -1]],
            weights=None if like.weights is None else dense[:, 0],
            frequencies=None if like.frequencies is None else dense[:, extra - 1],
            sparse=Sparse(self.starts, self.columns, self.values) if len(self.lengths) else None,
        )
        return Window(rows, objective, is_framed=True)


class Window:
    """Rows that can be visited in any order. Only records may have a sparse part."""

    def __init__(self, rows: Rows, objective: Objective, is_framed: bool = False) -> None:
        self.rows, self._size = rows, objective.size
        self._columns = Columns(
            [rows.weights, rows.frequencies, *rows.dense, *rows.responses], 0, rows.count
        )
        table, places, moments = self._columns.table, _dense_places(rows), objective.moments
        frame = np.zeros((3, blank_state(objective.size).shape[1] + 2))
        slots = np.append(np.arange(objective.size), RESPONSE)
        frame[SCALE, slots] = np.ldexp(1.0, -moments.exponents)
        frame[SHIFT, slots] = moments.shifts
        frame[FACTOR, : objective.size] = objective.factors
        if is_framed:
            framed = np.append(places, RESPONSE)
            frame[SCALE, framed], frame[SHIFT, framed] = 1.0, 0.0
        frame[SCALE, 0], frame[SHIFT, 0] = 0.0, -1.0  # which makes the column of ones
        frame[SCALE, WEIGHTS] = 2.0**-moments.weight_exponent
        kind = kernels.SCATTERED if rows.sparse else _kind_side_by_side(table[FIRST_DATA:-1])
        self.source = table, kind, places, frame, *(rows.sparse or _NO_SPARSE)

    def without_frequencies(self) -> tuple:
        """`source`, for visits that each stand for one of a row's repeats."""
        table = self.source[0].copy()
        table[1] = Columns([None], 0, 0).table
        return table, *self.source[1:]

    def curvatures(self, start: int, stop: int) -> np.ndarray:
        """Each row's weight, frequency and squared length multiplied, or -1 if it has no weight."""
        out = np.empty(stop - start)
        kernels.curvatures(self.source, blank_state(self._size), start, out)
        return out

    @property
    def spans(self) -> list[threads.Span]:
        return threads.spans(self.rows.count, 8 * (self._size + 8), most=1 << 18)


def _dense_places(rows: Rows) -> np.ndarray:
    """Where the dense predictors stand among [1, predictors]."""
    if rows.sparse is None or rows.positions is None:
        return np.arange(1, 1 + rows.dense_count)
    return np.asarray(rows.positions, np.int64) + 1


def _kind_side_by_side(table: np.ndarray) -> int:
    """The predictors' kind, if a row of them can be loaded as whole vectors."""
    if len(table):
        kind, first = int(table[0, KIND]), table[0, ADDRESS]
        width = {FLOAT64: 8, FLOAT32: 4}.get(kind, 0)
        is_alike = (table[:, [KIND, STRIDE]] == table[0, [KIND, STRIDE]]).all()
        if (
            width
            and is_alike
            and (table[:, ADDRESS] == first + width * np.arange(len(table))).all()
        ):
            return kind
    return kernels.SCATTERED
