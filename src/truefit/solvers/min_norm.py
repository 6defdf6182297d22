"""Of the many solutions that aliased columns allow, the one with the shortest slopes."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.linalg

from truefit.moments.factor import Factor, Regression
from truefit.moments.factorising import factorise
from truefit.solvers.aliased import clean_relations, column_coordinates


def shorten(
    factor: Factor, targets: Sequence[int], regressions: list[Regression]
) -> list[Regression]:
    """Move each solution along the aliased directions. Constant columns keep a slope of zero.

    If aliased columns are X·B, then slopes s on X and t on them fit alike whenever s + B·t is the
    same, and the shortest such pair has t = Bᵀs.
    """
    if not factor.is_varying(factor.aliased).any():
        return regressions
    exponents = factor.moments.exponents
    aliased, relations, scaled = _relations(factor, exponents)
    given, given_relations = factor, (aliased, relations)
    basics = [replace(each, error=1.0) for each in regressions]  # a last resort, with no digits
    # A relation uses only earlier columns. If the kept ones span every row, later ones complete it.
    is_partial = len(factor.kept) >= factor.moments.nobs and aliased[0] < factor.kept[-1]
    if is_partial or np.abs(scaled).max(initial=0) > 4:
        pivoted = factorise(
            factor.moments, factor.intercept, _largest_first(factor), factor.penalties
        )
        if len(pivoted.kept) == len(factor.kept):
            factor, regressions = pivoted, [pivoted.solve(target) for target in targets]
            aliased, relations, scaled = _relations(factor, exponents)
    error = 2.0**-52 * (1 + np.square(scaled.clip(-1e9, 1e9)).sum())
    if error > 1:  # the rank is borderline and the units wild
        return basics
    slopes = factor.kept[factor.kept > 0]
    # QR, because the normal equations of [I Bᵀ] would square whatever size B has.
    upper = scipy.linalg.qr(np.vstack([np.eye(len(slopes)), scaled]), mode="r")[0][: len(slopes)]
    shortened = []
    for target, regression, first in zip(targets, regressions, basics, strict=True):
        coefficients = regression.coefficients.copy()
        basic = np.ldexp(coefficients[0, slopes], -exponents[slopes])
        shared = scaled @ scipy.linalg.cho_solve((upper, False), basic)
        coefficients[0, aliased] = np.ldexp(shared, exponents[aliased])
        coefficients[0, factor.kept] -= coefficients[0, aliased] @ relations
        if _spoils_fit(given, target, first, coefficients):
            shortened.append(first)
            continue
        total = regression.error + error
        if factor is not given and not is_partial:
            total += _drift(given, *given_relations, target, first.coefficients[0], coefficients[0])
        shortened.append(replace(regression, coefficients=coefficients, error=total))
    return shortened


def _spoils_fit(factor: Factor, target: int, basic: Regression, shortest: np.ndarray) -> bool:
    """Whether sharing takes such large terms, which cancel, that their roundings show."""
    if np.abs(shortest[0]) @ factor.spreads <= 10 * np.abs(basic.coefficients[0]) @ factor.spreads:
        return False
    change = factor.measure(target, shortest - basic.coefficients)[1]  # of the fitted values
    return not change <= 1e-4 * basic.residual + 1e-12 * basic.explained


def _drift(
    factor: Factor,
    aliased: np.ndarray,
    relations: np.ndarray,
    target: int,
    basic: np.ndarray,
    shortest: np.ndarray,
) -> float:
    """How far shortest slopes are from amounting to the basic ones. Where relations hold only to
    rounding, those that were found from other kept columns drift a little."""
    kept, spreads = factor.kept, factor.spreads[factor.kept]
    gaps = np.abs(shortest[kept] + shortest[aliased] @ relations - basic[kept])
    gaps -= 2.0**-51 * np.abs(shortest[aliased]) @ np.abs(relations)
    size = max(math.hypot(*basic[kept] * spreads), factor.spreads[target] / 1000)
    return 4 * math.hypot(*(gaps.clip(0) * spreads)[kept > 0]) / (size or 1)


def _relations(factor: Factor, exponents: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The aliased columns that vary, how the kept ones make them up, and that in user units."""
    (aliased, relations), is_slope = clean_relations(factor), factor.kept > 0
    gaps = exponents[aliased, None] - exponents[factor.kept[is_slope]]
    with np.errstate(over="ignore"):
        return aliased, relations, np.ldexp(relations[:, is_slope], gaps)


def _largest_first(factor: Factor) -> np.ndarray:
    """An order of the columns in which aliased ones are modest multiples of those kept."""
    moments, first = factor.moments, int(factor.intercept)
    columns, coordinates = column_coordinates(factor)
    # Close the wide gaps between units, which keeps their order and stays within float64.
    levels, level_of = np.unique(moments.exponents[columns], return_inverse=True)
    steps = np.minimum(np.diff(levels, prepend=levels[0]), 60)
    exponents = (np.cumsum(steps) * min(1, 900 / max(steps.sum(), 1)))[level_of]
    _, order = scipy.linalg.qr(
        (coordinates * np.exp2(exponents - 450)[:, None]).T, mode="r", pivoting=True
    )
    rank = coordinates.shape[1]
    rest = order[rank:]
    order[rank:] = rest[np.argsort(-exponents[rest], kind="stable")]
    return np.concatenate([factor.kept[:first], columns[order]])
