"""One block of rows, made ready to multiply operands many times."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from truefit.base import threads
from truefit.base.rows import Rows, Sparse
from truefit.kernels import combine, prediction, sparse_rows
from truefit.kernels.columns import SCRATCH, Columns
from truefit.kernels.descent_rows import Affine, gather_rows
from truefit.moments.scaling import Scaling
from truefit.solvers.iterative.descriptives import dense_indices, dense_spans


class Layout(NamedTuple):
    """How all blocks read their columns. Vectors have a *slot* for each column that is not empty,
    the fullest first, so that most entries fall in a small part of the cache."""

    scaling: Scaling  # of [1, predictors, response]
    weight_exponent: int
    slots: np.ndarray  # of the same
    columns: np.ndarray  # the reverse of `slots`


class Product(NamedTuple):
    """For residuals r: Zᵀ·w·r, Σ w·r and Σ w·r²."""

    vector: np.ndarray
    total: float
    squares: float

    def merge(self, other: "Product") -> "Product":
        return Product(
            self.vector + other.vector, self.total + other.total, self.squares + other.squares
        )


class ScaledBlock:
    """Z is the predictors, scaled and shifted. Nothing here is changed once it is built."""

    def __init__(self, layout: Layout, rows: Rows) -> None:
        self.rows, self.weights = rows, rows.row_weights(layout.weight_exponent)
        dense = dense_indices(rows)[:-1]
        self.dense_slots = layout.slots[dense[1:]]
        self._dense, by_slot = layout.scaling[dense], layout.scaling[layout.columns]
        self.scales = by_slot.scales
        # A column that is dense in another block has a shift, which here is applied afterwards.
        self._late_slots = np.setdiff1d(np.flatnonzero(by_slot.shifts), self.dense_slots)
        self._late_shifts = by_slot.shifts[self._late_slots]
        entries = rows.sparse or Sparse(
            np.zeros(rows.count + 1, np.int64), np.zeros(0, np.int32), np.zeros(0)
        )
        self.entries = entries._replace(columns=layout.slots[1:].take(entries.columns))
        self.response = self._scaled(rows.responses[0], layout.scaling[[0, -1]])
        self.targets = [self.response]

    def without(self, slots: np.ndarray, targets: np.ndarray) -> "ScaledBlock":
        """With zeros in these slots, which include every dense one, and with further targets."""
        block = self.replacing(slots, targets[:0])
        block.targets = [self.response, *targets]
        return block

    def replacing(self, slots: np.ndarray, columns: np.ndarray) -> "ScaledBlock":
        """With the rows of `columns` in the first of these slots, and zeros in the others."""
        block, count = copy.copy(self), len(columns)
        dense = [columns.T] if count else []
        block.rows = replace(self.rows, dense=dense, sparse=None, positions=None)
        block.dense_slots, block._dense = slots[:count], Scaling.identity(count + 1)
        block._late_slots, block._late_shifts = self._late_slots[:0], self._late_shifts[:0]
        block.scales = self.scales.copy()
        block.scales[slots] = 0.0
        return block

    @property
    def work(self) -> int:
        return len(self.entries.values) + self.rows.count * (len(self.dense_slots) + 2)

    def dense_reader(self) -> Callable[[np.ndarray], np.ndarray]:
        """A function that copies the dense columns of some rows, scaled and shifted."""
        columns, width = Columns(self.rows.dense, 0, self.rows.count), len(self.dense_slots)
        affine = Affine(self._dense.scales[1:], self._dense.shifts[1:], np.ones(width))

        def read(order: np.ndarray) -> np.ndarray:
            tile = np.empty((len(order), width))
            gather_rows(columns.table, np.arange(width), affine, order, tile)
            return tile

        return read

    def _scaled(self, column: np.ndarray, scaling: Scaling) -> np.ndarray:
        observed = np.where(self.weights > 0, np.ravel(column[:]), np.zeros((), column.dtype))
        columns, out = Columns([None, None, observed], 0, len(observed)), np.empty(len(observed))
        _combine(columns, scaling, np.ones(2), 0.0, out)
        return out

    def column_sums(self) -> np.ndarray:
        """A row of weighted sums and one of squares: of each slot, the ones, and each target."""
        width, total = len(self.scales), self.weights.sum()
        found = np.zeros(width + 1 + len(self.targets), sparse_rows.SUMS)
        sparse_rows.add_column_sums(*self.entries, self.weights, self.scales, found)
        sums, squares = out = np.array([found["values"], found["squares"]])
        late, shifts = self._late_slots, self._late_shifts
        squares[late] += shifts * (shifts * total - 2 * sums[late])
        sums[late] -= shifts * total

        def of_span(start: int, stop: int) -> np.ndarray:
            dense = np.zeros((2, 1 + len(self.dense_slots)))
            self._project(self._columns(start, stop), self.weights[start:stop], dense)
            return dense[:, 1:]

        out[:, self.dense_slots] = sum(threads.in_order(of_span, dense_spans(self.rows)))
        out[:, width] = total
        for slot, target in enumerate(self.targets, width + 1):
            weighted = self.weights * target
            out[:, slot] = weighted.sum(), (weighted * target).sum()
        return out

    def product(self, vector: np.ndarray, constant: float, target: int | None) -> Product:
        """For r = constant + Z·vector, less one of the targets if asked."""
        constant -= float((vector[self._late_slots] * self._late_shifts).sum())
        coefficients = np.concatenate([[0.0], vector[self.dense_slots]])
        starts, slots, values = self.entries
        step = max((1 << 18) // len(coefficients), 256)

        def of_span(first: int, last: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            operands = np.empty(len(vector) if len(values) else 0, sparse_rows.OPERANDS)
            sparse_rows.load_vector(vector, self.scales, operands)
            dense_sums, sums = np.zeros((2, len(coefficients))), np.zeros(2)
            for start in range(first, last, step):
                stop = min(start + step, last)
                fitted = np.full(stop - start, constant)
                if len(self.dense_slots):
                    columns = self._columns(start, stop)
                    _combine(columns, self._dense, coefficients, constant, fitted)
                if target is not None:
                    fitted -= self.targets[target][start:stop]
                sums += sparse_rows.normal_product(
                    starts[start : stop + 1],
                    slots,
                    values,
                    self.weights[start:stop],
                    fitted,
                    operands,
                )
                if len(self.dense_slots):
                    self._project(columns, fitted, dense_sums)
            return operands, dense_sums[0, 1:], sums

        out, sums = np.zeros(len(vector)), np.zeros(2)
        for operands, dense_sums, span_sums in threads.in_order(of_span, self._spans()):
            sparse_rows.unload_vector(operands, self.scales, out)
            out[self.dense_slots] += dense_sums
            sums += span_sums
        out[self._late_slots] -= self._late_shifts * sums[0]
        return Product(out, float(sums[0]), float(sums[1]))

    def _spans(self) -> list[threads.Span]:
        """One for each thread that has more entries to read than its own copy of a vector has."""
        count = min(threads.thread_count(), 1 + self.work // max(2 * len(self.scales), 200_000))
        starts = self.entries.starts
        if starts[-1] - starts[0] > self.work / 2:
            cuts = np.searchsorted(
                starts, np.linspace(starts[0], starts[-1], count + 1).astype(np.int64)
            )
        else:
            cuts = np.linspace(0, self.rows.count, count + 1).astype(np.int64)
        cuts[0], cuts[-1] = 0, self.rows.count
        return list(zip(cuts[:-1].tolist(), cuts[1:].tolist(), strict=True))

    def _columns(self, start: int, stop: int) -> Columns:
        return Columns([None, None, *self.rows.dense], start, stop)

    def _project(self, columns: Columns, factors: np.ndarray, out: np.ndarray) -> None:
        terms = self._dense.scales, self._dense.shifts, factors
        combine.project(columns.table, columns.count, *terms, np.empty(SCRATCH), out)


def _combine(
    columns: Columns, scaling: Scaling, coefficients: np.ndarray, constant: float, out: np.ndarray
) -> None:
    terms = scaling.scales, scaling.shifts, coefficients, constant
    prediction.predict(columns.table, columns.count, *terms, 1.0, np.empty(SCRATCH), out)
