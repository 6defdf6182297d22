"""The lasso with thousands of active columns, and no moments.

Coordinate descent finds the columns and their signs, and conjugate gradients then their slopes.
"""

import math
from typing import NamedTuple

import numpy as np

from truefit.base.rows import Rows
from truefit.kernels.coordinate_descent import (
    Centred,
    conjugate_steps,
    correlate,
    descend,
    multiply,
)
from truefit.kernels.sparse_rows import inner
from truefit.model.solution import Solution, Sums, times_power_of_two
from truefit.solvers.lasso.columns import Columns
from truefit.solvers.lasso.problem import Form, Penalties, Segment, why_no_inference

_SWEEPS, _ROUNDS, _REFINEMENTS = 5, 400, 3
_STEPS_AT_ONCE, _MOST_STEPS = 20, 3000  # of conjugate gradients
_ROUNDING = 2.0**-51
_SMALL_GAP = 1e-10  # of the loss without slopes: the most for a fit that has converged


class _Point(NamedTuple):
    slopes: np.ndarray
    residuals: np.ndarray
    correlations: np.ndarray  # less the ridge's part


class _InverseNorms(NamedTuple):
    """Of the active columns' products, scaled. Infinite if the optimum may not be unique."""

    spectral: float = math.inf
    frobenius: float = math.inf


