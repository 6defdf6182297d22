"""A fit for each of many windows and groups, beside polars-ds, polars-ols and Polars itself."""

import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
import polars_ds
import polars_ols

import truefit
from benchmarks.harness import Target, Timed, best_time, digits, race, verdict

ROWS, WINDOW, HALF_LIFE = 2_000_000, 252, 100
NAMES = ["a", "b", "c", "d", "e"]
PEERS = ["polars-ds", "polars-ols"]


def table(rows: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(len(NAMES), rows))
    groups = {str(count): rng.permutation(rows) % count for count in (1000, rows // 20)}
    y = 1 + np.arange(1, 6) @ X / 5 + rng.normal(size=rows)
    return pl.DataFrame(dict(zip(NAMES, X, strict=True)) | {"y": y} | groups)


def formula(names: list[str]) -> str:
    return "y ~ " + " + ".join(names)


def scorer(names: list[str], rows: pl.DataFrame, position: int, weights: Any = None) -> Any:
    """The digits of one fit's slopes. The peers put the intercept last."""
    exact = truefit.fit(rows.select(names), rows["y"], weights=weights).slopes

    def score(found: Any) -> float:
        if isinstance(found, np.ndarray):
            return digits(found[position, 1:], exact)
        if "key" in found.columns:
            found = found.sort("key")
        own = found["fit"][position]
        values = list(own.values()) if isinstance(own, dict) else np.ravel(own)
        return digits(values[: len(names)], exact)

    return score


def once(call: Callable[[], Any]) -> Callable[[], Timed]:
    """For a peer that takes seconds."""

    def timed() -> Timed:
        start, result = time.perf_counter(), call()
        return Timed(time.perf_counter() - start, result)

    return timed


def with_errors(call: Callable[[], truefit.Fits]) -> None:
    alone, both = best_time(lambda: call().params)[0], best_time(lambda: call().se)[0]
    verdict("at most 2× the time with standard errors", f"{both / alone:.2f}×", both <= 2 * alone)


def slope_in_window() -> pl.Expr:
    return pl.rolling_cov("a", "y", window_size=WINDOW) / pl.col("a").rolling_var(WINDOW)


def windows(data: pl.DataFrame, names: list[str], kind: str) -> None:
    ols, shared = pl.col("y").least_squares, {"add_intercept": True, "mode": "coefficients"}
    ds, rows, weights = {"target": "y", "add_bias": True}, data, None
    options: dict[str, Any] = {"min_rows": 20}
    if kind == "window":
        options, rows = {"window": WINDOW}, data.tail(WINDOW)
        queries = (
            polars_ds.rolling_lin_reg(*names, window_size=WINDOW, **ds).struct.field("coeffs"),
            ols.rolling_ols(*names, window_size=WINDOW, **shared),
        )
    elif kind == "expanding":
        queries = (
            polars_ds.recursive_lin_reg(*names, start_with=20, **ds).struct.field("coeffs"),
            ols.expanding_ols(*names, **shared),
        )
    else:
        options["half_life"], rows = HALF_LIFE, data.tail(length := 60 * HALF_LIFE)
        weights = 0.5 ** (np.arange(length)[::-1] / HALF_LIFE)
        fading = polars_ds.rolling_lin_reg(*names, window_size=length, half_life=HALF_LIFE, **ds)
        queries = fading.struct.field("coeffs"), ols.rls(*names, half_life=HALF_LIFE, **shared)

    def ours() -> truefit.Fits:
        return truefit.rolling(formula(names), data, **options)

    entrants: dict[str, Callable[[], Any]] = {"truefit": lambda: ours().params}
    for peer, query in zip(PEERS, queries, strict=True):
        entrants[peer] = once(lambda query=query: data.select(fit=query))
    targets = [Target(10, "the faster of polars-ds and polars-ols", PEERS)]
    if kind == "window" and len(names) == 1:
        entrants["rolling_cov / rolling_var"] = lambda: data.select(fit=slope_in_window())
        targets.append(Target(1, "Polars' own", ["rolling_cov / rolling_var"]))
    title = {"window": f"A window of {WINDOW}", "expanding": "Expanding"}.get(kind, "A half-life")
    race(
        f"{title}, {len(data):,}×{len(names)}", entrants, scorer(names, rows, -1, weights), targets
    )
    with_errors(ours)


def windows_in_groups(data: pl.DataFrame) -> None:
    """As a table of prices comes: each day's rows for a thousand tickers."""
    data = data.with_columns(ticker=pl.int_range(pl.len()) % 1000)
    entrants = {
        "truefit": lambda: truefit.rolling("y ~ a", data, window=WINDOW, by="ticker").params,
        "rolling_cov / rolling_var": lambda: data.select(fit=slope_in_window().over("ticker")),
    }
    score = scorer(["a"], data.filter(ticker=data["ticker"][-1]).tail(WINDOW), -1)
    title = f"A window of {WINDOW} in 1,000 groups, {len(data):,}×1"
    race(title, entrants, score, [Target(1, "Polars' own")])


def long_windows(data: pl.DataFrame, names: list[str]) -> None:
    short, long = (
        best_time(lambda size=size: truefit.rolling(formula(names), data, window=size))[0]
        for size in (100, 10_000)
    )
    print(f"\nWindows of 100 and 10,000, {len(data):,}×{len(names)}")
    print(f"  truefit{short * 1e3:>32.3f} ms{long * 1e3:>11.3f} ms")
    verdict("at most 1.5× the time", f"{long / short:.2f}×", long <= 1.5 * short)


def groups(data: pl.DataFrame, names: list[str], count: int, ratio: float) -> None:
    by = str(count)

    def ours() -> truefit.Fits:
        return truefit.by_group(formula(names), data, by=by)

    queries = {"polars-ds": polars_ds.lin_reg(*names, target="y", add_bias=True)}
    if count <= 1000:  # it takes 7 to 21 s on 100,000 groups
        queries["polars-ols"] = polars_ols.compute_least_squares(
            "y", *names, add_intercept=True, mode="coefficients"
        )
    entrants: dict[str, Callable[[], Any]] = {"truefit": lambda: ours().params}
    for peer, query in queries.items():
        entrants[peer] = lambda query=query: data.group_by(key=by).agg(fit=query)
    score = scorer(names, data.filter(pl.col(by) == 0), 0)
    targets = [Target(ratio, "the faster of polars-ds and polars-ols")]
    race(f"{count:,} groups, {len(data):,}×{len(names)}", entrants, score, targets)
    with_errors(ours)
    robust = best_time(lambda: truefit.by_group(formula(names), data, by=by, cov="HC3").se)[0]
    print(f"  {'truefit with HC3':<28}{robust * 1e3:>11.3f} ms")


def hard_cases(data: pl.DataFrame) -> None:
    """No peer is right on these, so there is no target."""
    row = pl.int_range(pl.len())
    data = data.with_columns(
        rare=row % 50_000 < 3, near=pl.col("a") + 1e-7 * pl.col("b"), own=row, pair=row // 2
    )
    cases = {
        "windows with a constant dummy": lambda: truefit.rolling(
            "y ~ a + rare", data, window=WINDOW
        ),
        "groups of one row": lambda: truefit.by_group("y ~ a", data, by="own"),
        "windows in the exact tier": lambda: truefit.rolling("y ~ a + near", data, window=WINDOW),
        "groups in the exact tier": lambda: truefit.by_group("y ~ a + b", data, by="pair"),
    }
    print(f"\nAliased and doubtful fits, {len(data):,} rows")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", truefit.CollinearityWarning)
        for name, call in cases.items():
            print(f"  {name:<32}{best_time(call)[0] * 1e3:>9.1f} ms", flush=True)


def run(rows: int = ROWS) -> None:
    data = table(rows)
    for names in NAMES[:1], NAMES:
        for kind in "window", "expanding", "half-life":
            windows(data, names, kind)
        long_windows(data, names)
        groups(data, names, 1000, 2)
        groups(data, names, rows // 20, 10)
    windows_in_groups(data)
    hard_cases(data)
