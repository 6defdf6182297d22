"""The lasso on rows with many columns. It is solved on a few of them, the *working set*, and one
pass then checks the conditions of the rest, for several penalties at once."""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from truefit.base.errors import Error
from truefit.base.partitions import Partitions
from truefit.base.rows import joined
from truefit.model.combination import Combinations, Line
from truefit.model.solution import Solution, times_power_of_two
from truefit.moments import MAX_COLUMNS, Moments
from truefit.moments.scaling import Scaling
from truefit.moments.summing import sum_rows
from truefit.solvers.lasso import passes
from truefit.solvers.lasso.descent import Descent
from truefit.solvers.lasso.from_moments import MomentsProblem, least_excluding
from truefit.solvers.lasso.problem import (
    REPORTED,
    ZEROS,
    Form,
    Path,
    Penalties,
    Problem,
    Segment,
    Start,
)
from truefit.solvers.lasso.screening import Screen, Verdict

_LEAST_SPARE = 96  # columns in a working set beside the active ones
_FEW_ROWS = 400
_MOST_AT_ONCE = 16  # penalties that one pass checks
_CHECKED_VALUES = 1 << 21  # and correlations that it holds
_PATIENCE = 20  # rounds at one penalty, after which no column leaves the working set
# Past so many columns, descent on their entries is quicker than their moments.
_MOST_SPARSE, _MOST_SHORT = 400, 1000
_ROUGH = 1e-4  # the error that will do while the working set is still growing
# Ratios of penalties: the longest single step, the steps in place of it, and the most they span.
_LONGEST_STEP, _STEP, _LARGEST_RATIO = 100, 10, 1e16
_NEAR, _PRECISE_ROUNDS = 0.99, 3  # the score from which a column joins a precise round


class Checked(NamedTuple):
    """Optima on a working set, and how far they hold for all the columns."""

    segment: Segment
    verdict: Verdict
    held_out: np.ndarray  # as in `Residuals`
    solution: Callable[[], Solution]  # at the first penalty, on the working set


