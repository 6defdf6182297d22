"""The exact tier on a stack of moments, with the columns that a single fit would alias."""

from typing import NamedTuple, TypeVar

import numpy as np

from truefit.kernels.bulk.exact_solve import (
    Factors,
    Requests,
    new_factors,
    new_scratch,
    solve_stack,
)
from truefit.kernels.bulk.fast_solve import Estimates
from truefit.kernels.bulk.stack import Stack
from truefit.kernels.cholesky import ColumnNorms
from truefit.kernels.triangle import SLACK
from truefit.model.penalties import Ridge
from truefit.moments import Moments
from truefit.moments.pivoting import is_signal_lost
from truefit.moments.precedence import order_of_claims, spare_confounded
from truefit.moments.scaling import Scaling
from truefit.moments.state import EXACT_EPSILON
from truefit.solvers.bulk.problem import Model, assign, blank, new_estimates
from truefit.solvers.direct.normal_equations import solve_moments

Arrays = TypeVar("Arrays", Stack, Factors)

_BATCH_NUMBERS = 2**19  # about as many as stay in the cache


class Solved(NamedTuple):
    requests: Requests
    factors: Factors
    estimates: Estimates


def numbers_in_factor(model: Model) -> int:
    """About how many a fit takes in the exact tier."""
    return 5 * model.width * (model.width + SLACK // 2)


def batch_size(model: Model) -> int:
    return max(_BATCH_NUMBERS // numbers_in_factor(model), 16)


def taken(arrays: Arrays, fits: np.ndarray | slice) -> Arrays:
    return type(arrays)(*(array[fits] for array in arrays))


def moments_of(stack: Stack, fit: int, nobs: int, roundings: np.ndarray) -> Moments:
    exponents = stack.exponents[fit].copy()
    weight_exponent, exponents[0] = int(exponents[0]), 0
    gram, scaling = stack.grams[fit].copy(), Scaling(exponents, stack.shifts[fit].copy())
    noise = np.zeros(scaling.width)
    moments = Moments(
        scaling.width - 2, gram, scaling, weight_exponent, int(nobs), 0.0, noise, True, roundings
    )
    noise += EXACT_EPSILON * moments.squares
    return moments


def solve_exactly(
    stack: Stack,
    model: Model,
    roundings: np.ndarray,
    nobs: np.ndarray,
    decay: tuple[np.ndarray, np.ndarray] | None = None,
) -> Solved:
    """The moments must be centred. `decay` is in whole half-lives and fractions of one."""
    count = len(nobs)
    wholes, fractions = decay or (np.zeros(count, np.int64), np.zeros(count))
    orders, choices = np.tile(model.columns, (count, 1)), np.full(count, -1)
    requests = Requests(
        model.intercept, roundings, model.ridge, nobs, wholes, fractions, orders, choices
    )
    solved = _solve(stack, model, requests)
    fits, loses_signal = _with_relations(solved)
    for fit in fits[loses_signal]:  # rare enough to be left to the single fit's pivoting
        moments = moments_of(stack, fit, nobs[fit], roundings)
        moments.weight_exponent -= int(wholes[fit])
        penalty = Ridge(model.ridge * 2 ** fractions[fit])
        (solution,) = solve_moments(moments, model.intercept, True, penalty)
        orders[fit] = _aliased_last(model, np.isin(model.columns - 1, solution.aliased))
        choices[fit] = len(model.columns) - len(solution.aliased)
    if len(pivoted := fits[loses_signal]):
        again = _solve_again(stack, model, requests, pivoted, orders[pivoted], choices[pivoted])
        _adopt(solved, pivoted, again, np.arange(len(pivoted)))
    if len(fits) and model.precedence:
        _follow_precedence(stack, model, solved, np.unique(fits))
    return solved


def _solve(stack: Stack, model: Model, requests: Requests) -> Solved:
    count, parameters = requests.orders.shape
    factors, estimates = new_factors(count, model.width, parameters), new_estimates(count, model)
    blank(estimates, slice(None))
    solve_stack(stack, requests, factors, new_scratch(model.width, parameters), estimates)
    return Solved(requests, factors, estimates)


def _solve_again(
    stack: Stack,
    model: Model,
    requests: Requests,
    fits: np.ndarray,
    orders: np.ndarray,
    choices: np.ndarray | int = -1,
) -> Solved:
    own = requests._replace(
        nobs=requests.nobs[fits],
        wholes=requests.wholes[fits],
        fractions=requests.fractions[fits],
        orders=np.ascontiguousarray(orders),
        choices=np.full(len(fits), choices),
    )
    return _solve(taken(stack, fits), model, own)


def _adopt(solved: Solved, fits: np.ndarray, again: Solved, which: np.ndarray) -> None:
    for values, theirs in zip(solved.factors, again.factors, strict=True):
        values[fits] = theirs[which]
    assign(solved.estimates, fits, Estimates(*(values[..., which] for values in again.estimates)))
    solved.requests.orders[fits] = again.requests.orders[which]


def _aliased_last(model: Model, is_aliased: np.ndarray) -> np.ndarray:
    return model.columns[np.argsort(is_aliased, axis=-1, kind="stable")]


def _is_kept(factors: Factors) -> np.ndarray:
    """For each fit, and each column of the moments."""
    is_kept = np.zeros(factors.spreads.shape, bool)
    fits, places = np.nonzero(np.arange(factors.kept.shape[1]) < factors.ranks[:, None])
    is_kept[fits, factors.kept[fits, places]] = True
    return is_kept


def _with_relations(solved: Solved) -> tuple[np.ndarray, np.ndarray]:
    """For each aliased column that varies, its fit, and whether its relation loses signal."""
    factors, orders = solved.factors, solved.requests.orders
    is_aliased = ~np.take_along_axis(_is_kept(factors), orders, axis=1)
    varies = ColumnNorms(factors.spreads, factors.tolerances, np.zeros(0)).is_varying
    fits, places = np.nonzero(is_aliased & np.take_along_axis(varies, orders, axis=1))
    relations = factors.relations[fits, is_aliased.cumsum(axis=1)[fits, places] - 1]
    kept = factors.kept[fits]
    terms = np.abs(relations) * factors.spreads[fits[:, None], kept] * (kept > 0)
    return fits, is_signal_lost(
        terms, factors.spreads[fits, orders[fits, places]], relations[:, -1]
    )


def _follow_precedence(stack: Stack, model: Model, solved: Solved, fits: np.ndarray) -> None:
    """As `by_precedence`, for fits with relations among their columns."""
    claims = order_of_claims(model.precedence, model.intercept)
    if np.array_equal(claims, model.columns):
        return
    by_claims = _solve_again(stack, model, solved.requests, fits, np.tile(claims, (len(fits), 1)))
    gives_way = ~_is_kept(by_claims.factors)
    spare_confounded(gives_way, model.precedence)
    differs = (gives_way & _is_kept(solved.factors)[fits]).any(axis=1)
    fits, gives_way = fits[differs], gives_way[differs]
    orders = _aliased_last(model, gives_way[:, model.columns])
    chosen = _solve_again(stack, model, solved.requests, fits, orders)
    is_sound = chosen.factors.ranks == solved.factors.ranks[fits]
    is_sound &= ~(gives_way & _is_kept(chosen.factors)).any(axis=1)
    owners, loses_signal = _with_relations(chosen)
    is_sound[owners[loses_signal]] = False
    _adopt(solved, fits[is_sound], chosen, np.flatnonzero(is_sound))
