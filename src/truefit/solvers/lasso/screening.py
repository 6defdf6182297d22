"""Which columns a working set should hold, and whether those outside it rightly have no slope."""

from functools import partial
from typing import NamedTuple

import numpy as np

from truefit.base.errors import require_observations
from truefit.base.partitions import Partitions
from truefit.kernels.correlations import raise_scores
from truefit.model.solution import times_power_of_two
from truefit.moments.precision import fits_scaling
from truefit.solvers.lasso import passes
from truefit.solvers.lasso.problem import Form, Penalties, Segment

# Of a correlation, relative to the norms of its column and of the terms that make the residuals.
_CORRELATION_ERROR = 1e-11
_VARIANCE_ERROR = 1e-13  # relative to the sum of squares
_COPY_ERROR = 1e-14
_HUGE = 1e300


class Verdict(NamedTuple):
    """On optima for successive penalties, from a working set."""

    passed: int  # how many of the first hold for all the columns
    failures: int  # how many columns the next one fails on
    scores: np.ndarray  # each column's greatest correlation over its threshold, from there on


class Screen:
    """It works in float64, so it passes only the columns that clearly meet their conditions."""

    def __init__(self, blocks: Partitions, form: Form) -> None:
        for from_every_row in False, True:
            scales = blocks.fold(partial(passes.measure, from_every_row), passes.Scales.merge)
            require_observations(scales.weighting.nobs)
            with np.errstate(all="ignore"):
                totals = blocks.fold(partial(passes.total, scales), passes.Totals.merge)
            if fits_scaling(totals.squares.sum()):
                break
        self.form, self.weight = form, totals.sums.item(0)
        self.exponent: int = scales.scaling.exponents.item(-1)  # the response's
        sums, squares, products = totals.sums, totals.squares, totals.with_response
        shifts = scales.scaling.shifts
        factors, self._probes = self._factors(scales, totals)[1:-1], totals.probes[:, 1:-1]
        if form.intercept:
            products = products - sums * (sums[-1] / self.weight)
        else:
            products = products + shifts * sums[-1] + shifts[-1] * (sums + shifts * self.weight)
            squares = np.maximum(squares + shifts * (2 * sums + shifts * self.weight), 0)
            scales = scales._replace(scaling=scales.scaling.unshifted())
            # Columns that differ by a constant are no copies here.
            self._probes = self._probes + shifts[1:-1] * np.array([[0.3], [0.7]])
        self.scales, self.norms, self.factors = scales, np.sqrt(squares), factors
        self._sums = sums if form.intercept else np.zeros(len(sums))
        self.at_zero = products[1:-1]  # the correlations where there are no slopes
        # An unpenalised column fails any test, and a column of zeros none.
        self._reciprocals = (squares[1:-1] > 0) / np.maximum(factors, 1 / _HUGE)
        self.copies: dict[int, int] = {}  # columns that are set aside, with their originals

    def _factors(self, scales: passes.Scales, totals: passes.Totals) -> np.ndarray:
        """Each column's threshold at a penalty of 1, or a little less."""
        if not self.form.standardize:
            return np.ldexp(self.weight, np.minimum(-scales.scaling.exponents, 960))
        centred = totals.squares * (1 - _VARIANCE_ERROR) - totals.sums**2 / self.weight
        return np.sqrt(self.weight * np.maximum(centred, 0))

    def spreads(self, columns: np.ndarray) -> np.ndarray:
        """As in `Problem`."""
        own = 1 + columns
        variances = self.norms[own] ** 2 / self.weight - (self._sums[own] / self.weight) ** 2
        return np.ldexp(np.sqrt(np.maximum(variances, 0)), self.scales.scaling.exponents[own])

    def unpenalised(self) -> np.ndarray:
        """The constant columns, if standardising leaves them with no threshold."""
        return np.flatnonzero((self.factors == 0) & (self.norms[1:-1] > 0))

    def judge_zeros(self, l1: float) -> Verdict:
        scores, level = np.zeros(len(self.factors)), times_power_of_two(l1, -self.exponent)
        margin, is_outside = _CORRELATION_ERROR * self.norms[-1], np.ones(len(scores), bool)
        return Verdict(0, self._failures(self.at_zero, margin, level, is_outside, scores), scores)

    def judge(self, segment: Segment, penalties: Penalties, correlations: np.ndarray) -> Verdict:
        """The correlations are on the scale of the segment's response."""
        scores, is_outside = np.zeros(len(self.factors)), np.ones(len(self.factors), bool)
        is_outside[segment.columns] = False
        is_outside[[] if penalties.l2.any() else list(self.copies)] = False
        columns, exponents = np.append(1 + segment.columns, -1), segment.scaling.exponents
        units = self.scales.scaling.exponents[columns] - exponents[1:]
        terms = np.ldexp(segment.coefficients[0, :, 1:] * self.norms[columns], units)
        passed, first_failures = 0, 0
        for at, margin in enumerate(_CORRELATION_ERROR * np.linalg.norm(terms, axis=1)):
            if passed == at > 0:
                scores.fill(0.0)
            level = times_power_of_two(penalties.l1[at], -exponents.item(-1))
            failures = self._failures(correlations[at], margin, level, is_outside, scores)
            first_failures = first_failures or failures
            passed += not first_failures
        return Verdict(passed, first_failures, scores)

    def _failures(
        self,
        correlations: np.ndarray,
        margin: float,
        level: float,
        is_outside: np.ndarray,
        scores: np.ndarray,
    ) -> int:
        level = min(max(level, 1 / _HUGE), _HUGE)
        given = correlations, self.norms[1:-1], margin, self._reciprocals, level
        return raise_scores(*given, self.form.positive, is_outside, scores)

    def without_copies(self, columns: np.ndarray) -> np.ndarray:
        """Set aside each column that is an earlier one again, with the same threshold.

        Sparse data has many, and each would send the search to double-double to confirm the tie.
        """
        keys = self._probes[:, columns] * self._reciprocals[columns]
        if not self.form.positive:
            keys *= np.sign(keys[0])
        order = np.argsort(keys[0], kind="stable")
        keys, ordered = keys[:, order], columns[order]
        is_alike = np.abs(np.diff(keys)) < _COPY_ERROR * np.abs(keys[:, 1:]).sum(axis=0)
        is_first = np.append(True, ~is_alike.all(axis=0))[: len(columns)]
        if is_first.all():
            return columns
        originals = np.minimum.reduceat(ordered, np.flatnonzero(is_first))
        own = originals[np.cumsum(is_first) - 1]
        is_copy = own != ordered
        self.copies.update(zip(ordered[is_copy].tolist(), own[is_copy].tolist(), strict=True))
        return np.sort(originals)
