"""Mini-batch descent whose steps are taken on the device.

The rates, anchors, stopping and reports are those of the CPU. Only the epoch is replaced: its state
goes to the device at its start and comes back at its end, and the host waits for nothing between.
"""

import functools
from dataclasses import replace

import numpy as np

from truefit.descent.engine import descend
from truefit.descent.objective import Objective
from truefit.descent.settings import GradientDescent
from truefit.descent.stochastic import StochasticStepper
from truefit.device.deck import DeviceDeck
from truefit.device.place import Array
from truefit.device.rows import DeviceRows
from truefit.kernels import descent_steps as steps
from truefit.kernels.descent_steps import ANCHOR_GRADIENT, MEAN, PENALTY, POSITION, VELOCITY
from truefit.options import Options
from truefit.problem import Problem
from truefit.solvers.solution import Solution

_AUTOMATIC_STEPS = 256  # in an epoch. A step costs its launches, almost whatever its rows.


def descend_on_device(problem: Problem, rows: DeviceRows, options: Options) -> list[Solution]:
    with rows.place.active():
        return descend(problem, options, functools.partial(DeviceStepper, rows))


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
        deck = DeviceDeck(rows.with_responses(response, response + 1), objective, settings, random)
        if settings.batch_size == "auto" and settings.is_automatic:
            batch = max(settings.rows_in_batch(deck.visits), -(-deck.visits // _AUTOMATIC_STEPS))
            settings = replace(settings, batch_size=batch)
        super().__init__(objective, settings, start, deck)
        self._rows = deck

    def visit_rows(self) -> None:
        place, batch = self._rows.place, self.batch
        visits = min(self._rows.visits, self.steps_left * batch)
        rates = self.rates(-(-visits // batch)).tolist()
        # Each is replaced and never written to, since it may share the host's memory.
        sent = place.put(self.vectors.copy())
        state = [sent[row, :] for row in range(steps.STATE_ROWS)]
        seen, total, trail = 0, None, []
        for values, weights in self._rows.blocks(visits, batch):
            columns, responses = values[:, :-1], values[:, -1]
            scale = float(self.boost) / batch
            pulls = columns * (scale if weights is None else weights * scale)
            start = 0
            while start < values.shape[0]:
                stop = min(start + batch - seen % batch, values.shape[0])
                residuals = columns[start:stop, :] @ state[POSITION]
                if not self.settings.is_automatic:  # from an anchor, the responses cancel out
                    residuals -= responses[start:stop]
                part = residuals @ pulls[start:stop, :]
                total = part if total is None else total + part
                seen, start = seen + stop - start, stop
                if seen % batch == 0 or seen == visits:
                    step, filled = divmod(seen - 1, batch)
                    gradient = self._gradient(state, total, (filled + 1) / batch)
                    self._step(state, gradient, rates[step], self.steps + step)
                    total = None
                    if self.keeps_steps:
                        trail.append(state[MEAN])
        fetched = place.fetch(place.xp.stack([*state, *trail]))
        self.vectors[:] = fetched[: len(state)]
        self.count_steps(len(rates))
        if trail:
            self.keep(fetched[len(state) :])

    def _gradient(self, state: list[Array], total: Array, share: float) -> Array:
        """`total` is the rows' part over the rows in a full batch, of which this has a share."""
        is_anchored = self.settings.is_automatic
        gradient = total if share == 1 else total / share
        if self.objective.ridge:
            gradient = gradient + state[PENALTY] * state[POSITION]
        if is_anchored:
            gradient = gradient + state[ANCHOR_GRADIENT]
        # A short last batch is noisier than the automatic rate allows for.
        return gradient * share if is_anchored and share < 1 else gradient

    def _step(self, state: list[Array], gradient: Array, rate: float, step: int) -> None:
        """`take_step` and `follow` of the CPU's kernels, with no launch that the rule can spare."""
        rule = self.rule.tolist()
        move, momentum, unit = gradient, rule[steps.MOMENTUM], rule[steps.ADAM]
        if unit:
            decay = steps.ADAM_DECAY
            state[VELOCITY] = momentum * state[VELOCITY] + (1 - momentum) * gradient
            squares = state[steps.SQUARES] = (
                decay * state[steps.SQUARES] + (1 - decay) * gradient**2
            )
            spread = self._rows.place.xp.sqrt(squares / (1 - decay ** (step + 1)))
            move = state[VELOCITY] / (spread + steps.ADAM_EPSILON * unit)
            rate *= unit / (1 - momentum ** (step + 1))
        elif momentum:
            move = state[VELOCITY] = momentum * state[VELOCITY] + gradient
            move = momentum * move + gradient if rule[steps.NESTEROV] else move
        state[POSITION] = state[POSITION] - rate * move
        since, every = step - rule[steps.AVERAGE_FROM], rule[steps.AVERAGE_EVERY]
        if since <= 0:
            state[MEAN] = state[POSITION]
        elif since % every == 0:
            state[MEAN] = state[MEAN] + (state[POSITION] - state[MEAN]) * (every / (since + every))
