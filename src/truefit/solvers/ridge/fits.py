"""Ridge fits for many responses as columns of figures, from which solutions are made on demand."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from truefit.kernels import triangle
from truefit.model.combination import Line
from truefit.model.solution import Solution, Sums
from truefit.moments import MAX_COLUMNS, Moments
from truefit.moments.factor import Factor
from truefit.moments.factorising import column_norms, factorise, factorise_roughly
from truefit.moments.products import row_squares
from truefit.moments.scaling import Scaling, Weighting
from truefit.solvers.direct.normal_equations import SHRUNK
from truefit.solvers.direct.penalised import with_penalties
from truefit.solvers.ridge.problem import Totals
from truefit.sources.arrays import RESPONSES_AT_ONCE


class Products(NamedTuple):
    """Weighted, and centred if there is an intercept."""

    gram: np.ndarray  # the predictors', in its lower triangle
    cross: np.ndarray  # a row for each response
    epsilon: float  # their relative error


@dataclass(frozen=True, eq=False)
class RidgeFits:
    """The arrays from `ridges` on have a row or an entry for each response."""

    solver: str
    intercept: bool
    weighting: Weighting
    weight: float
    x: Totals
    y: Totals
    products: Products | None  # from which to make moments
    is_precise: bool  # whether those alone keep the promises
    ridges: np.ndarray
    slopes: np.ndarray
    residual: np.ndarray  # as in `Sums`
    explained: np.ndarray
    penalty: np.ndarray
    sizes: np.ndarray  # of the slopes times their columns' spreads
    errors: np.ndarray
    df_model: np.ndarray  # NaN if unknown

    @property
    def levels(self) -> np.ndarray:
        """The shifted responses' fitted values where the predictors are at their shifts."""
        sums = self.y.sums - np.einsum("ij,j->i", self.slopes, self.x.sums)
        return sums * (self.intercept / self.weight)

    @property
    def intercepts(self) -> np.ndarray:
        x, y = (
            each.shifts + each.sums * (self.intercept / self.weight) for each in (self.x, self.y)
        )
        return y - np.einsum("ij,j->i", self.slopes, x)

    @property
    def cancels(self) -> bool:
        """Whether X·slopesᵀ + intercepts would lose over three digits to cancellation."""
        terms = row_squares(self.slopes, self.x.squares + self.weight * self.x.shifts**2)
        return bool((terms > 1e6 * (self.explained + self.residual)).any())

    def solutions(self) -> list[Solution]:
        count, width = self.slopes.shape
        x, y = (self._scaling(totals) for totals in (self.x, self.y))
        x = Scaling.identity(1).followed_by(x)
        x = x.for_ridge(self.ridges.max(), self.weighting.exponent, slice(1, None))
        coefficients = np.zeros((count, 2, width + 2))
        coefficients[:, 0, 0], coefficients[:, 0, -1] = self.levels * y.scales, -1.0
        coefficients[:, 0, 1:-1] = self.slopes * y.scales[:, None] / x.scales[1:]
        residual, explained, penalty = (
            np.ldexp(each, -2 * y.exponents).tolist()
            for each in (self.residual, self.explained, self.penalty)
        )
        totals = self.residual + self.explained
        cancels = (self.sizes**2 > 1e6 * totals).tolist()
        is_close = ((self.sizes + np.sqrt(totals)) ** 2 >= 1e7 * self.residual).tolist()
        solutions = [
            Solution(
                self.solver,
                Line(coefficients[k], x.followed_by(y[k : k + 1]), cancels[k], is_close[k]),
                Sums(
                    residual[k],
                    explained[k],
                    penalty[k],
                    self.weight,
                    y.exponents.item(k),
                    *self.weighting,
                ),
                self.ridges.item(k),
                df_model=None if math.isnan(df_model) else df_model,
                error=self.errors.item(k),
                without_inference=SHRUNK,
            )
            for k, df_model in enumerate(self.df_model.tolist())
        ]
        if self.solver != "dual":
            aliased = tuple(np.flatnonzero(self.x.squares == 0).tolist())
            for each in solutions:
                each.aliased, each.if_aliased = aliased, "min_norm"
        if self.products and width <= MAX_COLUMNS:
            # Moments grow with the square of their width, so the responses share them in groups.
            for first in range(0, count, step := max(RESPONSES_AT_ONCE, width)):
                group = slice(first, first + step)
                factor = self._factor(self.products, group, x.followed_by(y[group]))
                for target, each in enumerate(solutions[group], 1 + width):
                    each.factor, each.target, each.is_precise = factor, target, self.is_precise
                    each.route = "fast" if self.is_precise else "refined"
        return solutions

    def _scaling(self, totals: Totals) -> Scaling:
        scaling = Scaling.of_sizes(np.abs(totals.shifts) + np.sqrt(totals.squares / self.weight))
        return scaling.with_shifts(totals.shifts * scaling.scales)

    def _factor(self, products: Products, group: slice, scaling: Scaling) -> Factor:
        """Of the moments that the direct solver would have summed, so that rows can be added."""
        x, y, scales = self.x, Totals(*(each[group] for each in self.y)), scaling.scales
        width, sums = len(x.sums), np.concatenate([[self.weight], x.sums, y.sums])
        squares = np.concatenate([[self.weight], x.squares, y.squares]) * scales * scales
        leading = np.outer(sums, np.append(1.0, x.sums * (self.intercept / self.weight)))
        leading[1 : 1 + width, 1:] += products.gram
        leading[1 + width :, 1:] += products.cross[group]
        leading *= scales[:, None]
        leading *= scales[: 1 + width]
        gram = triangle.allocate(len(sums))
        for row, values in enumerate(leading):
            start = triangle.row_start(row)
            gram[0, start : start + min(row, 1 + width)] = values[:row]
            gram[0, start + row] = squares[row]
        roundings = np.concatenate([[0.0], x.roundings, y.roundings])
        noise = products.epsilon * squares
        moments = Moments(width, gram, scaling, *self.weighting, noise, False, roundings)
        varies = column_norms(moments, self.intercept).is_varying
        penalties = with_penalties(moments, self.ridges.item(0))[1] * varies
        return factorise_roughly(moments, self.intercept, width, penalties) or factorise(
            moments, self.intercept, None, penalties
        )
