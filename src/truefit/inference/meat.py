"""The middle of a sandwich estimator, and the variances that it gives to linear combinations."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from truefit.inference.coordinates import exact_product, split_columns
from truefit.model.combination import plain_product

_MOST_CANCELLATION = 1e5  # of a variance's terms over the variance, to leave it ten digits
_MANY_COMBINATIONS = 64  # from which BLAS is worth its fewer digits
_SPARSE_SHARE = 0.02  # of a matrix's entries, up to which skipping its zeros beats BLAS


class Estimator(NamedTuple):
    """What tests, views and the model file need to know of a kind of errors."""

    name: str  # as `Fit.cov` gives it
    description: str  # for the summary
    df: int | None = None  # of tests and intervals, if not the residual degrees of freedom
    max_rank: int | None = None  # of the covariance, if the estimator bounds it
    subtracts: bool = False  # so that variances cancel, and may be negative


@dataclass(frozen=True)
class Meat:
    """The scores' summed outer products, in orthonormal coordinates unless it says otherwise.

    A combination is given to its methods as a column of loadings on the axes of `matrix`.
    """

    estimator: Estimator
    matrix: np.ndarray
    axes: np.ndarray | None = None  # rows: those of `matrix`, if it has axes of its own
    # If `matrix` is on the kept columns themselves, and as pairs, their shifts: see `SparseBasis`.
    shifts: np.ndarray | None = None
    undetermined: np.ndarray | None = None  # rows: directions that rest on one row of leverage 1
    # Extreme rows would dominate `matrix`, so each may have its term here: a row of changes to
    # the coefficients on the unshifted columns, as pairs.
    dfbetas: np.ndarray | None = None

    def variances(self, loadings: np.ndarray) -> np.ndarray:
        return _dots(loadings, self._times(loadings))

    def roundings(self, loadings: np.ndarray) -> np.ndarray:
        """What the matrix's own roundings may add to each variance."""
        high, precision = (self.matrix, 1e-14) if self.shifts is None else (self.matrix[0], 1e-21)
        return precision * np.einsum("i,ij,ij->j", np.abs(high.diagonal()), loadings, loadings)

    def covariance(self, loadings: np.ndarray, *, shows_rank: bool) -> np.ndarray:
        """If it `shows_rank`, the errors are small enough to tell whether it is singular."""
        if self.shifts is not None and shows_rank:
            return loadings.T @ self._times_precisely(loadings)
        return loadings.T @ self._times(loadings)

    def _times(self, loadings: np.ndarray) -> np.ndarray:
        if self.shifts is None:
            return plain_product(self.matrix, loadings)
        product = self._rounded @ loadings
        # Only this product cancels, and it is redone precisely where it does so too much.
        bounds = np.einsum("i,ij,ij->j", abs(self._rounded).sum(axis=1), loadings, loadings)
        is_unsure = bounds > _MOST_CANCELLATION * np.abs(_dots(loadings, product))
        if is_unsure.any():
            product[:, is_unsure] = self._times_precisely(loadings[:, is_unsure])
        return product

    def _times_precisely(self, loadings: np.ndarray) -> np.ndarray:
        if not isinstance(self._rounded, np.ndarray) or loadings.shape[1] < _MANY_COMBINATIONS:
            return exact_product(self.matrix, loadings.T)[0]
        (high, low), (leading, rest) = split_columns(self.matrix[0]), split_columns(loadings)
        return high.T @ leading + (high.T @ rest + (low + self.matrix[1]).T @ loadings)

    @cached_property
    def _rounded(self) -> Any:
        high = self.matrix[0]
        is_present = high != 0
        if np.count_nonzero(is_present) > _SPARSE_SHARE * high.size:
            return high
        places = np.flatnonzero(is_present)
        return scipy.sparse.csr_array((high.take(places), divmod(places, len(high))), high.shape)


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right)
