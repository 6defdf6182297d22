"""The held-out errors of least squares with no penalty."""

import numpy as np

from truefit.base.partitions import Partitions
from truefit.moments import batch_moments
from truefit.solvers.direct.normal_equations import solve_moments
from truefit.solvers.lasso.fold_moments import FoldMoments, mean_squares, relative_weights
from truefit.solvers.lasso.folds import Folds
from truefit.solvers.lasso.held_out import HeldOut


def held_out_unpenalised(
    partitions: Partitions, folds: Folds, intercept: bool
) -> tuple[HeldOut, list[int]]:
    """With the predictors that a training set leaves aliased, though all the rows do not. Some of
    its held-out rows then have no determined prediction, and the fold's error is NaN."""
    moments = FoldMoments(folds.marked(partitions), folds, batch_moments)
    aliased = set(solve_moments(moments.whole, intercept, True)[0].aliased)
    errors, undetermined = np.full((len(moments.keys), 1), np.nan), set[int]()
    exponent = moments.whole.scaling.exponents.item(-1)
    for at, held_out in enumerate(moments.held_out):
        (solution,) = solve_moments(moments.training(at), intercept, True)
        if len(solution.aliased) > len(aliased):
            undetermined |= set(solution.aliased) - aliased
        else:
            lines = solution.line.scaling, solution.line.coefficients[:, None]
            errors[at], _ = mean_squares(held_out, *lines, exponent)
    weights = relative_weights(moments.held_out)
    return HeldOut(errors, exponent, weights, moments.whole.nobs), sorted(undetermined)
