"""Filling the report's template."""

import base64
import io
import os
from importlib import resources
from typing import Any, NamedTuple

import jinja2

from truefit.base.writing import refuse_overwriting, replacing
from truefit.inference.checks.residuals import ResidualChecks, check_residuals
from truefit.inference.fitted import FittedModel
from truefit.views import summary
from truefit.views.plots import descent, residuals
from truefit.views.plots.canvas import Picture
from truefit.views.plots.coefficients import coefficients
from truefit.views.plots.residual_analysis import ResidualAnalysis
from truefit.views.plots.saving import snapshot, with_palette
from truefit.views.plots.subject import Subject
from truefit.views.report.findings import findings
from truefit.views.text import number, p_value, printable

_WIDTH, _HEIGHT = 4.8, 3.5  # inches: two abreast on a desktop, and still legible on a phone
_DPI = 190
_MOST_COEFFICIENTS = 1000
_CAPTIONS = {
    "residuals": "Residuals against fitted values. A bent trend suggests a missing term.",
    "qq": "Normal Q-Q plot. Normal errors follow the line; ends that peel away are heavy tails.",
    "scale_location": "Scale and location. A level trend means that the variance is even.",
    "leverage": "Residuals against leverage. Rows far right and far from zero pull the fit most.",
}
_ROW_COLUMNS = {
    "fitted": "fitted",
    "residual": "residual",
    "rstudent": "studentised",
    "leverage": "leverage",
    "cooks": "Cook's distance",
}


class _Plot(NamedTuple):
    png: str  # in base 64
    size: tuple[int, int]
    caption: str


def write_report(
    model: FittedModel,
    data: tuple[Any, ...],
    path: str | os.PathLike[str] | None,
    options: dict[str, Any],
) -> str:
    """The page for a fit and its data, `(X, y)` or `(table,)`. `options` go to the reader."""
    if path is not None:
        refuse_overwriting(path, data if model.design.formula else ())
    subject = Subject.of(model, data, options)
    analysis = ResidualAnalysis(subject)
    checks = check_residuals(model, subject.weighted_blocks)
    found = findings(analysis, checks)
    intervals = " and 95% intervals, hollow where these include 0" * model.has_inference
    plots = [
        _plot(residuals.picture_of(analysis, kind, _WIDTH, _HEIGHT), caption)
        for kind, caption in _CAPTIONS.items()
        if len(analysis.clouds[kind].counts)
    ]
    if len(model.solution.history):
        plots.append(_plot(descent.loss(subject, _WIDTH, _HEIGHT), "The loss after each epoch."))
    html = _template().render(
        title=" ".join(line.strip() for line in summary.title(model)),
        findings=found,
        notes=[note for note in summary.notes(model) if all(note != x.text for x in found)],
        statistics=summary.statistics(model),
        coefficients=summary.coefficient_cells(model, _MOST_COEFFICIENTS),
        intervals=_plot(coefficients(subject, _WIDTH), f"Estimates{intervals}."),
        plots=plots,
        is_thinned=analysis.clouds["residuals"].is_thinned,
        checks=_check_cells(checks),
        influential=_influential_cells(analysis),
    )
    subject.report_undetermined()
    if path is not None:
        with replacing(path) as file:
            file.write(html.encode())
    return html


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Escaping leaves control characters, which can reorder or hide the text around a name.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(source)


def _plot(picture: Picture, caption: str) -> _Plot:
    """As a PNG with a palette, whose size does not grow with the rows as an SVG's would."""
    picture.set_dpi(_DPI)
    picture.finished().canvas.draw()
    image, buffer = with_palette(snapshot(picture)), io.BytesIO()
    image.save(buffer, "PNG")
    return _Plot(base64.b64encode(buffer.getvalue()).decode(), image.size, caption)


def _check_cells(checks: ResidualChecks) -> list[list[str]]:
    rows = [
        [
            test[0].upper() + test[1:],
            number(value, 4),
            " and ".join(f"{df:,}" for df in (df1, df2) if df is not None),
            "" if p is None else p_value(p),
        ]
        for test, value, df1, df2, p in checks.rows()
    ]
    return [["", "value", "degrees of freedom", "p"], *rows] if rows else []


def _influential_cells(analysis: ResidualAnalysis) -> list[list[str]]:
    rows = [
        [row.place, *(number(row.values[name], 4) for name in _ROW_COLUMNS)]
        for row in analysis.influential.rows
    ]
    return [["", *_ROW_COLUMNS.values()], *rows] if rows else []
