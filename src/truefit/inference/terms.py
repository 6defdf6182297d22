"""Figures for whole terms, which may span several columns: variance inflation and ANOVA."""

import math
from typing import TYPE_CHECKING

import numpy as np

from truefit.errors import Error
from truefit.inference.aliasing import involvement
from truefit.moments.factor import factorise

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
        factor = factorise(factor.moments.centred(), True)
    related = {*factor.aliased[factor.is_varying(factor.aliased)]}
    if related:
        related.update(factor.kept[involvement(factor).any(axis=0)])
    place_of = {column: place for place, column in enumerate(factor.kept)}
    inflation = {}
    for term, positions in fit.design.terms.items():
        columns = [position + 1 for position in positions if position + 1 in place_of]
        places = [place_of[column] for column in columns]
        if related.intersection(np.add(positions, 1)):
            inflation[term] = math.inf
        elif not columns:
            inflation[term] = math.nan
        elif len(columns) == 1:
            inflation[term] = float(
                factor.covariance[places[0], places[0]] * factor.spreads[columns[0]] ** 2
            )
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

    covariance, sums = fit.covariance, fit.solution.sums
    factor = covariance.factor
    effects, basis = factor.effects(fit.solution.target), np.eye(len(factor.kept))
    rows = []
    for term, positions in fit.design.terms.items():
        if (own := np.isin(factor.kept, np.add(positions, 1))).any():
            test, squares = (
                covariance.wald(basis[:, own], effects[own]),
                sums.in_user_units(effects[own] @ effects[own]),
            )
            rows.append((term, test.df1, squares, squares / test.df1, test.value, test.p))
    squares, variance = sums.in_user_units(sums.residual), sums.in_user_units(covariance.variance)
    rows.append(("Residuals", covariance.df_resid, squares, variance, math.nan, math.nan))
    return pl.DataFrame(rows, ["term", "df", "sum_sq", "mean_sq", "f", "p"], orient="row")
