"""A fit for each of many groups, from passes over blocks of rows in any order."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from truefit.base import threads
from truefit.base.rows import Rows
from truefit.kernels.bulk.exact_groups import sum_groups_exactly
from truefit.kernels.bulk.fast_solve import DOUBTFUL, Estimates, new_batch
from truefit.kernels.bulk.groups import (
    MOST_UNROLLED,
    GroupSums,
    new_group_sums,
    new_workspace,
    place_of_row,
    solve_groups,
    sum_groups,
)
from truefit.kernels.bulk.stack import Stack, merge_each, new_stack, new_work
from truefit.kernels.triangle import SLACK, row_start
from truefit.model.design import Design
from truefit.model.penalties import Ridge
from truefit.model.solution import Solution
from truefit.moments import Moments
from truefit.moments.state import FAST_EPSILON
from truefit.solvers.bulk.exact import batch_size, moments_of, solve_exactly, taken
from truefit.solvers.bulk.ordering import gathered, sorted_by_group
from truefit.solvers.bulk.problem import (
    Model,
    assign,
    blank,
    check_size,
    columns_of,
    new_estimates,
    roundings_of,
)
from truefit.solvers.direct.normal_equations import solve_source
from truefit.sources.memory import MomentsSource

Arrays = TypeVar("Arrays", Stack, GroupSums)

_SORTED_ROWS = (
    2**15
)  # that are sorted together, unless the groups are many. They stay in the cache.
_MOST_PRODUCTS = 2**28  # in one step of the fast tier, so that Ctrl-C is answered


class GroupedRows(NamedTuple):
    """A block of observations with their groups."""

    rows: Rows
    codes: np.ndarray  # int32
    groups: int  # that have been met so far
    left_out: np.ndarray  # the codes of the block's incomplete rows, with -1 for any without a key


Blocks = Callable[[], Iterable[GroupedRows]]


@dataclass
class Counts:
    """For each group, except that they share the columns' `roundings`."""

    nobs: np.ndarray
    log_weights: np.ndarray
    left_out: np.ndarray
    roundings: np.ndarray
    unlabelled: int = 0  # rows, which are in no group

    @classmethod
    def empty(cls, model: Model) -> "Counts":
        return cls(np.zeros(0, np.int64), np.zeros(0), np.zeros(0, np.int64), np.zeros(model.width))

    def grow(self, groups: int) -> None:
        if more := groups - len(self.nobs):
            own = self.nobs, self.log_weights, self.left_out
            self.nobs, self.log_weights, self.left_out = (np.pad(x, (0, more)) for x in own)

    def add(self, block: GroupedRows, counts_rows: bool = True) -> None:
        rows, codes, groups, left_out = block
        self.grow(groups)
        counts = None if rows.frequencies is None else rows.frequencies.astype(np.int64)
        if counts_rows or counts is not None:
            np.add.at(self.nobs, codes, 1 if counts is None else counts)
        if rows.weights is not None:
            logs = np.log(rows.weights, dtype=float)
            np.add.at(self.log_weights, codes, logs if counts is None else logs * counts)
        np.add.at(self.left_out, left_out[left_out >= 0], 1)
        self.unlabelled += int(np.count_nonzero(left_out < 0))
        if rows.count:
            self.roundings = np.maximum(self.roundings, roundings_of(rows))


