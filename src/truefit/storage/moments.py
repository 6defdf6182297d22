"""The records of moments and of their Cholesky factor."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from truefit.kernels import triangle
from truefit.moments.factor import Factor
from truefit.moments.factorising import column_norms, factorise, factorise_without
from truefit.moments.scaling import Scaling
from truefit.moments.state import MAX_COLUMNS, Moments
from truefit.storage.fields import Fields


def scaling_record(scaling: Scaling) -> dict[str, Any]:
    return {"exponents": scaling.exponents, "shifts": scaling.shifts}


def read_scaling(fields: Fields, width: int) -> Scaling:
    return Scaling(fields.exponents("exponents", width), fields.floats("shifts", width))


def moments_record(moments: Moments) -> dict[str, Any]:
    return {
        "cross_products": moments.gram[:, : -triangle.SLACK],
        **scaling_record(moments.scaling),
        "weight_exponent": int(moments.weight_exponent),
        "nobs": int(moments.nobs),
        "log_weights": float(moments.log_weights),
        "error_bounds": moments.noise,
        "is_exact": bool(moments.is_exact),
        "epsilons": moments.roundings,
    }


def read_moments(fields: Fields, predictors: int, responses: int) -> Moments:
    width = 1 + predictors + responses
    fields.require("cross_products", predictors <= MAX_COLUMNS)
    products = fields.floats("cross_products", 3, width * (width + 1) // 2)
    gram = triangle.allocate(width)
    gram[:, : -triangle.SLACK] = products
    return Moments(
        predictors=predictors,
        gram=gram,
        scaling=read_scaling(fields, width),
        weight_exponent=fields.exponent("weight_exponent"),
        nobs=fields.count("nobs"),
        log_weights=fields.number("log_weights"),
        noise=fields.floats("error_bounds", width),
        is_exact=fields.flag("is_exact"),
        roundings=fields.floats("epsilons", width),
    )


def response_record(factor: Factor, target: int) -> dict[str, Any]:
    """What `refactorise` needs for one response, without any others that shared the moments."""
    predictors = factor.moments.predictors
    columns = np.r_[: 1 + predictors, target]
    own = factor.moments.rearranged(columns, predictors)
    return moments_record(own) | {"penalties": factor.penalties[columns]}


def refactorise(fields: Fields, predictors: int, intercept: bool, aliased: Sequence[int]) -> Factor:
    """The factor that leaves out the `aliased` predictors."""
    moments = read_moments(fields, predictors, 1)
    fields.require("cross_products", np.isfinite(moments.gram).all() and moments.gram[0, 0] > 0)
    penalties, columns = fields.floats("penalties", moments.width), np.array(aliased, np.int64) + 1
    factor = factorise(moments, intercept, None, penalties)
    if np.array_equal(factor.aliased, columns):
        return factor
    # Where several choices serve, the last bits decide, and those vary between machines.
    factor = factorise_without(moments, intercept, columns, penalties)
    holds = (factor.relation_residuals <= 100 * factor.relation_tolerances).all()
    fields.require("cross_products", holds and np.array_equal(factor.aliased, np.sort(columns)))
    return factor


def factor_record(factor: Factor) -> dict[str, Any]:
    """The whole factor, which is larger than its moments but need not be computed again."""
    inverse = factor.inverse
    return {
        "predictors": factor.moments.predictors,
        "responses": factor.moments.width - 1 - factor.moments.predictors,
        "moments": moments_record(factor.moments),
        "intercept": bool(factor.intercept),
        "penalties": factor.penalties,
        "kept": factor.kept,
        "inverse": inverse if inverse[1].any() else inverse[:1],
        "covariance": factor.covariance,
        "aliased": factor.aliased,
        "relations": factor.relations,
        "relation_residuals": factor.relation_residuals,
        "epsilon": factor.epsilon,
    }


def read_factor(fields: Fields) -> Factor:
    moments = read_moments(
        fields.part("moments"), fields.count("predictors"), fields.count("responses")
    )
    intercept, last = fields.flag("intercept"), moments.width - 1
    kept, aliased = fields.integers("kept", 0, last), fields.integers("aliased", 0, last)
    rank = len(kept)
    inverse, covariance = (
        np.zeros((2, rank, rank + triangle.SLACK)),
        np.zeros((rank, rank + triangle.SLACK)),
    )
    parts = fields.floats("inverse", -1, rank, rank)
    inverse[: len(parts), :, :rank] = parts
    covariance[:, :rank] = fields.floats("covariance", rank, rank)
    return Factor(
        moments,
        intercept,
        column_norms(moments, intercept, fields.floats("penalties", moments.width)),
        kept,
        (inverse, covariance),
        aliased,
        fields.floats("relations", len(aliased), rank),
        fields.floats("relation_residuals", len(aliased)),
        fields.number("epsilon"),
    )
