"""Collinear columns and near-perfect fits on the fast tier, for rows that can be read again.

The fast tier fails where earlier columns nearly reproduce a later one, because its roundings swamp
the little that is left. A sample shows such relations. The pass then sums these auxiliary
regressions' residuals in place of the columns, which is well conditioned, and undoes that after.
Any relation is only a change of basis, so a misleading sample costs time and never digits.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from truefit.kernels.auxiliary import SLOT, Substitution, add_to_column
from truefit.kernels.columns import aligned
from truefit.moments.factor import Factor
from truefit.moments.factorising import factorise
from truefit.moments.scaling import Scaling
from truefit.moments.state import Moments

# Shares of a column's spread that earlier columns leave over.
_WEAK = 0.01  # worth a relation, once some column needs one
_MODERATE = 0.6  # the same, where a nearly aliased predictor will magnify every other error

_TRIPLE_EPSILON, _LEAST_FAST_ERROR = 1e-46, 5e-17


class Relations(NamedTuple):
    """Columns to be summed as auxiliary residuals: `matrix` times [1, scaled columns]."""

    targets: np.ndarray
    matrix: np.ndarray
    scaling: Scaling  # with no shifts
    is_used: np.ndarray  # which columns are read

    def rounding_errors(self, squares: np.ndarray) -> np.ndarray:
        """The norm of each residual's error, given the unshifted columns' sums of squares."""
        terms, sizes = np.count_nonzero(self.matrix, axis=1), np.abs(self.matrix).sum(axis=1)
        return 2.0**-104 * terms * sizes * np.sqrt(squares[0] + squares[self.is_used].sum())

    def substitution(self, table: np.ndarray) -> Substitution:
        """For one task's kernel."""
        which, columns = np.nonzero(self.matrix)
        scales = self.scaling.scales * self.is_used
        starts = np.searchsorted(which, np.arange(len(self.targets) + 1))
        work = aligned((len(scales) + 1 + len(self.targets)) * SLOT)
        terms = starts, columns.copy(), self.matrix[which, columns]
        sizes = np.abs(self.matrix).sum(axis=1)
        return Substitution(table.copy(), scales, self.targets, sizes, *terms, work)


def find_relations(factor: Factor) -> Relations:
    sample, kept, shares = factor.moments, factor.kept, factor.unexplained_shares
    is_magnified = shares[kept <= sample.predictors].min() < _WEAK
    weak = np.flatnonzero(shares < (_MODERATE if is_magnified else _WEAK))
    pivots, varies = 1 / factor.inverse[0, weak, weak], factor.is_varying(factor.aliased)
    targets = np.concatenate([kept[weak], factor.aliased[varies]])
    # What the fast tier leaves of an aliased column is its own error, and may be far too much.
    slight = np.minimum(factor.relation_residuals, 1e-13 * factor.spreads[factor.aliased])
    residuals = np.concatenate([pivots, slight[varies]])
    matrix = np.zeros((len(targets), sample.width))
    matrix[:, kept] = np.vstack(
        [factor.inverse[0, weak] * pivots[:, None], -factor.relations[varies]]
    )
    # Terms that are small beside the residual take time and change little.
    matrix[np.abs(matrix) * factor.spreads < residuals[:, None] / 8] = 0.0
    matrix[np.arange(len(targets)), targets], matrix[:, 0] = 1.0, 0.0
    matrix[:, 0] = -(matrix * sample.means).sum(axis=1)
    order, is_used = np.argsort(targets), matrix.any(axis=0) | (np.arange(sample.width) == 0)
    return Relations(targets[order], matrix[order], sample.scaling.unshifted(), is_used)


def undo_relations(summed: Moments, relations: Relations, aliased: np.ndarray) -> Moments | None:
    """The moments of the columns as given. Residuals of `aliased` ones may be mere roundings."""
    targets, matrix, scaling, is_used = relations
    gaps = (summed.scaling.exponents - scaling.exponents) * is_used
    if np.abs(gaps).max() > 100:
        return None
    # Relations are between unshifted columns, so what they lose is relative to those.
    unshifted = summed.about(summed.scaling.unshifted(is_used))
    squares = unshifted.squares * is_used
    noise = summed.noise.copy()
    noise[targets] += (
        relations.rounding_errors(np.ldexp(squares, 2 * gaps)) ** 2 / _LEAST_FAST_ERROR
    )

    kept_factor = factorise(summed, True, np.setdiff1d(np.arange(summed.width), aliased))
    if summed.squares[kept_factor.aliased].any():
        return None
    deviations = np.sqrt(noise[kept_factor.kept])
    errors = kept_factor.covariance * deviations * deviations[:, None]
    # Its largest eigenvalue, or where that would take long, a bound on it.
    error = np.linalg.norm(errors, 2 if len(errors) < 128 else "fro") * (2 if len(aliased) else 1)
    remaining = _TRIPLE_EPSILON * squares
    remaining[aliased] += noise[aliased] + error * len(aliased) * summed.squares[aliased]
    remaining[0] = error * squares[0]

    for target, multiples in zip(targets, np.ldexp(-matrix, gaps), strict=True):
        multiples[target] = 0.0
        add_to_column(unshifted.gram, target, multiples)
    means = np.where(is_used, unshifted.means, unshifted.scaling.shifts)
    return replace(unshifted, noise=remaining).about(summed.scaling.with_shifts(means))
