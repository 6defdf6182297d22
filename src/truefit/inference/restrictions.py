"""The F test of linear restrictions on a fit's parameters."""

import math

import numpy as np
import scipy.linalg

from truefit.errors import Error
from truefit.inference.coordinates import departures, exact_product, of_parameters
from truefit.inference.covariance import Covariance, FTest, f_test
from truefit.kernels.extended import two_sum


def test_restrictions(covariance: Covariance, weights: np.ndarray, values: np.ndarray) -> FTest:
    """Test that weights @ [intercept, slopes] = values. NaN if the data do not determine it."""
    factor, line, count = covariance.factor, covariance.solution.line, len(values)
    balanced = weights / np.maximum(np.abs(weights).max(axis=0), 1e-300)
    if np.linalg.matrix_rank(balanced / np.abs(balanced).max(axis=1)[:, None]) < count:
        raise Error("The hypotheses repeat or contradict one another. Keep only independent ones.")
    if np.ptp(line.exponents[:-1][weights.any(axis=0)]) > 40:
        weights, values = _eliminated(weights, values, line.exponents[:-1])
    rank, mapping = len(factor.kept), covariance.whitening.above(line.fitted).unshifted()
    swings = covariance.swings
    pairs, sizes = of_parameters(swings.above(mapping) if swings else mapping, weights)
    coordinates = slice(-1 - rank, -1)
    if len(factor.aliased) and not _is_determined(covariance, weights, pairs[0, coordinates]):
        return f_test(math.nan, count, covariance.df)
    # The last row becomes each estimate's gap from its value. `fitted` leaves out y's shift.
    for term in (
        np.ldexp(weights[:, 0], -sizes) * line.shifts[-1],
        -np.ldexp(values, -sizes - line.exponents[-1]),
    ):
        high, low = two_sum(pairs[0, -1], term)
        pairs[:, -1] = two_sum(high, low + pairs[1, -1])
    # Restrictions on collinear columns are nearly parallel, so they are made orthonormal exactly.
    for _ in range(2):
        upper = np.linalg.qr(pairs[0, coordinates], mode="r")
        pairs = exact_product(pairs, scipy.linalg.solve_triangular(upper, np.eye(count)).T)
    moves = pairs[0, : -1 - rank] if swings else None
    return covariance.wald(pairs[0, coordinates], moves, pairs[0, -1])


def _eliminated(
    weights: np.ndarray, values: np.ndarray, exponents: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The same restrictions, with each parameter in huge units confined to one of them."""
    rows = np.column_stack([weights, values])
    for i in range(len(rows)):
        own = rows[i:, :-1]
        sizes = np.where(own != 0, np.frexp(own)[1] - exponents, -5000)
        row, column = np.unravel_index(sizes.argmax(), sizes.shape)
        rows[[i, i + int(row)]] = rows[[i + int(row), i]]
        rows[i + 1 :] -= np.outer(rows[i + 1 :, column] / rows[i, column], rows[i])
        rows[i + 1 :, column] = 0.0
    return rows[:, :-1], rows[:, -1]


def _is_determined(covariance: Covariance, weights: np.ndarray, coordinates: np.ndarray) -> bool:
    factor = covariance.factor
    related = factor.is_varying(factor.aliased) & (covariance.solution.if_aliased != "drop")
    if weights[:, factor.aliased[~related]].any():
        return False
    strays = of_parameters(departures(factor, related), weights)[0][0]
    return bool(
        (np.abs(strays) <= factor.slack[related, None] * np.linalg.norm(coordinates, axis=0)).all()
    )
