"""`truefit fit` with --by, --window or --half-life, which writes a row of CSV for each fit."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import truefit
from truefit.base.writing import replacing
from truefit.cli.arguments import flag, given
from truefit.cli.console import binary_output, check_outputs, note
from truefit.cli.wording import for_command
from truefit.views.text import counted

_SHARED = "by", "time", "weights", "frequencies", "ridge"
_FOR_GROUPS = *_SHARED, "cov", "subset", "unit"
_FOR_WINDOWS = *_SHARED, "window", "half_life", "min_rows"
_DEFAULTS = {"solver": "auto", "plot_kind": "auto", "scale": "formula"}


def chosen_call(asked: Namespace) -> Callable[..., "truefit.Fits"]:
    """It takes the formula and the data. Options that it would not honour are refused."""
    is_rolling = asked.window is not None or asked.half_life is not None
    if not is_rolling and asked.min_rows is not None:
        raise truefit.Error("--min-rows is for --window or --half-life.")
    if asked.further_formulas:
        raise truefit.Error("--by, --window and --half-life take one formula.")
    taken = _FOR_WINDOWS if is_rolling else _FOR_GROUPS
    allowed = {*taken, "output", "plot", *["scheduler"] * (not is_rolling)}
    groups = "output", "table", "estimates", "model", "many fits", "solver", "descent"
    options = {name: value for group in groups for name, value in given(asked, group).items()}
    for name, value in options.items():
        if name not in allowed and value != _DEFAULTS.get(name):
            cause = "--window or --half-life" if is_rolling else "--by"
            raise truefit.Error(f"{flag(name)} cannot be used with {cause}.")
    check_outputs([asked.data], {"--output": _output(asked), "--plot": asked.plot})
    if asked.plot:
        from truefit.views.plots.saving import image_format

        if image_format(asked.plot) == "gif":
            raise truefit.Error("A picture of many fits does not move. Save it as .png.")
    if asked.window == "all":
        if asked.half_life is None:
            del options["window"]
        else:
            raise truefit.Error("Give --window or --half-life, not both.")
    own: dict[str, Any] = {name: options[name] for name in taken if name in options}
    return partial(truefit.rolling if is_rolling else truefit.by_group, **own)


def write_fits(fits: "truefit.Fits", asked: Namespace) -> None:
    from truefit.views.fits_table import write_csv

    if asked.formula is None:
        note(f"Fitting {fits.formula}")
    for remark in fits.record.design.notes:
        note(for_command(remark))
    if fits.n_dropped:
        note(f"Dropped {counted(fits.n_dropped, 'row')} with missing values.")
    try:
        with replacing(output) if (output := _output(asked)) else binary_output() as out:
            write_csv(fits.table(), out)
    finally:  # a reader that stops early, such as head, must not cost the picture
        if asked.plot:
            from truefit.views.plots import save_figure

            save_figure(fits.plot(), asked.plot)


def _output(asked: Namespace) -> Path | None:
    return None if str(asked.output) == "-" else asked.output
