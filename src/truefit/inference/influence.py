"""What each row does to the fit: its leverage, Cook's distance and standardised residuals."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from truefit import threads
from truefit.errors import DataError
from truefit.inference.coordinates import whitening
from truefit.moments.factor import Factor
from truefit.rows import Rows

if TYPE_CHECKING:
    from truefit.result import Fit

COLUMNS = ("fitted", "residual", "leverage", "cooks", "rstandard", "rstudent")


def row_spans(rows: Rows, rank: int) -> list[threads.Span]:
    """Tasks whose rows' coordinates fit in the cache."""
    work = 10 * (rank + 1) * (rows.dense_count + 2)
    return threads.spans(rows.count, work, most=max((1 << 18) // (rank + 1), 1024))


def by_parts(rows: Rows, rank: int, function: Callable[[Rows], np.ndarray]) -> np.ndarray:
    spans = row_spans(rows, rank)
    return np.concatenate(list(threads.in_order(lambda *span: function(rows.part(*span)), spans)))


def leverages(factor: Factor, coordinates: np.ndarray, weights: Any) -> np.ndarray:
    """Exactly 1 for a row that the fit must pass through."""
    values = weights * np.einsum("ij,ij->j", coordinates, coordinates)
    values[values >= 1 - 4 * factor.uncertainty] = 1.0
    return values


def influence_function(fit: "Fit") -> Callable[[Rows], np.ndarray]:
    """A function from observed rows to their COLUMNS. Without inference, the last four are NaN."""
    line, sums = fit.solution.line, fit.solution.sums
    factor = fit.covariance.factor if fit.has_inference else None
    mapping = whitening(factor).above(line.residual) if factor else line.residual

    def influence(rows: Rows) -> np.ndarray:
        out, values = np.full((len(COLUMNS), rows.count), np.nan), mapping.of(rows)
        out[0], out[1] = line.predict(rows), values[-1] * line.unit
        if not factor:
            return out.T
        weights, counts = rows.scaled_weights(sums.weight_exponent)
        weights, df = weights * (counts > 0), fit.covariance.df_resid
        out[2] = leverage = leverages(factor, values[:-1], weights)
        room = np.where((leverage < 1) & (weights > 0), 1 - leverage, np.nan)
        with np.errstate(all="ignore"):
            out[4] = standard = values[-1] * np.sqrt(weights / (fit.covariance.variance * room))
            out[3] = standard**2 * leverage / (len(factor.kept) * room)
            out[5] = standard * np.sqrt(
                (df - 1 if df > 1 else math.nan) / np.maximum(df - standard**2, 0)
            )
        return out.T

    def of_block(rows: Rows) -> np.ndarray:
        if factor and rows.weights is None and "weights" in getattr(fit.design, "needs", ()):
            raise DataError("This fit has weights, so give the rows' weights too: weights=...")
        return by_parts(rows, len(mapping.matrix[0]), influence)

    return of_block
