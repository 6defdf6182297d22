"""Observations for a device, and the float64 blocks that are made from them there."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from truefit.backends.device.groups import Group
from truefit.backends.device.libraries import Array, Device
from truefit.backends.device.pairs import pair_product
from truefit.base.rows import Rows
from truefit.kernels.extended import Pair, two_sum
from truefit.moments.scaling import Scaling

BLOCK_VALUES = 3 << 23  # of float64 at work at once: 200 MB, so that launches cost little beside it
_ORDINARY = 2.0**70  # a size whose fourth power, and its inverse, leave room for any usual weight


class DeviceScaling:
    """A `Scaling` of [1, columns] on a device. Multiplying costs a pass over a block, so in
    ordinary units it is left `pending`, for the caller to apply to something small."""

    def __init__(self, device: Device, scaling: Scaling, is_used: np.ndarray | bool = True) -> None:
        """A column that is not used has a scale of 0, so that no value of it overflows."""
        scales = np.r_[1.0, (scaling.scales * is_used)[1:]]
        self.is_deferred = bool(((scales > 1 / _ORDINARY) & (scales < _ORDINARY)).all())
        self.pending = scales if self.is_deferred else np.ones(len(scales))
        self.scales, self.shifts = device.put(scales), device.put(scaling.shifts)
        self.deferred_shifts = device.put(scaling.shifts / self.pending)


@dataclass(frozen=True)
class DeviceRows:
    """Views of the caller's arrays. Those on the host go over a block at a time."""

    device: Device
    count: int
    names: Sequence[str]
    response_names: Sequence[str]
    predictors: Sequence[Group]
    responses: Sequence[Group] = ()
    weights: Group | None = None
    frequencies: Group | None = None

    @property
    def groups(self) -> list[Group]:
        return [group for group in (*self.predictors, *self.responses) if group.width]

    @property
    def width(self) -> int:
        """Of [1, predictors, responses]."""
        return 1 + len(self.names) + len(self.response_names)

    @property
    def is_weighted(self) -> bool:
        return bool(self.weights or self.frequencies)

    def part(self, start: int, stop: int, step: int = 1) -> "DeviceRows":
        rows = slice(start, stop, step)
        return self._each(len(range(start, stop, step)), lambda group: group.part(rows))

    def take(self, chosen: Array) -> "DeviceRows":
        """Copies of some rows, all of whose groups are resident."""
        take = self.device.xp.take
        return self._each(
            chosen.shape[0], lambda group: replace(group, array=take(group.array, chosen, axis=0))
        )

    def with_responses(self, start: int, stop: int) -> "DeviceRows":
        groups = self.responses
        groups = [groups[0].columns(start, stop)] if len(groups) == 1 else groups[start:stop]
        return replace(self, responses=groups, response_names=self.response_names[start:stop])

    def block_rows(self, row_values: float) -> int:
        """For work that holds so many values for every row."""
        if any(group.dtype.kind != "f" or not group.is_resident for group in self.groups):
            row_values += 4 * self.width  # for copies on the way to float64
        return max(int(BLOCK_VALUES / (row_values + 8 * self.is_weighted)), 1)

    def blocks(self, row_values: float, tile: int = 1) -> Iterator[tuple[int, "DeviceRows"]]:
        """Each block's first row, and the block: whole tiles, or at the end one short tile."""
        size, whole = max(self.block_rows(row_values) // tile, 1) * tile, self.count // tile
        for start in range(0, whole * tile, size):
            yield start, self.part(start, min(start + size, whole * tile))
        if whole * tile < self.count:
            yield whole * tile, self.part(whole * tile, self.count)

    def scaled(self, scaling: DeviceScaling) -> Array:
        """A new array of [1, columns], to within a rounding, but for the pending scales."""
        return self.scaled_tiles(scaling, scaling.deferred_shifts[None, None, :])[0, ...]

    def scaled_tiles(self, scaling: DeviceScaling, shifts: Array) -> Array:
        """The same as a stack of tiles, each less its own row of `shifts`."""
        device, xp = self.device, self.device.xp
        shape = shifts.shape[0], self.count // shifts.shape[0]
        stack = device.empty(*shape, self.width)
        stack[..., :1] = 1 - shifts[..., :1]
        for columns, high, low in self._values():
            if not scaling.is_deferred:
                high = device.floats(high) * scaling.scales[columns]
                low = None if low is None else low * scaling.scales[columns]
            tiled = (*shape, high.shape[1])
            device.subtract(xp.reshape(high, tiled), shifts[..., columns], stack, columns)
            if low is not None:
                stack[..., columns] += xp.reshape(low, tiled)
        return stack

    def raw(self) -> tuple[Array, Array | None]:
        """New arrays of [1, columns] as given, and of what float64 leaves out, if anything."""
        device, block, rest = self.device, self.device.empty(self.count, self.width), None
        block[:, 0] = 1.0
        for columns, high, low in self._values():
            block[:, columns] = device.floats(high)
            if low is not None:
                rest = device.full(0.0, self.count, self.width) if rest is None else rest
                rest[:, columns] = low
        return block, rest

    def scaled_pairs(self, scaling: DeviceScaling, counted: Array | None = None) -> Pair:
        """[1, columns], scaled and shifted with no rounding. Rows whose `counted` is 0
        are read as zeros, since scaling might overflow them."""
        high, rest = self.raw()
        if counted is not None:
            high *= counted
            rest = None if rest is None else rest * counted
        high *= scaling.scales
        high, low = two_sum(high, -scaling.shifts)
        return (high, low) if rest is None else two_sum(high, low + rest * scaling.scales)

    def factors(self) -> tuple[Pair, Pair]:
        """The weights and the frequencies as given, each one column. An absent one is all 1."""
        return self._column(self.weights), self._column(self.frequencies)

    def scaled_weights(self, exponent: int, counts_repeats: bool = True) -> Array:
        """A column of weight·2**-exponent, by default times the frequency."""
        weights = self._column(self.weights)[0]
        if not self.frequencies:
            return weights * 2.0**-exponent
        counts = self._column(self.frequencies)[0]
        # The exponent takes no account of rows that never occur.
        weights = weights * self.device.floats(counts > 0) * 2.0**-exponent
        return weights * counts if counts_repeats else weights

    def weight_pairs(self, exponent: int) -> Pair:
        """Like `scaled_weights`, in double-double."""
        (high, low), counts = self.factors()
        scale = self.device.floats(counts[0] > 0) * 2.0**-exponent
        weights = high * scale, low * scale
        return pair_product(weights, counts) if self.frequencies else weights

    def fetch_row(self, row: int) -> Rows:
        """One row on the host, for a message that names what is wrong with it."""
        one, device = self.part(row, row + 1), self.device
        return Rows(
            1,
            self.names,
            [group.fetch(device) for group in one.predictors if group.width],
            [group.fetch(device) for group in one.responses],
            self.response_names,
            one.weights.fetch(device)[:, 0] if one.weights else None,
            one.frequencies.fetch(device)[:, 0] if one.frequencies else None,
            locate=lambda _: f"row {row}",
        )

    def _column(self, group: Group | None) -> Pair:
        if group is None:
            return self.device.full(1.0, self.count, 1), 0.0
        high, low = group.values(self.device)
        return self.device.floats(high), 0.0 if low is None else low

    def _values(self) -> Iterator[tuple[slice, Array, Array | None]]:
        first = 1
        for group in self.groups:
            yield slice(first, first + group.width), *group.values(self.device)
            first += group.width

    def _each(self, count: int, change: Callable[[Group], Group]) -> "DeviceRows":
        return replace(
            self,
            count=count,
            predictors=[change(group) for group in self.predictors],
            responses=[change(group) for group in self.responses],
            weights=self.weights and change(self.weights),
            frequencies=self.frequencies and change(self.frequencies),
        )


def tiles(device: Device, block: Array, tile: int) -> Array:
    """A block's rows as a stack of tiles."""
    count, width = block.shape
    return device.xp.reshape(block, (-1, min(tile, count), width))


def first_true(device: Device, flags: Array) -> int:
    xp = device.xp
    return int(device.fetch(xp.argmax(xp.astype(flags, xp.int8))))
