"""Robust errors, ridge and the estimators."""

from functools import partial

import numpy as np
import pandas as pd
import pyfixest
import statsmodels.api as sm
from sklearn import linear_model

import truefit
import truefit.sklearn
from benchmarks.dense import IntelRegression
from benchmarks.harness import Target, digits, race
from benchmarks.problems import regression, right_slopes


def robust(n: int, p: int) -> None:
    X, y = regression(n, p)
    groups, A = np.random.default_rng(0).integers(0, 1000, n), sm.add_constant(X)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y, g=groups)
    formula = "y ~ " + " + ".join(frame.columns[:p])
    for title, ours, theirs, fixest in (
        ("HC3", {"cov": "HC3"}, {"cov_type": "HC3"}, "HC3"),
        (
            "Clustered",
            {"cluster": groups},
            {"cov_type": "cluster", "cov_kwds": {"groups": groups}},
            {"CRV1": "g"},
        ),
    ):
        entrants = {
            "truefit": lambda ours=ours: truefit.fit(X, y, **ours).se,
            "statsmodels": lambda theirs=theirs: sm.OLS(y, A).fit(**theirs).bse,
            "pyfixest": lambda kind=fixest: (
                pyfixest.feols(formula, frame, vcov=kind).se().to_numpy()
            ),
        }
        targets = [Target(10, "statsmodels", ["statsmodels"]), Target(3, "pyfixest", ["pyfixest"])]
        score = partial(digits, exact=entrants["statsmodels"]())
        race(
            f"{title} errors, {n:,} × {p}", entrants, score, targets, unit="digits of statsmodels'"
        )


def ridge(n: int, p: int) -> None:
    X, y = regression(n, p, noise=30)
    entrants = {"truefit": lambda: truefit.sklearn.Ridge().fit(X, y).coef_} | {
        f"scikit-learn, {solver}": lambda solver=solver: (
            linear_model.Ridge(solver=solver).fit(X, y).coef_
        )
        for solver in ("cholesky", "lsqr", "sparse_cg", "svd")
    }
    score = partial(digits, exact=right_slopes(X, y, ridge=1))
    race(f"Ridge, {n:,} × {p}", entrants, score, [Target(3, "its fastest solver")])

    def chosen(model: linear_model.RidgeCV) -> tuple[float, np.ndarray]:
        return model.fit(X, y).alpha_, model.coef_

    def automatic() -> tuple[float, np.ndarray]:
        fit = truefit.fit(X, y, ridge="auto")
        return fit.ridge, fit.slopes

    def at_its_own_ridge(result: tuple[float, np.ndarray]) -> float:
        return digits(result[1], right_slopes(X, y, ridge=result[0]))

    peer = {"scikit-learn RidgeCV": lambda: chosen(linear_model.RidgeCV())}
    race(
        f'ridge="auto", {n:,} × {p}',
        {"truefit": automatic} | peer,
        at_its_own_ridge,
        [Target(10, "RidgeCV")],
    )
    entrants = {"truefit RidgeCV": lambda: chosen(truefit.sklearn.RidgeCV())} | peer
    race(f"RidgeCV, {n:,} × {p}", entrants, at_its_own_ridge, [Target(2, "its namesake")])


def estimator(n: int, p: int) -> None:
    X, y = regression(n, p)
    peer = IntelRegression or linear_model.LinearRegression
    entrants = {
        "truefit": lambda: truefit.sklearn.LinearRegression().fit(X, y).coef_,
        peer.__module__.split(".")[0]: lambda: peer().fit(X, y).coef_,
    }
    score = partial(digits, exact=right_slopes(X, y))
    race(f"LinearRegression, {n:,} × {p}", entrants, score, [Target(2, "its fastest namesake")])


def run() -> None:
    robust(1_000_000, 10)
    ridge(1_000_000, 30)
    estimator(2_000_000, 10)
