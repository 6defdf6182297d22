"""A table of 10 numbers and a 20-level category: in memory, in files, and through the command."""

import compileall
import gzip
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import polars_ds
import statsmodels.formula.api as smf

import truefit
from benchmarks.harness import Target, digits, peak_megabytes, race, verdict
from benchmarks.problems import regression, right_slopes

NUMBERS = [f"x{j}" for j in range(9)]
FORMULA = f"y ~ {' + '.join(NUMBERS)} + g"
SCRIPT = """
import json, sys, pandas, statsmodels.formula.api as smf
fit = smf.ols(sys.argv[2], pandas.read_csv(sys.argv[1])).fit()
fit.summary()
print(json.dumps({"params": [fit.params.iloc[0], *fit.params.filter(like="x")]}))
"""
PREDICTION_SCRIPT = """
import json, sys, polars as pl
params = json.loads(sys.argv[1])
terms = [pl.col(name) * slope for name, slope in params.items() if name.startswith("x")]
levels = {name[2:-1]: effect for name, effect in params.items() if name.startswith("g[")}
total = pl.sum_horizontal(*terms, pl.col("g").replace_strict(levels, default=0.0))
total += params["Intercept"]
pl.scan_csv(sys.argv[2]).select(prediction=total).collect().write_csv(sys.argv[3])
"""


def table(rows: int) -> pl.DataFrame:
    X, y = regression(rows, len(NUMBERS))
    codes = np.random.default_rng(0).integers(0, 20, rows)
    levels = pl.Series([f"level{code:02}" for code in range(20)]).gather(codes)
    return pl.DataFrame(X.round(6), NUMBERS).with_columns(g=levels, y=(y + codes / 5).round(6))


def by_polars_ds(frame: pl.DataFrame) -> np.ndarray:
    wide = frame.to_dummies("g", drop_first=True)
    columns = [name for name in wide.columns if name != "y"]
    return wide.select(polars_ds.lin_reg(*columns, target="y", add_bias=True)).item().to_numpy()


def commands(title: str, path: Path, exact: np.ndarray, ratio: float) -> None:
    def slopes(*command: str | Path) -> list[float]:
        output = subprocess.run([sys.executable, *command], check=True, capture_output=True).stdout
        return json.loads(output)["params"][1:]

    entrants = {
        "truefit fit": lambda: slopes("-m", "truefit", "fit", path, FORMULA, "--json"),
        "pandas and statsmodels": lambda: slopes("-c", SCRIPT, path, FORMULA),
    }
    race(
        title,
        entrants,
        lambda found: digits(found[: len(exact)], exact),
        [Target(ratio, "the script")],
    )


def numeric_slopes(frame: pl.DataFrame) -> np.ndarray:
    """Within groups, which removes the category exactly."""
    within = frame.select(pl.exclude("g") - pl.exclude("g").mean().over("g"))
    return right_slopes(within.select(NUMBERS).to_numpy(), within["y"].to_numpy())


def file_race(
    title: str,
    path: Path,
    frame: pl.DataFrame,
    read: Callable[[Path], pl.DataFrame],
    ratio: float = 2,
) -> None:
    exact = numeric_slopes(frame)
    entrants = {
        "truefit.lm": lambda: truefit.lm(FORMULA, path).slopes,
        "Polars and polars-ds": lambda: by_polars_ds(read(path)),
    }
    targets = [Target(ratio, "Polars and polars-ds")]
    race(title, entrants, lambda found: digits(found[: len(exact)], exact), targets)


def other_forms(frame: pl.DataFrame, folder: Path) -> None:
    frame.write_parquet(path := folder / "table.parquet")
    file_race("Parquet", path, frame, pl.read_parquet)
    part, path = frame[:500_000], folder / "part.csv"
    path.write_bytes(gzip.compress(part.write_csv().encode(), 4))
    file_race("500k rows, gzipped", path, part, pl.read_csv)
    part.write_csv(path, quote_style="non_numeric")
    file_race("500k rows with quoted text", path, part, pl.read_csv)
    part.write_csv(path, separator=";", decimal_comma=True)
    read = partial(pl.read_csv, separator=";", decimal_comma=True)
    file_race("500k rows with decimal commas", path, part, read)
    gappy = part.with_columns(pl.when(pl.row_index() % 33 > 0).then("x0"))
    gappy.write_csv(path, null_value="NA")
    file_race(
        "500k rows, 3% incomplete",
        path,
        gappy.drop_nulls(),
        lambda path: pl.read_csv(path, null_values="NA").drop_nulls(),
    )
    part.write_csv(path, separator=" ")
    file_race("500k rows split by spaces", path, part, partial(pl.read_csv, separator=" "))
    part.with_columns(note=pl.col("g").replace("level07", "two\nlines")).write_csv(path)
    read = partial(pl.read_csv, columns=part.columns)
    file_race("500k rows with line breaks in quotes", path, part, read)
    frame[:200].write_csv(path)
    file_race("200 rows", path, frame[:200], pl.read_csv)
    frame[:20_000].write_excel(path := folder / "table.xlsx")
    file_race("20k rows in Excel", path, frame[:20_000], pl.read_excel)
    for number, rows in enumerate(frame[:150_000].iter_slices(500)):
        rows.write_csv(folder / f"day{number:03}.csv")
    file_race("300 files of 500 rows", folder / "day*.csv", frame[:150_000], pl.read_csv)


