"""Plain sentences on what a reader should know before trusting a fit."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from truefit.base.errors import listed
from truefit.inference.fitted import FittedModel
from truefit.inference.inflation import variance_inflation
from truefit.views.plots.residual_analysis import INFLUENTIAL, ResidualAnalysis
from truefit.views.text import counted, number, p_value

_HIGH_VIF = 10
# Among a million rows any unevenness is significant, so it must also be large enough to matter.
_UNEVEN_P, _UNEVEN_CHANGE = 0.01, 0.1
_MOST_NAMED = 5


class Finding(NamedTuple):
    is_concern: bool
    topic: str
    text: str


def findings(analysis: ResidualAnalysis) -> list[Finding]:
    """Concerns, then the checks that passed. A check that does not apply is left out."""
    found = [
        *_other_rows(analysis),
        *_convergence(analysis.model),
        *_inflation(analysis.model),
        *_influence(analysis),
        *_outliers(analysis),
        *_variance(analysis),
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
            "through the only row of a level. Nothing checks such a row, and only the first plot "
            "shows it.",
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


def _outliers(analysis: ResidualAnalysis) -> Iterator[Finding]:
    if analysis.n_outliers:
        yield Finding(
            True,
            "Outliers",
            f"The studentised residual is beyond ±{number(analysis.outlier_limit, 3)} for "
            f"{counted(analysis.n_outliers, 'row')}, which normal errors would seldom give in "
            f"data of this size. The furthest is at {analysis.outlying.rows[0].place}.",
        )


def _variance(analysis: ResidualAnalysis) -> Iterator[Finding]:
    model, trend = analysis.model, analysis.variance_trend()
    if trend is None:
        return
    test = f"(Breusch–Pagan p {p_value(trend.p)})"
    if trend.p >= _UNEVEN_P or abs(trend.change) <= _UNEVEN_CHANGE:
        size = "no clear" if trend.p >= _UNEVEN_P else "only a slight"
        text = f"The residuals' spread has {size} trend along the fitted values {test}."
        yield Finding(False, "Variance", text)
        return
    advice = "Weights or a transformed response may fit better."
    if model.meat:
        advice = "The standard errors here already allow for that."
    elif model.has_inference:
        advice = "The standard errors and p-values may mislead: refit with cov='HC3'."
    direction = "grows" if trend.change > 0 else "shrinks"
    text = f"The residuals' spread {direction} with the fitted value {test}. {advice}"
    yield Finding(True, "Uneven variance", text)
