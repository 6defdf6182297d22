"""Formulas that learn from a million rows, or drop some: splines, poly and missing values."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.interpolate import BSpline, CubicSpline

import truefit
from benchmarks import formulas
from benchmarks.harness import Target, digits, race

ROWS = 1_000_000
_AGAINST_POLARS_DS = {"poly": 1.5, "Missing values in Polars": 2, "Missing values in pandas": 2}


def natural_basis(x: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """It spans what the intercept and ns(x, 6) do."""
    return CubicSpline(np.quantile(x, np.linspace(0, 1, 7)), np.eye(7), bc_type="natural")


def b_spline_basis(x: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Likewise for bs(x, 6)."""
    return BSpline(np.pad(np.quantile(x, np.linspace(0, 1, 5)), 3, "edge"), np.eye(7), 3)


def race_spline(
    ours: str, theirs: str, basis_of: Callable[[np.ndarray], Callable[[np.ndarray], np.ndarray]]
) -> None:
    """Each entrant fits, and then gives the curve at a few points, since the columns differ."""
    rng = np.random.default_rng(0)
    x = rng.gamma(4, 10, ROWS)
    y = np.sin(x / 20) + rng.normal(size=ROWS)
    frame, points = pl.DataFrame({"x": x, "y": y}), {"x": np.linspace(10, 100, 10)}
    table, basis = frame.to_pandas(), basis_of(x)
    exact = basis(points["x"]) @ np.linalg.lstsq(basis(x), y)[0]

    def by_hand() -> np.ndarray:
        basis = basis_of(x)
        return sm.OLS(y, basis(x)).fit().predict(basis(points["x"]))

    entrants = {
        "truefit": lambda: truefit.lm(ours, frame).predict(points),
        "statsmodels": lambda: smf.ols(theirs, table).fit().predict(points),
        "statsmodels, SciPy's basis": by_hand,
    }
    target = Target(10, "statsmodels", ["statsmodels"])
    race(f"{ours}, {ROWS:,} rows", entrants, partial(digits, exact=exact), [target])


def splines() -> None:
    race_spline("y ~ ns(x, 6)", "y ~ 0 + cr(x, df=7)", natural_basis)
    race_spline("y ~ bs(x, 6)", "y ~ bs(x, df=6)", b_spline_basis)


def against_polars_ds() -> None:
    for case in formulas.cases(ROWS):
        if ratio := _AGAINST_POLARS_DS.get(case.title):
            targets = [Target(ratio, "polars-ds", ["polars-ds"])]
            race(
                f"{case.title}, {ROWS:,} rows",
                formulas.entrants(case),
                formulas.scorer(case),
                targets,
            )


def run() -> None:
    splines()
    against_polars_ds()
