"""The errors and warnings that truefit raises."""

import os
import sys
import warnings
from collections.abc import Sequence


class Error(ValueError):
    """Base of every error that a caller's input can cause. Its message names the cause."""


class DataError(Error):
    """The data cannot be used as given. The message names the column and the row or line."""


class FormulaError(Error):
    """The formula cannot be read, or does not suit the data."""


class DivergenceError(Error):
    """Gradient descent is moving away from the solution.

    Attributes:
        stable_rate: The largest learning rate at which batch descent is stable on this data.
        history: The loss after each epoch so far, while it was finite.
        path: The parameters so far, if `keep_path` was set, and otherwise None.
    """


class KeywordError(Error, TypeError):
    """A call was given a keyword that it does not take."""


class CollinearityWarning(UserWarning):
    """Some columns are reproduced by others, so the data do not determine all that was asked."""


class ConvergenceWarning(UserWarning):
    """An iterative fit stopped short of its tolerance, and its `converged` is False."""


class ExtrapolationWarning(UserWarning):
    """Some rows lie beyond the boundary knots of `bs`, whose end pieces are continued there."""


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
