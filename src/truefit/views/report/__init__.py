"""One self-contained HTML page on a fit."""

from truefit.views.report.page import write_report

__all__ = ["write_report"]
