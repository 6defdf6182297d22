"""A fit's summary, pictures, report and model file."""

import os
from typing import TYPE_CHECKING, Any

from truefit.result.record import HasRecord, reads_tables
from truefit.views import slips
from truefit.views.plot_kinds import PlotKind
from truefit.views.text import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Output(HasRecord):
    def summary(self) -> Summary:
        """The coefficient table, the model's statistics, and notes on what happened to the data.

        Returns:
            Text to print, which a notebook shows as a table.

        Examples:
            >>> print(truefit.fit([1, 2, 3, 4, 5, 6], [2, 4, 7, 9, 10, 11]).summary())
            Least squares: y on 1 predictor
            ...
            R-squared: 0.960591, adjusted 0.950739
            ...
        """
        from truefit.views.summary import fit_summary

        return fit_summary(self.record)

    @reads_tables
    def plot(
        self,
        *data: Any,
        kind: PlotKind = "auto",
        x: str | None = None,
        by: str | None = None,
        ax: "Axes | None" = None,
        **options: Any,
    ) -> "Figure":
        """Draw the fit, its residuals or its descent.

        Args:
            *data: A table after `lm`, or `X, y` after `fit`. "coefficients" and "loss" need none.
            kind: The fit with its data is "effect", "line", "plane", "rows" or "observed". Its
                estimates are "coefficients" or "added_variable". Its residuals are "residuals",
                "qq", "scale_location", "leverage", or all four as "diagnostics". Descent is
                "loss", "path" or "rates". "auto" picks one of the first four, or "loss" for a
                descent without data.
            x: The column that lies across an "effect", or the slope of an "added_variable".
            by: The column for whose values an "effect" has a line each.
            ax: Matplotlib axes to draw in, for a kind with one panel.
            **options: For the reader, as in `diagnostics`.

        Returns:
            A Matplotlib figure, made without pyplot, or that of `ax`. A notebook shows it.

        Raises:
            DataError: If the data cannot be read as the fit's was, or have no complete row.
            Error: For a kind that does not suit the fit, or without data that the kind needs.

        Examples:
            >>> fit = truefit.lm("price ~ area", "examples/houses.csv")
            >>> fit.plot("examples/houses.csv", kind="qq").savefig("qq.png")
        """
        from truefit.views.plots.kinds import draw
        from truefit.views.plots.subject import Subject

        return draw(Subject.of(self.record, data, options), kind, x, by, ax)

    @reads_tables
    def report(self, *data: Any, path: str | os.PathLike[str] | None = None, **options: Any) -> str:
        """Make one self-contained HTML page, with the statistics, residual plots and checks.

        Args:
            *data: The fit's own rows: a table after `lm`, or `X, y` after `fit`.
            path: A file to write the page to.
            **options: For the reader, as in `diagnostics`.

        Returns:
            The page.

        Raises:
            DataError: As in `plot`.
            Error: Without the data, or if `path` is the data's own file.
            OSError: If the file cannot be written.

        Examples:
            >>> fit = truefit.lm("price ~ area", "examples/houses.csv")
            >>> page = fit.report("examples/houses.csv", path="report.html")
        """
        from truefit.views.report import write_report

        slips.check_keywords("report", options)
        slips.check_data("report", self.design, data)
        return write_report(self.record, data, path, options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `truefit.load`.

        Args:
            path: The file. A failure leaves any older one as it was.

        Raises:
            OSError: If the file cannot be written.

        Examples:
            >>> truefit.lm("price ~ area", "examples/houses.csv").save("model.json")
            >>> truefit.load("model.json").formula
            'price ~ area'
        """
        from truefit.storage.model_file import write_file

        write_file(self.record, path)
