"""Filling the report's template."""

import base64
import io
import os
from collections.abc import Iterator
from importlib import resources
from typing import Any, NamedTuple

import jinja2

from truefit.base.writing import refuse_overwriting, replacing
from truefit.inference.checks.residuals import ResidualChecks, check_residuals
from truefit.inference.fitted import FittedModel
from truefit.views import summary
from truefit.views.plots import descent, residuals
from truefit.views.plots.added_variable import added_variable, has_added_variable
from truefit.views.plots.canvas import Picture
from truefit.views.plots.coefficients import coefficients
from truefit.views.plots.kinds import usual_effect
from truefit.views.plots.line import line
from truefit.views.plots.residual_analysis import ResidualAnalysis
from truefit.views.plots.saving import snapshot, with_palette
from truefit.views.plots.subject import Subject
from truefit.views.report.findings import findings
from truefit.views.report.influential import influential_cells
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
_FIT = "The fit over the data."
_EFFECT = "The fit over the data, with other numbers at their means and other categories averaged."
_ADDED_VARIABLE = (
    "Added-variable plot: the response and one predictor, each less what the others explain. "
    "The line has that predictor's slope."
)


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
    plots = [
        _plot(residuals.picture_of(analysis, kind, _WIDTH, _HEIGHT), caption)
        for kind, caption in _CAPTIONS.items()
        if len(analysis.clouds[kind].counts)
    ]
    if len(model.solution.history):
        plots.append(_plot(descent.loss(subject, _WIDTH, _HEIGHT), "The loss after each epoch."))
    html = _template().render(
        title=" ".join(each.strip() for each in summary.title(model)),
        findings=found,
        notes=[note for note in summary.notes(model) if all(note != x.text for x in found)],
        statistics=summary.statistics(model),
        coefficients=summary.coefficient_cells(model, _MOST_COEFFICIENTS),
        intervals=_estimates(subject),
        effects=list(_effects(subject)),
        plots=plots,
        is_thinned=analysis.clouds["residuals"].is_thinned,
        checks=_check_cells(checks),
        influential=influential_cells(subject, analysis),
    )
    subject.report_undetermined()
    if path is not None:
        with replacing(path) as file:
            file.write(html.encode())
    return html


def _estimates(subject: Subject) -> _Plot | None:
    """None for a model of absorbed effects alone."""
    if not len(subject.model.params):
        return None
    intervals = " and 95% intervals, hollow where these include 0" * subject.model.has_inference
    return _plot(coefficients(subject, _WIDTH), f"Estimates{intervals}.")


def _effects(subject: Subject) -> Iterator[_Plot]:
    model = subject.model
    # Averaging over thousands of levels would take longer than all the rest.
    is_narrow = len(model.slopes) <= _MOST_COEFFICIENTS
    if is_narrow and (picture := usual_effect(subject, _WIDTH, _HEIGHT)):
        yield _plot(picture, _EFFECT if len(model.design.variables) > 1 else _FIT)
    elif len(model.slopes) == 1 and not model.design.formula:
        yield _plot(line(subject), _FIT)
    # With one slope and no effects it would only repeat that picture.
    is_partial = len(model.slopes) > 1 or model.design.absorbed_factors
    # A level's or a spline's column means little by itself.
    has_number = not model.design.terms.keys().isdisjoint(model.design.predictors)
    if is_partial and has_number and has_added_variable(model):
        yield _plot(added_variable(subject, _WIDTH, _HEIGHT), _ADDED_VARIABLE)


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
