"""What every solver returns."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from truefit.model.combination import Combinations, Line
from truefit.model.descent_settings import SHORTHANDS
from truefit.model.effects import Absorbed
from truefit.moments import Moments
from truefit.moments.factor import Factor, residual_df
from truefit.moments.precision import Route


class Sums(NamedTuple):
    """Weighted sums of squares, of the scaled response and weights: see `in_user_units`."""

    residual: float
    explained: float
    penalty: float
    weight: float
    exponent: int  # the response's
    weight_exponent: int
    nobs: int
    log_weights: float

    @classmethod
    def of(
        cls, moments: Moments, target: int, residual: float, explained: float, penalty: float
    ) -> "Sums":
        return cls(
            residual,
            explained,
            penalty,
            moments.gram.item(0),
            moments.scaling.exponents.item(target),
            moments.weight_exponent,
            moments.nobs,
            moments.log_weights,
        )

    def in_user_units(self, squares: float) -> float:
        return times_power_of_two(squares, 2 * self.exponent + self.weight_exponent)

    @property
    def is_perfect(self) -> bool:
        """Whether the residuals are no more than the response's roundings."""
        return self.residual <= 1e-28 * self.explained

    @property
    def loss(self) -> float:
        return times_power_of_two(
            (self.residual + self.penalty) / (2 * self.weight), 2 * self.exponent
        )


class NullSpace(NamedTuple):
    """Combinations of [1, predictors] that are zero on the fit's rows, from a solver with no
    factor. A row on which one is not zero has no determined prediction."""

    combinations: Combinations
    tolerances: np.ndarray  # for each, the most that its value on one row may be and count as zero


_NO_HISTORY = np.zeros(0)


@dataclass(slots=True)
class Solution:
    solver: str
    line: Line
    sums: Sums
    ridge: float = 0.0
    lasso: float = 0.0
    standardize: bool = False  # whether the penalties saw each slope times its column's spread
    gap: float = math.nan  # a lasso's duality gap, which bounds how far its loss is from the least
    # From the direct solver only.
    factor: Factor | None = None
    target: int = -1  # the response's column in the factor's moments
    rank: int | None = None
    df_model: float | None = None  # parameters spent, the intercept included
    aliased: tuple[int, ...] = ()  # positions among the predictors
    if_aliased: Literal["drop", "min_norm", "any"] = "any"  # which of the many solutions this is
    error: float = math.nan  # of the slopes; see `Fit.digits`
    route: Route | None = None  # how the moments were made precise enough
    is_precise: bool = True  # False where the moments were too coarse for the promised digits
    # Why there are no standard errors or tests. There are none without a factor in any case.
    without_inference: str | None = None
    absorbed: Absorbed | None = None  # if its columns were demeaned
    # From iterative solvers only.
    converged: bool = True
    history: np.ndarray = field(default_factory=lambda: _NO_HISTORY)
    path: np.ndarray | None = None  # the parameters at the start and after each step or epoch
    step_losses: np.ndarray | None = None
    null_space: NullSpace | None = None
    notes: tuple[str, ...] = ()  # for the summary: what the data leave undetermined
    warnings: tuple[Warning, ...] = ()  # to give if this solution is the one returned

    @property
    def df_resid(self) -> Any:
        """An int; under ridge a float, from the effective parameters; None if they are unknown."""
        return None if self.df_model is None else residual_df(self.sums.nobs, self.df_model)

    @property
    def steps(self) -> Literal["epochs", "iterations"] | None:
        """What `history` counts, if the solver took any steps."""
        if self.solver in SHORTHANDS:
            return "epochs"
        return "iterations" if len(self.history) or not self.converged else None

    @property
    def why_no_inference(self) -> str | None:
        if self.factor or self.without_inference:
            return self.without_inference
        return f"The {self.solver} solver has no standard errors or tests."

    def absorb(self, absorbed: Absorbed | None, response: str) -> None:
        """Count any effects that were taken off its columns among its parameters."""
        if absorbed and self.df_model is not None:
            shares = {response: absorbed.within_shares[response]}
            self.absorbed = absorbed._replace(within_shares=shares)
            self.df_model += absorbed.rank
            self.rank = None if self.rank is None else self.rank + absorbed.rank

    def distance_to(self, line: Line) -> float:
        """The error of another line's slopes, taking this direct solution as the truth."""
        assert self.factor is not None
        own, spreads = self.line, self.factor.spreads
        units = own.scaling.exponents - line.scaling.exponents
        with np.errstate(over="ignore"):
            gaps = (np.ldexp(line.coefficients[0], units - units[-1]) - own.coefficients[0])[1:-1]
        scales = spreads[1 : 1 + len(gaps)]
        distance = math.hypot(*(scales * np.where(scales > 0, gaps, 0)))
        size = max(math.hypot(*(scales * own.coefficients[0, 1:-1])), spreads[self.target] / 1000)
        return (
            (distance / size if size else float(distance > 0)) * (1 + 1e-6) + self.error + 2.0**-51
        )


def line_of(moments: Moments, target: int, coefficients: np.ndarray, *cancellation: bool) -> Line:
    """The line for coefficients on the moments' columns, which may include other responses."""
    own = np.arange(2 + moments.predictors)
    own[-1] = target
    return Line(coefficients.take(own, axis=1), moments.scaling[own], *cancellation)


def times_power_of_two(value: float, exponent: int) -> float:
    try:
        return math.ldexp(value, exponent)
    except OverflowError:
        return math.copysign(math.inf, value)
