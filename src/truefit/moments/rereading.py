"""Rows in memory, which can be sampled and read again until their moments are good enough."""

import math

import numpy as np

from truefit.base.errors import DataError
from truefit.base.rows import Rows
from truefit.moments.factor import Factor
from truefit.moments.factorising import factorise, factorise_roughly
from truefit.moments.precision import Route
from truefit.moments.relations import find_relations, undo_relations
from truefit.moments.state import Moments
from truefit.moments.summing import (
    EXACT_COST,
    compensated_scaling,
    row_work,
    sum_compensated,
    sum_rows,
)

_TOO_COLLINEAR = 2e-4  # for the plain fast tier: the share of a column's spread left unexplained
# Shares of a fast pass that a sample may cost: on any data, and on data known to need one.
_SCREENING_COST, _SAMPLING_COST = 0.04, 0.25
_FEW_ROWS = 2000
_FEW_COLUMNS = 12  # on which the compensated tier is hardly quicker than the exact one
_CALL_WORK = 3e6  # what summing and factorising even a tiny sample costs, in multiply-adds
_LEAST_SHORTCUT_WORK = 1.2e7
_MOST_TERMS = 30_000  # past this the errors of the residuals add up, and the pass would be in vain
_COMMON_PERIODS = 2 * 3 * 5 * 7 * 11 * 13 * 73  # of designed and dated rows


class RereadRows:
    """Ever more precise moments of rows in memory. The solver checks all but the last."""

    __slots__ = ("route", "rows")

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.route: Route = "fast"  # by which `first` went

    @property
    def has_shortcuts(self) -> bool:
        """Whether relations or refinement would save a millisecond beside the exact tier."""
        rows = self.rows
        work = rows.count * row_work(1 + len(rows.names) + len(rows.response_names))
        return rows.sparse is None and work >= _LEAST_SHORTCUT_WORK

    def first(self) -> Moments:
        screen = self.rows.count > _FEW_ROWS and _sample_factor(self.rows, _SCREENING_COST, 2)
        if screen and (
            screen.unexplained_shares.min() < _TOO_COLLINEAR
            or screen.is_varying(screen.aliased).any()
        ):
            moments = self._by_relations(_sample_factor(self.rows, _SAMPLING_COST, 32))
            if moments:
                self.route = "relations"
                return moments
        return self._fast()

    def by_relations_in(self, coarse: Moments) -> Moments | None:
        """By the relations that coarse moments show, if they show any and the rows are many."""
        if not self.has_shortcuts or coarse.nobs < coarse.width:
            return None
        factor = factorise_roughly(coarse.centred(), True, coarse.predictors + 1)
        return self._by_relations(factor or _sample_factor(self.rows, _SAMPLING_COST, 32))

    def compensated(self, coarse: Moments) -> Moments | None:
        """By the compensated tier, if it takes these rows and they may be of full rank."""
        if not _FEW_COLUMNS < coarse.width < coarse.nobs:
            return None
        moments = sum_compensated(self.rows, compensated_scaling(coarse))
        return moments and moments.centred()

    def exact(self) -> Moments:
        return sum_rows(self.rows, exact=True)

    def _fast(self) -> Moments:
        return sum_rows(self.rows, exact=False, pair_responses=False)

    def _by_relations(self, factor: Factor | None) -> Moments | None:
        if not factor or not len((relations := find_relations(factor)).targets):
            return None
        if np.count_nonzero(relations.matrix) > max(_MOST_TERMS, 8 * factor.moments.width):
            return None
        try:
            summed = sum_rows(self.rows, exact=False, relations=relations)
        except OverflowError:
            return None
        return undo_relations(summed, relations, np.intersect1d(relations.targets, factor.aliased))


def _sample_factor(rows: Rows, share: float, rows_per_column: int) -> Factor | None:
    """Of every column on evenly spaced rows, if that costs no more than a share of a pass."""
    width = 1 + len(rows.names) + len(rows.response_names)
    spare = share * rows.count * row_work(width) - _CALL_WORK - 20 * width**3
    size = min(spare / (2 * EXACT_COST * row_work(width)), rows_per_column * (width + 32))
    if size < 2 * width + 32 or rows.sparse is not None:
        return None
    step = int(rows.count / size)
    while math.gcd(step, _COMMON_PERIODS) > 1:
        step -= 1
    try:
        sample = sum_rows(rows.part(0, rows.count, step), exact=True)
    except DataError:
        return None  # the whole pass names the first bad row
    return factorise(sample, True, np.arange(width)) if sample.nobs > 1.5 * width else None
