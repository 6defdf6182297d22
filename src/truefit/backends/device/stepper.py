"""Mini-batch descent whose steps are taken on the device.

The rates, anchors, stopping and reports are those of the CPU. Only the epoch is replaced: its state
goes to the device at its start and comes back at its end, and the host waits for nothing between.
"""

from dataclasses import replace

import numpy as np

from truefit.backends.device.libraries import Array
from truefit.backends.device.rows import DeviceRows
from truefit.backends.device.sampler import DeviceSampler
from truefit.kernels.descent_steps import ADAM_DECAY, ADAM_EPSILON, State
from truefit.model.descent_settings import GradientDescent
from truefit.solvers.descent.objective import Objective
from truefit.solvers.descent.stochastic import StochasticStepper

_AUTOMATIC_STEPS = 256  # in an epoch. A step costs its launches, almost whatever its rows.


class DeviceStepper(StochasticStepper):
    def __init__(
        self,
        rows: DeviceRows,
        response: int,
        objective: Objective,
        settings: GradientDescent,
        start: np.ndarray,
        random: np.random.Generator,
    ) -> None:
        sampler = DeviceSampler(
            rows.with_responses(response, response + 1), objective, settings, random
        )
        if settings.batch_size == "auto" and settings.is_automatic:
            batch = max(
                settings.rows_in_batch(sampler.visits), -(-sampler.visits // _AUTOMATIC_STEPS)
            )
            settings = replace(settings, batch_size=batch)
        super().__init__(objective, settings, start, sampler)
        self._rows = sampler

    def visit_rows(self) -> None:
        device, batch = self._rows.device, self.batch
        visits = min(self._rows.visits, self.steps_left * batch)
        rates = self.rates(-(-visits // batch)).tolist()
        # Its vectors are replaced and never written to, since they may share the host's memory.
        sent = device.put(np.stack(self.state))
        state = State(*[sent[row, :] for row in range(len(self.state))])
        seen, total, path = 0, None, []
        for values, weights in self._rows.blocks(visits, batch):
            columns, responses = values[:, :-1], values[:, -1]
            scale = float(self.weight_scale) / batch
            weighted = columns * (scale if weights is None else weights * scale)
            start = 0
            while start < values.shape[0]:
                stop = min(start + batch - seen % batch, values.shape[0])
                residuals = columns[start:stop, :] @ state.position
                if not self.settings.is_automatic:  # from an anchor, the responses cancel out
                    residuals -= responses[start:stop]
                part = residuals @ weighted[start:stop, :]
                total = part if total is None else total + part
                seen, start = seen + stop - start, stop
                if seen % batch == 0 or seen == visits:
                    step, filled = divmod(seen - 1, batch)
                    gradient = self._gradient(state, total, (filled + 1) / batch)
                    state = self._step(state, gradient, rates[step], self.steps + step)
                    total = None
                    if self.keeps_steps:
                        path.append(state.mean)
        fetched = device.fetch(device.xp.stack([*state, *path]))
        for vector, values in zip(self.state, fetched, strict=False):
            vector[:] = values
        self.count_steps(len(rates))
        if path:
            self.keep(fetched[len(state) :])

    def _gradient(self, state: State, total: Array, share: float) -> Array:
        """`total` is the rows' part over the rows in a full batch, of which this has a share."""
        is_anchored = self.settings.is_automatic
        gradient = total if share == 1 else total / share
        if self.objective.ridge:
            gradient = gradient + state.penalty * state.position
        if is_anchored:
            gradient = gradient + state.anchor_gradient
        # A short last batch is noisier than the automatic rate allows for.
        return gradient * share if is_anchored and share < 1 else gradient

    def _step(self, state: State, gradient: Array, rate: float, step: int) -> State:
        """The CPU's `take_step` and `update_mean`, with no launch that the rule can spare."""
        momentum, nesterov, adam_unit, average_from, every = self.rule
        move, velocity, squares, mean = gradient, state.velocity, state.squares, state.mean
        if adam_unit:
            velocity = momentum * velocity + (1 - momentum) * gradient
            squares = ADAM_DECAY * squares + (1 - ADAM_DECAY) * gradient**2
            spread = self._rows.device.xp.sqrt(squares / (1 - ADAM_DECAY ** (step + 1)))
            move = velocity / (spread + ADAM_EPSILON * adam_unit)
            rate *= adam_unit / (1 - momentum ** (step + 1))
        elif momentum:
            velocity = momentum * velocity + gradient
            move = momentum * velocity + gradient if nesterov else velocity
        position, since = state.position - rate * move, step - average_from
        if since <= 0:
            mean = position
        elif since % every == 0:
            mean = mean + (position - mean) * (every / (since + every))
        return state._replace(position=position, mean=mean, velocity=velocity, squares=squares)
