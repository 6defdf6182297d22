"""HC0 to HC3 for each of many groups, from one more pass over the rows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from truefit.inference.heteroskedastic import Heteroskedastic
from truefit.inference.meat import Meat
from truefit.kernels.bulk.exact_solve import Factors
from truefit.kernels.bulk.fast_solve import Estimates
from truefit.kernels.bulk.groups import ScoreSums, sum_scores
from truefit.kernels.triangle import row_start
from truefit.solvers.bulk.exact import numbers_in_factor, solve_exactly
from truefit.solvers.bulk.groups import GroupedRows, GroupMoments, share_groups
from truefit.solvers.bulk.problem import check_size, columns_of

# Of 1 - leverage in a well-conditioned group. Below it a row is taken to have leverage 1.
_RESOLUTION = 1e-24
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
        sums = ScoreSums(np.zeros((count, 2, size, size)), np.zeros((count, 2, size)))
        for block in blocks:
            self._add(block, sums)
        return sums

    def _add(self, block: GroupedRows, sums: ScoreSums) -> None:
        columns, width = columns_of(block.rows), self.moments.model.width
        known = self.moments.stack, self.factors, self.loadings, self.resolutions, self.kind.power

        def add(first: int, last: int) -> None:
            sum_scores(columns.table, block.codes, first, last, *known, np.zeros((3, width)), sums)

        share_groups(add, len(self.loadings), block.rows.count * 100 * width**2)

    def errors(self, sums: ScoreSums, estimates: Estimates) -> "GroupMeats":
        """Put the standard errors in `estimates`, with NaN where a single fit's would be."""
        factors, exponents = self.factors, self.moments.stack.exponents
        df = self.moments.counts.nobs - factors.ranks
        inflation = (
            (df + factors.ranks) / np.maximum(df, 1) if self.kind.name == "HC1" else 0 * df + 1
        )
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


def merged_scores(first: ScoreSums, second: ScoreSums) -> ScoreSums:
    return ScoreSums(*map(np.add, first, second))


@dataclass(frozen=True)
class GroupMeats:
    kind: Heteroskedastic
    matrices: np.ndarray  # as in `ScoreSums`
    ranks: np.ndarray
    inflation: np.ndarray  # HC1's, for the degrees of freedom

    def of(self, group: int) -> Meat:
        lower = self.matrices[group, :, : self.ranks[group], : self.ranks[group]]
        matrix, projection = lower + np.tril(lower, -1).swapaxes(1, 2)
        values, directions = np.linalg.eigh(projection)
        undetermined = directions.T[values > 0.5] if projection.any() else None
        return Meat(self.kind.estimator, matrix * self.inflation[group], undetermined=undetermined)
