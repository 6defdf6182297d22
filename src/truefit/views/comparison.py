"""The table that sets several solvers' results side by side."""

import textwrap
from typing import TYPE_CHECKING

from truefit.views.summary import title
from truefit.views.text import Summary, compose, counted, number

if TYPE_CHECKING:
    from truefit.comparison import Comparison

_MOST_ROWS, _WIDTH = 60, 100


def summarise_comparison(runs: "Comparison") -> Summary:
    names = [
        name if len(name) <= 24 else f"{name[:11]}...{name[-10:]}" for name in runs.exact.names
    ]
    if len(names) > _MOST_ROWS:
        names[_MOST_ROWS:] = [f"... and {len(names) - _MOST_ROWS:,} more"]
    stubs = ["", *names, "", "loss", "distance", "epochs", "converged", "time (ms)"]
    columns = [_column(runs, label, len(names)) for label in runs.seconds]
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


def _column(runs: "Comparison", label: str, rows: int) -> list[str]:
    fit = runs.fits.get(label)
    if fit is None:
        return [label, *["-"] * rows, "", "-", "-", "-", "failed", "-"]
    params = [number(value) for value in fit.params[:_MOST_ROWS]]
    epochs, milliseconds = len(fit.history), runs.seconds[label] * 1e3
    return [
        label,
        *params,
        *[""] * (rows + 1 - len(params)),
        number(fit.loss, 7),
        number(runs.distances[label], 2),
        f"{epochs:,}" if epochs else "-",
        ("yes" if fit.converged else "no") if epochs else "-",
        number(milliseconds, 3) if milliseconds < 999 else f"{milliseconds:,.0f}",
    ]
