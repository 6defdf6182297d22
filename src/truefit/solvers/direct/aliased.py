"""How aliased columns lie among the kept ones, for solvers that give them slopes of their own."""

from typing import NamedTuple

import numpy as np
import scipy

from truefit.moments.factor import Factor
from truefit.moments.factorising import factorise


class CleanRelations(NamedTuple):
    aliased: np.ndarray  # the aliased columns that vary
    multiples: np.ndarray  # a row for each, on the kept columns
    # The most that each multiple moves for a unit change in the column, or 0 if it was left out.
    sensitivities: np.ndarray


def clean_relations(factor: Factor) -> CleanRelations:
    """The relations without the terms that merely fit roundings, which a column in tiny units
    would magnify."""
    varying, spreads = factor.is_varying(factor.aliased), factor.spreads[factor.kept]
    aliased, relations = factor.aliased[varying], factor.relations[varying]
    sizes = np.abs(relations)
    noise = factor.relation_residuals[varying] + 2.0**-52 * (sizes * spreads).max(axis=1, initial=0)
    is_noise, is_doubtful = sizes * spreads <= noise[:, None], np.zeros(sizes.shape, bool)
    if factor.moments.nobs > len(factor.kept):  # or else any relation is exact, and needs them all
        # Correlated columns can fit roundings with far larger terms, which cancel.
        # A pruned relation must hold about as well as the whole one. Its tolerance would not do:
        # it grows with the very terms that are dropped, and can exceed the column's spread.
        slack = np.maximum(2 * factor.relation_residuals[varying], factor.tolerances[aliased])
        slack = np.minimum(slack, 1e-4 * factor.spreads[aliased])
        is_doubtful = (sizes <= slack[:, None] * np.sqrt(factor.covariance.diagonal())) & (
            factor.kept > 0
        )
    cleaned = np.where(is_noise & (factor.kept > 0), 0.0, relations)
    sensitivities = np.sqrt(factor.covariance.diagonal()) * (cleaned != 0)
    for row in np.flatnonzero((is_doubtful & ~is_noise).any(axis=1)):
        is_used = ~is_doubtful[row]
        part = factorise(factor.moments, factor.intercept, factor.kept[is_used], factor.penalties)
        regression = part.solve(int(aliased[row]))
        if regression.residual <= slack[row] ** 2 and not len(part.aliased):
            cleaned[row], sensitivities[row] = regression.coefficients[0, factor.kept], 0.0
            sensitivities[row, is_used] = np.sqrt(part.covariance.diagonal())
    return CleanRelations(aliased, cleaned, sensitivities)


def column_coordinates(factor: Factor) -> tuple[np.ndarray, np.ndarray]:
    """The predictors that vary, and a row for each on the orthonormal basis, after centring."""
    first = int(factor.intercept)
    # Unlike a solve, this wakes no threads when small.
    basis = scipy.linalg.lapack.dtrtri(factor.inverse[0, first:, first:], lower=True)[0]
    if not len(factor.aliased):
        return factor.kept[first:], basis
    aliased, relations, _ = clean_relations(factor)
    rows = np.vstack([basis, relations[:, first:] @ basis])
    return np.concatenate([factor.kept[first:], aliased]), rows
