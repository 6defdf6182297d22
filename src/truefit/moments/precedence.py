"""Aliasing the columns of the terms that give way to others, wherever they stand."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from truefit.moments.factor import Factor
from truefit.moments.factorising import factorise
from truefit.moments.pivoting import loses_signal

_NEGLIGIBLE = 1e-9  # of an aliased column's spread, for a term of its relation


class Term(NamedTuple):
    """One of a model's terms, in a list where each gives way to those before it."""

    positions: range  # among the predictors
    # It gives way only if no more than so many of its columns would remain. Categories that are
    # merely confounded in part stay in the model's order.
    most_left: int


def by_precedence(factor: Factor, terms: Sequence[Term]) -> Factor:
    """The factor of the same span without the terms that give way, and otherwise in order."""
    if not terms:
        return factor
    moments, intercept, penalties = factor.moments, factor.intercept, factor.penalties
    order = order_of_claims(terms, intercept)
    if not _relies_on_later_columns(factor, order):
        return factor
    is_aliased = np.zeros(moments.width, bool)
    is_aliased[factorise(moments, intercept, order, penalties).aliased] = True
    spare_confounded(is_aliased, terms)
    if np.isin(np.flatnonzero(is_aliased), factor.aliased).all():
        return factor
    order.sort()
    order = order[np.argsort(is_aliased[order], kind="stable")]
    chosen = factorise(moments, intercept, order, penalties)
    is_same_span = len(chosen.kept) == len(factor.kept) and not loses_signal(chosen)
    if not is_same_span or is_aliased[chosen.kept].any():
        return factor
    ascending = np.argsort(chosen.aliased)
    chosen.aliased, chosen.relations, chosen.relation_residuals = (
        each[ascending] for each in (chosen.aliased, chosen.relations, chosen.relation_residuals)
    )
    return chosen


def order_of_claims(terms: Sequence[Term], intercept: bool) -> np.ndarray:
    """The columns of the moments, in the order of the terms."""
    owned = [np.add(term.positions, 1, dtype=np.int64) for term in terms if term.positions]
    return np.concatenate([np.arange(int(intercept)), *owned])


def spare_confounded(is_aliased: np.ndarray, terms: Sequence[Term]) -> None:
    """Unmark the terms that would not give way. The moments' columns are on the last axis."""
    for term in terms:
        own = is_aliased[..., term.positions.start + 1 : term.positions.stop + 1]
        own &= np.count_nonzero(~own, axis=-1, keepdims=True) <= term.most_left


def in_model_order(factor: Factor) -> Factor:
    """The factor of the same span in which no term gives way, for sequential sums of squares."""
    if not factor.is_varying(factor.aliased).any():
        return factor
    ordered = factorise(factor.moments, factor.intercept, None, factor.penalties)
    return ordered if len(ordered.kept) == len(factor.kept) else factor


def _relies_on_later_columns(factor: Factor, order: np.ndarray) -> bool:
    position = np.zeros(factor.moments.width, np.int64)
    position[order] = np.arange(len(order))
    sizes = np.abs(factor.relations) * factor.spreads[factor.kept]
    is_used = sizes > _NEGLIGIBLE * factor.spreads[factor.aliased, None]
    return bool((is_used & (position[factor.kept] > position[factor.aliased, None])).any())
