"""Adjusted means and marginal effects, beside the fit that they read."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import truefit
from benchmarks.harness import best_time, digits, peak_megabytes, verdict

FORMULAS = (
    "y ~ x + z + g",
    "y ~ g * (x + I(x^2)) + h + z",
    "y ~ log(x) * z + g",
    "y ~ g * poly(x, 3) + z",
    "y ~ g * ns(x, 6) + h + z",
    "y ~ g + x * factor(k)",
)


def survey(n: int) -> pl.DataFrame:
    random = np.random.default_rng(0)
    x, z, codes = random.uniform(18, 80, n), random.normal(size=n), random.integers(0, 4, n)
    y = np.log(x) * codes + z + random.normal(size=n)
    labels = {"g": pl.Series(list("abcd")).gather(codes), "h": random.random(n) < 0.4}
    return pl.DataFrame({"x": x, "z": z, "k": random.integers(0, 50, n), "y": y} | labels)


def beside_the_fit(formula: str, data: pl.DataFrame) -> None:
    print(f"\n{formula}, {len(data):,} rows", flush=True)
    seconds, fit = best_time(partial(truefit.lm, formula, data))
    print(f"  {'lm':<28}{seconds * 1e3:>11.3f} ms")
    grid = pl.DataFrame({"g": list("abcd"), "x": data["x"].mean(), "z": data["z"].mean()})
    for name, values in ("h", [False, True]), ("k", range(50)):
        grid = grid.join(pl.DataFrame({name: values}), how="cross", maintain_order="left")
    up, down = (fit.predict(data.with_columns(pl.col("x") + step)) for step in (1e-4, -1e-4))
    for name, column, expected in (
        ("means", "g", fit.predict(grid).reshape(4, -1).mean(axis=1)),
        ("marginal_effects", "x", np.mean(up - down, keepdims=True) / 2e-4),
    ):
        own, found = best_time(partial(getattr(fit, name), column, data))
        agreed = digits(found["estimate"].to_numpy(), expected)
        print(f"  {name:<28}{own * 1e3:>11.3f} ms{agreed:>19.3g} digits of averaged predictions")
        verdict("at most 3× the fit", f"{own / seconds:.2f}×", own <= 3 * seconds and agreed > 8)


def memory(formula: str, n: int) -> None:
    print(f"\nPeak memory of {formula} on a Parquet file")
    with tempfile.TemporaryDirectory() as folder:
        path, peaks = str(Path(folder, "survey.parquet")), []
        setup = f"import truefit; fit = truefit.lm({formula!r}, {path!r})"
        for rows in n, 4 * n:
            survey(rows).write_parquet(path)
            work = f"fit.means('g', {path!r}); fit.marginal_effects('x', {path!r}, 'g')"
            fitted, peak = peak_megabytes(setup, work)
            print(f"  {rows:>10,} rows{fitted:>8.0f} MB after the fit,{peak:>5.0f} MB after both")
            peaks.append(peak / fitted)
    verdict("at most 1.5× the fit's", f"{max(peaks):.2f}×", max(peaks) <= 1.5)


def run() -> None:
    data = survey(1_000_000)
    for formula in FORMULAS:
        beside_the_fit(formula, data)
    memory(FORMULAS[4], 1_000_000)
