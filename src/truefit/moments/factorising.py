"""Factorising the moments, in double-double or float64, and finding their aliased columns."""

import math
from dataclasses import dataclass, replace

import numpy as np

from truefit.base import threads
from truefit.kernels import cholesky
from truefit.kernels.cholesky import ColumnNorms
from truefit.kernels.triangle import SLACK, unpack
from truefit.moments import pivoting
from truefit.moments.factor import Factor
from truefit.moments.float_factor import Cholesky
from truefit.moments.state import Moments

_FLOAT_COLUMNS = 64  # past this, double-double costs enough to try float64 first
_FLOAT_ERROR, _ROUGH_ERROR = 1e-10, 1e-5  # the most that float64 may cost the covariance
_SUSPECT = 1e-8  # a column with no more than this share of its squares left may be aliased
_COLUMNS_AT_ONCE = 128  # between which Ctrl-C is answered
_SHARED_COLUMNS, _RUN = 200, 32  # past which two threads take a run of columns each


def factorise(
    moments: Moments,
    intercept: bool,
    columns: np.ndarray | None = None,
    penalties: np.ndarray | None = None,
) -> Factor:
    """Factorise on `columns`, by default the intercept's and all the predictors, in order.

    Without an intercept, the moments must be about zero.
    """
    is_whole = columns is None
    if columns is None:
        columns = np.arange(0 if intercept else 1, 1 + moments.predictors)
    norms = column_norms(moments, intercept, penalties)
    if is_wide(len(columns), moments.nobs) and (
        factor := _by_floats(moments, intercept, norms, columns, False)
    ):
        return factor
    factor = _by_pairs(moments, intercept, norms, columns)
    if not (is_whole and pivoting.loses_signal(factor)):
        return factor
    norms.tolerances[0] = 0.0  # or the shifts would count, and they vary with the units
    aliased = _by_pairs(moments, intercept, norms, pivoting.pivoted_order(factor)).aliased
    return factorise_without(moments, intercept, aliased, penalties)


def factorise_without(
    moments: Moments, intercept: bool, aliased: np.ndarray, penalties: np.ndarray | None
) -> Factor:
    """On the intercept's column and the predictors, where it is settled which are aliased."""
    others = np.setdiff1d(np.arange(0 if intercept else 1, 1 + moments.predictors), aliased)
    norms, columns = (
        column_norms(moments, intercept, penalties),
        np.append(others, np.sort(aliased)),
    )
    if is_wide(len(columns), moments.nobs):
        factor = _by_floats(moments, intercept, norms, columns, False)
        if factor and np.array_equal(factor.kept, others):
            return factor
    return _by_pairs(moments, intercept, norms, columns, len(others))


def factorise_roughly(
    moments: Moments, intercept: bool, last: int, penalties: np.ndarray | None = None
) -> Factor | None:
    """The same up to column `last`, but no more precisely than the fast tier deserves.

    It takes a column to be aliased if the moments cannot tell, so the caller must check.
    """
    columns = np.arange(0 if intercept else 1, last + 1)
    return _by_floats(
        moments, intercept, column_norms(moments, intercept, penalties), columns, True
    )


def factorise_later(moments: Moments, intercept: bool, norms: ColumnNorms) -> Factor:
    """In float64, once it is needed, for predictors that are known to be well conditioned."""
    kept = np.arange(0 if intercept else 1, 1 + moments.predictors)
    inverses, relations = _Deferred(moments, norms, kept), np.zeros((0, len(kept)))
    return Factor(
        moments, intercept, norms, kept, inverses, kept[:0], relations, np.zeros(0), 2.0**-52
    )


@dataclass(slots=True)
class _Deferred:
    moments: Moments
    norms: ColumnNorms
    kept: np.ndarray
    made: tuple[np.ndarray, np.ndarray] | None = None

    def __getitem__(self, which: int) -> np.ndarray:
        if not self.made:  # threads that race here make the same bits
            diagonal = self.moments.squares + self.norms.penalties
            inverse, covariance = _cholesky(self.moments, self.kept, diagonal).invert()
            cholesky.mirror_and_test(covariance, inverse, self.norms, self.kept)
            self.made = inverse, covariance
        return self.made[which]


def is_wide(columns: int, nobs: int) -> bool:
    """Whether double-double costs enough to try float64 first."""
    # After a long pass a few more milliseconds do not show.
    return columns > _FLOAT_COLUMNS * (2 if nobs > 200 * columns else 1)


def column_norms(
    moments: Moments, intercept: bool, penalties: np.ndarray | None = None
) -> ColumnNorms:
    width = moments.width
    penalties = np.zeros(width) if penalties is None else penalties
    norms = ColumnNorms(np.empty(width), np.empty(width), penalties)
    cholesky.fill_norms(moments.gram, moments.scaling.shifts, moments.roundings, intercept, norms)
    return norms


