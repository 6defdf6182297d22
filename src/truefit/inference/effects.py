"""The estimates of absorbed effects, by level or as the coefficients of dummies."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np
import polars as pl

from truefit.base.errors import Error, listed
from truefit.formula.design import FormulaDesign
from truefit.formula.effects import FittedEffects
from truefit.formula.groups import FactorLevels, Labels, spelt
from truefit.formula.levels import LevelEncoder
from truefit.inference.f_tests import FTest, f_test
from truefit.inference.fitted import check_level, read_only
from truefit.inference.linear_combinations import Estimand, as_pairs
from truefit.tables.table import Kind

if TYPE_CHECKING:
    from truefit.formula.factors import AbsorbedFactor
    from truefit.inference.fitted import FittedModel

_MOST_COVARIANCES = 10_000  # parameters, whose matrix takes 800 MB


def fixed_effects(model: "FittedModel") -> pl.DataFrame:
    if not model.design.absorbed_factors:
        raise Error("This fit absorbs no effects. They are written as in 'y ~ x | firm + year'.")
    design, effects = _parts(model)
    factors = list(zip(design.layout.factors, effects.levels, effects.is_kept, strict=True))
    orders = [
        (order := _order(factor, levels))[is_kept[order]] for factor, levels, is_kept in factors
    ]
    estimates, _ = _level_estimates(model, orders)
    return pl.concat(
        pl.DataFrame({"level": _names(levels).gather(order), "estimate": own[order]}).select(
            pl.lit(factor.name).alias("factor"), pl.all()
        )
        for (factor, levels, _), order, own in zip(factors, orders, estimates, strict=True)
    )


def _parts(model: "FittedModel") -> tuple[FormulaDesign, FittedEffects]:
    design = cast(FormulaDesign, model.design)
    assert design.effects
    return design, design.effects


def _level_estimates(
    model: "FittedModel", orders: list[np.ndarray]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Each factor's estimates by code, and the levels that were set to zero.

    Those are the first in `orders`, for each component that a later factor forms with the first.
    """
    design, effects = _parts(model)
    columns = effects.of_columns.by_column([*design.predictors, design.response])
    weights = np.append(-np.nan_to_num(model.slopes), 1)
    estimates = [np.einsum("i,ijk->k", weights, each) for each in columns]
    references = [np.zeros(0, np.intp)]
    for own, order, (of_first, of_own) in zip(
        estimates[1:], orders[1:], effects.components, strict=True
    ):
        references.append(order[np.unique(of_own[order], return_index=True)[1]])
        shifts = np.zeros(len(own))
        shifts[of_own[references[-1]]] = own[references[-1]]
        own -= shifts[of_own]
        estimates[0] += shifts[of_first]
    return estimates, references


def _order(factor: "AbsorbedFactor", levels: FactorLevels) -> np.ndarray:
    """The codes, in the order of the levels."""
    if factor.variable is not None:
        return np.arange(levels.size)
    orders = [_sorted(x, y.kind) for x, y in zip(levels.labels, factor.categories, strict=True)]
    if levels.crossed is None:
        return orders[0]
    ranks = [np.argsort(order)[codes] for order, codes in zip(orders, levels.crossed, strict=True)]
    return np.lexsort(ranks[::-1])


def _sorted(labels: Labels, kind: Kind) -> np.ndarray:
    if isinstance(labels, np.ndarray):
        return np.argsort(labels)
    return np.array(LevelEncoder(kind, labels).order())


def _names(levels: FactorLevels) -> pl.Series:
    names = [pl.Series(spelt(labels), dtype=pl.String) for labels in levels.labels]
    if levels.crossed is None:
        return names[0]
    parts = [own.gather(codes) for own, codes in zip(names, levels.crossed, strict=True)]
    return pl.select(pl.concat_str(parts, separator=":")).to_series()


def dummies_of(model: "FittedModel") -> "Dummies | None":
    """None if the formula asked for absorbed effects, beside which no level has a coefficient."""
    return None if _parts(model)[0].layout.compiled.effects else Dummies(model)


