"""Rows on a device, or streamed through one, as a source for a fit."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from truefit.backends.device.rows import DeviceRows
from truefit.backends.device.summing import sum_rows
from truefit.model.descent_settings import GradientDescent
from truefit.model.design import Design
from truefit.model.source import Ability, Source
from truefit.moments import Moments

if TYPE_CHECKING:
    from truefit.solvers.descent.moments_stepper import MomentsStepper
    from truefit.solvers.descent.objective import Objective


class DeviceSource(Source):
    def __init__(self, designs: Sequence[Design], rows: DeviceRows) -> None:
        self.designs, self.count, self._rows = designs, rows.count, rows
        is_resident = all(group.is_resident for group in rows.predictors)
        on_cpu = "move the arrays to the CPU" if is_resident else "leave device out"
        self.lacks = lacks = {
            Ability.BLOCKS: "That does not run on a device. Use solver='minibatch', 'bgd' or "
            f"'direct', or {on_cpu}.",
            Ability.PARTITIONS: f"That is not computed on a device: {on_cpu} for it.",
        }
        if not is_resident:
            lacks[Ability.MINIBATCHES] = (
                "It cannot stream them through a GPU. Put the arrays on the GPU, use "
                "solver='bgd', or leave device out."
            )

    def sum_moments(self) -> Moments:
        return sum_rows(self._rows, exact=False)

    @property
    def exact_moments(self) -> Callable[[], Moments]:
        return partial(sum_rows, self._rows, exact=True)

    def minibatch_stepper(
        self,
        response: int,
        objective: "Objective",
        settings: GradientDescent,
        start: np.ndarray,
        random: np.random.Generator,
        cleanup: ExitStack,
    ) -> "MomentsStepper":
        from truefit.backends.device.stepper import DeviceStepper

        cleanup.enter_context(self._rows.device.active())
        return DeviceStepper(self._rows, response, objective, settings, start, random)
