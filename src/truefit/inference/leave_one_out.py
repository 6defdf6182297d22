"""Exact leave-one-out residuals of ridge regression, for many penalties in one pass."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from truefit import threads
from truefit.api import array_source
from truefit.combination import Combinations
from truefit.errors import Error, require_observations
from truefit.fitting import solve_directly
from truefit.inference.coordinates import whitening
from truefit.inference.influence import leverages, row_spans
from truefit.options import Options
from truefit.routing import choose_solver
from truefit.rows import Rows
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
    try:
        is_short = choose_solver(source, Options(ridge="auto")) == "dual"
    except Error:
        raise Error("There are too many columns for leave-one-out validation. Give cv=5.") from None
    problem = rotated(source, float(ridges.min()))[0] if is_short else source.problem()
    require_observations(problem.moments.nobs)
    solutions = solve_directly(problem, Options(collinear="drop"))
    factor, first = solutions[0].factor, int(intercept)
    assert factor is not None and problem.blocks is not None
    spectrum = Spectrum.of(factor)
    shrinkage = spectrum.shrinkage(np.ldexp(ridges, -spectrum.exponent)).T
    effects = [factor.effects(each.target)[first:] @ spectrum.directions for each in solutions]
    # Each response's shrunken effects, then the shrinkage, as combinations of principal columns.
    pulls = _plain(np.concatenate([shrinkage * each for each in effects]))
    rotation, shrinking, mapping = (
        _plain(spectrum.directions.T),
        _plain(shrinkage),
        whitening(factor),
    )

    def residuals(block: Rows, start: int, stop: int) -> np.ndarray:
        rows = block.part(start, stop)
        coordinates, weights = (
            mapping.of(rows),
            rows.scaled_weights(factor.moments.weight_exponent)[0],
        )
        room, principal = (
            1 - leverages(factor, coordinates, weights),
            _of(rotation, coordinates[first:]),
        )
        out = _of(pulls, principal).reshape(len(solutions), len(ridges), -1)
        for which, line in enumerate(each.line for each in solutions):
            out[which] = (
                out[which] + line.residual.of(rows.response(which)) * (room > 0)
            ) * line.unit
        return out / (room + weights * _of(shrinking, np.square(principal, out=principal)))

    for block in problem.blocks():
        spans = row_spans(block, len(factor.kept) + len(ridges) * len(solutions))
        yield from threads.in_order(functools.partial(residuals, block), spans)


def _plain(matrix: np.ndarray) -> Combinations:
    """A matrix product by truefit's kernels, since BLAS's threads would compete with the tasks."""
    pairs, width = np.pad(matrix[None], ((0, 1), (0, 0), (1, 0))), 1 + matrix.shape[1]
    return Combinations(pairs, np.zeros(width, np.int64), np.zeros(width), is_plain=True)


def _of(product: Combinations, columns: np.ndarray) -> np.ndarray:
    return product.of(Rows(columns.shape[1], [""] * len(columns), [columns.T]))
