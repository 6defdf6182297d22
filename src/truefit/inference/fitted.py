"""The record of a fitted model, which the layers below `Fit` take, and its statistics."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from truefit.base.errors import Error
from truefit.base.rows import Dropped
from truefit.inference import statistics
from truefit.inference.f_tests import FTest
from truefit.model.design import Design
from truefit.model.instruments import InstrumentTest
from truefit.model.solution import Solution

if TYPE_CHECKING:
    from truefit.inference.covariance import Covariance
    from truefit.inference.effects import Dummies
    from truefit.inference.meat import Meat


class NoInferenceError(Error, AttributeError):
    """The fit has no standard errors. As an AttributeError, it makes `hasattr` say so."""


class Instrumentation(NamedTuple):
    """What a fit by two-stage least squares has beside its second stage."""

    first_stages: "Mapping[str, FittedModel]"  # by instrumented column
    tests: tuple[InstrumentTest, ...]


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """A few fields, from which all else follows. `Fit` documents the statistics, by these names."""

    design: Design
    solution: Solution
    meat: "Meat | None"  # None under classical errors
    dropped: Dropped
    instrumentation: Instrumentation | None = None
    _estimates: np.ndarray = field(init=False)  # the intercept, wanted or not, then the slopes

    def __post_init__(self) -> None:
        estimates = self.solution.line.params()  # now, because it refuses any that overflow
        if self.solution.if_aliased == "drop" and self.solution.aliased:
            estimates[np.add(self.solution.aliased, 1)] = np.nan
        vars(self)["_estimates"] = read_only(estimates)

    # Estimates

    @property
    def params(self) -> np.ndarray:
        return self._estimates if self.design.intercept else self.slopes

    @property
    def intercept(self) -> float:
        return float(self._estimates[0]) if self.design.intercept else 0.0

    @property
    def slopes(self) -> np.ndarray:
        return self._estimates[1:]

    @property
    def names(self) -> list[str]:
        return parameter_names(self.design)

    @property
    def aliased(self) -> list[str]:
        return [self.design.predictors[position] for position in self.solution.aliased]

    @cached_property
    def dummies(self) -> "Dummies | None":
        """If categories were absorbed that the formula has as terms."""
        if not self.design.absorbed_factors:
            return None
        from truefit.inference.effects import dummies_of  # which needs Polars

        return dummies_of(self)

    @property
    def shown(self) -> "FittedModel | Dummies":
        """The coefficients as the formula asked for them, with those of any absorbed category."""
        return self.dummies or self

    # Inference

    @property
    def has_inference(self) -> bool:
        return self.solution.why_no_inference is None

    @property
    def has_leverages(self) -> bool:
        """Whether each row's influence can be measured."""
        has_few_factors = len(self.design.absorbed_factors) < 2
        return self.has_inference and has_few_factors and not self.instrumentation

    @cached_property
    def covariance(self) -> "Covariance":
        from truefit.inference.covariance import Covariance  # which a plain fit never needs

        if not self.has_inference or self.solution.factor is None:
            raise NoInferenceError(self.solution.why_no_inference)
        return Covariance(
            self.solution, self.solution.factor, self.meat, bool(self.instrumentation)
        )

    @property
    def cov(self) -> str:
        return self.meat.estimator.name if self.meat else "classical"

    @cached_property
    def se(self) -> np.ndarray:
        return read_only(self.covariance.standard_errors())

    @cached_property
    def t(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return read_only(self.params / self.se)

    @cached_property
    def p(self) -> np.ndarray:
        return read_only(self.covariance.p_values(self.t))

    @cached_property
    def vcov(self) -> np.ndarray:
        return read_only(self.covariance.matrix())

    @cached_property
    def f(self) -> FTest:
        return self.covariance.overall()

    def conf_int(self, level: float = 0.95) -> np.ndarray:
        check_level(level)
        return self.params[:, None] + np.outer(self.se, [-1, 1]) * self.covariance.quantile(level)

    # The whole model

    @property
    def nobs(self) -> int:
        return self.solution.sums.nobs

    @property
    def df_resid(self) -> Any:
        return self.solution.df_resid

    @property
    def sigma(self) -> float:
        return statistics.sigma(self.solution.sums, self.df_resid)

    @property
    def r2(self) -> float:
        return 1 - self.unexplained_share if self.solution.absorbed else self.r2_within

    @property
    def r2_within(self) -> float:
        if self.is_all_effects:
            return math.nan
        return statistics.share_of_total(self.solution.sums.explained, self.solution.sums)

    @property
    def is_all_effects(self) -> bool:
        """Whether absorbed effects reproduce the response."""
        absorbed = self.solution.absorbed
        return absorbed is not None and absorbed.within_shares[self.design.response] == 0

    @property
    def unexplained_share(self) -> float:
        """1 - `r2`, with all its digits."""
        sums, absorbed = self.solution.sums, self.solution.absorbed
        within = absorbed.within_shares[self.design.response] if absorbed else 1.0
        return within and within * statistics.share_of_total(sums.residual, sums)

    @property
    def adj_r2(self) -> float:
        df_total = self.nobs - self.is_centred
        return 1 - self.unexplained_share * df_total / self.df_resid if self.df_resid else math.nan

    @property
    def is_centred(self) -> bool:
        """Whether `r2` is about the mean, as it is with an intercept or with effects after `|`."""
        design = self.shown.design
        return design.intercept or bool(design.absorbed_factors)

    @property
    def loglik(self) -> float:
        return math.nan if self.instrumentation else statistics.log_likelihood(self.solution.sums)

    @property
    def aic(self) -> float:
        return self._criterion(2)

    @property
    def bic(self) -> float:
        return self._criterion(math.log(self.nobs))

    def _criterion(self, penalty: float) -> float:
        """With a `penalty` for each parameter, of which σ is one."""
        count = self.solution.df_model
        return math.nan if count is None else penalty * (count + 1) - 2 * self.loglik

    @cached_property
    def condition(self) -> float:
        factor = self.solution.factor
        return statistics.condition(factor) if factor else math.nan

    @property
    def digits(self) -> float:
        return float(np.maximum(-np.log10(self.solution.error + 2.0**-52), 0))


def parameter_names(design: Design) -> list[str]:
    if not design.intercept:
        return list(design.predictors)
    return ["Intercept", *(f"`{x}`" if x == "Intercept" else x for x in design.predictors)]


def check_level(level: Any) -> None:
    if not isinstance(level, numbers.Real) or not 0 < float(level) < 1:
        raise Error(f"level must lie between 0.5 and 1, such as 0.95, not {level!r}.")
    if (alpha := float(level)) < 0.5:
        raise Error(
            f"level is the confidence, not alpha: for alpha = {alpha:g}, give {1 - alpha:.15g}."
        )


def read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array
