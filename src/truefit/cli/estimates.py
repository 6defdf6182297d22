"""`truefit fit` with --anova, --estimate, --means, --pairs or --marginal-effects."""

from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import truefit
from truefit.cli.arguments import flag, given
from truefit.views.text import number, p_value, text_table

if TYPE_CHECKING:
    import polars as pl

_ON_ROWS = "means", "pairs", "marginal_effects"


def check_estimates(asked: Namespace) -> None:
    """Refuse before the fit what could not be honoured after it."""
    on_rows = [name for name in _ON_ROWS if name in given(asked, "estimates")]
    if asked.within and not on_rows:
        raise truefit.Error("--within applies to --means, --pairs or --marginal-effects.")
    if on_rows and asked.scheduler:
        raise truefit.Error(
            f"With --scheduler the rows stay on the workers, so {flag(on_rows[0])} cannot be used."
        )


def estimates_of(fit: "truefit.Fit", table: Any, asked: Namespace) -> dict[str, "pl.DataFrame"]:
    """Those that were asked for, by the names of the calls."""
    calls: dict[str, Callable[..., pl.DataFrame]] = {
        "anova": fit.anova,
        "estimate": fit.estimate,
        "means": lambda of: fit.means(of, table, asked.within),
        "pairs": lambda of: fit.pairs(of, table, asked.within),
        "marginal_effects": lambda of: fit.marginal_effects(of, table, asked.within),
    }
    wanted = given(asked, "estimates")
    return {name: call(wanted[name]) for name, call in calls.items() if name in wanted}


def as_records(frame: "pl.DataFrame") -> list[dict[str, Any]]:
    """With None for NaN and infinity, which JSON cannot spell."""
    import polars as pl

    floats = pl.col(pl.Float64)
    return frame.with_columns(pl.when(floats.is_finite()).then(floats)).to_dicts()


def as_text(name: str, frame: "pl.DataFrame") -> str:
    def cell(column: str, value: Any) -> str:
        if not isinstance(value, float):
            return str(value)
        return p_value(value) if column == "p" else number(value)

    rows = [list(map(cell, frame.columns, row)) for row in frame.rows()]
    return f"\n{name.replace('_', ' ').capitalize()}:\n{text_table([frame.columns, *rows])}"
