"""Moments of rows that are seen once, and so must suit whatever they are merged with."""

from functools import partial
from typing import NamedTuple

import numpy as np

from truefit.base.rows import Rows, Sparse
from truefit.moments.factorising import factorise
from truefit.moments.precision import (
    is_accurate_in_every_direction,
    is_negligible_beside,
    summed_once,
)
from truefit.moments.scaling import Scaling
from truefit.moments.state import COMPENSATED_EPSILON, Moments
from truefit.moments.summing import compensated_scaling, row_work, sum_compensated, sum_rows

_MANY_COLUMNS = 48  # past which checking a short batch against itself costs more than summing it
_SHORT = 8  # rows for each column, below which the fast tier seldom passes that check
_LEAST_WORK = 2e7  # of a pass that is worth the compensated tier and a second check


class Variation(NamedTuple):
    """How much some rows vary in every direction. A batch that joins them need only be accurate
    beside that, and not beside its own variation, of which a short batch has none in most."""

    nobs: int
    scaling: Scaling
    variances: np.ndarray | None  # the diagonal of G⁻¹, unless it is too large to be of use

    @classmethod
    def of(cls, moments: Moments) -> "Variation":
        factor = factorise(moments, True, np.arange(moments.width))
        scaling, variances = compensated_scaling(moments), factor.covariance.diagonal()
        likely_noise = COMPENSATED_EPSILON * moments.about(scaling).squares / _SHORT
        is_known = not len(factor.aliased) and factor.error_bound < 0.1
        if not (is_known and is_negligible_beside(variances, likely_noise)):
            return cls(moments.nobs, scaling, None)
        with np.errstate(over="ignore"):
            return cls(moments.nobs, scaling, np.ldexp(variances, -moments.weight_exponent))

    def moments_of(self, rows: Rows) -> Moments | None:
        """Fit to be merged with those rows' only. None if they cannot be had quickly."""
        if self.variances is None or not (moments := sum_compensated(rows, self.scaling)):
            return None
        return moments if is_negligible_beside(self.variances, moments.noise) else None


def is_short(rows: Rows, seen: Moments) -> bool:
    """Whether a batch is best summed by the `Variation` of the rows seen before it."""
    is_plain = rows.sparse is None and not rows.weighting
    return is_plain and _MANY_COLUMNS < seen.width < seen.nobs and rows.count < _SHORT * seen.width


def batch_moments(rows: Rows) -> Moments:
    """The moments of rows that will not be read again, fit to be merged with any others."""
    if rows.sparse is None:
        return _dense_moments(rows)
    if not _are_indicators(rows, rows.sparse):
        return sum_rows(rows, exact=True)
    indicators = np.setdiff1d(np.arange(len(rows.names)), rows.dense_positions)
    return summed_once(partial(sum_rows, rows), (1 + indicators).tolist())


def _dense_moments(rows: Rows) -> Moments:
    width = 1 + len(rows.names) + len(rows.response_names)
    fast = sum_rows(rows, exact=width > max(_MANY_COLUMNS, rows.count / 2))
    if is_accurate_in_every_direction(fast):
        return fast
    if rows.count > _SHORT * width and rows.count * row_work(width) > _LEAST_WORK:
        finer = sum_compensated(rows, compensated_scaling(fast))
        if finer and is_accurate_in_every_direction(finer := finer.centred()):
            return finer
    return sum_rows(rows, exact=True)


def _are_indicators(rows: Rows, sparse: Sparse) -> bool:
    """A column for every level is collinear with the intercept, which float64 bears only if the
    sums are counts, and so exact. Checking the rest must also cost less than it saves."""
    is_worthwhile = rows.dense_count > 1 and len(rows.names) ** 3 < 10 * rows.count
    values = sparse.values[sparse.starts[0] : sparse.starts[-1]]
    return is_worthwhile and not rows.weighting and bool((values == 1).all())
