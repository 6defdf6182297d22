"""Batch descent. The summary gives the exact gradient, so an epoch never reads the rows."""

import numpy as np

from truefit.descent.objective import Objective
from truefit.descent.settings import GradientDescent
from truefit.descent.stepper import Stepper
from truefit.kernels.descent_steps import ANCHOR, ANCHOR_GRADIENT, MEAN, batch_epochs

_WORK_AT_ONCE = 1e8  # multiply-adds, between which Ctrl-C is answered
_FIRST_EPOCHS, _MOST_EPOCHS = 256, 8192  # at once


class BatchStepper(Stepper):
    def __init__(self, objective: Objective, settings: GradientDescent, start: np.ndarray) -> None:
        super().__init__(objective, settings, start)
        self._hessian = np.zeros((objective.size, self.state.shape[1]))
        self._hessian[:, : objective.size] = objective.hessian
        self.epoch_cost = self._hessian.size
        if settings.is_automatic:
            self.choose_rate(objective.curvature, 1)

    def safe_curvature(self) -> float:
        return self.objective.curvature

    def advance(self, epochs: int, goal: float, ceiling: float) -> tuple[np.ndarray, np.ndarray]:
        most = min(self.steps + _FIRST_EPOCHS, _MOST_EPOCHS, 8 + _WORK_AT_ONCE // self.epoch_cost)
        count = min(epochs, self.steps_left, int(most))
        losses = np.empty(count)
        trail = np.empty((count if self.settings.keep_path else 0, self.objective.size))
        # The kernel works in float64 from a point whose loss and gradient are known exactly.
        self.vectors[ANCHOR], self.vectors[ANCHOR_GRADIENT] = self.position, self.gradient
        count = batch_epochs(
            self._hessian,
            self.state,
            self.rule,
            self.settings.is_accelerated,
            self.rates(count),
            self.steps,
            self.loss,
            goal,
            ceiling,
            losses,
            trail,
        )
        self.count_steps(count)
        self.position = self.vectors[MEAN].copy()
        self.loss, self.gradient = self.objective.measure(self.position)
        losses, trail = losses[:count], trail[:count]
        losses[-1] = self.loss
        if self.keeps_steps:
            self.step_losses.append(losses)
            self.step_path.append(trail)
        return losses, trail
