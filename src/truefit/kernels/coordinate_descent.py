"""The lasso's coordinate descent, on compressed columns that are centred only implicitly."""

import numpy as np

from truefit.kernels.compiled import kernel
from truefit.kernels.lasso_steps import soft_threshold


@kernel
def descend(
    starts: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    shares: np.ndarray,
    squares: np.ndarray,
    ridges: np.ndarray,
    thresholds: np.ndarray,
    positive: bool,
    columns: np.ndarray,
    sweeps: int,
    slopes: np.ndarray,
    residuals: np.ndarray,
) -> None:
    """Sweep over some columns. `shares` are their products with the intercept's unit column, and
    `squares` their sums of squares without that. The residuals must start centred."""
    drift = 0.0  # the residuals' product with the intercept's column
    for _ in range(sweeps):
        for j in columns:
            begin, end = np.uint64(starts[j]), np.uint64(starts[j + 1])
            pull = squares[j] * slopes[j] - shares[j] * drift
            for at in range(begin, end):
                pull += values[at] * residuals[np.uint32(rows[at])]
            slope = soft_threshold(pull, thresholds[j], positive) / (squares[j] + ridges[j])
            change = slope - slopes[j]
            if change != 0.0:
                slopes[j], drift = slope, drift - change * shares[j]
                for at in range(begin, end):
                    residuals[np.uint32(rows[at])] -= change * values[at]
