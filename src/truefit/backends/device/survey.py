"""What must be known of the rows before their products are summed: weights, scales and centres."""

from typing import NamedTuple, NoReturn

import numpy as np

from truefit.backends.device.place import Array
from truefit.backends.device.rows import DeviceRows, first_true, tiles
from truefit.kernels.survey import LEAST_EXPONENT, coarse, exponent_of
from truefit.moments.checks import refuse_non_finite, refuse_weight

_SAMPLE = 1024
_TILE = 1024  # reducing tiles first gives a GPU many short sums, not a few long ones


class Tally(NamedTuple):
    exponent: int  # of the largest weight
    nobs: int
    log_weights: float
    heaviest: int  # a row


class Frame(NamedTuple):
    """As in a summary, for [1, columns]."""

    exponents: np.ndarray
    shifts: np.ndarray
    norms: np.ndarray  # no less than each column's, weighted and in this frame

    @property
    def scales(self) -> np.ndarray:
        return np.ldexp(1.0, -self.exponents)


def tally(rows: DeviceRows) -> Tally:
    """Check the weights and frequencies, and count the observations."""
    if not rows.is_weighted:
        return Tally(0, rows.count, 0.0, 0)
    place, xp, facts = rows.place, rows.place.xp, []
    light = DeviceRows(place, rows.count, (), (), (), (), rows.weights, rows.frequencies)
    for start, block in light.blocks(4):
        weights, counts, is_valid = _checked_factors(block)
        counts = counts * place.floats(weights > 0)
        weights = weights * place.floats(counts > 0)
        logs = counts * xp.log(weights + place.floats(weights == 0))
        # Roots keep the product finite.
        heft = xp.sqrt(weights) * xp.sqrt(counts)
        found = xp.all(is_valid), xp.max(weights), xp.sum(counts), xp.sum(logs), xp.max(heft)
        facts.append(xp.stack([*map(place.floats, found), place.floats(xp.argmax(heft)) + start]))
    valid, largest, counts, logs, heft, heaviest = place.fetch(xp.stack(facts)).T
    if not valid.all():
        for start, block in light.blocks(4):
            if not bool(xp.all(is_valid := _checked_factors(block)[2])):
                refuse_weight(rows.fetch_row(start + first_true(place, ~is_valid)), 0)
    exponent, row = exponent_of(largest.max()), int(heaviest[heft.argmax()])
    return Tally(exponent, int(counts.sum()), float(logs.sum()), row)


def _checked_factors(rows: DeviceRows) -> tuple[Array, Array, Array]:
    (weights, _), (counts, _) = rows.factors()
    weights, counts = weights[:, 0], counts[:, 0]
    is_valid = (weights >= 0) & (weights < np.inf)
    if rows.frequencies:
        is_valid &= (counts >= 0) & (counts < 2.0**63) & (counts == rows.place.xp.floor(counts))
    return weights, counts, is_valid


def survey(rows: DeviceRows, weighing: Tally) -> Frame:
    """From every row. Raises for NaN or infinity."""
    sizes = _sizes(rows, weighing)
    frame = _frame(rows, weighing, sizes) if np.isfinite(sizes).all() else None
    # A sum shows NaN even in a library whose maximum passes over it.
    if frame is None or not np.isfinite(frame.norms).all():
        _refuse(rows)
    return frame


def survey_sample(rows: DeviceRows) -> Frame | None:
    """From evenly spaced rows, or None if they do not show every scale. Its norms bound nothing."""
    sample = rows.part(0, rows.count, max(rows.count // _SAMPLE, 1) | 1)
    weighing = tally(sample)
    sizes = _sizes(sample, weighing)
    return _frame(sample, weighing, sizes) if np.isfinite(sizes).all() and sizes.all() else None


def _counted_values(block: DeviceRows, weighing: Tally) -> tuple[Array, Array | None]:
    """The values, with zeros for finite ones that have no weight, and any weights."""
    values = block.raw()[0]
    if not block.is_weighted:
        return values, None
    weights = block.scaled_weights(weighing.exponent)
    values *= block.place.floats(weights > 0)
    return values, weights


def _sizes(rows: DeviceRows, weighing: Tally) -> np.ndarray:
    place, xp, sizes = rows.place, rows.place.xp, []
    for _, block in rows.blocks(3 * rows.width, _TILE):
        values = tiles(place, xp.abs(_counted_values(block, weighing)[0]), _TILE)
        sizes.append(xp.max(xp.max(values, axis=1), axis=0))
    return place.fetch(xp.max(xp.stack(sizes), axis=0))


def _frame(rows: DeviceRows, weighing: Tally, sizes: np.ndarray) -> Frame:
    place, xp = rows.place, rows.place.xp
    exponents = np.array([0, *map(exponent_of, sizes[1:].tolist())], np.int64)
    if not weighing.nobs:
        exponents[1:] = LEAST_EXPONENT
        return Frame(exponents, np.zeros(rows.width), np.zeros(rows.width))
    scales = place.put(np.ldexp(1.0, -exponents))
    # Sums about the weightiest row leave a constant column exactly constant.
    origin = rows.part(weighing.heaviest, weighing.heaviest + 1).raw()[0][0, :] * scales
    origin[0] = 0.0
    sums = place.full(0.0, 2, rows.width)
    for _, block in rows.blocks(4 * rows.width, _TILE):
        values, weights = _counted_values(block, weighing)
        values *= scales
        values -= origin
        weighted = values if weights is None else values * weights
        for power, terms in enumerate([weighted, weighted * values]):
            sums[power, :] += xp.sum(xp.sum(tiles(place, terms, _TILE), axis=1), axis=0)
    first, second, origins = place.fetch(xp.concat([sums, origin[None, :]]))
    total = first[0]
    means, squares = origins + first / total, second / total
    variances = np.maximum(squares - (first / total) ** 2, 0.0)
    shifts = np.array([0.0, *map(coarse, means[1:].tolist(), variances[1:].tolist())])
    # The small terms allow for these sums' roundings, and for the integers' low parts.
    spreads = np.sqrt(variances + 1e-9 * squares) + abs(means - shifts) + 2.0**-51 * abs(means)
    return Frame(exponents, shifts, spreads * np.sqrt(total))


def _refuse(rows: DeviceRows) -> NoReturn:
    xp = rows.place.xp
    for start, block in rows.blocks(2 * rows.width):
        is_bad = ~xp.all(xp.isfinite(block.raw()[0]), axis=1)
        if bool(xp.any(is_bad)):
            refuse_non_finite(rows.fetch_row(start + first_true(rows.place, is_bad)), 0)
    raise AssertionError("A value that was not finite has changed during the fit.")
