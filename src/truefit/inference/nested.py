"""The F test between two fits on the same rows, one with some of the other's columns."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from truefit.errors import Error, listed
from truefit.inference.covariance import FTest, f_test, ratio
from truefit.inference.restrictions import test_restrictions
from truefit.moments.factor import Factor

if TYPE_CHECKING:
    from truefit.result import Fit


def compare_nested(larger: "Fit", smaller: Any) -> FTest:
    if type(smaller) is not type(larger):
        raise Error(f"f_test takes the smaller Fit, not a {type(smaller).__name__}.")
    covariance, theirs = larger.covariance, smaller.covariance
    _check_comparable(larger, smaller)
    count = theirs.df_resid - covariance.df_resid
    if count <= 0:
        raise Error("Call f_test on the fit with more parameters, and give it the one with fewer.")
    inputs = [getattr(fit.design, "variables", None) for fit in (larger, smaller)]
    if (
        inputs[0]
        and inputs[1]
        and (outside := [name for name in inputs[1] if name not in inputs[0]])
    ):
        raise Error(f"The fits are not nested: only the smaller uses {listed(outside)}.")
    big, small = larger.solution.sums, smaller.solution.sums
    scale = 2.0 ** (
        2 * (small.exponent - big.exponent) + small.weight_exponent - big.weight_exponent
    )
    gain = small.residual * scale - big.residual
    if gain < -1e-7 * big.residual - 1e-28 * big.explained:
        raise Error("The fits are not nested: the one with fewer parameters fits better.")
    if not covariance.meat:
        return f_test(ratio(max(gain, 0) / count, covariance.variance), count, covariance.df)
    mine, shared = _signatures(covariance.factor, larger), _signatures(theirs.factor, smaller)
    is_shared = [np.isclose(shared, each, rtol=0, atol=1e-9).all(axis=1).any() for each in mine]
    if all(getattr(fit.design, "is_named", True) for fit in (larger, smaller)):
        names, theirs_named = ["Intercept", *larger.design.predictors], set(smaller.names)
        is_shared = [
            found and names[column] in theirs_named
            for found, column in zip(is_shared, covariance.factor.kept, strict=True)
        ]
    extra = covariance.factor.kept[np.logical_not(is_shared)]
    if len(extra) != count:
        raise Error(
            "With robust errors, the smaller fit's columns must be among the larger's. "
            "State the restriction with test() instead."
        )
    return test_restrictions(covariance, np.eye(1 + len(larger.slopes))[extra], np.zeros(count))


def _check_comparable(larger: "Fit", smaller: "Fit") -> None:
    if larger.nobs != smaller.nobs:
        raise Error(
            f"The fits must use the same rows, but they have {larger.nobs:,} and {smaller.nobs:,}. "
            "Drop rows with missing values before fitting both."
        )
    logs = (fit.solution.sums.log_weights for fit in (larger, smaller))
    if not math.isclose(*logs, rel_tol=1e-9, abs_tol=1e-9 * larger.nobs):
        raise Error("The fits must have the same weights.")
    if any("offset(" in (fit.formula or "") for fit in (larger, smaller)):
        is_same = larger.design.response == smaller.design.response
    else:
        sizes = (
            _log_norms(fit.covariance.factor, [fit.solution.target])[0] for fit in (larger, smaller)
        )
        spreads = (_log_spread(fit) for fit in (larger, smaller))
        is_same = math.isclose(*sizes, abs_tol=1e-9) and math.isclose(*spreads, abs_tol=1e-9)
    if not is_same:
        raise Error("The fits must have the same response, on the same rows.")


def _log_spread(fit: "Fit") -> float:
    moments, target = fit.covariance.factor.moments.centred(), fit.solution.target
    squares = max(moments.squares[target] - moments.sums[target] ** 2 / moments.gram[0, 0], 1e-300)
    return math.log2(squares) + 2 * int(moments.exponents[target]) + moments.weight_exponent


def _log_norms(factor: Factor, columns: Any) -> np.ndarray:
    """Of columns about zero, in the user's units."""
    moments = factor.moments.about(np.zeros(factor.moments.width))
    with np.errstate(divide="ignore"):
        return (
            np.log2(moments.squares[columns]) / 2
            + moments.exponents[columns]
            + moments.weight_exponent / 2
        )


def _signatures(factor: Factor, fit: "Fit") -> np.ndarray:
    """Figures that tell the kept columns apart, whatever they are named in either fit."""
    moments, target = factor.moments.centred(), fit.solution.target
    products, spreads = moments.matrix()[target, factor.kept], np.sqrt(moments.squares)
    correlations = products / np.maximum(spreads[factor.kept] * spreads[target], 1e-300)
    return np.column_stack([_log_norms(factor, factor.kept), correlations * (factor.kept > 0)])
