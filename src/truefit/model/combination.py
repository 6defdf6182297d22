"""Linear combinations of a design's columns, applied to blocks of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truefit.base import threads
from truefit.base.errors import DataError
from truefit.base.rows import Rows
from truefit.kernels import combine, prediction
from truefit.kernels.columns import SCRATCH, TILE, Columns, aligned
from truefit.kernels.fast_sums import tile_size
from truefit.kernels.lanes import LANES
from truefit.kernels.triangle import SLACK
from truefit.moments.checks import refuse_non_finite
from truefit.moments.scaling import Scaling

_PAIR_COST = 10  # of a product in double-double, in fast multiply-adds
_SPAN_VALUES = 1 << 19  # bounds what a task converts or holds
BLAS_ALONE = 1 << 18  # multiply-adds, up to which BLAS starts no threads


@dataclass(frozen=True)
class Combinations:
    """Rows of coefficients on [1, predictors] or [1, predictors, response], in double-double.

    They apply to the scaled columns, so that neither offsets nor near-collinearity cost digits.
    """

    matrix: np.ndarray  # (2, combinations, columns)
    scaling: Scaling
    is_plain: bool = False  # whether float64 is known to leave twelve digits

    @property
    def is_used(self) -> np.ndarray:
        return self.matrix[0].any(axis=0)

    @cached_property
    def scales(self) -> np.ndarray:
        # An unused column may have been all zeros, and its scale would overflow anything else.
        return self.scaling.scales * self.is_used

    def unshifted(self, which: np.ndarray | bool = True) -> "Combinations":
        """The same combinations, with no shift on some columns or on any."""
        matrix = self.matrix.copy()
        combine.absorb_shifts(matrix, self.scaling.shifts * which)
        return Combinations(matrix, self.scaling.unshifted(which))

    def above(self, other: "Combinations") -> "Combinations":
        """These and then the other's. Either may take the response as well."""
        if not other.matrix.size:
            return self
        wider, count = max(self, other, key=lambda each: each.scaling.width), len(self.matrix[0])
        matrix = np.zeros((2, count + len(other.matrix[0]), wider.scaling.width))
        matrix[:, :count, : self.scaling.width] = self.matrix
        matrix[:, count:, : other.scaling.width] = other.matrix
        return Combinations(matrix, wider.scaling, self.is_plain and other.is_plain)

    def of(self, rows: Rows, squared: int = 0) -> np.ndarray:
        """Each combination's value on each row: one row of the result for each combination,
        except that the first `squared` give only one, the sum of their squares."""
        if self.is_plain and rows.sparse is None:
            return self._apply_plainly(rows, squared)
        values = self._apply(rows, 1)[0]
        if squared:
            values[squared - 1] = np.einsum("ij,ij->j", values[:squared], values[:squared])
        return values[max(squared - 1, 0) :]

    def pairs_of(self, rows: Rows) -> np.ndarray:
        """Like `of`, with the high and low parts on a first axis."""
        return self._apply(rows, 2)

    @property
    def row_work(self) -> int:
        _, count, width = self.matrix.shape
        return width * (count + 8) * (1 if self.is_plain else _PAIR_COST)

    def _arrays(self, rows: Rows) -> list[np.ndarray | None]:
        return [
            None,
            None,
            *rows.dense,
            *rows.responses[: self.scaling.width - 1 - len(rows.names)],
        ]

    def _apply_plainly(self, rows: Rows, squared: int) -> np.ndarray:
        (_, count, width), arrays = self.matrix.shape, self._arrays(rows)
        terms = self.scales, self.scaling.shifts, self.matrix[0], squared
        out = np.empty((count - max(squared - 1, 0), rows.count + combine.RUN))

        def task(start: int, stop: int) -> None:
            columns, scratch = Columns(arrays, start, stop), aligned(SCRATCH + tile_size(width))
            bad = combine.combine_plainly(columns.table, columns.count, *terms, scratch, out, start)
            if bad >= 0:
                _refuse(rows, start + bad)

        threads.run(task, _spans(rows, self.row_work))
        return out[:, : rows.count]

    @cached_property
    def _terms_by_layout(self) -> dict[bytes, tuple[np.ndarray, ...]]:
        return {}

    def _dense_terms(self, rows: Rows) -> tuple[np.ndarray, ...]:
        """The scales, shifts and coefficients of the columns that these rows hold dense.

        It is kept, because the constant must absorb the shift of each sparse column.
        """
        if rows.sparse is None:
            return (
                self.scales,
                np.ascontiguousarray(self.scaling.shifts),
                np.ascontiguousarray(self.matrix),
            )
        positions = rows.dense_positions
        if (key := positions.tobytes()) not in self._terms_by_layout:
            every = np.arange(self.scaling.width)
            dense = np.concatenate([[0], positions + 1, every[1 + len(rows.names) :]])
            matrix = self.unshifted(~np.isin(every, dense)).matrix.take(dense, axis=2)
            self._terms_by_layout[key] = self.scales[dense], self.scaling.shifts[dense], matrix
        return self._terms_by_layout[key]

    def _apply(self, rows: Rows, parts: int) -> np.ndarray:
        count, arrays, terms = self.matrix.shape[1], self._arrays(rows), self._dense_terms(rows)
        width = len(terms[0])
        out = np.empty((parts, count, rows.count))

        def task(start: int, stop: int) -> None:
            columns, pairs = (
                Columns(arrays, start, stop),
                np.zeros((2, count, stop - start + SLACK)),
            )
            scratch = aligned(SCRATCH + 2 * tile_size(width))
            combine.combine_exactly(columns.table, columns.count, *terms, scratch, pairs)
            if rows.sparse is not None:
                starts, entries, values = rows.sparse
                starts = starts[start : stop + 1]
                combine.add_sparse(starts, entries, values, self.scales, self.matrix, pairs)
            out[:, :, start:stop] = pairs[:parts, :, : stop - start]
            if not (finite := np.isfinite(pairs[0])).all():
                _refuse(rows, start + int(finite.all(axis=0).argmin()))

        work, most = _PAIR_COST * width * (count + 1), _SPAN_VALUES // (width + count)
        threads.run(task, threads.spans(rows.count, work, most=max(most, TILE)))
        return out


