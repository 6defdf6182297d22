"""Aliasing the columns of the terms that give way to others, wherever they stand."""

from typing import NamedTuple


class Term(NamedTuple):
    """One of a model's terms, in a list where each gives way to those before it."""

    positions: range  # among the predictors
    # It gives way only if no more than so many of its columns would remain. Categories that are
    # merely confounded in part stay in the model's order.
    most_left: int
