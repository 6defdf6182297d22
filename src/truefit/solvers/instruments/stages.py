"""Both stages of two-stage least squares, in the moments' own precision.

With X exogenous, D instrumented and Z the instruments, the first stages give D̂, the projection of
D on [X, Z], and the second regresses y on [X, D̂] for the slopes β. Its solution has the moments of
X, D̂ and y - (D - D̂)·β. That regression has the same slopes, and its residuals are the structural
ones, y - [X, D]·β, so the classical errors and every test follow as for any other fit.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from truefit.model.solution import Solution, Sums, line_of
from truefit.moments import Moments
from truefit.moments.combining import axes_of, coordinates_of, noise_of, with_combinations
from truefit.moments.factor import Factor, Regression
from truefit.moments.factorising import column_norms, factorise_without
from truefit.moments.precision import Route, keeps_promises
from truefit.solvers.instruments.spans import Spans


@dataclass(frozen=True)
class Stages:
    """Of an identified model. Coefficients "on the whole" are on [1, X, D, Z, y]."""

    spans: Spans
    route: Route

    @property
    def are_precise(self) -> bool:
        """Whether the exact tier has nothing to add."""
        spans, response = self.spans, self._response
        return (
            all(keeps_promises(spans.instruments, each) for each in self._first.values())
            and keeps_promises(self._second_factor, self._second)
            and keeps_promises(spans.whole, spans.whole.solve(response))
        )

    @cached_property
    def first(self) -> dict[int, Solution]:
        """On [X, Z], by the position of each instrumented column that is not aliased."""
        predictors = np.add(self.spans.columns.first, 1)
        order = np.r_[0, predictors, self._instrumented]
        moments = self._moments.rearranged(order, len(predictors))
        factor = self._factor(moments, ~np.isin(predictors, self.spans.instruments.kept))
        return {
            position: self._solution(
                factor, target, replace(found, coefficients=found.coefficients[:, order])
            )
            for target, (position, found) in enumerate(self._first.items(), 1 + len(predictors))
            if position not in self.second.aliased
        }

    @cached_property
    def second(self) -> Solution:
        """On [X, D]."""
        return self._solution(self._second_factor, self._second_width, self._second)

    def first_coefficients(self, position: int) -> np.ndarray:
        """On the whole, and giving minus the residuals, as a `Line` has them."""
        return self._first[position].coefficients

    @cached_property
    def second_coefficients(self) -> np.ndarray:
        """Likewise."""
        coefficients = np.zeros((2, self._moments.width))
        coefficients[:, self._second_columns] = self._slopes
        return coefficients

    @cached_property
    def residual_coordinates(self) -> np.ndarray:
        """Of the structural residuals, in the instruments' span."""
        return -coordinates_of(self.spans.instruments, self.second_coefficients[:, None])[:, 0]

    def projected_axes(self, outer: Factor) -> np.ndarray:
        """The second stage's axes past the exogenous ones, as columns of coordinates on those of a
        factor that spans the instruments."""
        axes, extended = axes_of(self._second_factor, self.spans.exogenous), self._extended
        combinations = np.zeros((2, axes.shape[1], extended.width))
        combinations[:, :, self._projected_columns] = axes[:, :, :-1]
        return coordinates_of(replace(outer, moments=extended), combinations)

    @property
    def _moments(self) -> Moments:
        return self.spans.whole.moments

    @property
    def _response(self) -> int:
        return 1 + self._moments.predictors

    @property
    def _instrumented(self) -> np.ndarray:
        return np.add(self.spans.columns.instrumented, 1)

    @property
    def _second_width(self) -> int:
        return 1 + self.spans.columns.instrumented.stop

    @property
    def _second_columns(self) -> np.ndarray:
        """[1, X, D, y]"""
        return np.r_[: self._second_width, self._response]

    @property
    def _projected_columns(self) -> np.ndarray:
        """[1, X, D̂], among the extended moments."""
        return np.r_[: self._instrumented[0], self._moments.width : self._extended.width]

    @cached_property
    def _first(self) -> dict[int, Regression]:
        return {x: self.spans.instruments.solve(x + 1) for x in self.spans.columns.instrumented}

    @cached_property
    def _projections(self) -> np.ndarray:
        """D̂, as combinations on the whole."""
        combinations = np.stack([each.coefficients for each in self._first.values()], axis=1)
        combinations[:, :, self._instrumented] = 0.0
        return combinations

    @cached_property
    def _extended(self) -> Moments:
        """Of [1, X, D, Z, y, D̂]."""
        extended = with_combinations(self._moments, self._projections, self._instrumented)
        # The errors of D's own products reach D̂'s, however little of D that is.
        noise = noise_of(self._moments, np.eye(self._moments.width)[self._instrumented], 0.0)
        residuals = np.array([each.residual for each in self._first.values()])
        extended.noise[self._moments.width :] += noise + self._moments.relative_error * residuals
        return extended

    @cached_property
    def _projected_factor(self) -> Factor:
        """Of [1, X, D̂, y]."""
        order, predictors = np.r_[self._projected_columns, self._response], self._second_width - 1
        is_aliased = ~np.isin(np.arange(1, 1 + predictors), self.spans.regressors.kept)
        return self._factor(self._extended.rearranged(order, predictors), is_aliased)

    @cached_property
    def _slopes(self) -> np.ndarray:
        return self._projected_factor.solve(self._second_width).coefficients

    @cached_property
    def _second_factor(self) -> Factor:
        """The same, with y - (D - D̂)·β as the response."""
        extended, slopes = self._extended, self._slopes[:, self._instrumented]
        response = np.zeros((2, 1, extended.width))
        response[0, 0, self._response] = 1.0
        response[:, 0, self._instrumented], response[:, 0, self._moments.width :] = -slopes, slopes
        moments = with_combinations(extended, response, np.array([self._response])).rearranged(
            np.r_[self._projected_columns, extended.width], self._second_width - 1
        )
        factor = self._projected_factor
        return replace(factor, moments=moments, norms=column_norms(moments, factor.intercept))

    @cached_property
    def _second(self) -> Regression:
        """Judged by the spreads of the columns as given, not of their projections."""
        spreads = self.spans.whole.spreads[self._second_columns]
        squares = self.spans.regressors.measure(self._response, self.second_coefficients)[1]
        squares, spread = max(squares, 0.0), spreads.item(-1)
        size = max(math.hypot(*(spreads * self._slopes[0])[1:-1]), spread / 1000)
        noise = float(noise_of(self._moments, self.second_coefficients[0], squares))
        error = self._slope_error(noise)
        # These residuals are not the least, so the slopes' error enters their squares directly.
        squares_error = noise + 2 * math.sqrt(squares) * error
        found = Regression(self._slopes, squares, spread**2 - squares, 0.0, error, squares_error)
        return found.relative_to(size, spread, self._moments.is_exact)

    def _slope_error(self, residual_noise: float) -> float:
        """To first order, errors E in the moments move β by Ĝ⁻¹·(X̂ᵀ·E·u + Vᵀ·E·û).

        Ĝ is the second stage's matrix, V the first stages' residuals, u the structural ones and û
        their projection, each as a combination of the columns.
        """
        moments, factor, instruments = self._moments, self._second_factor, self.spans.instruments
        is_slope = factor.kept > 0
        inverse = np.zeros((np.count_nonzero(is_slope), moments.width))
        inverse[:, factor.kept] = factor.covariance[is_slope]
        variances = factor.covariance.diagonal()[is_slope]
        on_instrumented = inverse[:, self._instrumented]
        by_residuals = on_instrumented @ [x.coefficients[0] for x in self._first.values()]
        inverse[:, self._instrumented] = 0.0
        by_projections = inverse + on_instrumented @ self._projections[0]
        coordinates = self.residual_coordinates
        projected_noise = noise_of(
            moments, coordinates @ axes_of(instruments, 0)[0], coordinates @ coordinates
        )
        magnified = variances / self.spans.least_correlation**2
        errors = np.sqrt(noise_of(moments, by_projections, variances) * residual_noise)
        errors += np.sqrt(noise_of(moments, by_residuals, magnified) * projected_noise)
        return math.hypot(*(errors * instruments.spreads[factor.kept[is_slope]]))

    def _factor(self, moments: Moments, is_aliased: np.ndarray) -> Factor:
        intercept = self.spans.whole.intercept
        return factorise_without(moments, intercept, 1 + np.flatnonzero(is_aliased), None)

    def _solution(self, factor: Factor, target: int, found: Regression) -> Solution:
        moments = factor.moments
        return Solution(
            "direct",
            line_of(moments, target, found.coefficients, found.cancels, found.is_close),
            Sums.of(moments, target, found.residual, found.explained, 0.0),
            factor=factor,
            target=target,
            rank=len(factor.kept),
            df_model=len(factor.kept),
            aliased=tuple((factor.aliased - 1).tolist()),
            if_aliased="drop",
            error=found.error,
            route=self.route,
        )
