"""Stochastic and mini-batch descent.

The automatic form is SVRG: each epoch starts from an anchor whose full gradient is known, and a
batch estimates only how the gradient has changed since. That noise vanishes at the solution, so
the rate need not decay. The epoch ends at the mean of its second half, and the next anchor lies
further along the same way, by Nesterov's momentum.
"""

from abc import abstractmethod

import numpy as np

from truefit.kernels.descent_steps import nesterov_momentum
from truefit.model.descent_settings import GradientDescent
from truefit.solvers.descent.moments_stepper import MomentsStepper
from truefit.solvers.descent.objective import Objective
from truefit.solvers.descent.sampler import Sampler

_RECOVERY = 1.2  # of a rate that was cut, after each good epoch
_MEMORIES_IN_EPOCH = 8  # momentum within an epoch must fade this many times over
MANY_STEPS = 4096
_ROW_OVERHEAD = 40  # what fetching a row costs, in multiply-adds


class StochasticStepper(MomentsStepper):
    """Everything but the visits themselves. The state's positions are offsets from the anchor."""

    burn_in = 0.5  # the share of an automatic epoch that comes before its mean

    def __init__(
        self, objective: Objective, settings: GradientDescent, start: np.ndarray, sampler: Sampler
    ) -> None:
        super().__init__(
            objective, settings, start, sampler.visits * (objective.size + _ROW_OVERHEAD)
        )
        self._sampler, self.batch = sampler, settings.rows_in_batch(sampler.visits)
        self.steps_in_epoch = settings.steps_in_epoch(sampler.visits)
        self.weight_scale = sampler.visits / objective.weight  # which gives the weights a mean of 1
        self._anchor = np.zeros(objective.size)
        self._before, self._since_restart = (self.position, self.gradient), 0
        self.state.penalty[:] = objective.penalties
        if settings.is_automatic:
            self._choose_rule()
        self._full_rate = self.rate

    @abstractmethod
    def visit_rows(self) -> None:
        """Take an epoch's steps, which leave its result in `state.mean`."""

    def batch_curvature(self) -> float:
        return self.objective.curvature + self._noise()

    def _noise(self) -> float:
        """How much more curvature a batch may have than the whole."""
        variance = self.settings.sampling_variance(self._sampler.visits)
        return self._sampler.largest_curvature() * self.weight_scale * variance

    def _choose_rule(self) -> None:
        curvature, noise = self.objective.curvature, self._noise()
        if self.settings.is_accelerated and noise < curvature:
            # Curvature, not noise, is what limits a batch's step, and momentum gets past that.
            fading = max(noise / curvature, _MEMORIES_IN_EPOCH / self.steps_in_epoch)
            self.rule = self.rule._replace(momentum=float(max(1 - fading, 0)), nesterov=True)
        if self.settings.is_accelerated and self.steps_in_epoch > MANY_STEPS:
            self.rule = self.rule._replace(average_every=16)  # neighbours are nearly the same
        self.choose_rate(curvature + noise / (1 - self.rule.momentum), self.steps_in_epoch)

    def advance(self, epochs: int, goal: float, ceiling: float) -> tuple[np.ndarray, np.ndarray]:
        if self.settings.is_accelerated:
            self._accelerated_epoch()
        elif self.settings.is_automatic:
            self._anchored_epoch()
        else:
            self.position = self._epoch()
            self.loss, self.gradient = self.objective.measure(self.position)
        return np.array([self.loss]), self.position[None]

    def _accelerated_epoch(self) -> None:
        momentum, (position, gradient) = nesterov_momentum(self._since_restart), self._before
        self._anchor = self.position + momentum * (self.position - position)
        self.state.anchor_gradient[:] = self.gradient + momentum * (self.gradient - gradient)
        # The padding too, where an epoch that overflowed has left NaN.
        padded = self.padded
        padded.position[:] = padded.mean[:] = padded.velocity[:] = padded.gradient[:] = 0.0
        count = min(self.steps_in_epoch, self.steps_left)
        self.rule = self.rule._replace(average_from=self.steps + int(count * self.burn_in))
        position = self._epoch()
        loss, gradient = self.objective.measure(position)
        if loss <= self.loss:
            self._before, self._since_restart = (
                (self.position, self.gradient),
                self._since_restart + 1,
            )
            self.position, self.loss, self.gradient = position, loss, gradient
            self.rate = min(self.rate * _RECOVERY, self._full_rate)
            return
        # The epoch is undone. Either the momentum overshot, or the rate is too bold for these rows.
        self._since_restart = 0
        if not momentum:
            self.rate /= 2
        if self.settings.keep_step_losses:
            self.step_losses[-1][-1] = self.loss
        if self.settings.keep_path == "steps":
            self.step_path[-1][-1] = self.position

    def _anchored_epoch(self) -> None:
        """With the user's own rule, which carries its state from one epoch to the next."""
        self._anchor = self._anchor + self.state.position
        self.state.mean[:] -= self.state.position
        self.state.position[:] = 0.0
        self.state.anchor_gradient[:] = self.objective.measure(self._anchor)[1]
        before, self.position = self.loss, self._epoch()
        self.loss, self.gradient = self.objective.measure(self.position)
        self.rate = min(self.rate * (_RECOVERY if self.loss <= before else 0.5), self._full_rate)

    def _epoch(self) -> np.ndarray:
        self.visit_rows()
        return self._anchor + self.state.mean

    def keep(self, offsets: np.ndarray) -> None:
        """Record some steps."""
        positions = offsets + self._anchor
        if self.settings.keep_step_losses:
            self.step_losses.append(self.objective.losses(positions))
        if self.settings.keep_path == "steps":
            self.step_path.append(positions)
