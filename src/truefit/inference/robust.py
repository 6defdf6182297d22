"""Sandwich estimators: HC0 to HC3, and one- and two-way clusters as R's `vcovCL` has them."""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from truefit.combination import BLAS_ALONE, plain_product
from truefit.errors import DataError
from truefit.inference.clusters import Clusters, ClusterSums
from truefit.inference.coordinates import parameter_coordinates, scaled_pairs
from truefit.inference.covariance import Meat
from truefit.inference.deletion import deletions
from truefit.inference.leverage import Gauge, in_parts
from truefit.moments.summing import sum_rows
from truefit.partitions import Local
from truefit.problem import Problem
from truefit.rows import Rows
from truefit.solvers.solution import Solution

_POWERS = {"HC2": 1, "HC3": 2}  # of 1 - leverage, by which a squared score is divided


def sandwich_meats(solutions: Sequence[Solution], problem: Problem, kind: str) -> list[Meat]:
    """One pass over the rows for each response, and one more each for very uneven noise and for
    extreme rows."""
    meats = []
    for which, solution in enumerate(solutions):
        gauge, response = Gauge(solution), which if len(solutions) > 1 else None
        meat, extremes = _Scorer(gauge, kind, response).meat(problem)
        coordinates = parameter_coordinates(gauge.factor)
        variances = np.einsum("ij,ij->j", coordinates, meat.matrix @ coordinates)
        scales = np.einsum("ij,ij->j", coordinates, coordinates)
        if (np.abs(variances) < 1e-5 * np.abs(meat.matrix).max(initial=0) * scales).any():
            # Very uneven noise buries the small variances in the large ones' roundings. Summing
            # again along the meat's own axes keeps them apart.
            axes = np.ascontiguousarray(np.linalg.eigh(meat.matrix)[1].T)
            meat, extremes = _Scorer(gauge, kind, response, axes).meat(problem)
        meats.append(_with_extremes(meat, gauge, problem, response) if extremes else meat)
    return meats


def _with_extremes(meat: Meat, gauge: Gauge, problem: Problem, response: int | None) -> Meat:
    partitions = Local(problem.blocks) if problem.blocks else problem.partitions
    assert partitions
    if not (found := deletions(gauge, partitions, response)):
        _refuse_change("its rows were different")
    pinned = [gauge.coordinates(each.row)[0][:, 0] for each in found if each.swing is None]
    swings = [
        scaled_pairs(each.swing, each.room ** (1 - _POWERS[meat.kind] / 2))
        for each in found
        if each.swing is not None
    ]
    return replace(
        meat,
        unknown=np.array([row / np.linalg.norm(row) for row in pinned]).reshape(-1, gauge.rank),
        swings=np.stack(swings, axis=1) if swings else None,
    )


def _refuse_change(how: str) -> NoReturn:
    raise DataError(
        f"The data changed during the fit: {how} when it was read again for the standard errors."
    )


class _Scores(NamedTuple):
    """What some rows add to the meat."""

    nobs: int
    matrix: np.ndarray
    extremes: int = 0  # rows that are left out of `matrix`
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
        return _Scores(nobs, np.asarray(matrix), 0, (), tuple(counts[:2]))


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
        first.extremes + second.extremes,
        [mine.merge(theirs) for mine, theirs in ways],
    ).closed_at(nobs)


