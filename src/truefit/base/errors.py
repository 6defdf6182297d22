"""The errors and warnings that truefit raises."""

import os
import sys
import warnings
from collections.abc import Sequence


class Error(ValueError):
    """Base of every error that a caller's input can cause."""


class DataError(Error):
    """The data cannot be used as given."""


class FormulaError(Error):
    """The formula cannot be read, or does not suit the data."""


class DivergenceError(Error):
    """Gradient descent is moving away from the solution."""


class CollinearityWarning(UserWarning):
    """Some columns are reproduced by others."""


class ConvergenceWarning(UserWarning):
    """An iterative fit stopped short of its tolerance."""


def require_observations(nobs: int) -> None:
    if not nobs:
        raise DataError("There are no observations: every row has a weight or frequency of zero.")


def warn(warning: Warning) -> None:
    """Warn at the caller's own line, however deep in truefit the cause was found."""
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


def listed(names: Sequence[str], most: int = 8) -> str:
    """Names for a message: quoted, with control characters escaped, and never a long list."""
    shown = ", ".join(map(repr, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
