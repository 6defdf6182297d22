"""One more read of the rows, to correct a solution from moments that are a little too coarse.

Slopes and residuals need more of the moments than standard errors do. Where those are met, a
gradient taken from the rows in double-double supplies the rest, in time n·p and not n·p².
"""

import math
from dataclasses import replace

import numpy as np

from truefit.base import threads
from truefit.base.rows import Rows
from truefit.kernels.auxiliary import project_residual
from truefit.kernels.columns import SCRATCH, Columns, aligned
from truefit.kernels.combine import absorb_shifts
from truefit.kernels.lanes import LANES
from truefit.kernels.triangle import row_start
from truefit.moments.factor import Factor, Regression
from truefit.moments.relations import Relations
from truefit.moments.summing import most_converted

_VALUE_WORK = 24  # in fast multiply-adds


def refine(factor: Factor, target: int, regression: Regression, rows: Rows) -> Regression:
    """Correct the target's row of the moments, in place, and solve again.

    The row is changed so that the moments give the rows' own gradient and sum of squares at this
    solution. Their other errors then matter only in proportion to the distance from there.
    """
    moments, vector = factor.moments, regression.coefficients.copy()
    vector[1, 1:] = 0.0
    unshifted = vector[:, None].copy()
    absorb_shifts(unshifted, moments.scaling.shifts)
    vector[1, 0] -= unshifted[1, 0, 0]  # the pass takes one float for each coefficient
    is_used = np.isin(np.arange(moments.width), [*factor.kept, target])
    relation = Relations(np.array([target]), unshifted[0], moments.scaling.unshifted(), is_used)
    *products, squares = _products(rows, relation, moments.scaling.shifts, moments.weight_exponent)
    if not math.isfinite(squares):
        return regression

    gradient, summed_squares = factor.measure(target, vector)
    gaps = (gradient - factor.penalties * vector[0] - products)[factor.kept]
    row = moments.gram[1, row_start(target) :]
    row[factor.kept] += gaps
    row[target] += squares - summed_squares + 2 * gaps @ vector[0, factor.kept]
    moments.noise[target] += moments.noise[factor.kept] @ vector[0, factor.kept] ** 2
    corrected = factor.solve(target)

    step = (corrected.coefficients - vector).sum(axis=0)
    step_error = float(moments.noise @ step**2)
    uncentred = 2 * (moments.squares + moments.scaling.shifts**2 * moments.gram[0, 0])
    rounding = 2.0**-52 * math.sqrt(squares) + float(relation.rounding_errors(uncentred)[0])
    size = max(
        np.linalg.norm((vector[0] * factor.spreads)[factor.kept[factor.kept > 0]]),
        factor.spreads[target] / 1000,
    )
    # The gradient's own roundings point anywhere, so the condition magnifies them twice.
    kept = factor.kept
    parts = np.abs([row[kept], gradient[kept], np.take(products, kept)]).sum(axis=0)
    gradient_error = 2.0**-52 * math.hypot(*parts / factor.spreads[kept])
    gradient_error += 2.0**-98 * math.sqrt(squares)
    moved = (
        math.sqrt(factor.error_bound * step_error) + rounding + factor.sensitivity * gradient_error
    )
    error = factor.sensitivity * moved / (size or 1)
    residual_error = step_error + 4 * rounding * (math.sqrt(squares) + rounding)
    return replace(corrected, error=float(error), residual_error=residual_error, is_refined=True)


def _products(
    rows: Rows, relation: Relations, shifts: np.ndarray, weight_exponent: int
) -> list[float]:
    """Of a relation's residual with each shifted column, and last with itself."""
    arrays = [*rows.dense, *rows.responses]

    def task(start: int, stop: int) -> np.ndarray:
        columns = Columns([rows.weights, rows.frequencies, *arrays], start, stop)
        out, table = np.zeros((len(shifts) + 1, 2 * LANES)), columns.table
        arguments = 2.0**-weight_exponent, shifts, aligned(SCRATCH), out
        project_residual(table, columns.count, *arguments, relation.substitution(table))
        return out

    most = most_converted(arrays, len(shifts))
    spans = threads.spans(rows.count, _VALUE_WORK * len(shifts), most=most)
    parts = np.hstack(list(threads.in_order(task, spans)))
    return [*map(math.fsum, parts.tolist())] if np.abs(parts).max() < 1e200 else [math.nan]