def plain_product(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """matrix @ columns, without the threads of BLAS, which would compete with ours."""
    if matrix.size * columns.shape[1] <= BLAS_ALONE:
        return matrix @ columns
    width = 1 + len(columns)
    pairs = np.zeros((2, len(matrix), width))
    pairs[0, :, 1:] = matrix
    product = Combinations(pairs, Scaling.identity(width), is_plain=True)
    return product.of(Rows(columns.shape[1], [""] * len(columns), [columns.T]))


@dataclass
class Line:
    """A fitted line, as coefficients on [1, predictors, response] that give minus the residual."""

    coefficients: np.ndarray  # (2, columns), with -1 for the response
    scaling: Scaling
    cancels: bool = False  # whether its terms so far outweigh their sum that float64 loses digits
    is_close: bool = True  # the same for the residual, which a close fit leaves tiny

    def params(self) -> np.ndarray:
        """The intercept and slopes in the user's units."""
        scaling, out = self.scaling, np.empty(self.scaling.width - 1)
        if combine.to_user_units(self.coefficients, scaling.exponents, scaling.shifts, out) >= 0:
            raise DataError(
                "A coefficient lies outside float64's range, because the response and a predictor "
                "are in wildly different units. Rescale one of them."
            )
        return out

    @cached_property
    def fitted(self) -> Combinations:
        """The fitted value, less the response's shift, on the response's scale."""
        matrix = self.coefficients[:, None, :-1].copy()
        return Combinations(matrix, self.scaling[:-1])

    @cached_property
    def _terms(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.fitted.scales, self.fitted.scaling.shifts, self.fitted.matrix[0, 0]

    @cached_property
    def _terms_by_rows(self) -> np.ndarray:
        return prediction.terms_by_rows(*(each[1:] for each in self._terms))

    def predict(self, rows: Rows) -> np.ndarray:
        if rows.sparse is not None or self.cancels:
            out = (self.fitted.of(rows)[0] + self.scaling.shifts[-1]) * self.unit
        else:
            out = self._predict_plainly(rows)
        return out if rows.offset is None else out + rows.offset

    def _predict_plainly(self, rows: Rows) -> np.ndarray:
        out, arrays = np.empty(rows.count), [None, None, *rows.dense]
        level, unit = self.coefficients.item(0) + self.scaling.shifts.item(-1), self.unit

        def by_columns(start: int, stop: int) -> None:
            columns, scratch = Columns(arrays, start, stop), np.empty(SCRATCH)
            bad = prediction.predict(
                columns.table, columns.count, *self._terms, level, unit, scratch, out[start:stop]
            )
            if bad >= 0:
                _refuse(rows, start + bad)

        def by_rows(start: int, stop: int) -> None:
            X = rows.dense[0]
            layout = X.ctypes.data + start * X.strides[0], *X.strides, X.shape[1]
            bad = prediction.predict_by_rows(
                *layout, self._terms_by_rows, level, unit, out[start:stop]
            )
            if bad >= 0:
                _refuse(rows, start + bad)

        task = by_rows if _lie_in_rows(rows) else by_columns
        threads.run(task, _spans(rows, 6 * self.scaling.width))
        return out

    @cached_property
    def residual(self) -> Combinations:
        """The residual, on the response's scale. It keeps its digits however good the fit."""
        return Combinations(-self.coefficients[:, None], self.scaling, not self.is_close)

    @property
    def unit(self) -> float:
        """The response's scale."""
        return 2.0 ** int(self.scaling.exponents[-1])

    def residuals(self, rows: Rows) -> np.ndarray:
        return self.residual.of(rows)[0] * self.unit


def predict_together(lines: Sequence[Line], rows: Rows) -> np.ndarray:
    """A row of predictions for each line, in one pass if they read their columns alike."""
    exponents = np.array([line.scaling.exponents for line in lines])
    shifts = np.array([line.scaling.shifts for line in lines])
    are_alike = all((each[:, :-1] == each[0, :-1]).all() for each in (exponents, shifts))
    is_in_range = np.abs(exponents[:, -1]).max() < 500 and not any(each.cancels for each in lines)
    if not (are_alike and is_in_range) or rows.sparse is not None or rows.offset is not None:
        return np.array([line.predict(rows) for line in lines])
    matrix = np.stack([line.coefficients[:, :-1] for line in lines], axis=1)
    matrix[0, :, 0] += shifts[:, -1]
    matrix = np.ldexp(matrix, exponents[:, -1:])
    return Combinations(matrix, lines[0].scaling[:-1], is_plain=True).of(rows)


def _lie_in_rows(rows: Rows) -> bool:
    """Whether the predictors are one large array, with vectors of adjacent floats in each row."""
    if rows.count < TILE or len(rows.dense) != 1 or (X := rows.dense[0]).ndim != 2:
        return False
    return (
        X.dtype in (np.float64, np.float32) and X.strides[1] == X.itemsize and X.shape[1] >= LANES
    )


def _spans(rows: Rows, row_work: int) -> list[threads.Span]:
    """Tasks that each convert a bounded number of values."""
    most = max(4 * _SPAN_VALUES // (len(rows.names) + 2), TILE)
    return threads.spans(rows.count, row_work, most=most)


def _refuse(rows: Rows, start: int) -> None:
    refuse_non_finite(rows, start)
    raise DataError(f"The prediction overflows float64 at or soon after {rows.locate(start)}.")
