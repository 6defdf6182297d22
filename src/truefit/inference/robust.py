"""Sandwich estimators: HC0 to HC3, and one- and two-way clusters as R's `vcovCL` has them."""

import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from truefit.base.errors import DataError
from truefit.base.rows import Rows
from truefit.inference.clusters import by_whole_cells, cluster_keys, has_many_cells
from truefit.inference.coordinates import parameter_coordinates, scaled_pairs
from truefit.inference.deletion import deletions
from truefit.inference.leverage import RowMetrics
from truefit.inference.meat import Meat
from truefit.inference.scores import OrthonormalScores, SparseScores
from truefit.model.solution import Solution
from truefit.model.source import Ability, Source

_POWERS = {"HC2": 1, "HC3": 2}  # of 1 - leverage, by which a squared score is divided
_SIGNS = (1, 1, -1)  # of the two ways of clustering, and of their intersection
_UNEVEN = 1e-5  # a variance this far below the meat's largest entry has lost digits
_WORTH_A_LOOK = 64  # columns, past which a pass to see if remote rows are sparse may repay


def sandwich_meats(solutions: Sequence[Solution], source: Source, kind: str) -> list[Meat]:
    """One pass over the rows for each response, and one more each for very uneven noise and for
    extreme rows."""
    meats = []
    for which, solution in enumerate(solutions):
        metrics, response = RowMetrics(solution), which if len(solutions) > 1 else None
        is_sparse, blocks = _look_at(source, metrics)
        basis = SparseScores(metrics) if is_sparse else OrthonormalScores(metrics)
        meat, extremes = _Scorer(metrics, basis, kind, response).meat(source, blocks)
        if not is_sparse and _is_uneven(meat, metrics):
            # Very uneven noise buries the small variances in the large ones' roundings. Summing
            # again along the meat's own axes keeps them apart.
            basis = OrthonormalScores(
                metrics, np.ascontiguousarray(np.linalg.eigh(meat.matrix)[1].T)
            )
            blocks = source.blocks() if source.can(Ability.BLOCKS) else None
            meat, extremes = _Scorer(metrics, basis, kind, response).meat(source, blocks)
        meats.append(_with_extremes(meat, metrics, source, response) if extremes else meat)
    return meats


def _look_at(source: Source, metrics: RowMetrics) -> tuple[bool, Iterable[Rows] | None]:
    """Whether the sparse basis suits the rows, and their blocks if they can be read here."""
    suits = metrics.rank > 0 and metrics.factor.is_well_conditioned
    if not source.can(Ability.BLOCKS):
        is_wide = suits and metrics.rank > _WORTH_A_LOOK
        return is_wide and source.partitions().fold(_is_sparse, operator.and_), None
    rest = iter(source.blocks())
    first = list(itertools.islice(rest, 1))

    def blocks() -> Iterator[Rows]:
        while first:  # so that it is not held to the end
            yield first.pop()
        yield from rest

    return suits and all(map(_is_sparse, first)), blocks()


def _is_sparse(rows: Rows) -> bool:
    return not rows.count or (rows.sparse is not None and 2 * rows.dense_count < len(rows.names))


def _is_uneven(meat: Meat, metrics: RowMetrics) -> bool:
    least = _UNEVEN * np.abs(meat.matrix).max(initial=0)
    if not meat.clusters:
        return bool((np.linalg.eigvalsh(meat.matrix) < least).any())
    # Few clusters leave the meat singular, with no harm done unless to an estimate's variance.
    coordinates = parameter_coordinates(metrics.factor)
    variances = np.einsum("ij,ij->j", coordinates, meat.matrix @ coordinates)
    return bool((np.abs(variances) < least * np.einsum("ij,ij->j", coordinates, coordinates)).any())


def _with_extremes(meat: Meat, metrics: RowMetrics, source: Source, response: int | None) -> Meat:
    if not (found := deletions(metrics, source.partitions(), response)):
        _refuse_change("its rows were different")
    interpolated = [metrics.coordinates(each.row)[0][:, 0] for each in found if each.dfbeta is None]
    dfbetas = [
        scaled_pairs(each.dfbeta, each.complement ** (1 - _POWERS[meat.kind] / 2))
        for each in found
        if each.dfbeta is not None
    ]
    return replace(
        meat,
        unknown=np.array([row / np.linalg.norm(row) for row in interpolated]).reshape(
            -1, metrics.rank
        ),
        dfbetas=np.stack(dfbetas, axis=1) if dfbetas else None,
    )


def _refuse_change(how: str) -> NoReturn:
    raise DataError(
        f"The data changed during the fit: {how} when it was read again for the standard errors."
    )


class _Sums(NamedTuple):
    """What some rows add to the meat."""

    nobs: int
    matrix: np.ndarray
    extremes: int = 0  # rows that are left out of `matrix`
    open_clusters: Sequence[Any] = ()  # each way's sums, to which other rows may still add
    cluster_counts: tuple[int, ...] = ()  # once the clusters are in `matrix`


