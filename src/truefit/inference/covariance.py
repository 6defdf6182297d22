"""The covariance of the estimates, and the t and F distributions that tests refer to."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy  # its submodules load when first used, which a mere prediction never does

from truefit.combination import Combinations, plain_product
from truefit.inference.aliasing import involvement
from truefit.inference.coordinates import exact_product, parameter_coordinates, whitening
from truefit.inference.statistics import residual_variance
from truefit.moments.factor import Factor
from truefit.solvers.solution import Solution


class FTest(NamedTuple):
    value: float
    df1: int
    df2: int
    p: float


def f_test(value: float, df1: int, df2: int) -> FTest:
    p = scipy.special.fdtrc(df1, df2, value) if df1 and df2 else math.nan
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
    # Under HC2 and HC3, extreme rows would swamp `matrix`, so each has its term here: a row of
    # changes to the coefficients on the unshifted columns, as pairs.
    swings: np.ndarray | None = None
    # If `matrix` is on the kept columns themselves, and as pairs, their shifts: see `SparseBasis`.
    shifts: np.ndarray | None = None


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

    @cached_property
    def whitening(self) -> Combinations:
        return whitening(self.factor)

    @cached_property
    def swings(self) -> Combinations | None:
        """The map from a row to how far each extreme row moves its fitted value."""
        if not self.meat or self.meat.swings is None:
            return None
        exponents = self.solution.line.exponents[:-1]
        return Combinations(self.meat.swings, exponents, np.zeros(len(exponents)))

    def among(self, coordinates: np.ndarray) -> np.ndarray:
        """The covariance, short of any swings, of combinations with the coordinates given."""
        if not self.meat or not self.df_resid:
            return coordinates.T @ coordinates * self.variance
        known, coordinates = self._known(coordinates), self._on_axes(coordinates)
        return coordinates.T @ self.meat.matrix @ coordinates * known * known[:, None]

    def variances(self, coordinates: np.ndarray, swings: np.ndarray | None) -> np.ndarray:
        """Of combinations, each given by a column of coordinates and one of any swings."""
        if not self.meat or not self.df_resid:
            return np.einsum("ij,ij->j", coordinates, coordinates) * self.variance
        known, coordinates = self._known(coordinates), self._on_axes(coordinates)
        matrix = self.meat.matrix
        variances = np.einsum("ij,ij->j", coordinates, plain_product(matrix, coordinates))
        if variances.min(initial=0) < 0:
            # Two-way clustering subtracts, and can truly go below zero. Rounding barely can.
            scale = np.einsum("ij,ij->j", coordinates, coordinates) * np.abs(matrix).max()
            variances = np.where(variances < -1e-13 * scale, np.nan, np.maximum(variances, 0))
        if swings is not None:
            variances += np.einsum("ij,ij->j", swings, swings)
        return variances * known

    def _on_axes(self, coordinates: np.ndarray) -> np.ndarray:
        axes = self.meat.axes if self.meat else None
        return coordinates if axes is None else plain_product(axes, coordinates)

    def _known(self, coordinates: np.ndarray) -> np.ndarray:
        """1 for each combination, or NaN if it depends on a row whose variance cannot be told."""
        if not self.meat or not len(self.meat.unknown):
            return np.ones(coordinates.shape[1])
        reliance = np.linalg.norm(self.meat.unknown @ coordinates, axis=0)
        return np.where(reliance > 1e-8 * np.linalg.norm(coordinates, axis=0), np.nan, 1.0)

    @cached_property
    def _parameters(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, np.ndarray]:
        """For the determined ones: positions in `params`, coordinates, swings, units' exponents."""
        factor, exponents = self.factor, self.factor.moments.exponents
        columns, coordinates = factor.kept, parameter_coordinates(factor)
        if len(factor.aliased) and self.solution.if_aliased != "drop":
            determined = ~involvement(factor).any(axis=0)
            columns, coordinates = columns[determined], coordinates[:, determined]
        swings = self.swings.matrix[0][:, columns] if self.swings else None
        units = self.solution.sums.exponent - exponents[columns]
        return columns - (not factor.intercept), coordinates, swings, units

    @property
    def _count(self) -> int:
        return self.factor.moments.predictors + self.factor.intercept

    def standard_errors(self) -> np.ndarray:
        positions, coordinates, swings, units = self._parameters
        out = np.full(self._count, np.nan)
        with np.errstate(over="ignore"):
            out[positions] = np.ldexp(np.sqrt(self.variances(coordinates, swings)), units)
        return out

    def matrix(self) -> np.ndarray:
        positions, coordinates, swings, units = self._parameters
        out, scaled = np.full((self._count, self._count), np.nan), self.among(coordinates)
        scaled = (scaled + scaled.T) / 2 + (0 if swings is None else swings.T @ swings)
        with np.errstate(over="ignore"):
            out[np.ix_(positions, positions)] = np.ldexp(scaled, units + units[:, None])
        return out

    def p_values(self, t: np.ndarray) -> np.ndarray:
        return 2 * scipy.special.stdtr(self.df or math.nan, -np.abs(t))

    def quantile(self, level: float) -> float:
        """How many standard errors an interval reaches each way."""
        return -float(scipy.special.stdtrit(self.df or math.nan, (1 - level) / 2))

    def wald(self, basis: np.ndarray, swings: np.ndarray | None, gaps: np.ndarray) -> FTest:
        """The F test that the combinations in orthonormal `basis` are off by `gaps` by chance."""
        with np.errstate(over="ignore"):  # a hypothesis may be wildly off
            if not self.meat:
                squares = ratio(gaps @ gaps, self.variance)
            else:
                squares = _squared_distance(gaps, self.among(basis), swings)
        return f_test(squares / len(gaps), len(gaps), self.df)

    def test_effects(self, which: Any) -> FTest:
        """The F test that some of the orthonormal columns after the intercept have no effect."""
        basis = np.eye(len(self.factor.kept))[:, which]
        swings = self._whitened_swings[:, which] if self.swings else None
        return self.wald(basis, swings, self.effects[which])

    @cached_property
    def effects(self) -> np.ndarray:
        return self.factor.effects(self.solution.target)

    @cached_property
    def _whitened_swings(self) -> np.ndarray:
        """What the swings do to `effects`, other than the intercept's."""
        from scipy.linalg import solve_triangular

        assert self.swings
        wanted, transpose = (
            self.swings.matrix[:, :, self.factor.kept],
            self.factor.inverse.swapaxes(1, 2),
        )
        found = np.zeros(wanted.shape[1:])
        for _ in range(3):  # each round mends what float64 lost in the one before
            missing = (wanted.swapaxes(1, 2) - exact_product(transpose, found)).sum(axis=0)
            found += solve_triangular(transpose[0], missing).T
        return found

    def overall(self) -> FTest:
        """The F test that every slope is zero."""
        first = int(self.factor.intercept)
        if not (count := len(self.factor.kept) - first):
            return f_test(math.nan, 0, self.df)
        if self.meat:
            return self.test_effects(slice(first, None))
        return f_test(ratio(self.solution.sums.explained / count, self.variance), count, self.df)


def _squared_distance(gaps: np.ndarray, covariance: np.ndarray, swings: np.ndarray | None) -> float:
    """gapsᵀ·(covariance + swingsᵀ·swings)⁻¹·gaps. NaN if that is singular, as it is with fewer
    clusters than restrictions."""
    if not np.isfinite(covariance).all():
        return math.nan
    variances, directions = np.linalg.eigh(covariance)
    least = 1e-13 * variances[-1]
    if swings is None:
        return np.sum((gaps @ directions) ** 2 / variances) if variances[0] > least else math.nan
    from scipy.linalg import qr, solve_triangular

    # With pivoting, and the huge rows first, the small ones keep their digits.
    roots = np.vstack([swings, (directions * np.sqrt(np.maximum(variances, 0))).T])
    upper, order = qr(roots[np.argsort(-np.abs(roots).max(axis=1))], mode="r", pivoting=True)
    if not upper.diagonal()[-1] ** 2 > least:
        return math.nan
    return np.sum(solve_triangular(upper[: len(gaps)], gaps[order], trans="T") ** 2)
