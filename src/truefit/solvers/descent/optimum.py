"""How progress is judged: against the exact solution, which never enters a step."""

from typing import Any, NamedTuple

import numpy as np

from truefit.base.errors import require_observations
from truefit.model.penalties import Penalty
from truefit.model.solution import Solution
from truefit.model.source import Source
from truefit.moments import Moments
from truefit.moments.precision import can_judge_descent
from truefit.solvers.descent.objective import Objective
from truefit.solvers.direct.normal_equations import solve_moments, solve_source


class Optimum(NamedTuple):
    moments: Moments  # with this response alone
    exact: Solution

    def least(self, exponent: int) -> float:
        """The least loss, for the response over 2**exponent."""
        sums = self.exact.sums
        return sums._replace(exponent=sums.exponent - exponent).loss

    def solution(
        self,
        solver: str,
        objective: Objective,
        position: np.ndarray,
        without_inference: str,
        **facts: Any,
    ) -> Solution:
        """What any method reached, with its distance from the exact slopes as its error."""
        line = objective.line(position)
        return Solution(
            solver,
            line,
            objective.sums(position),
            ridge=objective.ridge,
            error=self.exact.distance_to(line),
            without_inference=without_inference,
            **facts,
        )


def optima(source: Source, penalty: Penalty) -> list[Optimum]:
    """One for each response."""
    design, moments = source.designs[0], source.moments()
    require_observations(moments.nobs)
    drop = design.formula is not None
    solutions = solve_moments(moments, design.intercept, drop, penalty)
    if source.exact_moments and not all(map(_is_good_enough, solutions)):
        solutions = solve_source(source, drop, penalty)
    own = [each.factor.moments for each in solutions if each.factor]
    if len(solutions) > 1:
        own = [each.take(range(each.predictors), [k]) for k, each in enumerate(own)]
    return list(map(Optimum, own, solutions))


def _is_good_enough(solution: Solution) -> bool:
    factor = solution.factor
    assert factor
    return solution.is_precise or can_judge_descent(factor, factor.solve(solution.target))
