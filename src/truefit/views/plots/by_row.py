"""Observed and fitted values, for any number of predictors."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from truefit.inference.parts import parts_of
from truefit.views.plots.canvas import Picture, describe, line_style
from truefit.views.plots.marks import cloud_label, draw_cloud, halo
from truefit.views.plots.subject import Subject
from truefit.views.plots.thinning import Cloud

_MOST_JOINED = 200  # rows whose fitted values a line can join and stay readable


def rows(subject: Subject) -> Picture:
    observed, fitted = Cloud(), {label: Cloud() for label in subject.models}
    for part in parts_of(subject.blocks()):
        observed.add(part.positions, part.observed(), counts=part.counts)
        for label, model in subject.models.items():
            values = subject.fitted(model, part.rows)
            fitted[label].add(part.positions, values, counts=part.counts)
    picture = subject.picture()
    axes = picture.panel()
    marks: dict[str, Artist] = {cloud_label(observed): draw_cloud(axes, observed)}
    title = "Observed and fitted values"
    for position, (label, cloud) in enumerate(fitted.items()):
        style = line_style(position, linewidth=1.4, gid="fitted")
        if cloud.is_thinned:
            marks[label] = _draw_band(axes, cloud, style, is_first=not position)
            title = "Observed values, and the mean and middle 90% of the fitted"
        elif len(cloud.counts) <= _MOST_JOINED:
            (marks[label],) = axes.plot(*cloud.points, **style)
        else:
            style |= {"linestyle": "", "mew": 0.8, "ms": 3.5 if len(cloud.counts) < 600 else 2.5}
            (marks[label],) = axes.plot(*cloud.points, marker="+x1234"[position % 6], **style)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    describe(axes, title, "row", subject.model.design.response)
    subject.add_legend(picture, marks)
    return picture


def observed(subject: Subject) -> Picture:
    model, cloud = subject.model, Cloud()
    for part in parts_of(subject.blocks()):
        cloud.add(subject.fitted(model, part.rows), part.observed(), counts=part.counts)
    picture = subject.picture()
    axes = picture.panel()
    ends = np.sort(cloud.points[0])[[0, -1]] if len(cloud.counts) else np.zeros(0)
    marks: dict[str, Artist] = {cloud_label(cloud): draw_cloud(axes, cloud)}
    (marks["observed = fitted"],) = axes.plot(ends, ends, **line_style(0))
    describe(axes, "Observed against fitted", "fitted value", model.design.response)
    subject.add_legend(picture, marks)
    return picture


def _draw_band(axes: Axes, cloud: Cloud, style: dict[str, Any], is_first: bool) -> Artist:
    """Among thousands of rows single fitted values would only hide the observed ones."""
    strips, bands = cloud.cells(0) // 4, []
    for strip in np.unique(strips):
        (x, y), counts = cloud.points[:, strips == strip], cloud.counts[strips == strip]
        limits = np.quantile(y, [0.05, 0.95], weights=counts, method="inverted_cdf")
        bands.append([*np.average([x, y], axis=1, weights=counts), *limits])
    x, mean, lower, upper = np.transpose(bands)
    if is_first:  # the others' white edges would hide it
        style["path_effects"] = halo(3.4)
    for limit in axes.plot(x, lower, x, upper, **style):
        limit.set(linewidth=1, gid="limits")
    return axes.plot(x, mean, **style)[0]
