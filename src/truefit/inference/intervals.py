"""Confidence and prediction intervals at new rows."""

import math
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from truefit.inference.coordinates import departures
from truefit.inference.leverage import in_parts
from truefit.inference.statistics import sigma
from truefit.options import check_choice, check_level
from truefit.rows import Rows

if TYPE_CHECKING:
    from truefit.result import Fit


def interval_function(fit: "Fit", kind: str, level: float) -> Callable[[Rows], np.ndarray]:
    """A function from rows to their lower and upper limits."""
    check_choice("kind", kind, ("prediction", "confidence"))
    check_level(level)
    covariance, line, sums = fit.covariance, fit.solution.line, fit.solution.sums
    factor, reach = covariance.factor, covariance.quantile(level)
    scatter = sigma(sums, covariance.df_resid) / line.unit if kind == "prediction" else 0.0
    rank, mapping, slack = len(factor.kept), covariance.whitening, np.zeros(0)
    # Under min_norm, a row that breaks a relation among the columns has no determined mean.
    if len(factor.aliased) and fit.solution.if_aliased != "drop":
        related = factor.is_varying(factor.aliased)
        mapping, slack = mapping.above(departures(factor, related)), factor.slack[related, None]

    def variances(rows: Rows) -> np.ndarray:
        """Of the rows' means."""
        if covariance.meat or not rank:
            coordinates, strays = np.split(mapping.of(rows), [rank])
            swings = covariance.swings.of(rows) if covariance.swings else None
            out = covariance.variances(coordinates, swings)
            lengths = np.einsum("ij,ij->j", coordinates, coordinates)
        else:
            values = mapping.of(rows, rank)
            lengths, strays, out = values[0], values[1:], covariance.variance * values[0]
        if len(strays):
            distance = np.sqrt(lengths) + 1 / math.sqrt(sums.weight)
            out[(np.abs(strays) > 16 * slack * distance).any(axis=0)] = np.nan
        return out

    def limits(rows: Rows) -> np.ndarray:
        out = np.empty((rows.count, 2))

        def fill(part: Rows, span: slice) -> None:
            half = np.sqrt(variances(part) + scatter * scatter) * (reach * line.unit)
            middle = line.predict(part)
            np.subtract(middle, half, out=out[span, 0])
            np.add(middle, half, out=out[span, 1])

        deque(in_parts(rows, mapping, fill, rank if covariance.meat else 0), maxlen=0)
        return out

    return limits
