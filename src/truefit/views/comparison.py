"""The record of several solvers on one problem, and the table that sets them side by side."""

import textwrap
from dataclasses import dataclass

from truefit.inference.fitted import FittedModel
from truefit.solvers.descent.traces import Trace
from truefit.views.collapsing import table_rows
from truefit.views.summary import title
from truefit.views.text import Summary, compose, counted, number

_MOST_ROWS, _WIDTH = 60, 100


@dataclass(frozen=True, eq=False, repr=False)
class ComparedModels:
    """What `Comparison` documents, with a `FittedModel` for each `Fit`."""

    models: dict[str, FittedModel]
    seconds: dict[str, float]
    failures: dict[str, str]
    exact: FittedModel
    diverged: dict[str, Trace]

    def distance(self, label: str) -> float:
        solution = self.models[label].solution
        return (
            0.0 if solution.solver == "direct" else self.exact.solution.distance_to(solution.line)
        )


def comparison_summary(compared: ComparedModels) -> Summary:
    exact = compared.exact
    positions, names = zip(*table_rows(exact.design, _MOST_ROWS, _MOST_ROWS - 1), strict=True)
    stubs = [
        name if len(name) <= 24 or position is None else f"{name[:11]}...{name[-10:]}"
        for position, name in zip(positions, names, strict=True)
    ]
    stubs = ["", *stubs, "", "loss", "distance", "epochs", "converged", "time (ms)"]
    columns = [_column(compared, label, positions) for label in compared.seconds]
    heading = [*title(exact), counted(exact.nobs, "observation")]
    if exact.dropped.total:
        heading[-1] += f", after dropping {exact.dropped.total:,} with missing values"
    notes = ["Distance is from the exact slopes, relative to them, on standardised columns."]
    notes += exact.design.notes
    if exact.aliased:
        notes.append("Columns are collinear, so slopes far apart can have the same loss.")
    failures = [
        line
        for failure in compared.failures.items()
        for line in textwrap.wrap(": ".join(failure), _WIDTH)
    ]
    return compose(heading, list(zip(stubs, *columns, strict=True)), [notes, failures])


def _column(compared: ComparedModels, label: str, positions: tuple[int | None, ...]) -> list[str]:
    model = compared.models.get(label)
    if model is None:
        return [label, *["-"] * len(positions), "", "-", "-", "-", "failed", "-"]
    params = ["" if position is None else number(model.params[position]) for position in positions]
    epochs, milliseconds = len(model.solution.history), compared.seconds[label] * 1e3
    return [
        label,
        *params,
        "",
        number(model.solution.sums.loss, 7),
        number(compared.distance(label), 2),
        f"{epochs:,}" if epochs else "-",
        ("yes" if model.solution.converged else "no") if epochs else "-",
        number(milliseconds, 3) if milliseconds < 999 else f"{milliseconds:,.0f}",
    ]
