"""Cholesky's factor of a symmetric matrix, and the inverses of both, in float64."""

import math
from collections.abc import Callable

import numpy as np
import scipy

from truefit.base import threads
from truefit.kernels import float_cholesky
from truefit.kernels.columns import aligned
from truefit.kernels.lanes import LANES

# LAPACK's threads spin after each call, against ours, which it repays only past this size.
OWN_COLUMNS = 1100
_COLUMNS_A_THREAD = 300


class Cholesky:
    """L·Lᵀ = G, where `fill` writes G's lower triangle on zeros."""

    def __init__(self, size: int, fill: Callable[[np.ndarray], object]) -> None:
        if size <= OWN_COLUMNS:
            self._padded = _padded(size, 1)[0]
            np.fill_diagonal(self._padded, 1.0)
            self.lower = self._padded[:size, :size].T
        else:
            self._padded = np.zeros((2, size, size))
            self.lower = self._padded[0]
        fill(self.lower)
        diagonal = self.lower.diagonal().copy()
        if size <= OWN_COLUMNS:
            good = min(float_cholesky.factorise(self._padded, aligned(float_cholesky.WORK)), size)
        else:
            # LAPACK sees the transpose, so its upper triangle is our lower one.
            good = (
                scipy.linalg.lapack.dpotrf(self.lower.T, overwrite_a=True, clean=False)[1]
                or size + 1
            ) - 1
        self.shares = np.zeros(size)  # each squared pivot over its diagonal, or 0 from a failure on
        self.shares[:good] = self.lower.diagonal()[:good] ** 2 / diagonal[:good]

    def invert(self) -> tuple[np.ndarray, np.ndarray]:
        """L⁻¹ followed by zeros for its low parts, and the lower triangle of G⁻¹. Both may have
        spare rows and columns. This overwrites `lower`."""
        if (size := len(self.lower)) > OWN_COLUMNS:
            upper, _ = scipy.linalg.lapack.dtrtri(self.lower.T, overwrite_c=True)
            return self._padded, scipy.linalg.lapack.dlauum(upper)[0].T
        inverse, covariance = _padded(size, 2), _padded(size, 1)[0]
        step = min(threads.thread_count(), 1 + size // _COLUMNS_A_THREAD)
        _share(float_cholesky.invert, self._padded, step, inverse[0])
        _share(float_cholesky.square, inverse[0], step, covariance)
        return inverse, covariance


def _share(kernel: Callable[..., None], source: np.ndarray, step: int, out: np.ndarray) -> None:
    threads.run(
        lambda first, _: kernel(source, first, step, out, aligned(float_cholesky.WORK)),
        [(first, first + 1) for first in range(step)],
    )


def _padded(size: int, parts: int) -> np.ndarray:
    rows = size + -size % float_cholesky.RUN
    shape = parts, rows, rows + LANES  # the spare vector keeps rows out of each other's cache sets
    return aligned(math.prod(shape))[: math.prod(shape)].reshape(shape)
