"""Which parameters the data leave undetermined, and how to say so."""

import numpy as np

from truefit.design import Design
from truefit.errors import listed
from truefit.inference.coordinates import departures, parameter_coordinates
from truefit.moments.factor import Factor
from truefit.solvers.solution import Solution

_RELATIONS_NAMED = 3


def involvement(factor: Factor) -> np.ndarray:
    """Whether each kept parameter (columns) takes part in each aliased column's relation (rows).

    It does if leaving it out would break the relation by more than the roundings allow.
    """
    terms = departures(factor).unshifted().matrix[0][:, factor.kept]
    freedom = np.linalg.norm(parameter_coordinates(factor), axis=0)
    involved = np.abs(terms) > freedom * factor.slack[:, None]
    return involved & factor.is_varying(factor.aliased)[:, None]


def aliasing_cause(design: Design, solution: Solution) -> str:
    factor, nobs = solution.factor, solution.sums.nobs
    assert factor is not None
    names = ["Intercept", *design.predictors]
    aliased = [names[column] for column in factor.aliased]
    if len(factor.kept) >= nobs:
        return (
            f"{nobs:,} observations cannot determine {len(factor.kept) + len(aliased):,} "
            f"parameters: the other columns reproduce {listed(aliased)}."
        )
    if len(aliased) > _RELATIONS_NAMED:
        return f"Other columns reproduce {listed(aliased)}."
    sentences = []
    for name, involved, varies in zip(
        aliased, involvement(factor), factor.is_varying(factor.aliased), strict=True
    ):
        others = [names[column] for column in factor.kept[involved]]
        if varies:
            sentences.append(
                f"{name!r} is a linear combination of {listed(others) or 'other columns'}."
            )
        else:
            sentences.append(f"{name!r} is {'constant' if design.intercept else 'all zeros'}.")
    return " ".join(sentences)


def aliasing_outcome(solution: Solution) -> str:
    factor = solution.factor
    assert factor is not None
    if solution.if_aliased == "drop":
        return "An aliased column is left out, with NaN as its estimate."
    if not factor.is_varying(factor.aliased).any():
        return "Such an aliased column is set aside, with a slope of 0 and no standard error."
    if solution.if_aliased == "any":
        return "With aliased columns, other slopes may fit equally well."
    return (
        "With aliased columns many slopes fit equally well. These are the shortest, "
        "and those that the data do not determine have no standard error."
    )
