"""How aliased columns lie among the kept ones, for solvers that give them slopes of their own."""

import numpy as np

from truefit.moments.factor import Factor
from truefit.moments.factorising import factorise


def clean_relations(factor: Factor) -> tuple[np.ndarray, np.ndarray]:
    """The aliased columns that vary, and their relations without the terms that merely fit
    roundings. A column in tiny units would magnify those."""
    varying, spreads = factor.is_varying(factor.aliased), factor.spreads[factor.kept]
    aliased, relations = factor.aliased[varying], factor.relations[varying]
    sizes = np.abs(relations)
    noise = factor.leftovers[varying] + 2.0**-52 * (sizes * spreads).max(axis=1, initial=0)
    is_noise, is_doubtful = sizes * spreads <= noise[:, None], np.zeros(sizes.shape, bool)
    if factor.moments.nobs > len(factor.kept):  # or else any relation is exact, and needs them all
        # Correlated columns can fit roundings with far larger terms, which cancel.
        # A pruned relation must hold about as well as the whole one. `factor.slack` would not do:
        # it grows with the very terms that are dropped, and can exceed the column's spread.
        slack = np.maximum(2 * factor.leftovers[varying], factor.tolerances[aliased])
        slack = np.minimum(slack, 1e-4 * factor.spreads[aliased])
        is_doubtful = (sizes <= slack[:, None] * np.sqrt(factor.covariance.diagonal())) & (
            factor.kept > 0
        )
    cleaned = np.where(is_noise & (factor.kept > 0), 0.0, relations)
    for row in np.flatnonzero((is_doubtful & ~is_noise).any(axis=1)):
        refitted = _refitted(factor, int(aliased[row]), ~is_doubtful[row], slack[row])
        if refitted is not None:
            cleaned[row] = refitted
    return aliased, cleaned


def _refitted(factor: Factor, column: int, is_used: np.ndarray, slack: float) -> np.ndarray | None:
    """A relation on some kept columns, if it holds on those."""
    part = factorise(factor.moments, factor.intercept, factor.kept[is_used], factor.penalties)
    regression = part.solve(column)
    return regression.coefficients[0, factor.kept] if regression.residual <= slack**2 else None


def column_coordinates(factor: Factor) -> tuple[np.ndarray, np.ndarray]:
    """The predictors that vary, and a row for each on the orthonormal basis, after centring."""
    from scipy.linalg.lapack import dtrtri  # unlike a solve, it wakes no threads when small

    first = int(factor.intercept)
    basis = dtrtri(factor.inverse[0, first:, first:], lower=True)[0]
    if not len(factor.aliased):
        return factor.kept[first:], basis
    aliased, relations = clean_relations(factor)
    rows = np.vstack([basis, relations[:, first:] @ basis])
    return np.concatenate([factor.kept[first:], aliased]), rows