def wide_file(path: Path) -> None:
    X, y = (values.round(6) for values in regression(20_000, 499))
    pl.DataFrame(X).with_columns(y=y).write_csv(path)
    exact = right_slopes(X, y)

    def by_hand() -> np.ndarray:
        columns = pl.read_csv(path).with_columns(one=1.0).select(pl.exclude("y"), "y").to_numpy()
        gram = columns.T @ columns
        return np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])[:-1]

    entrants = {"truefit.lm": lambda: truefit.lm("y ~ .", path).slopes, "Polars and NumPy": by_hand}
    targets = [Target(2, "Polars and NumPy")]
    race("20k rows of 500 columns", entrants, lambda found: digits(found, exact), targets)


def prediction(path: Path, folder: Path) -> None:
    fit, model, output = truefit.lm(FORMULA, path), folder / "model.json", folder / "out.csv"
    fit.save(model)
    rows = pl.read_csv(path, n_rows=1000).to_pandas()
    params = dict(zip(fit.names, fit.params, strict=True))
    effects = [params.get(f"g[{level}]", 0.0) for level in rows["g"]]
    exact = fit.intercept + rows[NUMBERS].to_numpy() @ fit.slopes[: len(NUMBERS)] + effects

    def written(*command: str | Path) -> np.ndarray:
        subprocess.run([sys.executable, *command, output], check=True, capture_output=True)
        return pl.read_csv(output, n_rows=len(exact))["prediction"].to_numpy()

    entrants = {
        "truefit predict": lambda: written("-m", "truefit", "predict", model, path, "-o"),
        "Polars": lambda: written("-c", PREDICTION_SCRIPT, json.dumps(params), path),
    }
    race("Predicting 2M rows", entrants, lambda found: digits(found, exact), [Target(1, "Polars")])


def run() -> None:
    # The peers start from bytecode, as an installed truefit does, but a checkout may have none.
    compileall.compile_dir(Path(truefit.__file__).parent, quiet=1)
    frame = table(2_000_000)
    exact, as_pandas = numeric_slopes(frame), frame.to_pandas()

    def score(slopes: np.ndarray) -> float:
        return digits(slopes[: len(exact)], exact)

    race(
        "The table in memory",
        {
            "truefit.lm": lambda: truefit.lm(FORMULA, frame).slopes,
            "polars-ds": lambda: by_polars_ds(frame),
            "statsmodels": lambda: smf.ols(FORMULA, as_pandas).fit().params[NUMBERS].to_numpy(),
        },
        score,
        [Target(2, "polars-ds", ["polars-ds"]), Target(20, "statsmodels", ["statsmodels"])],
    )
    with tempfile.TemporaryDirectory() as folder:
        path, longer, small = (Path(folder, f"{name}.csv") for name in ("table", "longer", "small"))
        frame.write_csv(path)
        file_race("The file, in a running process", path, frame, pl.read_csv, 1.5)
        other_forms(frame, Path(folder))
        wide_file(Path(folder, "wide.csv"))
        prediction(path, Path(folder))
        commands("The whole command", path, exact, 5)
        frame[:200].write_csv(small)
        commands("The command on 200 rows", small, numeric_slopes(frame[:200]), 2)
        with longer.open("wb") as file:
            for copy in range(10):
                frame.write_csv(file, include_header=not copy)
        for label, each in ("2M", path), ("20M", longer):
            peak = peak_megabytes(
                "import truefit", f"truefit.lm({FORMULA!r}, {str(each)!r}).summary()"
            )[1]
            verdict(f"under 600 MB on {label} rows", f"{peak:.0f} MB", peak < 600)
