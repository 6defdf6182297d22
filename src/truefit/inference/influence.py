"""What each row does to the fit: its leverage, Cook's distance and standardised residuals."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from truefit.base.errors import DataError
from truefit.base.partitions import Local
from truefit.base.rows import Rows
from truefit.inference.deletion import Deletion, deletions
from truefit.inference.estimability import Estimability, determined
from truefit.inference.fitted import FittedModel
from truefit.inference.leverage import RowMetrics, in_parts
from truefit.inference.statistics import residual_variance
from truefit.kernels.influence import COOKS, FITTED, LEVERAGE, RESIDUAL, RSTUDENT, standardise
from truefit.model.design import Design
from truefit.model.source import Blocks

if TYPE_CHECKING:
    import polars as pl


Result = TypeVar("Result")
Influence = Callable[[Rows], np.ndarray]

COLUMNS = ("fitted", "residual", "leverage", "cooks", "rstandard", "rstudent")


def diagnostics(model: FittedModel, data: Sequence[Any], options: dict[str, Any]) -> "pl.DataFrame":
    import polars as pl

    blocks = observed_blocks(model.design, data, options, ("weights",) * model.has_leverages)

    def frame_of(rows: Rows, values: np.ndarray) -> pl.DataFrame:
        """Null marks a row that was left out, and NaN what the data do not determine."""
        frame = pl.DataFrame(list(map(pl.Series, COLUMNS, rows.aligned(values).T)))
        if rows.kept is None:
            return frame
        return frame.select(pl.when(pl.Series(rows.kept)).then(pl.all()))

    def gather(influence: Influence) -> pl.DataFrame:
        check = Estimability.of_predictions(model.solution)
        parts = [frame_of(rows, determined(check, rows, influence(rows).T)) for rows in blocks()]
        if check:
            check.report("fitted value")
        return pl.concat(parts or [pl.DataFrame(schema=dict.fromkeys(COLUMNS, pl.Float64))])

    return with_influence(model, blocks, gather)


def observed_blocks(
    design: Design, data: Sequence[Any], options: dict[str, Any], weighting: Sequence[str]
) -> Blocks:
    """Passes over the data, which must come with such of the `weighting` as the fit had."""
    if design.formula and len(data) == 1:  # a stream cannot be opened twice
        from truefit.tables import open_table

        data, options = [open_table(data[0], **options)], {}

    def blocks() -> Iterator[Rows]:
        for rows in design.read(data, observed=True, **options):
            require_weighting(design, rows, weighting)
            yield rows

    return blocks


def require_weighting(design: Design, rows: Rows, among: Sequence[str]) -> None:
    """Refuse arrays that have come without the weights or frequencies of their fit."""
    for name in design.needs:
        if name in among and name not in rows.weighting:
            raise DataError(f"This fit has {name}, so give the rows' {name} too: {name}=...")


def with_influence(
    model: FittedModel, blocks: Blocks, read: Callable[[Influence], Result]
) -> Result:
    """Call `read` with a function from successive runs of the blocks' rows to their COLUMNS.

    If an extreme row turns up, `read` is called afresh once such rows have been refitted. That
    takes all of the fit's own rows, and among others its standardised figures are NaN.
    """
    if not model.has_leverages:
        return read(lambda rows: _residuals_alone(model, rows))
    metrics = RowMetrics(model.solution, minds_squares=True)
    try:
        return read(_Influence(metrics, None))
    except _ExtremeRow:
        pass
    return read(_Influence(metrics, deletions(metrics, Local(blocks))))


def _residuals_alone(model: FittedModel, rows: Rows) -> np.ndarray:
    out, line = np.full((len(COLUMNS), rows.count), np.nan), model.solution.line
    out[FITTED], out[RESIDUAL] = line.predict(rows), line.residuals(rows)
    return out


class _ExtremeRow(Exception):
    pass


class _Influence:
    def __init__(self, metrics: RowMetrics, refitted: list[Deletion] | None) -> None:
        self._metrics, self._refitted, self._seen = metrics, refitted, 0
        variance = residual_variance(metrics.sums, metrics.df)
        self._scale = variance, metrics.parameters, float(metrics.df)

    def __call__(self, rows: Rows) -> np.ndarray:
        metrics, out = self._metrics, np.empty((len(COLUMNS), rows.count))

        def fill(part: Rows, span: slice) -> None:
            (lengths, residuals), (weights, counts) = metrics.lengths(part), metrics.weights(part)
            complements = 1 - np.multiply(weights, lengths, out=out[LEVERAGE, span])
            extremes = np.zeros(0, np.intp)
            if not self._refitted:
                extremes = metrics.extremes(part, complements, residuals, weights, counts)
            if len(extremes) and self._refitted is None:
                raise _ExtremeRow
            out[FITTED, span] = metrics.line.predict(part)
            np.multiply(residuals, metrics.line.unit, out=out[RESIDUAL, span])
            weights = np.atleast_1d(weights)
            least = metrics.leverage_error
            standardise(complements, residuals, weights, least, *self._scale, out, span.start)
            if len(extremes):  # which only the fit's other rows could measure
                out[RSTUDENT, span.start + extremes] = np.nan
                is_near_one = complements[extremes] < metrics.least_complement(least)
                out[COOKS:, span.start + extremes[is_near_one]] = np.nan

        deque(in_parts(rows, metrics.mapping, fill), maxlen=0)
        for deletion in self._refitted or ():
            if 0 <= (at := deletion.position - self._seen) < rows.count:
                self._use_refit(deletion, out, at)
        self._seen += rows.count
        return out

    def _use_refit(self, deletion: Deletion, out: np.ndarray, at: int) -> None:
        metrics, complement = self._metrics, deletion.complement
        weight, residual = (
            np.atleast_1d(metrics.weights(deletion.row)[0]),
            deletion.error * complement,
        )
        if complement < 0.5:
            out[LEVERAGE, at] = 1 - complement
        standardise(
            np.array([complement]), np.array([residual]), weight, 0.0, *self._scale, out, at
        )
        if complement:
            out[RESIDUAL, at] = residual * metrics.line.unit
        if complement and metrics.df > 1:
            spread = np.sqrt(deletion.squares / (metrics.df - 1))
            with np.errstate(all="ignore"):
                out[RSTUDENT, at] = deletion.error * math.sqrt(weight[0] * complement) / spread
