"""More columns than rows: the shortest slopes, or ridge, in time n²p.

Either solution lies in the span of the rows. So the rows are rewritten on an orthonormal basis of
that span, which changes no fitted value and no length, and the direct solver fits the result.
"""

from dataclasses import replace

import numpy as np

from truefit.base.errors import CollinearityWarning, require_observations
from truefit.base.rows import Rows
from truefit.model.collinearity import too_few_rows
from truefit.model.combination import Line
from truefit.model.penalties import Penalty
from truefit.model.solution import Solution
from truefit.moments.precision import has_digits_to_spare
from truefit.moments.scaling import Scaling
from truefit.moments.summing import sum_rows
from truefit.solvers.direct.normal_equations import solve_moments
from truefit.solvers.dual.features import Features
from truefit.solvers.dual.row_space import RowSpace, by_cholesky, by_qr
from truefit.sources.memory import RowsSource

_UNDETERMINED = (
    "With more columns than rows the data do not determine the slopes, so there are no standard "
    "errors or tests."
)


def rotated(source: RowsSource, penalty: Penalty) -> tuple[RowsSource, RowSpace, Features]:
    """The same problem on at most n columns, precise enough for this penalty or a stronger one."""
    rows = source.rows
    bare = replace(rows, names=(), dense=(), sparse=None, positions=None)
    require_observations(sum_rows(bare, exact=True).nobs)  # which checks all but X
    weights = rows.row_weights(0)
    features = Features(rows, weights > 0, source.designs[0].intercept, bool(penalty.strength))
    ridge = penalty.strength / weights.max()
    space = by_cholesky(features, ridge) or by_qr(features, ridge)
    coordinates = np.zeros((rows.count, space.coordinates.shape[1]))
    coordinates[weights > 0] = space.coordinates
    small = replace(bare, names=[""] * coordinates.shape[1], dense=[coordinates])
    return RowsSource(source.designs, small), space, features


def solve_in_row_space(source: RowsSource, penalty: Penalty) -> list[Solution]:
    small, space, features = rotated(source, penalty)
    intercept = features.is_centred
    # A perfect fit always looks too coarse for standard errors, which are not wanted here.
    solutions = solve_moments(sum_rows(small.rows, exact=False), intercept, False, penalty)
    if any(each.aliased or not has_digits_to_spare(each.error) for each in solutions):
        solutions = solve_moments(small.exact_moments(), intercept, False, penalty)
    lines = [each.line for each in solutions]
    slopes = space.slopes(
        np.array(
            [np.ldexp(line.coefficients[0, 1:-1], -line.scaling.exponents[1:-1]) for line in lines]
        )
    )
    first_row = Rows(1, [""] * space.coordinates.shape[1], [space.coordinates[:1]])
    width = source.width
    is_determined = space.coordinates.shape[1] == width
    for solution, line, row in zip(solutions, lines, slopes, strict=True):
        # The new line is taken about the first row, as the features are.
        level = (
            line.fitted.of(first_row)[0, 0] - (row * features.remainder).sum() if intercept else 0.0
        )
        coefficients, scaling = np.zeros((2, width + 2)), Scaling.identity(width + 2)
        coefficients[0, [0, -1]], scaling[-1] = (level, -1.0), line.scaling[-1]
        coefficients[0, 1:][features.positions] = row
        scaling.shifts[1:][features.positions] = features.origin
        solution.line = Line(coefficients, scaling)
        solution.df_model = solution.df_model  # found now, as it may need the factor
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