class _Scorer:
    def __init__(
        self,
        metrics: RowMetrics,
        basis: OrthonormalScores | SparseScores,
        kind: str,
        response: int | None,
    ) -> None:
        self._metrics, self._basis, self._kind, self._response = metrics, basis, kind, response

    def meat(self, source: Source, blocks: Iterable[Rows] | None) -> tuple[Meat, int]:
        """The meat, and the number of extreme rows that it leaves out."""
        if blocks is not None:
            sums = self._of_blocks(blocks, are_all=True)
        else:
            sums = source.partitions().fold(self.of_block, self.merged)
        if not self._are_all(sums.nobs):
            _refuse_change(f"it had {self._metrics.sums.nobs:,} observations, and {sums.nobs:,}")
        kind = "HC1" if sums.cluster_counts and self._kind != "HC0" else self._kind
        unknown, basis = np.zeros((0, self._metrics.rank)), self._basis
        meat = Meat(kind, sums.matrix, sums.cluster_counts, unknown, basis.axes, None, basis.shifts)
        return meat, sums.extremes

    def of_block(self, rows: Rows) -> _Sums:
        return self._of_blocks([rows], are_all=False)

    def merged(self, first: _Sums, second: _Sums) -> _Sums:
        if not first.nobs or not second.nobs:
            return first if first.nobs else second
        ways = zip(first.open_clusters, second.open_clusters, strict=False)
        both = _Sums(
            first.nobs + second.nobs,
            self._basis.merged(first.matrix, second.matrix),
            first.extremes + second.extremes,
            [mine.merge(theirs) for mine, theirs in ways],
        )
        return self._closed(both)

    def _are_all(self, counted: int) -> bool:
        # Frequencies add up in float64, which past 2^53 depends on the order.
        nobs = self._metrics.sums.nobs
        return counted == nobs or (nobs > 2**53 and math.isclose(counted, nobs, rel_tol=1e-12))

    def _of_blocks(self, blocks: Iterable[Rows], *, are_all: bool) -> _Sums:
        basis = self._basis
        nobs, matrix, extremes, ways = 0, basis.blank(), 0, list[Any]()
        for rows in blocks:
            if not rows.count:
                continue
            rows = rows if self._response is None else rows.response(self._response)
            nobs += (own := _observations(rows))
            if not rows.clusters:
                for term, found in basis.parts(rows, self._independent):
                    basis.add(matrix, term)
                    extremes += found
                continue
            ways = ways or [
                basis.cluster_sums(are_all and way < 2) for way in range(2 * len(rows.clusters) - 1)
            ]
            if self._are_all(own) and has_many_cells(rows, basis.width(rows)):
                cells, runs = by_whole_cells(rows, basis.width(rows))
                for run in runs:
                    self._add_to_clusters([*ways[:2], both := basis.cluster_sums(False)], run)
                    self._add_clusters(matrix, both.result(), _SIGNS[2], cells)
            else:
                self._add_to_clusters(ways, rows)
        return self._closed(_Sums(nobs, matrix, extremes, [way.result() for way in ways]))

    def _independent(self, rows: Rows, _: slice) -> tuple[Any, int]:
        """A term of the meat, and the number of extreme rows that it leaves out."""
        metrics, basis = self._metrics, self._basis
        (vectors, residuals), (weights, counts) = basis.vectors(rows), metrics.weights(rows)
        squares, extremes = counts * (weights * residuals) ** 2, np.zeros(0, np.intp)
        if self._kind == "HC1":
            squares *= metrics.sums.nobs / max(metrics.df, 1)
        elif self._kind in _POWERS and metrics.df:
            complement = 1 - weights * basis.squared_lengths(rows, vectors, weights)
            extremes = metrics.extremes(rows, complement, residuals, weights, counts)
            complement[extremes] = np.inf
            squares /= complement ** _POWERS[self._kind]
        return basis.term(vectors, squares), len(extremes)

    def _add_to_clusters(self, ways: Sequence[Any], rows: Rows) -> None:
        def scores(part: Rows, span: slice) -> tuple[Any, ...]:
            vectors, residuals = self._basis.vectors(part)
            weights, counts = self._metrics.weights(part)
            return span, vectors, residuals * (weights * counts), weights > 0

        slots = [way.slots(cluster_keys(rows, which)) for which, way in enumerate(ways)]
        for span, *own in self._basis.parts(rows, scores):
            for way, each in zip(ways, slots, strict=True):
                way.add(each[span], *own)

    def _closed(self, sums: _Sums) -> _Sums:
        """Once all the rows are in, the clusters join the matrix and travel no further."""
        if not sums.open_clusters or not self._are_all(sums.nobs):
            return sums
        counts = [way.clusters for way in sums.open_clusters]
        if min(counts[:2]) < 2:
            raise DataError(
                "Clustered errors need two clusters or more, but the rows are all in one."
            )
        for sign, count, way in zip(_SIGNS, counts, sums.open_clusters, strict=False):
            self._add_clusters(sums.matrix, way, sign, count)
        return _Sums(self._metrics.sums.nobs, sums.matrix, 0, (), tuple(counts[:2]))

    def _add_clusters(self, matrix: np.ndarray, way: Any, sign: int, count: int) -> None:
        """Add whole clusters of a way that has `count` in all."""
        weight = sign * count / max(count - 1, 1)
        if self._kind != "HC0":
            weight *= (self._metrics.sums.nobs - 1) / max(self._metrics.df, 1)
        for run in way.runs():
            self._basis.add(matrix, self._basis.term(run, weight))


def _observations(rows: Rows) -> int:
    observed = True if rows.weights is None else np.asarray(rows.weights[:]) > 0
    if rows.frequencies is None:
        return rows.count if rows.weights is None else int(np.count_nonzero(observed))
    return int(np.sum(np.asarray(rows.frequencies[:], float), where=observed))
