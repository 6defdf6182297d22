"""fit, predict and compare. Each imports what it needs only when it runs, so help is quick."""

import atexit
import gc
import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NoReturn

import truefit
from truefit.base.writing import replacing
from truefit.cli import estimates
from truefit.cli.arguments import flag, given, parse
from truefit.cli.console import binary_output, check_outputs, note, reporting, show, show_json
from truefit.cli.wording import for_command
from truefit.views.text import counted


def main() -> NoReturn:
    # Imports make many objects and no garbage. Searching them, now or at exit, is a tenth of a run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    with reporting():
        arguments = parse(sys.argv[1:])
        from truefit.kernels.compiled import notice

        notice.always = True
        {"fit": _fit, "predict": _predict, "compare": _compare}[arguments.command](arguments)
    sys.exit(0)


def _fit(asked: Namespace) -> None:
    if given(asked, "many fits"):
        return _fit_many(asked)
    if asked.output:
        raise truefit.Error("--output is for the CSV of --by, --window or --half-life.")
    if asked.further_formulas or given(asked, "table"):
        return _tabulate(asked)
    check_outputs(
        [asked.data], {"--save": asked.save, "--plot": asked.plot, "--report": asked.report}
    )
    estimates.check_estimates(asked)
    ((result, table),) = _fits(asked, [asked.formula])
    if asked.formula is None:
        note(f"Fitting {result.formula}")
    try:
        frames = estimates.estimates_of(result, table, asked)
        if asked.json:
            from truefit.views.plain import fit_as_dict

            records = {name: estimates.as_records(frame) for name, frame in frames.items()}
            show_json(fit_as_dict(result.record) | records)
        else:
            show(result.summary())
            for name, frame in frames.items():
                show(estimates.as_text(name, frame))
    finally:  # a reader that stops early, such as head, must not cost the files
        if asked.save:
            result.save(asked.save)
        if asked.report:
            result.report(table, path=asked.report)
        _draw(result, table, asked)


def _fit_many(asked: Namespace) -> None:
    from truefit.cli.many_fits import chosen_call, write_fits

    call = chosen_call(asked)
    ((fits, _),) = _fits(asked, [asked.formula], call)
    write_fits(fits, asked)


def _tabulate(asked: Namespace) -> None:
    from truefit.api.side_by_side import check_table_path
    from truefit.views.plain import fit_as_dict

    if asked.save or asked.plot or asked.report:
        raise truefit.Error("--save, --plot and --report are for one formula, without a table.")
    for name in given(asked, "estimates"):
        raise truefit.Error(f"{flag(name)} is for one formula, without a table.")
    if asked.json and (asked.keep or asked.stars) and not asked.table:
        raise truefit.Error("--keep and --stars shape a table, and --json prints none.")
    check_outputs([asked.data], {"--table": asked.table})
    if asked.table:
        check_table_path(asked.table)
    fits = [fit for fit, _ in _fits(asked, [asked.formula, *asked.further_formulas])]
    table = truefit.side_by_side(fits, asked.keep, bool(asked.stars))
    if asked.table:
        table.save(asked.table)
    show_json({"fits": [fit_as_dict(x.record) for x in fits]}) if asked.json else show(table)


def _fits(
    asked: Namespace, formulas: Sequence[str | None], call: Callable[..., Any] | None = None
) -> Iterator[tuple[Any, Any]]:
    """Each with its table, if the rows are here. That is opened afresh, since a fit settles how
    its columns are read. `call` stands in for `lm` and the model's options."""
    fit: Callable[..., Any] = call or partial(truefit.lm, **_model(asked))
    if asked.scheduler is None:
        for table, formula in zip(_opened(asked, len(formulas)), formulas, strict=True):
            yield fit(formula, table), table
    elif asked.plot or asked.report or asked.data == "-":
        raise truefit.Error(
            "With --scheduler the rows stay on the workers, so --plot, --report and standard "
            "input cannot be used."
        )
    else:
        from truefit.backends.dask import require_dask

        require_dask()
        from truefit.backends.dask.connection import connect

        with connect(asked.scheduler) as client:
            for formula in formulas:
                yield fit(formula, asked.data, client=client, **given(asked, "reading")), None


