"""How long pictures and the report take on a million rows, and how large they are."""

import tempfile
from functools import partial
from pathlib import Path

import truefit
from benchmarks.harness import best_time, verdict
from benchmarks.inference_data import LEVELS_FORMULA, many_levels
from benchmarks.problems import regression
from truefit.views.plots import save_plot


def report_on_levels(levels: int, rows: int) -> None:
    table = many_levels(levels, rows)
    fit = partial(truefit.lm, LEVELS_FORMULA, table)
    # A fit keeps what the report works out, so each report has a fresh one.
    alone, both = best_time(fit)[0], best_time(lambda: fit().report(table))[0]
    print(f"  {levels:,} levels and {rows:,} rows: fit {alone:.2f} s, with its report {both:.2f} s")
    verdict("fit and report in 10× the fit", f"{both / alone:.1f}×", both <= 10 * alone)


def run() -> None:
    report_on_levels(3000, 60_000)
    with tempfile.TemporaryDirectory() as folder:
        for width, name in (
            (1, "line.png"),
            (2, "plane.png"),
            (10, "rows.png"),
            (10, "diagnostics.png"),
            (10, "rates.gif"),
            (10, "report.html"),
        ):
            data, path = regression(1_000_000, width), Path(folder, name)
            fit = truefit.fit(*data)
            if path.stem == "report":
                write = partial(fit.report, *data, path=path)
            else:
                write = partial(save_plot, fit, data, path, path.stem)
            seconds = best_time(write)[0]
            print(f"  {name:<18}{seconds:6.2f} s{path.stat().st_size / 1000:7.0f} kB")
