"""Errors clustered in one or two ways, as R's `vcovCL` has them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from truefit.base.errors import DataError
from truefit.base.rows import Rows
from truefit.inference.cluster_sums import by_whole_cells, cluster_keys, has_many_cells
from truefit.inference.coordinates import parameter_coordinates
from truefit.inference.leverage import RowMetrics
from truefit.inference.meat import Estimator, Meat
from truefit.inference.sandwich import UNEVEN, Sandwich, count_observations
from truefit.inference.scores import Scores
from truefit.model.source import Source

_SIGNS = (1, 1, -1)  # of the two ways of clustering, and of their intersection


class _Sums(NamedTuple):
    matrix: np.ndarray
    ways: Sequence[Any]  # each one's sums by cluster, to which other rows may still add
    counts: Sequence[int] = ()  # of each way's clusters, once they are in `matrix`


@dataclass(frozen=True)
class Clustered(Sandwich[_Sums]):
    """Both "HC0" and "HC1" scale by G/(G - 1), and "HC1" by (n - 1)/(n - K) as well."""

    adjustment: str

    def blank(self, scores: Scores) -> _Sums:
        return _Sums(scores.blank(), ())

    def add(self, scores: Scores, sums: _Sums, rows: Rows, *, are_all: bool) -> _Sums:
        ways = sums.ways or [
            scores.cluster_sums(are_all and way < 2) for way in range(2 * len(rows.clusters) - 1)
        ]
        nobs = scores.metrics.sums.nobs
        if has_many_cells(rows, scores.width(rows)) and count_observations(rows) == nobs:
            cells, runs = by_whole_cells(rows, scores.width(rows))
            for run in runs:
                _add_to_clusters(scores, [*ways[:2], both := scores.cluster_sums(False)], run)
                self._add_to_matrix(scores, sums.matrix, both.result(), _SIGNS[2], cells)
        else:
            _add_to_clusters(scores, ways, rows)
        return _Sums(sums.matrix, ways)

    def pack(self, sums: _Sums) -> _Sums:
        return _Sums(sums.matrix, [way.result() for way in sums.ways])

    def merge(self, scores: Scores, first: _Sums, second: _Sums) -> _Sums:
        ways = [mine.merge(theirs) for mine, theirs in zip(first.ways, second.ways, strict=True)]
        return _Sums(scores.merged(first.matrix, second.matrix), ways)

    def close(self, scores: Scores, sums: _Sums) -> _Sums:
        counts = [int(way.clusters) for way in sums.ways]
        if min(counts[:2]) < 2:
            raise DataError(
                "Clustered errors need two clusters or more, but the rows are all in one."
            )
        for sign, count, way in zip(_SIGNS, counts, sums.ways, strict=False):
            self._add_to_matrix(scores, sums.matrix, way, sign, count)
        return _Sums(sums.matrix, (), counts[:2])

    def meat(self, scores: Scores, sums: _Sums, source: Source, response: int | None) -> Meat:
        groups, df = " and ".join(f"{count:,}" for count in sums.counts), min(sums.counts) - 1
        is_two_way = len(sums.counts) == 2
        estimator = Estimator(
            "cluster",
            f"clustered in {groups} groups ({self.adjustment})",
            df=df,
            # The scores of G clusters sum to zero, so they span no more than G - 1 directions.
            max_rank=None if is_two_way else df,
            subtracts=is_two_way,
        )
        return scores.meat(estimator, sums.matrix)

    def has_lost_digits(self, matrix: np.ndarray, metrics: RowMetrics) -> bool:
        """Few clusters leave the meat singular, which harms only an estimate's own variance."""
        coordinates = parameter_coordinates(metrics.factor)
        variances = np.einsum("ij,ij->j", coordinates, matrix @ coordinates)
        least = UNEVEN * np.abs(matrix).max(initial=0)
        return bool(
            (np.abs(variances) < least * np.einsum("ij,ij->j", coordinates, coordinates)).any()
        )

    def _add_to_matrix(
        self, scores: Scores, matrix: np.ndarray, way: Any, sign: int, count: int
    ) -> None:
        """Add whole clusters of a way that has `count` in all."""
        weight = sign * count / max(count - 1, 1)
        if self.adjustment == "HC1":
            weight *= (scores.metrics.sums.nobs - 1) / max(scores.metrics.cluster_df, 1)
        for run in way.runs():
            scores.add(matrix, scores.term(run, weight))


def _add_to_clusters(scores: Scores, ways: Sequence[Any], rows: Rows) -> None:
    def of_part(part: Rows, span: slice) -> tuple[Any, ...]:
        vectors, residuals = scores.vectors(part)
        weights, counts = scores.metrics.weights(part)
        return span, vectors, residuals * (weights * counts), weights > 0

    slots = [way.slots(cluster_keys(rows, which)) for which, way in enumerate(ways)]
    for span, *own in scores.parts(rows, of_part):
        for way, each in zip(ways, slots, strict=True):
            way.add(each[span], *own)
