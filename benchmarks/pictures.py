"""How long pictures and the report take on a million rows, and how large they are."""

import tempfile
from functools import partial
from pathlib import Path

import truefit
from benchmarks.harness import best_time
from benchmarks.problems import regression
from truefit.views.plots import save_plot


def run() -> None:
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
