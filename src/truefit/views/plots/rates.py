"""Textbook batch descent at a rate that is too small, one that is right and one that is too large.

The solver refuses to run a rate that diverges. So the paths come from the closed form of its
steps, (I − rate·H)ᵗ applied to the first error, which is identity (16) in docs/derivations.md.
"""

import math
import numbers
from typing import Any

import numpy as np

from truefit.errors import DataError, Error
from truefit.views.plots.canvas import BLUE, GREEN, INK, MUTED, RED, Picture, describe, signed
from truefit.views.plots.descent import draw_start, draw_track, scale_losses
from truefit.views.plots.subject import Subject
from truefit.views.plots.surface import Surface

_COLOURS = {"Too small": BLUE, "About right": GREEN, "Too large": RED}
_MOST_RATES, _MOST_EPOCHS = 5, 100_000
_MOST_GROWTH = 100  # of a diverging error, after which its path is cut short


def learning_rates(subject: Subject, rates: Any = None, epochs: Any = 50) -> Picture:
    _check(rates, epochs)
    surface = Surface(subject)
    hessian = surface.curvature()
    if not np.isfinite(hessian).all() or not hessian.any():
        raise DataError("The loss's curvature lies outside float64's range. Rescale the columns.")
    curvatures, directions = np.linalg.eigh(hessian)
    curvatures = np.maximum(curvatures, 0)
    limit = 2 / curvatures[-1]
    # The best rate, 2/(L + μ), is often so near the limit that its zigzag hardly dies down.
    right = min(2 / (curvatures[0] + curvatures[-1]), 0.85 * limit)
    rates = [right / 80, right, 1.03 * limit] if rates is None else list(rates)

    first_error = -surface.best @ directions
    errors = [first_error * _powers(1 - rate * curvatures, epochs) for rate in rates]
    paths = [surface.best + error @ directions.T for error in errors]
    # The view holds the stable paths, and a diverging one's first swings.
    seen = [path if rate < limit else path[:2] for rate, path in zip(rates, paths, strict=True)]
    pair = surface.liveliest(seen)

    picture = Picture(1.2 + 3 * max(len(rates), 2), 6)
    grid = picture.add_gridspec(2, len(rates), height_ratios=(3, 2))
    panels, below = (
        [picture.panel(grid[0, k]) for k in range(len(rates))],
        picture.panel(grid[1, :]),
    )
    for position, (axes, rate) in enumerate(zip(panels, rates, strict=True)):
        verdict = (
            "Too large" if rate >= limit else "Too small" if rate < right / 4 else "About right"
        )
        style = {"color": _COLOURS[verdict], "linewidth": 1.2}
        path, times = paths[position], np.arange(len(paths[position]))
        contours = surface.draw(axes, pair, np.concatenate(seen))
        draw_start(axes, path[0, pair])
        draw_track(picture, axes, times, *path[:, pair].T, style)
        losses = surface.least + errors[position] ** 2 @ curvatures / 2
        draw_track(picture, below, times, times, losses, style)
        axes.set_title(
            f"{verdict}: rate {signed(rate)}", loc="left", fontsize=11, color=style["color"]
        )
        if position:
            axes.set_ylabel("")
            axes.tick_params(labelleft=False)
    surface.explain(picture, contours, panels)
    below.axhline(surface.least, color=MUTED, linewidth=1, linestyle="--")
    scale_losses(below)
    describe(below, "", "epoch", "loss")
    warning = f"Rates above {signed(limit)} diverge, and truefit stops them with an error."
    below.set_title(f"{warning} Dashed: the least loss.", loc="left", fontsize=10, color=INK)
    return picture


def _powers(factors: np.ndarray, epochs: int) -> np.ndarray:
    """One row for the start and one for each epoch."""
    if (growth := np.abs(factors).max()) > 1:
        epochs = min(epochs, math.ceil(math.log(_MOST_GROWTH) / math.log(growth)))
    return factors ** np.arange(epochs + 1)[:, None]


def _check(rates: Any, epochs: Any) -> None:
    if not _is_number(epochs, numbers.Integral) or not 1 <= epochs <= _MOST_EPOCHS:
        raise Error(f"epochs must be a whole number from 1 to {_MOST_EPOCHS:,}, not {epochs!r}.")
    if rates is not None and not (
        isinstance(rates, list | tuple | np.ndarray)
        and 1 <= len(rates) <= _MOST_RATES
        and all(_is_number(rate, numbers.Real) and 0 < rate < math.inf for rate in rates)
    ):
        raise Error(f"rates must be a list of 1 to {_MOST_RATES} positive numbers, not {rates!r}.")


def _is_number(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)
