"""The normal equations, solved from the summary. With one predictor this is the closed-form line.

Minimises Σ w·residual² + ridge·‖slopes‖².
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from truefit.moments import Moments
from truefit.moments.factor import Factor, Regression
from truefit.moments.factorising import factorise, factorise_roughly, is_wide
from truefit.moments.precedence import Term, by_precedence
from truefit.moments.rereading import RereadRows
from truefit.options import Ridge
from truefit.rows import Rows
from truefit.solvers.solution import Solution, Sums, line_of

# The promises, for slopes and for the square of a standard error. The estimates are cautious.
SLOPE_ERROR, _SQUARES_ERROR = 1e-10, 2e-8
_EXACT_SQUARES_ERROR = 1e-30  # of the explained sum; the exact tier would do no better

_SHRUNK = "A ridge fit has no standard errors or tests: they are not valid for shrunken slopes."
_BOUNDED = (
    "A positive fit has no standard errors or tests: they are not valid for slopes held at a bound."
)


def solve(
    moments: Moments,
    intercept: bool,
    drop: bool,
    ridge: Ridge = 0.0,
    positive: bool = False,
    exact_moments: Callable[[], Moments] | None = None,
    reread: RereadRows | None = None,
    precedence: Callable[[], Sequence[Term]] = tuple,
) -> list[Solution]:
    """A solution for each response. Aliased columns are dropped, or share the shortest slopes.

    If `moments` proves too coarse for the promised digits, `exact_moments` is called, unless
    `reread` offers a cheaper way. `precedence` is called only if columns are aliased.
    """
    request = _Request(
        intercept, drop, positive, bool(exact_moments), reread.rows if reread else None, precedence
    )
    with contextlib.suppress(_TooCoarse):
        return request.solve(moments, ridge)
    if reread and (closer := reread.closer(moments)):
        with contextlib.suppress(_TooCoarse):
            return request.solve(closer, ridge)
    assert exact_moments
    return request._replace(is_checked=False).solve(exact_moments(), ridge)


class _TooCoarse(Exception):
    pass


class _Request(NamedTuple):
    intercept: bool
    drop: bool
    positive: bool
    is_checked: bool  # whether to give up on a summary that is too coarse
    rows: Rows | None  # on which a solution may be refined
    precedence: Callable[[], Sequence[Term]]

    def solve(self, moments: Moments, ridge: Ridge) -> list[Solution]:
        moments = moments if self.intercept else moments.about(np.zeros(moments.width))
        targets = range(1 + moments.predictors, moments.width)
        if ridge != "auto":
            return self._solve(moments, targets, ridge)
        from truefit.solvers.penalised import cross_validated_ridge

        factor, solutions = self._factor(moments, None), []
        for target in targets:
            self._regress(factor, target, False)
            solutions += self._solve(moments, [target], cross_validated_ridge(factor, target))
        return solutions

    def _solve(self, moments: Moments, targets: Sequence[int], ridge: float) -> list[Solution]:
        penalties = None
        if ridge:
            from truefit.solvers.penalised import in_frame

            # A constant column gets no penalty, so that it is still found and set aside.
            blank = factorise(moments, self.intercept, np.arange(0))
            varies = blank.is_varying(np.arange(moments.width))
            moments, penalties = in_frame(moments, ridge)
            penalties *= varies
        factor = self._factor(moments, penalties)
        may_refine = not self.positive and len(targets) <= 1 + moments.predictors // 16
        regressions = [self._regress(factor, target, may_refine) for target in targets]
        if self.positive:
            return [self._positive_solution(factor, target, ridge) for target in targets]
        if len(factor.aliased) and not self.drop:
            from truefit.solvers.min_norm import shorten

            regressions = shorten(factor, targets, regressions)
        return [
            _solution(factor, target, regression, ridge, self.drop)
            for target, regression in zip(targets, regressions, strict=True)
        ]

    def _factor(self, moments: Moments, penalties: np.ndarray | None) -> Factor:
        is_checked = self.is_checked and not moments.is_exact
        if is_checked and moments.nobs <= moments.predictors and penalties is None:
            raise _TooCoarse
        # Double-double takes long on many columns, and is wasted on a plain fast summary.
        if is_checked and is_wide(moments.predictors + 1, moments.nobs) and moments.is_coarse:
            factor = factorise_roughly(moments, self.intercept, moments.predictors, penalties)
        else:
            factor = factorise(moments, self.intercept, None, penalties)
        if not factor or (is_checked and not factor.is_sure_of_aliasing):
            raise _TooCoarse
        return by_precedence(factor, self.precedence()) if len(factor.aliased) else factor

    def _regress(self, factor: Factor, target: int, may_refine: bool) -> Regression:
        regression = factor.solve(target)
        if not self.is_checked or _is_precise(factor, regression):
            return regression
        if may_refine and self.rows:
            from truefit.solvers.refinement import can_refine, refine

            if can_refine(factor, self.rows):
                regression = refine(factor, target, regression, self.rows)
        if not (regression.is_refined and _keeps_promises(regression)):
            raise _TooCoarse
        return regression

    def _positive_solution(self, whole: Factor, target: int, ridge: float) -> Solution:
        from truefit.solvers.positive import solve_positive

        free, regression = solve_positive(whole, target)
        if self.is_checked and not _is_precise(free, regression):
            raise _TooCoarse
        solution = _solution(whole, target, regression, ridge, False)
        solution.df_model = free.effective_rank() if ridge else len(free.kept)
        solution.if_aliased, solution.without_inference = "any", _BOUNDED
        return solution


def _solution(
    factor: Factor, target: int, regression: Regression, ridge: float, drop: bool
) -> Solution:
    moments = factor.moments
    return Solution(
        "direct",
        line_of(moments, target, regression.coefficients, regression.cancels, regression.is_close),
        Sums.of(moments, target, regression.residual, regression.explained, regression.penalty),
        ridge,
        factor=factor,
        target=target,
        rank=None if ridge else len(factor.kept),
        df_model=factor.effective_rank() if ridge else len(factor.kept),
        aliased=tuple([column - 1 for column in factor.aliased.tolist()]),
        if_aliased="drop" if drop else "min_norm" if regression.is_shortest else "any",
        error=regression.error,
        is_precise=_is_precise(factor, regression),
        without_inference=_SHRUNK if ridge else None,
    )


def _is_precise(factor: Factor, regression: Regression) -> bool:
    """Whether the exact tier has nothing to add to this summary that the promises need."""
    if factor.moments.is_exact:
        return True
    if regression.is_refined or not factor.is_sure_of_aliasing:
        return False
    # A response with next to no residuals is solved well even by a factor that is mere noise.
    if regression.is_close and not factor.variance_error <= _SQUARES_ERROR:
        return False
    return _keeps_promises(regression)


def _keeps_promises(regression: Regression) -> bool:
    allowed = max(
        _SQUARES_ERROR * (regression.residual + regression.penalty),
        _EXACT_SQUARES_ERROR * regression.explained,
    )
    return regression.error <= SLOPE_ERROR and regression.residual_error <= allowed
