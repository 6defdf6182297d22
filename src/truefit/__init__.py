"""Fast least squares with ten correct digits and no tuning."""

import importlib
from typing import TYPE_CHECKING, Any

from truefit.base.errors import (
    CollinearityWarning,
    ConvergenceWarning,
    DataError,
    DivergenceError,
    Error,
    ExtrapolationWarning,
    FormulaError,
)

if TYPE_CHECKING:
    from truefit import schedules
    from truefit.accumulator import Accumulator
    from truefit.api.calls import fit, fit_many, lm
    from truefit.api.comparison import Comparison, compare
    from truefit.api.cross_validation import cross_validate
    from truefit.api.fits import Fits, GroupFits, RollingFits
    from truefit.api.lasso_path import LassoPath, lasso_path
    from truefit.api.loading import load
    from truefit.api.loss import loss_and_gradient
    from truefit.api.many_fits import by_group, rolling
    from truefit.api.side_by_side import SideBySide, side_by_side
    from truefit.inference.held_out import Score
    from truefit.model.descent_settings import GradientDescent
    from truefit.model.iterative_settings import Iterative
    from truefit.model.serial_errors import DriscollKraay, NeweyWest
    from truefit.result import Fit

__version__ = "0.2.0"

# Each is imported when first used, so that the command can start without NumPy and Numba.
_HOMES = {
    "Accumulator": "accumulator",
    "Comparison": "api.comparison",
    "DriscollKraay": "model.serial_errors",
    "Fit": "result",
    "Fits": "api.fits",
    "GradientDescent": "model.descent_settings",
    "GroupFits": "api.fits",
    "Iterative": "model.iterative_settings",
    "LassoPath": "api.lasso_path",
    "NeweyWest": "model.serial_errors",
    "RollingFits": "api.fits",
    "Score": "inference.held_out",
    "SideBySide": "api.side_by_side",
    "by_group": "api.many_fits",
    "compare": "api.comparison",
    "cross_validate": "api.cross_validation",
    "fit": "api.calls",
    "fit_many": "api.calls",
    "lasso_path": "api.lasso_path",
    "lm": "api.calls",
    "load": "api.loading",
    "loss_and_gradient": "api.loss",
    "rolling": "api.many_fits",
    "side_by_side": "api.side_by_side",
}

__all__ = [
    "Accumulator",
    "CollinearityWarning",
    "Comparison",
    "ConvergenceWarning",
    "DataError",
    "DivergenceError",
    "DriscollKraay",
    "Error",
    "ExtrapolationWarning",
    "Fit",
    "Fits",
    "FormulaError",
    "GradientDescent",
    "GroupFits",
    "Iterative",
    "LassoPath",
    "NeweyWest",
    "RollingFits",
    "Score",
    "SideBySide",
    "by_group",
    "compare",
    "cross_validate",
    "fit",
    "fit_many",
    "lasso_path",
    "lm",
    "load",
    "loss_and_gradient",
    "rolling",
    "schedules",
    "side_by_side",
]


def __getattr__(name: str) -> Any:
    if name in ("schedules", "sklearn"):
        return importlib.import_module(f"truefit.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'truefit' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"truefit.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
