"""The covariance of the estimates, and the t and F distributions that tests refer to."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy  # its submodules load when first used, which a mere prediction never does

from truefit.base.rows import Rows
from truefit.inference.aliasing import involvement
from truefit.inference.coordinates import exact_product, parameter_coordinates
from truefit.inference.f_tests import FTest, f_test
from truefit.inference.leverage import Leverage
from truefit.inference.meat import Meat
from truefit.inference.selection import take_rows
from truefit.inference.sparse_basis import QuadraticForm, SparseBasis
from truefit.inference.statistics import residual_variance
from truefit.model.combination import Combinations, plain_product
from truefit.model.solution import Solution
from truefit.moments.factor import Factor

_RESIDUAL_ERROR = 1e-13  # of the residuals as summed, relative to the response's norm
_SUBTRACTION_ERROR, _MAX_RESOLUTION = 1e-12, 1e-8  # relative to the classical variance


def ratio(numerator: Any, denominator: Any) -> Any:
    """Division in which a perfect fit's zero gives infinity, and nothing over nothing NaN."""
    with np.errstate(all="ignore"):
        return np.divide(numerator, denominator)


class _Parameters(NamedTuple):
    """Those that the data determine, with a column for each in the matrices."""

    positions: np.ndarray  # in `params`
    coordinates: np.ndarray
    dfbetas: np.ndarray | None
    loadings: np.ndarray | None  # if there is a quicker way to them than from the coordinates
    units: np.ndarray  # as exponents


class _Variances(NamedTuple):
    values: np.ndarray
    roundings: np.ndarray | float = 0.0  # within which a value cannot be told from zero

    @property
    def is_zero(self) -> np.ndarray:
        return np.abs(self.values) < self.roundings

    @property
    def positive(self) -> np.ndarray:
        """With NaN for any that is zero or negative, which says nothing of an estimate's error."""
        return np.where(self.values < self.roundings, np.nan, self.values)


