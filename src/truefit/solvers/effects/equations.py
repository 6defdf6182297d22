"""The normal equations of the effects alone, solved from the cells.

The largest factor is eliminated exactly. What is left, its Schur complement, is solved by
conjugate gradients: with the diagonal as preconditioner where the levels mix well, and otherwise
with an approximate Cholesky factor of each factor's graph.
"""

import functools
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from truefit.base import threads
from truefit.kernels import laplacian, schur
from truefit.kernels.lanes import LANES
from truefit.kernels.strips import as_strips, empty_strips, zero_strips
from truefit.model.effects import ByLevel
from truefit.solvers.effects.cells import Grouped, offsets_of
from truefit.solvers.effects.gradients import conjugate_gradients, dots
from truefit.solvers.effects.graph import factorise

_CELL_WORK = 30  # in fast multiply-adds
_NOISE = 3e-14  # of the right-hand sides as float64 reduces them, beside their whole size
_FACTOR_COST = 100  # of making the factors and solving with them, in steps with the diagonal


class Effects(NamedTuple):
    squares: np.ndarray  # for each column in its units, the weighted squares of the fitted values
    values: Callable[[], ByLevel]  # which takes one more pass over the cells, and is called once


class Equations:
    def __init__(self, grouped: Grouped, weight_exponent: int) -> None:
        """They take each weight over 2**weight_exponent."""
        self._grouped, cells, others = grouped, grouped.cells, grouped.others
        totals = [np.ldexp(each, -weight_exponent) for each in grouped.weights]
        self._inverses = [np.divide(1, x, np.zeros(len(x)), where=x > 1e-300) for x in totals]
        sizes = [grouped.sizes[factor] for factor in others]
        self._size, self._offsets = sum(sizes), offsets_of(sizes)
        self._spans = [slice(at, at + size) for at, size in zip(self._offsets, sizes, strict=False)]
        self._weights = np.ldexp(cells.weights, -weight_exponent) if weight_exponent else cells[1]
        self._codes = tuple(cells.codes[factor] for factor in others)
        self._diagonal = np.concatenate([np.zeros(0), *(self._inverses[k] for k in others)])
        self._mixes_well = True

    def solve(
        self, sums: ByLevel, units: np.ndarray, tolerance: float, summed: np.ndarray
    ) -> Effects:
        """The effects that fit some columns, given their weighted sums by level.

        The other factors' part is found to a relative `tolerance`, or to within roundings.
        `units` are powers of two near the columns' sizes. In those, `summed` has the squares of
        each column whose sums were rounded on the way, or else 0.
        """
        grouped, (batches, _, _, width) = self._grouped, sums[0].shape
        values = [empty_strips(batches, 1, size, width) for size in grouped.sizes]
        own_units, own_summed = (_by_batch(each, width) for each in (units, summed))
        own_units[own_units == 0] = 1
        found, squares = [], np.empty((batches, width))
        for batch in range(batches):
            scaled = [each[batch, 0] for each in values]
            for own, out in zip(sums, scaled, strict=True):
                whole = own[batch, 0] if own.shape[1] == 1 else own[batch].sum(axis=0)
                schur.scale(1 / own_units[batch], as_strips(whole), as_strips(out))
            vector, fitted = self._solve_batch(scaled, tolerance, own_summed[batch])
            found.append(vector)
            squares[batch] = fitted[:width]

        def completed() -> ByLevel:
            for batch, vector in enumerate(found):
                self._substitute(vector, scaled := [each[batch, 0] for each in values])
                for each in map(as_strips, scaled):
                    schur.scale(own_units[batch], each, each)
            return values

        return Effects(squares.ravel()[: len(units)], completed)

    def null_vector(self) -> list[np.ndarray]:
        """Random effects, near 1 in size, that sum to zero on every cell."""
        values = [zero_strips(size, LANES // 2) for size in self._grouped.sizes]
        vector = zero_strips(self._size, LANES // 2)
        vector[:, 0] = np.random.default_rng(0).normal(size=self._size)
        floor = _NOISE**2 / 1000 * np.sum(1 / self._diagonal[self._diagonal > 0])
        for _ in range(2):
            vector -= self._solve_reduced(self._times(vector), 1e-10, np.full(LANES, floor))
        self._substitute(vector, values)
        return [each[:, 0].copy() for each in values]

    def _solve_batch(
        self, sums: list[np.ndarray], tolerance: float, summed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The other factors' effects, and all the fitted squares. The sums become means."""
        grouped, means = self._grouped, sums[self._grouped.largest]
        right = np.concatenate([means[:0], *(sums[factor] for factor in grouped.others)])
        sizes = [_divided(own, x, own) for own, x in zip(sums, self._inverses, strict=True)]
        if not grouped.others:
            return right, sizes[0]
        right += self._summed(
            lambda a, b, out: schur.subtract_group_sums(
                *self._cells_of(a, b), as_strips(means[a:b]), out
            ),
            right.shape,
        )
        found = self._solve_reduced(right, tolerance, _NOISE**2 * (sum(sizes) + summed))
        return found, sizes[grouped.largest] + np.abs(dots(found, right))

    def _substitute(self, vector: np.ndarray, values: list[np.ndarray]) -> None:
        """Set the other factors' values to the vector's, and take those off the groups' means."""
        first = self._grouped.largest
        inverses, means = self._inverses[first], as_strips(values[first])
        for factor, span in zip(self._grouped.others, self._spans, strict=True):
            values[factor][:] = vector[span]
        if vector.any():
            threads.run(
                lambda a, b: schur.subtract_group_means(
                    *self._cells_of(a, b), inverses[a:b], as_strips(vector), means[a:b]
                ),
                self._tasks,
            )

    def _solve_reduced(self, right: np.ndarray, tolerance: float, floor: np.ndarray) -> np.ndarray:
        """`floor` is the squared size of the roundings in each lane."""
        residual = empty_strips(*right.shape)
        goal = np.maximum(tolerance**2 * self._by_diagonal(right, residual), floor)
        residual[:], start = right, np.zeros(1)
        if self._mixes_well:
            start, self._mixes_well = conjugate_gradients(
                self._times, self._by_diagonal, residual, goal, _FACTOR_COST
            )
            if self._mixes_well:
                return start
            np.subtract(right, self._times(start), residual)
        goal = np.maximum(tolerance**2 * self._by_factors(right, np.empty_like(right)), floor)
        found, _ = conjugate_gradients(self._times, self._by_factors, residual, goal)
        return np.add(found, start, found)

    @functools.cached_property
    def _tasks(self) -> list[threads.Span]:
        """One for each thread, since each fills a vector of its own."""
        starts = self._grouped.starts
        work = threads.spans(int(starts[-1]), _CELL_WORK, least=starts[-1])
        edges = np.searchsorted(starts, [start for start, _ in work]).tolist()
        return list(zip(edges, [*edges[1:], len(starts) - 1], strict=True))

    def _cells_of(self, start: int, stop: int) -> tuple[object, ...]:
        return self._grouped.starts[start : stop + 1], self._codes, self._offsets, self._weights

    def _summed(
        self, add: Callable[[int, int, np.ndarray], None], shape: tuple[int, ...]
    ) -> np.ndarray:
        def task(start: int, stop: int) -> np.ndarray:
            add(start, stop, as_strips(out := zero_strips(*shape)))
            return out

        return functools.reduce(operator.iadd, threads.in_order(task, self._tasks))

    def _times(self, vector: np.ndarray) -> np.ndarray:
        inverses, strips = self._inverses[self._grouped.largest], as_strips(vector)
        return self._summed(
            lambda a, b, out: schur.add_product(*self._cells_of(a, b), inverses[a:b], strips, out),
            vector.shape,
        )

    def _by_diagonal(self, residual: np.ndarray, out: np.ndarray) -> np.ndarray:
        return _divided(residual, self._diagonal, out)

    def _by_factors(self, residual: np.ndarray, out: np.ndarray) -> np.ndarray:
        for span, triangle in zip(self._spans, self._factors, strict=True):
            nodes, levels = empty_strips(len(triangle.order), out.shape[1]), span.stop - span.start
            nodes[:levels], nodes[levels:] = residual[span], 0
            laplacian.solve_triangles(triangle, as_strips(nodes))
            out[span] = nodes[:levels]
        return dots(residual, out)

    @functools.cached_property
    def _factors(self) -> list[laplacian.Triangle]:
        return [factorise(self._grouped, k, self._weights) for k in self._grouped.others]


def _divided(sums: np.ndarray, inverses: np.ndarray, out: np.ndarray) -> np.ndarray:
    schur.divide_by_level(as_strips(sums), inverses, as_strips(out), totals := np.empty(LANES))
    return totals


def _by_batch(values: np.ndarray, width: int) -> np.ndarray:
    """A value for each column, as a row of `LANES` for each batch, padded with zeros."""
    out = np.zeros((-(-len(values) // width), LANES))
    out[:, :width].flat[: len(values)] = values
    return out
