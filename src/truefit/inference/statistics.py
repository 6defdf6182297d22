"""Figures for the whole model, by R's conventions."""

import math

import numpy as np

from truefit.moments.factor import Factor
from truefit.solvers.solution import Sums, times_power_of_two


def residual_variance(sums: Sums, df_resid: float | None) -> float:
    """σ², in the frame of the sums."""
    return sums.residual / df_resid if df_resid else math.nan


def sigma(sums: Sums, df_resid: float | None) -> float:
    half, odd = divmod(sums.weight_exponent, 2)
    root = math.sqrt(residual_variance(sums, df_resid) * 2**odd)
    return times_power_of_two(root, sums.exponent + half)


def share_of_total(part: float, sums: Sums) -> float:
    total = sums.residual + sums.explained
    return part / total if total > 0 else math.nan


def log_likelihood(sums: Sums) -> float:
    if not sums.residual:
        return math.inf
    log_squares = math.log(sums.residual) + (2 * sums.exponent + sums.weight_exponent) * math.log(2)
    return (
        sums.log_weights - sums.nobs * (math.log(2 * math.pi / sums.nobs) + 1 + log_squares)
    ) / 2


def correlations(factor: Factor, columns: np.ndarray) -> np.ndarray:
    """Of varying columns, about their means if there is an intercept."""
    products = factor.moments.matrix(np.concatenate([[0], columns]))
    if factor.intercept:
        products -= np.outer(products[0], products[0] / products[0, 0])
    spreads = factor.spreads[columns]
    return products[1:, 1:] / spreads / spreads[:, None]


def condition(factor: Factor) -> float:
    """Of the kept columns, centred and scaled. The small end comes from the precise inverse."""
    first = int(factor.intercept)
    columns = factor.kept[first:]
    if len(columns) < 2:
        return 1.0
    spreads = factor.spreads[columns]
    inverse = factor.covariance[first:, first:] * spreads * spreads[:, None]
    return math.sqrt(
        np.linalg.eigvalsh(correlations(factor, columns))[-1] * np.linalg.eigvalsh(inverse)[-1]
    )
