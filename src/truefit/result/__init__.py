"""`Fit`, in a file for each group of its methods."""

from truefit.result.fit import Fit

__all__ = ["Fit"]
