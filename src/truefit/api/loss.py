"""The loss and its gradient at any parameters."""

from typing import Any

import numpy as np

from truefit.api.options import read_arrays, read_options
from truefit.base.errors import Error, require_observations
from truefit.model.keywords import explains_keywords
from truefit.model.penalties import CrossValidatedRidge
from truefit.model.start import check_length, read_vector
from truefit.moments.precision import knows_squares
from truefit.solvers.descent.objective import Objective
from truefit.sources.arrays import read_responses
from truefit.sources.memory import array_source


@explains_keywords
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

    Args:
        params: Lined up with `Fit.params`: the intercept, if there is one, then the slopes.
        X: The predictors, in memory, as in `fit`.
        y: The response.
        intercept: Whether `params` begins with one.
        weights: Precision weights.
        frequencies: How many times each row occurred.
        ridge: The penalty on ‖slopes‖².

    Returns:
        The loss, and the gradient lined up with `params`.

    Raises:
        DataError: For NaN or infinity, a negative weight, or arguments of different lengths.
        Error: If `params` has the wrong length, or its loss overflows.

    Examples:
        >>> loss, gradient = truefit.loss_and_gradient([0, 1], [1, 2], [2, 4])
        >>> round(loss, 6), gradient.round(6).tolist()
        (1.25, [-1.5, -2.5])
    """
    penalty = read_options(ridge=ridge).penalty
    if isinstance(penalty, CrossValidatedRidge):
        raise Error("ridge must be a number here. A fit's own is its `ridge`.")
    vector = read_vector("params", params)
    arrays = read_arrays(X, y, intercept=intercept, weights=weights, frequencies=frequencies)
    source = array_source(arrays, read_responses(y, 1))
    require_observations(source.moments().nobs)
    check_length("params", vector, source.moments().predictors, bool(intercept))
    with np.errstate(over="ignore", invalid="ignore"):
        objective = Objective(
            source.moments(), bool(intercept), penalty.strength, standardise=False
        )
        position = objective.position(vector)
        loss, gradient = objective.measure(position)
        coefficients = objective.line(position).coefficients[0]
        if not knows_squares(objective.moments, coefficients, loss * objective.weight):
            objective = Objective(source.exact_moments(), bool(intercept), penalty.strength, False)
            loss, gradient = objective.measure(objective.position(vector))
        if not np.isfinite(loss):
            raise Error("params is so far from the data that its loss overflows.")
        gradient = np.ldexp(gradient, objective.exponent)
    return float(objective.user_loss(loss)), gradient if intercept else gradient[1:]
