"""The loss and its gradient at any parameters."""

from typing import Any

import numpy as np

from truefit.api import array_source
from truefit.descent.objective import Objective
from truefit.descent.settings import check_length, read_vector
from truefit.errors import Error, require_observations
from truefit.options import Options
from truefit.sources.arrays import read_responses

_TRUSTED = 1e-12  # the most error in the loss, relative to it, to take from the fast tier


def loss_and_gradient(
    params: Any,
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    weights: Any = None,
    frequencies: Any = None,
    ridge: float = 0.0,
) -> tuple[float, np.ndarray]:
    """(Σ w·residual² + ridge·‖slopes‖²) / (2·Σ w), and its gradient with respect to `params`.

    `params` and the gradient are lined up with `Fit.params`. The rest is as in `truefit.fit`.
    """
    penalty = Options(ridge=ridge).ridge
    if penalty == "auto":
        raise Error("ridge must be a number here. A fit's own is its `ridge`.")
    vector = read_vector("params", params)
    problem = array_source(X, read_responses(y, 1), intercept, weights, frequencies).problem()
    require_observations(problem.moments.nobs)
    check_length("params", vector, problem.moments.predictors, bool(intercept))
    with np.errstate(over="ignore", invalid="ignore"):
        objective = Objective(problem.moments, bool(intercept), penalty, standardise=False)
        position = objective.position(vector)
        loss, gradient = objective.measure(position)
        doubt = objective.moments.noise @ objective.line(position).coefficients[0] ** 2
        if problem.exact_moments and doubt > _TRUSTED * loss * objective.weight:
            objective = Objective(problem.exact_moments(), bool(intercept), penalty, False)
            loss, gradient = objective.measure(objective.position(vector))
        if not np.isfinite(loss):
            raise Error("params is so far from the data that its loss overflows.")
        gradient = np.ldexp(gradient, objective.exponent)
    return float(objective.user_loss(loss)), gradient if intercept else gradient[1:]
