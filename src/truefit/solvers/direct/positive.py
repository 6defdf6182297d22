"""Least squares with no negative slope, by Lawson and Hanson's active set on the moments."""

import math

import numpy as np
import scipy

from truefit.base.errors import Error
from truefit.moments.factor import Factor, Regression
from truefit.moments.factorising import factorise
from truefit.solvers.direct.aliased import column_coordinates


def solve_positive(whole: Factor, target: int) -> tuple[Factor, Regression]:
    """The factor of the columns whose slopes are above zero, and the regression on them."""
    moments, first = whole.moments, int(whole.intercept)

    def on(free: np.ndarray) -> tuple[Factor, Regression]:
        columns = np.concatenate([whole.kept[:first], free])
        factor = factorise(moments, whole.intercept, columns, whole.penalties)
        return factor, factor.solve(target)

    columns, slopes = _float64_solution(whole, target)
    is_candidate = np.zeros(moments.width, bool)
    is_candidate[columns] = True
    sizes = np.sqrt(whole.spreads**2 + whole.penalties)

    def rounding(slopes: np.ndarray) -> float:
        """A slope this small is rounding, and chasing its sign would never end."""
        return 1e-13 * max(math.hypot(*slopes * sizes), whole.spreads[target] / 1000)

    slopes[slopes * sizes <= rounding(slopes)] = 0.0
    inflation = (whole.covariance.diagonal() * sizes[whole.kept] ** 2).max(initial=1)
    free, refused = np.flatnonzero(slopes), set[int]()
    # Float64 nearly always finds the right columns. These exact steps confirm or correct that.
    for _ in range(10 * moments.width + 10):
        factor, regression = on(free)
        trial = regression.coefficients[0]
        # Not from float64's slopes, which on opposite columns can be huge and cancel.
        negligible = rounding(trial * is_candidate)
        if len(blocked := free[trial[free] * sizes[free] <= negligible]):
            fractions = slopes[blocked] / np.maximum(
                slopes[blocked] - np.minimum(trial[blocked], 0), 1e-300
            )
            slopes = np.maximum(slopes + fractions.min() * (trial - slopes), 0)
            free = free[free != blocked[fractions.argmin()]]
            continue
        if (slopes[free] == 0).any():  # a column came in and stayed, so the others may now help
            refused.clear()
        slopes = np.maximum(trial, 0)
        is_outside = is_candidate.copy()
        is_outside[free] = is_outside[list(refused)] = False
        outside = np.flatnonzero(is_outside)
        gradient = whole.measure(target, regression.coefficients)[0][outside]
        if not (-gradient * inflation > negligible * sizes[outside]).any():
            return factor, regression
        entering = outside[np.argmin(gradient / sizes[outside])]
        refused.add(int(entering))
        free = np.append(free, entering)
    raise Error("The search for positive slopes did not settle. Remove nearly collinear columns.")


def _float64_solution(whole: Factor, target: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns that vary, and a slope for every column of the moments."""
    slopes = np.zeros(whole.moments.width)
    if len(whole.kept) == whole.intercept:
        return np.zeros(0, np.int64), slopes
    first = int(whole.intercept)
    effects = whole.effects(target)[first:]
    unbounded = effects @ whole.inverse[0, first:, first:]
    if not len(whole.aliased) and unbounded.min() > 0:
        slopes[whole.kept[first:]] = unbounded
        return whole.kept[first:], slopes
    columns, coordinates = column_coordinates(whole)
    sizes = np.sqrt(np.einsum("ij,ij->i", coordinates, coordinates))
    slopes[columns] = (
        scipy.optimize.nnls(coordinates.T / sizes, effects, maxiter=50 * len(columns))[0] / sizes
    )
    return columns, slopes
