"""Errors that allow correlation between nearby periods: Newey–West and Driscoll–Kraay.

Two periods that are k apart share L + 1 − k windows of L + 1 periods, which is Bartlett's weight
times L + 1. So the meat is the windows' summed scores, squared: nothing cancels in it, and its
cost does not grow with L.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from truefit.base import threads
from truefit.base.errors import DataError, Error
from truefit.base.rows import Rows, joined
from truefit.inference.meat import Estimator, Meat
from truefit.inference.sandwich import Sandwich
from truefit.inference.scores import Scores
from truefit.inference.selection import take_rows
from truefit.kernels.serial import add_by_period, window_sums
from truefit.model.serial_errors import DriscollKraay, SerialErrors
from truefit.model.source import Ability, Source
from truefit.sources.timeline import Timeline, are_in_order, dense_ranks

_PART_VALUES = 1 << 19

# From a span of rows to their vectors, as columns, and the factors that make scores of them.
_ScoresOf = Callable[[int, int], tuple[np.ndarray, np.ndarray]]


class _ByPeriod(NamedTuple):
    periods: np.ndarray  # that have an observation, in order
    sums: np.ndarray  # of their scores, as columns


Held = TypeVar("Held")


class _Sums(NamedTuple, Generic[Held]):
    matrix: np.ndarray
    blocks: Sequence[Held]  # until all are in, since any may have a row's neighbour
    estimator: Estimator | None = None


@dataclass(frozen=True)
class _Serial(Sandwich[_Sums[Held]]):
    lags: int | None

    name: ClassVar[str]
    takes_sparse = False  # a window's sum meets most of the levels

    def check(self, source: Source) -> None:
        if not source.can(Ability.BLOCKS):
            raise Error(
                f"{self.name} needs each row's neighbours, so the rows must be in this process's "
                "memory, not on Dask's workers or a GPU."
            )

    def blank(self, scores: Scores) -> _Sums[Held]:
        return _Sums(scores.blank(), ())

    def add(self, scores: Scores, sums: _Sums[Held], rows: Rows, *, are_all: bool) -> _Sums[Held]:
        return _Sums(sums.matrix, [*sums.blocks, self._held(scores, rows)])

    def merge(self, scores: Scores, first: _Sums[Held], second: _Sums[Held]) -> _Sums[Held]:
        return _Sums(first.matrix, [*first.blocks, *second.blocks])

    def close(self, scores: Scores, sums: _Sums[Held]) -> _Sums[Held]:
        matrix, estimator = self._of_all(scores, sums.blocks)
        return _Sums(matrix, (), estimator)

    def meat(self, scores: Scores, sums: _Sums[Held], source: Source, response: int | None) -> Meat:
        assert sums.estimator
        return scores.meat(sums.estimator, sums.matrix)

    @abstractmethod
    def _held(self, scores: Scores, rows: Rows) -> Held:
        """What is kept of a block. Rows that have no periods are an array's, in one block."""

    @abstractmethod
    def _of_all(self, scores: Scores, blocks: Sequence[Held]) -> tuple[np.ndarray, Estimator]:
        """The meat's matrix."""

    def _chosen_lags(self, periods: int) -> tuple[int, str]:
        lags = math.floor(4 * (periods / 100) ** (2 / 9)) if self.lags is None else int(self.lags)
        rule = " by the rule 4*(T/100)^(2/9)" * (self.lags is None)
        return lags, f"with {lags:,} lag{'s' * (lags != 1)}{rule}"

    def _panel_factor(self, scores: Scores, periods: int) -> float:
        if periods < 2:
            raise DataError(f"{self.name} needs two periods or more, but the rows are all in one.")
        metrics = scores.metrics
        return periods / (periods - 1) * (metrics.sums.nobs - 1) / max(metrics.df, 1)


