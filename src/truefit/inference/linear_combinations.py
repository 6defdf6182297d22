"""Linear combinations of a fit's parameters: their values and errors, if the data determine them.

Their weights are pairs on [intercept, slopes], with a row for each combination.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse

from truefit.base.rows import Rows, Sparse
from truefit.inference.coordinates import departures
from truefit.inference.covariance import Covariance
from truefit.kernels.extended import two_sum
from truefit.model.combination import Combinations
from truefit.moments.scaling import Scaling

_FIFTEEN_DIGITS = 1e-14  # of a weight, which was typed or computed from the data


class Estimates(NamedTuple):
    values: np.ndarray
    errors: np.ndarray
    breaks: np.ndarray  # whether each aliased column (rows) leaves each estimate undetermined


class Mapped(NamedTuple):
    """Combinations, each over 2**size."""

    pairs: np.ndarray  # a column for each: any DFBETAs, the coordinates, then the estimate
    sizes: np.ndarray
    breaks: np.ndarray


class Estimand:
    """Takes combinations to the coordinates in which the fit's columns are orthonormal.

    The data determine one that keeps every relation among the columns. But some aliased columns
    may count as `left_out` of the model, so that a combination with no weight on them is one of
    the smaller model's parameters.
    """

    def __init__(self, covariance: Covariance, left_out: np.ndarray | bool) -> None:
        self._covariance, self._factor = covariance, covariance.factor
        self._left_out = np.broadcast_to(left_out, len(self._factor.aliased))
        self.coordinates = slice(-1 - len(self._factor.kept), -1)

    @staticmethod
    def set_aside(covariance: Covariance) -> np.ndarray:
        """The aliased columns that `Fit.params` leaves out."""
        factor = covariance.factor
        return ~factor.is_varying(factor.aliased) | (covariance.solution.if_aliased == "drop")

    def estimates(self, weights: np.ndarray) -> Estimates:
        covariance = self._covariance
        pairs, sizes, breaks = self.mapped(weights)
        dfbetas = pairs[0, : self.coordinates.start] if covariance.dfbetas else None
        variances = covariance.of_combinations(pairs[0, self.coordinates], dfbetas)
        variances[~weights[0].any(axis=1)] = 0.0  # a constant, whatever the kind of errors
        found = np.where(breaks.any(axis=0), np.nan, [pairs[0, -1], np.sqrt(variances)])
        with np.errstate(over="ignore"):
            values, errors = np.ldexp(found, sizes + covariance.solution.sums.exponent)
        return Estimates(values, errors, breaks)

    def mapped(self, weights: np.ndarray) -> Mapped:
        exponents = self._covariance.solution.line.scaling.exponents[:-1]
        sizes = np.where(weights[0] != 0, np.frexp(weights[0])[1] - exponents, -2000).max(axis=1)
        scaled = np.ldexp(weights, -exponents - sizes[:, None])
        pairs, count = _product(self._mapping, scaled), len(self._factor.aliased)
        allowed = (
            _FIFTEEN_DIGITS * np.abs(self._mapping.matrix[0, :count, 1:]) @ np.abs(scaled[0].T)
        )
        lengths = np.linalg.norm(pairs[0, self.coordinates], axis=0)
        allowed += np.outer(2 * self._factor.relation_tolerances, lengths)
        breaks = np.abs(pairs[0, :count]) > allowed
        is_of_smaller_model = ~weights[0][:, self._factor.aliased[self._left_out]].any(axis=1)
        breaks &= ~np.outer(self._left_out, is_of_smaller_model)
        return Mapped(pairs[:, count:], sizes, breaks)

    @cached_property
    def _mapping(self) -> Combinations:
        """It takes the weights as a row's predictors, and has no constant of its own."""
        covariance, line = self._covariance, self._covariance.solution.line
        mapping = covariance.leverage.whitening.above(line.fitted).unshifted()
        if covariance.dfbetas:
            mapping = covariance.dfbetas.above(mapping)
        matrix = departures(self._factor).unshifted().above(mapping).matrix
        # `fitted` leaves out the response's shift.
        high, low = two_sum(matrix[0, -1, 0], line.scaling.shifts[-1])
        matrix[:, -1, 0] = two_sum(high, low + matrix[1, -1, 0])
        matrix = np.pad(matrix, ((0, 0), (0, 0), (1, 0)))
        return Combinations(matrix, Scaling.identity(matrix.shape[2]))


def as_pairs(weights: np.ndarray) -> np.ndarray:
    return np.stack([weights, np.zeros_like(weights)])


def _product(mapping: Combinations, weights: np.ndarray) -> np.ndarray:
    """By the entries that are not zero, which for a level's mean or a contrast are few."""
    _, count, width = weights.shape
    parts = weights if weights[1].any() else weights[:1]
    entries = scipy.sparse.csr_array(parts.reshape(-1, width))
    sparse = Sparse(entries.indptr.astype(np.int64), entries.indices.astype(np.int32), entries.data)
    rows = Rows(entries.shape[0], [""] * width, [], sparse=sparse, positions=np.empty(0, np.int64))
    pairs = mapping.pairs_of(rows)
    if len(parts) == 1:
        return pairs
    return np.array(two_sum(pairs[0, :, :count], pairs[1, :, :count] + pairs[0, :, count:]))
