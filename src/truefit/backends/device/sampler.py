"""The visits that make up an epoch, for rows on a device. They are those of `descent.sampler`."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from truefit.backends.device.groups import Group
from truefit.backends.device.libraries import Array, Device
from truefit.backends.device.rows import DeviceRows, DeviceScaling
from truefit.backends.device.shuffling import Draws, Permutation
from truefit.model.descent_settings import GradientDescent
from truefit.solvers.descent.objective import Objective
from truefit.solvers.descent.sampler import Sampler, curvature_limit


class DeviceSampler(Sampler):
    """Holds one integer for each row, unless every row has exactly one visit."""

    def __init__(
        self,
        rows: DeviceRows,
        objective: Objective,
        settings: GradientDescent,
        random: np.random.Generator,
    ) -> None:
        self._objective, self._settings, self._random = objective, settings, random
        self.device, self._rows, moments = rows.device, _resident(rows), objective.moments
        self._scaling = DeviceScaling(self.device, moments.scaling)
        self._factors = self.device.put(np.append(objective.factors, 1.0) * self._scaling.pending)
        self.max_curvature = curvature_limit(objective, settings, self._count_rows())
        self._starts: Array | None = None  # each row's first visit, and then the number of visits
        self._count_visits()

    def largest_curvature(self) -> float:
        return self._largest_curvature

    def blocks(self, visits: int, batch: int) -> Iterator[tuple[Array, Array | None]]:
        """The first visits of a new epoch: [1, predictors, response] as descent sees them, and a
        column of any weights. A block is whole batches, unless one batch is larger than it."""
        device, xp, settings = self.device, self.device.xp, self._settings
        order = (Draws if settings.replace else Permutation)(device, self.visits, self._random)
        size = self._rows.block_rows(4 * self._rows.width + 8)
        size = size // batch * batch or size
        for start in range(0, visits, size):
            chosen = xp.arange(
                start, min(start + size, visits), dtype=xp.int64, device=device.handle
            )
            yield self._visits(order(chosen) if settings.shuffle else chosen)

    def _visits(self, chosen: Array) -> tuple[Array, Array | None]:
        xp, starts = self.device.xp, self._starts
        if starts is not None:
            chosen = xp.searchsorted(starts, chosen, side="right") - 1
        block = self._rows.take(chosen)
        weights = self._weights(block) if block.is_weighted else None
        if starts is not None and self._settings.is_automatic:
            shares = self.device.floats(xp.take(starts, chosen + 1) - xp.take(starts, chosen))
            weights = (1.0 if weights is None else weights) / shares[:, None]
        return self._values(block), weights

    def _values(self, block: DeviceRows) -> Array:
        values = block.scaled(self._scaling)
        values *= self._factors
        return values

    def _weights(self, block: DeviceRows) -> Array:
        """A textbook visit stands for one repeat, and an automatic one for a share of them all."""
        exponent = self._objective.moments.weight_exponent
        return block.scaled_weights(exponent, counts_repeats=self._settings.is_automatic)

    def _count_rows(self) -> int:
        if not self._rows.frequencies:
            return self._objective.moments.nobs
        xp = self.device.xp
        counts = [xp.count_nonzero(self._weights(block)) for _, block in self._rows.blocks(4)]
        return int(self.device.fetch(xp.stack(counts)).sum())

    def _count_visits(self) -> None:
        device, xp, rows = self.device, self.device.xp, self._rows
        starts, facts = xp.zeros(rows.count + 1, dtype=xp.int64, device=device.handle), []
        ones = device.full(1.0, rows.width - 1)
        for start, block in rows.blocks(2 * rows.width + 8):
            weights = self._weights(block)[:, 0]
            lengths = xp.square(self._values(block)[:, :-1]) @ ones
            # A row without weight may hold anything.
            curvatures = xp.where(weights > 0, weights * lengths, xp.zeros_like(weights))
            if self._settings.is_automatic:
                visits = xp.maximum(xp.ceil(curvatures / float(self.max_curvature)), ones[:1])
                curvatures /= visits
            else:
                visits = block.factors()[1][0][:, 0]
            visits = visits * device.floats(weights > 0)
            running = xp.cumulative_sum(xp.astype(visits, xp.int64))
            starts[start + 1 : start + 1 + block.count] = running + starts[start]
            facts.append(xp.stack([xp.max(curvatures), xp.max(visits), xp.sum(visits)]))
        largest_curvature, most, totals = device.fetch(xp.stack(facts)).T
        self._largest_curvature, self.visits = float(largest_curvature.max()), int(totals.sum())
        if most.max() > 1 or self.visits < rows.count:
            self._starts = starts


def _resident(rows: DeviceRows) -> DeviceRows:
    """With any single columns that were given on the host now beside the predictors."""
    return replace(
        rows,
        responses=[_sent(group, rows.device) for group in rows.responses],
        weights=rows.weights and _sent(rows.weights, rows.device),
        frequencies=rows.frequencies and _sent(rows.frequencies, rows.device),
    )


def _sent(group: Group, device: Device) -> Group:
    if group.is_resident:
        return group
    values = group.fetch(device)
    is_whole = values.dtype.kind in "iu"
    dtype = np.dtype(f"{values.dtype.kind}8" if is_whole else float)
    return Group.on_device(device.put(values.astype(dtype)), device)
