"""The normal equations of the effects alone, solved from the cells.

The largest factor is eliminated exactly. What is left, its Schur complement, is solved by
conjugate gradients: with the diagonal as preconditioner where the levels mix well, and otherwise
with an approximate Cholesky factor of each factor's graph.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from truefit.base import threads
from truefit.kernels import laplacian, schur
from truefit.kernels.columns import aligned
from truefit.kernels.lanes import LANES
from truefit.solvers.effects.cells import Grouped, offsets_of

_CELL_WORK = 30  # in fast multiply-adds
_NOISE = 3e-14  # of the right-hand sides as float64 reduces them, beside their whole size
_DIAGONAL_RATE = 0.2  # by which the residual must fall at each step, or the factor is quicker
_GRACE = 2  # steps that the diagonal is given beyond that
_MOST_STEPS = 5000
_DIVERGED = 1e10  # times the least squared residual, as happens once only roundings are left

Preconditioner = Callable[[np.ndarray], np.ndarray]


class Effects(NamedTuple):
    values: list[np.ndarray]  # for each factor, a row for each column and an entry for each level
    squares: np.ndarray  # for each column, the weighted sum of squares of the fitted values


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

    def solve(self, sums: Sequence[np.ndarray], tolerance: float, summed: np.ndarray) -> Effects:
        """The effects that fit some columns, given their weighted sums by level, near 1 in size.

        The other factors' part is found to a relative `tolerance`, or to within roundings.
        `summed` has the squares of each column whose sums were rounded on the way, or else 0.
        """
        grouped, first = self._grouped, self._grouped.largest
        values = [each * inverses for each, inverses in zip(sums, self._inverses, strict=True)]
        sizes = [np.einsum("ij,ij->i", *pair) for pair in zip(sums, values, strict=True)]
        squares, noise = sizes[first].copy(), _NOISE**2 * (sum(sizes) + summed)
        for start in range(0, len(squares) if grouped.others else 0, LANES):
            columns = slice(start, start + LANES)
            means = values[first][columns]
            right, floor = -self._sums_of_groups(means), np.zeros(LANES)
            floor[: len(means)] = noise[columns]
            for factor, span in zip(grouped.others, self._spans, strict=True):
                right[span, : len(means)] += sums[factor][columns].T
            found = self._solve_reduced(right, tolerance, floor)
            squares[columns] += np.abs(_dots(found, right))[: len(means)]
            if found.any():
                self._subtract_group_means(found, means)
            for factor, span in zip(grouped.others, self._spans, strict=True):
                values[factor][columns] = found[span, : len(means)].T
        return Effects(values, squares)

    def null_vector(self) -> list[np.ndarray]:
        """Random effects, near 1 in size, that sum to zero on every cell."""
        grouped, vector = self._grouped, self._blank()
        vector[:, 0] = np.random.default_rng(0).normal(size=self._size)
        floor = _NOISE**2 / 1000 * np.sum(1 / self._diagonal[self._diagonal > 0])
        for _ in range(2):
            vector -= self._solve_reduced(self._times(vector), 1e-10, np.full(LANES, floor))
        self._subtract_group_means(vector, first := np.zeros((1, grouped.sizes[grouped.largest])))
        values = [vector[span, 0].copy() for span in self._spans]
        values.insert(grouped.largest, first[0])
        return values

    def _solve_reduced(self, right: np.ndarray, tolerance: float, floor: np.ndarray) -> np.ndarray:
        """`floor` is the squared size of the roundings in each lane."""
        if self._mixes_well:
            found, self._mixes_well = _conjugate_gradients(
                self._times, self._by_diagonal, right, tolerance, floor, _DIAGONAL_RATE
            )
            if self._mixes_well:
                return found
        return _conjugate_gradients(self._times, self._by_factors, right, tolerance, floor, 1.0)[0]

    def _blank(self) -> np.ndarray:
        return aligned(self._size * LANES)[: self._size * LANES].reshape(-1, LANES)

    @functools.cached_property
    def _tasks(self) -> list[threads.Span]:
        """One for each thread, since each fills a vector of its own."""
        starts = self._grouped.starts
        work = threads.spans(int(starts[-1]), _CELL_WORK, least=starts[-1])
        edges = np.searchsorted(starts, [start for start, _ in work]).tolist()
        return list(zip(edges, [*edges[1:], len(starts) - 1], strict=True))

    def _cells_of(self, start: int, stop: int) -> tuple[object, ...]:
        return self._grouped.starts[start : stop + 1], self._codes, self._offsets, self._weights

    def _summed(self, add: Callable[[int, int, np.ndarray], None]) -> np.ndarray:
        def task(start: int, stop: int) -> np.ndarray:
            add(start, stop, out := self._blank())
            return out

        return functools.reduce(operator.iadd, threads.in_order(task, self._tasks))

    def _times(self, vector: np.ndarray) -> np.ndarray:
        inverses = self._inverses[self._grouped.largest]
        return self._summed(
            lambda a, b, out: schur.add_product(*self._cells_of(a, b), inverses[a:b], vector, out)
        )

    def _sums_of_groups(self, values: np.ndarray) -> np.ndarray:
        return self._summed(
            lambda a, b, out: schur.add_group_values(
                *self._cells_of(a, b), values, a, aligned(LANES), out
            )
        )

    def _subtract_group_means(self, vector: np.ndarray, values: np.ndarray) -> None:
        inverses = self._inverses[self._grouped.largest]
        threads.run(
            lambda a, b: schur.subtract_group_means(
                *self._cells_of(a, b), inverses[a:b], vector, a, aligned(LANES), values
            ),
            self._tasks,
        )

    def _by_diagonal(self, residual: np.ndarray) -> np.ndarray:
        return np.multiply(residual, self._diagonal[:, None], self._blank())

    def _by_factors(self, residual: np.ndarray) -> np.ndarray:
        out = self._blank()
        for span, (order, triangle) in zip(self._spans, self._factors, strict=True):
            laplacian.solve_triangles(triangle, own := residual[span].take(order, axis=0))
            out[span][order] = own
        return out

    @functools.cached_property
    def _factors(self) -> list[tuple[np.ndarray, laplacian.Triangle]]:
        return [_factorise(self._grouped, k, self._weights) for k in self._grouped.others]


def _factorise(
    grouped: Grouped, factor: int, weights: np.ndarray
) -> tuple[np.ndarray, laplacian.Triangle]:
    """An order for a factor's levels, and the approximate factor of their graph in that order."""
    size, codes, starts = grouped.sizes[factor], grouped.cells.codes[factor], grouped.starts
    # Small levels go first, and like ones at random, which both keep the factor sparse.
    order = np.argsort(grouped.counts[factor] * np.random.default_rng(0).uniform(1, 2, size))
    node_of, heads = np.empty(size, np.int32), np.full(size, -1, np.int32)
    node_of[order] = np.arange(size)
    star = laplacian.Star(np.empty(size, np.int32), np.empty(size), np.empty(size), heads.copy())
    edges = np.empty(len(codes) - np.count_nonzero(np.diff(starts)), laplacian.EDGE)
    graph = laplacian.Graph(heads, edges, np.full((size, laplacian.KNOWN_EDGES), -1, np.int32))
    laplacian.eliminate_groups(starts, codes, weights, node_of, star, graph)
    entries = np.empty(0, np.int32), np.empty(0)
    triangle, done = laplacian.Triangle(np.zeros(size + 1, np.int64), *entries, np.zeros(size)), 0
    while done < size:
        more = 0, len(triangle.nodes) + 16 * size
        triangle = triangle._replace(
            nodes=np.pad(triangle.nodes, more), shares=np.pad(triangle.shares, more)
        )
        done = laplacian.eliminate_nodes(done, star, graph, triangle)
    return order, triangle


