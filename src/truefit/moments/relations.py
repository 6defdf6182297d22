"""Collinear columns and near-perfect fits on the fast tier, for rows that can be read again.

The fast tier fails where earlier columns nearly reproduce a later one, because its roundings swamp
the little that is left over. A sample shows such relations. The pass then sums the leftovers in
place of those columns, which is well conditioned, and the relations are undone in the summary.
Any relation is only a change of basis, so a misleading sample costs time and never digits.
"""

import math
from dataclasses import replace

import numpy as np

from truefit.errors import DataError
from truefit.kernels.leftovers import add_to_column
from truefit.moments.factor import Factor, factorise, factorise_roughly
from truefit.moments.state import Moments
from truefit.moments.summing import EXACT_COST, Relations, row_work, sum_rows
from truefit.rows import Rows

# Shares of a column's spread that earlier columns leave over.
_HOPELESS = 2e-4  # the fast tier would almost surely miss a promise
_WEAK = 0.01  # worth a relation, once some column needs one
_SOUND = 0.6  # the same, where a nearly aliased predictor will magnify every other error

# Shares of a fast pass that a sample may cost: on any data, and on data known to need one.
_GLANCE, _STUDY = 0.04, 0.25
_CALL_WORK = 3e6  # what summing and factorising even a tiny sample costs, in multiply-adds
_MOST_TERMS = 30_000  # past this the errors of the leftovers add up, and the pass would be in vain
_COMMON_PERIODS = 2 * 3 * 5 * 7 * 11 * 13 * 73  # of designed and dated rows
_TRIPLE_EPSILON, _LEAST_FAST_ERROR = 1e-46, 5e-17


class RereadRows:
    """Ever more precise summaries of rows in memory. The solver checks all but the last."""

    __slots__ = ("rows",)

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    def first(self) -> Moments:
        glance = _sample_factor(self.rows, _GLANCE, 2)
        if glance and (
            _shares(glance).min() < _HOPELESS or glance.is_varying(glance.aliased).any()
        ):
            moments = self._by_relations(_sample_factor(self.rows, _STUDY, 32))
            return moments or sum_rows(self.rows, exact=False)
        return sum_rows(self.rows, exact=False)

    def closer(self, coarse: Moments) -> Moments | None:
        """By the relations that a summary shows, if it shows any and the rows are many."""
        work = self.rows.count * row_work(coarse.width)
        if self.rows.sparse is not None or _STUDY * work < _CALL_WORK or coarse.nobs < coarse.width:
            return None
        factor = factorise_roughly(coarse.centred(), True, coarse.width - 1)
        return self._by_relations(factor or _sample_factor(self.rows, _STUDY, 32))

    def exact(self) -> Moments:
        return sum_rows(self.rows, exact=True)

    def _by_relations(self, factor: Factor | None) -> Moments | None:
        if not factor or not len((relations := _relations(factor)).targets):
            return None
        if np.count_nonzero(relations.matrix) > max(_MOST_TERMS, 8 * factor.moments.width):
            return None
        try:
            swapped = sum_rows(self.rows, exact=False, relations=relations)
        except OverflowError:
            return None
        return _swapped_back(swapped, relations, np.intersect1d(relations.targets, factor.aliased))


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


def _shares(factor: Factor) -> np.ndarray:
    return 1 / (factor.inverse[0].diagonal() * factor.spreads[factor.kept])


def _relations(factor: Factor) -> Relations:
    sample, kept, shares = factor.moments, factor.kept, _shares(factor)
    is_magnified = shares[kept <= sample.predictors].min() < _WEAK
    weak = np.flatnonzero(shares < (_SOUND if is_magnified else _WEAK))
    pivots, varies = 1 / factor.inverse[0, weak, weak], factor.is_varying(factor.aliased)
    targets = np.concatenate([kept[weak], factor.aliased[varies]])
    # What a fast summary leaves of an aliased column is its own error, and may be far too much.
    faint = np.minimum(factor.leftovers, 1e-13 * factor.spreads[factor.aliased])
    leftovers = np.concatenate([pivots, faint[varies]])
    matrix = np.zeros((len(targets), sample.width))
    matrix[:, kept] = np.vstack(
        [factor.inverse[0, weak] * pivots[:, None], -factor.relations[varies]]
    )
    # Terms that are small beside the leftover take time and change little.
    matrix[np.abs(matrix) * factor.spreads < leftovers[:, None] / 8] = 0.0
    matrix[np.arange(len(targets)), targets], matrix[:, 0] = 1.0, 0.0
    matrix[:, 0] = -(matrix * sample.means).sum(axis=1)
    order, is_used = np.argsort(targets), matrix.any(axis=0) | (np.arange(sample.width) == 0)
    return Relations(targets[order], matrix[order], sample.exponents, is_used)


def _swapped_back(swapped: Moments, relations: Relations, faint: np.ndarray) -> Moments | None:
    """The summary of the columns as given. `faint` leftovers may be mere roundings, or zeros."""
    targets, matrix, exponents, is_used = relations
    gaps = (swapped.exponents - exponents) * is_used
    if np.abs(gaps).max() > 100:
        return None
    # Relations are between unshifted columns, so what they lose is relative to those.
    unshifted = swapped.about(swapped.shifts * ~is_used)
    squares = unshifted.squares * is_used
    noise = swapped.noise.copy()
    noise[targets] += relations.losses(np.ldexp(squares, 2 * gaps)) ** 2 / _LEAST_FAST_ERROR

    solid = factorise(swapped, True, np.setdiff1d(np.arange(swapped.width), faint))
    if swapped.squares[solid.aliased].any():
        return None
    deviations = np.sqrt(noise[solid.kept])
    errors = solid.covariance * deviations * deviations[:, None]
    # Its largest eigenvalue, or where that would take long, a bound on it.
    blur = 2 * np.linalg.norm(errors, 2 if len(errors) < 128 else "fro")
    remaining = _TRIPLE_EPSILON * squares
    remaining[faint] += noise[faint] + blur * len(faint) * swapped.squares[faint]
    remaining[0] = blur * squares[0]

    for target, multiples in zip(targets, np.ldexp(-matrix, gaps), strict=True):
        multiples[target] = 0.0
        add_to_column(unshifted.gram, target, multiples)
    means = np.where(is_used, unshifted.means, unshifted.shifts)
    return replace(unshifted, noise=remaining).about(means)
