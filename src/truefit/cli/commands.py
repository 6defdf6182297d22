"""fit, predict and compare. Each imports what it needs only when it runs, so help is quick."""

import atexit
import gc
import sys
from typing import Annotated, Any

import typer

import truefit
from truefit.cli import arguments as takes
from truefit.cli.console import check_outputs, note, reporting, show, show_json

app = typer.Typer(
    help="Fast least squares with ten correct digits and no tuning.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def main() -> None:
    # Imports make many objects and no garbage. Searching them, now or at exit, is a tenth of a run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    with reporting():
        app(prog_name="truefit")


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        show(f"truefit {version('truefit')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    if not any(word in ("-h", "--help") for word in sys.argv):
        from truefit.kernels.compiled import notice

        notice.always = True


@app.command()
def fit(
    data: takes.Data,
    formula: takes.Formula = None,
    as_json: takes.Json = False,
    save: takes.Save = None,
    plot: takes.Plot = None,
    plot_kind: takes.PlotKind = "auto",
    report: takes.Report = None,
    weights: takes.Weights = None,
    frequencies: takes.Frequencies = None,
    ridge: takes.Ridge = "0",
    positive: takes.Positive = False,
    collinear: takes.Collinear = "auto",
    cov: takes.Cov = "classical",
    cluster: takes.Cluster = None,
    solver: takes.Solver = "auto",
    learning_rate: takes.Rate = None,
    epochs: takes.Epochs = None,
    batch_size: takes.BatchSize = None,
    tol: takes.Tol = None,
    seed: takes.Seed = None,
    scheduler: takes.Scheduler = None,
    separator: takes.Separator = None,
    decimal: takes.Decimal = None,
    encoding: takes.Encoding = None,
    header: takes.Header = None,
    sheet: takes.Sheet = None,
    date_format: takes.DateFormat = None,
) -> None:
    """Fit a linear model to a table, and print its coefficients and statistics."""
    check_outputs([data], {"--save": save, "--plot": plot, "--report": report})
    descent = {
        "learning_rate": learning_rate,
        "epochs": epochs,
        "batch_size": batch_size,
        "tol": tol,
        "seed": seed,
    }
    method = _solver(solver, descent, _needs_path(plot, plot_kind))
    reading = _reading(separator, decimal, encoding, header, sheet, date_format)
    model: dict[str, Any] = {
        "solver": method,
        "weights": weights,
        "frequencies": frequencies,
        "ridge": _ridge(ridge),
        "positive": positive,
        "collinear": collinear,
        "cov": cov,
        "cluster": cluster or None,
    }
    if scheduler is None:
        table = _open(data, reading)
        result = truefit.lm(formula, table, **model)
    elif plot or report or data == "-":
        raise truefit.Error(
            "With --scheduler the rows stay on the workers, so --plot, --report and standard "
            "input cannot be used."
        )
    else:
        from truefit.distributed import connect

        with connect(scheduler) as client:
            table, result = None, truefit.lm(formula, data, client=client, **model, **reading)
    if formula is None:
        note(f"Fitting {result.formula}")
    try:
        if as_json:
            from truefit.views.record import fit_record

            show_json(fit_record(result))
        else:
            show(result.summary())
    finally:  # a reader that stops early, such as head, must not cost the files
        if save:
            result.save(save)
        if report:
            result.report(table, path=report)
        _draw(result, table, plot, plot_kind)


@app.command()
def predict(
    model: takes.Model,
    data: takes.Data,
    output: takes.Output = None,
    interval: takes.Interval = None,
    level: takes.Level = None,
    separator: takes.Separator = None,
    decimal: takes.Decimal = None,
    encoding: takes.Encoding = None,
    header: takes.Header = None,
    sheet: takes.Sheet = None,
    date_format: takes.DateFormat = None,
) -> None:
    """Write a saved model's prediction for each row of a table, as CSV."""
    from contextlib import nullcontext

    from truefit.views.predictions import write_predictions
    from truefit.views.text import counted
    from truefit.writing import replacing

    output = None if str(output) == "-" else output
    check_outputs([data, str(model)], {"--output": output})
    if level is not None and not interval:
        raise truefit.Error("--level applies to an interval, so give --interval too.")
    result = truefit.load(model)
    table = _open(data, _reading(separator, decimal, encoding, header, sheet, date_format))
    with replacing(output) if output else nullcontext(sys.stdout.buffer) as out:
        empty = write_predictions(result, table, out, interval, 0.95 if level is None else level)
    for remark in table.notes:
        note(remark)
    note(f"Predictions are of {result.design.response}, on the scale of the formula's left side.")
    if empty:
        note(f"Left {counted(empty, 'row')} empty, for a missing predictor.")


@app.command()
def compare(
    data: takes.Data,
    formula: takes.Formula = None,
    as_json: takes.Json = False,
    plot: takes.Plot = None,
    plot_kind: takes.PlotKind = "auto",
    weights: takes.Weights = None,
    ridge: takes.Ridge = "0",
    learning_rate: takes.Rate = None,
    epochs: takes.Epochs = None,
    separator: takes.Separator = None,
    decimal: takes.Decimal = None,
    encoding: takes.Encoding = None,
    header: takes.Header = None,
    sheet: takes.Sheet = None,
    date_format: takes.DateFormat = None,
) -> None:
    """Solve one problem directly and by each kind of gradient descent, side by side."""
    from truefit.views.record import plain

    check_outputs([data], {"--plot": plot})
    table = _open(data, _reading(separator, decimal, encoding, header, sheet, date_format))
    comparison = truefit.compare(
        formula,
        table,
        weights=weights,
        ridge=_ridge(ridge),
        keep_path=_needs_path(plot, plot_kind),
        **_given({"learning_rate": learning_rate, "epochs": epochs}),
    )
    if formula is None:
        note(f"Fitting {comparison.fits['direct'].formula}")
    try:
        show_json(plain(comparison.to_dict())) if as_json else show(comparison.summary())
    finally:
        _draw(comparison, table, plot, plot_kind)


def _reading(*values: Any) -> dict[str, Any]:
    names = "separator", "decimal", "encoding", "header", "sheet", "date_format"
    return dict(zip(names, values, strict=True))


def _open(data: str, reading: dict[str, Any]) -> Any:
    from truefit.tables import open_table

    return open_table(sys.stdin.buffer if data == "-" else data, **reading)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _ridge(text: str) -> Any:
    try:
        return float(text)
    except ValueError:
        return text  # "auto", or a mistake that the fit's own check will name


def _needs_path(plot: Any, kind: str) -> bool:
    if not plot and kind != "auto":
        raise truefit.Error("--plot-kind chooses a picture, so give --plot too.")
    if plot:
        from truefit.views.plots import check_plot

        check_plot(plot, kind)
    return bool(plot) and (kind == "path" or plot.suffix.lower() == ".gif")


def _solver(name: str, options: dict[str, Any], keep_path: bool) -> Any:
    settings = _given(options)
    if name == "iterative" and list(settings) == ["tol"]:
        return truefit.Iterative(**settings)
    if name in ("auto", "direct", "dual", "iterative") and settings:
        option = "--" + next(iter(settings)).replace("_", "-")
        raise truefit.Error(
            f"{option} is for gradient descent: add --solver bgd, sgd or minibatch."
        )
    if name not in ("bgd", "sgd", "minibatch"):
        return name
    if "batch_size" in settings and name != "minibatch":
        raise truefit.Error("--batch-size is for --solver minibatch.")
    from dataclasses import replace

    from truefit.descent import SHORTHANDS

    return replace(SHORTHANDS[name], keep_path=keep_path, **settings)


def _draw(subject: Any, table: Any, plot: Any, kind: str) -> None:
    if plot:
        from truefit.views.plots import save_plot

        save_plot(subject, (table,), plot, kind)
