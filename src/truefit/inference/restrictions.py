"""The F test of linear restrictions on a fit's parameters."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from truefit.base.errors import Error
from truefit.inference.coordinates import exact_product
from truefit.inference.covariance import Covariance
from truefit.inference.f_tests import FTest, f_test
from truefit.inference.linear_combinations import Estimand, as_pairs
from truefit.kernels.extended import two_sum


class Restrictions(NamedTuple):
    """Made orthonormal in their order, as `Covariance.wald` takes them."""

    basis: np.ndarray
    dfbetas: np.ndarray | None
    gaps: np.ndarray

    def first(self, count: int) -> "Restrictions":
        dfbetas = None if self.dfbetas is None else self.dfbetas[:, :count]
        return Restrictions(self.basis[:, :count], dfbetas, self.gaps[:count])


def test_restrictions(covariance: Covariance, weights: np.ndarray, values: np.ndarray) -> FTest:
    """Test that weights @ [intercept, slopes] = values. NaN if the data do not determine it."""
    exponents, count = covariance.solution.line.scaling.exponents[:-1], len(values)
    balanced = weights / np.maximum(np.abs(weights).max(axis=0), 1e-300)
    if np.linalg.matrix_rank(balanced / np.abs(balanced).max(axis=1)[:, None]) < count:
        raise Error("The hypotheses repeat or contradict one another. Keep only independent ones.")
    if np.ptp(exponents[weights.any(axis=0)]) > 40:
        weights, values = _eliminated(weights, values, exponents)
    found = orthonormal(covariance, weights, values)
    return covariance.wald(*found) if found else f_test(math.nan, count, covariance.df)


def zero_parameters(covariance: Covariance, places: np.ndarray) -> Restrictions | None:
    """That some of the kept parameters are zero. None if the data do not determine them."""
    factor, solution = covariance.factor, covariance.solution
    columns = factor.kept[places]
    is_ambiguous = len(factor.aliased) and solution.if_aliased != "drop"
    if is_ambiguous or covariance.dfbetas or not factor.is_well_conditioned or not columns.all():
        weights = np.zeros((len(columns), 1 + factor.moments.predictors))
        weights[np.arange(len(columns)), columns] = 1.0
        return orthonormal(covariance, weights, np.zeros(len(columns)))
    # Float64 will do, which for a term of thousands of columns takes a small part of the time.
    basis, upper = np.linalg.qr(factor.inverse[0][:, places])
    slopes = solution.line.coefficients[0, columns]
    return Restrictions(basis, None, scipy.linalg.solve_triangular(upper, slopes, trans="T"))


def orthonormal(
    covariance: Covariance, weights: np.ndarray, values: np.ndarray, left_out: Any = True
) -> Restrictions | None:
    """None if the data do not determine them, with the columns that are set aside `left_out`."""
    estimand, count = Estimand(covariance, Estimand.set_aside(covariance) & left_out), len(values)
    (pairs, sizes, breaks), coordinates = estimand.mapped(as_pairs(weights)), estimand.coordinates
    if breaks.any():
        return None
    # The last row becomes each estimate's gap from its value.
    scaled = np.ldexp(values, -sizes - covariance.solution.sums.exponent)
    high, low = two_sum(pairs[0, -1], -scaled)
    pairs[:, -1] = two_sum(high, low + pairs[1, -1])
    # Restrictions on collinear columns are nearly parallel, so they are made orthonormal exactly.
    for _ in range(2):
        upper = np.linalg.qr(pairs[0, coordinates], mode="r")
        pairs = exact_product(pairs, scipy.linalg.solve_triangular(upper, np.eye(count)).T)
    changes = pairs[0, : coordinates.start] if covariance.dfbetas else None
    return Restrictions(pairs[0, coordinates], changes, pairs[0, -1])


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
