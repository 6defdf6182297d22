"""What all sandwich estimators share: the pass over the rows' scores, and what a kind must say."""

import itertools
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Generic, NamedTuple, NoReturn, Protocol, TypeVar

import numpy as np

from truefit.base.errors import DataError
from truefit.base.rows import Rows
from truefit.inference.leverage import RowMetrics
from truefit.inference.meat import Meat
from truefit.inference.partial_metrics import PartialMetrics
from truefit.inference.scores import OrthonormalScores, Scores, SparseScores
from truefit.model.solution import Solution
from truefit.model.source import Ability, Source

UNEVEN = 1e-5  # a variance this far below the meat's largest entry has lost digits
_WIDE = 64  # columns, past which a pass to see if remote rows are sparse may repay
_MOST_TOGETHER = 4  # meats in one pass, each of which may hold a sum for every cluster


class ScoreSums(Protocol):
    """What some rows add to the meat."""

    @property
    def matrix(self) -> np.ndarray: ...


OwnSums = TypeVar("OwnSums", bound=ScoreSums)


class Sandwich(ABC, Generic[OwnSums]):
    """A kind of errors, as a way to sum the rows' scores. It is named in `kinds`.

    The steps from `blank` to `close` may run in other processes.
    """

    takes_sparse: ClassVar[bool] = True  # whether its scores may be on the sparse basis

    def check(self, source: Source) -> None:
        """Refuse a source whose rows this kind cannot sum."""

    @abstractmethod
    def blank(self, scores: Scores) -> OwnSums:
        """The sums of no rows."""

    @abstractmethod
    def add(self, scores: Scores, sums: OwnSums, rows: Rows, *, are_all: bool) -> OwnSums:
        """With the next block, perhaps in place. If all the rows come so, none are merged."""

    def pack(self, sums: OwnSums) -> OwnSums:
        """After the last block that is added, in the form that `merge` and `close` take."""
        return sums

    @abstractmethod
    def merge(self, scores: Scores, first: OwnSums, second: OwnSums) -> OwnSums:
        """Of two neighbouring runs of rows."""

    def close(self, scores: Scores, sums: OwnSums) -> OwnSums:
        """Complete the matrix, as soon as all the rows are in and wherever that is."""
        return sums

    @abstractmethod
    def meat(self, scores: Scores, sums: OwnSums, source: Source, response: int | None) -> Meat:
        """From the closed sums. `response` picks one of several in the source."""

    def has_lost_digits(self, matrix: np.ndarray, metrics: RowMetrics) -> bool:
        """Whether very uneven noise buries small variances in the large ones' roundings."""
        return bool((np.linalg.eigvalsh(matrix) < UNEVEN * np.abs(matrix).max(initial=0)).any())

    def meats(self, solutions: Sequence[Solution], source: Source) -> list[Meat]:
        """One pass over the rows for each response, and one more for very uneven noise."""
        responses = range(len(solutions)) if len(solutions) > 1 else [None]
        return [
            self._meats([RowMetrics(solution)], source, response)[0]
            for solution, response in zip(solutions, responses, strict=True)
        ]

    def meats_along(
        self, wanted: Sequence[tuple[Solution, np.ndarray | None]], source: Source
    ) -> list[Meat]:
        metrics = [RowMetrics(x) if axes is None else PartialMetrics(x, axes) for x, axes in wanted]
        meats = []
        for first in range(0, len(metrics), _MOST_TOGETHER):
            meats += self._meats(metrics[first : first + _MOST_TOGETHER], source, None)
        return [
            meat if axes is None else replace(meat, axes=axes)
            for meat, (_, axes) in zip(meats, wanted, strict=True)
        ]

    def _meats(
        self, every: Sequence[RowMetrics], source: Source, response: int | None
    ) -> list[Meat]:
        """From one pass. Any that are on a few axes come last."""
        self.check(source)
        is_sparse, blocks = _look_at(source, every[0])
        bases = [
            SparseScores(metrics)
            if is_sparse and self.takes_sparse and not isinstance(metrics, PartialMetrics)
            else OrthonormalScores(metrics)
            for metrics in every
        ]
        meats, found = [], _Pass(self, bases, response).over(source, blocks)
        for scores, sums, metrics in zip(bases, found, every, strict=True):
            keeps_basis = isinstance(scores, SparseScores) or isinstance(metrics, PartialMetrics)
            if not keeps_basis and self.has_lost_digits(sums.matrix, metrics):
                # The meat's own axes keep the small variances apart from the large.
                axes = np.ascontiguousarray(np.linalg.eigh(sums.matrix)[1].T)
                scores = OrthonormalScores(metrics, axes)
                blocks = source.blocks() if source.can(Ability.BLOCKS) else None
                (sums,) = _Pass(self, [scores], response).over(source, blocks)
            meats.append(self.meat(scores, sums, source, response))
        return meats


