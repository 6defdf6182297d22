"""Linear combinations of a design's columns, applied to blocks of rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truefit import threads
from truefit.errors import DataError
from truefit.kernels import combine
from truefit.kernels.columns import TILE, Columns, aligned
from truefit.kernels.fast_sums import tile_size
from truefit.kernels.survey import SCRATCH
from truefit.kernels.triangle import SLACK
from truefit.rows import Rows
from truefit.sources.checks import refuse_non_finite

_PAIR_COST = 10  # of a product in double-double, in fast multiply-adds
_SPAN_VALUES = 1 << 19  # bounds what a task converts or holds


@dataclass(frozen=True)
class Combinations:
    """Rows of coefficients on [1, predictors] or [1, predictors, response], in double-double.

    Column j enters as `value·2**-exponents[j] - shifts[j]`, as in a summary, so that neither
    offsets nor near-collinearity cost digits.
    """

    matrix: np.ndarray  # (2, combinations, columns)
    exponents: np.ndarray
    shifts: np.ndarray
    is_plain: bool = False  # whether float64 is known to leave twelve digits

    @cached_property
    def scales(self) -> np.ndarray:
        # An unused column may have been all zeros, and its scale would overflow anything else.
        return np.where(self.matrix[0].any(axis=0), np.ldexp(1.0, -self.exponents), 0.0)

    def unshifted(self, which: np.ndarray | bool = True) -> "Combinations":
        """The same combinations, with no shift on some columns or on any."""
        matrix = self.matrix.copy()
        combine.absorb_shifts(matrix, self.shifts * which)
        return Combinations(matrix, self.exponents, self.shifts * np.logical_not(which))

    def above(self, other: "Combinations") -> "Combinations":
        """These and then the other's, which may take the response as well."""
        missing = len(other.shifts) - len(self.shifts)
        matrix = np.concatenate(
            [np.pad(self.matrix, ((0, 0), (0, 0), (0, missing))), other.matrix], axis=1
        )
        is_plain = self.is_plain and (other.is_plain or not other.matrix.size)
        return Combinations(matrix, other.exponents, other.shifts, is_plain)

    def of(self, rows: Rows) -> np.ndarray:
        """Each combination's value on each row: one row of the result for each combination."""
        return (
            self._apply_plainly(rows)
            if self.is_plain and rows.sparse is None
            else self._apply(rows, 1)[0]
        )

    def pairs_of(self, rows: Rows) -> np.ndarray:
        """Like `of`, with the high and low parts on a first axis."""
        return self._apply(rows, 2)

    def _arrays(self, rows: Rows) -> list[np.ndarray | None]:
        return [None, None, *rows.dense, *rows.responses[: len(self.shifts) - 1 - len(rows.names)]]

    @cached_property
    def _plain(self) -> tuple[np.ndarray, ...]:
        matrix = np.pad(self.matrix[0], ((0, 0), (0, SLACK)))
        return (
            self.scales,
            self.shifts,
            matrix,
            matrix.shape[1] - SLACK - (self.matrix[0, :, ::-1] != 0).argmax(axis=1),
        )

    def _apply_plainly(self, rows: Rows) -> np.ndarray:
        (_, count, width), arrays, arguments = self.matrix.shape, self._arrays(rows), self._plain
        out = np.empty((count, rows.count + combine.RUN))

        def task(start: int, stop: int) -> None:
            columns, scratch = Columns(arrays, start, stop), aligned(SCRATCH + tile_size(width))
            if (
                bad := combine.combine_plainly(
                    columns.table, columns.count, *arguments, scratch, out, start
                )
            ) >= 0:
                _refuse(rows, start + bad)

        threads.run(
            task,
            threads.spans(
                rows.count, width * (count + 8), most=max(4 * _SPAN_VALUES // width, TILE)
            ),
        )
        return out[:, : rows.count]

    def _apply(self, rows: Rows, parts: int) -> np.ndarray:
        (_, count, width), arrays = self.matrix.shape, self._arrays(rows)
        whole, dense = self, np.arange(width)
        if rows.sparse is not None:
            positions = np.zeros(0, np.int64) if rows.positions is None else rows.positions
            dense = np.concatenate([[0], np.add(positions, 1), dense[1 + len(rows.names) :]])
            whole = self.unshifted(~np.isin(np.arange(width), dense))
        frame = self.scales[dense], whole.shifts[dense], whole.matrix.take(dense, axis=2)
        out = np.empty((parts, count, rows.count))

        def task(start: int, stop: int) -> None:
            columns, pairs = (
                Columns(arrays, start, stop),
                np.zeros((2, count, stop - start + SLACK)),
            )
            scratch = aligned(SCRATCH + 2 * tile_size(len(dense)))
            combine.combine_exactly(columns.table, columns.count, *frame, scratch, pairs)
            if rows.sparse is not None:
                starts, entries, values = rows.sparse
                starts = starts[start : stop + 1]
                combine.add_sparse(starts, entries, values, self.scales, whole.matrix, pairs)
            out[:, :, start:stop] = pairs[:parts, :, : stop - start]
            if not (finite := np.isfinite(pairs[0])).all():
                _refuse(rows, start + int(finite.all(axis=0).argmin()))

        work, most = _PAIR_COST * len(dense) * (count + 1), _SPAN_VALUES // (len(dense) + count)
        threads.run(task, threads.spans(rows.count, work, most=max(most, TILE)))
        return out


@dataclass
class Line:
    """A fitted line, as coefficients on [1, predictors, response] that give minus the residual."""

    coefficients: np.ndarray  # (2, columns), with -1 for the response
    exponents: np.ndarray
    shifts: np.ndarray
    cancels: bool = False  # whether its terms so far outweigh their sum that float64 loses digits
    is_close: bool = True  # the same for the residual, which a close fit leaves tiny

    def params(self) -> np.ndarray:
        """The intercept and slopes in the user's units."""
        out = np.empty(len(self.shifts) - 1)
        if combine.to_user_units(self.coefficients, self.exponents, self.shifts, out) >= 0:
            raise DataError(
                "A coefficient lies outside float64's range, because the response and a predictor "
                "are in wildly different units. Rescale one of them."
            )
        return out

    @cached_property
    def fitted(self) -> Combinations:
        """The fitted value, less the response's shift, on the response's scale."""
        return Combinations(
            self.coefficients[:, None, :-1].copy(), self.exponents[:-1], self.shifts[:-1]
        )

    @cached_property
    def _arguments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, float, float]:
        fitted = self.fitted
        level = float(fitted.matrix[0, 0, 0] + self.shifts[-1])
        return fitted.scales, fitted.shifts, fitted.matrix[0, 0], level, self.unit

    def predict(self, rows: Rows) -> np.ndarray:
        arguments, arrays = self._arguments, [None, None, *rows.dense]
        if rows.sparse is not None or self.cancels:
            out = (self.fitted.of(rows)[0] + self.shifts[-1]) * self.unit
        else:
            out = np.empty(rows.count)

            def task(start: int, stop: int) -> None:
                columns = Columns(arrays, start, stop)
                bad = combine.predict(
                    columns.table, columns.count, *arguments, np.empty(SCRATCH), out[start:stop]
                )
                if bad >= 0:
                    _refuse(rows, start + bad)

            width = len(self.shifts)
            threads.run(
                task,
                threads.spans(rows.count, 6 * width, most=max(4 * _SPAN_VALUES // width, TILE)),
            )
        return out if rows.offset is None else out + rows.offset

    @cached_property
    def residual(self) -> Combinations:
        """The residual, on the response's scale. It keeps its digits however good the fit."""
        return Combinations(
            -self.coefficients[:, None], self.exponents, self.shifts, not self.is_close
        )

    @property
    def unit(self) -> float:
        """The response's scale."""
        return 2.0 ** int(self.exponents[-1])

    def residuals(self, rows: Rows) -> np.ndarray:
        return self.residual.of(rows)[0] * self.unit


def _refuse(rows: Rows, start: int) -> None:
    refuse_non_finite(rows, start)
    raise DataError(f"The prediction overflows float64 at or soon after {rows.locate(start)}.")
