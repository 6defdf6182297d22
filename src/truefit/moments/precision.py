"""When float64 sums are enough. Every route to a fit asks here, and otherwise sums again.

How much is asked of the moments depends on what is known of their use:

- Rows that can be read again need only suit the solution at hand: `keeps_promises`.
- Rows that are seen once must suit whatever joins them: `is_accurate_in_every_direction`.
- A loss at parameters that the user gives need only be right there: `knows_squares`.
- Moments that a fit left behind cannot be improved, and need only be sound: `is_sound`.
"""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from truefit.moments.factor import Factor, Regression
from truefit.moments.factorising import factorise
from truefit.moments.state import Moments

# How the moments of a direct fit were made precise enough. See docs/accuracy.md.
Route = Literal["fast", "refined", "relations", "compensated", "exact"]

# The promises, for slopes and for the square of a standard error. The estimates are cautious.
_SLOPE_ERROR, _SQUARES_ERROR = 1e-10, 2e-8
_EXACT_SQUARES_ERROR = 1e-30  # of the explained sum; the exact tier would do no better
_SOUND_ERROR = 1e-6  # of a sum of squares, within which the error bounds can be trusted
_DESCENT_ERROR = 1e-8  # of the slopes and the least loss by which a descent is judged
_LOSS_ERROR = 1e-12  # of a loss that is itself the answer
# Of a block's noise in orthonormal coordinates: on its predictors, and on all its columns.
_SLOPES_NOISE, _EVERY_NOISE = 1e-13, 5e-12
_JOINING_NOISE = 1e-20  # likewise in earlier rows' coordinates, which leaves room for 1e7 blocks
_FREE_EXACT_WORK = 60_000  # rows·columns² for which the exact tier costs less than the call does


class TooCoarse(Exception):
    """A method cannot keep the promises on these rows, so a more precise one must take them."""


def is_exact_tier_free(count: int, width: int) -> bool:
    """Whether so few rows might as well have all sixteen digits."""
    return count * width**2 <= _FREE_EXACT_WORK


def fits_scaling(trace: float) -> bool:
    """Whether the scaling that was taken from a sample suited all the rows, given the trace of
    their moments. If not it missed a huge value or a NaN, which the exact tier will find."""
    return trace < 1e60


def may_keep_promises(moments: Moments, is_penalised: bool) -> bool:
    """False if there is no need to factorise: with so few rows some columns must be aliased."""
    return moments.is_exact or is_penalised or moments.nobs > moments.predictors


def keeps_promises(factor: Factor, regression: Regression) -> bool:
    """Whether the exact tier has nothing to add to this solution that the promises need."""
    if factor.moments.is_exact:
        return True
    if not factor.is_sure_of_aliasing:
        return False
    # A response with next to no residuals is solved well even by a factor that is mere noise.
    if regression.is_close and not factor.variance_error <= _SQUARES_ERROR:
        return False
    return is_within_promise(regression.error) and _knows_residuals(regression, _SQUARES_ERROR)


def is_within_promise(error: float) -> bool:
    """For the relative error of slopes."""
    return error <= _SLOPE_ERROR


def keep_ridge_promises(errors: np.ndarray, squares_errors: np.ndarray, losses: np.ndarray) -> bool:
    """For many responses' slopes, and their penalised sums of squares."""
    return bool(((errors <= _SLOPE_ERROR) & (squares_errors <= _SQUARES_ERROR * losses)).all())


def can_rank_ridges(error: float, *, is_last_resort: bool) -> bool:
    """For a bound on the relative error of leave-one-out residuals, some 1,000 times the truth."""
    return error <= (1e-3 if is_last_resort else 1e-6)


def limits_in_bulk() -> tuple[float, float]:
    """For kernels that judge very many solutions: the errors that `keeps_promises` allows in the
    slopes, and in a variance or the residual sum of squares."""
    return _SLOPE_ERROR, _SQUARES_ERROR


def has_digits_to_spare(error: float) -> bool:
    """Whether slopes would keep their promise after further rows, or one more inexact step."""
    return error <= _SLOPE_ERROR / 2


def can_be_refined(factor: Factor) -> bool:
    """Refinement does nothing for the standard errors, or for relations between columns."""
    return not factor.is_varying(factor.aliased).any() and factor.variance_error <= _SQUARES_ERROR


def can_judge_descent(factor: Factor, regression: Regression) -> bool:
    """Short of ten digits, the fast tier may still know the least loss as well as it needs to."""
    return (
        not len(factor.aliased)
        and regression.error <= _DESCENT_ERROR
        and regression.residual_error <= _DESCENT_ERROR * regression.residual
    )


def knows_squares(moments: Moments, coefficients: np.ndarray, squares: float) -> bool:
    """Whether the moments give a combination's sum of squares well enough to report it."""
    return not moments.noise @ coefficients**2 > _LOSS_ERROR * squares


def is_sound(factor: Factor, target: int, *, are_residuals_known: bool) -> bool:
    """Whether the rank is sure, `digits` is honest, and standard errors have six digits."""
    return (
        factor.is_sure_of_aliasing
        and factor.variance_error <= _SOUND_ERROR
        and (are_residuals_known or _knows_residuals(factor.solve(target), _SOUND_ERROR))
    )


def summed_once(summing: Callable[..., Moments], whole: Sequence[int] = ()) -> Moments:
    """For rows that are seen once: `summing(exact=False)` if that will do, or else exactly."""
    moments = summing(exact=False)
    return moments if is_accurate_in_every_direction(moments, whole) else summing(exact=True)


def is_accurate_in_every_direction(moments: Moments, whole: Sequence[int] = ()) -> bool:
    """Whether a block's roundings are negligible beside its own variation in every combination
    of its columns. If so they stay negligible, whatever it is merged with.

    The `whole` columns have exact products among themselves, so they alone may be collinear.
    """
    if moments.is_exact:
        return True
    order = np.arange(moments.width)
    if len(whole):
        order = np.concatenate([[0], whole, np.setdiff1d(order[1:], whole)])
    factor = factorise(moments, True, order)
    if len(factor.aliased) and moments.squares[np.setdiff1d(factor.aliased, whole)].any():
        return False
    noise = np.sqrt(moments.noise[factor.kept])
    predictors = np.count_nonzero(factor.kept <= moments.predictors)
    responses = factor.inverse[0, predictors:] * noise
    every = factor.covariance * noise * noise[:, None]
    # The slopes' error is relative to slopes that may be a thousandth of the response's spread.
    alone = every - responses.T @ responses
    return _squares(alone) <= _SLOPES_NOISE**2 and _squares(every) <= _EVERY_NOISE**2


def is_negligible_beside(variances: np.ndarray, noise: np.ndarray) -> bool:
    """The same for a block that joins rows whose G⁻¹ has this diagonal. More rows only lower it."""
    return float(variances @ noise) <= _JOINING_NOISE


def _squares(matrix: np.ndarray) -> float:
    return float(np.vdot(matrix, matrix))


def _knows_residuals(regression: Regression, error: float) -> bool:
    return regression.residual_error <= max(
        error * (regression.residual + regression.penalty),
        _EXACT_SQUARES_ERROR * regression.explained,
    )
