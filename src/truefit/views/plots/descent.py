"""How descent went: its loss by epoch, and its path on the loss's contours."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator

from truefit.errors import Error, listed
from truefit.views.plots.canvas import INK, Picture, Track, describe, line_style, plain_ticks
from truefit.views.plots.marks import draw_cloud
from truefit.views.plots.subject import Subject
from truefit.views.plots.surface import Surface
from truefit.views.plots.thinning import Cloud

_MOST_STEPS = 2000  # drawn in one line
_MOST_DOTTED = 80  # steps that can each have a dot


def loss(subject: Subject, width: float = 7.2, height: float = 4.6) -> Picture:
    runs = {label: fit for label, fit in subject.fits.items() if len(fit.history)}
    if not runs and not subject.failures:
        raise Error("Only gradient descent has a loss curve. Fit with solver='bgd' or 'sgd'.")
    picture = Picture(width, height)
    axes = picture.panel()
    marks: dict[str, Artist] = {}
    for position, (label, fit) in enumerate(subject.fits.items()):
        if label in runs:
            epochs = np.arange(1, len(fit.history) + 1)
            marks[label] = draw_track(
                picture, axes, epochs, np.c_[epochs, fit.history], line_style(position)
            )
        else:
            marks[label] = axes.axhline(fit.loss, **line_style(position, linewidth=1.2))
    if not subject.is_comparison and (by_step := subject.fit.step_losses) is not None:
        cloud, count = Cloud(), len(by_step)
        times = np.linspace(0, len(subject.fit.history), count + 1)[1:]
        cloud.add(times, by_step, counts=np.ones(count))
        marks = {"after each epoch": marks[label], "after each step": draw_cloud(axes, cloud)}
    scale_losses(axes)
    lengths = [len(fit.history) for fit in runs.values()] or [1]
    if max(lengths) > 300 or max(lengths) > 20 * min(lengths):
        axes.set_xscale("log")
        plain_ticks(axes.xaxis)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    describe(axes, "Loss by epoch", "epoch", "loss")
    if len(marks) > 1 or subject.failures:
        subject.key(picture, marks)
    return picture


def path(subject: Subject) -> Picture:
    paths = {label: fit.path for label, fit in subject.fits.items() if fit.path is not None}
    if not paths and subject.failures:
        failed = listed(list(subject.failures))
        raise Error(f"There is no path to draw: {failed} failed. kind='rates' shows divergence.")
    if not paths:
        raise Error("There is no path to draw. Fit with solver=GradientDescent(keep_path=True).")
    surface, picture = Surface(subject), Picture(7.2, 5.2)
    axes, pair = picture.panel(), surface.liveliest(list(paths.values()))
    surface.explain(picture, surface.draw(axes, pair, np.concatenate([*paths.values()])), axes)
    marks: dict[str, Artist] = {}
    for position, (label, fit) in enumerate(subject.fits.items()):
        if label in paths:
            times = np.linspace(0, len(fit.history), len(paths[label]))
            style = line_style(position, linestyle="-", linewidth=1.3)
            # Earlier methods are the smoother ones, and would vanish under the noisier.
            style["zorder"] = 3 - position / len(subject.fits)
            marks[label] = draw_track(picture, axes, times, paths[label][:, pair], style)
            start = draw_start(axes, paths[label][0, pair])
    least = Line2D([], [], marker="*", linestyle="", color=INK, ms=9)
    axes.set_title("The path of descent", loc="left", fontsize=11, color=INK)
    subject.key(picture, marks | {"start": start, "least loss": least})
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
