"""The Cholesky factor of the moments, and the regressions and error bounds that it gives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import scipy

from truefit.base import threads
from truefit.kernels import regression
from truefit.kernels.cholesky import ColumnNorms
from truefit.moments.state import EXACT_EPSILON, Moments

_SHARED_COLUMNS, _RUN = 150, 8  # from which threads share the responses, so many at a time


def residual_df(nobs: int, df_model: float) -> float:
    """The residual degrees of freedom, for every fit and solver."""
    return max(nobs - df_model, 0)


class Inverses(Protocol):
    """T as pairs, and then G⁻¹, with spare rows and columns. They may be made when first read."""

    def __getitem__(self, which: int, /) -> np.ndarray: ...


@dataclass(slots=True)
class Factor:
    """T with T·G·Tᵀ = I, where G is the moments' (penalised) matrix on the kept columns."""

    moments: Moments
    intercept: bool
    norms: ColumnNorms
    kept: np.ndarray  # columns of the moments, in the order taken
    inverses: Inverses
    aliased: np.ndarray
    relations: np.ndarray  # row i: the multiples of the kept columns that make up aliased[i]
    relation_residuals: np.ndarray  # the norm of each relation's residuals
    epsilon: float = 2.0**-104  # of the arithmetic that made it

    @property
    def inverse(self) -> np.ndarray:
        """T, with its high and low parts on the first axis."""
        return self.inverses[0][:, : len(self.kept), : len(self.kept)]

    @property
    def covariance(self) -> np.ndarray:
        """G⁻¹"""
        return self.inverses[1][: len(self.kept), : len(self.kept)]

    @property
    def spreads(self) -> np.ndarray:
        return self.norms.spreads

    @property
    def tolerances(self) -> np.ndarray:
        return self.norms.tolerances

    @property
    def penalties(self) -> np.ndarray:
        return self.norms.penalties

    @property
    def error_bound(self) -> float:
        """A bound on the relative error of a variance or a leverage computed from this."""
        noise = self.moments.noise + self.epsilon * self.moments.squares
        rounding = 2.0**-52 * self._magnification * self.is_well_conditioned
        uniform = 0.0 if self.intercept else noise[0] / self.moments.gram[0, 0]
        return float(self.covariance.diagonal() @ noise[self.kept] + uniform) + rounding + 2.0**-50

    @property
    def variance_error(self) -> float:
        """The same for the parameters' own variances, which is smaller where they are many."""
        noise = (self.moments.noise + self.epsilon * self.moments.squares)[self.kept]
        covariance = self.covariance
        errors = np.einsum("ij,ij,j->i", covariance, covariance, noise) / covariance.diagonal()
        return float(errors.max(initial=0) + self.moments.relative_error)

    @property
    def unexplained_shares(self) -> np.ndarray:
        """Of each kept column's spread, what those before it leave over."""
        return 1 / (self.inverse[0].diagonal() * self.spreads[self.kept])

    @property
    def sensitivity(self) -> float:
        """The most that the scaled coefficients can move for a unit change in fitted values."""
        return math.sqrt(self.covariance.diagonal() @ self.spreads[self.kept] ** 2)

    @property
    def is_well_conditioned(self) -> bool:
        """Whether a row can be taken to orthonormal coordinates in float64."""
        return self._magnification < 3000

    @property
    def _magnification(self) -> float:
        return math.sqrt(self.covariance.diagonal() @ self.moments.squares[self.kept])

    @property
    def df_model(self) -> float:
        """The trace of the hat matrix: without a penalty, the rank as an int."""
        if not np.count_nonzero(self.penalties):
            return len(self.kept)
        return len(self.kept) - float(self.covariance.diagonal() @ self.penalties[self.kept])

    @property
    def df_resid(self) -> float:
        return residual_df(self.moments.nobs, self.df_model)

    def measure(self, target: int, coefficients: np.ndarray) -> tuple[np.ndarray, float]:
        """Half the penalised gradient for every column, and the residual sum of squares."""
        work = regression.workspace(width := self.moments.width)
        arguments = self.moments.gram, self.norms, width, target, self.intercept
        return work.gradient[:width], regression.measure(*arguments, coefficients, work)[0]

    @property
    def relation_tolerances(self) -> np.ndarray:
        """For each aliased column, the norm within which its relation holds."""
        return self.tolerances[self.aliased] + np.abs(self.relations) @ self.tolerances[self.kept]

    @property
    def relation_errors(self) -> np.ndarray:
        """For each aliased column, the error of the sum of squares that its relation leaves."""
        return self._over_relations(self.moments.noise)

    @property
    def is_sure_of_aliasing(self) -> bool:
        """Whether the exact tier would not tell any better that each relation holds."""
        if not len(self.aliased):
            return True
        unavoidable = 2 * EXACT_EPSILON * self._over_relations(self.moments.squares)
        return bool(
            (self.relation_errors <= 1e-4 * self.relation_tolerances**2 + unavoidable).all()
        )

    def _over_relations(self, squares: np.ndarray) -> np.ndarray:
        return squares[self.aliased] + self.relations**2 @ (squares[self.kept] * (self.kept > 0))

    def is_varying(self, columns: np.ndarray) -> np.ndarray:
        return self.norms.is_varying[columns]

    def effects(self, target: int) -> np.ndarray:
        """A column's orthonormal coordinates. Their squares are its sequential sums of squares."""
        if self.epsilon >= 2.0**-52:
            # A float64 factor would leak large effects into later ones. Refined slopes do not.
            slopes = self.solve(target).coefficients[0, self.kept]
            return scipy.linalg.solve_triangular(self.inverse[0].T, slopes, check_finite=False)
        out = np.empty(len(self.kept))
        regression.whiten_column(self.moments.gram, self.kept, self.inverses[0], target, out)
        return out

    def solve_each(self, targets: Sequence[int]) -> list["Regression"]:
        """Regress several columns, on as many threads as are worth using."""
        if len(self.kept) < _SHARED_COLUMNS:
            return [*map(self.solve, targets)]
        regressions = [self.solve(targets[0])]  # alone, since it may have to make the inverses
        runs = [(start, start + _RUN) for start in range(1, len(targets), _RUN)]
        for part in threads.in_order(lambda *run: [*map(self.solve, targets[slice(*run)])], runs):
            regressions += part
        return regressions

    def solve(self, target: int) -> "Regression":
        """Regress a column on the kept ones."""
        moments, norms, kept = self.moments, self.norms, self.kept
        vector, work = np.zeros((2, width := moments.width)), regression.workspace(width)
        leading = max(moments.predictors, kept.item(-1) if len(kept) else 0) + 1
        residual, explained, penalty, error, size, residual_error = regression.regress(
            moments.gram,
            moments.noise,
            norms,
            kept,
            self.inverses[0],
            self.inverses[1],
            leading,
            target,
            self.intercept,
            vector,
            work,
        )
        found = Regression(vector, residual, explained, penalty, error, residual_error)
        return found.relative_to(size, norms.spreads.item(target), moments.is_exact)


@dataclass(slots=True)
class Regression:
    """A solution on the moments' scaled and shifted columns."""

    coefficients: np.ndarray  # pairs for every column: -1 for the target, 0 for those not kept
    residual: float  # sum of squares
    explained: float
    penalty: float
    error: float  # of the slopes, relative, as `Fit.digits` reports it
    residual_error: float
    cancels: bool = False  # whether its terms are far larger than their sum
    is_close: bool = True  # and than the residuals
    is_shortest: bool = True  # False where some aliased columns could not share the slopes
    is_refined: bool = False  # on the rows, so that it is more precise than the moments

    def relative_to(self, size: float, spread: float, is_exact: bool) -> "Regression":
        """Judges an absolute `error` by the scaled slopes' size and the target's spread."""
        self.error = self.error / size if size else 0.0
        if self.error > 1e-8 and is_exact:  # the factor behind the estimate is itself coarse
            self.error *= 20
        self.cancels = size > 1000 * spread
        self.is_close = (size + spread) ** 2 >= 1e7 * self.residual
        return self
