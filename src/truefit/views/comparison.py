"""The table that sets several solvers' results side by side."""

import textwrap
from typing import TYPE_CHECKING

from truefit.views.folding import table_rows
from truefit.views.summary import title
from truefit.views.text import Summary, compose, counted, number

if TYPE_CHECKING:
    from truefit.api.comparison import Comparison

_MOST_ROWS, _WIDTH = 60, 100


def summarise_comparison(runs: "Comparison") -> Summary:
    layout = table_rows(runs.exact.design, _MOST_ROWS, _MOST_ROWS - 1)
    names = [
        name if len(name) <= 24 or position is None else f"{name[:11]}...{name[-10:]}"
        for position, name in layout
    ]
    stubs = ["", *names, "", "loss", "distance", "epochs", "converged", "time (ms)"]
    columns = [_column(runs, label, [position for position, _ in layout]) for label in runs.seconds]
    heading = [
        *textwrap.wrap(title(runs.exact)[0], _WIDTH),
        counted(runs.exact.nobs, "observation"),
    ]
    if runs.exact.n_dropped:
        heading[-1] += f", after dropping {runs.exact.n_dropped:,} with missing values"
    notes = ["Distance is from the exact slopes, relative to them, on standardised columns."]
    notes += runs.exact.design.notes
    if runs.exact.aliased:
        notes.append("Columns are collinear, so slopes far apart can have the same loss.")
    failures = [
        line for each in runs.failures.items() for line in textwrap.wrap(": ".join(each), _WIDTH)
    ]
    return compose(heading, list(zip(stubs, *columns, strict=True)), [notes, failures])


def _column(runs: "Comparison", label: str, positions: list[int | None]) -> list[str]:
    fit = runs.fits.get(label)
    if fit is None:
        return [label, *["-"] * len(positions), "", "-", "-", "-", "failed", "-"]
    params = ["" if position is None else number(fit.params[position]) for position in positions]
    epochs, milliseconds = len(fit.history), runs.seconds[label] * 1e3
    return [
        label,
        *params,
        "",
        number(fit.loss, 7),
        number(runs.distances[label], 2),
        f"{epochs:,}" if epochs else "-",
        ("yes" if fit.converged else "no") if epochs else "-",
        number(milliseconds, 3) if milliseconds < 999 else f"{milliseconds:,.0f}",
    ]