def _predict(asked: Namespace) -> None:
    from truefit.views.predictions import note_on_scale, write_predictions

    output = None if str(asked.output) == "-" else asked.output
    check_outputs([asked.data, str(asked.model)], {"--output": output})
    if asked.level is not None and not asked.interval:
        raise truefit.Error("--level applies to an interval, so give --interval too.")
    if asked.weights is not None and asked.interval != "prediction":
        raise truefit.Error(
            "--weights applies to a prediction interval: add --interval prediction."
        )
    level = 0.95 if asked.level is None else asked.level
    result, table = truefit.load(asked.model), _open(asked)
    with replacing(output) if output else binary_output() as out:
        empty = write_predictions(
            result.record, table, out, asked.interval, level, asked.weights, asked.scale
        )
    for remark in table.notes:
        note(for_command(remark))
    note(note_on_scale(result.record, asked.scale))
    if empty:
        note(f"Left {counted(empty, 'row')} empty, for a missing predictor.")


def _compare(asked: Namespace) -> None:
    check_outputs([asked.data], {"--plot": asked.plot})
    keep_path, table = _needs_path(asked), _open(asked)
    options = given(asked, "model") | given(asked, "descent")
    comparison = truefit.compare(asked.formula, table, keep_path=keep_path, **options)
    if asked.formula is None:
        note(f"Fitting {comparison.exact.formula}")
    try:
        show_json(comparison.to_dict()) if asked.json else show(comparison.summary())
    finally:
        _draw(comparison, table, asked)


def _open(asked: Namespace) -> Any:
    return next(_opened(asked, 1))


def _opened(asked: Namespace, times: int) -> Iterator[Any]:
    from truefit.tables import open_table

    if asked.data == "-" and sys.stdin is None:
        raise truefit.Error("Standard input is closed.")
    data, reading = sys.stdin.buffer if asked.data == "-" else asked.data, given(asked, "reading")
    if asked.data != "-" or times == 1:
        yield from (open_table(data, **reading) for _ in range(times))
        return
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(data, copy)
        for _ in range(times):
            copy.seek(0)
            yield open_table(copy, **reading)


def _needs_path(asked: Namespace) -> bool:
    """Whether the picture shows the path of a descent. One that cannot be drawn is refused now."""
    if not asked.plot:
        for name in "plot_kind", "plot_x", "plot_by":
            if vars(asked)[name] not in ("auto", None):
                raise truefit.Error(f"{flag(name)} chooses a picture, so give --plot too.")
        return False
    from truefit.views.plots import check_plot

    check_plot(asked.plot, asked.plot_kind)
    return asked.plot_kind == "path" or asked.plot.suffix.lower() == ".gif"


def _model(asked: Namespace) -> dict[str, Any]:
    model = given(asked, "model") | {"solver": _solver(asked)}
    serial = {"NeweyWest": truefit.NeweyWest, "DriscollKraay": truefit.DriscollKraay}
    if asked.cov in serial:
        model["cov"] = serial[asked.cov](model.pop("lags", None))
    elif "lags" in model:
        raise truefit.Error("--lags applies to --cov NeweyWest or --cov DriscollKraay.")
    return model


def _solver(asked: Namespace) -> Any:
    from dataclasses import replace

    from truefit.model.descent_settings import SHORTHANDS

    name, settings, keep_path = asked.solver, given(asked, "descent"), _needs_path(asked)
    if name == "iterative" and list(settings) == ["tol"]:
        return truefit.Iterative(**settings)
    if name not in SHORTHANDS and settings:
        raise truefit.Error(
            f"{flag(next(iter(settings)))} is for gradient descent: "
            "add --solver bgd, sgd or minibatch."
        )
    if name not in SHORTHANDS:
        return name
    if "batch_size" in settings and name != "minibatch":
        raise truefit.Error("--batch-size is for --solver minibatch.")
    return replace(SHORTHANDS[name], keep_path=keep_path, **settings)


def _draw(subject: Any, table: Any, asked: Namespace) -> None:
    if asked.plot:
        from truefit.views.plots import save_plot

        save_plot(subject, (table,), asked.plot, asked.plot_kind, x=asked.plot_x, by=asked.plot_by)