@dataclass(frozen=True)
class Covariance:
    solution: Solution
    factor: Factor
    meat: Meat | None  # None for the classical estimator
    is_instrumented: bool = False

    @property
    def tests_by_squares(self) -> bool:
        """Whether a test may compare sums of squares. If not, it must be a Wald test."""
        return not self.meat and not self.is_instrumented

    @property
    def df(self) -> int:
        """The degrees of freedom of tests and intervals."""
        own = self.meat.estimator.df if self.meat else None
        return self.df_resid if own is None else own

    @property
    def df_resid(self) -> int:
        return self.solution.df_resid

    @property
    def variance(self) -> float:
        return residual_variance(self.solution.sums, self.df_resid)

    @cached_property
    def leverage(self) -> Leverage:
        return Leverage(self.factor)

    @cached_property
    def _basis(self) -> SparseBasis | None:
        """The meat's, if it is not on orthonormal axes."""
        shifts = self.meat.shifts if self.meat else None
        return None if shifts is None else SparseBasis(self.factor, shifts)

    @cached_property
    def dfbetas(self) -> Combinations | None:
        """The map from a row to how far each extreme row moves its fitted value."""
        if not self.meat or self.meat.dfbetas is None:
            return None
        return Combinations(self.meat.dfbetas, self.solution.line.scaling[:-1].unshifted())

    def _among(
        self, coordinates: np.ndarray, loadings: np.ndarray | None = None, shows_rank: bool = False
    ) -> np.ndarray:
        """The covariance, short of any DFBETAs, of combinations with the coordinates given."""
        if not self.meat or not self.df_resid:
            return coordinates.T @ coordinates * self.variance
        loadings = self._loadings(coordinates) if loadings is None else loadings
        known = self._known(coordinates)
        return self.meat.covariance(loadings, shows_rank=shows_rank) * known * known[:, None]

    def _variances(
        self,
        coordinates: np.ndarray,
        dfbetas: np.ndarray | None,
        loadings: np.ndarray | None = None,
    ) -> _Variances:
        """Of combinations, each given by a column of coordinates and one of any DFBETAs."""
        if not self.meat or not self.df_resid:
            return _Variances(_squared_lengths(coordinates) * self.variance)
        loadings = self._loadings(coordinates) if loadings is None else loadings
        variances = self.meat.variances(loadings) * self._known(coordinates)
        if dfbetas is not None:
            variances += np.einsum("ij,ij->j", dfbetas, dfbetas)
        # The check costs as much as the variances, and many of them repay ruling it out.
        if len(variances) > len(coordinates) and self._is_positive_definite:
            return _Variances(variances)
        roundings = self.meat.roundings(loadings) + self._resolution * _squared_lengths(coordinates)
        if self.solution.sums.is_perfect:  # where zero is the right answer
            variances[np.abs(variances) < roundings], roundings = 0.0, 0 * roundings
        return _Variances(variances, roundings)

    @cached_property
    def _is_positive_definite(self) -> bool:
        """Whether every combination's variance is known to be clear of its roundings."""
        if not self.meat or self._basis:
            return False
        eigenvalues = np.linalg.eigvalsh(self.meat.matrix)
        return bool((eigenvalues > 1e-12 * eigenvalues.max(initial=0) + self._resolution).all())

    @cached_property
    def _resolution(self) -> float:
        """The least robust variance of a unit combination that is more than the scores' errors.

        Where the scores cancel, as they do in a cluster with an intercept of its own, those errors
        are all that is left.
        """
        assert self.meat
        sums, error = self.solution.sums, self.solution.error + _RESIDUAL_ERROR
        share = self.factor.error_bound**2 + _SUBTRACTION_ERROR * self.meat.estimator.subtracts
        resolution = error**2 * (sums.explained + sums.residual) + share * self.variance
        return min(resolution, _MAX_RESOLUTION * self.variance)

    def _loadings(self, coordinates: np.ndarray) -> np.ndarray:
        """The same combinations, as the meat takes them."""
        if self._basis:
            return self._basis.loadings(coordinates)
        axes = self.meat.axes if self.meat else None
        return coordinates if axes is None else plain_product(axes, coordinates)

    def of_combinations(self, coordinates: np.ndarray, dfbetas: np.ndarray | None) -> np.ndarray:
        """The variance of each combination, given by a column of each, or NaN if there is none."""
        return self._variances(coordinates, dfbetas).positive

    def of_means(self, rows: Rows) -> Callable[[Rows], np.ndarray]:
        """A function from runs of these rows to the variances of their fitted values."""
        if not self.meat or not self.df_resid:
            return lambda part: self.leverage.squared_lengths(part) * self.variance

        def by_coordinates(part: Rows) -> np.ndarray:
            dfbetas = self.dfbetas.of(part) if self.dfbetas else None
            return self.of_combinations(self.leverage.whitening.of(part), dfbetas)

        basis, has_extremes = self._basis, self.dfbetas or self.meat.undetermined is not None
        # The whole covariance costs as much as so many rows do.
        if not basis or has_extremes or rows.sparse is None or rows.count < len(basis.shifts):
            return by_coordinates
        form = self._on_sparse_basis

        def by_entries(part: Rows) -> np.ndarray:
            variances, is_unsure = form.of(basis.entries(part))
            is_unsure |= variances < 100 * self._resolution
            if len(again := np.flatnonzero(is_unsure)):
                variances[again] = by_coordinates(take_rows(part, again))
            return variances

        return by_entries

    @cached_property
    def _on_sparse_basis(self) -> QuadraticForm:
        assert self.meat and self._basis
        return QuadraticForm.of_matrix(
            self.meat.covariance(self._basis.inverse_gram, shows_rank=True)
        )

    def _known(self, coordinates: np.ndarray) -> np.ndarray:
        """1 for each combination, or NaN if it depends on a row whose variance cannot be told."""
        if not self.meat or self.meat.undetermined is None:
            return np.ones(coordinates.shape[1])
        reliance = np.linalg.norm(self.meat.undetermined @ coordinates, axis=0)
        return np.where(reliance > 1e-8 * np.linalg.norm(coordinates, axis=0), np.nan, 1.0)

    @cached_property
    def _parameters(self) -> _Parameters:
        factor, exponents = self.factor, self.factor.moments.scaling.exponents
        columns, coordinates = factor.kept, parameter_coordinates(factor)
        loadings = self._basis.parameter_loadings() if self._basis else None
        if len(factor.aliased) and self.solution.if_aliased != "drop":
            determined = ~involvement(factor).any(axis=0)
            columns, coordinates = columns[determined], coordinates[:, determined]
            loadings = None if loadings is None else loadings[:, determined]
        dfbetas = self.dfbetas.matrix[0][:, columns] if self.dfbetas else None
        units = self.solution.sums.exponent - exponents[columns]
        return _Parameters(columns - (not factor.intercept), coordinates, dfbetas, loadings, units)

    @property
    def _count(self) -> int:
        return self.factor.moments.predictors + self.factor.intercept

    @cached_property
    def _parameter_variances(self) -> _Variances:
        _, coordinates, dfbetas, loadings, _ = self._parameters
        return self._variances(coordinates, dfbetas, loadings)

    def standard_errors(self) -> np.ndarray:
        out, roots = np.full(self._count, np.nan), np.sqrt(self._parameter_variances.positive)
        with np.errstate(over="ignore"):
            out[self._parameters.positions] = np.ldexp(roots, self._parameters.units)
        return out

    def matrix(self) -> np.ndarray:
        positions, coordinates, dfbetas, loadings, units = self._parameters
        out, scaled = np.full((self._count,) * 2, np.nan), self._among(coordinates, loadings)
        scaled = (scaled + scaled.T) / 2 + (0 if dfbetas is None else dfbetas.T @ dfbetas)
        is_zero = self._parameter_variances.is_zero
        scaled[is_zero], scaled[:, is_zero] = np.nan, np.nan
        with np.errstate(over="ignore"):
            out[np.ix_(positions, positions)] = np.ldexp(scaled, units + units[:, None])
        return out

    def notes(self) -> list[str]:
        """Why any robust standard errors are NaN."""
        if not self.meat:
            return []
        found, variances = [], self._parameter_variances
        if self.meat.undetermined is not None:
            count = len(self.meat.undetermined)
            found.append(
                f"{self.meat.estimator.name} is undefined for an estimate that rests on a row of "
                f"leverage 1 ({count:,} such row{'s' * (count != 1)} here), so its error is NaN."
            )
        if variances.is_zero.any():
            found.append(
                "Some standard errors are NaN because the scores behind them cancel or vanish, as "
                "for a term that is fitted within each cluster, or a level with one row."
            )
        if (variances.values < -variances.roundings).any():
            found.append("Some standard errors are NaN because their variances came out negative.")
        return found

    def p_values(self, t: np.ndarray) -> np.ndarray:
        return 2 * scipy.special.stdtr(self.df or math.nan, -np.abs(t))

    def quantile(self, level: float) -> float:
        """How many standard errors an interval reaches each way."""
        return -float(scipy.special.stdtrit(self.df or math.nan, (1 - level) / 2))

    def wald(self, basis: np.ndarray, dfbetas: np.ndarray | None, gaps: np.ndarray) -> FTest:
        """The F test that the combinations in orthonormal `basis` are off by `gaps` by chance."""
        if not self.can_test(len(gaps)):
            return f_test(math.nan, len(gaps), self.df)
        with np.errstate(over="ignore"):  # a hypothesis may be wildly off
            if not self.meat or not self.df_resid:
                squares = ratio(gaps @ gaps, self.variance)
            else:
                loadings = self._loadings(basis)
                covariance = self._among(basis, loadings, shows_rank=True)
                least = self.meat.roundings(loadings).max() + self._resolution
                squares = _squared_distance(gaps, covariance, dfbetas, least)
        return f_test(squares / len(gaps), len(gaps), self.df)

    def can_test(self, restrictions: int) -> bool:
        max_rank = self.meat.estimator.max_rank if self.meat else None
        return max_rank is None or restrictions <= max_rank

    @cached_property
    def effects(self) -> np.ndarray:
        return self.factor.effects(self.solution.target)

    @cached_property
    def _whitened_dfbetas(self) -> np.ndarray:
        """What the DFBETAs do to `effects`, other than the intercept's."""
        from scipy.linalg import solve_triangular

        assert self.dfbetas
        wanted, transpose = (
            self.dfbetas.matrix[:, :, self.factor.kept],
            self.factor.inverse.swapaxes(1, 2),
        )
        found = np.zeros(wanted.shape[1:])
        for _ in range(3):  # each round restores what float64 lost in the one before
            missing = (wanted.swapaxes(1, 2) - exact_product(transpose, found)).sum(axis=0)
            found += solve_triangular(transpose[0], missing).T
        return found

    def overall(self) -> FTest:
        """The F test that every slope is zero."""
        first = int(self.factor.intercept)
        count = len(self.factor.kept) - first
        if not count or not self.can_test(count):
            return f_test(math.nan, count, self.df)
        if not self.tests_by_squares:
            dfbetas = self._whitened_dfbetas[:, first:] if self.dfbetas else None
            return self.wald(np.eye(first + count)[:, first:], dfbetas, self.effects[first:])
        return f_test(ratio(self.solution.sums.explained / count, self.variance), count, self.df)


