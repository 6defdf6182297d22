"""Gradient descent where there are no moments. A position is [slopes, intercept]."""

import math
from abc import abstractmethod
from functools import cached_property

import numpy as np

from truefit.kernels.descent_steps import nesterov_momentum
from truefit.kernels.sparse_rows import inner
from truefit.model.descent_settings import GradientDescent
from truefit.solvers.descent.eigenvalue import largest_eigenvalue
from truefit.solvers.descent.stepper import Stepper
from truefit.solvers.iterative.quadratic import Quadratic

_MARGIN = 1.05  # on a rough estimate of the curvature, which is from below


class WideStepper(Stepper):
    default_epochs, exact_solver = 1000, "iterative"

    def __init__(
        self, quadratic: Quadratic, settings: GradientDescent, position: np.ndarray
    ) -> None:
        super().__init__(settings)
        self.quadratic, self.exponent = quadratic, int(quadratic.scaling.exponents[-1])
        self.null_loss = quadratic.total / (2 * quadratic.weight)
        # How far a unit of gradient moves each parameter: standardised, or in the user's units.
        if settings.is_automatic:
            self.metric = np.append(
                quadratic.inverse_diagonal, quadratic.intercept / quadratic.weight
            )
        else:
            units = np.ldexp(1.0, 2 * quadratic.scaling.exponents[quadratic.columns])
            self.metric = np.append(units, quadratic.intercept) / quadratic.weight
        self.move_to(position)

    @abstractmethod
    def epoch(self) -> None: ...

    def advance(self, epochs: int, goal: float, ceiling: float) -> tuple[np.ndarray, np.ndarray]:
        self.epoch()
        # Past the ceiling, the parameters may overflow in the user's units.
        return np.array([self.loss]), self.position[None][: int(self.loss < ceiling)]

    def move_to(self, position: np.ndarray) -> None:
        quadratic, slopes = self.quadratic, position[:-1]
        constant = quadratic.constant(slopes)
        if self.settings.is_automatic:  # standardised columns leave the intercept nothing to learn
            position = np.append(slopes, constant)
        self.position, (gradient, self.sums) = position, quadratic.measure(slopes, position[-1])
        total = quadratic.weight * (position[-1] - constant)
        self.gradient = np.append(gradient + quadratic.means * total, total)
        self.squared_norm = quadratic.squared_norm(gradient) + total * total / quadratic.weight
        self.loss = (self.sums.residual + self.sums.penalty) / (2 * quadratic.weight)

    def params(self, positions: np.ndarray | None = None) -> np.ndarray:
        first = 1 - self.quadratic.intercept
        if positions is None:
            return self.quadratic.line(self.position[:-1], self.position[-1]).params()[first:]
        rows = [self.quadratic.line(each[:-1], each[-1]).params() for each in positions]
        return np.reshape(rows, (-1, self.quadratic.scaling.width - 1))[:, first:]

    def may_be_within(self, excess: float) -> bool:
        """The squared gradient would be the excess if the standardised columns were orthogonal."""
        return self.squared_norm / (2 * self.quadratic.weight) <= excess

    def curvature(self) -> float:
        return self._curvature

    def known_curvature(self) -> float:
        """That along the gradient, where a descent that is diverging soon has nearly the most."""
        direction = self.gradient * np.sqrt(self.metric)
        length = inner(direction, direction)
        along = inner(self._hessian_times(direction), direction) / length if length else 0.0
        return self.curvature() if along * self.rate > 1 else along

    @cached_property
    def _curvature(self) -> float:
        tol = 1e-3 if self.settings.is_automatic else 1e-6
        return largest_eigenvalue(self._hessian_times, len(self.metric), tol)

    def _hessian_times(self, vector: np.ndarray) -> np.ndarray:
        """In the coordinates where the steps are plain ones."""
        quadratic, roots = self.quadratic, np.sqrt(self.metric)
        direction, total = vector * roots, 0.0
        if not self.settings.is_automatic:
            total = quadratic.weight * (direction[-1] + inner(quadratic.means, direction[:-1]))
        product = quadratic.curvature(direction[:-1])[0]
        return np.append(product + quadratic.means * total, total) * roots


class WideBatch(WideStepper):
    """Plain steps at a given rate, or Nesterov's with restarts at the automatic one."""

    def __init__(
        self, quadratic: Quadratic, settings: GradientDescent, position: np.ndarray
    ) -> None:
        super().__init__(quadratic, settings, position)
        if settings.is_automatic:
            self.rate = 1 / (_MARGIN * self.curvature() or math.inf)
        self._before, self._since_restart = (self.position, self.gradient), 0

    def epoch(self) -> None:
        momentum, loss = nesterov_momentum(self._since_restart), self.loss
        now = self.position, self.gradient
        position, gradient = (
            a + momentum * (a - b) for a, b in zip(now, self._before, strict=True)
        )
        self.move_to(position - self.rates(1)[0] * self.metric * gradient)
        self.count_steps(1)
        if self.settings.is_automatic:
            self._before = now
            self._since_restart = self._since_restart + 1 if self.loss <= loss else 0
            if self.loss > loss * (1 + 1e-9) and not momentum:
                self.rate /= 2
