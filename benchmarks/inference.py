"""Robust errors, figures for rows, penalties and the estimators."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import polars_ds
import pyfixest
import scipy.optimize
import statsmodels.api as sm
from sklearn import linear_model

import truefit
import truefit.sklearn
from benchmarks.dense import IntelRegression
from benchmarks.harness import Target, best_time, digits, peak_megabytes, race, verdict
from benchmarks.inference_data import LEVELS_FORMULA, many_levels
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


def against_statsmodels(n: int, p: int) -> None:
    """Each time includes the fit, since statsmodels' keeps an n × p matrix for later calls."""
    X, y = regression(n, p)
    A, random = sm.add_constant(X), np.random.default_rng(0)
    groups = random.integers(0, 50, (n, 2))
    labels = np.array([f"firm {k}" for k in range(50)], object)[groups[:, 0]]

    def clustered(codes: np.ndarray) -> np.ndarray:
        return sm.OLS(y, A).fit(cov_type="cluster", cov_kwds={"groups": codes}).cov_params()

    for title, ours, theirs in (
        ("p-values", lambda: truefit.fit(X, y).p, lambda: sm.OLS(y, A).fit().pvalues),
        (
            "HC1 errors",
            lambda: truefit.fit(X, y, cov="HC1").se,
            lambda: sm.OLS(y, A).fit(cov_type="HC1").bse,
        ),
        (
            "Clusters by text",
            lambda: truefit.fit(X, y, cluster=labels).vcov,
            lambda: clustered(pd.factorize(labels)[0]),
        ),
        (
            "Two-way clusters",
            lambda: truefit.fit(X, y, cluster=groups).vcov,
            partial(clustered, groups),
        ),
        (
            "Prediction intervals",
            lambda: truefit.fit(X, y).predict_interval(X),
            lambda: sm.OLS(y, A).fit().get_prediction(A).conf_int(obs=True),
        ),
        (
            "Diagnostics",
            lambda: truefit.fit(X, y).diagnostics(X, y)["rstandard"].to_numpy(),
            lambda: sm.OLS(y, A).fit().get_influence().resid_studentized_internal,
        ),
    ):
        if title == "p-values" and n > 1000:  # all would underflow
            continue
        race(
            f"{title}, {n:,} × {p}",
            {"truefit": ours, "statsmodels": theirs},
            partial(digits, exact=theirs().ravel()),
            [Target(2, "statsmodels")],
            passes=lambda agreed: agreed >= 8,
            unit="digits of statsmodels'",
        )


def against_polars_ds(n: int, p: int) -> None:
    X, y = regression(n, p)
    frame = pl.DataFrame(X).with_columns(y=y)
    report = polars_ds.lin_reg_report(*frame.columns[:-1], target="y", add_bias=True, std_err="hc3")
    entrants = {
        "truefit": lambda: truefit.fit(X, y, cov="HC3").se[1:],
        "polars-ds": lambda: frame.select(r=report).unnest("r")[:-1, 2].to_numpy(),
    }
    score, targets = partial(digits, exact=entrants["polars-ds"]()), [Target(2, "polars-ds")]
    race(f"HC3 errors, {n:,} × {p}", entrants, score, targets, unit="digits of polars-ds'")


def positive(n: int, p: int) -> None:
    X, y = regression(n, p)
    entrants = {
        "truefit": lambda: truefit.fit(X, y, intercept=False, positive=True).slopes,
        "SciPy nnls": lambda: scipy.optimize.nnls(X, y)[0],
    }
    score = partial(digits, exact=entrants["SciPy nnls"]())
    race(f"Positive, {n:,} × {p}", entrants, score, [Target(2, "nnls")], unit="digits of SciPy's")


def folds(n: int, p: int) -> None:
    X, y = regression(n, p, noise=30)
    entrants = {
        name: lambda kind=module.RidgeCV: kind(np.logspace(-1, 4, 6), cv=5).fit(X, y).coef_
        for name, module in (("truefit", truefit.sklearn), ("scikit-learn", linear_model))
    }
    score = partial(digits, exact=entrants["scikit-learn"]())
    race(f"RidgeCV in 5 folds, {n:,} × {p}", entrants, score, [Target(2, "its namesake")])


def predictions(n: int, p: int, targets: int, dtype: type) -> None:
    X, y = regression(n, p)
    X, Y = X.astype(dtype), np.squeeze(y[:, None] + X[:, :targets]).astype(dtype)
    kinds = {
        "truefit": truefit.sklearn.LinearRegression,
        "scikit-learn": linear_model.LinearRegression,
    }
    kinds |= {"sklearnex": IntelRegression} if IntelRegression else {}
    models = {name: kind().fit(X, Y) for name, kind in kinds.items()}
    exact = (
        linear_model.LinearRegression()
        .fit(X.astype(float), Y.astype(float))
        .predict(X.astype(float))
    )
    race(
        f"predict, {n:,} × {p}, {np.dtype(dtype)}, {targets} target{'s' * (targets > 1)}",
        {name: partial(model.predict, X) for name, model in models.items()},
        partial(digits, exact=exact.ravel()),
        [Target(2, "its fastest namesake")],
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


def clustered_levels(levels: int, rows: int) -> None:
    print(f"\nErrors on {levels:,} levels and {rows:,} rows")
    fit = partial(truefit.lm, LEVELS_FORMULA, many_levels(levels, rows))
    seconds = {
        name: best_time(lambda options=options: fit(**options).se)[0]
        for name, options in {
            "classical": {},
            "clustered by level": {"cluster": "g"},
            "clustered by year": {"cluster": "year"},
            "clustered both ways": {"cluster": ["g", "year"]},
            "HC3": {"cov": "HC3"},
        }.items()
    }
    for name, each in seconds.items():
        print(f"  {name:<28}{each * 1e3:>11.3f} ms{each / seconds['classical']:>9.2f}×")
    ratio = seconds["clustered by level"] / seconds["classical"]
    verdict("at most 3× the unclustered fit", f"{ratio:.2f}×", ratio <= 3)


def two_way_memory(levels: int, rows: int) -> None:
    print(f"\nPeak memory of clustered errors on {levels:,} levels and {rows:,} rows")
    setup = "import truefit; from benchmarks.inference_data import many_levels\n"
    setup += f"table = many_levels({levels}, {rows})"
    one, two = (
        peak_megabytes(setup, f"truefit.lm({LEVELS_FORMULA!r}, table, cluster={ways}).se")[1]
        for ways in (["person"], ["person", "year"])
    )
    verdict(f"two ways in 1.5× one way's {one:.0f} MB", f"{two:.0f} MB", two <= 1.5 * one)


def run() -> None:
    clustered_levels(1500, 15_000)
    two_way_memory(200, 2_000_000)
    robust(1_000_000, 10)
    ridge(1_000_000, 30)
    estimator(2_000_000, 10)
    for shape in (200, 7), (20_000, 45):
        against_statsmodels(*shape)
        against_polars_ds(*shape)
        positive(*shape)
        folds(*shape)
    predictions(200_000, 45, 1, np.float32)
    predictions(500_000, 7, 5, np.float64)
