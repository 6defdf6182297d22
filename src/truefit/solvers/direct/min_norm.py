"""Of the many solutions that aliased columns allow, the one with the shortest slopes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy  # its submodules load when first used, which a plain fit never does

from truefit.moments.factor import Factor, Regression
from truefit.moments.factorising import factorise
from truefit.solvers.direct.aliased import CleanRelations, clean_relations, column_coordinates

_MODEST = 4  # a multiple in a relation, past which other columns are better kept
_FITTED_CHANGE = 1e-6  # of the response's spread: the most that sharing may add to its roundings
_SLIGHT_ERROR = 1e-13  # not worth a closer look


def shorten(
    factor: Factor, targets: Sequence[int], regressions: list[Regression]
) -> list[Regression]:
    """Move each solution along the aliased directions. Constant columns keep a slope of zero, and
    so do those whose share would change the fitted values."""
    if not factor.is_varying(factor.aliased).any():
        return regressions
    given = best = _Sharing(factor)
    aliased = given.relations.aliased
    # A relation uses only earlier columns. If the kept ones span every row, later ones complete it.
    is_partial = len(factor.kept) >= factor.moments.nobs and aliased[0] < factor.kept[-1]
    if is_partial or np.abs(given.multiples).max(initial=0) > _MODEST:
        pivoted = factorise(
            factor.moments, factor.intercept, _largest_first(factor), factor.penalties
        )
        if len(pivoted.kept) == len(factor.kept):
            best = _Sharing(pivoted)
    if best.rounding > 1:  # the rank is borderline and the units wild
        sizes = np.abs(given.multiples).max(axis=1)
        return _shorten_without(factor, aliased, sizes, targets, regressions)
    shortened = []
    for target, basic in zip(targets, regressions, strict=True):
        start = basic
        if best is not given:
            # Where relations hold only to rounding, other kept columns give a slightly other fit.
            # That is worth it only to be rid of large slopes that cancel.
            again = best.factor.solve(target)
            lengths = [_length(factor, each.coefficients[0]) for each in (again, basic)]
            if is_partial or 4 * lengths[0] < lengths[1]:
                start = again
        shortest = best.shortest(start, target)
        if _changes_fit(factor, target, basic, shortest.coefficients):
            sizes = np.abs(shortest.coefficients[0, aliased]) * factor.spreads[aliased]
            shortened += _shorten_without(factor, aliased, sizes, [target], [basic])
            continue
        if best is not given and not is_partial:
            shortest.error += given.imbalance(target, shortest.coefficients[0])
        shortened.append(shortest)
    return shortened


def _shorten_without(
    factor: Factor,
    aliased: np.ndarray,
    sizes: np.ndarray,
    targets: Sequence[int],
    regressions: list[Regression],
) -> list[Regression]:
    """Try again, leaving at zero the aliased columns whose sizes are near the largest."""
    stays = ~np.isin(factor.aliased, aliased[~(sizes < sizes.max() / 100)])
    fewer = replace(
        factor,
        aliased=factor.aliased[stays],
        relations=factor.relations[stays],
        relation_residuals=factor.relation_residuals[stays],
    )
    return [replace(each, is_shortest=False) for each in shorten(fewer, targets, regressions)]


def _changes_fit(factor: Factor, target: int, basic: Regression, shortest: np.ndarray) -> bool:
    """Whether sharing takes such large terms, which cancel, that their roundings show."""
    sizes, terms = np.abs(basic.coefficients[0]), np.abs(shortest[0]) @ factor.spreads
    if terms <= 10 * sizes @ factor.spreads:
        return False
    allowed = _FITTED_CHANGE * factor.spreads[target] + 10 * sizes @ factor.tolerances
    change = math.sqrt(abs(factor.measure(target, shortest - basic.coefficients)[1]))
    return not change + 2.0**-53 * terms <= allowed


class _Sharing:
    """If aliased columns are X·Bᵀ, then slopes s on X and t on them fit alike whenever s + Bᵀ·t is
    the same, and the shortest such pair has t = B·s."""

    def __init__(self, factor: Factor) -> None:
        self.factor, self.exponents = factor, factor.moments.scaling.exponents
        self.relations: CleanRelations = clean_relations(factor)
        self.is_slope = factor.kept > 0
        self.slopes = factor.kept[self.is_slope]
        self.multiples = self._in_user_units(self.relations.multiples)  # B
        squares = np.square(self.multiples.clip(-1e9, 1e9))
        self.rounding = 2.0**-52 * (squares.sum() + 4 * (1 + squares.max(initial=0)))

    def shortest(self, start: Regression, target: int) -> Regression:
        """The solution with the shortest slopes that fits as this one does."""
        (aliased, multiples, _), kept = self.relations, self.factor.kept
        coefficients = start.coefficients.copy()
        found, before = coefficients[0], start.coefficients[0]
        found[kept] += found[aliased] @ multiples
        cancelling = _length(self.factor, before) + _length(self.factor, found)
        slopes = np.ldexp(found[self.slopes], -self.exponents[self.slopes])
        slopes = scipy.linalg.cho_solve((self._upper, False), slopes)
        found[aliased] = np.ldexp(self.multiples @ slopes, self.exponents[aliased])
        found[kept] -= found[aliased] @ multiples
        terms = np.ldexp(np.abs(self.multiples) @ np.abs(slopes), self.exponents[aliased])
        size = _size(self.factor, target, found)
        error = start.error + self.rounding * (1 + cancelling / size)
        error += 2.0**-51 * math.hypot(*terms * self.factor.spreads[aliased]) / size
        moved = np.abs(found[aliased]) + np.abs(before[aliased])
        error += self._error_from_relations(target, found, moved)
        return replace(start, coefficients=coefficients, error=error)

    def imbalance(self, target: int, shortest: np.ndarray) -> float:
        """How far slopes are from t = B·s. Relations that were found from other kept columns may
        have lost a tiny term in larger roundings."""
        (aliased, multiples, _), kept = self.relations, self.factor.kept
        multiples = np.column_stack([multiples * self.is_slope, -np.ones(len(aliased))])
        columns = np.column_stack([np.broadcast_to(kept, (len(aliased), len(kept))), aliased])
        terms, powers = np.frexp(multiples * shortest[columns])
        powers = np.where(terms, powers - 2 * self.exponents[columns], -10_000)
        terms = np.ldexp(terms, powers - powers.max(axis=1, keepdims=True))
        shares = np.abs(terms.sum(axis=1)) / np.maximum(np.abs(terms).sum(axis=1), 0.5)
        sizes = (np.abs(shortest * self.factor.spreads)[columns] * (multiples != 0)).max(axis=1)
        return 4 * float(shares @ sizes) / _size(self.factor, target, shortest)

    def _error_from_relations(self, target: int, shortest: np.ndarray, moved: np.ndarray) -> float:
        """Roundings fix a relation's multiples only so far, and the slopes with them. That shows
        where one term is tiny beside the others."""
        factor, (aliased, multiples, sensitivities) = self.factor, self.relations
        own, shared = self._responses
        with np.errstate(over="ignore", invalid="ignore"):
            gaps = 2 * (self.exponents[aliased, None] - self.exponents[self.slopes])
            moves = np.ldexp(np.outer(shared, np.abs(shortest[self.slopes])), gaps)
            moves += np.outer(moved, own)
            moves /= _size(self.factor, target, shortest)
            # An infinite move times a multiple of zero is none.
            rounding = 2.0**-51 * np.nansum(moves * np.abs(multiples[:, self.is_slope]))
            gains = np.nansum(moves * sensitivities[:, self.is_slope], axis=1)
        if factor.df_resid < 1:
            return float(rounding)
        # Past the precision of the factor, only a closer look tells roundings from none.
        unseen = 2.0**-52 * np.abs(multiples) @ factor.spreads[factor.kept]
        errors = gains * np.maximum(
            factor.relation_residuals[factor.is_varying(factor.aliased)], unseen
        )
        for row in np.flatnonzero(errors > _SLIGHT_ERROR):
            relation = factor.solve(column := int(aliased[row])).coefficients
            if abs(factor.measure(column, relation)[1]) <= (1e-5 * unseen[row]) ** 2:
                errors[row] = 0.0
        # What the kept columns took up of the roundings may exceed the little that is left.
        return float(rounding + math.hypot(*errors) * (1 + 30 / factor.df_resid))

    @cached_property
    def _upper(self) -> np.ndarray:
        """R with RᵀR = I + BᵀB, by QR, since that product would square whatever size B has."""
        stacked = np.vstack([np.eye(len(self.slopes)), self.multiples])
        return scipy.linalg.qr(stacked, mode="r")[0][: len(self.slopes)]

    @cached_property
    def _responses(self) -> tuple[np.ndarray, np.ndarray]:
        """A change of d in B[i, k] moves the scaled slopes by no more than d·t[i] times entry k of
        the first of these, plus d·s[k] times entry i of the second."""
        aliased, multiples = self.relations.aliased, self.multiples
        inverse = scipy.linalg.cho_solve((self._upper, False), np.eye(len(self.slopes)))
        mixed = multiples @ inverse
        own = np.vstack([inverse, mixed])
        shared = np.vstack([mixed.T, np.eye(len(aliased)) - mixed @ multiples.T])
        columns = np.concatenate([self.slopes, aliased])
        exponents, spreads = self.exponents[columns, None], self.factor.spreads[columns, None]
        with np.errstate(over="ignore"):
            own = np.ldexp(own, exponents - self.exponents[self.slopes])
            shared = np.ldexp(shared, exponents - self.exponents[aliased])
            return np.linalg.norm(own * spreads, axis=0), np.linalg.norm(shared * spreads, axis=0)

    def _in_user_units(self, multiples: np.ndarray) -> np.ndarray:
        gaps = self.exponents[self.relations.aliased, None] - self.exponents[self.slopes]
        with np.errstate(over="ignore"):
            return np.ldexp(multiples[:, self.is_slope], gaps)


def _length(factor: Factor, coefficients: np.ndarray) -> float:
    """Of the slopes, each times its column's spread."""
    return math.hypot(*(coefficients * factor.spreads)[1 : 1 + factor.moments.predictors])


def _size(factor: Factor, target: int, coefficients: np.ndarray) -> float:
    """What the slopes' error is relative to."""
    return max(_length(factor, coefficients), factor.spreads[target] / 1000) or 1.0


def _largest_first(factor: Factor) -> np.ndarray:
    """An order of the columns in which aliased ones are modest multiples of those kept."""
    moments, first = factor.moments, int(factor.intercept)
    columns, coordinates = column_coordinates(factor)
    # Close the wide gaps between units, which keeps their order and stays within float64.
    levels, level_of = np.unique(moments.scaling.exponents[columns], return_inverse=True)
    steps = np.minimum(np.diff(levels, prepend=levels[0]), 60)
    exponents = (np.cumsum(steps) * min(1, 900 / max(steps.sum(), 1)))[level_of]
    _, order = scipy.linalg.qr(
        (coordinates * np.exp2(exponents - 450)[:, None]).T, mode="r", pivoting=True
    )
    rank = coordinates.shape[1]
    rest = order[rank:]
    order[rank:] = rest[np.argsort(-exponents[rest], kind="stable")]
    return np.concatenate([factor.kept[:first], columns[order]])
