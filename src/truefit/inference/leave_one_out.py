"""Exact leave-one-out residuals of ridge regression, for many penalties in one pass."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from truefit.api import array_source
from truefit.errors import DataError
from truefit.fitting import solve_directly
from truefit.inference.coordinates import whitening
from truefit.inference.influence import leverages
from truefit.options import Options
from truefit.routing import choose_solver
from truefit.solvers.dual import rotated
from truefit.solvers.penalised import Spectrum
from truefit.sources.arrays import read_responses


def leave_one_out(
    X: Any, Y: Any, ridges: np.ndarray, intercept: bool, weights: Any
) -> Iterator[np.ndarray]:
    """For consecutive runs of rows, residuals indexed by response, ridge and row.

    Each is the ordinary residual over one minus the leverage. Both are the unpenalised figure plus
    what the ridge takes from each principal direction, so neither is a difference of near equals.
    """
    source = array_source(X, read_responses(Y), intercept, weights)
    is_short = choose_solver(source, Options(ridge="auto")) == "dual"
    problem = rotated(source, float(ridges.min()))[0] if is_short else source.problem()
    if not problem.moments.nobs:
        raise DataError("There are no observations: every row has a weight of zero.")
    solutions = solve_directly(problem, Options(collinear="drop"))
    factor, first = solutions[0].factor, int(intercept)
    assert factor is not None and problem.blocks is not None
    spectrum = Spectrum.of(factor)
    shrinkage = spectrum.shrinkage(np.ldexp(ridges, -spectrum.exponent)).T
    effects = [factor.effects(each.target)[first:] @ spectrum.directions for each in solutions]
    mapping, step = (
        whitening(factor),
        max((1 << 22) // (len(factor.kept) + len(ridges) * len(solutions)), 256),
    )
    for block in problem.blocks():
        for start in range(0, block.count, step):
            rows = block.part(start, start + step)
            coordinates, weights = (
                mapping.of(rows),
                rows.scaled_weights(factor.moments.weight_exponent)[0],
            )
            principal = spectrum.directions.T @ coordinates[first:]
            room = 1 - leverages(factor, coordinates, weights)
            residuals = [
                (
                    each.line.residual.of(rows.response(which)) * (room > 0)
                    + shrinkage * effects[which] @ principal
                )
                * each.line.unit
                for which, each in enumerate(solutions)
            ]
            yield np.array(residuals) / (room + weights * (shrinkage @ principal**2))
