"""Whether the residuals' variance changes with the predictors, or with the fitted value."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from truefit.base.rows import Rows
from truefit.inference.checks.auxiliary import (
    MOST_COLUMNS,
    Auxiliary,
    Check,
    Residuals,
    explained_share,
    multiplier_test,
)
from truefit.model.solution import Solution


class Unevenness(NamedTuple):
    check: Check
    # The standard deviation of the variance, as a share of σ², beyond what chance would give.
    # Along the fitted values, it is negative if the variance falls.
    size: float


class VarianceTests:
    """Koenker's form of the Breusch–Pagan test, which does not assume normal errors."""

    def __init__(self) -> None:
        self._on_columns, self._on_fitted = Auxiliary(), Auxiliary()

    def add(self, run: Residuals) -> None:
        rows, _, each = run.part
        counts = None if (each == 1).all() else each
        if len(rows.names) <= MOST_COLUMNS:
            squares = [run.weighted**2]
            self._on_columns.add(replace(rows, responses=squares, weights=None, frequencies=counts))
        # A row of leverage 1 has a residual of 0 whatever its variance.
        is_known = np.isfinite(run.standardised)
        counts = counts if is_known.all() else each[is_known]
        fitted, squares = run.fitted[is_known], [run.standardised[is_known] ** 2]
        if len(fitted):
            self._on_fitted.add(
                Rows(len(fitted), ["fitted"], [fitted], squares, frequencies=counts)
            )

    def on_columns(self) -> Unevenness | None:
        solution = self._on_columns.solve()
        return _unevenness("Breusch-Pagan", solution) if solution else None

    def on_fitted(self) -> Unevenness | None:
        if not (solution := self._on_fitted.solve()):
            return None
        found, slope = _unevenness("variance trend", solution), solution.line.coefficients[0, 1]
        return found and found._replace(size=math.copysign(found.size, slope))


def _unevenness(name: str, solution: Solution) -> Unevenness | None:
    sums, df = solution.sums, (solution.rank or 1) - 1
    # Equal squares, as in a balanced design of pairs, differ only by their roundings.
    if sums.in_user_units(sums.explained + sums.residual) < 1e-20 * sums.nobs:
        return None
    if not (check := multiplier_test(name, sums.nobs, explained_share(solution), df)):
        return None
    explained = max(sums.explained - df * sums.residual / solution.df_resid, 0.0)
    return Unevenness(check, math.sqrt(sums.in_user_units(explained) / sums.nobs))