@dataclass(frozen=True)
class Dummies:
    """A fit's coefficients with those of its absorbed categories, as if they had been columns.

    The names are those of `FittedModel`. Standard errors for the levels and the intercept take a
    single category and classical errors, and are otherwise NaN.
    """

    model: "FittedModel"

    @cached_property
    def design(self) -> FormulaDesign:
        return _parts(self.model)[0].with_dummies()

    @property
    def has_inference(self) -> bool:
        return self.model.has_inference

    @property
    def names(self) -> list[str]:
        return ["Intercept"] * self.design.intercept + list(self.design.predictors)

    @cached_property
    def params(self) -> np.ndarray:
        orders = [np.arange(levels.size) for levels in _parts(self.model)[1].levels]
        estimates, references = _level_estimates(self.model, orders)
        for own, which in zip(estimates, references, strict=True):
            own[which] = np.nan
        if self.design.intercept:
            estimates[0][1:] -= estimates[0][0]
        return self._placed(self.model.slopes, estimates)

    @property
    def intercept(self) -> float:
        return float(self.params[0]) if self.design.intercept else 0.0

    @property
    def slopes(self) -> np.ndarray:
        return self.params[self.design.intercept :]

    @property
    def aliased(self) -> list[str]:
        return [self.design.predictors[k] for k in np.flatnonzero(np.isnan(self.slopes))]

    @property
    def redundancy(self) -> str | None:
        """A sentence, if the data do not determine every level's coefficient."""
        absorbed = self.model.solution.absorbed
        assert absorbed
        count = sum(absorbed.levels.values()) - len(absorbed.levels) + 1 - absorbed.rank
        if not count:
            return None
        return (
            f"The other levels reproduce {count:,} of those of {listed(list(absorbed.levels))}, so "
            "the levels' estimates are one choice of many. One that is NaN was taken as 0."
        )

    @cached_property
    def se(self) -> np.ndarray:
        model, (design, effects) = self.model, _parts(self.model)
        assert model.solution.absorbed
        if (weights := model.solution.absorbed.level_weights) is None or model.meat:
            return self._placed(model.se, [np.full(x.size, np.nan) for x in effects.levels])
        kept = np.flatnonzero(~np.isnan(model.slopes))
        means = effects.of_columns.by_column(design.predictors)[0][kept]
        scatter = model.sigma / np.sqrt(weights)
        if self.design.intercept:
            means[:, :, 1:] -= means[:, :, :1]
            scatter[1:] = np.hypot(scatter[1:], scatter[0])
        combinations = np.zeros((len(weights), 1 + len(model.slopes)))
        combinations[:, 1 + kept] = means.sum(axis=1).T
        slopes = Estimand(model.covariance, True).estimates(as_pairs(combinations)).errors
        return self._placed(model.se, [np.hypot(scatter, slopes)])

    @cached_property
    def t(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return read_only(self.params / self.se)

    @cached_property
    def p(self) -> np.ndarray:
        return read_only(self.model.covariance.p_values(self.t))

    @property
    def vcov(self) -> np.ndarray:
        """NaN for the levels and the intercept."""
        if (count := len(self.params)) > _MOST_COVARIANCES:
            raise Error(
                f"The covariance matrix of {count:,} parameters is too large. For the other terms' "
                "alone, put the category after '|', as in 'y ~ x | g'."
            )
        out = np.full((count, count), np.nan)
        out[np.ix_(self._others, self._others)] = self.model.vcov
        return read_only(out)

    @property
    def f(self) -> FTest:
        """Robust errors have no test of the levels, so its value is then NaN."""
        model = self.model
        count, df = model.nobs - model.df_resid - self.design.intercept, model.covariance.df
        with np.errstate(all="ignore"):
            value = np.divide(model.r2 / count * df, model.unexplained_share)
        return f_test(math.nan if model.meat else value, count, df)

    def conf_int(self, level: float = 0.95) -> np.ndarray:
        check_level(level)
        reach = np.outer(self.se, [-1, 1]) * self.model.covariance.quantile(level)
        return self.params[:, None] + reach

    @cached_property
    def _spans(self) -> list[slice]:
        """Of each absorbed category's dummies among the parameters."""
        layout, first = self.design.layout, int(self.design.intercept)
        term_of = {term[0].variable: k for k, term in enumerate(layout.terms)}
        terms = [term_of[variable] for variable in _parts(self.model)[0].layout.absorbed]
        return [slice(first + layout.starts[k], first + layout.starts[k + 1]) for k in terms]

    @cached_property
    def _others(self) -> np.ndarray:
        is_other = np.ones(self.design.intercept + self.design.layout.width, bool)
        for span in slice(self.design.intercept), *self._spans:
            is_other[span] = False
        return np.flatnonzero(is_other)

    def _placed(self, others: np.ndarray, by_level: list[np.ndarray]) -> np.ndarray:
        """The first category's baseline stands for the intercept."""
        out = np.empty(self.design.intercept + self.design.layout.width)
        out[0], out[self._others] = by_level[0][0], others
        for span, own in zip(self._spans, by_level, strict=True):
            out[span] = own[len(own) - (span.stop - span.start) :]
        return read_only(out)
