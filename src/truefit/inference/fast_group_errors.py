"""HC0 to HC3 for many groups by the fast tier, which leaves the doubtful ones to the exact."""

from dataclasses import dataclass

import numpy as np

from truefit.base.partitions import Local
from truefit.inference.group_errors import GroupMeats, inflations, robust_estimates
from truefit.inference.heteroskedastic import Heteroskedastic
from truefit.inference.meat import Meat
from truefit.kernels.bulk.fast_solve import DOUBTFUL, Estimates
from truefit.kernels.bulk.groups import robust_variances, sum_scores_fast
from truefit.kernels.triangle import row_start
from truefit.model.design import Design
from truefit.solvers.bulk.groups import (
    Blocks,
    GroupMoments,
    fit_fast,
    in_fast_tier,
    recoded,
    sum_doubtful,
)
from truefit.solvers.bulk.problem import Model, assign, unset


@dataclass(frozen=True)
class FastMeats:
    kind: Heteroskedastic
    moments: GroupMoments
    sums: np.ndarray  # each group's lower triangle
    is_kept: np.ndarray  # each of its columns
    inflations: np.ndarray
    exact: GroupMeats | None  # of the groups that have a place in the moments' stack

    def of(self, group: int) -> Meat:
        if self.exact and self.moments.places[group] >= 0:
            return self.exact.of(int(self.moments.places[group]))
        moments, size = self.moments.of(group), self.moments.model.width - 1
        matrix, (rows, columns) = np.empty((size, size)), np.tril_indices(size)
        matrix[rows, columns] = matrix[columns, rows] = self.sums[group] * self.inflations[group]
        kept = self.is_kept[group]
        exponent = moments.weight_exponent + 2 * int(moments.scaling.exponents[-1])
        return Meat(self.kind.estimator, np.ldexp(matrix[np.ix_(kept, kept)], -exponent))


def fit_robustly(
    kind: Heteroskedastic, blocks: Blocks, model: Model, design: Design
) -> tuple[GroupMoments, Estimates, FastMeats]:
    counts, sums, estimates, inverses = fit_fast(blocks, model, keeps_inverses=True)
    count, status = len(counts.nobs), estimates.status[: len(counts.nobs)]
    scores = np.zeros((count, row_start(model.width - 1)))
    for block in blocks() if (status != DOUBTFUL).any() else ():
        in_fast_tier(sum_scores_fast, block, model, inverses, kind.power, scores)
    is_kept = inverses[:, model.width + row_start(np.arange(1, model.width)) - 1] > 0
    factors = inflations(kind, counts.nobs, is_kept.sum(axis=1))
    robust_variances(inverses, scores, factors, unset(model.width), estimates)

    moments, exact = sum_doubtful(blocks, model, counts, sums, estimates), None
    if len(doubtful := np.flatnonzero(moments.places >= 0)):
        passes = Local(lambda: [recoded(blocks(), moments.places, len(doubtful))])
        found, exact = robust_estimates(kind, moments.exact_part(), design, passes)
        assign(estimates, doubtful, found)
    return moments, estimates, FastMeats(kind, moments, scores, is_kept, factors, exact)
