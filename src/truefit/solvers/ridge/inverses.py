"""(G + ridge·I)⁻¹ for a symmetric G: by Cholesky for one ridge, or by eigenvectors for many."""

from typing import Any, Protocol

import numpy as np

from truefit.kernels.panels import mirror
from truefit.moments.float_factor import Cholesky
from truefit.moments.precision import TooCoarse
from truefit.moments.products import Panels, row_squares


class Inverse(Protocol):
    """Each figure is one number, or one for each response."""

    ridges: Any
    noise: Any  # what the factorisation adds to the errors of G's entries

    @property
    def trace(self) -> Any: ...

    def solve(self, right: Panels) -> np.ndarray:
        """A row of the solution for each column on the right."""

    def squares(self, rows: np.ndarray, columns: np.ndarray) -> Any:
        """At least the sum of the squared entries, each times its row's and column's weight."""


class CholeskyInverse:
    def __init__(self, matrix: np.ndarray, ridge: float) -> None:
        """Of `matrix`, only the lower triangle is read."""
        size, self.ridges, self.noise = len(matrix), ridge, 0.0

        def fill(lower: np.ndarray) -> None:
            np.copyto(lower, matrix, where=np.tri(size, dtype=bool))
            np.fill_diagonal(lower, matrix.diagonal() + ridge)

        factor = Cholesky(size, fill)
        if not factor.shares.min() > 0:
            raise TooCoarse
        triangle, inverse = factor.invert()
        mirror(inverse, size)
        self.triangle, self.matrix = triangle[0, :size, :size], inverse[:size, :size]
        self.panels = Panels.of(self.matrix)

    @property
    def trace(self) -> float:
        return float(self.matrix.trace())

    def solve(self, right: Panels) -> np.ndarray:
        return right.times(self.panels)

    def squares(self, rows: np.ndarray, columns: np.ndarray) -> float:
        return float(np.sum(row_squares(self.matrix, columns) * rows))


class SpectralInverse:
    def __init__(self, matrix: np.ndarray, ridges: np.ndarray) -> None:
        values, vectors = np.linalg.eigh(matrix)
        self.ridges, self.noise = ridges, 2.0**-49 * values[-1]
        if not values[0] + ridges.min() > self.noise:
            raise TooCoarse
        self._reciprocals = 1 / (values + ridges[:, None])
        self._vectors, self._transpose = Panels.of(vectors), Panels.of(vectors.T)

    @property
    def trace(self) -> np.ndarray:
        return self._reciprocals.sum(axis=1)

    def solve(self, right: Panels) -> np.ndarray:
        return Panels.of((right.times(self._vectors) * self._reciprocals).T).times(self._transpose)

    def squares(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return rows.max() * columns.max() * row_squares(self._reciprocals)
