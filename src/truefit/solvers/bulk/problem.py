"""What very many fits have in common, and arrays for their estimates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from truefit.base.errors import DataError
from truefit.base.rows import Rows
from truefit.kernels.bulk.fast_solve import ALIASED, RUN, Estimates, Problem
from truefit.kernels.cholesky import column_tolerance
from truefit.kernels.columns import Columns
from truefit.model.design import Design
from truefit.moments.measuring import column_roundings
from truefit.moments.precedence import Term
from truefit.moments.precision import limits_in_bulk
from truefit.moments.state import FAST_EPSILON

MOST_PREDICTORS = 256
MOST_BYTES = 4e9  # of a result, or of the groups' sums


class Model(NamedTuple):
    intercept: bool
    predictors: int
    ridge: float
    precedence: Sequence[Term]

    @classmethod
    def of(cls, design: Design, ridge: float) -> "Model":
        count = len(design.predictors)
        if not design.intercept and not count:
            raise DataError("The model has neither predictors nor an intercept.")
        if count > MOST_PREDICTORS:
            raise DataError(
                f"There are {count:,} predictors, and by_group and rolling take at most "
                f"{MOST_PREDICTORS}."
            )
        return cls(design.intercept, count, ridge, design.precedence())

    @property
    def width(self) -> int:
        """Of the moments."""
        return self.predictors + 2

    @property
    def columns(self) -> np.ndarray:
        """Those of the moments that have parameters."""
        return np.arange(0 if self.intercept else 1, 1 + self.predictors)

    def fast_problem(self, roundings: np.ndarray) -> Problem:
        tolerances = column_tolerance(roundings, 1.0, 0.0)
        return Problem(self.intercept, self.ridge, tolerances, FAST_EPSILON, *limits_in_bulk())

    def check_result(self, count: int, noun: str) -> None:
        check_size(count, 2 * self.width + 2, noun)


def check_size(count: int, numbers_each: int, noun: str) -> None:
    if (size := 8 * count * numbers_each) > MOST_BYTES:
        raise DataError(
            f"The fits of {count:,} {noun} would take {size / 1e9:,.1f} GB, and the limit is "
            f"{MOST_BYTES / 1e9:g} GB. Fit fewer {noun} in one call, or fewer predictors."
        )


def new_estimates(count: int, model: Model) -> Estimates:
    """Unset, and padded for the fast tier."""
    size, rows = -(-count // RUN) * RUN, 1 + model.predictors
    # NumPy asks for huge pages only from 4 MB, and small ones would take longer than the fits.
    if 8 * size < 2**22:
        params, se, sigma, r2 = np.split(
            unset((2 * rows + 2) * size), np.cumsum([rows, rows, 1]) * size
        )
    else:
        params, se, sigma, r2 = (unset(each * size) for each in (rows, rows, 1, 1))
    shape, status = (rows, size), np.empty(size, np.uint8)
    return Estimates(params.reshape(shape), se.reshape(shape), sigma, r2, unset(size), status)


def unset(size: int) -> np.ndarray:
    """Floats that start on a cache line."""
    buffer = np.empty(size + 8)
    return buffer[-buffer.ctypes.data % 64 // 8 :][:size]


def blank(estimates: Estimates, fits: np.ndarray | slice) -> None:
    for values in estimates[:-1]:
        values[..., fits] = np.nan
    estimates.status[fits] = ALIASED


def assign(estimates: Estimates, fits: np.ndarray, others: Estimates) -> None:
    """Give some fits the first of the others' values."""
    for values, theirs in zip(estimates, others, strict=True):
        values[..., fits] = theirs[..., : len(fits)]


def columns_of(rows: Rows) -> Columns:
    return Columns([rows.weights, rows.frequencies, *rows.dense, *rows.responses], 0, rows.count)


def roundings_of(rows: Rows) -> np.ndarray:
    return column_roundings([*rows.dense, *rows.responses])
