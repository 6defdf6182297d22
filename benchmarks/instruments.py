"""Two-stage least squares, beside pyfixest, and fixest where R is installed."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyfixest

import truefit
from benchmarks.harness import Target, digits, race
from benchmarks.r import has_package, timed_in_r

_ERRORS: dict[str, tuple[dict[str, str], Any, str]] = {  # for truefit, pyfixest and fixest
    "classical": ({}, "iid", '"iid"'),
    "HC1": ({"cov": "HC1"}, "HC1", '"HC1"'),
    "clustered": ({"cluster": "g"}, {"CRV1": "g"}, "~g"),
}


def market(n: int, p: int) -> pd.DataFrame:
    """`p` predictors, of which the price is instrumented, and two instruments."""
    rng = np.random.default_rng(0)
    X, (z1, z2, shock, noise) = rng.normal(size=(p - 1, n)), rng.normal(size=(4, n))
    price = X[0] + z1 / 2 + z2 / 4 + shock + noise
    y = np.linspace(1, 2, p - 1) @ X - price + shock
    others = {"price": price, "z1": z1, "z2": z2, "y": y, "g": rng.integers(0, 1000, n)}
    return pd.DataFrame({f"x{j}": x for j, x in enumerate(X)} | others)


def two_stages(n: int, p: int, errors: str, effects: str = "") -> None:
    frame, (ours, theirs, in_r) = market(n, p), _ERRORS[errors]
    formula = f"y ~ {' + '.join(frame.columns[: p - 1])}{effects} | price ~ z1 + z2"

    def by_truefit() -> list[float]:
        fit = truefit.lm(formula, frame, **ours)
        return [fit.params[-1], fit.se[-1]]

    def by_pyfixest() -> list[float]:
        fit = pyfixest.feols(formula, frame, vcov=theirs)
        return [fit.coef()["price"], fit.se()["price"]]

    entrants = {"truefit": by_truefit, "pyfixest": by_pyfixest}
    if has_package("fixest"):
        entrants["fixest"] = partial(
            timed_in_r,
            {name: frame[name].to_numpy() for name in frame},
            f"d <- data.frame({', '.join(frame)})",
            f"unlist(fixest::feols({formula}, d, vcov = {in_r}, nthreads = threads)"
            '$coeftable["fit_price", 1:2])',
        )
    expected = np.array(by_pyfixest())
    race(
        f"Instruments, {n:,} × {p}{', with effects' * bool(effects)}, {errors} errors",
        entrants,
        partial(digits, exact=expected, scales=1 / expected),
        [Target(10 if n >= 1_000_000 else 3, "pyfixest", ["pyfixest"])],
        passes=lambda found: found >= 8,
        unit="digits of pyfixest's",
    )


def run() -> None:
    for errors in _ERRORS:
        two_stages(1_000_000, 10, errors)
    two_stages(1_000_000, 10, "clustered", " | g")
    two_stages(1000, 10, "HC1")
