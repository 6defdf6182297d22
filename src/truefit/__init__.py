"""Fast least squares with ten correct digits and no tuning."""

import importlib
from typing import TYPE_CHECKING, Any

from truefit.errors import (
    CollinearityWarning,
    ConvergenceWarning,
    DataError,
    DivergenceError,
    Error,
    FormulaError,
)

if TYPE_CHECKING:
    from truefit import schedules
    from truefit.accumulator import Accumulator
    from truefit.api import fit, fit_many, lm
    from truefit.comparison import Comparison, compare
    from truefit.descent import GradientDescent, loss_and_gradient
    from truefit.iterative import Iterative
    from truefit.model_file import load
    from truefit.result import Fit

# Each is imported when first used, so that the command can start without NumPy and Numba.
_HOMES = {
    "Accumulator": "accumulator",
    "Comparison": "comparison",
    "Fit": "result",
    "GradientDescent": "descent",
    "Iterative": "iterative",
    "compare": "comparison",
    "fit": "api",
    "fit_many": "api",
    "lm": "api",
    "load": "model_file",
    "loss_and_gradient": "descent",
}

__all__ = [
    "Accumulator",
    "CollinearityWarning",
    "Comparison",
    "ConvergenceWarning",
    "DataError",
    "DivergenceError",
    "Error",
    "Fit",
    "FormulaError",
    "GradientDescent",
    "Iterative",
    "compare",
    "fit",
    "fit_many",
    "lm",
    "load",
    "loss_and_gradient",
    "schedules",
]


def __getattr__(name: str) -> Any:
    if name in ("schedules", "sklearn"):
        return importlib.import_module(f"truefit.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'truefit' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"truefit.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
