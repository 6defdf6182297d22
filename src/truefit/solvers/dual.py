"""More columns than rows: the shortest slopes, or ridge, in time n²p.

Either solution lies in the span of the rows. So the rows are rewritten on an orthonormal basis of
that span, which changes no fitted value and no length, and the direct solver fits the result.
"""

from dataclasses import replace

import numpy as np

from truefit.combination import Line
from truefit.errors import CollinearityWarning, Error, require_observations
from truefit.inference.collinearity import too_few_rows
from truefit.moments import MAX_COLUMNS
from truefit.moments.summing import sum_rows
from truefit.options import Options, Ridge
from truefit.problem import Problem, Source
from truefit.rows import Rows
from truefit.solvers import direct
from truefit.solvers.row_space import RowSpace, by_cholesky, by_qr
from truefit.solvers.solution import Solution
from truefit.sources.features import Features, filled_columns

_UNDETERMINED = (
    "With more columns than rows the data do not determine the slopes, so there are no standard "
    "errors or tests."
)
_MOST_SPARSE_VALUES = 250_000_000  # in the columns that are not empty, which are read as dense


def can_take(rows: Rows) -> bool:
    is_small = rows.sparse is None or rows.count * filled_columns(rows) <= _MOST_SPARSE_VALUES
    return rows.count <= MAX_COLUMNS and bool(rows.names) and is_small


def rotated(source: Source, ridge: Ridge) -> tuple[Problem, RowSpace, Features]:
    """The same problem on at most n columns, precise enough for any penalty from `ridge` up."""
    rows = next(iter(source.blocks())) if source.blocks and source.count else None
    if rows is None or not can_take(rows):
        raise Error(
            f"The dual solver takes at most {MAX_COLUMNS:,} rows in memory: dense arrays, or "
            f"sparse ones whose filled columns span up to {_MOST_SPARSE_VALUES:,} cells. "
            "Use solver='direct' or 'iterative'."
        )
    bare = replace(rows, names=(), dense=(), sparse=None, positions=None)
    tally = sum_rows(bare, exact=True)  # checks all but X
    require_observations(tally.nobs)
    weights = rows.row_weights(0)
    features = Features(rows, weights > 0, source.designs[0].intercept)
    space = by_cholesky(features, 0.0 if ridge == "auto" else ridge / weights.max()) or by_qr(
        features
    )
    coordinates = np.zeros((rows.count, space.coordinates.shape[1]))
    coordinates[weights > 0] = space.coordinates
    small = replace(bare, names=[""] * coordinates.shape[1], dense=[coordinates])
    problem = Problem(
        source.designs,
        sum_rows(small, exact=False),
        lambda: [small],
        lambda: sum_rows(small, exact=True),
    )
    return problem, space, features


def solve_dual(source: Source, options: Options) -> list[Solution]:
    problem, space, features = rotated(source, options.ridge)
    intercept = features.is_centred
    # A perfect fit always looks too coarse for standard errors, which are not wanted here.
    solutions = direct.solve(problem.moments, intercept, False, options.ridge)
    if problem.exact_moments and any(each.aliased or not each.error < 1e-11 for each in solutions):
        solutions = direct.solve(problem.exact_moments(), intercept, False, options.ridge)
    lines = [each.line for each in solutions]
    slopes = space.slopes(
        np.array([np.ldexp(line.coefficients[0, 1:-1], -line.exponents[1:-1]) for line in lines])
    )
    first_row = Rows(1, [""] * space.coordinates.shape[1], [space.coordinates[:1]])
    width = len(source.designs[0].predictors)
    is_determined = space.coordinates.shape[1] == width
    for solution, line, row in zip(solutions, lines, slopes, strict=True):
        # The new line is taken about the first row, as the features are.
        level = (
            line.fitted.of(first_row)[0, 0] - (row * features.remainder).sum() if intercept else 0.0
        )
        coefficients, shifts = np.zeros((2, width + 2)), np.zeros(width + 2)
        coefficients[0, [0, -1]], shifts[-1] = (level, -1.0), line.shifts[-1]
        coefficients[0, 1:][features.positions] = row
        shifts[1:][features.positions] = features.origin
        exponents = np.append(np.zeros(width + 1, np.int64), line.exponents[-1])
        solution.line = Line(coefficients, exponents, shifts)
        solution.solver, solution.factor, solution.aliased = "dual", None, ()
        solution.error = solution.error + space.error
        if is_determined and not solution.ridge:
            solution.without_inference = (
                "The dual solver has no standard errors. Use solver='direct'."
            )
        elif not solution.ridge:
            note = too_few_rows(solution.sums.nobs, solution.rank, width + intercept)
            solution.without_inference = _UNDETERMINED
            solution.notes, solution.warnings = (note,), (CollinearityWarning(note),)
    return solutions
