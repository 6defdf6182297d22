"""A path of penalties with its held-out errors, and the two fits that those pick out."""

from typing import NamedTuple

import numpy as np

from truefit.base.errors import DataError
from truefit.model.solution import Solution
from truefit.solvers.lasso.problem import Penalties, Problem
from truefit.solvers.lasso.validation import Validation

# The least penalty of a path over its greatest, as in glmnet: with more rows than columns, and not.
_TALL_RANGE, _WIDE_RANGE = 1e-4, 1e-2
_MOST_RIDGE = 1e3  # times a column's variance: a path of ridges starts where slopes are all but 0


class TracedPath(NamedTuple):
    """Arrays have an entry or a row for each penalty."""

    penalties: np.ndarray
    l1_ratio: float
    columns: np.ndarray  # the predictors that ever have a slope
    params: np.ndarray  # the intercept, or 0, and then their slopes
    spreads: np.ndarray  # for each of those columns, as in `Problem.spreads`
    errors: np.ndarray  # of the slopes; see `Fit.digits`
    cv_error: np.ndarray
    cv_se: np.ndarray
    folds: int
    best: int  # positions among the penalties
    one_se: int

    @property
    def nonzero(self) -> np.ndarray:
        return np.count_nonzero(self.params[:, 1:], axis=1)

    @property
    def digits(self) -> np.ndarray:
        return np.maximum(-np.log10(self.errors + 2.0**-51), 0)


def falling_penalties(problem: Problem, count: int, l1_ratio: float = 1.0) -> np.ndarray:
    """Evenly spaced in their logarithms, from the least that leaves no slope."""
    share = _TALL_RANGE if problem.nobs > problem.width else _WIDE_RANGE
    # A ridge shrinks by its ratio to a column's variance, whatever the response's units.
    spread = 1.0
    if l1_ratio < 1 and not problem.form.standardize:
        spread = float(problem.spreads(np.arange(problem.width)).max(initial=0.0)) or 1.0
    variance = spread * spread
    # Where no penalty leaves a slope, all are alike.
    first = (problem.largest_penalty() or 1.0) / l1_ratio if l1_ratio else _MOST_RIDGE * variance
    last = share * (first if l1_ratio == 1 else min(first, variance / (1 - l1_ratio)))
    if not 1e-300 < last < first < 1e300:
        raise DataError(
            "The penalties lie outside float64's range. Rescale the data, or pass standardize=True."
        )
    return np.geomspace(first, last, count)


def trace(
    study: Validation, wanted: int | np.ndarray, l1_ratio: float
) -> tuple[TracedPath, dict[int, Solution]]:
    """For a count of penalties, or those given. The solutions are by their penalty's position."""
    whole = study.whole
    strengths = falling_penalties(whole, wanted, l1_ratio) if isinstance(wanted, int) else wanted
    order = np.argsort(-strengths, kind="stable")
    penalties, back = Penalties.mixed(strengths[order], l1_ratio), np.argsort(order)
    held_out, path = study.held_out_and_path(penalties)
    choices, (columns, params) = held_out.choices(), path.used()
    solutions = {int(order[k]): whole.solution(penalties[k], path.start(k)) for k in set(choices)}
    record = TracedPath(
        strengths,
        l1_ratio,
        columns,
        params[back],
        whole.spreads(columns),
        path.errors[back],
        held_out.mean[back],
        held_out.standard_error[back],
        len(held_out.weights),
        *order[list(choices)].tolist(),
    )
    return record, solutions
