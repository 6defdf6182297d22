"""(G + ridge·I)⁻¹ for a symmetric G: by Cholesky for one ridge, or by eigenvectors for many."""

import functools
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from truefit.kernels.panels import mirror
from truefit.moments.float_factor import Cholesky
from truefit.moments.precision import TooCoarse
from truefit.moments.products import Panels, row_squares


class Inverse(ABC):
    """Each figure is one number, or one for each response."""

    ridges: Any
    trace: Any
    noise: Any = 0.0  # what the factorisation adds to the errors of G's entries

    @abstractmethod
    def solve(self, right: Panels) -> np.ndarray:
        """A row of the solution for each column on the right."""

    @abstractmethod
    def squares(self, rows: np.ndarray, columns: np.ndarray) -> Any:
        """At least the sum of the squared entries, each times its row's and column's weight."""

    def share_of_roundings(self, tolerances: np.ndarray) -> float:
        """At least the share that columns' roundings have in what one adds to those before it."""
        return (
            float(np.max(self.squares(tolerances**2, tolerances**2)) * len(tolerances) ** 3) ** 0.25
        )


class CholeskyInverse(Inverse):
    def __init__(self, matrix: np.ndarray, ridge: float) -> None:
        """Of `matrix`, only the lower triangle is read."""
        size, self.ridges = len(matrix), ridge

        def fill(lower: np.ndarray) -> None:
            np.copyto(lower, matrix, where=np.tri(size, dtype=bool))
            np.fill_diagonal(lower, matrix.diagonal() + ridge)

        factor = Cholesky(size, fill)
        if not factor.shares.min() > 0:
            raise TooCoarse
        triangle, inverse = factor.invert()
        mirror(inverse, size)
        self.triangle, self.matrix = triangle[0, :size, :size], inverse[:size, :size]
        self._panels, self.trace = Panels.of(self.matrix), self.matrix.trace()

    def diagonal(self) -> np.ndarray:
        return self.matrix.diagonal()

    def share_of_roundings(self, tolerances: np.ndarray) -> float:
        return np.einsum("ij,j->i", np.abs(self.triangle), tolerances).max()

    def solve(self, right: Panels) -> np.ndarray:
        return right.times(self._panels)

    def squares(self, rows: np.ndarray, columns: np.ndarray) -> float:
        return float(np.sum(row_squares(self.matrix, columns) * rows))


class Eigenvectors:
    """Of a matrix's lower triangle."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.values, self.vectors = np.linalg.eigh(matrix)
        self.transpose, panels = Panels.of(self.vectors.T), Panels.of(self.vectors)
        # Every ridge that is tried has the same right-hand side.
        self.coordinates = functools.lru_cache(1)(lambda right: right.times(panels))


class SpectralInverse(Inverse):
    def __init__(self, eigenvectors: Eigenvectors, ridges: Any) -> None:
        self._eigenvectors, values = eigenvectors, eigenvectors.values
        self.ridges, self.noise = ridges, 2.0**-49 * values[-1]
        if not values[0] + np.min(ridges) > self.noise:
            raise TooCoarse
        self._reciprocals = 1 / (values + np.reshape(ridges, (-1, 1)))
        self.trace = self._reciprocals.sum(axis=1)

    def diagonal(self) -> np.ndarray:
        """For the first ridge."""
        return row_squares(self._eigenvectors.vectors, self._reciprocals[0])

    def solve(self, right: Panels) -> np.ndarray:
        coordinates = self._eigenvectors.coordinates(right) * self._reciprocals
        return Panels.of(coordinates.T).times(self._eigenvectors.transpose)

    def squares(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return rows.max() * columns.max() * row_squares(self._reciprocals)
