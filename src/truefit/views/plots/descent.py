"""How descent went: its loss by epoch, and its path on the loss's contours."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator

from truefit.base.errors import Error
from truefit.solvers.descent.traces import Trace
from truefit.views.plots.canvas import INK, Picture, Track, describe, line_style, plain_ticks
from truefit.views.plots.marks import draw_cloud
from truefit.views.plots.subject import Subject
from truefit.views.plots.surface import Surface
from truefit.views.plots.thinning import Cloud

_MOST_STEPS = 2000  # drawn in one line
_MOST_DOTTED = 80  # steps that can each have a dot
_ADDED_HEIGHT = 2.6  # inches
# How many times its first loss a diverging run is followed for, on the contours and as a curve.
PATH_GROWTH, LOSS_GROWTH = 6, 1e4


def loss(subject: Subject, width: float = 7.2, height: float = 4.6) -> Picture:
    if not subject.failures and not any(
        len(model.solution.history) for model in subject.models.values()
    ):
        raise Error("Only gradient descent has a loss curve. Fit with solver='bgd' or 'sgd'.")
    picture = subject.picture(width, height)
    marks = _draw_losses(picture, picture.panel(), subject)
    if len(marks) > 1 or subject.failures:
        subject.add_legend(picture, marks)
    return picture


def add_losses(picture: Picture, subject: Subject) -> None:
    """Put the loss curves under a picture's one panel."""
    height = picture.get_figheight()
    grid = picture.add_gridspec(2, 1, height_ratios=(max(height - 1.4, 1), _ADDED_HEIGHT - 0.7))
    picture.set_figheight(height + _ADDED_HEIGHT)
    picture.axes[0].set_subplotspec(grid[0])
    _draw_losses(picture, picture.panel(grid[1]), subject)
    picture.tracks.clear()


def _draw_losses(picture: Picture, axes: Axes, subject: Subject) -> dict[str, Artist]:
    marks: dict[str, Artist] = {}
    for position, (label, model) in enumerate(subject.models.items()):
        if len(epochs := np.arange(1, len(model.solution.history) + 1)):
            points = np.c_[epochs, model.solution.history]
            marks[label] = draw_track(picture, axes, epochs, points, line_style(position))
        else:
            marks[label] = axes.axhline(
                model.solution.sums.loss, **line_style(position, linewidth=1.2)
            )
    if not subject.is_comparison and (by_step := subject.model.solution.step_losses) is not None:
        cloud, count = Cloud(), len(by_step)
        times = np.linspace(0, len(subject.model.solution.history), count + 1)[1:]
        cloud.add(times, by_step, counts=np.ones(count))
        marks = {"after each epoch": marks[label], "after each step": draw_cloud(axes, cloud)}
    lengths: list[float] = [
        len(model.solution.history)
        for model in subject.models.values()
        if len(model.solution.history)
    ]
    lengths += [_draw_diverged(picture, axes, *each) for each in subject.diverged_runs()]
    scale_losses(axes)
    shortest, longest = min(lengths, default=1), max(lengths, default=1)
    if longest <= 300 and longest <= 20 * shortest:
        is_whole = bool(longest >= 1)
        axes.xaxis.set_major_locator(
            MaxNLocator(integer=is_whole, min_n_ticks=1, steps=[1, 2, 5, 10])
        )
    elif subject.diverged:  # which are drawn from epoch 0
        axes.set_xscale("symlog", linthresh=10 ** np.ceil(np.log10(min(shortest, 1))))
        axes.set_xlim(left=0)
        plain_ticks(axes.xaxis)
    else:
        axes.set_xscale("log")
        plain_ticks(axes.xaxis)
    describe(axes, "Loss by epoch", "epoch", "loss")
    return marks


