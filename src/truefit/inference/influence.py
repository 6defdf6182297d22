"""What each row does to the fit: its leverage, Cook's distance and standardised residuals."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from truefit.design import Design
from truefit.errors import DataError
from truefit.inference.deletion import Deletion, deletions
from truefit.inference.estimability import Estimability, determined
from truefit.inference.leverage import Gauge, in_parts
from truefit.inference.statistics import residual_variance
from truefit.kernels.influence import FITTED, LEVERAGE, RESIDUAL, RSTUDENT, standardise
from truefit.partitions import Local
from truefit.problem import Blocks
from truefit.rows import Rows

if TYPE_CHECKING:
    import polars as pl

    from truefit.result import Fit

Result = TypeVar("Result")
Influence = Callable[[Rows], np.ndarray]

COLUMNS = ("fitted", "residual", "leverage", "cooks", "rstandard", "rstudent")


def diagnostics(fit: "Fit", data: Sequence[Any], options: dict[str, Any]) -> "pl.DataFrame":
    import polars as pl

    if fit.formula and len(data) == 1:  # a stream cannot be opened twice
        from truefit.tables import open_table

        data, options = [open_table(data[0], **options)], {}

    def blocks() -> Iterator[Rows]:
        for rows in fit.design.read(data, observed=True, **options):
            require_weighting(fit.design, rows, ("weights",) * fit.has_inference)
            yield rows

    def gather(influence: Influence) -> np.ndarray:
        check = Estimability.of_predictions(fit.solution)
        parts = [rows.aligned(determined(check, rows, influence(rows).T)).T for rows in blocks()]
        if check:
            check.report("fitted value")
        return parts[0] if len(parts) == 1 else np.hstack([np.empty((len(COLUMNS), 0)), *parts])

    return pl.DataFrame(list(map(pl.Series, COLUMNS, with_influence(fit, blocks, gather))))


def require_weighting(design: Design, rows: Rows, among: Sequence[str]) -> None:
    """Refuse arrays that have come without the weights or frequencies of their fit."""
    for name in getattr(design, "needs", ()):
        if name in among and name not in rows.weighting:
            raise DataError(f"This fit has {name}, so give the rows' {name} too: {name}=...")


def with_influence(fit: "Fit", blocks: Blocks, read: Callable[[Influence], Result]) -> Result:
    """Call `read` with a function from successive runs of the blocks' rows to their COLUMNS.

    If an extreme row turns up, `read` is called afresh once such rows have been refitted.
    """
    if not fit.has_inference:
        return read(lambda rows: _residuals_alone(fit, rows))
    gauge = Gauge(fit.solution, minds_squares=True)
    try:
        return read(_Influence(gauge, None))
    except _ExtremeRow:
        pass
    return read(_Influence(gauge, deletions(gauge, Local(blocks))))


def _residuals_alone(fit: "Fit", rows: Rows) -> np.ndarray:
    out, line = np.full((len(COLUMNS), rows.count), np.nan), fit.solution.line
    out[FITTED], out[RESIDUAL] = line.predict(rows), line.residuals(rows)
    return out


class _ExtremeRow(Exception):
    pass


class _Influence:
    def __init__(self, gauge: Gauge, refitted: list[Deletion] | None) -> None:
        self._gauge, self._refitted, self._seen = gauge, refitted, 0
        self._scale = residual_variance(gauge.sums, gauge.df), gauge.rank, float(gauge.df)

    def __call__(self, rows: Rows) -> np.ndarray:
        gauge, out = self._gauge, np.empty((len(COLUMNS), rows.count))

        def fill(part: Rows, span: slice) -> None:
            (lengths, residuals), (weights, counts) = gauge.lengths(part), gauge.weights(part)
            rooms = 1 - np.multiply(weights, lengths, out=out[LEVERAGE, span])
            if self._refitted is None and len(
                gauge.extremes(part, rooms, residuals, weights, counts)
            ):
                raise _ExtremeRow
            out[FITTED, span] = gauge.line.predict(part)
            np.multiply(residuals, gauge.line.unit, out=out[RESIDUAL, span])
            weights = np.atleast_1d(weights)
            standardise(rooms, residuals, weights, gauge.doubt, *self._scale, out, span.start)

        deque(in_parts(rows, gauge.mapping, fill), maxlen=0)
        for deletion in self._refitted or ():
            if 0 <= (at := deletion.position - self._seen) < rows.count:
                self._mend(deletion, out, at)
        self._seen += rows.count
        return out

    def _mend(self, deletion: Deletion, out: np.ndarray, at: int) -> None:
        gauge, room = self._gauge, deletion.room
        weight, residual = np.atleast_1d(gauge.weights(deletion.row)[0]), deletion.error * room
        if room < 0.5:
            out[LEVERAGE, at] = 1 - room
        standardise(np.array([room]), np.array([residual]), weight, 0.0, *self._scale, out, at)
        if room:
            out[RESIDUAL, at] = residual * gauge.line.unit
        if room and gauge.df > 1:
            spread = np.sqrt(deletion.squares / (gauge.df - 1))
            with np.errstate(all="ignore"):
                out[RSTUDENT, at] = deletion.error * math.sqrt(weight[0] * room) / spread
