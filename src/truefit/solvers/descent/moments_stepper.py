"""What batch and stochastic descent share where the moments give the exact loss."""

import math

import numpy as np

from truefit.kernels.columns import aligned
from truefit.kernels.descent_steps import NEVER, Rule, State
from truefit.kernels.lanes import LANES
from truefit.model.descent_settings import GradientDescent
from truefit.solvers.descent.objective import Objective
from truefit.solvers.descent.stepper import Stepper

_ADAM_MOMENTUM = 0.9
_ADAM_RATE = 0.1  # of the response's spread, for a whole epoch
# Without `epochs`, a run gets as many as this much work buys, within these bounds.
_WORK, _LEAST_CAP, _MOST_CAP = 2e10, 1_000, 100_000


class MomentsStepper(Stepper):
    exact_solver = "direct"

    def __init__(
        self, objective: Objective, settings: GradientDescent, start: np.ndarray, epoch_cost: float
    ) -> None:
        """`epoch_cost` is in multiply-adds."""
        super().__init__(settings)
        self.objective, self.epoch_cost = objective, epoch_cost
        self.null_loss, self.exponent = objective.null_loss, objective.exponent
        self.default_epochs = int(min(max(_WORK / epoch_cost, _LEAST_CAP), _MOST_CAP))
        self.position, (self.loss, self.gradient) = start, objective.measure(start)
        self.step_losses: list[np.ndarray] = []
        self.step_path = [start[None]]
        self.keeps_steps = settings.keep_step_losses or settings.keep_path == "steps"
        vectors = padded_vectors(len(State._fields), objective.size)
        # The same vectors, with their padding for the kernels and without it.
        self.padded, self.state = State(*vectors), State(*vectors[:, : objective.size])
        self.state.position[:] = self.state.mean[:] = start
        adam_unit = 0.0
        if settings.adam:
            # The automatic rate is on the scale of the response, and a given one in its units.
            spread = math.sqrt(2 * (objective.null_loss or self.loss)) or 1.0
            adam_unit = spread if settings.is_automatic else 2.0**-objective.exponent
        self.rule = Rule(
            float(settings.momentum or _ADAM_MOMENTUM * settings.adam),
            bool(settings.nesterov),
            adam_unit,
            average_from=0 if settings.average else NEVER,
            average_every=1,
        )

    def params(self, positions: np.ndarray | None = None) -> np.ndarray:
        return self.objective.params(self.position if positions is None else positions)

    def curvature(self) -> float:
        return self.objective.curvature

    def step_records(self) -> dict[str, np.ndarray]:
        records = {}
        if self.settings.keep_path == "steps":
            records["path"] = self.params(np.vstack(self.step_path))
        if self.settings.keep_step_losses:
            records["step_losses"] = self.user_loss(np.concatenate(self.step_losses))
        return records

    def choose_rate(self, curvature: float, steps_in_epoch: int) -> None:
        if self.settings.adam:
            self.rate = _ADAM_RATE / math.sqrt(steps_in_epoch)
        else:
            self.rate = 1 / curvature if curvature else 0.0


def padded_vectors(count: int, size: int) -> np.ndarray:
    """Rows of zeros, each of whole lanes."""
    padded = -(-size // LANES) * LANES
    return aligned(count * padded)[: count * padded].reshape(count, padded)
