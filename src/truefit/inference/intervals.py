"""Confidence and prediction intervals at new rows."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from truefit.inference.coordinates import departures, whitening
from truefit.inference.influence import by_parts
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
    scatter = sigma(sums, covariance.df_resid) if kind == "prediction" else 0.0
    # Under min_norm, a row that breaks a relation among the columns has no determined mean.
    related = factor.is_varying(factor.aliased) & (fit.solution.if_aliased != "drop")
    rank, mapping = len(factor.kept), whitening(factor).above(departures(factor, related))

    def limits(rows: Rows) -> np.ndarray:
        coordinates, strays = np.split(mapping.of(rows), [rank])
        half = reach * np.hypot(covariance.deviations(coordinates) * line.unit, scatter)
        if len(strays):
            distance = np.linalg.norm(coordinates, axis=0) + 1 / math.sqrt(sums.weight)
            half[(np.abs(strays) > 16 * factor.slack[related, None] * distance).any(axis=0)] = (
                np.nan
            )
        return line.predict(rows)[:, None] + np.outer(half, [-1, 1])

    return lambda rows: by_parts(rows, rank + len(factor.aliased), limits)
