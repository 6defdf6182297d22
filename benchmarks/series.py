"""Newey–West errors, and lags on a shuffled panel."""

from functools import partial

import numpy as np
import polars as pl
import statsmodels.api as sm

import truefit
from benchmarks.harness import Target, digits, race
from benchmarks.problems import regression


def newey_west(n: int, p: int, lags: int) -> None:
    X, y = regression(n, p)
    A, settings = sm.add_constant(X), {"maxlags": lags, "use_correction": True}
    entrants = {
        "truefit": lambda: truefit.fit(X, y, cov=truefit.NeweyWest(lags)).se,
        "statsmodels": lambda: sm.OLS(y, A).fit(cov_type="HAC", cov_kwds=settings).bse,
    }
    race(
        f"Newey–West errors with {lags} lags, {n:,} × {p}",
        entrants,
        partial(digits, exact=entrants["statsmodels"]()),
        [Target(10, "statsmodels")],
        unit="digits of statsmodels'",
    )


def panel(firms: int, years: int, has_text: bool) -> pl.DataFrame:
    """In random order, and without a tenth of its rows."""
    random = np.random.default_rng(0)
    firm, year = np.divmod(random.permutation(firms * years)[: firms * years * 9 // 10], years)
    x, y = random.normal(size=(2, len(firm)))
    frame = pl.DataFrame({"firm": firm, "year": 1990 + year, "x": x, "y": x + y})
    return frame.with_columns(pl.format("firm {}", "firm").alias("firm")) if has_text else frame


def lags(firms: int, years: int, has_text: bool) -> None:
    """By hand, Polars makes the columns and truefit fits them, so only the lags differ."""
    frame = panel(firms, years, has_text)
    wanted = {"y1": ("y", 1), "x1": ("x", 1), "x2": ("x", 2), "x3": ("x", 3)}

    def fitted(columns: pl.DataFrame) -> np.ndarray:
        return truefit.lm("I(y - y1) ~ x1 + x2 + x3", columns).params

    def by_joins() -> np.ndarray:
        query = frame.lazy()
        for k in (1, 2, 3):
            own = [pl.col(name).alias(new) for new, (name, lag) in wanted.items() if lag == k]
            earlier = frame.lazy().select("firm", pl.col("year") + k, *own)
            query = query.join(earlier, on=["firm", "year"])
        return fitted(query.collect())

    def by_sorting() -> np.ndarray:
        # A row is used only if it has all three lags, so one test of the gap serves.
        firm, year = pl.col("firm"), pl.col("year")
        shifted = {new: pl.col(name).shift(k) for new, (name, k) in wanted.items()}
        query = frame.lazy().sort("firm", "year").with_columns(**shifted)
        return fitted(query.filter(firm == firm.shift(3), year == year.shift(3) + 3).collect())

    entrants = {
        "truefit": lambda: (
            truefit.lm("diff(y) ~ lag(x, 1:3)", frame, time="year", unit="firm").params
        ),
        "Polars, joining": by_joins,
        "Polars, sorting": by_sorting,
    }
    race(
        f"Four lags on {len(frame):,} shuffled rows, firms as {'text' if has_text else 'integers'}",
        entrants,
        partial(digits, exact=by_joins()),
        [Target(2, "Polars by hand")],
    )


def run() -> None:
    for count in (4, 30):
        newey_west(1_000_000, 10, count)
    for has_text in (False, True):
        lags(100_000, 20, has_text)
