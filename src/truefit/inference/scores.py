"""The two bases on which rows' scores are summed into the meat of a sandwich estimator."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import scipy

from truefit.base import threads
from truefit.base.rows import Rows
from truefit.inference.cluster_sums import RunningSums, SparseSums
from truefit.inference.coordinates import split_columns
from truefit.inference.leverage import RowMetrics, in_parts, values_per_row
from truefit.inference.meat import Estimator, Meat
from truefit.kernels.sparse_forms import add_outer_products, add_pairs
from truefit.model.combination import BLAS_ALONE, plain_product
from truefit.moments.summing import sum_rows

Result = TypeVar("Result")

_PART_ENTRIES = 1 << 18
_ENTRY_WORK = 200  # in fast multiply-adds
_SCATTER_COST = 50  # of one product added in double-double, in those of BLAS on split values
_FULL_ROWS = 1024  # that are filled in at once


class Scores(ABC):
    """A fit's scores on some basis: each row's vector there, times its weighted residual."""

    metrics: RowMetrics

    @abstractmethod
    def width(self, rows: Rows) -> int:
        """The values in a row's vector."""

    @abstractmethod
    def parts(self, rows: Rows, task: Callable[[Rows, slice], Result]) -> Iterator[Result]:
        """Run a task on short runs of the rows, in threads. The results come in order."""

    @abstractmethod
    def vectors(self, rows: Rows) -> tuple[Any, np.ndarray]:
        """A dense or sparse matrix with a vector for each row, and the residuals."""

    @abstractmethod
    def squared_lengths(self, rows: Rows, vectors: Any, weights: Any) -> np.ndarray:
        """The rows' leverages, if their weights were 1."""

    @abstractmethod
    def cluster_sums(self, keys_are_few: bool) -> Any:
        """Empty sums of scores by cluster."""

    @abstractmethod
    def blank(self) -> np.ndarray:
        """A meat's matrix, of zeros."""

    @abstractmethod
    def term(self, vectors: Any, weights: Any) -> Any:
        """Σ weight·v·vᵀ, for `add`. Unless all have one weight, none may be negative."""

    @abstractmethod
    def add(self, total: np.ndarray, term: Any) -> None:
        """Add a term to a matrix, in place."""

    @abstractmethod
    def merged(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The sum of two matrices."""

    @abstractmethod
    def meat(self, estimator: Estimator, matrix: np.ndarray) -> Meat:
        """With what it must know of this basis."""


class OrthonormalScores(Scores):
    """On the orthonormal coordinates, or on other axes among them. Nothing cancels there."""

    def __init__(self, metrics: RowMetrics, axes: np.ndarray | None = None) -> None:
        self.metrics, self._axes = metrics, axes

    def width(self, rows: Rows) -> int:
        return self.metrics.rank

    def parts(self, rows: Rows, task: Callable[[Rows, slice], Result]) -> Iterator[Result]:
        return in_parts(rows, self.metrics.mapping, task, self.metrics.rank)

    def vectors(self, rows: Rows) -> tuple[Any, np.ndarray]:
        coordinates, residuals = self.metrics.coordinates(rows)
        if self._axes is not None:
            coordinates = plain_product(self._axes, coordinates)
        return coordinates.T, residuals

    def squared_lengths(self, rows: Rows, vectors: Any, weights: Any) -> np.ndarray:
        return np.einsum("ij,ij->i", vectors, vectors)

    def cluster_sums(self, keys_are_few: bool) -> Any:
        return RunningSums(self.metrics.rank, keys_are_few)

    def blank(self) -> np.ndarray:
        return np.zeros((self.metrics.rank, self.metrics.rank))

    def term(self, vectors: Any, weights: Any) -> Any:
        if not np.ndim(weights):
            return _cross_products(vectors, None) * weights
        return _cross_products(vectors, weights)

    def add(self, total: np.ndarray, term: Any) -> None:
        total += term

    def merged(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return first + second

    def meat(self, estimator: Estimator, matrix: np.ndarray) -> Meat:
        return Meat(estimator, matrix, axes=self._axes)


class SparseScores(Scores):
    """On the `SparseBasis`, and in double-double, since variances are differences there."""

    def __init__(self, metrics: RowMetrics) -> None:
        self.metrics, self._basis = metrics, metrics.leverage.basis

    def width(self, rows: Rows) -> int:
        return values_per_row(rows)

    def parts(self, rows: Rows, task: Callable[[Rows, slice], Result]) -> Iterator[Result]:
        width = self.width(rows)
        spans = threads.spans(rows.count, _ENTRY_WORK * width, most=max(_PART_ENTRIES // width, 64))
        return threads.in_order(lambda *span: task(rows.part(*span), slice(*span)), spans)

    def vectors(self, rows: Rows) -> tuple[Any, np.ndarray]:
        starts, columns, values = self._basis.entries(rows)
        parts, shape = (values, columns, starts.astype(np.int32)), (rows.count, self.metrics.rank)
        return scipy.sparse.csr_array(parts, shape), self.metrics.line.residual.of(rows)[0]

    def squared_lengths(self, rows: Rows, vectors: Any, weights: Any) -> np.ndarray:
        return self.metrics.leverage.squared_lengths(rows, weights)

    def cluster_sums(self, keys_are_few: bool) -> Any:
        return SparseSums()

    def blank(self) -> np.ndarray:
        return np.zeros((2, self.metrics.rank, self.metrics.rank))

    def term(self, vectors: Any, weights: Any) -> Any:
        return vectors, weights

    def add(self, total: np.ndarray, term: Any) -> None:
        vectors, weights = term
        (count, rank), lengths = vectors.shape, np.diff(vectors.indptr).astype(float)
        # Large clusters meet most of the levels. BLAS must also pass over the whole matrix.
        if np.ndim(weights) or _SCATTER_COST * np.sum(lengths**2) < (count + 200) * rank**2:
            weights = np.full(count, weights)
            add_outer_products(vectors.indptr, vectors.indices, vectors.data, weights, total)
            return
        for first in range(0, count, _FULL_ROWS):
            full = vectors[first : first + _FULL_ROWS].toarray() * math.sqrt(abs(weights))
            pairs = _split_cross_products(full)
            add_pairs(total, pairs if weights > 0 else -pairs)

    def merged(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        add_pairs(total := first.copy(), second)
        return total

    def meat(self, estimator: Estimator, matrix: np.ndarray) -> Meat:
        return Meat(estimator, matrix, shifts=self._basis.shifts)


def _split_cross_products(vectors: np.ndarray) -> np.ndarray:
    """Σ v·vᵀ to 22 digits, as two terms. The products of the leading bits are exact."""
    high, low = split_columns(vectors)
    out = np.empty((2, vectors.shape[1], vectors.shape[1]))
    np.matmul(high.T, high, out=out[0])
    mixed = low.T @ (high + low / 2)
    np.add(mixed, mixed.T, out=out[1])
    return out


def _cross_products(vectors: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Σ weight·v·vᵀ over rows, without the threads of BLAS, which would compete with ours."""
    count, width = vectors.shape
    if count * width**2 <= BLAS_ALONE:
        weighted = vectors.T if weights is None else vectors.T * weights
        # One column makes a dot product, for which BLAS starts its threads far sooner.
        return np.einsum("ij,jk->ik", weighted, vectors) if width == 1 else weighted @ vectors
    moments = sum_rows(Rows(count, (), (), [vectors], [""] * width, weights), exact=False)
    exponents = moments.scaling.exponents[1:]
    products = moments.about_zero().matrix()[1:, 1:]
    return np.ldexp(products, exponents + exponents[:, None] + moments.weight_exponent)