def _draw_diverged(picture: Picture, axes: Axes, trace: Trace, style: dict[str, Any]) -> float:
    """Up to a cross, held low enough to leave the other curves readable. Returns its epoch."""
    top = LOSS_GROWTH * trace.losses[0] or np.inf
    count = 1 + np.append(trace.losses > top, True).argmax()
    points = np.c_[trace.times, np.minimum(trace.losses, top)][:count]
    draw_track(picture, axes, points[:, 0], points, style)
    _draw_end(axes, points[-1], style)
    return float(points[-1, 0]) or 1.0


def _draw_end(axes: Axes, point: np.ndarray, style: dict[str, Any]) -> None:
    axes.plot(*point, "X", color=style["color"], mec="white", mew=0.6, ms=9, zorder=3, gid="lost")


def path(subject: Subject) -> Picture:
    paths = {
        label: model.solution.path
        for label, model in subject.models.items()
        if model.solution.path is not None
    }
    diverged = [
        (trace, trace.path[: trace.until(PATH_GROWTH * trace.losses[0])], style)
        for trace, style in subject.diverged_runs()
        if trace.path is not None
    ]
    if not paths and not diverged:
        raise Error("There is no path to draw. Fit with solver=GradientDescent(keep_path=True).")
    # A wild first step may leave the view, or it would shrink the other paths to dots.
    seen = [*paths.values()] + [
        steps[trace.losses[: len(steps)] <= PATH_GROWTH * trace.losses[0]]
        for trace, steps, _ in diverged
    ]
    surface, picture = Surface(subject), subject.picture(7.2, 5.2)
    axes, pair = picture.panel(), surface.most_travelled(seen)
    surface.explain(picture, surface.draw(axes, pair, np.concatenate(seen)), axes)
    marks: dict[str, Artist] = {}
    for position, (label, model) in enumerate(subject.models.items()):
        if label in paths:
            times = np.linspace(0, len(model.solution.history), len(paths[label]))
            style = line_style(position, linestyle="-", linewidth=1.3)
            # Earlier methods are the smoother ones, and would vanish under the noisier.
            style["zorder"] = 3 - position / len(subject.models)
            marks[label] = draw_track(picture, axes, times, paths[label][:, pair], style)
    for trace, steps, style in diverged:
        draw_track(
            picture, axes, trace.times[: len(steps)], steps[:, pair], style | {"zorder": 1.95}
        )
        _draw_end(axes, steps[-1, pair], style)
    starts = [draw_start(axes, steps[0, pair]) for steps in seen]
    least = Line2D([], [], marker="*", linestyle="", color=INK, ms=9)
    axes.set_title("The path of descent", loc="left", fontsize=11, color=INK)
    subject.add_legend(picture, marks | {"start": starts[0], "least loss": least})
    return picture


def draw_track(
    picture: Picture,
    axes: Axes,
    times: np.ndarray,
    points: np.ndarray,
    style: dict[str, Any],
) -> Line2D:
    """A line that an animation can follow. Of a long run, early steps are kept most densely."""
    (x, y), steps = points.T, np.arange(len(times))
    if len(steps) > _MOST_STEPS:
        spaced = np.rint(np.geomspace(1, len(steps), _MOST_STEPS)).astype(int) - 1
        steps = np.union1d(spaced, [x.argmin(), x.argmax(), y.argmin(), y.argmax()])
    marker = "o" if len(steps) <= _MOST_DOTTED else ""
    (line,) = axes.plot(x[steps], y[steps], marker=marker, ms=3, gid="track", **style)
    picture.tracks.append(Track(line, times[steps]))
    return line


def draw_start(axes: Axes, params: np.ndarray) -> Line2D:
    return axes.plot(*params, "o", mfc="white", mec=INK, ms=7, zorder=1.9)[0]


def scale_losses(axes: Axes) -> None:
    """Logarithmic, if the losses span enough for that to show more."""
    low, high = axes.dataLim.minposy, axes.dataLim.ymax
    if high > 20 * low:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 1000 * low else (1,)))
        plain_ticks(axes.yaxis)
    else:
        axes.ticklabel_format(axis="y", useOffset=False)
