"""Drawing a cloud of points, its trend, and the rows that stand out from it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.lines import Line2D
from matplotlib.patheffects import AbstractPathEffect, withStroke
from matplotlib.transforms import Bbox

from truefit.views.plots.canvas import COLOURS, INK, MUTED, RED
from truefit.views.plots.thinning import MOST_POINTS, Cloud, MarkedRow

_SHADES = LinearSegmentedColormap.from_list("crowding", ["#9facb9", "#4d5966"])
_LEVELS = 10
_SIDES = (
    (1, 0, "left", "center"),
    (-1, 0, "right", "center"),
    (0, 1, "center", "bottom"),
    (0, -1, "center", "top"),
)
_LEAST_FOR_TREND = 12
_TREND_REACH = 0.45  # the share of the rows, on each side of a point, that shapes the trend there


def draw_cloud(
    axes: Axes, cloud: Cloud, which: np.ndarray | slice = slice(None), layer: float = 0.9
) -> Line2D:
    """Points that stand for more rows are darker. Returns a mark for the legend."""
    points, count = cloud.points[:, which], len(cloud.counts)
    style: dict[str, Any] = {"mew": 0, "gid": "rows", "zorder": layer}
    if not cloud.is_thinned:
        size, alpha = (5.5, 0.8) if count <= 100 else (4, 0.55) if count <= 600 else (3, 0.4)
        return axes.plot(*points, "o", color=MUTED, ms=size, alpha=alpha, **style)[0]
    crowding = np.log(cloud.counts[which]) / np.log(max(cloud.counts.max(), 2))
    levels = np.rint(crowding * _LEVELS)
    # A line of markers for each shade draws many times faster than a scatter with colours.
    for level in np.unique(levels):
        shade = _SHADES(level / _LEVELS)
        axes.plot(*points[:, levels == level], "o", color=shade, ms=3.2, rasterized=True, **style)
    return Line2D([], [], marker="o", linestyle="", color=MUTED, ms=4)


def draw_clouds(axes: Axes, clouds: Sequence[Cloud]) -> dict[str, Artist]:
    """Each in its own colour, or a single one in grey. Returns the legend's entry."""
    if len(clouds) == 1:
        return {cloud_label(clouds[0]): draw_cloud(axes, clouds[0])}
    count, total = sum(len(x.counts) for x in clouds), sum(x.counts.sum() for x in clouds)
    size, alpha = (5, 0.55) if count <= 100 else (3.6, 0.4) if count <= 600 else (2.6, 0.28)
    style: dict[str, Any] = {"mew": 0, "gid": "rows", "zorder": 0.9, "ms": size, "alpha": alpha}
    for cloud, colour in zip(clouds, COLOURS, strict=False):
        axes.plot(*cloud.points, "o", color=colour, rasterized=count > MOST_POINTS, **style)
    return {f"{total:,.0f} observed": Line2D([], [], marker="o", ls="", color=MUTED, ms=4)}


def cloud_label(cloud: Cloud) -> str:
    shading = " (darker where denser)" * cloud.is_thinned
    return f"{cloud.counts.sum():,.0f} observed{shading}"


def draw_trend(axes: Axes, cloud: Cloud) -> None:
    """A local linear regression, which stops short of the outermost rows."""
    if len(cloud.counts) < _LEAST_FOR_TREND or not (width := np.ptp(cloud.points[0])):
        return
    # Rows at one x must share their weights, or their order would shape the line.
    x, group = np.unique(cloud.points[0], return_inverse=True)
    counts = np.bincount(group, cloud.counts)
    y = np.bincount(group, cloud.counts * cloud.points[1]) / counts
    ranks = (np.cumsum(counts) - counts / 2) / counts.sum()
    margin = min(2 / counts.sum(), 0.03) + 0.002
    chosen = np.unique(np.searchsorted(ranks[:-1], np.linspace(margin, 1 - margin, 40)))
    heights = []
    for at in chosen:
        near = slice(*np.searchsorted(ranks, [ranks[at] - _TREND_REACH, ranks[at] + _TREND_REACH]))
        closeness = 1 - np.abs((ranks[near] - ranks[at]) / _TREND_REACH) ** 3
        weights, gaps = counts[near] * closeness * closeness * closeness, (x[near] - x[at]) / width
        weights /= weights.sum()
        centre, level = weights @ gaps, weights @ y[near]
        spread = weights @ (gaps - centre) ** 2
        slope = weights @ ((gaps - centre) * (y[near] - level)) / spread if spread > 0 else 0.0
        heights.append(level - slope * centre)
    axes.plot(x[chosen], heights, color=RED, linewidth=1.8, gid="trend", path_effects=halo(2.8))


def name_rows(axes: Axes, rows: Sequence[MarkedRow], spots: Sequence[tuple[float, float]]) -> None:
    """Ring each row and say where it is, on whichever side has room for the words."""
    if not rows:
        return
    axes.plot(*np.transpose(spots), "o", ms=7, mfc="none", mec=INK, mew=0.9, gid="standouts")
    low, high = np.transpose([axes.get_xlim(), axes.get_ylim()])
    shares = (np.array(spots) - low) / (high - low)
    taken = [Bbox([share - 0.012, share + 0.012]) for share in shares]
    for row, spot, (x, y) in zip(rows, spots, shares, strict=True):
        words = row.place.partition(" of ")[0]  # "line 12", without its file
        width = 0.02 * len(words)
        for across, up, horizontal, vertical in _SIDES:
            middle = np.array([x + across * (0.02 + width / 2), y + up * 0.05])
            box = Bbox([middle - (width / 2, 0.024), middle + (width / 2, 0.024)])
            if box.x0 > 0 and box.x1 < 1 and box.y1 < 1.02 and not box.count_overlaps(taken):
                taken.append(box)
                place = {"ha": horizontal, "va": vertical, "textcoords": "offset points"}
                look: dict[str, Any] = {
                    "fontsize": 8,
                    "color": INK,
                    "path_effects": halo(2),
                    **place,
                }
                axes.annotate(words, spot, (7 * across, 6 * up), in_layout=False, **look)
                break


def halo(width: float) -> list[AbstractPathEffect]:
    """A white edge, which keeps a mark visible on a dark cloud."""
    return [withStroke(linewidth=width, foreground="white")]
