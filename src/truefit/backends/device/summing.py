"""From rows on a device to their moments on the host."""

import numpy as np

from truefit.backends.device.exact_sums import exact_sums
from truefit.backends.device.fast_sums import fast_sums
from truefit.backends.device.measuring import (
    measure_columns,
    measure_sample,
    measure_weights,
)
from truefit.backends.device.rows import DeviceRows
from truefit.kernels import triangle
from truefit.moments.precision import fits_scaling, is_exact_tier_free
from truefit.moments.scaling import Scaling, Weighting
from truefit.moments.state import EXACT_EPSILON, Moments, check_width

# Without weights, nothing is rounded to double-double before it is sliced.
_SLICED_EPSILON = 3e-32


def sum_rows(rows: DeviceRows, *, exact: bool) -> Moments:
    """The moments by one tier. Unless `exact`, the caller must check that they are good enough."""
    check_width(len(rows.names))
    with rows.device.active():
        weights, measured = measure_weights(rows), None
        weighting = weights.weighting
        if not exact and weighting.nobs and not is_exact_tier_free(rows.count, rows.width):
            if not (guess := measure_sample(rows)):
                guess = measured = measure_columns(rows, weights)
            parts, noise = fast_sums(rows, weighting, guess)
            if fits_scaling(parts[0].trace()) and np.isfinite(noise).all():
                return _moments(rows, weighting, guess.scaling, parts, noise)
        measured = measured or measure_columns(rows, weights)
        parts = exact_sums(rows, weighting, measured)
        return _moments(rows, weighting, measured.scaling, parts, None)


def _moments(
    rows: DeviceRows,
    weighting: Weighting,
    scaling: Scaling,
    parts: np.ndarray,
    noise: np.ndarray | None,
) -> Moments:
    """`noise` is None for the exact tier."""
    gram, lower = triangle.allocate(rows.width), np.tri(rows.width, dtype=bool)
    least = np.zeros(rows.width)
    for out, part in zip(gram, parts, strict=False):
        out[: -triangle.SLACK] = part[lower]
    triangle.bound_errors(gram, EXACT_EPSILON if rows.is_weighted else _SLICED_EPSILON, 1.0, least)
    roundings = [group.epsilon and max(group.epsilon, 2.0**-52) for group in rows.groups]
    return Moments(
        len(rows.names),
        gram,
        scaling,
        *weighting,
        least if noise is None else noise,
        noise is None,
        np.repeat([0.0, *roundings], [1, *[group.width for group in rows.groups]]),
    )
