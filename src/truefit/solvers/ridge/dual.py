"""The dual equations, (X·Xᵀ + ridge·I)·duals = Y, for no more rows than columns.

The slopes are Xᵀ·duals. Every row is taken times the root of its weight.
"""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from truefit.kernels.panels import mirror
from truefit.moments.precision import TooCoarse, can_rank_ridges, has_digits_to_spare
from truefit.moments.products import Panels, row_squares
from truefit.solvers.ridge.inverses import CholeskyInverse, Inverse, SpectralInverse
from truefit.solvers.ridge.problem import Problem, blocks, sum_error
from truefit.solvers.ridge.split_products import SplitProduct, can_be_split, split_error
from truefit.solvers.ridge.system import ROW_ERROR, Detail, Estimate, LeftOut, System

_FEW_RIDGES = 8  # for which a Cholesky inverse each is as quick as the eigenvectors


class Dual(System):
    solver = "dual"
    _best_duals: np.ndarray

    def __init__(self, problem: Problem) -> None:
        self.problem, count, roots = problem, problem.count, problem.roots
        self._shifts, self._blocks = problem.shifts(problem.x), blocks(problem.x.width, count)
        self._entries: Any = problem.rows.sparse and (problem.entries * roots[:, None]).tocsr()
        y_shifts = problem.shifts(problem.y)
        self._right = y = Panels.of(problem.y[:, :], y_shifts, roots)
        self.y = problem.totals(y_shifts, y.sums, y.squares, problem.y.roundings)

        self.matrix = np.zeros((count, count))
        sparse_totals, dense_totals = self._add_sparse(), self._add_dense()
        shifts = problem.on_every_predictor(self._shifts, 0.0)
        totals = problem.on_every_predictor(dense_totals, sparse_totals)
        self.x = problem.predictor_totals(shifts, *totals)
        self._longest = self.matrix.diagonal().max()  # of the rows' squared lengths
        self._epsilon = sum_error(problem.width)

        # Centring leaves this direction no variance. It is given a typical one, so that it does
        # not spoil the condition, and is then taken out of the duals.
        self._ones = roots * (problem.intercept / problem.weight**0.5)
        self._variance = self.matrix.trace() / count
        mirror(self.matrix, count)
        along = np.einsum("ij,j->i", self.matrix, self._ones)
        along -= (along @ self._ones + self._variance) / 2 * self._ones
        pair = np.array([along, self._ones])
        Panels.of(-pair).add_times(Panels.of(pair[::-1]), self.matrix)

    def _add_sparse(self) -> np.ndarray | None:
        """Add the sparse columns' products to the matrix. Returns their sums and squares."""
        if (entries := self._entries) is None:
            return None
        transpose = entries.T.tocsr()
        for rows in blocks(len(self.matrix), len(self.matrix)):
            self.matrix[rows] += (entries[rows] @ transpose).toarray()
        return np.array([self.problem.roots @ entries, (entries**2).sum(axis=0)])

    def _add_dense(self) -> np.ndarray:
        """The same for the dense columns."""
        totals = np.empty((2, self.problem.x.width))
        for columns, values in self._columns():
            totals[0, columns] = np.einsum("i,ij->j", self.problem.roots, values)
            totals[1, columns] = np.einsum("ij,ij->j", values, values)
            transposed = Panels.of(values.T)
            transposed.add_times(transposed, self.matrix)
        return totals

    def _columns(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Blocks of the dense columns, shifted and weighted."""
        for columns in self._blocks:
            values = self.problem.x[:, columns] - self._shifts[columns]
            values *= self.problem.roots[:, None]
            yield columns, values

    def _duals(self, inverse: Inverse, right: Panels) -> np.ndarray:
        duals = inverse.solve(right)
        along = np.einsum("ij,j->i", duals, self._ones)
        Panels.of(-along[None]).add_times(Panels.of(self._ones[None]), duals)
        return duals

    def _slopes(self, duals: np.ndarray) -> np.ndarray:
        problem, left = self.problem, Panels.of(duals.T)
        parts = [
            left.times(Panels.of(problem.x[:, columns], self._shifts[columns], problem.roots))
            for columns in self._blocks
        ]
        dense = parts[0] if len(parts) == 1 else np.hstack([np.zeros((len(duals), 0)), *parts])
        return problem.on_every_predictor(
            dense, self._entries is not None and duals @ self._entries
        )

    def _split_slopes(self, duals: np.ndarray) -> np.ndarray:
        """The same, for the large duals that repeated rows get under a small ridge."""
        squares = row_squares(duals)
        products = (SplitProduct(self.problem, self.x, each, squares) for each in self._blocks)
        return np.hstack([each.add(slice(None), duals.T).total() for each in products])

    def _noise(self, inverse: Inverse) -> Any:
        """The error of the matrix's entries."""
        return self._epsilon * (self._longest + inverse.ridges) + inverse.noise

    def _norm(self, inverse: Inverse) -> Any:
        """Frobenius's."""
        ones = np.ones(len(self.matrix))
        return np.sqrt(inverse.squares(ones, ones))

    def _estimate(self, inverse: Inverse) -> Estimate:
        is_known = inverse is self.best_inverse
        duals = self._best_duals if is_known else self._duals(inverse, self._right)
        squares = row_squares(duals)
        # The norm of Xᵀ times the inverse is at most the root of the inverse's trace.
        error = self._noise(inverse) * np.sqrt(inverse.trace * squares)
        error += ROW_ERROR * self._norm(inverse) * np.sqrt(self._longest * self.y.squares)
        error *= self.problem.spreads(self.x).max()
        residual = inverse.ridges**2 * squares
        residual_error = 2 * self.contraction(inverse) * residual
        return Estimate(self._slopes(duals), residual, residual_error, error, duals)

    def contraction(self, inverse: Inverse) -> Any:
        return self._noise(inverse) * self._norm(inverse)

    def _refine(self, inverse: Inverse, estimate: Estimate, contraction: Any) -> Estimate:
        problem, slopes, duals = self.problem, estimate.slopes, estimate.duals
        spreads = problem.spreads(self.x)
        # Roundings of the slopes that lie outside the rows' span show in no residual.
        unit = ROW_ERROR * np.sqrt(spreads**2 @ self.x.squares)
        outside = unit * np.sqrt(row_squares(duals))
        relative = self._relative(outside, self._sizes(slopes))
        if not has_digits_to_spare(relative.max()) and can_be_split(problem):
            slopes = self._split_slopes(duals)
            outside = outside * split_error(problem) + ROW_ERROR * self._sizes(slopes)
        excess = (problem.y[:, :] - self.y.shifts) * problem.roots[:, None]
        excess = np.subtract(excess, inverse.ridges * duals.T, order="C")
        if self._entries is not None:
            excess -= self._entries @ slopes.T
        dense = -slopes[:, problem.rows.dense_positions]
        for columns, values in self._columns():
            Panels.of(values.T).add_times(Panels.of(dense[:, columns].T), excess)
        excess -= np.outer(self._ones, np.einsum("i,ij->j", self._ones, excess))
        change = self._duals(inverse, Panels.of(excess))
        step, outside = self._slopes(change), outside + unit * np.sqrt(row_squares(change))
        rounding = ROW_ERROR * np.sqrt(self._longest * row_squares(slopes) + self.y.squares)
        error = contraction * np.maximum(estimate.error, self._sizes(step))
        error += spreads.max() * rounding * np.sqrt(inverse.trace) + outside
        residual = inverse.ridges**2 * row_squares(duals + change)
        residual_error = contraction * estimate.residual_error + 2 * rounding * np.sqrt(residual)
        return Estimate(slopes + step, residual, residual_error, error, duals + change)

    def _df_model(self, inverse: Inverse) -> Any:
        of_ones = self.problem.intercept / (self._variance + inverse.ridges)
        return self.problem.count - inverse.ridges * (inverse.trace - of_ones)

    def leave_one_out(self, ridges: np.ndarray, detail: Detail) -> LeftOut:
        if detail == "rows" and not self.problem.roots.all():  # such a row has no dual to go by
            raise TooCoarse
        if len(ridges) > _FEW_RIDGES:
            with contextlib.suppress(TooCoarse):
                inverses = (SpectralInverse(self._eigenvectors, ridge) for ridge in ridges)
                found = self._leave_out(inverses, len(ridges), detail)
                if can_rank_ridges(found.error, is_last_resort=False):
                    return found
        return self._leave_out(self.choleskys(ridges), len(ridges), detail)

    def _leave_out(
        self, inverses: Iterable[CholeskyInverse | SpectralInverse], count: int, detail: Detail
    ) -> LeftOut:
        """Each residual is the row's dual over its entry on the inverse's diagonal."""
        problem, error, squares = self.problem, 0.0, np.empty((self.problem.y.width, count))
        kept = np.empty((problem.count, *squares.shape)) if detail == "rows" else None
        least = np.inf
        for which, inverse in enumerate(inverses):
            whole = inverse.diagonal()
            diagonal = whole - self._ones**2 / (self._variance + inverse.ridges)
            duals = self._duals(inverse, self._right)
            squares[:, which] = row_squares(duals, diagonal**-2)
            error = np.maximum(error, np.abs(self.contraction(inverse) * whole / diagonal).max())
            total = squares[:, which].sum()
            if total < least and isinstance(inverse, CholeskyInverse):
                least = total
                self.best_inverse, self._best_duals = inverse, duals
            if kept is not None:
                kept[..., which] = (duals / (diagonal * problem.roots)).T
        return LeftOut(squares, kept, float(error))
