"""The small, mergeable cross-products of rows that every route to a fit produces."""

from truefit.moments.batches import batch_moments
from truefit.moments.state import MAX_COLUMNS, Moments

__all__ = ["MAX_COLUMNS", "Moments", "batch_moments"]
