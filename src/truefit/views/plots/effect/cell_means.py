"""The adjusted mean of each level with its interval, over the rows themselves."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D

from truefit.base.errors import Error
from truefit.views.plots.canvas import COLOURS, INK, Picture, describe, shortened
from truefit.views.plots.effect.lines import Lines
from truefit.views.plots.effect.view import MOST_COLOURED, View, commonest
from truefit.views.plots.fitted import title_of
from truefit.views.plots.marks import draw_clouds, halo

_MOST_LEVELS = 50
_MOST_LETTERS = 64  # of all the labels, were each as long as the longest, to stand side by side
_WIDTH = 0.72  # of a level's strip
_GOLDEN = (5**0.5 - 1) / 2  # whose multiples spread evenly, with no random numbers


def cell_means(view: View, width: float = 7.2, height: float = 4.6) -> Picture:
    subject, levels, lines = view.subject, view.x.levels, Lines(view)
    if view.by and lines.levels > MOST_COLOURED:
        raise Error(
            f"{view.by.name!r} has {lines.levels:,} levels, but beside a category by can have only "
            f"{MOST_COLOURED}. Give it as x."
        )
    totals, strips = np.zeros(len(levels)), len(lines.clouds)
    for x, by, y, counts in view.points():
        jitter = (np.arange(len(x)) * _GOLDEN % 1 - 0.5) * 0.7 * min(_WIDTH / strips, 0.5)
        lines.add(x + jitter + (_dodge(by, strips) if strips > 1 else 0), y, by, counts)
        totals += np.bincount(x, counts, len(levels))
    lines.finish(most_coloured=300)  # or they would hide the means
    view.grid.keep_levels(view.x.name, shown := commonest(totals, _MOST_LEVELS))
    labels, rows = lines.choose(MOST_COLOURED)[0], view.rows()
    names = [shortened(levels[code], round(4.2 * width)) for code in shown]
    if view.within:
        view.within.measure_from(0, len(names), shortened(names[0], 16))
    is_upright = len(names) * (max(map(len, names)) + 1) <= _MOST_LETTERS * width / 7.2
    if not is_upright:
        height = max(height, 1.4 + len(names) * (0.11 + 0.05 * len(labels)))
    axes, order = (picture := subject.picture(width, height)).panel(), 1 if is_upright else -1

    marks = dict[str, Artist]()
    if len(shown) == len(levels):
        for cloud in lines.clouds:
            cloud.points = cloud.points[::order]
        marks = draw_clouds(axes, lines.clouds)
    means, limits = view.heights.of(subject.model, rows), view.heights.limits(rows)
    for k, label in enumerate(labels):
        own = slice(k * len(shown), (k + 1) * len(shown))
        places = np.arange(len(shown)) + _dodge(k, len(labels))
        look: dict[str, Any] = {"color": COLOURS[k], "path_effects": halo(3.6)}
        if limits is not None:
            draw = axes.vlines if is_upright else axes.hlines
            draw(places, *limits[:, own], linewidth=2.2, gid="intervals", zorder=2, **look)
        look |= {"path_effects": [], "mec": "white", "mew": 0.8, "ms": 7 if is_upright else 6}
        points = (places, means[own])[::order]
        label = f"{label}{' ' * k}" if view.by else "mean"  # shortened labels may be alike
        (marks[label],) = axes.plot(*points, "osD^vP"[k], gid="fitted", zorder=3, **look)
    if limits is not None:
        marks[f"95% interval for {view.heights.limited}"] = Line2D(
            [], [], color=INK if view.by else COLOURS[0], linewidth=2.2
        )

    axis = axes.xaxis if is_upright else axes.yaxis
    axis.set_ticks(range(len(names)), names, color=INK)
    axis.grid(False)
    axes.set(**{"xlim" if is_upright else "ylim": (-0.6, len(names) - 0.4)[::order]})
    describe(axes, title_of(subject), *(view.x.name, view.response)[::order])
    is_cut = len(shown) < len(levels)
    view.explain(
        axes, lines.remark, f"the {len(shown)} commonest of {len(levels):,} levels" * is_cut
    )
    subject.add_legend(picture, marks)
    return picture


def _dodge(position: Any, count: int) -> Any:
    return _WIDTH * ((position + 0.5) / count - 0.5)
