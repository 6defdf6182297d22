"""Robust errors and specification tests for two-stage least squares.

Every score lies in the span of the instruments, or of all the columns. So each meat is summed
there, by the pass that any kind of errors has, and is then turned onto the axes that are wanted.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from truefit.inference.coordinates import exact_product
from truefit.inference.covariance import Covariance, ratio
from truefit.inference.f_tests import FTest, f_test
from truefit.inference.meat import Meat
from truefit.inference.sparse_basis import SparseBasis
from truefit.kernels.extended import two_sum
from truefit.model.instruments import CRAGG_DONALD, InstrumentTest, first_stage_test
from truefit.model.options import RobustErrors
from truefit.model.solution import Solution, line_of
from truefit.model.source import Source
from truefit.moments.combining import axes_of
from truefit.moments.factor import Factor
from truefit.solvers.instruments.stages import Stages


class _Augmented(NamedTuple):
    """The least-squares fit with the first stages' fitted values as further columns."""

    solution: Solution
    axes: np.ndarray  # rows: the orthonormal coordinates that those columns add
    effects: np.ndarray  # of the response, along them


class StageErrors:
    """The source has the columns of both stages, whose solutions have any effects counted."""

    def __init__(self, stages: Stages, source: Source, kind: RobustErrors | None) -> None:
        self.stages, factor = stages, stages.spans.instruments
        structural = _on_the_whole(stages.second, factor, stages.second_coefficients)
        wanted: list[tuple[Solution, np.ndarray | None]] = [
            (_on_the_whole(solution, factor, stages.first_coefficients(j)), None)
            for j, solution in stages.first.items()
        ]
        wanted.append((structural, None))
        if augmented := _augmented(stages):
            wanted.append((augmented.solution, augmented.axes))
        meats = kind.meats_along(wanted, source) if kind else [None] * len(wanted)
        self._first_df = wanted[0][0].df_resid
        self.first_meats = dict(zip(stages.first, meats, strict=False))
        # Of the coordinates that the structural residuals have in the instruments' span.
        self._structural = Covariance(structural, factor, meats[len(stages.first)])
        self._wu_hausman = FTest(math.nan, 0, self._structural.df, math.nan)
        if augmented:
            covariance = Covariance(augmented.solution, stages.spans.whole, meats[-1])
            self._wu_hausman = covariance.wald(augmented.axes.T, None, augmented.effects)

    def second_meat(self) -> Meat | None:
        """On its own principal axes, which keep small variances apart from large ones."""
        if not (meat := self._structural.meat):
            return None
        spans = self.stages.spans
        shared = np.eye(len(spans.instruments.kept), spans.exogenous)
        loadings = np.hstack([shared, self.stages.projected_axes(spans.instruments)])
        if meat.shifts is not None:
            loadings = SparseBasis(spans.instruments, meat.shifts).loadings(loadings)
        elif meat.axes is not None:
            loadings = meat.axes @ loadings
        axes = np.linalg.eigh(meat.covariance(loadings, shows_rank=True))[1]
        matrix = meat.covariance(loadings @ axes, shows_rank=True)
        return Meat(meat.estimator, (matrix + matrix.T) / 2, np.ascontiguousarray(axes.T))

    def tests(self, names: Sequence[str]) -> Iterator[InstrumentTest]:
        for position in self.stages.first:
            yield InstrumentTest(first_stage_test(names[position]), *self._first_stage_f(position))
        yield self._cragg_donald()
        for test in InstrumentTest("Wu-Hausman", *self._wu_hausman), *self._overidentification():
            # A perfect fit's residuals are only roundings.
            yield (
                test._replace(value=math.nan, p=math.nan)
                if self.stages.second.sums.is_perfect
                else test
            )

    def _first_stage_f(self, position: int) -> FTest:
        """That the excluded instruments add nothing."""
        solution, first = self.stages.first[position], self.stages.spans.exogenous
        assert solution.factor
        covariance = Covariance(solution, solution.factor, self.first_meats[position])
        basis = np.eye(len(solution.factor.kept))[:, first:]
        if solution.sums.is_perfect and solution.df_resid:  # which leaves no scores
            return f_test(math.inf, basis.shape[1], covariance.df)
        return covariance.wald(basis, None, covariance.effects[first:])

    def _cragg_donald(self) -> InstrumentTest:
        """The least classical first-stage F of any combination of the instrumented columns."""
        spans, df = self.stages.spans, self._first_df
        explained, count = spans.least_correlation**2, spans.instrument_count
        value = float(ratio(explained * df / count, 1 - explained)) if df else math.nan
        return InstrumentTest(CRAGG_DONALD, value, count, df, math.nan)

    def _overidentification(self) -> Iterator[InstrumentTest]:
        """That the structural residuals are unrelated to the instruments."""
        spans, sums = self.stages.spans, self.stages.second.sums
        count = spans.instrument_count - spans.instrumented_count
        # With as many instruments as rows, they would explain any residuals.
        is_tested = count and self._first_df
        coordinates = self.stages.residual_coordinates
        share = ratio(coordinates @ coordinates, sums.residual)
        yield _chi_squared("Sargan", sums.nobs * share if is_tested else math.nan, count)
        if not self._structural.meat:
            return
        value, first = math.nan, spans.exogenous
        if is_tested:
            used = self.stages.projected_axes(spans.instruments)[first:]
            unused = np.linalg.svd(used)[0][:, spans.instrumented_count :]
            basis = np.vstack([np.zeros((first, count)), unused])
            value = self._structural.wald(basis, None, basis.T @ coordinates).value * count
        yield _chi_squared("Hansen J", value, count)


