"""What batch and stochastic descent share: the state, the rule and the rates."""

import math
from abc import ABC, abstractmethod

import numpy as np

from truefit.descent.objective import Objective
from truefit.descent.settings import GradientDescent
from truefit.kernels import descent_steps as steps
from truefit.kernels.columns import aligned
from truefit.kernels.lanes import LANES
from truefit.schedules import multiples

_ADAM_MOMENTUM = 0.9
_ADAM_RATE = 0.1  # of the response's spread, for a whole epoch


class Pace:
    """The count of steps, and the rate of each."""

    def __init__(self, settings: GradientDescent) -> None:
        self.settings, self.steps, self.steps_left = settings, 0, settings.max_steps or 2**62
        self.rate = 0.0 if settings.is_automatic else float(settings.learning_rate)

    def rates(self, count: int) -> np.ndarray:
        """For the next `count` steps."""
        if self.settings.schedule is None:
            return np.full(count, self.rate)
        return self.rate * multiples(self.settings.schedule, self.steps, count)

    def count_steps(self, count: int) -> None:
        self.steps += count
        self.steps_left -= count


class Stepper(Pace, ABC):
    """Takes steps, and knows nothing of when to stop."""

    epoch_cost: float  # in multiply-adds

    def __init__(self, objective: Objective, settings: GradientDescent, start: np.ndarray) -> None:
        super().__init__(settings)
        self.objective = objective
        self.position, (self.loss, self.gradient) = start, objective.measure(start)
        self.step_losses: list[np.ndarray] = []
        self.step_path: list[np.ndarray] = []
        self.keeps_steps = settings.keep_step_losses or settings.keep_path == "steps"
        self.state = blank_state(objective.size)
        self.vectors = self.state[:, : objective.size]
        self.vectors[steps.POSITION] = self.vectors[steps.MEAN] = start
        self.rule = np.zeros(steps.RULE_SIZE)
        self.rule[steps.MOMENTUM] = settings.momentum or _ADAM_MOMENTUM * settings.adam
        self.rule[steps.NESTEROV] = settings.nesterov
        self.rule[steps.AVERAGE_FROM] = 0 if settings.average else math.inf
        self.rule[steps.AVERAGE_EVERY] = 1
        if settings.adam:
            # The automatic rate is on the scale of the response, and a given one in its units.
            spread = math.sqrt(2 * (objective.null_loss or self.loss)) or 1.0
            self.rule[steps.ADAM] = spread if settings.is_automatic else 2.0**-objective.exponent

    @abstractmethod
    def advance(self, epochs: int, goal: float, ceiling: float) -> tuple[np.ndarray, np.ndarray]:
        """Run from one to `epochs` epochs, never past a loss outside (goal, ceiling).

        Returns the loss after each, and the position after each if the path is kept.
        """

    @abstractmethod
    def safe_curvature(self) -> float:
        """A plain step is stable if its rate is below 2 over this."""

    def choose_rate(self, curvature: float, steps_in_epoch: int) -> None:
        if self.settings.adam:
            self.rate = _ADAM_RATE / math.sqrt(steps_in_epoch)
        else:
            self.rate = 1 / curvature if curvature else 0.0


def blank_state(size: int) -> np.ndarray:
    padded = -(-size // LANES) * LANES
    return aligned(steps.STATE_ROWS * padded)[: steps.STATE_ROWS * padded].reshape(-1, padded)