class _Scorer:
    def __init__(
        self, gauge: Gauge, kind: str, response: int | None, axes: np.ndarray | None = None
    ) -> None:
        self._gauge, self._kind, self._response, self._axes = gauge, kind, response, axes

    def meat(self, problem: Problem) -> tuple[Meat, int]:
        """The meat, and the number of extreme rows that it leaves out."""
        nobs, kind, rank = self._gauge.sums.nobs, self._kind, self._gauge.rank
        if problem.blocks:
            scores = self._of_blocks(problem.blocks(), are_all=True)
        else:
            assert problem.partitions
            scores = problem.partitions.fold(self.of_block, functools.partial(_merged, nobs))
        if not _are_all(scores.nobs, nobs):
            _refuse_change(f"it had {nobs:,} observations, and {scores.nobs:,}")
        spare = max(nobs - rank, 1)
        if scores.cluster_counts:
            kind, scale = ("HC0", 1.0) if kind == "HC0" else ("HC1", (nobs - 1) / spare)
        else:
            scale = nobs / spare if kind == "HC1" else 1.0
        matrix, unknown = scores.matrix * scale, np.zeros((0, rank))
        return Meat(kind, matrix, scores.cluster_counts, unknown, self._axes), scores.extremes

    def of_block(self, rows: Rows) -> _Scores:
        return self._of_blocks([rows], are_all=False)

    def _of_blocks(self, blocks: Iterable[Rows], *, are_all: bool) -> _Scores:
        mapping, rank = self._gauge.mapping, self._gauge.rank
        nobs, matrix, extremes, clusters = 0, np.zeros((rank, rank)), 0, None
        for rows in blocks:
            if not rows.count:
                continue
            rows = rows if self._response is None else rows.response(self._response)
            if not rows.clusters:
                for part in in_parts(rows, mapping, self._independent, rank):
                    nobs, extremes = nobs + part.nobs, extremes + part.extremes
                    matrix += part.matrix
                continue
            clusters = clusters or Clusters(len(rows.clusters), rank, meets_all=are_all)
            slots = clusters.slots(rows.clusters)
            for count, span, *pulls in in_parts(rows, mapping, self._clustered, rank):
                clusters.add([each[span] for each in slots], *pulls)
                nobs += count
        scores = _Scores(nobs, matrix, extremes, clusters.sums() if clusters else ())
        return scores.closed_at(self._gauge.sums.nobs)

    def _measure(self, rows: Rows) -> tuple[Any, ...]:
        """The observations; and each row's coordinates, residual, weight and count."""
        (coordinates, residuals), (weights, counts) = (
            self._gauge.coordinates(rows),
            self._gauge.weights(rows),
        )
        observed = True if rows.weights is None else np.asarray(rows.weights[:]) > 0
        nobs = int(np.sum(counts * observed)) if rows.weighting else rows.count
        if self._axes is not None:
            coordinates = plain_product(self._axes, coordinates)
        return nobs, coordinates, residuals, weights, counts

    def _clustered(self, rows: Rows, span: slice) -> tuple[Any, ...]:
        nobs, coordinates, residuals, weights, counts = self._measure(rows)
        return nobs, span, coordinates, residuals * (weights * counts), weights > 0

    def _independent(self, rows: Rows, _: slice) -> _Scores:
        nobs, coordinates, residuals, weights, counts = self._measure(rows)
        squares, extremes = counts * (weights * residuals) ** 2, np.zeros(0, np.intp)
        if self._kind in _POWERS and self._gauge.df:
            room = 1 - weights * np.einsum("ij,ij->j", coordinates, coordinates)
            extremes = self._gauge.extremes(rows, room, residuals, weights, counts)
            room[extremes] = np.inf
            squares /= room ** _POWERS[self._kind]
        return _Scores(nobs, _cross_products(coordinates.T, squares), len(extremes))


def _cross_products(vectors: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Σ weight·v·vᵀ over rows, without the threads of BLAS, which would compete with ours."""
    count, width = vectors.shape
    if count * width**2 <= BLAS_ALONE:
        return (vectors.T if weights is None else vectors.T * weights) @ vectors
    moments = sum_rows(Rows(count, (), (), [vectors], [""] * width, weights), exact=False)
    exponents = moments.exponents[1:]
    products = moments.about(np.zeros(moments.width)).matrix()[1:, 1:]
    return np.ldexp(products, exponents + exponents[:, None] + moments.weight_exponent)
