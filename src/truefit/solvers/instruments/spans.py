"""The spans of a model's regressors and of its instruments, and whether these identify those."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truefit.base.errors import DataError, listed
from truefit.model.design import Design
from truefit.model.instruments import StageColumns
from truefit.moments import Moments
from truefit.moments.combining import axes_of, coordinates_of
from truefit.moments.factor import Factor
from truefit.moments.factorising import factorise
from truefit.moments.precedence import by_precedence

_MOST_ROUNDING = 1e-6  # a larger correlation is weak, however coarse the data's dtype


@dataclass(frozen=True)
class Spans:
    """Factors of one set of moments. Each starts with the same exogenous columns."""

    columns: StageColumns
    exogenous: int  # how many columns those are, with any intercept
    regressors: Factor  # then the instrumented columns
    instruments: Factor  # then the excluded instruments
    whole: Factor  # then the instrumented columns, and then the excluded instruments

    @classmethod
    def of(cls, moments: Moments, design: Design, columns: StageColumns) -> "Spans":
        shared, intercept = _exogenous_columns(moments, design, columns), design.intercept

        def factor(*further: range) -> Factor:
            order = np.concatenate([shared, *(np.add(each, 1, dtype=np.int64) for each in further)])
            return factorise(moments, intercept, order)

        regressors = factor(columns.instrumented)
        return cls(
            columns,
            int(np.isin(regressors.kept, shared).sum()),
            regressors,
            factor(columns.instruments),
            factor(columns.instrumented, columns.instruments),
        )

    @property
    def factors(self) -> tuple[Factor, ...]:
        return self.regressors, self.instruments, self.whole

    @property
    def instrumented_count(self) -> int:
        return len(self.regressors.kept) - self.exogenous

    @property
    def instrument_count(self) -> int:
        return len(self.instruments.kept) - self.exogenous

    @property
    def redundant(self) -> list[int]:
        """The positions of the instruments that the columns before them reproduce."""
        return [x for x in self.columns.instruments if x + 1 in self.instruments.aliased]

    @cached_property
    def least_correlation(self) -> float:
        """The least canonical correlation of the instrumented columns with the instruments, once
        the exogenous columns are taken out of both."""
        cosines = coordinates_of(self.instruments, axes_of(self.regressors, self.exogenous))
        return min(float(np.linalg.svd(cosines[self.exogenous :], compute_uv=False)[-1]), 1.0)

    @property
    def is_identified(self) -> bool:
        if not 0 < self.instrumented_count <= self.instrument_count:
            return False
        rounding = sum(
            (np.abs(each.inverse[0, self.exogenous :]) @ each.tolerances[each.kept]).max()
            for each in (self.regressors, self.instruments)
        )
        return self.least_correlation > min(rounding, _MOST_ROUNDING)

    def identification_error(self, names: Sequence[str], has_effects: bool) -> DataError:
        def named(columns: np.ndarray) -> str:
            return listed([names[column - 1] for column in columns])

        others = "the effects and the other terms" if has_effects else "the other terms"
        instrumented = named(self.regressors.kept[self.exogenous :])
        if not instrumented:
            return DataError(
                f"Nothing is left to instrument: {named(self.regressors.aliased)} is constant, or "
                f"{others} reproduce it."
            )
        if self.instrument_count >= self.instrumented_count:
            unmoved = "it" if self.instrumented_count == 1 else "some combination of them"
            return DataError(
                f"The instruments do not identify {instrumented}: beside {others}, they are "
                f"exactly uncorrelated with {unmoved}."
            )
        message = (
            f"The model is under-identified: it needs an instrument for each of {instrumented}, "
            f"and has {self.instrument_count:,} for {self.instrumented_count:,}."
        )
        if useless := named(self.instruments.aliased):
            message += f" Those that {others} reproduce do not count: {useless}."
        return DataError(message)


def _exogenous_columns(moments: Moments, design: Design, columns: StageColumns) -> np.ndarray:
    """Those that are kept. None gives way to an instrumented column or an instrument."""
    factor = factorise(moments.take(columns.exogenous), design.intercept)
    if len(factor.aliased):
        terms = [x for x in design.precedence() if x.positions.stop <= columns.exogenous.stop]
        factor = by_precedence(factor, terms)
    return factor.kept