def _squared_lengths(columns: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", columns, columns)


def _squared_distance(
    gaps: np.ndarray, covariance: np.ndarray, dfbetas: np.ndarray | None, least: float
) -> float:
    """gapsᵀ·(covariance + dfbetasᵀ·dfbetas)⁻¹·gaps. NaN if that is singular, as it is with fewer
    clusters than restrictions, or has a variance below `least`."""
    if not np.isfinite(covariance).all():
        return math.nan
    from scipy.linalg import lapack, qr, solve_triangular

    least = max(least, 1e-13 * covariance.diagonal().max())
    if dfbetas is None:
        lower, order, rank, _ = lapack.dpstrf(covariance.T, least, lower=True, overwrite_a=True)
        # LAPACK does not hold the first pivot to the tolerance.
        if rank < len(gaps) or not lower[0, 0] ** 2 > least:
            return math.nan
        return np.sum(solve_triangular(lower, gaps[order - 1], lower=True, check_finite=False) ** 2)
    variances, directions = np.linalg.eigh(covariance)
    # With pivoting, and the huge rows first, the small ones keep their digits.
    roots = np.vstack([dfbetas, (directions * np.sqrt(np.maximum(variances, 0))).T])
    upper, order = qr(roots[np.argsort(-np.abs(roots).max(axis=1))], mode="r", pivoting=True)
    if not upper.diagonal()[-1] ** 2 > least:
        return math.nan
    return np.sum(solve_triangular(upper[: len(gaps)], gaps[order], trans="T") ** 2)
