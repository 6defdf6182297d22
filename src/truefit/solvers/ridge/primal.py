"""The normal equations, (XᵀWX + ridge·I)·slopes = XᵀWY, for more rows than columns."""

import itertools
from typing import Any

import numpy as np

from truefit.base import threads
from truefit.kernels.panels import UPPER_RIGHT
from truefit.moments.precision import TooCoarse
from truefit.moments.products import Panels
from truefit.solvers.ridge.fits import Products
from truefit.solvers.ridge.inverses import CholeskyInverse, Inverse, row_squares
from truefit.solvers.ridge.problem import RANGE, Problem, blocks, sum_error
from truefit.solvers.ridge.system import ROW_ERROR, Estimate, LeftOut, System

_RIDGES_AT_ONCE = 4  # that share a pass over the rows, each with matrices of its own
_TASK_ROWS = 192


class Primal(System):
    solver = "direct"

    def __init__(self, problem: Problem) -> None:
        self.problem, width, count = problem, problem.width, problem.y.width
        self.epsilon, self._blocks = sum_error(problem.count), blocks(problem.count, width + count)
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

    def _noise(self, inverse: Inverse) -> np.ndarray:
        """As in `Moments`."""
        return self.epsilon * (self.x.squares + np.min(inverse.ridges)) + inverse.noise

    def _estimate(self, inverse: Inverse) -> Estimate:
        # A ridge that is lost in the values' roundings does not keep a column from being aliased.
        rounded = self.problem.tolerances(self.x) ** 2
        if not np.max(inverse.squares(rounded, rounded)) * self.problem.width**3 < 1:
            raise TooCoarse
        slopes, noise = inverse.solve(Panels.of(self.cross.T)), self._noise(inverse)
        squares_error = self.epsilon * self.y.squares + np.einsum(
            "ij,ij,j->i", slopes, slopes, noise
        )
        error = np.sqrt(inverse.squares(self.problem.spreads(self.x) ** 2, noise) * squares_error)
        gained = np.einsum("ij,ij->i", slopes, self.cross) + inverse.ridges * row_squares(slopes)
        residual = np.maximum(self.problem.spreads(self.y) ** 2 - gained, 0)
        return Estimate(slopes, residual, squares_error + error * np.sqrt(self.y.squares), error)

    def _contraction(self, inverse: Inverse) -> Any:
        noise = self._noise(inverse)
        return np.sqrt(inverse.squares(noise, noise))

    def _refine(self, inverse: Inverse, estimate: Estimate, contraction: Any) -> Estimate:
        gradient, residual = self._gradient(estimate.slopes)
        gradient -= np.reshape(inverse.ridges, (-1, 1)) * estimate.slopes
        step, spreads = inverse.solve(Panels.of(gradient.T)), self.problem.spreads(self.x)
        slopes, squares = estimate.slopes + step, self.x.squares
        # The residuals' roundings act as changes to y, and the gradient's as changes to XᵀWY.
        rounding = ROW_ERROR * np.sqrt(
            self.y.squares + np.einsum("ij,ij,j->i", slopes, slopes, squares)
        )
        sensitivity = inverse.squares(spreads**2, squares + np.min(inverse.ridges))
        through_y = rounding * (len(spreads) * sensitivity) ** 0.25
        loss = residual + inverse.ridges * row_squares(slopes)
        error = contraction * self._step_sizes(step) + through_y
        error += ROW_ERROR * np.sqrt(sensitivity * loss)
        # The step lowers the loss by this much, and moves some of it to or from the penalty.
        decrease = np.einsum("ij,ij->i", step, gradient)
        moved = inverse.ridges * np.einsum("ij,ij->i", step, 2 * slopes - step)
        residual_error = 2 * rounding * np.sqrt(residual) + contraction * np.abs(decrease)
        return Estimate(slopes, np.maximum(residual - decrease - moved, 0), residual_error, error)

    def _gradient(self, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The centred predictors' weighted products with the residuals, and the residuals' own."""
        problem, negated, gradient = self.problem, Panels.of(-slopes.T), np.zeros(slopes.shape)
        depth = self._blocks[0].stop
        x, residuals = Panels(depth, problem.width), Panels(depth, len(slopes))
        for rows in self._blocks:
            predictors, values = self._centred(rows)
            Panels.of(predictors.T).add_times(negated, values)
            residuals.fill(values, problem.roots[rows])
            residuals.add_times(x.fill(predictors, problem.roots[rows]), gradient)
        return gradient, residuals.squares

    def _centred(self, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """Copies of the predictors and responses."""
        problem = self.problem
        x, y = problem.predictors(rows).astype(float), problem.y[rows, :].astype(float, order="C")
        for values, totals in (x, self.x), (y, self.y):
            values -= totals.shifts
            values -= problem.offsets(totals)
        return x, y

    def _df_model(self, inverse: Inverse) -> Any:
        return self.problem.intercept + self.problem.width - inverse.ridges * inverse.trace

    def _products(self) -> Products | None:
        return Products(self.matrix, self.cross, self.epsilon)

    def leave_one_out(self, given: np.ndarray, keeps_residuals: bool) -> LeftOut:
        problem, inverses = self.problem, self._choleskys(self.problem.ridges(given))
        shape = problem.count, problem.y.width, len(given)
        kept, parts = np.empty(shape) if keeps_residuals else None, []
        for first in range(0, len(given), _RIDGES_AT_ONCE):
            some = list(itertools.islice(inverses, _RIDGES_AT_ONCE))
            parts.append(self._leave_out(some, None if kept is None else kept[..., first:]))
        squares, errors = zip(*parts, strict=True)
        return LeftOut(
            np.ldexp(np.vstack(squares).T, problem.weighting.exponent), kept, max(errors)
        )

    def _leave_out(
        self, inverses: list[CholeskyInverse], kept: np.ndarray | None
    ) -> tuple[np.ndarray, float]:
        """Each is the ordinary residual over one minus the leverage."""
        problem, cross = self.problem, Panels.of(self.cross.T, factors=-np.ones(len(self.matrix)))
        negated = [Panels.of(each.panels.times(cross)) for each in inverses]
        triangles = [Panels.of(each.triangle.T) for each in inverses]

        def task(start: int, stop: int) -> tuple[np.ndarray, float]:
            predictors, y = self._centred(rows := slice(start, stop))
            x, squares, least = Panels.of(predictors.T), np.empty((len(inverses), len(y.T))), 1.0
            for which, (slopes, triangle) in enumerate(zip(negated, triangles, strict=True)):
                distances = row_squares(x.times(triangle, shape=UPPER_RIGHT))
                leverages = problem.weights[rows] * (distances + problem.intercept / problem.weight)
                complements = np.maximum(1 - leverages, 2.0**-53)
                x.add_times(slopes, residuals := y.copy())
                squares[which] = Panels.of(
                    residuals, None, problem.roots[rows] / complements
                ).squares
                least = min(least, complements.min())
                if kept is not None:
                    kept[rows, :, which] = residuals / complements[:, None]
            return squares, least

        work = problem.width * (problem.width / 2 + problem.y.width) * len(inverses)
        squares, least = np.zeros((len(inverses), problem.y.width)), 1.0
        for more, own in threads.in_order(task, threads.spans(problem.count, work, _TASK_ROWS)):
            squares, least = squares + more, min(least, own)
        # A close fit's residuals are small differences.
        closeness = np.sqrt((self.y.squares / squares.clip(1 / RANGE**2)).max(initial=1))
        return squares, max(map(self._contraction, inverses)) * closeness / least
