"""The Cholesky factor of a summary, which also decides which columns are aliased."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from truefit.kernels import cholesky
from truefit.kernels.cholesky import PENALTY, SPREAD, TOLERANCE
from truefit.kernels.triangle import SLACK, unpack
from truefit.moments.state import Moments

_LAPACK_COLUMNS = 128  # past this, double-double costs enough to try float64 first
_LAPACK_ERROR, _ROUGH_ERROR = 1e-10, 1e-5  # the most that float64 may cost the covariance
_SUSPECT = 1e-8  # a column with no more than this share of its squares left may be aliased
_COLUMNS_AT_ONCE = 128  # between which Ctrl-C is answered
_MOST_REFINEMENTS = 20
_NO_COLUMNS = np.zeros(0, np.int64)


@dataclass(slots=True)
class Factor:
    """T with T·G·Tᵀ = I, where G is the summary's (penalised) matrix on the kept columns."""

    moments: Moments
    intercept: bool
    facts: np.ndarray  # see kernels.cholesky.describe
    kept: np.ndarray  # columns of the summary, in the order taken
    padded_inverse: np.ndarray  # T as pairs, with spare rows and columns
    _covariance: np.ndarray  # likewise
    aliased: np.ndarray
    relations: np.ndarray  # row i: the multiples of the kept columns that make up aliased[i]
    leftovers: np.ndarray  # the norm of what each relation misses
    epsilon: float = 2.0**-104  # of the arithmetic that made it

    @property
    def inverse(self) -> np.ndarray:
        """T, with its high and low parts on the first axis."""
        return self.padded_inverse[:, : len(self.kept), : len(self.kept)]

    @property
    def covariance(self) -> np.ndarray:
        """G⁻¹"""
        return self._covariance[: len(self.kept), : len(self.kept)]

    @property
    def spreads(self) -> np.ndarray:
        return self.facts[SPREAD]

    @property
    def tolerances(self) -> np.ndarray:
        return self.facts[TOLERANCE]

    @property
    def penalties(self) -> np.ndarray:
        return self.facts[PENALTY]

    @property
    def uncertainty(self) -> float:
        """A bound on the relative error of a variance or a leverage computed from this."""
        noise = self.moments.noise + self.epsilon * self.moments.squares
        rounding = 2.0**-52 * self._magnification * self.is_well_conditioned
        blur = 0.0 if self.intercept else noise[0] / self.moments.gram[0, 0]
        return float(self.covariance.diagonal() @ noise[self.kept] + blur) + rounding + 2.0**-50

    @property
    def variance_error(self) -> float:
        """The same for the parameters' own variances, which is smaller where they are many."""
        noise = (self.moments.noise + self.epsilon * self.moments.squares)[self.kept]
        covariance = self.covariance
        errors = np.einsum("ij,ij,j->i", covariance, covariance, noise) / covariance.diagonal()
        return float(errors.max(initial=0))

    @property
    def reach(self) -> float:
        """The most that the scaled coefficients can move for a unit change in fitted values."""
        return math.sqrt(self.covariance.diagonal() @ self.spreads[self.kept] ** 2)

    @property
    def is_well_conditioned(self) -> bool:
        """Whether a row can be taken to orthonormal coordinates in float64."""
        return self._magnification < 3000

    @property
    def _magnification(self) -> float:
        return math.sqrt(self.covariance.diagonal() @ self.moments.squares[self.kept])

    def effective_rank(self) -> float:
        """The trace of the hat matrix."""
        return len(self.kept) - float(self.covariance.diagonal() @ self.penalties[self.kept])

    def clean_relations(self) -> tuple[np.ndarray, np.ndarray]:
        """The aliased columns that vary, and their relations without terms smaller than what
        they miss: those are noise, which a column in tiny units would magnify."""
        varying = self.is_varying(self.aliased)
        relations = self.relations[varying]
        terms = np.abs(relations) * self.spreads[self.kept]
        noise = (
            terms <= (self.leftovers[varying] + 2.0**-52 * terms.max(axis=1, initial=0))[:, None]
        )
        return self.aliased[varying], np.where(noise & (self.kept > 0), 0.0, relations)

    def coordinates(self) -> tuple[np.ndarray, np.ndarray]:
        """The predictors that vary, and a row for each on the orthonormal basis, after centring."""
        from scipy.linalg.lapack import dtrtri  # unlike a solve, it wakes no threads when small

        first = int(self.intercept)
        basis = dtrtri(self.inverse[0, first:, first:], lower=True)[0]
        if not len(self.aliased):
            return self.kept[first:], basis
        aliased, relations = self.clean_relations()
        return np.concatenate([self.kept[first:], aliased]), np.vstack(
            [basis, relations[:, first:] @ basis]
        )

    def measure(self, target: int, coefficients: np.ndarray) -> tuple[np.ndarray, float]:
        """Half the penalised gradient for every column, and the residual sum of squares."""
        work = cholesky.workspace(width := self.moments.width)
        arguments = self.moments.gram, self.facts, width, target, self.intercept
        return work[0, :width], cholesky.measure(*arguments, coefficients, work)[0]

    @property
    def slack(self) -> np.ndarray:
        """For each aliased column, the norm within which its relation holds."""
        return self.tolerances[self.aliased] + np.abs(self.relations) @ self.tolerances[self.kept]

    @property
    def doubts(self) -> np.ndarray:
        """For each aliased column, the error of the sum of squares that its relation leaves."""
        noise = self.moments.noise
        return noise[self.aliased] + self.relations**2 @ (noise[self.kept] * (self.kept > 0))

    def is_varying(self, columns: np.ndarray) -> np.ndarray:
        """False for a constant column beside an intercept, and for a column of zeros."""
        return self.spreads[columns] > 2 * self.tolerances[columns]

    def effects(self, target: int) -> np.ndarray:
        """A column's orthonormal coordinates. Their squares are its sequential sums of squares."""
        out = np.empty(len(self.kept))
        cholesky.whiten_column(self.moments.gram, self.kept, self.padded_inverse, target, out)
        return out

    def solve(self, target: int) -> "Regression":
        """Regress a column on the kept ones, refining until the summary has no more to give."""
        moments, facts = self.moments, self.facts
        vector, work = np.zeros((2, moments.width)), cholesky.workspace(moments.width)
        reach = cholesky.start(
            moments.gram, self.kept, self._covariance, facts, target, vector, work
        )
        fall = cholesky.correct(self.kept, self.padded_inverse, facts, vector, work)[1]
        leading = max(1 + moments.predictors, self.kept.item(-1) + 1 if len(self.kept) else 0)
        for _ in range(_MOST_REFINEMENTS):
            sums = cholesky.measure(
                moments.gram, facts, leading, target, self.intercept, vector, work
            )
            before = fall
            size, fall = cholesky.correct(self.kept, self.padded_inverse, facts, vector, work)
            # The sum of squares falls steadily. The steps' lengths, if ill conditioned, do not.
            remaining = reach * math.sqrt(fall * min(fall / before, 1) if before else 0)
            if remaining <= 1e-24 * size or fall > before / 4:
                break
        residual, explained, penalty = sums
        if not penalty:
            residual, explained = residual - fall, max(explained + fall, 0.0)
        residual = max(residual, 0.0)
        error, size, residual_error = cholesky.assess(
            self.kept,
            self._covariance,
            facts,
            moments.noise,
            target,
            vector,
            residual,
        )
        error = (error + remaining) / size if size else 0.0
        if error > 1e-8 and moments.is_exact:  # the factor behind the estimate is itself coarse
            error *= 20
        spread = facts.item(SPREAD, target)
        cancels = size > 1000 * spread
        is_close = (size + spread) ** 2 >= 1e7 * residual
        return Regression(
            vector, residual, explained, penalty, error, residual_error, cancels, is_close
        )


