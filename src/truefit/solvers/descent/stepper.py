"""What the loop over epochs asks of any descent."""

from abc import ABC, abstractmethod

import numpy as np

from truefit.kernels.descent_steps import NEVER
from truefit.model.descent_settings import GradientDescent
from truefit.schedules import multiples


class Stepper(ABC):
    """Takes steps, and knows nothing of when to stop. Its losses are for the response over
    2**exponent, so that none overflows."""

    loss: float
    null_loss: float  # at zero slopes, with the best intercept
    exponent: int
    default_epochs: int  # the most, unless the settings say
    exact_solver: str  # for columns that defeat descent

    def __init__(self, settings: GradientDescent) -> None:
        self.settings, self.steps, self.steps_left = settings, 0, settings.max_steps or NEVER
        self.rate = 0.0 if settings.is_automatic else float(settings.learning_rate)

    @abstractmethod
    def advance(self, epochs: int, goal: float, ceiling: float) -> tuple[np.ndarray, np.ndarray]:
        """Run from one to `epochs` epochs, never past a loss outside (goal, ceiling).

        Returns the loss after each, and the position after each if the path is kept.
        """

    @abstractmethod
    def params(self, positions: np.ndarray | None = None) -> np.ndarray:
        """The present position, or rows of others, as `Fit.params` would have it."""

    @abstractmethod
    def curvature(self) -> float:
        """L, the Hessian's largest eigenvalue."""

    def batch_curvature(self) -> float:
        """Likewise for a batch. A plain step is stable if its rate is below 2 over this."""
        return self.curvature()

    def known_curvature(self) -> float:
        """L, or less where that is dear to find and the steps show no sign of diverging."""
        return self.curvature()

    def may_be_within(self, excess: float) -> bool:
        """False if the loss is plainly more than this above the least, which is dear to find."""
        return True

    def step_records(self) -> dict[str, np.ndarray]:
        """`path` and `step_losses`, if either was kept for each step."""
        return {}

    def user_loss(self, losses: np.ndarray | float) -> np.ndarray:
        return np.ldexp(losses, 2 * self.exponent)

    def rates(self, count: int) -> np.ndarray:
        """For the next `count` steps."""
        if self.settings.schedule is None:
            return np.full(count, self.rate)
        return self.rate * multiples(self.settings.schedule, self.steps, count)

    def count_steps(self, count: int) -> None:
        self.steps += count
        self.steps_left -= count