def _augmented(stages: Stages) -> _Augmented | None:
    """Wu and Hausman's test is that those columns add nothing."""
    spans, whole = stages.spans, stages.spans.whole
    first, response = len(spans.regressors.kept), 1 + whole.moments.predictors
    further = len(whole.kept) - first
    # A combination that the instruments reproduce exactly is exogenous, and adds no test.
    count = spans.instrumented_count - (spans.instrument_count - further)
    if count <= 0:
        return None
    axes = np.linalg.svd(stages.projected_axes(whole)[first:])[0]
    tested, unused = axes[:, :count], axes[:, count:]
    effects, regression = whole.effects(response)[first:], whole.solve(response)

    # The fit on all the columns, less its part along the axes that this regression lacks.
    surplus = unused @ (unused.T @ effects)
    part = exact_product(axes_of(whole, first).swapaxes(1, 2), -surplus[None])[:, :, 0]
    high, low = two_sum(regression.coefficients[0], part[0])
    coefficients = np.array(two_sum(high, low + part[1] + regression.coefficients[1]))
    second, squares = stages.second, regression.residual + surplus @ surplus
    assert second.df_model is not None
    explained = second.sums.explained + second.sums.residual - squares
    solution = replace(
        _on_the_whole(second, whole, coefficients),
        sums=second.sums._replace(residual=squares, explained=explained),
        df_model=second.df_model + count,
    )
    solution.line.is_close = regression.is_close
    basis = np.vstack([np.zeros((first, count)), tested])
    return _Augmented(solution, basis.T, tested.T @ effects)


def _on_the_whole(solution: Solution, factor: Factor, coefficients: np.ndarray) -> Solution:
    """A stage's solution, for rows that have the columns of both, and with another factor."""
    target, own = 1 + factor.moments.predictors, solution.line
    line = line_of(factor.moments, target, coefficients, own.cancels, own.is_close)
    return replace(solution, line=line, factor=factor, target=target, aliased=())


def _chi_squared(name: str, value: float, df: int) -> InstrumentTest:
    p = scipy.special.chdtrc(df, value) if df else math.nan
    return InstrumentTest(name, float(value), df, None, float(p))