class WorkingSetProblem(Problem):
    def __init__(self, blocks: Partitions, form: Form, *, is_sparse: bool, is_local: bool) -> None:
        """`blocks` are each a `Block`. If they are local, columns can be gathered for descent."""
        self._blocks, self.form, self._is_local = blocks, form, is_local
        self._screen = Screen(blocks, form)
        self.width, self.weighting = len(self._screen.factors), self._screen.scales.weighting
        self.nobs, self.exponent = self.weighting.nobs, self._screen.exponent
        most = _MOST_SPARSE if is_sparse else max(_MOST_SHORT, 2 * self.nobs)
        self._most_summed = min(most, MAX_COLUMNS) if is_local else MAX_COLUMNS

    def per_weight(self, ridge: float) -> float:
        return times_power_of_two(ridge / self._screen.weight, -self.weighting.exponent)

    def spreads(self, columns: np.ndarray) -> np.ndarray:
        return self._screen.spreads(columns)

    def largest_penalty(self) -> float:
        screen = self._screen
        correlations, exponent = screen.at_zero, screen.exponent
        if not self.form.intercept and len(constants := screen.unpenalised()):
            chosen = self._choose(constants)
            endless = Penalties(np.full(1, np.inf), np.zeros(1))
            (segment,) = self._summed(chosen).path(endless).segments
            correlations = self._correlate(
                chosen, segment._replace(columns=constants)
            ).correlations[0]
            exponent = segment.scaling.exponents.item(-1)
        return least_excluding(correlations, screen.factors, exponent, self.form.positive)

    def path(self, penalties: Penalties, start: Start = ZEROS, error: float = REPORTED) -> Path:
        return Path([each.segment for each in self.follow(penalties, start, error)])

    def solution(self, penalty: Penalties, start: Start = ZEROS) -> Solution:
        (checked,) = self.follow(penalty, start, REPORTED)
        columns, own = checked.segment.columns, checked.solution()
        places = np.concatenate([[0], 1 + columns, [-1]])
        coefficients, scaling = np.zeros((2, self.width + 2)), Scaling.identity(self.width + 2)
        coefficients[:, places], scaling[places] = own.line.coefficients, own.line.scaling
        line = Line(coefficients, scaling, own.line.cancels, own.line.is_close)
        ties = set(columns[list(own.aliased)].tolist())
        if not penalty.l2.any():
            copies = self._screen.copies.items()
            ties |= {j for j, first in copies if coefficients[0, 1 + first] or first in ties}
        return replace(own, line=line, aliased=tuple(sorted(ties)))

    def follow(self, penalties: Penalties, start: Start, error: float) -> Iterator[Checked]:
        """Successive segments that hold for all the columns."""
        if self.width <= max(self._most_summed, self.nobs):
            yield from self._follow(penalties, start, error)
            return
        # With more columns than rows, descent is lost unless it starts near the optimum.
        levels = np.append(
            penalties.l1[0] if len(start.columns) else self.largest_penalty(), penalties.l1
        )
        is_far = (levels[:-1] / _LONGEST_STEP > levels[1:]) & (levels[1:] > 0)
        for first, stop in pairwise(sorted({0, *np.flatnonzero(is_far).tolist(), len(penalties)})):
            if is_far[first]:
                start = self._approach(levels[first], penalties[first], start)
            for checked in self._follow(penalties[first:stop], start, error):
                yield checked
            start = checked.segment.start(-1)

    def _approach(self, l1: float, penalty: Penalties, start: Start) -> Start:
        """From the optimum at `l1` to one near `penalty`, by way of penalties between them."""
        ratio = min(l1 / penalty.l1.item(), _LARGEST_RATIO)
        factors = np.geomspace(ratio, 1, math.ceil(math.log(ratio, _STEP)) + 1)[1:-1]
        steps = Penalties(penalty.l1 * factors, penalty.l2 * factors)
        *_, last = self._follow(steps, start, _ROUGH)
        return last.segment.start(-1)

    def _follow(self, penalties: Penalties, start: Start, error: float) -> Iterator[Checked]:
        has_ridge, verdict = bool(penalties.l2.any()), self._screen.judge_zeros(penalties.l1[0])
        at_once = min(_MOST_AT_ONCE, max(_CHECKED_VALUES // self.width, 1))
        # On few rows a round costs much the same whatever its width, so fewer rounds are better.
        least = max(_LEAST_SPARE, self.nobs if self.nobs < _FEW_ROWS and len(penalties) == 1 else 0)
        kept, done, rounds = start.columns, 0, 0
        while done < len(penalties):
            spare = least + min(verdict.failures, 2 * len(kept))
            if len(penalties) > 1:  # the later ones will need more
                spare += len(kept) // 2
            if not penalties.l1[done]:  # nearly every column then has a slope
                spare = self.width
            columns = self._working_set(kept, verdict.scores, spare, has_ridge)
            # With no column left out, no work on later penalties can be wasted.
            ahead = _CHECKED_VALUES // max(self.nobs, self.width) * (len(columns) == self.width)
            some = penalties[done : done + max(at_once, ahead)]
            checked = self._round(columns, some, start, error)
            segment, verdict, held_out, _ = checked
            if passed := verdict.passed:
                yield checked._replace(
                    segment=segment.part(slice(passed)), held_out=held_out[:passed]
                )
            done, rounds = done + passed, 0 if passed else rounds + 1
            rest = segment.part(slice(min(passed, len(segment.errors) - 1), None))
            start, kept = rest.start(0), rest.active
            kept = columns if rounds > _PATIENCE else kept

    def _working_set(
        self, kept: np.ndarray, scores: np.ndarray, spare: int, has_ridge: bool
    ) -> np.ndarray:
        """Those kept, and the others with the highest scores."""
        if len(kept) + spare > self.width / 2 and self.width <= self._most_summed:
            return np.arange(self.width)
        scores[kept] = scores[[] if has_ridge else list(self._screen.copies)] = 0.0
        if len(others := np.flatnonzero(scores > 0.5)) < spare:
            others = np.flatnonzero(scores > 0)
        if len(others) > spare:
            least = np.partition(own := scores[others], -spare)[-spare]
            # Copies have one score, and come in together so that the first can be told.
            others = others[own >= least * (1 - 1e-9)]
        columns = np.union1d(kept, others)
        return columns if has_ridge else self._screen.without_copies(columns)

    def _round(self, columns: np.ndarray, some: Penalties, start: Start, error: float) -> Checked:
        """In float64, until the working set is known to be right. Only the few columns that then
        matter are summed and solved more precisely, if that is needed."""
        if is_summed := len(columns) <= self._most_summed:
            checked = self._by_moments(columns, some, start, math.inf)
        else:
            checked = self._by_descent(columns, some, start, error)
        segment, (passed, _, scores) = checked[:2]
        if good := int(np.cumprod(segment.errors[:passed] <= error).sum()):
            return checked._replace(verdict=checked.verdict._replace(passed=good))
        if not passed and (not is_summed or segment.errors[0] < _ROUGH):
            return checked
        if passed and len(some) > 1 and not some.l2.any():
            # Later penalties will need the moments too, and can share one factor of them.
            self._most_summed = MAX_COLUMNS
        some, start, wanted = some[: max(passed, 1)], segment.start(0), np.zeros(0, np.int64)
        for _ in range(_PRECISE_ROUNDS):
            is_near = scores > _NEAR
            is_near[[] if some.l2.any() else list(self._screen.copies)] = False
            wanted = np.union1d(wanted, np.union1d(segment.active, np.flatnonzero(is_near)))
            if len(wanted) > min(MAX_COLUMNS, 2 * len(columns)):
                break
            precise = self._by_moments(wanted, some, start, error)
            if precise.verdict.passed:
                return precise
            segment, scores, start = (
                precise.segment,
                precise.verdict.scores,
                precise.segment.start(0),
            )
        return self._by_moments(columns, some, start, error) if is_summed else checked

    def _by_descent(
        self, columns: np.ndarray, some: Penalties, start: Start, error: float
    ) -> Checked:
        """At the first of the penalties."""
        if not self._is_local:
            raise Error(
                f"This penalty needs more than {MAX_COLUMNS:,} columns at once, and so needs the "
                "rows in this process. Use a larger lasso, or compute the data first."
            )
        chosen, penalty = self._choose(columns), some[0]
        rows = joined(chosen.fold(lambda each: [each.rows], operator.add))
        descent = Descent(rows, self.form, penalty, start.on(columns))
        # Along a path the working set has room to spare, so it is seldom found wanting.
        for is_rough in (True, False)[len(some) > 1 :]:
            descent.solve(_ROUGH if is_rough else error, is_rough=is_rough)
            checked = self._check(chosen, columns, descent.segment(), penalty, descent.solution)
            if checked.verdict.failures:
                break
        return checked

    def _by_moments(
        self, columns: np.ndarray, some: Penalties, start: Start, error: float
    ) -> Checked:
        chosen, every = self._choose(columns), np.arange(len(columns))
        inner = self._summed(chosen)
        # A second segment would be in another precision, and can wait for the next round.
        segment, search = inner.segments(some, Start(every, start.on(columns)), error)[0]
        solution = partial(inner.solution_from, segment, search, some[0])
        return self._check(chosen, columns, segment, some, solution)

    def _check(
        self,
        chosen: Partitions,
        columns: np.ndarray,
        segment: Segment,
        some: Penalties,
        solution: Callable[[], Solution],
    ) -> Checked:
        # A training set's response may be all zeros, though the held-out rows' is not.
        segment = segment._replace(columns=columns, scaling=segment.scaling.with_zeros_unscaled())
        correlations, held_out = self._correlate(chosen, segment)
        return Checked(segment, self._screen.judge(segment, some, correlations), held_out, solution)

    def _choose(self, columns: np.ndarray) -> Partitions:
        return self._blocks.prepared(partial(passes.choose, columns))

    def _summed(self, chosen: Partitions) -> MomentsProblem:
        def summed(exact: bool) -> Moments:
            return chosen.fold(lambda each: sum_rows(each.rows, exact=exact), Moments.merge)

        return MomentsProblem(summed(False), partial(summed, True), self.form)

    def _correlate(self, chosen: Partitions, segment: Segment) -> passes.Residuals:
        coefficients, scaling, active = segment.coefficients, segment.scaling, segment.active
        if self.nobs > _FEW_ROWS and 2 * len(active) < len(segment.columns):
            own = np.concatenate([[0], 1 + np.searchsorted(segment.columns, active), [-1]])
            chosen, coefficients, scaling = (
                self._choose(active),
                coefficients.take(own, 2),
                scaling[own],
            )
        lines = Combinations(-coefficients, scaling, is_plain=True)
        work = partial(passes.correlate, self._screen.scales, lines)
        return chosen.fold(work, passes.Residuals.merge)