@dataclass(frozen=True)
class GroupMoments:
    """Each group's, from the exact tier where it has a place in the stack."""

    model: Model
    counts: Counts
    stack: Stack
    places: np.ndarray  # or -1
    fast: GroupSums | None = None

    @classmethod
    def exactly(cls, blocks: Iterable[GroupedRows], model: Model) -> "GroupMoments":
        counts, stack = Counts.empty(model), new_stack(0, model.width)
        for block in blocks:
            counts.add(block)
            stack = _enlarged(stack, block.groups, lambda size: _new_stack(size, model))
            _sum_exactly(block, model, stack)
        count = len(counts.nobs)
        return cls(model, counts, _centred(taken(stack, slice(count)), model), np.arange(count))

    def merge(self, other: "GroupMoments", codes: np.ndarray, groups: int) -> "GroupMoments":
        """For exact ones. `codes` places the other's groups among all, in which these are first."""
        model, counts, stack = self.model, Counts.empty(self.model), _new_stack(groups, self.model)
        counts.grow(groups)
        for each, places in (self, self.places), (other, codes.astype(np.int64)):
            merge_each(
                stack, places, each.stack, each.places, new_work(model.width, model.intercept)
            )
            counts.nobs[places] += each.counts.nobs
            counts.log_weights[places] += each.counts.log_weights
            counts.left_out[places] += each.counts.left_out
            counts.unlabelled += each.counts.unlabelled
            counts.roundings = np.maximum(counts.roundings, each.counts.roundings)
        return GroupMoments(model, counts, stack, np.arange(groups))

    def exact_part(self) -> "GroupMoments":
        """The groups that are in the stack, with their places as their codes."""
        groups, counts = np.flatnonzero(self.places >= 0), self.counts
        counts = replace(counts, nobs=counts.nobs[groups], log_weights=counts.log_weights[groups])
        return GroupMoments(self.model, counts, self.stack, np.arange(len(groups)))

    def of(self, group: int) -> Moments:
        nobs, roundings = self.counts.nobs[group], self.counts.roundings
        if self.places[group] >= 0:
            moments = moments_of(self.stack, self.places[group], nobs, roundings)
        else:
            assert self.fast
            width, stack = self.model.width, new_stack(1, self.model.width)
            recent, earlier = self.fast.recent[group], self.fast.earlier[group]
            places = [place_of_row(i, width) + j for i in range(width) for j in range(i + 1)]
            stack.grams[0, 0, :-SLACK] = (recent + earlier.sum(axis=0))[places]
            stack.shifts[0, 1:] = recent[1:width]
            noise = FAST_EPSILON * moments_of(stack, 0, nobs, roundings).squares
            moments = moments_of(_centred(stack, self.model), 0, nobs, roundings)
            moments.noise = np.ldexp(
                noise, -2 * moments.scaling.exponents - moments.weight_exponent
            )
            moments.is_exact = False
        moments.log_weights = float(self.counts.log_weights[group])
        return moments

    def solution(self, group: int, design: Design) -> Solution:
        """As a single fit has it."""
        source = MomentsSource([design], self.of(group))
        return solve_source(source, True, Ridge(self.model.ridge))[0]

    def solve(self, estimates: Estimates | None = None) -> Estimates:
        """The groups that are in the stack."""
        groups, size = np.flatnonzero(self.places >= 0), batch_size(self.model)
        out = estimates or new_estimates(len(self.places), self.model)

        def solve(first: int, last: int) -> None:
            own, stack = groups[first:last], taken(self.stack, slice(first, last))
            found = solve_exactly(stack, self.model, self.counts.roundings, self.counts.nobs[own])
            assign(out, own, found.estimates)

        if len(groups):
            threads.run(
                solve, list(itertools.pairwise([*range(0, len(groups), size), len(groups)]))
            )
        return out


def fit_groups(blocks: Blocks, model: Model) -> tuple[GroupMoments, Estimates]:
    """By the fast tier, and by a second pass for any groups that it leaves in doubt."""
    counts, sums, estimates, _ = fit_fast(blocks, model)
    moments = sum_doubtful(blocks, model, counts, sums, estimates)
    return moments, moments.solve(estimates)


def fit_fast(
    blocks: Blocks, model: Model, keeps_inverses: bool = False
) -> tuple[Counts, GroupSums, Estimates, np.ndarray]:
    """The last is the `inverses` of `solve_groups`."""
    counts, sums = _sum_fast(blocks(), model)
    count = len(counts.nobs)
    estimates, problem = new_estimates(count, model), model.fast_problem(counts.roundings)
    inverses = np.empty((count * keeps_inverses, model.width + row_start(model.width)))

    def solve(first: int, last: int) -> None:
        batch = new_batch(model.width)
        solve_groups(sums, counts.nobs, first, last, problem, batch, inverses, estimates)

    threads.run(solve, threads.spans(count, 40 * model.width**2))
    blank(estimates, np.flatnonzero(counts.nobs == 0))
    return counts, sums, estimates, inverses


