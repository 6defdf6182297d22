"""Sandwich estimators: HC0 to HC3, and one- and two-way clusters as R's `vcovCL` has them."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from truefit import threads
from truefit.errors import DataError
from truefit.inference.coordinates import whitening
from truefit.inference.covariance import Meat
from truefit.inference.influence import leverages, row_spans
from truefit.kernels.combine import add_by_group
from truefit.moments.summing import sum_rows
from truefit.problem import Problem
from truefit.rows import Rows
from truefit.solvers.solution import Solution


def sandwich_meats(solutions: Sequence[Solution], problem: Problem, kind: str) -> list[Meat]:
    """One pass over the rows for each response."""
    blocks = problem.blocks
    assert blocks is not None
    if len(solutions) == 1:
        return [_meat(solutions[0], blocks(), kind)]
    return [
        _meat(solution, (rows.response(which) for rows in blocks()), kind)
        for which, solution in enumerate(solutions)
    ]


def _meat(solution: Solution, blocks: Iterable[Rows], kind: str) -> Meat:
    factor, nobs = solution.factor, solution.sums.nobs
    assert factor is not None
    rank, mapping = len(factor.kept), whitening(factor).above(solution.line.residual)
    matrix, unknown, clusters = np.zeros((rank, rank)), [np.zeros((0, rank))], None

    def scores(rows: Rows, start: int, stop: int) -> tuple[np.ndarray, ...]:
        """Each row's coordinates, its weight times its residual, its weight and its count."""
        part = rows.part(start, stop)
        values, (weights, counts) = (
            mapping.of(part),
            part.scaled_weights(solution.sums.weight_exponent),
        )
        return values[:-1], weights * values[-1], weights, counts

    def independent(rows: Rows, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        coordinates, pulls, weights, counts = scores(rows, start, stop)
        squares, alone = counts * pulls**2, np.zeros(len(pulls), bool)
        if kind in ("HC2", "HC3"):
            room = 1 - leverages(factor, coordinates, weights * (counts > 0))
            alone = room == 0
            squares = np.divide(
                squares, room if kind == "HC2" else room**2, out=np.zeros_like(room), where=~alone
            )
        directions = coordinates[:, alone].T
        return _cross_products(coordinates.T, squares), directions / np.linalg.norm(
            directions, axis=1
        )[:, None]

    for rows in blocks:
        spans = row_spans(rows, rank)
        if not rows.clusters:
            for products, directions in threads.in_order(
                functools.partial(independent, rows), spans
            ):
                matrix += products
                unknown.append(directions)
            continue
        clusters = clusters or _Clusters(len(rows.clusters), rank)
        codes = clusters.codes(rows.clusters)
        parts = threads.in_order(functools.partial(scores, rows), spans)
        for (start, stop), (coordinates, pulls, weights, counts) in zip(spans, parts, strict=True):
            clusters.add(
                [each[start:stop] for each in codes],
                coordinates,
                pulls * counts,
                weights * counts > 0,
            )

    spare = max(nobs - rank, 1)
    if clusters:
        matrix, groups = clusters.meat()
        scale = 1 if kind == "HC0" else (nobs - 1) / spare
        return Meat("HC0" if kind == "HC0" else "HC1", matrix * scale, groups, unknown[0])
    return Meat(kind, matrix * (nobs / spare if kind == "HC1" else 1), (), np.concatenate(unknown))


def _cross_products(vectors: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Σ weight·v·vᵀ over rows, by the summary's kernels, which start no threads of BLAS's."""
    count, width = vectors.shape
    moments = sum_rows(Rows(count, (), (), [vectors], [""] * width, weights), exact=False)
    exponents = moments.exponents[1:]
    products = moments.about(np.zeros(moments.width)).matrix()[1:, 1:]
    return np.ldexp(products, exponents + exponents[:, None] + moments.weight_exponent)


class _Clusters:
    """Scores summed by cluster: for each way of clustering and, if two, for their intersection."""

    def __init__(self, ways: int, rank: int) -> None:
        self.sums = [np.zeros((0, rank)) for _ in range(2 * ways - 1)]
        self.seen = [np.zeros(0, bool) for _ in self.sums]
        # The pairs of codes met so far, sorted, and the code given to each.
        self.pairs, self.pair_codes = np.zeros(0, np.int64), np.zeros(0, np.int64)

    def codes(self, clusters: Sequence[np.ndarray]) -> list[np.ndarray]:
        codes = [np.ascontiguousarray(each, np.int64) for each in clusters]
        if len(codes) == 2:
            codes.append(self._code_pairs(codes[0] << 32 | codes[1]))
        for way, each in enumerate(codes):
            have = len(self.seen[way])
            if (needed := each.max(initial=-1) + 1) > have:
                more = max(needed - have, have // 2)
                self.sums[way] = np.pad(self.sums[way], ((0, more), (0, 0)))
                self.seen[way] = np.pad(self.seen[way], (0, more))
        return codes

    def _code_pairs(self, pairs: np.ndarray) -> np.ndarray:
        distinct, which = np.unique(pairs, return_inverse=True)
        places = np.searchsorted(self.pairs, distinct)
        new = np.append(self.pairs, -1)[places] != distinct
        codes = np.append(self.pair_codes, -1)[places]
        codes[new] = len(self.pairs) + np.arange(new.sum())
        self.pairs = np.insert(self.pairs, places[new], distinct[new])
        self.pair_codes = np.insert(self.pair_codes, places[new], codes[new])
        return codes[which]

    def add(
        self, codes: list[np.ndarray], coordinates: np.ndarray, pulls: np.ndarray, observed: Any
    ) -> None:
        for each, sums, seen in zip(codes, self.sums, self.seen, strict=True):
            add_by_group(each, pulls, coordinates, sums)
            seen[each[observed] if np.ndim(observed) else each] = True

    def meat(self) -> tuple[np.ndarray, tuple[int, ...]]:
        counts = [int(seen.sum()) for seen in self.seen]
        if min(counts) < 2:
            raise DataError(
                "Clustered errors need two clusters or more, but the rows are all in one."
            )
        matrix = sum(
            sign * count / (count - 1) * _cross_products(sums, None)
            for sign, count, sums in zip((1, 1, -1), counts, self.sums, strict=False)
        )
        return np.asarray(matrix), tuple(counts[:2])
