"""Sandwich estimators: HC0 to HC3, and one- and two-way clusters as R's `vcovCL` has them."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from truefit import threads
from truefit.errors import DataError
from truefit.inference.clusters import Clusters, ClusterSums
from truefit.inference.coordinates import parameter_coordinates, whitening
from truefit.inference.covariance import Meat
from truefit.inference.influence import leverages, row_spans
from truefit.moments.summing import sum_rows
from truefit.problem import Problem
from truefit.rows import Rows
from truefit.solvers.solution import Solution


def sandwich_meats(solutions: Sequence[Solution], problem: Problem, kind: str) -> list[Meat]:
    """One pass over the rows for each response."""
    meats = []
    for which, solution in enumerate(solutions):
        response = which if len(solutions) > 1 else None
        meat = _meat(_Scorer(solution, kind, response), solution, problem)
        assert solution.factor is not None
        coordinates = parameter_coordinates(solution.factor)
        variances = np.abs(np.einsum("ij,ij->j", coordinates, meat.matrix @ coordinates))
        if (
            variances < 1e-5 * np.abs(meat.matrix).max(initial=0) * (coordinates**2).sum(axis=0)
        ).any():
            # Very uneven noise buries the small variances in the large ones' roundings. Summing
            # again along the meat's own axes keeps them apart.
            axes = np.ascontiguousarray(np.linalg.eigh(meat.matrix)[1].T)
            meat = _meat(_Scorer(solution, kind, response, axes), solution, problem)
        meats.append(meat)
    return meats


def _meat(scorer: "_Scorer", solution: Solution, problem: Problem) -> Meat:
    if problem.blocks:
        return scorer.meat(scorer.of_blocks(problem.blocks(), are_all=True))
    assert problem.partitions
    merge = functools.partial(_merged, solution.sums.nobs)
    return scorer.meat(problem.partitions.fold(scorer.of_block, merge))


class _Scores(NamedTuple):
    """What some rows add to the meat."""

    nobs: int
    matrix: np.ndarray
    unknown: np.ndarray
    open_clusters: Sequence[ClusterSums] = ()  # to which other rows may still add
    cluster_counts: tuple[int, ...] = ()  # once the clusters are in `matrix`

    def closed_at(self, nobs: int) -> "_Scores":
        """Once all `nobs` are in, the clusters become a matrix and travel no further."""
        if not self.open_clusters or not _are_all(self.nobs, nobs):
            return self
        counts = [len(way.keys) for way in self.open_clusters]
        if min(counts) < 2:
            raise DataError(
                "Clustered errors need two clusters or more, but the rows are all in one."
            )
        matrix = sum(
            sign * count / (count - 1) * _cross_products(way.sums, None)
            for sign, count, way in zip((1, 1, -1), counts, self.open_clusters, strict=False)
        )
        return _Scores(nobs, np.asarray(matrix), self.unknown, (), tuple(counts[:2]))


def _are_all(counted: int, nobs: int) -> bool:
    # Frequencies add up in float64, which past 2^53 depends on the order.
    return counted == nobs or (nobs > 2**53 and math.isclose(counted, nobs, rel_tol=1e-12))


def _merged(nobs: int, first: _Scores, second: _Scores) -> _Scores:
    if not first.nobs or not second.nobs:
        return first if first.nobs else second
    ways = zip(first.open_clusters, second.open_clusters, strict=False)
    return _Scores(
        first.nobs + second.nobs,
        first.matrix + second.matrix,
        np.concatenate([first.unknown, second.unknown]),
        [mine.merge(theirs) for mine, theirs in ways],
    ).closed_at(nobs)


class _Scorer:
    def __init__(
        self, solution: Solution, kind: str, response: int | None, axes: np.ndarray | None = None
    ) -> None:
        assert solution.factor is not None
        self._factor, self._sums, self._kind = solution.factor, solution.sums, kind
        self._rank, self._response = len(solution.factor.kept), response
        self._axes = axes
        self._mapping = whitening(solution.factor).above(solution.line.residual)

    def of_block(self, rows: Rows) -> _Scores:
        return self.of_blocks([rows], are_all=False)

    def of_blocks(self, blocks: Iterable[Rows], *, are_all: bool) -> _Scores:
        rank, nobs, clusters = self._rank, 0, None
        matrix, unknown = np.zeros((rank, rank)), [np.zeros((0, rank))]
        for rows in blocks:
            if not rows.count:
                continue
            rows = rows if self._response is None else rows.response(self._response)
            spans = row_spans(rows, rank)
            if not rows.clusters:
                task = functools.partial(self._independent, rows)
                for count, products, directions in threads.in_order(task, spans):
                    nobs += count
                    matrix += products
                    unknown.append(directions)
                continue
            clusters = clusters or Clusters(len(rows.clusters), rank, meets_all=are_all)
            slots = clusters.slots(rows.clusters)
            parts = threads.in_order(functools.partial(self._scores, rows), spans)
            for span, (count, coordinates, pulls, weights, counts) in zip(
                spans, parts, strict=True
            ):
                own = [each[slice(*span)] for each in slots]
                clusters.add(own, coordinates, pulls * counts, weights * counts > 0)
                nobs += count
        scores = _Scores(nobs, matrix, np.concatenate(unknown), clusters.sums() if clusters else ())
        return scores.closed_at(self._sums.nobs)

    def meat(self, scores: _Scores) -> Meat:
        nobs, kind = self._sums.nobs, self._kind
        if not _are_all(scores.nobs, nobs):
            raise DataError(
                f"The data changed during the fit: it had {nobs:,} observations, "
                f"and {scores.nobs:,} when it was read again for the standard errors."
            )
        spare = max(nobs - self._rank, 1)
        if scores.cluster_counts:
            kind, scale = ("HC0", 1.0) if kind == "HC0" else ("HC1", (nobs - 1) / spare)
        else:
            scale = nobs / spare if kind == "HC1" else 1.0
        unknown = scores.unknown if self._axes is None else scores.unknown @ self._axes
        return Meat(kind, scores.matrix * scale, scores.cluster_counts, unknown, self._axes)

    def _scores(self, rows: Rows, start: int, stop: int) -> tuple[Any, ...]:
        """The observations; and each row's coordinates, weighted residual, weight and count."""
        part = rows.part(start, stop)
        values = self._mapping.of(part)
        weights, counts = part.scaled_weights(self._sums.weight_exponent)
        observed = True if part.weights is None else np.asarray(part.weights[:]) > 0
        nobs = int(np.sum(counts * observed)) if part.weighting else part.count
        coordinates = values[:-1] if self._axes is None else self._axes @ values[:-1]
        return nobs, coordinates, weights * values[-1], weights, counts

    def _independent(self, rows: Rows, start: int, stop: int) -> tuple[int, np.ndarray, np.ndarray]:
        nobs, coordinates, pulls, weights, counts = self._scores(rows, start, stop)
        squares, alone = counts * pulls**2, np.zeros(len(pulls), bool)
        if self._kind in ("HC2", "HC3"):
            room = 1 - leverages(self._factor, coordinates, weights * (counts > 0))
            alone = room == 0
            divisor = room if self._kind == "HC2" else room**2
            squares = np.divide(squares, divisor, out=np.zeros_like(room), where=~alone)
        directions = coordinates[:, alone].T
        directions = directions / np.linalg.norm(directions, axis=1)[:, None]
        return nobs, _cross_products(coordinates.T, squares), directions


def _cross_products(vectors: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Σ weight·v·vᵀ over rows, by the summary's kernels, which start no threads of BLAS's."""
    count, width = vectors.shape
    moments = sum_rows(Rows(count, (), (), [vectors], [""] * width, weights), exact=False)
    exponents = moments.exponents[1:]
    products = moments.about(np.zeros(moments.width)).matrix()[1:, 1:]
    return np.ldexp(products, exponents + exponents[:, None] + moments.weight_exponent)
