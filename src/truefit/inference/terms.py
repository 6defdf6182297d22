"""Figures for whole terms, which may span several columns: variance inflation and ANOVA."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from truefit.errors import Error
from truefit.inference.aliasing import involvement
from truefit.moments.factorising import factorise, factorise_roughly

if TYPE_CHECKING:
    import polars as pl

    from truefit.result import Fit


def variance_inflation(fit: "Fit") -> dict[str, float]:
    """Fox and Monette's GVIF, always about the means: infinite for a term that is part of an
    exact relation, and NaN for a constant one."""
    factor = fit.solution.factor
    if factor is None:
        raise Error(
            f"vif needs the direct solver's factorisation, and this fit is by {fit.solver}."
        )
    if not factor.intercept or fit.ridge:
        # The fit checked no such factor, so what its sums cannot tell from aliased must count so.
        moments = factor.moments.centred()
        rough = moments.is_coarse and factorise_roughly(moments, True, moments.predictors)
        factor = rough or factorise(moments, True)
    related = {*factor.aliased[factor.is_varying(factor.aliased)]} if len(factor.aliased) else set()
    if related:
        related.update(factor.kept[involvement(factor).any(axis=0)])
    place_of = {column: place for place, column in enumerate(factor.kept.tolist())}
    singly = (factor.covariance.diagonal() * factor.spreads[factor.kept] ** 2).tolist()
    inflation = {}
    for term, positions in fit.design.terms.items():
        columns = [position + 1 for position in positions if position + 1 in place_of]
        places = [place_of[column] for column in columns]
        if related and related.intersection(position + 1 for position in positions):
            inflation[term] = math.inf
        elif len(columns) < 2:
            inflation[term] = singly[places[0]] if places else math.nan
        else:
            # The volume of the term's joint confidence region, over what it would be alone.
            alone = (
                factorise(factor.moments, True, np.array([0, *columns])).inverse[0].diagonal()[1:]
            )
            among = np.diagonal(np.linalg.qr(factor.inverse[0][:, places], mode="r"))
            with np.errstate(over="ignore"):
                inflation[term] = float(np.exp(2 * np.log(np.abs(among / alone)).sum()))
    return inflation


def sequential_anova(fit: "Fit") -> "pl.DataFrame":
    """Each term's fall in the sum of squares, after those before it. An aliased term has no row."""
    import polars as pl
    from scipy import special

    from truefit.inference.covariance import ratio

    covariance, sums = fit.covariance, fit.solution.sums
    place_of = {column - 1: place for place, column in enumerate(covariance.factor.kept.tolist())}
    places = {
        term: own
        for term, positions in fit.design.terms.items()
        if (own := [place_of[position] for position in positions if position in place_of])
    }
    effects = (covariance.effects**2).tolist()
    squares = [sum(effects[place] for place in own) for own in places.values()]
    counts = np.array([len(own) for own in places.values()], int)
    if covariance.meat:
        values = [covariance.test_effects(own).value for own in places.values()]
    else:
        values = ratio(np.divide(squares, counts), covariance.variance)
    tails = special.fdtrc(counts, covariance.df or math.nan, values)
    totals = np.array([sums.in_user_units(each) for each in [*squares, sums.residual]])
    columns: dict[str, Any] = {
        "term": [*places, "Residuals"],
        "df": [*counts.tolist(), covariance.df_resid],
        "sum_sq": totals,
        "mean_sq": np.append(totals[:-1] / counts, sums.in_user_units(covariance.variance)),
        "f": np.append(values, math.nan),
        "p": np.append(tails, math.nan),
    }
    return pl.DataFrame([pl.Series(*each) for each in columns.items()])
