"""The analysis of variance: a sum of squares and an F test for each term."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy import special

from truefit.inference.covariance import Covariance, ratio
from truefit.inference.fitted import FittedModel
from truefit.inference.restrictions import zero_parameters
from truefit.model.design import Design
from truefit.moments.precedence import in_model_order

Places = dict[str, list[int]]  # each term's, among the kept columns


def analysis_of_variance(model: FittedModel) -> pl.DataFrame:
    """Type I under classical errors, and type II under others. An aliased term has no row.

    A sequential test is of a slope in a smaller model, whose residuals hold all the later terms.
    The full model's scores say nothing of how that slope varies, so robust tests cannot be so.
    """
    covariance, sums = model.covariance, model.solution.sums
    factor = covariance.factor if covariance.meat else in_model_order(covariance.factor)
    place_of = {column - 1: place for place, column in enumerate(factor.kept.tolist())}
    places = {
        term: own
        for term, positions in model.design.terms.items()
        if (own := [place_of[position] for position in positions if position in place_of])
    }
    counts = np.array([len(own) for own in places.values()], int)
    if covariance.meat:
        squares, totals = np.reshape(list(_type_two(covariance, model.design, places)), (-1, 2)).T
    else:
        effects = (factor.effects(model.solution.target) ** 2).tolist()
        squares = np.array([sum(effects[place] for place in own) for own in places.values()])
        totals = ratio(squares, covariance.variance)
    values = totals / counts
    sum_sq = np.array([sums.in_user_units(each) for each in [*squares, sums.residual]])
    columns: dict[str, Any] = {
        "term": [*places, "Residuals"],
        "df": [*counts.tolist(), covariance.df_resid],
        "sum_sq": sum_sq,
        "mean_sq": np.append(sum_sq[:-1] / counts, sums.in_user_units(covariance.variance)),
        "f": np.append(values, math.nan),
        "p": np.append(special.fdtrc(counts, covariance.df or math.nan, values), math.nan),
    }
    if covariance.meat:
        columns["test"] = [f"type II Wald, {model.cov}"] * len(places) + [""]
    return pl.DataFrame([pl.Series(*each) for each in columns.items()])


def _type_two(covariance: Covariance, design: Design, places: Places) -> Iterator[list[float]]:
    """Each term's sum of squares and Wald statistic, after all terms but those that contain it.

    As in car's `Anova`, the statistic is what the term adds to that of the containing terms.
    """
    for term, own in places.items():
        above = [place for other in design.containing(term) for place in places.get(other, ())]
        found = zero_parameters(covariance, np.array(above + own))
        if found is None:
            yield [math.nan, math.nan]
            continue
        total = covariance.wald(*found).value * len(found.gaps)
        if above:
            total -= covariance.wald(*found.first(len(above))).value * len(above)
        yield [np.sum(found.gaps[len(above) :] ** 2), np.maximum(total, 0)]
