"""Stochastic and mini-batch descent.

The automatic form is SVRG: each epoch starts from an anchor whose full gradient is known, and a
batch estimates only how the gradient has changed since. That noise vanishes at the solution, so
the rate need not decay. The epoch ends at the mean of its second half, and the next anchor lies
further along the same way, by Nesterov's momentum.
"""

from abc import abstractmethod

import numpy as np

from truefit.descent.deck import Deck
from truefit.descent.objective import Objective
from truefit.descent.settings import GradientDescent
from truefit.descent.stepper import Stepper
from truefit.kernels import descent_steps as steps
from truefit.kernels.descent_steps import ANCHOR_GRADIENT, GRADIENT, MEAN, POSITION, VELOCITY

_RECOVERY = 1.2  # of a rate that was cut, after each good epoch
_MEMORIES_IN_EPOCH = 8  # momentum within an epoch must fade this many times over
MANY_STEPS = 4096
_ROW_OVERHEAD = 40  # what fetching a row costs, in multiply-adds


class StochasticStepper(Stepper):
    """Everything but the visits themselves. The state's positions are offsets from the anchor."""

    unaveraged = 2  # one over the share of an automatic epoch that comes before its mean

    def __init__(
        self, objective: Objective, settings: GradientDescent, start: np.ndarray, deck: Deck
    ) -> None:
        super().__init__(objective, settings, start)
        self._deck, self.batch = deck, settings.rows_in_batch(deck.visits)
        self.steps_in_epoch = settings.steps_in_epoch(deck.visits)
        self.boost = deck.visits / objective.weight  # which gives the weights a mean of 1
        self._anchor = np.zeros(objective.size)
        self._before, self._streak = (self.position, self.gradient), 0.0
        self.vectors[steps.PENALTY] = objective.penalties
        self.epoch_cost = deck.visits * (objective.size + _ROW_OVERHEAD)
        if settings.is_automatic:
            self._choose_rule()
        self._full_rate = self.rate

    @abstractmethod
    def visit_rows(self) -> None:
        """Take an epoch's steps, which leave its result in `vectors[MEAN]`."""

    def safe_curvature(self) -> float:
        return self.objective.curvature + self._noise()

    def _noise(self) -> float:
        """How much more curvature a batch may have than the whole."""
        visits, batch = self._deck.visits, self.batch
        unseen = 1.0 if self.settings.replace else (visits - batch) / max(visits - 1, 1)
        return self._deck.steepest() * self.boost * unseen / batch

    def _choose_rule(self) -> None:
        curvature, noise = self.objective.curvature, self._noise()
        if self.settings.is_accelerated and noise < curvature:
            # Curvature, not noise, is what limits a batch's step, and momentum gets past that.
            fading = max(noise / curvature, _MEMORIES_IN_EPOCH / self.steps_in_epoch)
            self.rule[steps.MOMENTUM], self.rule[steps.NESTEROV] = max(1 - fading, 0.0), True
        if self.settings.is_accelerated and self.steps_in_epoch > MANY_STEPS:
            self.rule[steps.AVERAGE_EVERY] = 16  # neighbouring positions are nearly the same
        self.choose_rate(curvature + noise / (1 - self.rule[steps.MOMENTUM]), self.steps_in_epoch)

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
        momentum, (position, gradient) = steps.look_ahead(self._streak), self._before
        self._anchor = self.position + momentum * (self.position - position)
        self.vectors[ANCHOR_GRADIENT] = self.gradient + momentum * (self.gradient - gradient)
        # The padding too, where an epoch that overflowed has left NaN.
        self.state[POSITION] = self.state[MEAN] = self.state[VELOCITY] = self.state[GRADIENT] = 0.0
        count = min(self.steps_in_epoch, self.steps_left)
        self.rule[steps.AVERAGE_FROM] = self.steps + count // self.unaveraged
        position = self._epoch()
        loss, gradient = self.objective.measure(position)
        if loss <= self.loss:
            self._before, self._streak = (self.position, self.gradient), self._streak + 1
            self.position, self.loss, self.gradient = position, loss, gradient
            self.rate = min(self.rate * _RECOVERY, self._full_rate)
            return
        # The epoch is undone. Either the momentum overshot, or the rate is too bold for these rows.
        self._streak = 0.0
        if not momentum:
            self.rate /= 2
        if self.settings.keep_step_losses:
            self.step_losses[-1][-1] = self.loss
        if self.settings.keep_path == "steps":
            self.step_path[-1][-1] = self.position

    def _anchored_epoch(self) -> None:
        """With the user's own rule, which carries its state from one epoch to the next."""
        self._anchor = self._anchor + self.vectors[POSITION]
        self.vectors[MEAN] -= self.vectors[POSITION]
        self.vectors[POSITION] = 0.0
        self.vectors[ANCHOR_GRADIENT] = self.objective.measure(self._anchor)[1]
        before, self.position = self.loss, self._epoch()
        self.loss, self.gradient = self.objective.measure(self.position)
        self.rate = min(self.rate * (_RECOVERY if self.loss <= before else 0.5), self._full_rate)

    def _epoch(self) -> np.ndarray:
        self.visit_rows()
        return self._anchor + self.vectors[MEAN]

    def keep(self, offsets: np.ndarray) -> None:
        """Record some steps."""
        positions = offsets + self._anchor
        if self.settings.keep_step_losses:
            self.step_losses.append(self.objective.losses(positions))
        if self.settings.keep_path == "steps":
            self.step_path.append(positions)
