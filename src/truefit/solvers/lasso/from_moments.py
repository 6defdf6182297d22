"""The lasso from the moments of all its columns, in as much precision as each penalty needs."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from truefit.base.errors import require_observations
from truefit.kernels import regression
from truefit.model.solution import Solution, Sums, times_power_of_two
from truefit.moments import Moments
from truefit.moments.factorising import column_norms, factorise
from truefit.solvers.lasso.problem import (
    REPORTED,
    ZEROS,
    Form,
    Path,
    Penalties,
    Problem,
    Segment,
    Start,
    why_no_inference,
)
from truefit.solvers.lasso.search import Search

_SQUARES_ERROR = 1e-9  # of the residual sum of squares that a fit reports
_ROUNDING = 2.0**-51  # of slopes in float64
_JUST_ABOVE = 1 + 1e-11  # so that roundings leave no slope at the largest penalty


class MomentsProblem(Problem):
    """The moments have one response. `exact` sums the same rows again, if they can be."""

    def __init__(self, moments: Moments, exact: Callable[[], Moments] | None, form: Form) -> None:
        require_observations(moments.nobs)
        self.moments, self._exact, self.form = moments, exact, form
        self.nobs, self.width = moments.nobs, moments.predictors
        self.exponent = moments.scaling.exponents.item(-1)

    @cached_property
    def finest(self) -> Moments:
        return self._exact() if self._exact and not self.moments.is_exact else self.moments

    def per_weight(self, ridge: float) -> float:
        return times_power_of_two(ridge / self.moments.gram.item(0), -self.moments.weight_exponent)

    def spreads(self, columns: np.ndarray) -> np.ndarray:
        moments = self.moments if self.form.intercept else self.moments.about_zero()
        scaled = column_norms(moments, self.form.intercept).spreads / math.sqrt(moments.gram[0, 0])
        return np.ldexp(scaled, moments.scaling.exponents)[1 + columns]

    def largest_penalty(self) -> float:
        search = Search(self.moments, self.form, 0.0, in_pairs=False)
        search.follow(Penalties(np.full(1, np.inf), np.zeros(1)), np.zeros(self.moments.predictors))
        exponent = search.moments.scaling.exponents.item(-1)
        return least_excluding(search.correlations, search.factors, exponent, self.form.positive)

    def path(self, penalties: Penalties, start: Start = ZEROS, error: float = REPORTED) -> Path:
        return Path([segment for segment, _ in self.segments(penalties, start, error)])

    def solution(self, penalty: Penalties, start: Start = ZEROS) -> Solution:
        return self.solution_from(*self.segments(penalty, start, REPORTED)[0], penalty)

    def solution_from(self, segment: Segment, search: Search, penalty: Penalties) -> Solution:
        """At the first of a segment's penalties."""
        solution, residual_error = self._solution(segment, search, penalty)
        if residual_error > _SQUARES_ERROR * solution.sums.residual and not self.moments.is_exact:
            search = Search(self.finest, self.form, penalty.l2.max(), in_pairs=True)
            slopes = segment.start(0).on(segment.columns)
            solution, _ = self._solution(search.follow(penalty, slopes), search, penalty)
        return solution

    def segments(
        self, penalties: Penalties, start: Start, error: float
    ) -> list[tuple[Segment, Search]]:
        """In float64 up to the first penalty for which that is too coarse, and then in pairs."""
        columns, most_l2 = np.arange(self.moments.predictors), penalties.l2.max()
        search = Search(self.moments, self.form, most_l2, in_pairs=False)
        rough = search.follow(penalties, start.on(columns))
        good = int(np.cumprod(rough.errors <= error).sum())
        if good == len(penalties):
            return [(rough, search)]
        slopes = rough.start(good).on(columns)
        precise = Search(self.finest, self.form, most_l2, in_pairs=True)
        rest = precise.follow(penalties[good:], slopes), precise
        return [(rough.part(slice(good)), search), rest] if good else [rest]

    def _solution(
        self, segment: Segment, search: Search, penalty: Penalties
    ) -> tuple[Solution, float]:
        """With the error of its residual sum of squares."""
        moments, line, intercept = search.moments, segment.line(0), self.form.intercept
        target, coefficients = moments.width - 1, line.coefficients
        ridges, work = search.ridges(penalty.l2.item()), regression.workspace(moments.width)
        residual, explained, shrinkage = regression.measure(
            moments.gram,
            search.norms._replace(penalties=ridges),
            0,
            target,
            intercept,
            coefficients,
            work,
        )
        residual, slopes = max(residual, 0.0), coefficients[0, :-1]
        active = 1 + np.flatnonzero(slopes[1:])
        lengths = float(search.factors[active] @ np.abs(slopes[active]))
        shrinkage += 2 * search.levels(penalty.l1).item() * lengths
        spreads = search.norms.spreads
        size, spread = math.hypot(*spreads[active] * slopes[active]), spreads[target]
        line.cancels, line.is_close = size > 1000 * spread, (size + spread) ** 2 >= 1e7 * residual
        df_model: float = len(active) + intercept
        if ridges.any() and len(active):
            kept = np.append(0, active) if intercept else active
            df_model = factorise(moments, intercept, kept, ridges).df_model
        error = segment.errors.item(0) + _ROUNDING
        solution = Solution(
            "lasso",
            line,
            Sums.of(moments, target, residual, max(explained, 0.0) * bool(len(active)), shrinkage),
            df_model=df_model,
            aliased=tuple(np.flatnonzero(segment.ties[0, 1:-1]).tolist()),
            error=error,
            without_inference=why_no_inference(penalty),
            converged=math.isfinite(error),
            ridge=times_power_of_two(
                penalty.l2.item() * moments.gram.item(0), moments.weight_exponent
            ),
            lasso=penalty.l1.item(),
            standardize=self.form.standardize,
            gap=0.0,
        )
        return solution, float(moments.noise @ coefficients[0] ** 2)


def least_excluding(
    correlations: np.ndarray, factors: np.ndarray, exponent: int, positive: bool
) -> float:
    """The least penalty whose thresholds no correlation exceeds. `exponent` is the response's."""
    is_penalised = factors > 0
    magnitudes = correlations[is_penalised] if positive else np.abs(correlations[is_penalised])
    with np.errstate(over="ignore"):
        level = float((magnitudes / factors[is_penalised]).max(initial=0.0))
    return times_power_of_two(level * _JUST_ABOVE, exponent)
