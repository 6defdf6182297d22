"""What the layers share about a model with instruments."""

from typing import Literal, NamedTuple

CRAGG_DONALD = "Cragg-Donald"


class InstrumentedColumn(NamedTuple):
    """The response of a first stage."""

    name: str
    # For each variable of its term: a level of a category, or which of a number's columns.
    picks: tuple[tuple[int, str | int], ...]


# The equation is the second stage on rows that need no instruments, such as those that are scored.
Stage = Literal["both", "second", "equation"] | InstrumentedColumn


class StageColumns(NamedTuple):
    """Positions among the predictors of the design that holds both stages, in this order."""

    exogenous: range
    instrumented: range
    instruments: range  # those that the second stage excludes

    @property
    def first(self) -> list[int]:
        """The predictors of every first stage."""
        return [*self.exogenous, *self.instruments]

    @property
    def second(self) -> list[int]:
        return [*self.exogenous, *self.instrumented]


class InstrumentTest(NamedTuple):
    """A row of `Fit.iv_tests`."""

    test: str
    value: float
    df1: int
    df2: int | None  # None for a chi-squared statistic
    p: float


def first_stage_test(column: str) -> str:
    return f"first-stage F ({column})"
