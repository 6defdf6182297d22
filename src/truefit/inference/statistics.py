"""Figures for the whole model, by R's conventions."""

import math

import numpy as np

from truefit.model.solution import Solution, Sums, times_power_of_two
from truefit.moments.factor import Factor

_FEW_COLUMNS = 400  # past this, Lanczos steps find one eigenvalue far sooner than LAPACK finds all


def residual_variance(sums: Sums, df_resid: float | None) -> float:
    """σ², on the scale of the sums."""
    return sums.residual / df_resid if df_resid else math.nan


def residual_noise(solution: Solution) -> float:
    """A bound on what the moments' roundings do to a direct fit's residual sum of squares."""
    assert solution.factor
    noise, squares = solution.factor.moments.noise, solution.line.coefficients[0, :-1] ** 2
    uniform = noise[0] / solution.sums.weight * solution.sums.residual
    return float(noise[: len(squares)] @ squares + noise[solution.target] + uniform)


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


def condition(factor: Factor) -> float:
    """Of the kept columns, centred and scaled, and with any ridge as further rows."""
    first = int(factor.intercept)
    columns = factor.kept[first:]
    if len(columns) < 2:
        return 1.0
    products = factor.moments.matrix(factor.kept)
    products[np.diag_indices(len(products))] += factor.penalties[factor.kept]
    if first:
        products = products[1:, 1:] - np.outer(products[0, 1:], products[0, 1:] / products[0, 0])
    scales = np.sqrt(products.diagonal())
    # The smallest eigenvalue is lost in float64, so it comes from the precise inverse's largest.
    inverse = factor.covariance[first:, first:]
    return math.sqrt(_top_eigenvalue(products, 1 / scales) * _top_eigenvalue(inverse, scales))


def _top_eigenvalue(matrix: np.ndarray, scales: np.ndarray) -> float:
    """Of a symmetric matrix with its rows and columns scaled."""
    if (size := len(scales)) <= _FEW_COLUMNS:
        return float(np.linalg.eigvalsh(matrix * np.outer(scales, scales))[-1])
    from scipy.sparse.linalg import LinearOperator, eigsh

    scaled = LinearOperator((size, size), lambda v: matrix @ (v * scales) * scales, dtype=float)
    start = np.random.default_rng(0).normal(size=size)
    return float(eigsh(scaled, 1, which="LA", v0=start, tol=1e-4, return_eigenvectors=False)[0])
