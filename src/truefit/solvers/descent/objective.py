"""The loss as a function of a position, in the coordinates where a descent takes its steps."""

import math
from functools import cached_property, partial

import numpy as np

from truefit.kernels import regression
from truefit.model.combination import Line
from truefit.model.solution import Sums, line_of
from truefit.moments import Moments
from truefit.moments.factorising import column_norms
from truefit.solvers.descent.eigenvalue import largest_eigenvalue
from truefit.solvers.direct.penalised import with_penalties

# Past this many columns LAPACK wakes BLAS's threads, which then spin while the epochs run.
_DENSE_EIGENVALUES = 32


class Objective:
    """The loss for moments with one response.

    A position has an entry for the intercept, even where there is none, and one for each
    predictor. It multiplies the moments' columns times `factors`, which makes them standardised
    or leaves them as the user gave them. The response keeps the moments' power of two, so that
    no loss overflows. A factor of 0 sets a column aside.
    """

    def __init__(self, moments: Moments, intercept: bool, ridge: float, standardise: bool) -> None:
        moments = moments.centred() if standardise and intercept else moments.about_zero()
        moments = moments.about(moments.scaling.with_zeros_unscaled())
        moments, ridges = with_penalties(moments, ridge) if ridge else (moments, None)
        self._norms = column_norms(moments, intercept, ridges)
        self._work = regression.workspace(moments.width)
        self.moments, self.intercept, self.ridge = moments, intercept, ridge
        self.size, self.weight = moments.width - 1, float(moments.gram[0, 0])
        self.exponent = int(moments.scaling.exponents[-1])
        self.spreads, _, penalties = self._norms
        self.is_varying = self._norms.is_varying[:-1]
        if standardise:
            squares = np.where(self.is_varying, (self.spreads**2 + penalties)[:-1], np.inf)
            self.factors = np.sqrt(self.weight / squares)
        else:
            self.factors = np.ldexp(1.0, moments.scaling.exponents[:-1])
        self.factors[0] = intercept
        with np.errstate(over="ignore"):
            self.penalties = penalties[:-1] * self.factors * self.factors / self.weight
        self._vector = np.zeros((2, moments.width))
        self._vector[0, -1] = -1.0
        self._gradient_factors = self.factors / self.weight

    @property
    def null_loss(self) -> float:
        """At zero slopes, with the best intercept."""
        return float(self.spreads[-1]) ** 2 / (2 * self.weight)

    @cached_property
    def hessian(self) -> np.ndarray:
        matrix = self.moments.matrix(np.arange(self.size))
        with np.errstate(over="ignore", invalid="ignore"):
            matrix *= self._gradient_factors
            matrix *= self.factors[:, None]
        matrix.flat[:: self.size + 1] += self.penalties
        return matrix

    @cached_property
    def curvature(self) -> float:
        """L, the Hessian's largest eigenvalue."""
        scale = float(self.hessian.diagonal().max())
        if not 0 < scale < math.inf:
            return scale
        if self.size <= _DENSE_EIGENVALUES:
            return float(np.linalg.eigvalsh(self.hessian / scale)[-1]) * scale
        return largest_eigenvalue(partial(np.einsum, "ij,j", self.hessian), self.size, 1e-10)

    def measure(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss and its gradient, with no digits lost however good the fit."""
        residual, _, penalty = self._squares(position)
        gradient = self._work.gradient[: self.size] * self._gradient_factors
        return (max(residual, 0.0) + penalty) / (2 * self.weight), gradient

    def losses(self, positions: np.ndarray) -> np.ndarray:
        """The loss at each of many positions, found from that at the last or, in a run that is
        diverging, the first."""
        last, first = self.measure(positions[-1]), self.measure(positions[0])
        which, (loss, gradient) = (-1, last) if last[0] <= first[0] else (0, first)
        offsets = positions - positions[which]
        changes = np.einsum("ij,ij->i", offsets, offsets @ self.hessian / 2 + gradient)
        return np.maximum(loss + changes, 0.0)

    def sums(self, position: np.ndarray) -> Sums:
        residual, explained, penalty = self._squares(position)
        return Sums.of(self.moments, self.size, max(residual, 0.0), explained, penalty)

    def line(self, position: np.ndarray) -> Line:
        self._vector[0, :-1] = position * self.factors
        return line_of(self.moments, self.size, self._vector.copy())

    def user_loss(self, losses: np.ndarray | float) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.ldexp(losses, 2 * self.exponent)

    def params(self, positions: np.ndarray) -> np.ndarray:
        """A position, or rows of them, as `Fit.params` would have it."""
        values, shifts = positions * self.factors, self.moments.scaling.shifts
        values[..., 0] += shifts[-1] - values @ shifts[:-1]
        values = np.ldexp(values, self.exponent - self.moments.scaling.exponents[:-1])
        return values if self.intercept else values[..., 1:]

    def position(self, params: np.ndarray) -> np.ndarray:
        """The reverse of `params`. The intercept takes over from a column set aside."""
        values, shifts = (
            params if self.intercept else np.r_[0.0, params],
            self.moments.scaling.shifts,
        )
        values = np.ldexp(values, self.moments.scaling.exponents[:-1] - self.exponent)
        values[0] += values @ shifts[:-1] - shifts[-1]
        return np.divide(values, self.factors, out=np.zeros(self.size), where=self.factors > 0)

    def _squares(self, position: np.ndarray) -> tuple[float, float, float]:
        np.multiply(position, self.factors, out=self._vector[0, :-1])
        return regression.measure(
            self.moments.gram,
            self._norms,
            self.size,
            self.size,
            self.intercept,
            self._vector,
            self._work,
        )
