"""The four residual plots, as R's `plot.lm` defines them."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from truefit.base.errors import Error
from truefit.views.plots.canvas import MUTED, RED, Picture, describe, say
from truefit.views.plots.marks import draw_cloud, draw_trend, name_rows
from truefit.views.plots.residual_analysis import AXES, INFLUENTIAL, ResidualAnalysis
from truefit.views.plots.subject import Subject
from truefit.views.plots.thinning import Cloud, MarkedRow

_QUANTILES = 600


def picture_of(
    analysis: ResidualAnalysis, kind: str, width: float = 7.2, height: float = 4.6
) -> Picture:
    picture = Picture(width, height)
    _draw(picture.panel(), analysis, kind)
    return picture


def one_plot(kind: str) -> Callable[[Subject], Picture]:
    def draw(subject: Subject) -> Picture:
        if kind == "leverage" and not subject.model.has_leverages:
            raise Error(
                "Penalised, positive and descent fits have no leverages, nor have those with "
                "instruments or several absorbed factors. Use kind='residuals'."
            )
        analysis, picture = ResidualAnalysis(subject, [kind]), subject.picture()
        _draw(picture.panel(), analysis, kind)
        return picture

    return draw


def diagnostics(subject: Subject) -> Picture:
    analysis, picture = ResidualAnalysis(subject), Picture(9.6, 7.2)
    for place, kind in enumerate(AXES, 1):
        _draw(picture.panel(2, 2, place), analysis, kind)
    return picture


def _draw(axes: Axes, analysis: ResidualAnalysis, kind: str) -> None:
    # Without leverages, residuals can be scaled only by their overall spread.
    scaled = "standardised residual" if analysis.model.has_leverages else "scaled residual"
    residual = "residual × √weight" if analysis.is_weighted else "residual"
    draw, *labels = {
        "residuals": (_residuals, "Residuals against fitted values", "fitted value", residual),
        "qq": (_qq, "Normal Q-Q", "normal quantile", scaled),
        "scale_location": (_scale_location, "Scale and location", "fitted value", f"√|{scaled}|"),
        "leverage": (_leverage, "Residuals against leverage", "leverage", scaled),
    }[kind]
    describe(axes, *labels)
    if len(analysis.clouds[kind].counts):
        draw(axes, analysis, analysis.clouds[kind])
    elif analysis.n_undetermined == analysis.nobs:
        say(axes, "The data do not determine these rows' fitted values.")
    elif analysis.is_perfect:
        say(axes, "The fit is perfect, so there is no scatter to show.")
    else:
        say(axes, "This fit has no leverages.")


def _residuals(axes: Axes, analysis: ResidualAnalysis, cloud: Cloud) -> None:
    axes.axhline(0, color=MUTED, linewidth=1)
    draw_cloud(axes, cloud)
    if not analysis.is_perfect:
        draw_trend(axes, cloud)
    _name(axes, analysis.outlying.rows, "residuals")


def _scale_location(axes: Axes, analysis: ResidualAnalysis, cloud: Cloud) -> None:
    draw_cloud(axes, cloud)
    draw_trend(axes, cloud)
    axes.set_ylim(bottom=0)
    _name(axes, analysis.outlying.rows, "scale_location")


def _qq(axes: Axes, analysis: ResidualAnalysis, cloud: Cloud) -> None:
    order = np.argsort(cloud.points[0])
    values, ends = cloud.points[0, order], np.cumsum(cloud.counts[order])
    total = ends[-1]

    def normal(ranks: np.ndarray) -> np.ndarray:
        shift = 3 / 8 if total <= 10 else 1 / 2  # R's ppoints
        return special.ndtri((ranks - shift) / (total + 1 - 2 * shift))

    # A point that stands for many rows spans many ranks, so further ranks fill the gaps.
    spread = special.ndtr(np.linspace(-1, 1, _QUANTILES) * normal(total)) * total
    ranks = np.union1d(ends, np.clip(np.ceil(spread), 1, total))
    pairs = Cloud()
    pairs.points = np.array([normal(ranks), values[np.searchsorted(ends, ranks)]])
    pairs.counts = np.ones(len(ranks))
    draw_cloud(axes, pairs)
    lower, upper = np.interp(1 + np.array([0.25, 0.75]) * (total - 1), ranks, pairs.points[1])
    x = pairs.points[0, [0, -1]]
    through_quartiles = (lower + upper) / 2 + (upper - lower) / (2 * special.ndtri(0.75)) * x
    axes.plot(x, through_quartiles, color=RED, linewidth=1.4, gid="quartiles")

    spots, beyond = [], {True: 0, False: 0}  # the rows further out, on each side
    for row in analysis.outlying.rows:
        value = row.values["standardised"]
        rank = total - beyond[True] if value > 0 else 1 + beyond[False]
        spots.append((float(normal(np.array(rank))), value))
        beyond[value > 0] += int(row.values["count"])
    name_rows(axes, analysis.outlying.rows, spots)


def _leverage(axes: Axes, analysis: ResidualAnalysis, cloud: Cloud) -> None:
    axes.axhline(0, color=MUTED, linewidth=1)
    draw_cloud(axes, cloud)
    axes.set_xlim(0, min(1.06 * cloud.points[0].max(), 1.02) or 1)
    axes.set_ylim(axes.get_ylim())  # so that the contours cannot stretch the axis
    axes.locator_params(axis="x", nbins=5)
    axes.ticklabel_format(axis="x", scilimits=(-3, 3))
    leverage = np.linspace(0, min(axes.get_xlim()[1], 1), 200)[1:]
    reach, is_in_view = max(np.abs(axes.get_ylim())), False
    for distance, dashes in (INFLUENTIAL, ":"), (1, "--"):
        size = np.sqrt(distance * (analysis.model.solution.rank or 0) * (1 - leverage) / leverage)
        axes.plot(leverage, np.c_[size, -size], dashes, color=RED, linewidth=1.2, gid="cooks")
        is_in_view |= size[-1] < reach
    if is_in_view:
        axes.set_xlabel("leverage (red: Cook's distance 0.5 and 1)")
    _name(axes, analysis.influential.rows[:3], "leverage")


def _name(axes: Axes, rows: Sequence[MarkedRow], kind: str) -> None:
    across, up = AXES[kind]
    name_rows(axes, rows, [(row.values[across], row.values[up]) for row in rows])
