"""The normal equations of float32 columns, factorised in float32 and refined in float64.

The factor only has to shrink the error at each step. The digits come from the rows' own gradient.
"""

from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from truefit.base import threads
from truefit.kernels.columns import aligned
from truefit.kernels.lanes import LANES
from truefit.kernels.panels import add_gradient
from truefit.moments.precision import TooCoarse
from truefit.moments.products import Panels, layout_of, row_squares
from truefit.solvers.ridge.inverses import Inverse
from truefit.solvers.ridge.primal import Primal
from truefit.solvers.ridge.problem import Problem
from truefit.solvers.ridge.system import Estimate

_BLOCK_ROWS, _TASK_ROWS = 1024, 256
_PROBES = 8
_RANGE = 1e25  # of squares either side of 1, within which float32 keeps its precision


class Float32Inverse(Inverse):
    """It overwrites the matrix, whose norms it then estimates from random right-hand sides."""

    trace = np.nan

    def __init__(self, matrix: np.ndarray, ridge: float) -> None:
        self.ridges, self._scales = ridge, np.sqrt(matrix.diagonal() + ridge, dtype=float)
        np.fill_diagonal(matrix, self._scales**2)
        self._factor, failure = lapack.spotrf(matrix, lower=True, overwrite_a=True, clean=False)
        if failure or not 1 / _RANGE < ridge < _RANGE:
            raise TooCoarse
        probes = np.random.default_rng(0).normal(size=(_PROBES, len(matrix)))
        self._responses = np.square(self._solve(probes * self._scales)).mean(axis=0)

    def _solve(self, rows: np.ndarray) -> np.ndarray:
        sizes = np.abs(rows).max(axis=1, keepdims=True).clip(1e-300)  # for float32's range
        return lapack.spotrs(self._factor, (rows / sizes).T, lower=True)[0].T * sizes

    def solve(self, right: Panels) -> np.ndarray:
        return self._solve(right.matrix().T)

    def squares(self, rows: np.ndarray, columns: np.ndarray) -> float:
        # The probes have one chance in 1,000 of showing under a tenth of one direction's share.
        return float(10 * (self._responses @ rows) * (columns / self._scales**2).max())


class Float32Primal(Primal):
    """For one array of predictors, and one ridge. It has no degrees of freedom and no moments."""

    solver = "iterative"

    def __init__(self, problem: Problem) -> None:
        self.problem, self.epsilon, self._array = problem, 2.0**-21, problem.x[:, :]
        width, self._shifts = problem.width, problem.shifts(problem.x)
        y_shifts = problem.shifts(problem.y)
        self._responses = np.subtract(problem.y[:, :].T, y_shifts[:, None], order="C")
        self.y = problem.totals(
            y_shifts,
            np.sum(self._responses * problem.weights, axis=1),
            row_squares(self._responses * problem.roots),
            problem.y.roundings,
        )
        self._responses -= problem.offsets(self.y)[:, None]
        # These passes come before BLAS starts its threads, which would compete with ours.
        sums, rough = self._pass(np.ones(problem.count), np.zeros(width))[0], self._shifts
        means = (rough + sums * (problem.intercept / problem.weight)).astype("f4")
        self._shifts, sums = means.astype(float), sums - (means - rough) * problem.weight
        self._offsets = sums * (problem.intercept / problem.weight)
        self.cross = self._gradient(np.zeros((problem.y.width, width)))[0]

        self.matrix = np.zeros((width, width), "f4", order="F")
        block, roots = np.empty((_BLOCK_ROWS, width), "f4"), problem.roots.astype("f4")
        for start in range(0, problem.count, _BLOCK_ROWS):
            rows = self._array[start : start + _BLOCK_ROWS]
            rows = np.subtract(rows, means, out=block[: len(rows)])
            if problem.rows.weighting:
                rows *= roots[start : start + _BLOCK_ROWS, None]
            blas.ssyrk(1.0, rows.T, 1.0, self.matrix, lower=True, overwrite_c=True)
        gaps = self._offsets * problem.weight**0.5  # from rounding the means
        blas.ssyr(-1.0, gaps, lower=True, a=self.matrix, overwrite_a=True)
        centred = self.matrix.diagonal().astype(float)
        is_in_range = (centred > 1 / _RANGE) & (centred < _RANGE) & (centred > gaps**2)
        if not (is_in_range | (centred == 0) & (sums == 0)).all():
            raise TooCoarse
        self.x = problem.predictor_totals(self._shifts, sums, centred + sums * self._offsets)

    def _inverse(self, ridges: np.ndarray) -> Inverse:
        return Float32Inverse(self.matrix, ridges[0])

    def _refine(self, inverse: Inverse, estimate: Estimate, contraction: Any) -> Estimate:
        # Repeated values can make float32's sums worse than `epsilon`, so the step must be tiny.
        return super()._refine(inverse, estimate, 1.0)

    def _gradient(self, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gradient, squares = np.empty(slopes.shape), np.empty(len(slopes))
        for which, own in enumerate(slopes):
            products, total, squares[which] = self._pass(
                self._responses[which] + own @ self._offsets, own
            )
            gradient[which] = products - total * self._offsets
        return gradient, squares

    def _pass(self, y: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, float, float]:
        """The residuals' weighted products with the shifted columns, with ones and with itself."""
        array, weights, width = self._array, self.problem.weights, len(slopes)
        terms = [np.append(each, np.zeros(LANES)) for each in (self._shifts, slopes)]

        def task(start: int, stop: int) -> np.ndarray:
            layout = layout_of(array[start:stop])
            out, row = np.zeros(width + LANES + 2), aligned(width + LANES)
            work = np.empty(LANES)
            out[-2:] = add_gradient(layout, *terms, y[start:], weights[start:], out, row, work)
            return out

        spans = threads.spans(len(y), 8 * width, most=_TASK_ROWS)
        totals = np.sum(list(threads.in_order(task, spans)), axis=0)
        return totals[:width], totals[-2], totals[-1]

    def _products(self) -> None:
        return None
