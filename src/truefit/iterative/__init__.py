"""Least squares with no summary, in memory proportional to the non-zeros, rows and columns."""

from truefit.iterative.settings import Iterative

__all__ = ["Iterative"]