def sum_doubtful(
    blocks: Blocks, model: Model, counts: Counts, sums: GroupSums, estimates: Estimates
) -> GroupMoments:
    """Every group's moments, with the doubtful ones' from a pass in the exact tier."""
    places = np.full(len(counts.nobs), -1, np.int32)
    doubtful = np.flatnonzero(estimates.status[: len(places)] == DOUBTFUL)
    places[doubtful], stack = np.arange(len(doubtful)), _new_stack(len(doubtful), model)
    if len(doubtful):
        for block in recoded(blocks(), places, len(doubtful)):
            _sum_exactly(block, model, stack)
        _centred(stack, model)
    return GroupMoments(model, counts, stack, places, sums)


def recoded(blocks: Iterable[GroupedRows], places: np.ndarray, count: int) -> Iterator[GroupedRows]:
    """For the exact tier, which skips the rows of any group whose place is -1."""
    return (block._replace(codes=gathered(places, block.codes), groups=count) for block in blocks)


def in_fast_tier(kernel: Callable[..., None], block: GroupedRows, model: Model, *rest: Any) -> None:
    """A task reads every row and skips those of the others' groups, so a thread has only one."""
    width, groups = model.width, block.groups
    each = tuple(range(width)) if width <= MOST_UNROLLED else np.arange(width)

    def share(rows: Rows, codes: np.ndarray) -> None:
        columns = columns_of(rows)

        def run(first: int, last: int) -> None:
            kernel(columns.table, codes, first, last, each, *new_workspace(width), *rest)

        tasks = min(len(threads.spans(rows.count, 8 * width**2)), threads.thread_count())
        threads.run(run, list(itertools.pairwise(groups * k // tasks for k in range(tasks + 1))))

    for start in range(0, len(block.codes), step := _MOST_PRODUCTS // width**2):
        share(block.rows.part(start, start + step), block.codes[start : start + step])


def in_exact_tier(task: Callable[[np.ndarray], None], block: GroupedRows, width: int) -> None:
    """Run a task on lists of rows, sorted by group so that a group's sums stay in the cache."""

    def share(order: np.ndarray, edges: np.ndarray) -> None:
        def run(start: int, stop: int) -> None:
            first, last = edges[edges.searchsorted([start, stop])]
            task(order[first:last])

        threads.run(run, threads.spans(len(order), 100 * width**2))

    for start in range(0, len(block.codes), step := max(_SORTED_ROWS, 16 * block.groups)):
        order, edges = sorted_by_group(block.codes[start : start + step], block.groups)
        share(order + start, edges)


def _sum_fast(blocks: Iterable[GroupedRows], model: Model) -> tuple[Counts, GroupSums]:
    width, counts, has_frequencies = model.width, Counts.empty(model), False
    sums = new_group_sums(0, width)

    def new(size: int) -> GroupSums:
        check_size(size, 3 * place_of_row(width, width), "groups")
        return new_group_sums(size, width)

    for block in blocks:
        counts.add(block, counts_rows=False)
        has_frequencies, sums = (
            block.rows.frequencies is not None,
            _enlarged(sums, block.groups, new),
        )
        in_fast_tier(sum_groups, block, model, model.intercept, sums)
    if not has_frequencies:
        counts.nobs = sums.recent[: len(counts.nobs), 0].astype(np.int64)
    return counts, sums


def _sum_exactly(block: GroupedRows, model: Model, stack: Stack) -> None:
    columns = columns_of(block.rows)

    def add(order: np.ndarray) -> None:
        work = new_work(model.width, model.intercept)
        sum_groups_exactly(columns.table, block.codes, order, work, stack)

    in_exact_tier(add, block, model.width)


def _new_stack(count: int, model: Model) -> Stack:
    check_size(count, 3 * (row_start(model.width) + SLACK) + 2 * model.width, "groups")
    return new_stack(count, model.width)


def _centred(stack: Stack, model: Model) -> Stack:
    """In place."""
    count, work = len(stack.grams), new_work(model.width, model.intercept)
    merge_each(stack, np.arange(count), new_stack(1, model.width), np.zeros(count, np.int64), work)
    return stack


def _enlarged(arrays: Arrays, groups: int, new: Callable[[int], Arrays]) -> Arrays:
    if groups <= (count := len(arrays[0])):
        return arrays
    larger = new(max(groups, count + count // 2))
    for array, own in zip(larger, arrays, strict=True):
        array[:count] = own
    return larger
