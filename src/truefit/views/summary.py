"""A fit's coefficient table, statistics and notes."""

import math
import textwrap

import numpy as np

from truefit.inference.aliasing import aliasing_cause, aliasing_outcome
from truefit.inference.fitted import FittedModel
from truefit.views.collapsing import nonzero_rows, table_rows
from truefit.views.effects import effects_notes, effects_statistics
from truefit.views.instruments import instrument_concerns, instrument_statistics
from truefit.views.text import Summary, compose, counted, number, p_value, printable

_MOST_ROWS, _SAMPLE_ROWS = 200, 30


def fit_summary(model: FittedModel) -> Summary:
    figures = [f"{label}: {value}" for label, value in statistics(model).items()]
    return compose(title(model), coefficient_cells(model), [figures, notes(model)])


def title(model: FittedModel) -> list[str]:
    design, solution = model.design, model.solution
    method = "Least squares" + f" ({solution.solver})" * (
        solution.solver not in ("direct", "lasso")
    )
    if model.instrumentation:
        method = "Two-stage least squares"
    strengths = {"lasso": solution.lasso, "ridge": solution.ridge}
    if penalties := [f"{name} {number(value)}" for name, value in strengths.items() if value]:
        method += f" with {' and '.join(penalties)}" + ", standardised" * solution.standardize
    what = design.formula or f"{design.response} on {counted(len(model.slopes), 'predictor')}"
    return textwrap.wrap(
        f"{method}: {printable(what)}", 96, subsequent_indent="  ", max_lines=5, placeholder=" ..."
    )


def coefficient_cells(whole: FittedModel, most: int = _MOST_ROWS) -> list[list[str]]:
    """The table's heading and rows, of which a large model has no more than `most`."""
    model = whole.shown
    if whole.solution.lasso and len(model.slopes) > _SAMPLE_ROWS and not model.slopes.all():
        layout = nonzero_rows(model.design, model.slopes, most)
    else:
        layout = table_rows(model.design, most, _SAMPLE_ROWS)
    shown = [position for position, _ in layout if position is not None]
    columns = {"estimate": [number(value) for value in model.params[shown]]}
    if model.has_inference:
        lower, upper = model.conf_int()[shown].T
        columns |= {
            "std. error": [number(value) for value in model.se[shown]],
            "t": [f"{t:.2f}" if abs(t) < 1e4 else number(t, 3) for t in model.t[shown]],
            "p": [p_value(value) for value in model.p[shown]],
            "2.5%": [number(value, 4) for value in lower],
            "97.5%": [number(value, 4) for value in upper],
        }
    cells, blank = zip(*columns.values(), strict=True), [""] * len(columns)
    rows = [[name, *(blank if position is None else next(cells))] for position, name in layout]
    return [["", *columns], *rows]


def statistics(model: FittedModel) -> dict[str, str]:
    """The figures below the table, by their labels."""
    figures = {"Observations": f"{model.nobs:,}"}
    if (df := model.df_resid) is not None:
        degrees = f"{df:,}" if isinstance(df, int) else f"{df:,.1f} effective"
        figures["Residual standard error"] = (
            f"{number(model.sigma)} on {degrees} degrees of freedom"
        )
    label = "R-squared" if model.is_centred else "R-squared (uncentred)"
    adjusted = "" if math.isnan(model.adj_r2) else f", adjusted {number(model.adj_r2)}"
    figures[label] = number(model.r2) + adjusted
    if absorbed := model.solution.absorbed:
        figures |= effects_statistics(model, absorbed)
    if model.has_inference:
        figures |= _inference_statistics(model)
    else:
        figures["Loss"] = number(model.solution.sums.loss, 9)
    return figures | _solver_statistics(model)


def _inference_statistics(model: FittedModel) -> dict[str, str]:
    figures = {}
    if model.shown.f.df1:
        value, df1, df2, p = model.shown.f
        figures["F"] = f"{number(value)} on {df1:,} and {df2:,} degrees of freedom, p {p_value(p)}"
    if not model.instrumentation:
        criteria = f"AIC {number(model.aic)}, BIC {number(model.bic)}"
        figures["Log-likelihood"] = f"{number(model.loglik)}, {criteria}"
    if model.meat:
        figures["Standard errors"] = model.meat.estimator.description
    return figures | instrument_statistics(model)


def _solver_statistics(model: FittedModel) -> dict[str, str]:
    solution = model.solution
    if solution.factor:
        digits = f"{math.floor(model.digits)} correct digits or more"
        return {"Condition": f"{number(model.condition, 3)}, leaving {digits}"}
    figures = {}
    if solution.lasso:
        count = np.count_nonzero(model.slopes)
        figures["Slopes that are not zero"] = f"{count:,} of {len(model.slopes):,}"
    if solution.gap > 0:
        figures["Duality gap"] = number(solution.gap, 2)
    if solution.steps:
        outcome = "converged" if solution.converged else "not converged"
        figures[solution.steps.capitalize()] = f"{len(solution.history):,}, {outcome}"
    if solution.steps != "epochs":
        digits = "not known" if math.isnan(model.digits) else f"about {math.floor(model.digits)}"
        figures["Correct digits"] = digits
    return figures


def notes(model: FittedModel) -> list[str]:
    """What was left out, and the reason for each NaN."""
    found = [text for _, text in instrument_concerns(model)]
    if model.dropped.total:
        causes = [
            f"{name} ({count:,})" for name, count in model.dropped.by_variable.items() if count
        ]
        more = ", ..." * (len(causes) > 8)
        rows, listing = counted(model.dropped.total, "row"), ", ".join(causes[:8])
        found.append(f"Dropped {rows} with missing values in {listing}{more}.")
    if absorbed := model.solution.absorbed:
        found += effects_notes(model, absorbed)
    if baselines := model.shown.design.baselines:
        more = ", ..." * (len(baselines) > _SAMPLE_ROWS)
        label = "Baselines" if len(baselines) > 1 else "Baseline"
        found.append(f"{label}: {', '.join(baselines[:_SAMPLE_ROWS])}{more}.")
    found += model.design.notes
    found += model.solution.notes
    if model.aliased and model.solution.factor:
        found.append(
            f"{aliasing_cause(model.design, model.solution)} {aliasing_outcome(model.solution)}"
        )
    if not model.is_centred:
        found.append(
            "With no intercept, R-squared measures variation about zero, not about the mean."
        )
    if math.isnan(model.r2):
        found.append("The response does not vary, so R-squared is undefined.")
    if model.digits < 10 and model.solution.factor:
        found.append("The columns are so nearly collinear that fewer than ten digits are certain.")
    why_not = model.solution.why_no_inference
    return found + ([why_not] if why_not else _inference_notes(model))


def _inference_notes(model: FittedModel) -> list[str]:
    if not model.df_resid:
        return ["The fit passes through every row, which leaves nothing to estimate errors from."]
    found = []
    if model.solution.sums.is_perfect:
        found.append("The fit is perfect to within rounding, so its tests mean little.")
    found += model.covariance.notes()
    if model.meat and model.meat.undetermined is None and model.f.df1 and math.isnan(model.f.value):
        found.append(
            "F is NaN because the covariance is singular: it has too few clusters or rows."
        )
    return found
