"""Each row's diagnostics, from its leverage and its residual."""

import math

import numpy as np

from truefit.kernels.compiled import kernel

FITTED, RESIDUAL, LEVERAGE, COOKS, RSTANDARD, RSTUDENT = range(6)


@kernel
def standardise(
    complements: np.ndarray,
    residuals: np.ndarray,
    weights: np.ndarray,
    least_complement: float,
    variance: float,
    rank: int,
    df: float,
    out: np.ndarray,
    first: int,
) -> None:
    """Fill the last three rows of out[:, first:]. `complements` holds 1 - leverage, which up to
    `least_complement` counts as 0. `weights` has one entry if all are alike."""
    spare, is_weighted = df - 1 if df > 1 else math.nan, len(weights) > 1
    cooks, standard, student = out[COOKS, first:], out[RSTANDARD, first:], out[RSTUDENT, first:]
    leverages = out[LEVERAGE, first:]
    for k in range(len(complements)):
        weight, is_interpolated = (
            weights[k] if is_weighted else weights[0],
            complements[k] <= least_complement,
        )
        leverages[k] = 1.0 if is_interpolated else leverages[k]
        inverse = math.nan if is_interpolated or not weight else 1.0 / complements[k]
        standard[k] = value = residuals[k] * math.sqrt(weight * inverse * (1.0 / variance))
        cooks[k] = value * value * leverages[k] * inverse * (1.0 / rank)
        student[k] = value * math.sqrt(spare / max(df - value * value, 0.0))
