"""What the tests share: their outcome, a run of residuals, and regressions of those on columns."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from truefit.base.rows import Rows
from truefit.inference import statistics
from truefit.inference.parts import Part
from truefit.model.solution import Solution
from truefit.moments import Moments, batch_moments
from truefit.solvers.direct.normal_equations import solve_moments

MOST_COLUMNS = 1000  # of an auxiliary regression, which costs as much as a direct fit


class Check(NamedTuple):
    test: str
    value: float
    df1: int | None = None
    df2: int | None = None
    p: float | None = None


class Residuals(NamedTuple):
    """Of a run of rows. Where one is no observation, two arrays are 0 and the rest NaN."""

    part: Part
    root_weights: np.ndarray
    weighted: np.ndarray  # residuals times the roots of their weights, over σ
    fitted: np.ndarray
    standardised: np.ndarray  # `weighted`, over the root of 1 - leverage where that is known
    studentised: np.ndarray


class Auxiliary:
    """A regression whose rows come a run at a time."""

    def __init__(self) -> None:
        self._moments: Moments | None = None

    def add(self, rows: Rows) -> None:
        moments = batch_moments(rows)
        self._moments = self._moments.merge(moments) if self._moments else moments

    def solve(self, intercept: bool = True, *, less_last: bool = False) -> Solution | None:
        """None if there are too few rows to leave any residuals."""
        if not (moments := self._moments) or not moments.nobs:
            return None
        moments = moments.take(range(moments.predictors - 1)) if less_last else moments
        (solution,) = solve_moments(moments.centred() if intercept else moments, intercept, True)
        return solution if solution.df_resid else None


def explained_share(solution: Solution) -> float:
    return statistics.share_of_total(solution.sums.explained, solution.sums)


def multiplier_test(name: str, nobs: int, share: float, df: int) -> Check | None:
    """n·R², which is χ² on `df` degrees of freedom. None where nothing varies."""
    if not df or math.isnan(share):
        return None
    value = nobs * max(share, 0.0)
    return Check(name, value, df, None, float(special.chdtrc(df, value)))
