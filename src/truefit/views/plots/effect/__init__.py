"""A formula's fit over one of its columns, with the others held as for adjusted means."""

from truefit.views.plots.canvas import Picture
from truefit.views.plots.effect.cell_means import cell_means
from truefit.views.plots.effect.curves import curves
from truefit.views.plots.effect.view import View
from truefit.views.plots.subject import Subject


def draw_effect(subject: Subject, *size: float, x: str | None, by: str | None) -> Picture:
    view = View(subject, x, by)
    return (curves if view.x.variable is None else cell_means)(view, *size)
