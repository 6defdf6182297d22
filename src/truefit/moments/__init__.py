"""The small, mergeable summary of rows that every route to a fit produces."""

from truefit.moments.state import MAX_COLUMNS, Moments
from truefit.moments.summing import summarise

__all__ = ["MAX_COLUMNS", "Moments", "summarise"]