@dataclass(slots=True)
class Regression:
    """A solution in the summary's frame."""

    coefficients: np.ndarray  # pairs for every column: -1 for the target, 0 for those not kept
    residual: float  # sum of squares
    explained: float
    penalty: float
    error: float  # of the slopes, relative, as `Fit.digits` reports it
    residual_error: float
    cancels: bool  # whether its terms are far larger than their sum
    is_close: bool  # and than the residuals
    is_refined: bool = False  # on the rows, so that it is more precise than the summary


def factorise(
    moments: Moments,
    intercept: bool,
    columns: np.ndarray | None = None,
    penalties: np.ndarray | None = None,
) -> Factor:
    """Factorise on `columns`, by default the intercept's and all the predictors, in order.

    Without an intercept, the summary must be about zero.
    """
    if columns is None:
        columns = np.arange(0 if intercept else 1, 1 + moments.predictors)
    facts = _facts(moments, intercept, penalties)
    if is_wide(len(columns), moments.nobs) and (
        factor := _by_lapack(moments, intercept, facts, columns, False)
    ):
        return factor
    return _by_pairs(moments, intercept, facts, columns)


def factorise_roughly(
    moments: Moments, intercept: bool, last: int, penalties: np.ndarray | None = None
) -> Factor | None:
    """The same up to column `last`, but no more precisely than a fast summary deserves.

    It takes a column to be aliased if the summary cannot tell, so the caller must check.
    """
    columns = np.arange(0 if intercept else 1, last + 1)
    return _by_lapack(moments, intercept, _facts(moments, intercept, penalties), columns, True)


