"""Pictures of fits and comparisons, drawn in one pass over the rows and in bounded memory."""

from truefit.views.plots.calls import check_plot, plot_rates, save_plot
from truefit.views.plots.kinds import KINDS
from truefit.views.plots.saving import save_figure

__all__ = ["KINDS", "check_plot", "plot_rates", "save_figure", "save_plot"]
