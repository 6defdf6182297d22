"""Textbook batch descent at rates that are too small, right and too large."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from truefit.base.errors import DataError, Error
from truefit.model.descent_settings import GradientDescent
from truefit.solvers.descent.objective import Objective
from truefit.solvers.descent.traces import Trace, outcome_of
from truefit.sources.memory import MomentsSource
from truefit.views.plots.canvas import BLUE, GREEN, INK, MUTED, RED, Picture, describe, signed
from truefit.views.plots.descent import (
    LOSS_GROWTH,
    PATH_GROWTH,
    draw_start,
    draw_track,
    scale_losses,
)
from truefit.views.plots.subject import Subject
from truefit.views.plots.surface import Surface
from truefit.views.text import counted

_COLOURS = {"Too small": BLUE, "About right": GREEN, "Too large": RED}
_MOST_RATES = 5


class _Run(NamedTuple):
    rate: float
    verdict: str
    trace: Trace

    def until(self, growth: float) -> int:
        return self.trace.until(growth * self.trace.losses[0])

    @property
    def path(self) -> np.ndarray:
        assert self.trace.path is not None
        return self.trace.path


def learning_rates(subject: Subject, rates: Any = None, epochs: Any = 50) -> Picture:
    is_list = isinstance(rates, list | tuple | np.ndarray) and 1 <= len(rates) <= _MOST_RATES
    if rates is not None and not (is_list and not any(isinstance(rate, str) for rate in rates)):
        raise Error(f"rates must be a list of 1 to {_MOST_RATES} numbers, not {rates!r}.")
    model, surface = subject.model, Surface(subject)
    objective = Objective(
        surface.moments, model.design.intercept, model.solution.ridge, standardise=False
    )
    if not 0 < objective.curvature < np.inf:
        raise DataError("No learning rate suits columns in such extreme units. Rescale them.")
    limit, flattest = (
        2 / objective.curvature,
        np.linalg.eigvalsh(objective.hessian)[-len(model.params)],
    )
    # The best rate, 2/(L + μ), is often so near the limit that its zigzag hardly dies down.
    right = min(2 / (objective.curvature + flattest), 0.85 * limit)
    source, first_loss = (
        MomentsSource([model.design], surface.moments),
        objective.measure(np.zeros(objective.size))[0],
    )

    def run(rate: float) -> _Run:
        solver = GradientDescent(learning_rate=rate, epochs=epochs, tol=0, keep_path=True)
        outcome = outcome_of(source, solver, model.solution.ridge)
        verdict = (
            "Too large" if rate >= limit else "Too small" if rate < right / 4 else "About right"
        )
        first = float(objective.user_loss(first_loss))
        return _Run(rate, verdict, Trace.of(first, outcome.history, outcome.path))

    runs = [run(rate) for rate in ([right / 80, right, 1.04 * limit] if rates is None else rates)]
    picture = Picture(1.2 + 3 * max(len(runs), 2), 6)
    grid = picture.add_gridspec(2, len(runs), height_ratios=(3, 2))
    panels = [picture.panel(grid[0, k]) for k in range(len(runs))]
    _draw_losses(picture, picture.panel(grid[1, :]), surface, runs, limit)
    _draw_paths(picture, panels, surface, runs)
    return picture


def _draw_paths(picture: Picture, panels: list[Axes], surface: Surface, runs: list[_Run]) -> None:
    paths = [run.path[: run.until(PATH_GROWTH)] for run in runs]
    # A wild first step may leave the view, or it would shrink the other paths to dots.
    seen = [
        path[run.trace.losses[: len(path)] <= PATH_GROWTH * run.trace.losses[0]]
        for run, path in zip(runs, paths, strict=True)
    ]
    pair = surface.most_travelled(seen)
    for axes, run, path in zip(panels, runs, paths, strict=True):
        colour = _COLOURS[run.verdict]
        contours = surface.draw(axes, pair, np.concatenate(seen))
        draw_start(axes, path[0, pair])
        style = {"color": colour, "linewidth": 1}
        draw_track(picture, axes, np.arange(len(path)), path[:, pair], style)
        title = f"{run.verdict}: rate {signed(run.rate)}"
        axes.set_title(title, loc="left", fontsize=11, color=colour)
        if len(path) < len(run.path):
            words = f"first {counted(len(path) - 1, 'epoch')}"
            axes.text(0.97, 0.03, words, transform=axes.transAxes, ha="right", size=9, color=MUTED)
    for axes in panels[1:]:
        axes.set_ylabel("")
        axes.tick_params(labelleft=False)
    surface.explain(picture, contours, panels)


def _draw_losses(
    picture: Picture, axes: Axes, surface: Surface, runs: list[_Run], limit: float
) -> None:
    for run in runs:
        epochs = np.arange(run.until(LOSS_GROWTH))
        style = {"color": _COLOURS[run.verdict], "linewidth": 1.2}
        draw_track(picture, axes, epochs, np.c_[epochs, run.trace.losses[epochs]], style)
    axes.axhline(surface.least, color=MUTED, linewidth=1, linestyle="--")
    scale_losses(axes)
    describe(axes, "", "epoch", "loss (dashed: the least)")
    warning = f"Rates above {signed(limit)} diverge, and a fit with one raises DivergenceError"
    axes.set_title(warning, loc="left", fontsize=10, color=INK)
