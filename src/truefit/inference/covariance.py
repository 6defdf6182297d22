"""The covariance of the estimates, and the t and F distributions that tests refer to."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from truefit.inference.aliasing import involvement
from truefit.inference.coordinates import parameter_coordinates
from truefit.inference.statistics import residual_variance
from truefit.moments.factor import Factor
from truefit.solvers.solution import Solution


class FTest(NamedTuple):
    value: float
    df1: int
    df2: int
    p: float


def f_test(value: float, df1: int, df2: int) -> FTest:
    p = special.fdtrc(df1, df2, value) if df1 and df2 else math.nan
    return FTest(float(value), int(df1), int(df2), float(p))


def ratio(numerator: Any, denominator: Any) -> Any:
    """Division in which a perfect fit's zero gives infinity, and nothing over nothing NaN."""
    with np.errstate(all="ignore"):
        return np.divide(numerator, denominator)


@dataclass(frozen=True)
class Meat:
    """The middle of a sandwich estimator, in orthonormal coordinates."""

    kind: str  # "HC0" to "HC3"
    matrix: np.ndarray
    clusters: tuple[int, ...]  # how many, in each way of clustering
    unknown: np.ndarray  # rows: directions that rest on one row of leverage 1
    axes: np.ndarray | None = None  # rows: those of `matrix`, if it has axes of its own


@dataclass(frozen=True)
class Covariance:
    solution: Solution
    factor: Factor
    meat: Meat | None  # None for the classical estimator

    @property
    def df(self) -> int:
        """The degrees of freedom of tests and intervals."""
        if self.meat and self.meat.clusters:
            return min(self.meat.clusters) - 1
        return self.df_resid

    @property
    def df_resid(self) -> int:
        return self.solution.sums.nobs - len(self.factor.kept)

    @property
    def variance(self) -> float:
        return residual_variance(self.solution.sums, self.df_resid)

    def among(self, coordinates: np.ndarray) -> np.ndarray:
        """The covariance of the combinations whose coordinates are the columns given."""
        known = self._known(coordinates)
        coordinates = self._on_axes(coordinates)
        return coordinates.T @ self._times(coordinates) * known * known[:, None]

    def deviations(self, coordinates: np.ndarray) -> np.ndarray:
        known, coordinates = self._known(coordinates), self._on_axes(coordinates)
        variances = np.einsum("ij,ij->j", coordinates, self._times(coordinates))
        if self.meat:
            # Two-way clustering subtracts, and can truly go below zero. Rounding barely can.
            scale = np.einsum("ij,ij->j", coordinates, coordinates) * np.abs(self.meat.matrix).max(
                initial=0
            )
            variances = np.where(variances < -1e-13 * scale, np.nan, np.maximum(variances, 0))
        return np.sqrt(variances) * known

    def _on_axes(self, coordinates: np.ndarray) -> np.ndarray:
        return (
            coordinates if not self.meat or self.meat.axes is None else self.meat.axes @ coordinates
        )

    def _times(self, coordinates: np.ndarray) -> np.ndarray:
        return (
            self.meat.matrix @ coordinates
            if self.meat and self.df_resid
            else self.variance * coordinates
        )

    def _known(self, coordinates: np.ndarray) -> np.ndarray:
        """1 for each combination, or NaN if it depends on a row whose variance cannot be told."""
        if not self.meat or not len(self.meat.unknown):
            return np.ones(coordinates.shape[1])
        reliance = np.linalg.norm(self.meat.unknown @ coordinates, axis=0)
        return np.where(reliance > 1e-8 * np.linalg.norm(coordinates, axis=0), np.nan, 1.0)

    @cached_property
    def _parameters(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For the determined parameters: positions in `params`, coordinates, units' exponents."""
        factor, exponents = self.factor, self.factor.moments.exponents
        columns, coordinates = factor.kept, parameter_coordinates(factor)
        if len(factor.aliased) and self.solution.if_aliased != "drop":
            determined = ~involvement(factor).any(axis=0)
            columns, coordinates = columns[determined], coordinates[:, determined]
        units = self.solution.sums.exponent - exponents[columns]
        return columns - (not factor.intercept), coordinates, units

    @property
    def _count(self) -> int:
        return self.factor.moments.predictors + self.factor.intercept

    def standard_errors(self) -> np.ndarray:
        positions, coordinates, units = self._parameters
        out = np.full(self._count, np.nan)
        with np.errstate(over="ignore"):
            out[positions] = np.ldexp(self.deviations(coordinates), units)
        return out

    def matrix(self) -> np.ndarray:
        positions, coordinates, units = self._parameters
        out, scaled = np.full((self._count, self._count), np.nan), self.among(coordinates)
        with np.errstate(over="ignore"):
            out[np.ix_(positions, positions)] = np.ldexp(
                (scaled + scaled.T) / 2, units + units[:, None]
            )
        return out

    def p_values(self, t: np.ndarray) -> np.ndarray:
        return 2 * special.stdtr(self.df or math.nan, -np.abs(t))

    def quantile(self, level: float) -> float:
        """How many standard errors an interval reaches each way."""
        return -float(special.stdtrit(self.df or math.nan, (1 - level) / 2))

    def wald(self, basis: np.ndarray, gaps: np.ndarray) -> FTest:
        """The F test that the combinations in orthonormal `basis` are off by `gaps` by chance."""
        count, covariance = len(gaps), self.among(basis)
        value = math.nan
        if not self.meat:
            value = ratio(gaps @ gaps / count, self.variance)
        elif np.isfinite(covariance).all():
            variances, directions = np.linalg.eigh(covariance)
            # With fewer clusters than restrictions, the covariance is singular.
            if variances[0] > 1e-13 * variances[-1]:
                value = np.sum((gaps @ directions) ** 2 / variances) / count
        return f_test(value, count, self.df)

    def overall(self) -> FTest:
        """The F test that every slope is zero."""
        factor, first = self.factor, int(self.factor.intercept)
        count = len(factor.kept) - first
        if not count:
            return f_test(math.nan, 0, self.df)
        if not self.meat:
            return f_test(
                ratio(self.solution.sums.explained / count, self.variance), count, self.df
            )
        return self.wald(
            np.eye(len(factor.kept))[:, first:], factor.effects(self.solution.target)[first:]
        )
