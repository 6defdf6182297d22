"""The normal equations, solved from the summary. With one predictor this is the closed-form line.

Minimises Σ w·residual² + ridge·‖slopes‖².
"""

from typing import Literal

import numpy as np

from truefit.moments import Moments
from truefit.moments.factor import Factor, Regression, factorise
from truefit.moments.summing import EXACT_EPSILON
from truefit.solvers.solution import Solution, Sums, line_of

# The estimates that these bound are themselves cautious, so the promises have room to spare.
_SLOPE_ERROR, _SQUARES_ERROR = 3e-11, 1e-8


def solve(
    moments: Moments,
    intercept: bool,
    drop: bool,
    ridge: float | Literal["auto"] = 0.0,
    positive: bool = False,
) -> list[Solution]:
    """A solution for each response. Aliased columns are dropped, or share the shortest slopes."""
    moments = moments if intercept else moments.about(np.zeros(moments.width))
    targets = range(1 + moments.predictors, moments.width)
    if ridge or positive:
        from truefit.solvers.penalised import solve_penalised

        return [solve_penalised(moments, intercept, target, ridge, positive) for target in targets]
    factor = factorise(moments, intercept)
    return solve_with(factor, targets, drop)


def solve_with(factor: Factor, targets: range, drop: bool) -> list[Solution]:
    moments, rank = factor.moments, len(factor.kept)
    regressions = shortest = [factor.solve(target) for target in targets]
    if len(factor.aliased) and not drop:
        from truefit.solvers.min_norm import shorten

        shortest = shorten(factor, targets, regressions)
    return [
        Solution(
            "direct",
            line_of(moments, target, short.coefficients),
            Sums.of(moments, target, basic.residual, basic.explained, basic.penalty),
            factor=factor,
            target=target,
            rank=rank,
            df_model=rank,
            aliased=tuple([column - 1 for column in factor.aliased.tolist()]),
            drops_aliased=drop,
            error=short.error,
            is_precise=is_precise(factor, short),
        )
        for target, basic, short in zip(targets, regressions, shortest, strict=True)
    ]


def is_precise(factor: Factor, regression: Regression) -> bool:
    """Whether the exact tier has nothing to add that the promises need."""
    moments = factor.moments
    if moments.epsilon <= EXACT_EPSILON:
        return True
    # Only an exactly constant column can be told from a nearly aliased one in float64.
    if len(factor.aliased) and moments.squares[factor.aliased].any():
        return False
    return (
        regression.error <= _SLOPE_ERROR
        and regression.residual_error <= _SQUARES_ERROR * regression.residual
    )