class Descent:
    """At one penalty. Each call of `solve` goes on from the last."""

    def __init__(self, rows: Rows, form: Form, penalty: Penalties, slopes: np.ndarray) -> None:
        self._columns = columns = Columns.of(rows, form, penalty.l2.item())
        self._form, self._penalty, exponents = form, penalty, columns.scaling.exponents
        level = min(times_power_of_two(penalty.l1.item(), -exponents.item(-1)), 1e150)
        with np.errstate(over="ignore"):
            self._thresholds = np.minimum(level * columns.factors, 1e150)
            slopes = np.ldexp(slopes, exponents[1:-1] - exponents[-1])
        self._ridges = penalty.l2.item() / columns.weight * columns.factors * columns.factors
        self._is_signed = (self._thresholds > 0) | form.positive  # these slopes stop at zero
        self._can_enter = columns.squares > 0
        self._sizes = np.sqrt(np.where(self._can_enter, columns.squares + self._ridges, 1.0))
        self._spread = math.sqrt(inner(columns.response, columns.response))
        self._point = self._at(np.where(self._can_enter & (np.abs(slopes) < 1e100), slopes, 0.0))
        self.error = math.inf

    def solve(self, error: float, *, is_rough: bool) -> None:
        """Until the slopes' error is estimated to be no more than this, or stops falling. A rough
        solution only takes that for the size of the conditions' violations, and has no `error`."""
        self._converge(error if is_rough else error / 1e4)
        if is_rough:
            return
        norms = self._inverse_norms()
        if math.isfinite(norms.spectral) and self._estimate(norms) > error:
            signs = np.sign(self._point.slopes)
            self._converge(error / norms.spectral / 10)
            if not np.array_equal(signs, np.sign(self._point.slopes)):
                norms = self._inverse_norms()
        self.error = self._estimate(norms)
        for _ in range(_REFINEMENTS):
            if self.error > error and math.isfinite(norms.spectral):
                self._refine(norms, error)

    def segment(self) -> Segment:
        columns, slopes = self._columns, self._point.slopes
        share = columns.response_share - inner(columns.predictors.shares, slopes)
        coefficients = np.zeros((2, 1, len(slopes) + 2))
        coefficients[0, 0] = share / math.sqrt(columns.weight), *slopes, -1.0
        ties = np.zeros((1, len(slopes) + 2), bool)
        errors = np.array([self.error if self._has_converged() else math.inf])
        return Segment(np.arange(len(slopes)), columns.scaling, coefficients, errors, ties)

    def solution(self) -> Solution:
        columns, (slopes, residuals, _) = self._columns, self._point
        residual, weighting = inner(residuals, residuals), columns.weighting
        sums = Sums(
            residual,
            max(self._spread**2 - residual, 0.0),
            2 * self._objective(slopes, residuals) - residual,
            columns.weight,
            columns.scaling.exponents.item(-1),
            *weighting,
        )
        gap, count, l2 = self._gap(), np.count_nonzero(slopes), self._penalty.l2.item()
        note = (
            f"With {count:,} active columns, the slopes' digits could not all be confirmed. The "
            "loss is within the duality gap of the least."
        )
        return Solution(
            "lasso",
            self.segment().line(0),
            sums,
            ridge=times_power_of_two(l2 * columns.weight, weighting.exponent),
            lasso=self._penalty.l1.item(),
            standardize=self._form.standardize,
            gap=sums._replace(residual=2 * gap, penalty=0.0).loss,
            df_model=None if l2 else int(count) + self._form.intercept,
            error=self.error,
            without_inference=why_no_inference(self._penalty),
            converged=self._has_converged(),
            notes=(note,) if self.error > 1e-10 else (),
        )

    def _has_converged(self) -> bool:
        return self.error <= 1e-10 or 2 * self._gap() <= _SMALL_GAP * self._spread**2

    def _at(self, slopes: np.ndarray) -> _Point:
        columns, active = self._columns, np.flatnonzero(slopes)
        multiply(columns.predictors, active, slopes[active], fitted := columns.response.copy())
        residuals, correlations = columns.response - fitted, np.empty(len(slopes))
        correlate(columns.predictors, np.arange(len(slopes)), residuals, correlations)
        correlations -= self._ridges * slopes
        return _Point(slopes, residuals, correlations * self._can_enter)

    def _objective(self, slopes: np.ndarray, residuals: np.ndarray) -> float:
        squares = inner(residuals, residuals) + inner(self._ridges * slopes, slopes)
        return squares / 2 + inner(self._thresholds, np.abs(slopes))

    def _magnitudes(self, correlations: np.ndarray) -> np.ndarray:
        return correlations if self._form.positive else np.abs(correlations)

    def _violations(self) -> np.ndarray:
        slopes, _, correlations = self._point
        outside = np.maximum(self._magnitudes(correlations) - self._thresholds, 0)
        return np.where(slopes != 0, correlations - self._thresholds * np.sign(slopes), outside)

    def _size(self) -> float:
        """That with which the slopes' error is compared."""
        slopes = self._point.slopes
        return max(math.sqrt(inner(self._columns.squares * slopes, slopes)), self._spread / 1000)

    def _converge(self, share: float) -> None:
        """Until the violations are this share of the slopes' size, or mere roundings."""
        columns, least, stalls = self._columns, math.inf, 0
        given = columns.predictors, columns.squares, self._ridges, self._thresholds
        for _ in range(_ROUNDS):
            violations, (slopes, residuals, _) = self._violations(), self._point
            norm, size = _norm(violations / self._sizes), self._size()
            rounding = _ROUNDING * (size + self._spread)
            stalls = stalls + 1 if least / 2 < norm < 1e3 * rounding else 0
            if norm <= max(share * size, rounding) or stalls == 2:
                return
            least, moving = min(least, norm), np.flatnonzero((slopes != 0) | (violations != 0))
            descend(*given, self._form.positive, moving, _SWEEPS, slopes, residuals)
            self._point = self._at(slopes)
            self._newton(max(share * size, rounding, norm / 1e4) / 2)

    def _newton(self, tolerance: float) -> None:
        """Towards the least objective at the present signs, stopping soon after one would change.
        The step is then cut until it helps, with the slopes that cross zero left there."""
        slopes, residuals, _ = self._point
        active = np.flatnonzero(slopes)
        own, is_signed = slopes[active], self._is_signed[active]
        solver = self._conjugate(active, self._violations()[active])
        while solver.advance(tolerance) and not (is_signed & (own * (own + solver.step) < 0)).any():
            pass
        before, trial = self._objective(slopes, residuals), slopes.copy()
        for halvings in range(30):
            moved = own + solver.step / 2**halvings
            is_crossed = is_signed & (own * moved < 0)
            trial[active] = np.where(is_crossed, 0.0, moved)
            point = self._at(trial)
            if not is_crossed.any() or self._objective(trial, point.residuals) < before:
                self._point = point
                return

    def _conjugate(self, active: np.ndarray, right: np.ndarray) -> "_ConjugateGradients":
        ridges, sizes = self._ridges[active], self._sizes[active]
        return _ConjugateGradients(self._columns.predictors, active, ridges, sizes, right)

    def _inverse_norms(self) -> _InverseNorms:
        """By inverse iteration, unless a ridge bounds them closely."""
        slopes, _, correlations = self._point
        active, count = np.flatnonzero(slopes), np.count_nonzero(slopes)
        if self._ridges[self._can_enter].all():
            bound = (self._sizes**2)[self._can_enter] / self._ridges[self._can_enter]
            if bound.max(initial=0) < 100:
                return _InverseNorms(
                    float(bound.max(initial=0)), _norm(bound[slopes[self._can_enter] != 0])
                )
        else:
            margins = 1e3 * _ROUNDING * self._sizes * (self._size() + self._spread)
            is_borderline = self._magnitudes(correlations) > self._thresholds - margins
            if (is_borderline & self._can_enter & (slopes == 0)).any():
                return _InverseNorms()
        vector, norms = np.random.default_rng(0).standard_normal(count), []
        for share in 1e-2 / math.sqrt(count or 1), 1e-2:
            solver = self._conjugate(active, vector * self._sizes[active])
            while solver.advance(tolerance := share * _norm(vector)):
                pass
            if not solver.norm <= tolerance:
                return _InverseNorms()
            norms.append(_norm(vector := solver.step * self._sizes[active]))
        return _InverseNorms(3 * norms[1] / (norms[0] or 1) + 1, 3 * norms[0])

    def _estimate(self, norms: _InverseNorms) -> float:
        """As if the violations lay in the direction that the columns determine least."""
        size = self._size()
        if not size or not math.isfinite(norms.spectral):
            return float(size > 0)
        error = norms.spectral * _norm(self._violations() / self._sizes)
        return min((error + (1 + norms.frobenius) * _ROUNDING * (size + self._spread)) / size, 1.0)

    def _refine(self, norms: _InverseNorms, error: float) -> None:
        """A step of iterative refinement, whose length measures the error. That is far below
        `_estimate` where a weak ridge alone determines most directions, as on wide data."""
        slopes, size = self._point.slopes.copy(), self._size()
        active = np.flatnonzero(slopes)
        solver = self._conjugate(active, self._violations()[active])
        while solver.advance(error * size / norms.spectral / 100):
            pass
        slopes[active] += solver.step
        if (self._is_signed & (slopes * self._point.slopes < 0)).any():
            return
        self._point = self._at(slopes)
        unsolved = solver.norm + _norm((self._violations() / self._sizes)[slopes == 0])
        # The perturbation bound of least squares, for roundings of the columns.
        rounding = math.sqrt(norms.spectral) * (size + self._spread)
        rounding += norms.frobenius * _norm(self._point.residuals)
        distance = 3 * _norm(solver.step * self._sizes[active]) + norms.spectral * unsolved
        self.error = min((distance + 4 * _ROUNDING * rounding) / size, 1.0)

    def _gap(self) -> float:
        """The objective less that of the dual at the residuals, shrunk until they are feasible."""
        (slopes, residuals, correlations), thresholds = self._point, self._thresholds
        magnitudes = self._magnitudes(correlations)
        is_over = (magnitudes > thresholds) & (thresholds > 0)
        shrink = float((thresholds[is_over] / magnitudes[is_over]).min(initial=1.0))
        squares = inner(residuals, residuals) + inner(self._ridges * slopes, slopes)
        slack = thresholds * np.abs(slopes) - shrink * correlations * slopes
        gap = (1 - shrink) ** 2 * squares / 2 + np.abs(slack).sum()
        if (ridges := self._ridges[self._can_enter]).all():  # the objective is strongly convex
            bound = (self._violations()[self._can_enter] ** 2 / ridges).sum() / 2
            gap = min(gap, bound) if self._penalty.l1.item() else bound
        roundings = _ROUNDING * math.sqrt(len(residuals) + len(slopes))
        return float(gap) + roundings * self._objective(slopes, residuals)


class _ConjugateGradients:
    """For (XᵀX + ridges)·step = right on some columns, with the diagonal as the preconditioner."""

    def __init__(
        self,
        matrix: Centred,
        active: np.ndarray,
        ridges: np.ndarray,
        sizes: np.ndarray,
        right: np.ndarray,
    ) -> None:
        self._system = matrix, active, ridges, 1 / sizes**2
        self._vectors = np.array([np.zeros(len(right)), -right, right / sizes**2, right])
        self._fitted, self._steps = np.empty(len(matrix.unit)), 0
        self.step, self.norm = self._vectors[0], math.inf

    def advance(self, tolerance: float) -> bool:
        """A few steps. Returns whether more would help."""
        self.norm, would_help = conjugate_steps(
            *self._system, tolerance, _STEPS_AT_ONCE, self._vectors, self._fitted
        )
        self._steps += _STEPS_AT_ONCE
        return would_help and self._steps < _MOST_STEPS


def _norm(vector: np.ndarray) -> float:
    return math.sqrt(inner(vector, vector))
