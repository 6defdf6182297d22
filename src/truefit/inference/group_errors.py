"""HC0 to HC3 for each of many groups, from one more pass over the rows in the exact tier."""

import operator
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from truefit.base.partitions import Partitions
from truefit.base.rows import Dropped, Rows, joined, numbered
from truefit.inference.fitted import FittedModel
from truefit.inference.heteroskedastic import Heteroskedastic
from truefit.inference.meat import Meat
from truefit.inference.selection import take_rows
from truefit.kernels.bulk.exact_groups import ScoreSums, sum_scores
from truefit.kernels.bulk.exact_solve import Factors
from truefit.kernels.bulk.fast_solve import Estimates
from truefit.kernels.triangle import row_start
from truefit.model.design import Design
from truefit.solvers.bulk.exact import numbers_in_factor, solve_exactly
from truefit.solvers.bulk.groups import GroupedRows, GroupMoments, in_exact_tier
from truefit.solvers.bulk.problem import check_size, columns_of
from truefit.sources.memory import RowsSource

# Of 1 - leverage in a well-conditioned group. Below it a row may have leverage 1.
_RESOLUTION = 1e-21
_MOST_INFLATION = 1e7  # for 1 / (1 - leverage), by which a score may outweigh the others
_LEAST_SHARE = 1e-3  # the other rows' range or weight, over that with such a row
_SCORE_ERROR = 1e-14  # of the scores as summed, relative to the residuals


@dataclass(frozen=True)
class GroupScores:
    """What a pass needs to sum the scores. It is small enough to send to other processes."""

    kind: Heteroskedastic
    moments: GroupMoments
    factors: Factors
    loadings: np.ndarray  # each group's kept parameters, as columns of orthonormal coordinates
    resolutions: np.ndarray

    @classmethod
    def of(cls, kind: Heteroskedastic, moments: GroupMoments) -> tuple["GroupScores", Estimates]:
        """From exact moments, with the estimates under classical errors."""
        model, counts = moments.model, moments.counts
        check_size(len(counts.nobs), 2 * numbers_in_factor(model), "groups")
        _, factors, estimates = solve_exactly(moments.stack, model, counts.roundings, counts.nobs)
        is_used = np.arange(size := len(model.columns)) < factors.ranks[:, None]
        loadings = factors.inverses[:, 0, :, :size] * is_used[:, :, None]
        squares = np.take_along_axis(moments.stack.grams[:, 0], row_start(factors.kept + 1) - 1, 1)
        resolutions = _RESOLUTION * np.einsum("gij,gij,gj->g", loadings, loadings, squares)
        if model.intercept:
            loadings[:, :, 0] = factors.origins
        return cls(kind, moments, factors, loadings, np.minimum(resolutions, 1e-8)), estimates

    def sum(self, blocks: Iterable[GroupedRows]) -> ScoreSums:
        count, size, _ = self.loadings.shape
        model = self.moments.model
        greatest = np.full((count, 2, model.width - 1), -np.inf if model.intercept else 0.0)
        sums = ScoreSums(np.zeros((count, 2, size, size)), np.zeros((count, 2, size)), greatest)
        for block in blocks:
            self._add(block, sums)
        return sums

    def _add(self, block: GroupedRows, sums: ScoreSums) -> None:
        columns, width = columns_of(block.rows), self.moments.model.width
        known = self.moments.stack, self.factors, self.loadings, self.resolutions, self.kind.power

        def add(order: np.ndarray) -> None:
            sum_scores(columns.table, block.codes, order, *known, np.zeros((3, width)), sums)

        in_exact_tier(add, block, width)

    def with_far_rows(self, sums: ScoreSums) -> np.ndarray:
        """The groups in which one row's score would leave the others' no digits, or in which a row
        is so far from the rest that it may only seem to have leverage 1."""
        stack, nobs = self.moments.stack, self.moments.counts.nobs
        groups = np.flatnonzero(sums.matrices[:, 1].any(axis=(1, 2)) & (nobs > self.factors.ranks))
        weights, greatest = stack.grams[groups, 0, 0], sums.greatest[groups]
        with np.errstate(over="ignore"):
            ranges = np.ldexp(greatest[:, :, 1:].sum(axis=1), -stack.exponents[groups, 1:-1])
        spreads = self.factors.spreads[groups, 1:-1] / np.sqrt(weights)[:, None]
        is_far = ((ranges != 0) & (ranges < _LEAST_SHARE * spreads)).any(axis=1)
        is_far |= greatest[:, 0, 0] * nobs[groups] < _LEAST_SHARE * weights
        return np.union1d(groups[is_far], np.flatnonzero(sums.greatest[:, 1, 0] > _MOST_INFLATION))

    def errors(self, sums: ScoreSums, estimates: Estimates) -> "GroupMeats":
        """Put the standard errors in `estimates`, with NaN where a single fit's would be."""
        factors, exponents = self.factors, self.moments.stack.exponents
        df = self.moments.counts.nobs - factors.ranks
        inflation = inflations(self.kind, self.moments.counts.nobs, factors.ranks)
        variances, reliances = sums.variances.swapaxes(0, 1)
        lengths, (residual, explained) = np.square(self.loadings).sum(axis=1), factors.squares.T
        # As for a level with one row, scores that vanish say nothing of an estimate's error.
        vanishes = variances < lengths * (_SCORE_ERROR**2 * residual)[:, None]
        is_unknown = vanishes & (residual > 1e-28 * explained)[:, None]
        is_unknown |= (reliances > 1e-16 * lengths) | (df <= 0)[:, None]
        roots = np.sqrt(np.where(is_unknown, np.nan, variances * inflation[:, None]))
        groups, places = np.nonzero(np.arange(roots.shape[1]) < factors.ranks[:, None])
        kept = factors.kept[groups, places]
        units = exponents[groups, -1] - exponents[groups, kept] * (kept > 0)
        with np.errstate(over="ignore"):
            estimates.se[kept, groups] = np.ldexp(roots[groups, places], units)
        return GroupMeats(self.kind, sums.matrices, factors.ranks, inflation)


