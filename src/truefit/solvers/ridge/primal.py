"""The normal equations, (XᵀWX + ridge·I)·slopes = XᵀWY, for more rows than columns."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from truefit.moments.precision import TooCoarse, has_digits_to_spare
from truefit.moments.products import Panels, row_squares
from truefit.solvers.ridge.fits import Products
from truefit.solvers.ridge.inverses import Inverse
from truefit.solvers.ridge.leave_one_out import leave_out
from truefit.solvers.ridge.problem import Problem, Totals, blocks, sum_error
from truefit.solvers.ridge.split_products import SplitProduct, can_be_split, split_error
from truefit.solvers.ridge.system import ROW_ERROR, Detail, Estimate, LeftOut, System


class Primal(System):
    solver = "direct"
    best_regression: tuple[np.ndarray, np.ndarray]  # what `regress` gave

    def __init__(self, problem: Problem) -> None:
        self.problem, width, count = problem, problem.width, problem.y.width
        self.epsilon = sum_error(problem.count)
        x_shifts = problem.on_every_predictor(problem.shifts(problem.x), 0.0)
        y_shifts, depth = problem.shifts(problem.y), self._blocks[0].stop
        x, y = Panels(depth, width, x_shifts), Panels(depth, count, y_shifts)
        self.matrix, self.cross = np.zeros((width, width)), np.zeros((count, width))
        for rows in self._blocks:
            x.fill(problem.predictors(rows), problem.roots[rows])
            y.fill(problem.y[rows, :], problem.roots[rows])
            x.add_times(x, self.matrix)
            y.add_times(x, self.cross)
        self.x = problem.predictor_totals(x_shifts, x.sums, x.squares)
        self.y = problem.totals(y_shifts, y.sums, y.squares, problem.y.roundings)
        offsets = Panels.of(-problem.offsets(self.x)[None])
        for sums, products in (x.sums, self.matrix), (y.sums, self.cross):
            Panels.of(sums[None]).add_times(offsets, products)

    @cached_property
    def _blocks(self) -> list[slice]:
        return blocks(self.problem.count, self.problem.width + self.problem.y.width)

    @cached_property
    def _right(self) -> Panels:
        return Panels.of(self.cross.T)

    def regress(self, inverse: Inverse) -> tuple[np.ndarray, np.ndarray]:
        """The slopes, and the residual sums of squares."""
        slopes = inverse.solve(self._right)
        gained = np.einsum("ij,ij->i", slopes, self.cross) + inverse.ridges * row_squares(slopes)
        return slopes, np.maximum(self.problem.spreads(self.y) ** 2 - gained, 0)

    def _noise(self, inverse: Inverse) -> np.ndarray:
        """As in `Moments`."""
        return self.epsilon * (self.x.squares + np.min(inverse.ridges)) + inverse.noise

    def _estimate(self, inverse: Inverse) -> Estimate:
        # A ridge that is lost in the values' roundings does not keep a column from being aliased.
        if not inverse.share_of_roundings(self.problem.tolerances(self.x)) < 0.5:
            raise TooCoarse
        slopes, residual = (
            self.best_regression if inverse is self.best_inverse else self.regress(inverse)
        )
        noise = self._noise(inverse)
        squares_error = self.epsilon * self.y.squares + row_squares(slopes, noise)
        error = np.sqrt(inverse.squares(self.problem.spreads(self.x) ** 2, noise) * squares_error)
        return Estimate(slopes, residual, squares_error + error * np.sqrt(self.y.squares), error)

    def contraction(self, inverse: Inverse) -> Any:
        noise = self._noise(inverse)
        return np.sqrt(inverse.squares(noise, noise))

    def _refine(self, inverse: Inverse, estimate: Estimate, contraction: Any) -> Estimate:
        problem, squares, spreads = self.problem, self.x.squares, self.problem.spreads(self.x)
        # The residuals' roundings act as changes to y, and the gradient's as changes to XᵀWY.
        sensitivity = inverse.squares(spreads**2, squares + np.min(inverse.ridges))
        lengths = row_squares(estimate.slopes)
        loss = estimate.residual + estimate.residual_error + inverse.ridges * lengths
        of_gradient, find = ROW_ERROR * np.sqrt(sensitivity * loss), self._gradient
        relative = self._relative(of_gradient, self._sizes(estimate.slopes))
        if not has_digits_to_spare(relative.max()) and can_be_split(problem):
            of_sums = split_error(problem) * np.sqrt(sensitivity * self.y.squares)
            of_penalty = np.sqrt(inverse.squares(spreads**2, np.ones(len(spreads))) * lengths)
            of_gradient = ROW_ERROR * (of_sums + inverse.ridges * of_penalty)
            find = self._split_gradient
        gradient, residual = find(estimate.slopes)
        gradient -= np.reshape(inverse.ridges, (-1, 1)) * estimate.slopes
        step = inverse.solve(Panels.of(gradient.T))
        slopes = estimate.slopes + step
        rounding = ROW_ERROR * np.sqrt(self.y.squares + row_squares(slopes, squares))
        through_y = rounding * (len(spreads) * sensitivity) ** 0.25
        error = contraction * self._sizes(step) + through_y + of_gradient
        # The step lowers the loss by this much, and moves some of it to or from the penalty.
        decrease = np.einsum("ij,ij->i", step, gradient)
        moved = inverse.ridges * np.einsum("ij,ij->i", step, 2 * slopes - step)
        residual_error = 2 * rounding * np.sqrt(residual) + contraction * np.abs(decrease)
        return Estimate(slopes, np.maximum(residual - decrease - moved, 0), residual_error, error)

    def _gradient(self, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The centred predictors' weighted products with the residuals, and the residuals' own."""
        problem, gradient, depth = self.problem, np.zeros(slopes.shape), self._blocks[0].stop
        x, residuals = Panels(depth, problem.width), Panels(depth, len(slopes))
        for rows, predictors, values in self._residuals(slopes):
            residuals.fill(values, problem.roots[rows])
            residuals.add_times(x.fill(predictors, problem.roots[rows]), gradient)
        return gradient, residuals.squares

    def _split_gradient(self, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same, for nearly collinear columns under a small ridge."""
        gradient = SplitProduct(self.problem, self.x, slice(None), self.y.squares)
        squares = np.zeros(len(slopes))
        for rows, _, values in self._residuals(slopes):
            gradient.add(rows, values)
            squares += row_squares(values.T)
        return gradient.total(), squares

    def _residuals(self, slopes: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Blocks of rows, with their centred predictors and their residuals."""
        negated = self.negated(slopes)
        for rows in self._blocks:
            predictors, values = self.centred_predictors(rows), self.centred_responses(rows)
            Panels.of(predictors.T).add_times(negated, values)
            yield rows, predictors, values

    @staticmethod
    def negated(slopes: np.ndarray) -> Panels:
        """As the right side of a product that takes fitted values from the responses."""
        return Panels.of(slopes.T, factors=-np.ones(slopes.shape[1]))

    def centred_predictors(self, rows: slice) -> np.ndarray:
        return self._centred(self.problem.predictors(rows), self.x)

    def centred_responses(self, rows: slice) -> np.ndarray:
        return self._centred(self.problem.y[rows, :], self.y)

    def _centred(self, values: np.ndarray, totals: Totals) -> np.ndarray:
        values = np.subtract(values, totals.shifts, order="C")
        values -= self.problem.offsets(totals)
        return values

    def _df_model(self, inverse: Inverse) -> Any:
        return self.problem.intercept + self.problem.width - inverse.ridges * inverse.trace

    def _products(self) -> Products | None:
        return Products(self.matrix, self.cross, self.epsilon)

    def leave_one_out(self, ridges: np.ndarray, detail: Detail) -> LeftOut:
        return leave_out(self, ridges, detail)
