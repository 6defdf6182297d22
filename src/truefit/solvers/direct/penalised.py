"""Ridge regression from the moments, and choosing its penalty by generalised cross-validation."""

import math
from typing import NamedTuple

import numpy as np
import scipy  # its submodules load when first used, which a plain fit never does

from truefit.base.errors import DataError
from truefit.model.solution import times_power_of_two
from truefit.moments import Moments
from truefit.moments.factor import Factor
from truefit.solvers.direct.aliased import column_coordinates


def with_penalties(moments: Moments, ridge: float) -> tuple[Moments, np.ndarray]:
    """The moments on scales where the penalty is in range, and the penalty on each column."""
    slopes = slice(1, 1 + moments.predictors)
    scaling = moments.scaling.for_ridge(ridge, moments.weight_exponent, slopes)
    penalties = np.zeros(moments.width)
    penalties[slopes] = scaling[slopes].penalties(ridge, moments.weight_exponent)
    return moments.about(scaling), penalties


class Spectrum(NamedTuple):
    """The principal directions of the centred predictors, along which ridge acts separately."""

    directions: np.ndarray  # columns, in the factor's orthonormal coordinates after the intercept's
    variances: np.ndarray  # sums of squares along them; a ridge is comparable once divided by
    exponent: int  # two to this power

    @classmethod
    def of(cls, factor: Factor, deviations: np.ndarray | None = None) -> "Spectrum":
        """With each scaled column over its entry of `deviations`, if those are given."""
        if len(factor.kept) == factor.intercept:
            return cls(np.zeros((0, 0)), np.zeros(0), 0)
        columns, coordinates = column_coordinates(factor)
        exponents = factor.moments.scaling.exponents[columns]
        if deviations is not None:
            fractions, exponents = np.frexp(1 / deviations[columns])
            coordinates = coordinates * fractions[:, None]
        top, order = int(exponents.max()), np.argsort(-exponents)
        graded = np.ldexp(coordinates, (exponents - top)[:, None])[order]
        # With the large columns first, QR iteration keeps the small singular values' digits.
        driver = "gesvd" if top - exponents.min() > 20 else "gesdd"
        _, values, directions = scipy.linalg.svd(graded, full_matrices=False, lapack_driver=driver)
        return cls(
            directions.T, np.maximum(values**2, 1e-280), 2 * top + factor.moments.weight_exponent
        )

    def shrinkage(self, scaled_ridges: np.ndarray) -> np.ndarray:
        """The share of each direction's effect (rows) that each ridge (columns) takes away."""
        return scaled_ridges / (self.variances[:, None] + scaled_ridges)


def cross_validated_ridge(
    factor: Factor, target: int, deviations: np.ndarray | None = None
) -> float:
    """The ridge that minimises n·RSS / (n - effective parameters)², from an unpenalised factor."""
    first = int(factor.intercept)
    if len(factor.kept) == first:
        return 0.0
    spectrum, df_resid = Spectrum.of(factor, deviations), factor.df_resid
    effects = factor.effects(target)[first:] @ spectrum.directions
    least = factor.solve(target).residual if df_resid else 0.0
    low, high = np.log10(spectrum.variances[[-1, 0]]) + [-12, 8]
    # The score can have several dips, so a fine grid comes before each narrowing.
    for points in int(10 * (high - low)), 41, 41, 41, 41:
        grid = np.linspace(low, high, points)
        shrinkage = spectrum.shrinkage(10**grid)
        squares, df = least + effects**2 @ shrinkage**2, df_resid + shrinkage.sum(axis=0)
        best = int(np.argmin(squares / df**2))
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, points - 1)]
    ridge = times_power_of_two(10 ** float(grid[best]), spectrum.exponent)
    if not 0 < ridge < math.inf:
        raise DataError("The best ridge lies outside float64's range. Rescale the predictors.")
    return ridge


def singular_values(factor: Factor) -> np.ndarray:
    """Of the weighted predictors, centred if there is an intercept. Aliased ones give zeros."""
    spectrum, moments = Spectrum.of(factor), factor.moments
    values = np.sqrt(spectrum.variances) * 2.0 ** (spectrum.exponent / 2)
    return np.pad(values, (0, min(moments.nobs, moments.predictors) - len(values)))
