"""Plain sentences on what a reader should know before trusting a fit."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from truefit.base.errors import listed
from truefit.inference.checks.auxiliary import Check
from truefit.inference.checks.correlation import SerialCorrelation
from truefit.inference.checks.residuals import Outliers, ResidualChecks
from truefit.inference.fitted import FittedModel
from truefit.inference.inflation import variance_inflation
from truefit.views.instruments import instrument_concerns
from truefit.views.plots.residual_analysis import INFLUENTIAL, ResidualAnalysis
from truefit.views.text import counted, number, p_value

_HIGH_VIF = 10
# Among a million rows any departure is significant, so it must also be large enough to matter.
_MARKED_P, _MARKED_SIZE = 0.01, 0.1
# Rows that nobody said were in order of time often lie in some other order, and need more evidence.
_UNORDERED_P, _UNORDERED_SIZE = 0.001, 0.25
_PERSISTENT = 0.9
_SERIAL, _SERIAL_ERRORS = "Serial correlation", ("NeweyWest", "DriscollKraay")
_NEWEY_WEST = "cov=truefit.NeweyWest()"
_MOST_NAMED = 5


class Finding(NamedTuple):
    is_concern: bool
    topic: str
    text: str


def findings(analysis: ResidualAnalysis, checks: ResidualChecks) -> list[Finding]:
    """Concerns, then the checks that passed. A check that does not apply is left out."""
    model = analysis.model
    serial = list(_serial_correlation(model, checks.serial))
    found = [
        *_other_rows(analysis),
        *_convergence(model),
        *(Finding(True, *concern) for concern in instrument_concerns(model)),
        *_inflation(model),
        *_influence(analysis),
        *_outliers(checks.outliers),
        *serial,
        *_variance(model, checks, any(each.is_concern for each in serial)),
    ]
    return sorted(found, key=lambda finding: not finding.is_concern)


def _other_rows(analysis: ResidualAnalysis) -> Iterator[Finding]:
    if analysis.nobs != analysis.model.nobs:
        yield Finding(
            True,
            "Different data",
            f"The fit is on {counted(analysis.model.nobs, 'observation')}, but the plots and "
            f"checks are on {analysis.nobs:,}. Leverage and influence hold only for the fit's own "
            "rows.",
        )


def _convergence(model: FittedModel) -> Iterator[Finding]:
    if not model.solution.converged:
        steps = model.solution.steps
        solver = "Descent" if steps == "epochs" else f"The {model.solution.solver} solver"
        advice = f"Allow more {steps}, or use the direct solver."
        yield Finding(True, "Not converged", f"{solver} stopped short of the least loss. {advice}")


def _inflation(model: FittedModel) -> Iterator[Finding]:
    terms = model.design.terms
    if not model.has_inference or len(terms) < 2:
        return
    # The root puts a term of several columns on the scale of one. Aliasing has its own note.
    per_column = {
        term: vif ** (1 / len(terms[term]))
        for term, vif in variance_inflation(model).items()
        if math.isfinite(vif)
    }
    ranked = sorted(per_column, key=lambda term: -per_column[term])
    if high := [term for term in ranked if per_column[term] > _HIGH_VIF]:
        named = [f"{term!r} ({number(per_column[term], 3)})" for term in high[:_MOST_NAMED]]
        more = f" and {len(high) - _MOST_NAMED:,} more" * (len(high) > _MOST_NAMED)
        yield Finding(
            True,
            "High VIF",
            f"The variance inflation per column is above {_HIGH_VIF} for {', '.join(named)}{more}. "
            "Other terms nearly reproduce such a term, so its own effect is hard to pin down, "
            "though predictions for similar data are unharmed.",
        )
    elif ranked and not model.aliased:
        largest = f"{number(per_column[ranked[0]], 3)}, for {listed(ranked[:1])}"
        yield Finding(False, "VIF", f"The largest variance inflation per column is {largest}.")


def _influence(analysis: ResidualAnalysis) -> Iterator[Finding]:
    if analysis.n_interpolated and not analysis.is_perfect:
        yield Finding(
            True,
            "Leverage of 1",
            f"The fit must pass through {counted(analysis.n_interpolated, 'row')}, as it does "
            "through the only row of a level. Nothing checks such a row, and the plots of "
            "standardised residuals leave it out.",
        )
    if not analysis.influential.rows:
        return
    top = analysis.influential.rows[0]
    largest = f"The largest is {number(top.size, 3)}, at {top.place}."
    if analysis.n_influential:
        yield Finding(
            True,
            "Influential rows",
            f"Cook's distance is above {INFLUENTIAL} for {counted(analysis.n_influential, 'row')}. "
            f"{largest} Leaving out such a row would move the estimates markedly, so check it.",
        )
    else:
        yield Finding(False, "Influence", f"No Cook's distance is above {INFLUENTIAL}. {largest}")


def _outliers(outliers: Outliers | None) -> Iterator[Finding]:
    if outliers and outliers.count_beyond:
        yield Finding(
            True,
            "Outliers",
            f"The studentised residual is beyond ±{number(outliers.limit, 3)} for "
            f"{counted(outliers.count_beyond, 'row')}, which normal errors would seldom give in "
            f"data of this size. The furthest is at {outliers.place}.",
        )


def _variance(model: FittedModel, checks: ResidualChecks, is_serial: bool) -> Iterator[Finding]:
    """If there `is_serial` correlation too, the remedy for that allows for both."""
    trend, columns = checks.on_fitted, checks.on_columns
    if trend and _is_marked(trend.check, trend.size):
        direction = "grows" if trend.size > 0 else "shrinks"
        finding = f"{direction} with the fitted value (variance trend p {_p(trend.check)})"
    elif (
        columns and _is_marked(columns.check, columns.size) and _has_rows_for(model, columns.check)
    ):
        finding = f"changes with the predictors (Breusch–Pagan p {_p(columns.check)})"
    else:
        if trend:
            size = "only a slight" if _is_marked(trend.check, 1) else "no clear"
            test = f"(p {_p(trend.check)})"
            text = f"The residuals' spread has {size} trend along the fitted values {test}."
            yield Finding(False, "Variance", text)
        return
    advice = "Weights or a transformed response may fit better."
    if model.meat:
        advice = "The standard errors here already allow for that."
    elif model.has_inference and is_serial:
        advice = "The errors that allow for serial correlation allow for this too."
    elif model.has_inference:
        kind = "HC3" if model.has_leverages else "HC1"
        advice = f"The standard errors and p-values may mislead: refit with cov='{kind}'."
    yield Finding(True, "Uneven variance", f"The residuals' spread {finding}. {advice}")


def _has_rows_for(model: FittedModel, check: Check) -> bool:
    """A level's few residuals are alike in size whatever their variance, and two are equal.

    With so many rows for each column, that adds under half a deviation to the statistic.
    """
    df = check.df1 or 0
    return model.nobs > df * (1 + math.sqrt(2 * df))


def _serial_correlation(model: FittedModel, serial: SerialCorrelation | None) -> Iterator[Finding]:
    if not serial or not (check := serial.check):
        return
    size = number(serial.correlation, 2)
    tests = f"Durbin–Watson {number(serial.durbin_watson.value, 3)}, "
    # Effects of units draw that statistic from 2 whatever the errors.
    tests = f"({tests * (check.test != 'Wooldridge')}{check.test.replace('-', '–')} p {_p(check)})"
    if serial.has_periods or model.cov in _SERIAL_ERRORS:
        apart = "one period apart" + " within a unit" * serial.has_units
        finding = f"Errors {apart} have a correlation of about {size} {tests}."
        if not _is_marked(check, serial.correlation):
            yield Finding(False, "Correlation", f"{finding} That is no sign of trouble.")
        else:
            yield Finding(True, _SERIAL, f"{finding} {_remedy(model, serial)}")
    elif _is_marked(check, max(serial.correlation, 0), _UNORDERED_P, _UNORDERED_SIZE):
        finding = f"Neighbouring rows' residuals have a correlation of {size} {tests}."
        # Sorting independent rows by the response leaves the statistic near 2·R².
        if serial.is_sorted and serial.durbin_watson.value > model.r2:
            cause = "The rows are sorted by the response, which alone would cause that."
            remedy = f"It matters only if that order is time's: then {_NEWEY_WEST} allows for it."
            yield Finding(False, "Correlation", f"{finding} {cause} {remedy}")
        else:
            text = f"{finding} {_remedy_if_ordered(model)}"
            yield Finding(model.cov != "cluster", _SERIAL, text)


def _remedy(model: FittedModel, serial: SerialCorrelation) -> str:
    """For rows whose order in time is known."""
    advice = "A lag or a trend may be missing."
    if model.cov in _SERIAL_ERRORS:
        advice = "The standard errors here allow for that, as far as their lags reach."
    elif model.cov == "cluster":
        advice = "The standard errors here allow for that only if each cluster holds whole series."
    elif model.has_inference:
        clusters = ", or cluster by the unit" * serial.has_units
        advice = (
            f"The standard errors and p-values may mislead: refit with {_NEWEY_WEST}{clusters}."
        )
    if serial.correlation > _PERSISTENT:
        advice += " Trending series seem related even when they are not, so try differences too."
    return advice


def _remedy_if_ordered(model: FittedModel) -> str:
    if not model.has_inference:
        return "If the rows are in order of time or of a group, a term may be missing."
    if model.cov == "cluster":
        return "The standard errors here allow for that within clusters."
    return (
        "The standard errors and p-values may mislead. If the rows are in order of time, refit "
        f"with {_NEWEY_WEST}. If they are in groups, cluster by those. If they are sorted by a "
        "predictor, it may need a curve."
    )


def _is_marked(
    check: Check, size: float, p: float = _MARKED_P, least: float = _MARKED_SIZE
) -> bool:
    return check.p is not None and check.p < p and abs(size) > least


def _p(check: Check) -> str:
    return p_value(math.nan if check.p is None else check.p)
