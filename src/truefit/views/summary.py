"""A fit's coefficient table, statistics and notes."""

import math
import textwrap

from truefit.inference.aliasing import aliasing_cause, aliasing_outcome
from truefit.result import Fit
from truefit.views.folding import table_rows
from truefit.views.text import Summary, compose, counted, number, p_value, printable

__all__ = ["Summary", "coefficient_cells", "notes", "statistics", "summarise_fit", "title"]

_MOST_ROWS, _SAMPLE_ROWS = 200, 30


def summarise_fit(fit: Fit) -> Summary:
    figures = [f"{label}: {value}" for label, value in statistics(fit).items()]
    return compose(title(fit), coefficient_cells(fit), [figures, notes(fit)])


def title(fit: Fit) -> list[str]:
    method = "Least squares" if fit.solver == "direct" else f"Least squares ({fit.solver})"
    if fit.ridge:
        method += f" with ridge {number(fit.ridge)}"
    model = fit.formula or f"{fit.design.response} on {counted(len(fit.slopes), 'predictor')}"
    return textwrap.wrap(
        f"{method}: {printable(model)}", 96, subsequent_indent="  ", max_lines=5, placeholder=" ..."
    )


def coefficient_cells(fit: Fit, most: int = _MOST_ROWS) -> list[list[str]]:
    """The table's heading and rows, of which a large model has no more than `most`."""
    layout = table_rows(fit.design, most, _SAMPLE_ROWS)
    shown = [position for position, _ in layout if position is not None]
    columns = {"estimate": [number(value) for value in fit.params[shown]]}
    if fit.has_inference:
        lower, upper = fit.conf_int()[shown].T
        columns |= {
            "std. error": [number(value) for value in fit.se[shown]],
            "t": [f"{t:.2f}" if abs(t) < 1e4 else number(t, 3) for t in fit.t[shown]],
            "p": [p_value(value) for value in fit.p[shown]],
            "2.5%": [number(value, 4) for value in lower],
            "97.5%": [number(value, 4) for value in upper],
        }
    cells, blank = zip(*columns.values(), strict=True), [""] * len(columns)
    rows = [[name, *(blank if position is None else next(cells))] for position, name in layout]
    return [["", *columns], *rows]


def statistics(fit: Fit) -> dict[str, str]:
    figures = {"Observations": f"{fit.nobs:,}"}
    if fit.df_resid is not None:
        df = (
            f"{fit.df_resid:,}"
            if isinstance(fit.df_resid, int)
            else f"{fit.df_resid:,.1f} effective"
        )
        figures["Residual standard error"] = f"{number(fit.sigma)} on {df} degrees of freedom"
    adjusted = "" if math.isnan(fit.adj_r2) else f", adjusted {number(fit.adj_r2)}"
    figures["R-squared" if fit.design.intercept else "R-squared (uncentred)"] = (
        number(fit.r2) + adjusted
    )
    if fit.has_inference:
        if fit.f.df1:
            value, df1, df2, p = fit.f
            figures["F"] = (
                f"{number(value)} on {df1:,} and {df2:,} degrees of freedom, p {p_value(p)}"
            )
        figures["Log-likelihood"] = (
            f"{number(fit.loglik)}, AIC {number(fit.aic)}, BIC {number(fit.bic)}"
        )
        if fit.meat:
            figures["Standard errors"] = fit.meat.estimator.description
    else:
        figures["Loss"] = number(fit.loss, 9)
    if fit.solution.factor:
        figures["Condition"] = (
            f"{number(fit.condition, 3)}, leaving {math.floor(fit.digits)} correct digits or more"
        )
    elif fit.solver != "dual":
        figures["Iterations" if fit.solver == "iterative" else "Epochs"] = (
            f"{len(fit.history):,}, {'converged' if fit.converged else 'not converged'}"
        )
    if fit.solver == "iterative":
        is_known = not math.isnan(fit.digits)
        figures["Correct digits"] = f"about {math.floor(fit.digits)}" if is_known else "not known"
    return figures


def notes(fit: Fit) -> list[str]:
    """What was left out, and the reason for each NaN."""
    found = []
    if fit.n_dropped:
        causes = [f"{name} ({count:,})" for name, count in fit.dropped.by_variable.items() if count]
        more = ", ..." * (len(causes) > 8)
        rows, listing = counted(fit.n_dropped, "row"), ", ".join(causes[:8])
        found.append(f"Dropped {rows} with missing values in {listing}{more}.")
    found += fit.design.notes
    found += fit.solution.notes
    if fit.aliased and fit.solution.factor:
        found.append(f"{aliasing_cause(fit.design, fit.solution)} {aliasing_outcome(fit.solution)}")
    if not fit.design.intercept:
        found.append(
            "With no intercept, R-squared measures variation about zero, not about the mean."
        )
    if math.isnan(fit.r2):
        found.append("The response does not vary, so R-squared is undefined.")
    if fit.digits < 10 and fit.solution.factor:
        found.append("The columns are so nearly collinear that fewer than ten digits are certain.")
    return found + (
        _inference_notes(fit) if fit.has_inference else [str(fit.solution.without_inference)]
    )


def _inference_notes(fit: Fit) -> list[str]:
    if not fit.df_resid:
        return ["The fit passes through every row, which leaves nothing to estimate errors from."]
    found = []
    if fit.solution.sums.is_perfect:
        found.append("The fit is perfect to within rounding, so its tests mean little.")
    found += fit.record.covariance.notes()
    if fit.meat and fit.meat.undetermined is None and fit.f.df1 and math.isnan(fit.f.value):
        found.append(
            "F is NaN because the covariance is singular: it has too few clusters or rows."
        )
    return found
