"""Which parameters the data leave undetermined, and how to say so."""

import numpy as np

from truefit.inference.coordinates import departures, parameter_coordinates
from truefit.model.collinearity import describe_relations, name_columns
from truefit.model.design import Design
from truefit.model.solution import Solution
from truefit.moments.factor import Factor


def involvement(factor: Factor) -> np.ndarray:
    """Whether each kept parameter (columns) takes part in each aliased column's relation (rows).

    It does if leaving it out would break the relation by more than the roundings allow. Where the
    kept columns can nearly stand in for each other, none would, so a large term counts too.
    """
    terms = departures(factor).unshifted().matrix[0][:, factor.kept]
    freedom = np.linalg.norm(parameter_coordinates(factor), axis=0)
    involved = np.abs(terms) > freedom * factor.relation_tolerances[:, None]
    sizes, is_slope = np.abs(terms) * factor.spreads[factor.kept], factor.kept > 0
    largest = sizes[:, is_slope].max(axis=1, initial=0)
    is_large = sizes >= np.minimum(factor.spreads[factor.aliased] / 100, largest)[:, None]
    is_unsettled = (is_large & ~involved)[:, is_slope].any(axis=1)
    involved |= is_large & is_unsettled[:, None]
    return involved & factor.is_varying(factor.aliased)[:, None]


def aliasing_cause(design: Design, solution: Solution) -> str:
    factor, nobs = solution.factor, solution.sums.nobs
    assert factor is not None
    if len(factor.kept) >= nobs:
        return (
            f"{nobs:,} observations cannot determine {len(factor.kept) + len(factor.aliased):,} "
            f"parameters: the other columns reproduce {name_columns(design, solution.aliased)}."
        )
    return describe_relations(design, _relations(factor))


def _relations(factor: Factor) -> dict[int, list[int]]:
    """For each aliased predictor's position, the positions of those that reproduce it."""
    return {
        column - 1: (factor.kept[others] - 1).tolist()
        for column, others in zip(factor.aliased.tolist(), involvement(factor), strict=True)
    }


def aliasing_outcome(solution: Solution) -> str:
    factor = solution.factor
    assert factor is not None
    if solution.if_aliased == "drop":
        return "An aliased column is left out, with NaN as its estimate."
    if not factor.is_varying(factor.aliased).any():
        return "Such an aliased column is set aside, with a slope of 0 and no standard error."
    if solution.if_aliased == "any" and solution.without_inference is None:
        return (
            "The shortest slopes would be so large that their roundings change the fitted values, "
            "so aliased columns that cause this have a slope of 0. Slopes that the data do not "
            "determine have no standard error."
        )
    if solution.if_aliased == "any":
        return "With aliased columns, other slopes may fit equally well."
    return (
        "With aliased columns many slopes fit equally well. These are the shortest, "
        "and those that the data do not determine have no standard error."
    )
