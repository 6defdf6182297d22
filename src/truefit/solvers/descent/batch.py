"""Batch descent. The moments give the exact gradient, so an epoch never reads the rows."""

import numpy as np

from truefit.kernels.descent_steps import batch_epochs
from truefit.model.descent_settings import GradientDescent
from truefit.solvers.descent.moments_stepper import MomentsStepper, padded_vectors
from truefit.solvers.descent.objective import Objective

_WORK_AT_ONCE = 1e8  # multiply-adds, between which Ctrl-C is answered
_FIRST_EPOCHS, _MOST_EPOCHS = 256, 8192  # at once


class BatchStepper(MomentsStepper):
    def __init__(self, objective: Objective, settings: GradientDescent, start: np.ndarray) -> None:
        self._hessian, self._since_restart = padded_vectors(objective.size, objective.size), 0
        self._hessian[:, : objective.size] = objective.hessian
        super().__init__(objective, settings, start, self._hessian.size)
        if settings.is_automatic:
            self.choose_rate(objective.curvature, 1)

    def advance(self, epochs: int, goal: float, ceiling: float) -> tuple[np.ndarray, np.ndarray]:
        most = min(self.steps + _FIRST_EPOCHS, _MOST_EPOCHS, 8 + _WORK_AT_ONCE // self.epoch_cost)
        count = min(epochs, self.steps_left, int(most))
        losses = np.empty(count)
        path = np.empty((count if self.settings.keep_path else 0, self.objective.size))
        # The kernel works in float64 from a point whose loss and gradient are known exactly.
        self.state.anchor[:], self.state.anchor_gradient[:] = self.position, self.gradient
        count, self._since_restart = batch_epochs(
            self._hessian,
            self.padded,
            self.rule,
            self.settings.is_accelerated,
            self._since_restart,
            self.rates(count),
            self.steps,
            self.loss,
            goal,
            ceiling,
            losses,
            path,
        )
        self.count_steps(count)
        self.position = self.state.mean.copy()
        self.loss, self.gradient = self.objective.measure(self.position)
        losses, path = losses[:count], path[:count]
        losses[-1] = self.loss
        if self.keeps_steps:
            self.step_losses.append(losses)
            self.step_path.append(path)
        return losses, path