class _NeweyWest(_Serial[Rows]):
    name = "NeweyWest"

    def _held(self, scores: Scores, rows: Rows) -> Rows:
        if rows.frequencies is not None:
            raise Error(
                "NeweyWest takes one observation for each period, so it cannot honour frequencies. "
                "Use weights, or DriscollKraay."
            )
        return rows

    def _of_all(self, scores: Scores, blocks: Sequence[Rows]) -> tuple[np.ndarray, Estimator]:
        rows = joined(blocks)
        nobs, units = scores.metrics.sums.nobs, rows.units
        periods = np.arange(rows.count) if rows.periods is None else rows.periods
        count = nobs if units is None else len(dense_ranks(periods)[0])
        lags, wording = self._chosen_lags(count)
        order = None if are_in_order(units, periods) else Timeline(units, periods).order()
        rows = replace(rows, periods=None, units=None)  # which would be gathered again
        if order is not None:
            periods, units = periods[order], None if units is None else units[order]

        def scores_of(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
            part = rows.part(start, stop) if order is None else take_rows(rows, order[start:stop])
            return _scores(scores, part)

        matrix = _bartlett(scores, scores_of, _end_to_end(units, periods, lags), lags)
        if units is None:
            estimator = Estimator(self.name, f"Newey-West, {wording}")
            return matrix * (nobs / max(scores.metrics.df, 1)), estimator
        description = f"Newey-West within units, on {count:,} periods {wording}"
        estimator = Estimator(self.name, description, df=count - 1)
        return matrix * self._panel_factor(scores, count), estimator


class _DriscollKraay(_Serial[_ByPeriod]):
    name = "DriscollKraay"

    def _held(self, scores: Scores, rows: Rows) -> _ByPeriod:
        periods, ranks = dense_ranks(
            np.arange(rows.count) if rows.periods is None else rows.periods
        )
        sums = np.zeros((scores.width(rows), len(periods)))
        for span, found in scores.parts(rows, lambda part, span: (span, _scores(scores, part))):
            add_by_period(*found, ranks[span], sums)
        if rows.periods is None and rows.weighting:  # only arrays keep their rows of weight 0
            is_observed = scores.metrics.weights(rows)[0] > 0
            return _ByPeriod(periods[is_observed], sums[:, is_observed])
        return _ByPeriod(periods, sums)

    def _of_all(self, scores: Scores, blocks: Sequence[_ByPeriod]) -> tuple[np.ndarray, Estimator]:
        periods, sums = blocks[0]
        if len(blocks) > 1:
            periods = np.unique(np.concatenate([each.periods for each in blocks]))
            sums = np.zeros((len(sums), len(periods)))
            for each in blocks:
                sums[:, periods.searchsorted(each.periods)] += each.sums
        count = len(periods)
        factor, (lags, wording) = self._panel_factor(scores, count), self._chosen_lags(count)

        def sums_of(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
            return sums[:, start:stop], np.ones(stop - start)

        matrix = _bartlett(scores, sums_of, _end_to_end(None, periods, lags), lags)
        # The periods' scores sum to zero, so they span no more than T - 1 directions.
        description = f"Driscoll-Kraay, on {count:,} periods {wording}"
        return matrix * factor, Estimator(self.name, description, df=count - 1, max_rank=count - 1)


def serial_errors(settings: SerialErrors) -> Sandwich[Any]:
    kind = _DriscollKraay if isinstance(settings, DriscollKraay) else _NeweyWest
    return kind(settings.lags)


def _scores(scores: Scores, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    (vectors, residuals), (weights, counts) = scores.vectors(rows), scores.metrics.weights(rows)
    return vectors.T, residuals * (weights * counts)


def _end_to_end(units: np.ndarray | None, periods: np.ndarray, lags: int) -> np.ndarray:
    """Ordered rows as the periods of one series, in which no window holds two units."""
    if units is None and periods[-1] < 2**62:
        return periods
    steps = np.minimum(np.diff(periods, prepend=periods[0]), lags + 1)
    if units is not None:
        steps[1:][units[1:] != units[:-1]] = lags + 1
    return np.cumsum(steps)


def _bartlett(scores: Scores, scores_of: _ScoresOf, periods: np.ndarray, lags: int) -> np.ndarray:
    """Σ (1 − k/(lags + 1))·s·s'ᵀ over the pairs of scores that are k ≤ lags periods apart."""
    count, length, matrix = len(periods), lags + 1, scores.blank()
    width = max(len(matrix), 1)

    def term_of(first: int, stop: int) -> np.ndarray:
        start = int(np.searchsorted(periods, periods[first] - length))
        vectors, factors = scores_of(start, stop)
        end = periods[stop] if stop < count else periods[-1] + length
        most = min(2 * (stop - start), end - periods[first])
        sums, repeats = np.empty((len(vectors), most)), np.empty(most)
        found = window_sums(
            vectors, factors, periods[start:stop], first - start, end, length, sums, repeats
        )
        is_even = found == end - periods[first]
        return scores.term(sums[:, :found].T, 1.0 if is_even else repeats[:found])

    # A part works out again the scores of the window before it, so it must be longer than that.
    most = max(_PART_VALUES // width, 1024, 2 * length)
    for term in threads.in_order(term_of, threads.spans(count, 200 + 2 * width**2, most=most)):
        scores.add(matrix, term)
    return matrix / length