def _conjugate_gradients(
    times: Callable[[np.ndarray], np.ndarray],
    precondition: Preconditioner,
    right: np.ndarray,
    tolerance: float,
    floor: np.ndarray,
    rate: float,
) -> tuple[np.ndarray, bool]:
    """Each lane's best solution, and whether all came to an end.

    Below 1, a `rate` is that by which the residuals must fall at each step, or it gives up.
    """
    residual, direction = right.copy(), precondition(right)
    solution, best = np.zeros_like(right), np.zeros_like(right)
    first = least = squares = _dots(residual, direction)
    goal = np.maximum(tolerance**2 * first, floor)
    is_active = squares > goal
    for step in range(_MOST_STEPS):
        if not is_active.any():
            return best, True
        if rate < 1 and (least > first * rate ** (2 * (step - _GRACE)))[is_active].any():
            break
        product = times(direction)
        curvature = _dots(direction, product)
        is_active &= curvature > 0
        lengths = np.divide(squares, curvature, np.zeros(LANES), where=is_active)
        solution += lengths * direction
        residual -= np.multiply(product, lengths, product)
        downhill = precondition(residual)
        earlier, squares = squares, _dots(residual, downhill)
        np.copyto(best, solution, where=squares < least)
        least = np.minimum(least, squares)
        is_active &= (squares > goal) & (squares < _DIVERGED * least)
        direction *= np.divide(squares, earlier, np.zeros(LANES), where=is_active)
        direction += downhill
    return best, False


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right)
