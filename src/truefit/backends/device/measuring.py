"""What is measured of the rows before they are summed: their weights and their scaling."""

from typing import NamedTuple, NoReturn

import numpy as np

from truefit.backends.device.libraries import Array
from truefit.backends.device.rows import DeviceRows, first_true, tiles
from truefit.kernels.scaling import exponent_of, rounded_mean
from truefit.moments.checks import refuse_non_finite, refuse_weight
from truefit.moments.scaling import Scaling, Weighting

_SAMPLE = 1024
_TILE = 1024  # reducing tiles first gives a GPU many short sums, not a few long ones


class Weights(NamedTuple):
    weighting: Weighting
    heaviest: int  # a row


class Measured(NamedTuple):
    """Of [1, columns]."""

    scaling: Scaling
    norms: np.ndarray  # no less than each column's, once scaled and weighted


def measure_weights(rows: DeviceRows) -> Weights:
    """Check the weights and frequencies, and count the observations."""
    if not rows.is_weighted:
        return Weights(Weighting(0, rows.count, 0.0), 0)
    device, xp, totals = rows.device, rows.device.xp, []
    weights_only = DeviceRows(device, rows.count, (), (), (), (), rows.weights, rows.frequencies)
    for start, block in weights_only.blocks(4):
        weights, counts, is_valid = _checked_factors(block)
        counts = counts * device.floats(weights > 0)
        weights = weights * device.floats(counts > 0)
        logs = counts * xp.log(weights + device.floats(weights == 0))
        # Roots keep the product finite.
        roots = xp.sqrt(weights) * xp.sqrt(counts)
        found = xp.all(is_valid), xp.max(weights), xp.sum(counts), xp.sum(logs), xp.max(roots)
        totals.append(
            xp.stack([*map(device.floats, found), device.floats(xp.argmax(roots)) + start])
        )
    valid, largest, counts, logs, roots, heaviest = device.fetch(xp.stack(totals)).T
    if not valid.all():
        for start, block in weights_only.blocks(4):
            if not bool(xp.all(is_valid := _checked_factors(block)[2])):
                refuse_weight(rows.fetch_row(start + first_true(device, ~is_valid)), 0)
    exponent, row = exponent_of(largest.max()), int(heaviest[roots.argmax()])
    return Weights(Weighting(exponent, int(counts.sum()), float(logs.sum())), row)


def _checked_factors(rows: DeviceRows) -> tuple[Array, Array, Array]:
    (weights, _), (counts, _) = rows.factors()
    weights, counts = weights[:, 0], counts[:, 0]
    is_valid = (weights >= 0) & (weights < np.inf)
    if rows.frequencies:
        is_valid &= (counts >= 0) & (counts < 2.0**63) & (counts == rows.device.xp.floor(counts))
    return weights, counts, is_valid


def measure_columns(rows: DeviceRows, weights: Weights) -> Measured:
    """From every row. Raises for NaN or infinity."""
    sizes = _sizes(rows, weights)
    measured = _with_shifts(rows, weights, sizes) if np.isfinite(sizes).all() else None
    # A sum shows NaN even in a library whose maximum passes over it.
    if measured is None or not np.isfinite(measured.norms).all():
        _refuse(rows)
    return measured


def measure_sample(rows: DeviceRows) -> Measured | None:
    """From evenly spaced rows, or None if they do not show every scale. Its norms bound nothing."""
    sample = rows.part(0, rows.count, max(rows.count // _SAMPLE, 1) | 1)
    weights = measure_weights(sample)
    sizes = _sizes(sample, weights)
    return (
        _with_shifts(sample, weights, sizes) if np.isfinite(sizes).all() and sizes.all() else None
    )


def _counted_values(block: DeviceRows, weights: Weights) -> tuple[Array, Array | None]:
    """The values, with zeros for finite ones that have no weight, and any weights."""
    values = block.raw()[0]
    if not block.is_weighted:
        return values, None
    row_weights = block.scaled_weights(weights.weighting.exponent)
    values *= block.device.floats(row_weights > 0)
    return values, row_weights


def _sizes(rows: DeviceRows, weights: Weights) -> np.ndarray:
    device, xp, sizes = rows.device, rows.device.xp, []
    for _, block in rows.blocks(3 * rows.width, _TILE):
        values = tiles(device, xp.abs(_counted_values(block, weights)[0]), _TILE)
        sizes.append(xp.max(xp.max(values, axis=1), axis=0))
    return device.fetch(xp.max(xp.stack(sizes), axis=0))


def _with_shifts(rows: DeviceRows, weights: Weights, sizes: np.ndarray) -> Measured:
    device, xp = rows.device, rows.device.xp
    scaling = Scaling.identity(1).followed_by(Scaling.of_sizes(sizes[1:]))
    if not weights.weighting.nobs:
        return Measured(scaling, np.zeros(rows.width))
    scales = device.put(scaling.scales)
    # Sums about the heaviest row leave a constant column exactly constant.
    origin = rows.part(weights.heaviest, weights.heaviest + 1).raw()[0][0, :] * scales
    origin[0] = 0.0
    sums = device.full(0.0, 2, rows.width)
    for _, block in rows.blocks(4 * rows.width, _TILE):
        values, row_weights = _counted_values(block, weights)
        values *= scales
        values -= origin
        weighted = values if row_weights is None else values * row_weights
        for power, terms in enumerate([weighted, weighted * values]):
            sums[power, :] += xp.sum(xp.sum(tiles(device, terms, _TILE), axis=1), axis=0)
    first, second, origins = device.fetch(xp.concat([sums, origin[None, :]]))
    total = first[0]
    means, squares = origins + first / total, second / total
    variances = np.maximum(squares - (first / total) ** 2, 0.0)
    shifts = np.array([0.0, *map(rounded_mean, means[1:].tolist(), variances[1:].tolist())])
    # The small terms allow for these sums' roundings, and for the integers' low parts.
    spreads = np.sqrt(variances + 1e-9 * squares) + abs(means - shifts) + 2.0**-51 * abs(means)
    return Measured(scaling.with_shifts(shifts), spreads * np.sqrt(total))


def _refuse(rows: DeviceRows) -> NoReturn:
    xp = rows.device.xp
    for start, block in rows.blocks(2 * rows.width):
        is_bad = ~xp.all(xp.isfinite(block.raw()[0]), axis=1)
        if bool(xp.any(is_bad)):
            refuse_non_finite(rows.fetch_row(start + first_true(rows.device, is_bad)), 0)
    raise AssertionError("A value that was not finite has changed during the fit.")
