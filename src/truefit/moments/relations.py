"""Collinear columns and near-perfect fits on the fast tier, for rows that can be read again.

The fast tier fails where earlier columns nearly reproduce a later one, because its roundings swamp
the little that is left over. A sample shows such relations. The pass then sums the leftovers in
place of those columns, which is well conditioned, and the relations are undone in the summary.
Any relation is only a change of basis, so a misleading sample costs time and never digits.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from truefit.kernels.auxiliary import SLOT, add_to_column
from truefit.kernels.columns import aligned
from truefit.moments.factor import Factor
from truefit.moments.factorising import factorise
from truefit.moments.state import Moments

# Shares of a column's spread that earlier columns leave over.
_WEAK = 0.01  # worth a relation, once some column needs one
_SOUND = 0.6  # the same, where a nearly aliased predictor will magnify every other error

_TRIPLE_EPSILON, _LEAST_FAST_ERROR = 1e-46, 5e-17


class Relations(NamedTuple):
    """Columns to be summed as their leftovers: `matrix` times [1, columns·2**-exponents]."""

    targets: np.ndarray
    matrix: np.ndarray
    exponents: np.ndarray
    is_used: np.ndarray  # which columns are read

    def losses(self, squares: np.ndarray) -> np.ndarray:
        """The norm of each leftover's error, given the unshifted columns' sums of squares."""
        terms, sizes = np.count_nonzero(self.matrix, axis=1), np.abs(self.matrix).sum(axis=1)
        return 2.0**-104 * terms * sizes * np.sqrt(squares[0] + squares[self.is_used].sum())

    def arguments(self, table: np.ndarray) -> tuple[np.ndarray, ...]:
        """For one task's kernel."""
        which, columns = np.nonzero(self.matrix)
        scales = np.ldexp(1.0, -self.exponents) * self.is_used
        starts = np.searchsorted(which, np.arange(len(self.targets) + 1))
        work = aligned((len(scales) + 1 + len(self.targets)) * SLOT)
        terms = starts, columns.copy(), self.matrix[which, columns]
        return table.copy(), scales, self.targets, np.abs(self.matrix).sum(axis=1), *terms, work


def find_relations(factor: Factor) -> Relations:
    sample, kept, shares = factor.moments, factor.kept, factor.shares
    is_magnified = shares[kept <= sample.predictors].min() < _WEAK
    weak = np.flatnonzero(shares < (_SOUND if is_magnified else _WEAK))
    pivots, varies = 1 / factor.inverse[0, weak, weak], factor.is_varying(factor.aliased)
    targets = np.concatenate([kept[weak], factor.aliased[varies]])
    # What a fast summary leaves of an aliased column is its own error, and may be far too much.
    faint = np.minimum(factor.relation_residuals, 1e-13 * factor.spreads[factor.aliased])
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


def swapped_back(swapped: Moments, relations: Relations, faint: np.ndarray) -> Moments | None:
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
    blur = np.linalg.norm(errors, 2 if len(errors) < 128 else "fro") * (2 if len(faint) else 1)
    remaining = _TRIPLE_EPSILON * squares
    remaining[faint] += noise[faint] + blur * len(faint) * swapped.squares[faint]
    remaining[0] = blur * squares[0]

    for target, multiples in zip(targets, np.ldexp(-matrix, gaps), strict=True):
        multiples[target] = 0.0
        add_to_column(unshifted.gram, target, multiples)
    means = np.where(is_used, unshifted.means, unshifted.shifts)
    return replace(unshifted, noise=remaining).about(means)
