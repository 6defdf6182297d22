"""Which collinear columns to keep, where their own order would choose badly.

In order, a smooth family of columns (a spectrum, radial bases, high powers) starts with neighbours
that differ by little more than roundings. Huge multiples of those then pass for any later column,
however much is new in it.
"""

import numpy as np

from truefit.kernels import cholesky
from truefit.kernels.triangle import SLACK
from truefit.moments.factor import Factor

_HUGE = 100  # times an aliased column's spread, for a term of its relation
# A difference of large values, such as a duration, has a few huge terms, and is rightly aliased.
_FEW_TERMS, _LOST_TO_FEW, _LOST_TO_MANY = 3, 1e-3, 1e-8


def loses_signal(factor: Factor) -> bool:
    """Whether some relation passes by its huge terms, yet misses a real share of its column."""
    if not len(factor.aliased):
        return False
    spreads = factor.spreads[factor.aliased]
    terms = np.abs(factor.relations) * (factor.spreads[factor.kept] * (factor.kept > 0))
    is_lost = is_signal_lost(terms, spreads, factor.relation_residuals)
    return bool((is_lost & factor.is_varying(factor.aliased)).any())


def is_signal_lost(terms: np.ndarray, spreads: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """For each relation, from the norms of its terms, of its column and of its residuals."""
    huge = np.count_nonzero(terms > _HUGE * spreads[:, None], axis=1)
    allowed = np.where(huge > _FEW_TERMS, _LOST_TO_MANY, _LOST_TO_FEW) * spreads
    return (residuals > allowed) & (huge > 0)


def pivoted_order(factor: Factor) -> np.ndarray:
    """The factor's columns, each time taking the one that adds most to those before it."""
    columns = np.union1d(factor.kept, factor.aliased)
    count = taken = len(columns)
    order, lower = np.empty(count, np.int64), np.zeros((2, count + 1, count + SLACK))
    for step in range(count):
        if not cholesky.pivot(factor.moments.gram, factor.norms, columns, step, order, lower):
            taken = step
            break
    return np.append(columns[order[:taken]], np.delete(columns, order[:taken]))