def is_wide(columns: int, nobs: int) -> bool:
    """Whether double-double costs enough to try float64 first."""
    # After a long pass a few more milliseconds do not show, and LAPACK's threads would spin on.
    return columns > _LAPACK_COLUMNS * (2 if nobs > 200 * columns else 1)


def _facts(moments: Moments, intercept: bool, penalties: np.ndarray | None) -> np.ndarray:
    facts = np.zeros((3, moments.width))
    cholesky.describe(moments.gram, moments.shifts, moments.roundings, intercept, facts)
    if penalties is not None:
        facts[PENALTY] = penalties
    return facts


def _by_pairs(moments: Moments, intercept: bool, facts: np.ndarray, columns: np.ndarray) -> Factor:
    count = len(columns)
    lower, inverse = np.zeros((2, count + 2, count + SLACK)), np.zeros((2, count, count + SLACK))
    kept, relations, rank = np.empty(count, np.int64), np.zeros((count, count)), 0
    for first in range(0, count, _COLUMNS_AT_ONCE):
        last = min(first + _COLUMNS_AT_ONCE, count)
        rank = cholesky.factorise(
            moments.gram, facts, columns, first, last, rank, kept, lower, inverse, relations
        )
    covariance = np.zeros((rank, rank + SLACK))
    cholesky.normalise(rank, lower, inverse, covariance)
    if rank == count:
        return Factor(
            moments,
            intercept,
            facts,
            kept,
            inverse,
            covariance,
            _NO_COLUMNS,
            relations[:0],
            _NO_COLUMNS,
        )
    leftovers = relations[: count - rank, -1].copy()
    kept, relations = kept[:rank], relations[: count - rank, :rank].copy()
    aliased = columns[~np.isin(columns, kept)]
    inverse = inverse[:, :rank, :rank].copy()
    return Factor(
        moments, intercept, facts, kept, inverse, covariance, aliased, relations, leftovers
    )