def _by_pairs(
    moments: Moments, intercept: bool, norms: ColumnNorms, columns: np.ndarray, choices: int = -1
) -> Factor:
    """If `choices` is given, just so many of the first columns are kept."""
    count = len(columns)
    lower, inverse = np.zeros((2, count + 2, count + SLACK)), np.zeros((2, count, count + SLACK))
    kept, relations = np.empty(count, np.int64), np.zeros((count, count))

    def take(first: int, last: int, with_inverse: bool, rank: int) -> int:
        how = first, min(last, count), choices, with_inverse, rank
        return cholesky.factorise(
            moments.gram, norms, columns, *how, kept, lower, inverse, relations
        )

    done = 0  # columns that are complete, and all kept
    if count > _SHARED_COLUMNS and choices < 0:
        # Until a column is aliased, a second thread can follow with the inverse. No bit changes.
        def task(first: int, last: int) -> bool:
            if first == ahead:
                return take(first, last, False, first) == last
            return cholesky.invert(norms, kept, first, last, lower, inverse)

        for ahead in [*range(0, count, _RUN), count]:
            runs = [(ahead, min(ahead + _RUN, count)), (done, ahead)]
            if not all([*threads.in_order(task, runs if done < ahead else runs[:1])]):
                break
            done = ahead
    rank = done
    for first in range(done, count, _COLUMNS_AT_ONCE):
        rank = take(first, first + _COLUMNS_AT_ONCE, True, rank)
    covariance = np.zeros((rank, rank + SLACK))
    cholesky.normalise(rank, lower, inverse, covariance)
    kept, aliased, residuals = kept[:rank], columns[:0], np.zeros(0)
    if rank < count:
        aliased, residuals = columns[~np.isin(columns, kept)], relations[: count - rank, -1].copy()
        inverse = inverse[:, :rank, :rank].copy()
    relations = relations[: count - rank, :rank].copy()
    return Factor(
        moments, intercept, norms, kept, (inverse, covariance), aliased, relations, residuals
    )


def _by_floats(
    moments: Moments, intercept: bool, norms: ColumnNorms, columns: np.ndarray, roughly: bool
) -> Factor | None:
    """The factor in float64, or None where that is too coarse to be sure of."""
    diagonal, is_penalised = moments.squares + norms.penalties, norms.penalties.any()
    is_kept = diagonal[columns] > 0
    most_suspects = 0 if is_penalised else 2 + len(columns) // 10  # each takes a solve
    if not 0 < is_kept.sum() <= (len(columns) if is_penalised else moments.nobs + most_suspects):
        return None
    plain = _cholesky(moments, columns[is_kept], diagonal)
    if most_suspects and not plain.shares.min() > _SUSPECT:
        # A slightly heavier diagonal carries the factorisation past every aliased column.
        shares = _cholesky(moments, columns[is_kept], diagonal * (1 + 1e-12)).shares
        is_kept[is_kept] = shares > _SUSPECT
        if not 0 < is_kept.sum() >= np.count_nonzero(diagonal[columns]) - most_suspects:
            return None
        plain = _cholesky(moments, columns[is_kept], diagonal)
    most_error = _ROUGH_ERROR if roughly else _FLOAT_ERROR
    # A variance is at least the reciprocal of its pivot, which often spares the inverse.
    if not (plain.shares.min() > 0 and 2.0**-52 * np.sum(1 / plain.shares) <= most_error):
        return None
    kept, aliased, (inverse, covariance) = columns[is_kept], columns[~is_kept], plain.invert()
    error = 2.0**-52 * (covariance.diagonal()[: len(kept)] @ diagonal[kept])
    if not error <= most_error:
        return None
    if cholesky.mirror_and_test(covariance, inverse, norms, kept) >= 1:
        return None
    relations, residuals = np.zeros((len(aliased), len(kept))), np.zeros(len(aliased))
    factor = Factor(
        moments,
        intercept,
        norms,
        kept,
        (inverse, covariance),
        aliased,
        relations,
        residuals,
        2.0**-52,
    )
    for row, earlier in enumerate(np.cumsum(is_kept)[~is_kept]):
        if diagonal[aliased[row]] > 0:
            regression = replace(factor, kept=kept[:earlier]).solve(int(aliased[row]))
            relations[row] = regression.coefficients[0, kept]
            residuals[row] = math.sqrt(regression.residual)
    allowed = factor.relation_tolerances**2 + 30 * factor.relation_errors * roughly
    return factor if (residuals**2 <= allowed).all() else None


def _cholesky(moments: Moments, columns: np.ndarray, diagonal: np.ndarray) -> Cholesky:
    def fill(matrix: np.ndarray) -> None:
        unpack(moments.gram, columns, True, matrix)
        np.fill_diagonal(matrix, diagonal[columns])

    return Cholesky(len(columns), fill)
