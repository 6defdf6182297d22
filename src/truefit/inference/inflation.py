"""Variance inflation for whole terms, which may span several columns."""

import math

import numpy as np

from truefit.base.errors import Error
from truefit.inference.aliasing import involvement
from truefit.inference.fitted import FittedModel
from truefit.moments.factor import Factor
from truefit.moments.factorising import factorise, factorise_roughly


def variance_inflation(model: FittedModel) -> dict[str, float]:
    """Fox and Monette's GVIF, always about the means: infinite for a term that is part of an
    exact relation, and NaN for a constant one."""
    factor = model.solution.factor
    if factor is None and model.solution.solver == "direct":
        raise Error("vif needs the fit's moments, which its estimator has not kept.")
    if factor is None:
        raise Error(f"vif needs the direct solver, but this fit is by {model.solution.solver!r}.")
    if not factor.intercept or model.solution.ridge:
        factor = about_the_means(factor)
    related = {*factor.aliased[factor.is_varying(factor.aliased)]} if len(factor.aliased) else set()
    if related:
        related.update(factor.kept[involvement(factor).any(axis=0)])
    place_of = {column: place for place, column in enumerate(factor.kept.tolist())}
    singly = (factor.covariance.diagonal() * factor.spreads[factor.kept] ** 2).tolist()
    inflation = {}
    for term, positions in model.design.terms.items():
        columns = [position + 1 for position in positions if position + 1 in place_of]
        places = [place_of[column] for column in columns]
        if related and related.intersection(position + 1 for position in positions):
            inflation[term] = math.inf
        elif len(columns) < 2:
            inflation[term] = singly[places[0]] if places else math.nan
        else:
            inflation[term] = _generalised_inflation(factor, np.array(places))
    return inflation


def about_the_means(factor: Factor) -> Factor:
    """The factor of the same columns with an intercept, and with no ridge."""
    # The fit checked no such factor, so what its sums cannot tell from aliased must count so.
    moments = factor.moments.centred()
    rough = moments.is_coarse and factorise_roughly(moments, True, moments.predictors)
    return rough or factorise(moments, True)


def _generalised_inflation(factor: Factor, places: np.ndarray) -> float:
    """The volume of some slopes' joint confidence region, over what it would be alone."""
    # It is the same for the other slopes, which beside a long category are far fewer.
    others = np.setdiff1d(np.arange(1, len(factor.kept)), places)
    if not len(places := min(places, others, key=len)):
        return 1.0
    own = factorise(factor.moments, True, factor.kept[np.r_[0, places]])
    alone = own.inverse[0].diagonal()[1:]
    among = np.diagonal(np.linalg.qr(factor.inverse[0][:, places], mode="r"))
    with np.errstate(over="ignore"):
        return float(np.exp(2 * np.log(np.abs(among / alone)).sum()))
