"""The normal equations, solved from the summary. With one predictor this is the closed-form line.

Minimises Σ w·residual² + ridge·‖slopes‖².
"""

from collections.abc import Callable, Sequence

import numpy as np

from truefit.moments import Moments
from truefit.moments.factor import Factor, Regression, factorise
from truefit.options import Ridge
from truefit.solvers.solution import Solution, Sums, line_of

# The promises, for slopes and for the square of a standard error. The estimates are cautious.
_SLOPE_ERROR, _SQUARES_ERROR = 1e-10, 2e-8
_EXACT_SQUARES_ERROR = 1e-33  # of the explained sum; the exact tier would do no better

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
    *finer: Callable[[], Moments | None] | None,
) -> list[Solution]:
    """A solution for each response. Aliased columns are dropped, or share the shortest slopes.

    While the summary proves too coarse for the promised digits, the `finer` are asked in turn.
    """

    def check(factor: Factor, regression: Regression) -> None:
        if any(finer) and not _is_precise(factor, regression):
            raise _TooCoarse

    moments = moments if intercept else moments.about(np.zeros(moments.width))
    targets = range(1 + moments.predictors, moments.width)
    try:
        if ridge != "auto":
            return _solve(moments, intercept, targets, drop, ridge, positive, check)
        from truefit.solvers.penalised import cross_validated_ridge

        factor, solutions = factorise(moments, intercept), []
        for target in targets:
            check(factor, factor.solve(target))
            chosen = cross_validated_ridge(factor, target)
            solutions += _solve(moments, intercept, [target], drop, chosen, positive, check)
        return solutions
    except _TooCoarse:
        remaining = iter(finer)
    moments = next(better for make in remaining if make and (better := make()))
    return solve(moments, intercept, drop, ridge, positive, *remaining)


class _TooCoarse(Exception):
    pass


def _solve(
    moments: Moments,
    intercept: bool,
    targets: Sequence[int],
    drop: bool,
    ridge: float,
    positive: bool,
    check: Callable[..., None],
) -> list[Solution]:
    penalties = None
    if ridge:
        from truefit.solvers.penalised import in_frame

        # A constant column gets no penalty, so that it is still found and set aside.
        varies = factorise(moments, intercept, np.arange(0)).is_varying(np.arange(moments.width))
        moments, penalties = in_frame(moments, ridge)
        penalties *= varies
    factor = factorise(moments, intercept, None, penalties)
    regressions = [factor.solve(target) for target in targets]
    for regression in regressions:
        check(factor, regression)
    if positive:
        return [_positive_solution(factor, target, ridge, check) for target in targets]
    if len(factor.aliased) and not drop:
        from truefit.solvers.min_norm import shorten

        regressions = shorten(factor, targets, regressions)
    return [
        _solution(factor, target, regression, ridge, drop)
        for target, regression in zip(targets, regressions, strict=True)
    ]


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
        if_aliased="drop" if drop else "min_norm",
        error=regression.error,
        is_precise=_is_precise(factor, regression),
        without_inference=_SHRUNK if ridge else None,
    )


def _positive_solution(
    whole: Factor, target: int, ridge: float, check: Callable[..., None]
) -> Solution:
    from truefit.solvers.positive import solve_positive

    free, regression = solve_positive(whole, target)
    check(free, regression)
    solution = _solution(whole, target, regression, ridge, False)
    solution.df_model = free.effective_rank() if ridge else len(free.kept)
    solution.if_aliased, solution.without_inference = "any", _BOUNDED
    return solution


def _is_precise(factor: Factor, regression: Regression) -> bool:
    """Whether the exact tier has nothing to add that the promises need."""
    moments = factor.moments
    if moments.is_exact:
        return True
    if len(factor.aliased) and not factor.is_sure_of_aliasing:
        return False
    allowed = max(
        _SQUARES_ERROR * (regression.residual + regression.penalty),
        _EXACT_SQUARES_ERROR * regression.explained,
    )
    return regression.error <= _SLOPE_ERROR and regression.residual_error <= allowed
