"""Fast least squares with ten correct digits and no tuning."""

from truefit.errors import (
    CollinearityWarning,
    ConvergenceWarning,
    DataError,
    DivergenceError,
    Error,
    FormulaError,
)

__all__ = [
    "CollinearityWarning",
    "ConvergenceWarning",
    "DataError",
    "DivergenceError",
    "Error",
    "FormulaError",
]
