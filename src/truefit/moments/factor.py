"""The Cholesky factor of a summary, which also decides which columns are aliased."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from truefit.kernels import cholesky
from truefit.kernels.cholesky import PENALTY, SPREAD, TOLERANCE
from truefit.kernels.triangle import SLACK, unpack
from truefit.moments.state import Moments

_LAPACK_COLUMNS = 128  # past this, double-double costs enough to try float64 first
_LAPACK_ERROR = 1e-10  # the most that float64 may cost the covariance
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
    _inverse: np.ndarray  # T as pairs, with spare rows and columns
    _covariance: np.ndarray  # likewise
    aliased: np.ndarray
    relations: np.ndarray  # row i: the multiples of the kept columns that make up aliased[i]
    leftovers: np.ndarray  # the norm of what each relation misses
    epsilon: float = 2.0**-104  # of the arithmetic that made it

    @property
    def inverse(self) -> np.ndarray:
        """T, with its high and low parts on the first axis."""
        return self._inverse[:, : len(self.kept), : len(self.kept)]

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

    def gradient(self, target: int, coefficients: np.ndarray) -> np.ndarray:
        """Half the gradient of the penalised sum of squares, for every column."""
        work = np.empty((3, self.moments.width))
        cholesky.measure(self.moments.gram, self.facts, target, self.intercept, coefficients, work)
        return work[0]

    @property
    def slack(self) -> np.ndarray:
        """For each aliased column, the norm within which its relation holds."""
        return self.tolerances[self.aliased] + np.abs(self.relations) @ self.tolerances[self.kept]

    @property
    def is_sure_of_aliasing(self) -> bool:
        """Whether the summary's own errors are too small to have made any relation seem to hold."""
        noise = self.moments.noise
        doubt = noise[self.aliased] + self.relations**2 @ (noise[self.kept] * (self.kept > 0))
        return bool((doubt <= 1e-4 * self.slack**2).all())

    def is_varying(self, columns: np.ndarray) -> np.ndarray:
        """False for a constant column beside an intercept, and for a column of zeros."""
        return self.spreads[columns] > 2 * self.tolerances[columns]

    def effects(self, target: int) -> np.ndarray:
        """A column's orthonormal coordinates. Their squares are its sequential sums of squares."""
        out = np.empty(len(self.kept))
        cholesky.whiten_column(self.moments.gram, self.kept, self._inverse, target, out)
        return out

    def solve(self, target: int) -> "Regression":
        """Regress a column on the kept ones, refining until the summary has no more to give."""
        moments, facts = self.moments, self.facts
        vector, work = np.zeros((2, moments.width)), np.empty((3, moments.width))
        reach = cholesky.start(
            moments.gram, self.kept, self._covariance, facts, target, vector, work
        )
        fall = cholesky.correct(self.kept, self._inverse, facts, vector, work)[1]
        for _ in range(_MOST_REFINEMENTS):
            sums = cholesky.measure(moments.gram, facts, target, self.intercept, vector, work)
            before = fall
            size, fall = cholesky.correct(self.kept, self._inverse, facts, vector, work)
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
    facts = np.zeros((3, moments.width))
    cholesky.describe(moments.gram, moments.shifts, moments.roundings, intercept, facts)
    if penalties is not None:
        facts[PENALTY] = penalties
    # After a long pass a few more milliseconds do not show, and LAPACK's threads would spin on.
    most = _LAPACK_COLUMNS * (2 if moments.nobs > 200 * len(columns) else 1)
    if len(columns) > most and (factor := _by_lapack(moments, intercept, facts, columns)):
        return factor
    return _by_pairs(moments, intercept, facts, columns)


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
    moments: Moments, intercept: bool, facts: np.ndarray, columns: np.ndarray
) -> Factor | None:
    """The factor in float64, or None where that is too coarse to be sure of."""
    from scipy.linalg import lapack

    diagonal = (moments.squares + facts[PENALTY])[columns]
    kept, aliased, diagonal = columns[diagonal > 0], columns[diagonal <= 0], diagonal[diagonal > 0]
    rank = len(kept)
    if not rank:
        return None
    inverse = np.zeros((2, rank, rank))
    unpack(moments.gram, kept, True, inverse[0])
    np.fill_diagonal(inverse[0], diagonal)
    # LAPACK sees the transpose, so its upper triangle is our lower one, and it works in place.
    upper, failed = lapack.dpotrf(inverse[0].T, overwrite_a=True, clean=False)
    if failed:
        return None
    upper, _ = lapack.dtrtri(upper, overwrite_c=True)
    covariance = lapack.dlauum(upper)[0].T
    if not 2.0**-52 * (covariance.diagonal() @ diagonal) <= _LAPACK_ERROR:
        return None
    if cholesky.mirror_and_reach(covariance, inverse, facts, kept) >= 1:
        return None
    relations = np.zeros((len(aliased), rank))
    return Factor(
        moments,
        intercept,
        facts,
        kept,
        inverse,
        covariance,
        aliased,
        relations,
        np.zeros(len(aliased)),
        2.0**-52,
    )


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
