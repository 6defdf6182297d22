"""The normal equations, solved from the moments. With one predictor this is the closed-form line.

Minimises Σ w·residual² + ridge·‖slopes‖².
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from typing import NamedTuple

import numpy as np

from truefit.base.errors import require_observations
from truefit.base.rows import Rows
from truefit.model.penalties import NO_PENALTY, CrossValidatedRidge, Penalty
from truefit.model.solution import Solution, Sums, line_of
from truefit.model.source import Source
from truefit.moments import Moments
from truefit.moments.factor import Factor, Regression
from truefit.moments.factorising import column_norms, factorise, factorise_roughly, is_wide
from truefit.moments.precedence import Term, by_precedence
from truefit.moments.precision import (
    Route,
    TooCoarse,
    can_be_refined,
    keeps_promises,
    may_keep_promises,
)
from truefit.moments.rereading import RereadRows
from truefit.solvers.direct.min_norm import shorten
from truefit.solvers.direct.penalised import cross_validated_ridge, with_penalties
from truefit.solvers.direct.positive import solve_positive
from truefit.solvers.direct.refinement import refine
from truefit.solvers.direct.well_conditioned import regress_without_factor

# Up to this width relations are as quick as refinement, and their moments suit further rows too.
_NARROW = 12

SHRUNK = "A ridge fit has no standard errors or tests: they are not valid for shrunken slopes."
_BOUNDED = (
    "A positive fit has no standard errors or tests: they are not valid for slopes held at a bound."
)


def solve_moments(
    moments: Moments, intercept: bool, drop: bool, penalty: Penalty = NO_PENALTY
) -> list[Solution]:
    """A solution for each response, as precise as these moments allow.

    Aliased columns are dropped, or share the shortest slopes.
    """
    return _Request(intercept, drop, False, tuple, False).solve(moments, penalty)


def solve_source(
    source: Source, drop: bool, penalty: Penalty = NO_PENALTY, positive: bool = False
) -> list[Solution]:
    """The same, with the rows summed again if their moments are too coarse for the promises."""
    design, moments, exact_moments = source.designs[0], source.moments(), source.exact_moments
    require_observations(moments.nobs)
    request = _Request(design.intercept, drop, positive, design.precedence, bool(exact_moments))
    for each, attempt in _attempts(request, moments, source.reread):
        with contextlib.suppress(TooCoarse):
            return attempt.solve(each, penalty)
    assert exact_moments
    return request._replace(is_checked=False).solve(exact_moments(), penalty)


def _attempts(
    request: "_Request", moments: Moments, reread: RereadRows | None
) -> Iterator[tuple[Moments, "_Request"]]:
    """The ways that are short of the exact tier, in the order to try them."""
    if not reread or not reread.has_shortcuts:
        yield moments, request
        return
    refining = request._replace(route=reread.route, rows=reread.rows)
    is_narrow = moments.width <= _NARROW and reread.route == "fast"
    yield moments, request if is_narrow else refining
    if finer := reread.by_relations_in(moments):
        yield finer, refining._replace(route="relations")
    elif is_narrow:
        yield moments, refining
    if finer := reread.compensated(moments):
        yield finer, refining._replace(route="compensated")


class _Request(NamedTuple):
    intercept: bool
    drop: bool
    positive: bool
    precedence: Callable[[], Sequence[Term]]
    is_checked: bool  # whether to give up on moments that are too coarse
    route: Route = "fast"  # by which they came, unless they are exact
    rows: Rows | None = None  # on which a solution may be refined

    def solve(self, moments: Moments, penalty: Penalty) -> list[Solution]:
        moments = moments if self.intercept else moments.about_zero()
        targets = range(1 + moments.predictors, moments.width)
        if not isinstance(penalty, CrossValidatedRidge):
            return self._solve(moments, targets, penalty.strength)
        factor, solutions = self._factor(moments, None), []
        for target in targets:
            self._checked(factor, target, factor.solve(target), False)
            solutions += self._solve(moments, [target], cross_validated_ridge(factor, target))
        return solutions

    def _solve(self, moments: Moments, targets: Sequence[int], ridge: float) -> list[Solution]:
        penalties = None
        if ridge:
            # A constant column gets no penalty, so that it is still found and set aside.
            varies = column_norms(moments, self.intercept).is_varying
            moments, penalties = with_penalties(moments, ridge)
            penalties *= varies
        quick = not self.positive and regress_without_factor(
            moments, self.intercept, penalties, targets
        )
        if quick and all(keeps_promises(quick[0], each) for each in quick[1]):
            return self._solutions(quick[0], targets, quick[1], ridge, defers_df=bool(ridge))
        factor = quick[0] if quick else self._factor(moments, penalties)
        may_refine = not self.positive and len(targets) <= 1 + moments.predictors // 16
        regressions = [
            self._checked(factor, target, regression, may_refine)
            for target, regression in zip(targets, factor.solve_each(targets), strict=True)
        ]
        if self.positive:
            return [self._positive_solution(factor, target, ridge) for target in targets]
        if len(factor.aliased) and not self.drop:
            regressions = shorten(factor, targets, regressions)
        return self._solutions(factor, targets, regressions, ridge)

    def _factor(self, moments: Moments, penalties: np.ndarray | None) -> Factor:
        is_checked = self.is_checked and not moments.is_exact
        if is_checked and not may_keep_promises(moments, penalties is not None):
            raise TooCoarse
        # Double-double takes long on many columns, and is wasted on the plain fast tier.
        if is_checked and is_wide(moments.predictors + 1, moments.nobs) and moments.is_coarse:
            factor = factorise_roughly(moments, self.intercept, moments.predictors, penalties)
        else:
            factor = factorise(moments, self.intercept, None, penalties)
        if not factor or (is_checked and not factor.is_sure_of_aliasing):
            raise TooCoarse
        return by_precedence(factor, self.precedence()) if len(factor.aliased) else factor

    def _checked(
        self, factor: Factor, target: int, regression: Regression, may_refine: bool
    ) -> Regression:
        if not self.is_checked or keeps_promises(factor, regression):
            return regression
        if may_refine and self.rows and can_be_refined(factor):
            regression = refine(factor, target, regression, self.rows)
            if keeps_promises(factor, regression):
                return regression
        raise TooCoarse

    def _positive_solution(self, whole: Factor, target: int, ridge: float) -> Solution:
        free, regression = solve_positive(whole, target)
        if self.is_checked and not keeps_promises(free, regression):
            raise TooCoarse
        (solution,) = self._solutions(whole, [target], [regression], ridge)
        solution.df_model = free.df_model
        solution.if_aliased, solution.without_inference = "any", _BOUNDED
        return solution

    def _solutions(
        self,
        factor: Factor,
        targets: Sequence[int],
        regressions: list[Regression],
        ridge: float,
        defers_df: bool = False,
    ) -> list[Solution]:
        moments, df_model = factor.moments, None if defers_df else factor.df_model
        aliased = tuple([column - 1 for column in factor.aliased.tolist()])
        solutions = [
            Solution(
                "direct",
                line_of(moments, target, found.coefficients, found.cancels, found.is_close),
                Sums.of(moments, target, found.residual, found.explained, found.penalty),
                ridge,
                factor=factor,
                target=target,
                rank=None if ridge else len(factor.kept),
                df_model=df_model,
                aliased=aliased,
                if_aliased="drop" if self.drop else "min_norm" if found.is_shortest else "any",
                error=found.error,
                route="exact"
                if moments.is_exact
                else "refined"
                if found.is_refined
                else self.route,
                is_precise=not found.is_refined and keeps_promises(factor, found),
                without_inference=SHRUNK if ridge else None,
            )
            for target, found in zip(targets, regressions, strict=True)
        ]
        return [*map(_DeferredDf.of, solutions)] if defers_df else solutions


class _DeferredDf(Solution):
    """A ridge's `df_model` needs the factor to be made, so it is found when first read."""

    __slots__ = ("_counted",)
    _counted: Factor  # callers may take `factor` away

    @classmethod
    def of(cls, solution: Solution) -> Solution:
        assert solution.factor
        deferred = cls(**{each.name: getattr(solution, each.name) for each in fields(solution)})
        deferred._counted = solution.factor
        del deferred.df_model
        return deferred

    def __getattr__(self, name: str) -> float:
        if name != "df_model":
            raise AttributeError(name)
        self.df_model = self._counted.df_model
        return self.df_model