class _Counted(NamedTuple, Generic[OwnSums]):
    nobs: int
    sums: list[OwnSums]
    is_closed: bool


@dataclass(frozen=True)
class _Pass(Generic[OwnSums]):
    kind: Sandwich[OwnSums]
    scores: Sequence[Scores]  # of fits to the same rows, each of which gets its own sums
    response: int | None

    def over(self, source: Source, blocks: Iterable[Rows] | None) -> list[OwnSums]:
        """The closed sums of `blocks`, or failing those of the source's partitions."""
        if blocks is None:
            nobs, sums, is_closed = source.partitions().fold(self._of_block, self._merged)
        else:
            nobs, sums, is_closed = self._of_blocks(blocks, are_all=True)
        fitted = self.scores[0].metrics.sums.nobs
        # Frequencies add up in float64, which past 2^53 depends on the order.
        if nobs != fitted and not (fitted > 2**53 and math.isclose(nobs, fitted, rel_tol=1e-12)):
            refuse_change(f"it had {fitted:,} observations, and {nobs:,}")
        return sums if is_closed else list(map(self.kind.close, self.scores, sums))

    def _of_block(self, rows: Rows) -> _Counted[OwnSums]:
        return self._of_blocks([rows], are_all=False)

    def _of_blocks(self, blocks: Iterable[Rows], *, are_all: bool) -> _Counted[OwnSums]:
        nobs, sums = 0, list(map(self.kind.blank, self.scores))
        for rows in blocks:
            if rows.count:
                nobs += count_observations(rows)
                own = rows if self.response is None else rows.response(self.response)
                for k, scores in enumerate(self.scores):
                    sums[k] = self.kind.add(scores, sums[k], own, are_all=are_all)
        return self._counted(nobs, list(map(self.kind.pack, sums)))

    def _merged(self, first: _Counted[OwnSums], second: _Counted[OwnSums]) -> _Counted[OwnSums]:
        nobs = first.nobs + second.nobs
        for one, other in (first, second), (second, first):
            if one.is_closed or not other.nobs:
                return one._replace(nobs=nobs)
        return self._counted(nobs, list(map(self.kind.merge, self.scores, first.sums, second.sums)))

    def _counted(self, nobs: int, sums: list[OwnSums]) -> _Counted[OwnSums]:
        if nobs == self.scores[0].metrics.sums.nobs:
            return _Counted(nobs, list(map(self.kind.close, self.scores, sums)), True)
        return _Counted(nobs, sums, False)


def _look_at(source: Source, metrics: RowMetrics) -> tuple[bool, Iterable[Rows] | None]:
    """Whether the sparse basis suits the rows, and their blocks if they can be read here."""
    suits = metrics.rank > 0 and metrics.factor.is_well_conditioned
    if not source.can(Ability.BLOCKS):
        is_wide = suits and metrics.rank > _WIDE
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


def count_observations(rows: Rows) -> int:
    observed = True if rows.weights is None else np.asarray(rows.weights[:]) > 0
    if rows.frequencies is None:
        return rows.count if rows.weights is None else int(np.count_nonzero(observed))
    return int(np.sum(np.asarray(rows.frequencies[:], float), where=observed))


def refuse_change(how: str) -> NoReturn:
    raise DataError(
        f"The data changed during the fit: {how} when it was read again for the standard errors."
    )