def inflations(kind: Heteroskedastic, nobs: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """HC1's factor for the degrees of freedom, or ones."""
    return nobs / np.maximum(nobs - ranks, 1) if kind.name == "HC1" else np.ones(len(nobs))


def _merged(first: ScoreSums, second: ScoreSums) -> ScoreSums:
    return ScoreSums(
        first.matrices + second.matrices,
        first.variances + second.variances,
        np.maximum(first.greatest, second.greatest),
    )


@dataclass(frozen=True)
class GroupMeats:
    kind: Heteroskedastic
    matrices: np.ndarray  # as in `ScoreSums`
    ranks: np.ndarray
    inflation: np.ndarray  # HC1's, for the degrees of freedom
    singly: dict[int, Meat] = field(default_factory=dict)  # of the groups that have far rows

    def of(self, group: int) -> Meat:
        if group in self.singly:
            return self.singly[group]
        lower = self.matrices[group, :, : self.ranks[group], : self.ranks[group]]
        matrix, projection = lower + np.tril(lower, -1).swapaxes(1, 2)
        values, directions = np.linalg.eigh(projection)
        undetermined = directions.T[values > 0.5] if projection.any() else None
        return Meat(self.kind.estimator, matrix * self.inflation[group], undetermined=undetermined)


def robust_estimates(
    kind: Heteroskedastic, moments: GroupMoments, design: Design, passes: Partitions
) -> tuple[Estimates, GroupMeats]:
    """From exact moments. Each block of `passes` is an iterable of `GroupedRows`."""
    scores, estimates = GroupScores.of(kind, moments)
    meats = scores.errors(sums := passes.fold(scores.sum, _merged), estimates)
    if len(far := scores.with_far_rows(sums)):  # a single fit can refit without such a row
        parts = defaultdict(list)
        for group, rows in passes.fold(partial(_rows_of, far), operator.add):
            parts[group].append(rows)
        for group, own in parts.items():
            solution = moments.solution(group, design)
            (meat,) = kind.meats([solution], RowsSource([design], joined(own)))
            meats.singly[group] = meat
            errors = FittedModel(design, solution, meat, Dropped()).se
            estimates.se[moments.model.columns, group] = errors
    return estimates, meats


def _rows_of(groups: np.ndarray, blocks: Iterable[GroupedRows]) -> list[tuple[int, Rows]]:
    found = []
    for rows, codes, *_ in blocks:
        chosen = np.flatnonzero(np.isin(codes, groups))
        chosen = chosen[np.argsort(codes[chosen], kind="stable")]
        present, firsts = np.unique(codes[chosen], return_index=True)
        for group, own in zip(present.tolist(), np.split(chosen, firsts[1:]), strict=False):
            found.append((group, replace(take_rows(rows, own), locate=numbered)))
    return found
