"""A solution from parameters that some other method has found."""

import numpy as np

from truefit.model.penalties import Ridge
from truefit.model.solution import Solution
from truefit.model.source import Source
from truefit.solvers.descent.objective import Objective
from truefit.solvers.descent.optimum import optima


def solutions_at(source: Source, solver: str, params: np.ndarray, ridge: float) -> list[Solution]:
    """`params` has a row for each response, in the user's units and lined up with `Fit.params`.

    The loss comes from the moments, and the digits from the distance to the exact slopes.
    """
    why = f"The solver {solver!r} has no standard errors or tests. Use solver='direct' for them."
    solutions = []
    for own, optimum in zip(params, optima(source, Ridge(ridge)), strict=True):
        objective = Objective(
            optimum.moments, source.designs[0].intercept, ridge, standardise=False
        )
        solutions.append(optimum.solution(solver, objective, objective.position(own), why))
    return solutions
