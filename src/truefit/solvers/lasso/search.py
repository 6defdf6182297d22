"""The active-set search on a set of moments, in one precision."""

import numpy as np

from truefit.kernels import active_set, centring, lasso_steps
from truefit.kernels.lasso_steps import ACTIVE, CORRELATIONS, SLOPES
from truefit.kernels.updated_cholesky import DIAGONAL, RECIPROCALS, allocate
from truefit.moments import Moments
from truefit.moments.factorising import column_norms
from truefit.moments.float_factor import Cholesky
from truefit.solvers.lasso.problem import Form, Penalties, Segment

_EPSILONS = {1: 2.0**-51, 2: 2.0**-103}  # of the arithmetic, by the parts in a number
_SWEEPS = 30  # of coordinate descent before a search, at most
_FEW_COLUMNS = 48  # which are as quick to factorise one at a time
_CLEARLY_INDEPENDENT = 1e-4  # the share of a column's squares that the earlier ones leave
_WORK_AT_ONCE = 3e8  # multiply-adds, between which Ctrl-C is answered
_HUGE = 1e300


class Search:
    """It keeps the latest slopes, so each call of `follow` starts from the last one's end."""

    def __init__(self, moments: Moments, form: Form, most_l2: float, *, in_pairs: bool) -> None:
        parts, width, slopes = 1 + in_pairs, moments.width, slice(1, -1)
        is_varying = column_norms(moments, True).is_varying
        can_enter = is_varying if form.intercept else moments.about_zero().squares > 0
        if not form.standardize:
            moments = moments.about(moments.scaling.for_ridge(most_l2, 0, slopes))
        weight, factors = moments.gram.item(0), allocate(parts, 1, width)
        if form.standardize:
            centring.weighted_deviations(moments.gram, width, factors)
            factors[:, 0, :width] *= is_varying
        else:
            exponents = np.minimum(-moments.scaling.exponents, 960)
            factors[:, 0, :width] = np.ldexp(moments.gram[:parts, :1], exponents)
        self.moments = moments = moments if form.intercept else moments.about_zero()
        self.norms = norms = column_norms(moments, form.intercept)
        can_enter[0], can_enter[-1] = False, True
        self.factors = factors[0, 0, :width] * can_enter
        self.factors[-1] = 0.0
        self._ridge_roots = self.factors / np.sqrt(weight)
        gram = allocate(parts, width, width)
        centring.centre(moments.gram, width, form.intercept, gram)
        self._problem = lasso_steps.Quadratic(
            gram,
            factors,
            norms.spreads * can_enter,
            moments.noise + _EPSILONS[parts] * moments.squares,
            norms.tolerances,
            moments.relative_error,
            form.positive,
        )
        self._state = lasso_steps.State(
            upper=allocate(parts, width, width),
            vectors=allocate(parts, lasso_steps.VECTORS, width),
            active=np.zeros(width, np.int64),
            signs=np.zeros(width),
            ridges=np.zeros(width),
            sizes=np.zeros(width),
            violations=np.zeros(width),
            counts=np.zeros(lasso_steps.COUNTS, np.int64),
            inverse_norm=np.zeros(1),
        )
        self._state.vectors[0, SLOPES, width - 1] = -1.0

    @property
    def correlations(self) -> np.ndarray:
        """Of each column with the latest residuals."""
        return self._state.vectors[0, CORRELATIONS, : self.moments.width]

    def ridges(self, l2: float) -> np.ndarray:
        """What a penalty adds to each column's sum of squares."""
        return l2 * self._ridge_roots * self._ridge_roots

    def levels(self, l1: np.ndarray) -> np.ndarray:
        """Penalties on the response's scale, where they multiply `factors`."""
        with np.errstate(over="ignore"):
            return np.minimum(np.ldexp(l1, -self.moments.scaling.exponents[-1]), _HUGE)

    def follow(self, penalties: Penalties, slopes: np.ndarray) -> Segment:
        """From some slopes in the user's units."""
        count, width, state = len(penalties), self.moments.width, self._state
        exponents, levels = self.moments.scaling.exponents, self.levels(penalties.l1)
        with np.errstate(over="ignore"):
            scaled = np.ldexp(slopes, exponents[1:-1] - exponents[-1])
        is_usable = (self._problem.spreads[1:-1] > 0) & (np.abs(scaled) < 1e100)
        state.vectors[:, SLOPES, 1 : width - 1] = 0.0
        state.vectors[0, SLOPES, 1 : width - 1] = np.where(is_usable, scaled, 0.0)
        found = np.zeros((2, count, width)), np.zeros(count), np.zeros((count, width), bool)
        at_once = max(int(_WORK_AT_ONCE / (10 * len(state.upper) ** 3 * width**2)), 1)
        first = 0
        while first < count:
            l2 = penalties.l2[first]
            if not first or l2 != penalties.l2[first - 1]:
                self._restart(levels[first], l2)
            last = first + int(np.cumprod(penalties.l2[first : first + at_once] == l2).sum())
            active_set.follow(self._problem, state, levels, *found, first, last)
            first = last
        return Segment(np.arange(width - 2), self.moments.scaling, *found)

    def _restart(self, level: float, l2: float) -> None:
        """Forget the factor, which belongs to another ridge, and make one for the likely columns.
        If that fails, the search takes them in one at a time."""
        problem, state, width = self._problem, self._state, self.moments.width
        count = state.counts[ACTIVE]
        state.upper[:, :count, :count] = state.signs[:] = state.counts[ACTIVE] = 0
        state.ridges[:], state.inverse_norm[0] = self.ridges(l2), np.inf
        state.sizes[:] = np.sqrt(problem.spreads**2 + state.ridges)
        if len(state.upper) > 1:
            return
        lasso_steps.sweep(problem, state, level, _SWEEPS)
        slopes = state.vectors[0, SLOPES, : width - 1]
        count = len(active := np.flatnonzero(slopes))
        if count <= _FEW_COLUMNS or (count >= self.moments.nobs and not l2):
            return

        def fill(lower: np.ndarray) -> None:
            centring.gather_upper(problem.gram[0], active, state.ridges, lower.T)

        factor = Cholesky(count, fill)
        if factor.shares.min() > _CLEARLY_INDEPENDENT:
            diagonal = factor.lower.diagonal()
            centring.copy_above_diagonal(factor.lower.T, state.upper[0])
            state.vectors[0, DIAGONAL, :count] = diagonal
            state.vectors[0, RECIPROCALS, :count] = 1 / diagonal
            state.active[:count], state.counts[ACTIVE] = active, count
            state.signs[active] = np.sign(slopes[active])
