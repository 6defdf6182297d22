"""From rows on a device to their summary on the host."""

import numpy as np

from truefit.backends.device.exact_sums import exact_sums
from truefit.backends.device.fast_sums import fast_sums
from truefit.backends.device.rows import DeviceRows
from truefit.backends.device.survey import Frame, Tally, survey, survey_sample, tally
from truefit.kernels import triangle
from truefit.moments.precision import is_exact_tier_free
from truefit.moments.state import EXACT_EPSILON, Moments, check_width

# Without weights, nothing is rounded to double-double before it is sliced.
_SLICED_EPSILON = 3e-32


def sum_rows(rows: DeviceRows, *, exact: bool) -> Moments:
    """The summary by one tier. Unless `exact`, the caller must check that it is good enough."""
    check_width(len(rows.names))
    with rows.place.active():
        weighing, frame = tally(rows), None
        if not exact and weighing.nobs and not is_exact_tier_free(rows.count, rows.width):
            if not (guess := survey_sample(rows)):
                guess = frame = survey(rows, weighing)
            parts, noise = fast_sums(rows, weighing, guess)
            # Otherwise the sample missed a huge value, or a NaN, which the full survey will find.
            if parts[0].trace() < 1e60 and np.isfinite(noise).all():
                return _moments(rows, weighing, guess, parts, noise)
        frame = frame or survey(rows, weighing)
        return _moments(rows, weighing, frame, exact_sums(rows, weighing, frame), None)


def _moments(
    rows: DeviceRows, weighing: Tally, frame: Frame, parts: np.ndarray, noise: np.ndarray | None
) -> Moments:
    """`noise` is None for the exact tier."""
    gram, lower = triangle.blank(rows.width), np.tri(rows.width, dtype=bool)
    least = np.zeros(rows.width)
    for out, part in zip(gram, parts, strict=False):
        out[: -triangle.SLACK] = part[lower]
    triangle.bound_errors(gram, EXACT_EPSILON if rows.is_weighted else _SLICED_EPSILON, 1.0, least)
    roundings = [group.epsilon and max(group.epsilon, 2.0**-52) for group in rows.groups]
    return Moments(
        len(rows.names),
        gram,
        frame.exponents,
        frame.shifts,
        weighing.exponent,
        weighing.nobs,
        weighing.log_weights,
        least if noise is None else noise,
        noise is None,
        np.repeat([0.0, *roundings], [1, *[group.width for group in rows.groups]]),
    )