def _by_lapack(
    moments: Moments, intercept: bool, facts: np.ndarray, columns: np.ndarray, roughly: bool
) -> Factor | None:
    """The factor in float64, or None where that is too coarse to be sure of."""
    from scipy.linalg import lapack

    diagonal, is_penalised = moments.squares + facts[PENALTY], facts[PENALTY].any()
    is_kept = diagonal[columns] > 0
    most_suspects = 0 if is_penalised else 2 + len(columns) // 10  # each takes a solve
    if not 0 < is_kept.sum() <= (len(columns) if is_penalised else moments.nobs + most_suspects):
        return None
    inverse, shares = _lower_factor(moments, columns[is_kept], diagonal)
    if most_suspects and not shares.min() > _SUSPECT:
        # A slightly heavier diagonal carries the factorisation past every aliased column.
        is_kept[is_kept] = (
            _lower_factor(moments, columns[is_kept], diagonal * (1 + 1e-12))[1] > _SUSPECT
        )
        if not 0 < is_kept.sum() >= np.count_nonzero(diagonal[columns]) - most_suspects:
            return None
        inverse, shares = _lower_factor(moments, columns[is_kept], diagonal)
    if not shares.min() > 0:
        return None
    kept, aliased = columns[is_kept], columns[~is_kept]
    upper, _ = lapack.dtrtri(inverse[0].T, overwrite_c=True)
    covariance = lapack.dlauum(upper)[0].T
    error = 2.0**-52 * (covariance.diagonal() @ diagonal[kept])
    if not error <= (_ROUGH_ERROR if roughly else _LAPACK_ERROR):
        return None
    if cholesky.mirror_and_reach(covariance, inverse, facts, kept) >= 1:
        return None
    relations, leftovers = np.zeros((len(aliased), len(kept))), np.zeros(len(aliased))
    factor = Factor(
        moments,
        intercept,
        facts,
        kept,
        inverse,
        covariance,
        aliased,
        relations,
        leftovers,
        2.0**-52,
    )
    for row, earlier in enumerate(np.cumsum(is_kept)[~is_kept]):
        if diagonal[aliased[row]] > 0:
            regression = replace(factor, kept=kept[:earlier]).solve(int(aliased[row]))
            relations[row] = regression.coefficients[0, kept]
            leftovers[row] = math.sqrt(regression.residual)
    allowed = factor.slack**2 + 30 * factor.doubts * roughly
    return factor if (leftovers**2 <= allowed).all() else None


def _lower_factor(
    moments: Moments, columns: np.ndarray, diagonal: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """With room for low parts; and each squared pivot over its diagonal, or 0 past a failure."""
    from scipy.linalg import lapack

    lower = np.zeros((2, len(columns), len(columns)))
    unpack(moments.gram, columns, True, lower[0])
    np.fill_diagonal(lower[0], diagonal[columns])
    # LAPACK sees the transpose, so its upper triangle is our lower one, and it works in place.
    _, failed = lapack.dpotrf(lower[0].T, overwrite_a=True, clean=False)
    shares = lower[0].diagonal() ** 2 / diagonal[columns]
    if failed:
        shares[failed - 1 :] = 0.0
    return lower, shares


def is_accurate_in_every_direction(moments: Moments, whole: Sequence[int] = ()) -> bool:
    """Whether a block's roundings are negligible beside its own variation in every combination
    of its columns. If so they stay negligible, whatever it is merged with.

    The `whole` columns have exact products among themselves, so they alone may be collinear.
    """
    order = np.arange(moments.width)
    if len(whole):
        order = np.concatenate([[0], whole, np.setdiff1d(order[1:], whole)])
    factor = factorise(moments, True, order)
    if len(factor.aliased) and moments.squares[np.setdiff1d(factor.aliased, whole)].any():
        return False
    noise = np.sqrt(moments.noise[factor.kept])
    predictors = np.count_nonzero(factor.kept <= moments.predictors)
    responses = factor.inverse[0, predictors:] * noise
    every = factor.covariance * noise * noise[:, None]
    # The slopes' error is relative to slopes that may be a thousandth of the response's spread.
    alone = every - responses.T @ responses
    return bool(np.linalg.norm(alone) <= 1e-13 and np.linalg.norm(every) <= 5e-12)
