"""Formulas on tables in memory: each kind of table and term, at three sizes, and predictions."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import polars_ds
import pyarrow as pa
import pyfixest
import statsmodels.formula.api as smf

import truefit
from benchmarks.harness import Target, digits, race
from benchmarks.problems import regression, right_slopes

SIZES = (200, 20_000, 1_000_000)
_LONG = 100_000  # rows, from which the slower peers would take minutes and never win
_NUMBERS = [f"x{j}" for j in range(8)]
_SUM = " + ".join(_NUMBERS)
_CITIES = [f"city {k:02}" for k in range(12)]
_TARGETS = [Target(2, "the fastest library")]


class Case(NamedTuple):
    title: str
    formula: str
    data: Any
    columns: Sequence[pl.Expr]  # the design, as a user of polars-ds would write it
    weights: str | None = None
    python_formula: str | None = None  # where statsmodels and pyfixest spell it otherwise


def frame_of(n: int) -> pl.DataFrame:
    X, y = regression(n, len(_NUMBERS))
    rng = np.random.default_rng(n)
    city = rng.permutation(np.arange(n) % len(_CITIES))
    return pl.DataFrame(X, _NUMBERS, orient="row").with_columns(
        y=y + city / 4, w=rng.uniform(0.5, 2, n), city=pl.Series(_CITIES).gather(city)
    )


def cases(n: int) -> Iterator[Case]:
    frame, numbers = frame_of(n), [pl.col(name) for name in _NUMBERS]
    plain, table = frame.drop("city"), frame.to_pandas()
    for title, data in {
        "Polars": plain,
        "pandas": plain.to_pandas(),
        "PyArrow": plain.to_arrow(),
        "a dict of arrays": {column.name: column.to_numpy() for column in plain},
    }.items():
        yield Case(f"Numbers in {title}", f"y ~ {_SUM}", data, numbers)
    dummies = [(pl.col("city") == city).cast(pl.Float64) for city in _CITIES[1:]]
    for title, data in {
        "Polars strings": frame,
        "a Polars Categorical": frame.cast({"city": pl.Categorical}),
        "pandas strings": table,
        "a pandas Categorical": table.astype({"city": "category"}),
        "pandas objects": table.astype({"city": object}),
        "a PyArrow dictionary": pa.table(table.astype({"city": "category"})),
    }.items():
        yield Case(f"12 levels in {title}", f"y ~ {_SUM} + city", data, numbers + dummies)
    x0, x1, x2 = numbers[:3]
    crossed = [x0, x1, x2, x0 * x1, x0 * x2, x1 * x2, x0 * x1 * x2]
    yield Case("Crossed numbers", "y ~ x0 * x1 * x2", frame, crossed)
    slopes = [x0, *dummies, *(x0 * dummy for dummy in dummies)]
    yield Case("A slope for each level", "y ~ x0 * city", frame, slopes)
    made = [pl.col("w").log(), (x0 - x0.mean()) / x0.std()]
    yield Case(
        "log and scale",
        "y ~ log(w) + scale(x0)",
        frame,
        made,
        None,
        "y ~ np.log(w) + scale(x0, ddof=1)",
    )
    yield Case("poly", "y ~ poly(x0, 3)", frame, [x0, x0**2, x0**3])
    gaps = [
        pl.when(pl.int_range(n) % 97 != j).then(x).alias(f"x{j}") for j, x in enumerate(numbers)
    ]
    holed = plain.with_columns(gaps)
    yield Case("Missing values in Polars", f"y ~ {_SUM}", holed, numbers)
    yield Case("Missing values in pandas", f"y ~ {_SUM}", holed.to_pandas(), numbers)
    yield Case("Weights", f"y ~ {_SUM}", plain, numbers, "w")


def wide_cases(n: int, p: int = 300) -> Iterator[Case]:
    X, y = regression(n, p)
    names = [f"x{j}" for j in range(p)]
    frame, written = pl.DataFrame(X, names, orient="row").with_columns(y=y), " + ".join(names)
    for title, data in ("Polars", frame), ("pandas", frame.to_pandas()):
        columns = [pl.col(name) for name in names]
        yield Case(f"{p} columns in {title}", "y ~ .", data, columns, None, f"y ~ {written}")


def _in_polars(data: Any) -> pl.DataFrame:
    return data if isinstance(data, pl.DataFrame) else pl.DataFrame(data)


def _by_polars_ds(case: Case) -> Callable[[], np.ndarray]:
    columns = [column.alias(f"c{j}") for j, column in enumerate(case.columns)]
    has_gaps = any(column.has_nulls() for column in _in_polars(case.data))
    policy: Any = "skip" if has_gaps else "raise"
    query = polars_ds.lin_reg(
        *columns, target="y", add_bias=True, null_policy=policy, singular_x_tol=0
    )
    return lambda: _in_polars(case.data).select(query).item().to_numpy()[:-1]


def entrants(case: Case) -> Mapping[str, Callable[[], Any]]:
    """Each gives slopes. statsmodels and pyfixest are handed pandas, whatever the table is."""
    formula, table = case.python_formula or case.formula, _in_polars(case.data).to_pandas()
    for name in table.select_dtypes("category"):
        table[name] = table[name].cat.set_categories(_CITIES)
    weights = table[case.weights] if case.weights else 1.0
    found = {
        "truefit": lambda: truefit.lm(case.formula, case.data, weights=case.weights).slopes,
        "polars-ds": _by_polars_ds(case),
        "pyfixest": lambda: pyfixest.feols(formula, table, weights=case.weights).coef().iloc[1:],
        "statsmodels": lambda: smf.wls(formula, table, weights=weights).fit().params.iloc[1:],
    }
    if case.weights:  # they fail under Polars 2
        del found["polars-ds"]
    elif len(table) >= _LONG:
        del found["pyfixest"]
    if "poly" in formula or len(table) >= _LONG:  # statsmodels' default parser has no poly
        del found["statsmodels"]
    return found


def scorer(case: Case) -> Callable[[Any], float]:
    """Digits of the slopes, sorted since the libraries order terms differently."""
    columns = {f"c{j}": column for j, column in enumerate(case.columns)}
    rows = _in_polars(case.data).select(y="y", w=case.weights or 1.0, **columns).drop_nulls()
    X, y, weights = rows[:, 2:].to_numpy(), rows["y"].to_numpy(), rows["w"].to_numpy()
    if "poly" in case.formula:  # polars-ds has only plain powers, so its slopes are others
        basis, upper = np.linalg.qr(X - X.mean(axis=0))
        X = basis * np.sign(upper.diagonal())
    exact = np.sort(right_slopes(X, y, weights))
    return lambda slopes: digits(np.sort(slopes), exact)


def fits() -> None:
    for make, sizes in (cases, SIZES), (wide_cases, (1000, 100_000)):
        for n in sizes:
            for case in make(n):
                race(f"{case.title}, {n:,} rows", entrants(case), scorer(case), _TARGETS)


def prediction_races() -> Iterator[tuple[str, Mapping[str, Callable[[], Any]]]]:
    frame = frame_of(SIZES[-1])
    table = frame.to_pandas()
    for title, formula in ("numbers", f"y ~ {_SUM}"), ("12 levels", f"y ~ {_SUM} + city"):
        models = {
            "truefit": truefit.lm(formula, table[:2000]),
            "pyfixest": pyfixest.feols(formula, table[:2000]),
            "statsmodels": smf.ols(formula, table[:2000]).fit(),
        }
        for rows, ours, theirs in (
            ("one row in a dict", frame.row(0, named=True), table[:1]),
            (f"{len(table):,} rows in pandas", table, table),
        ):
            yield (
                f"Predicting {rows}, {title}",
                {
                    name: partial(model.predict, ours if name == "truefit" else theirs)
                    for name, model in models.items()
                },
            )


def predictions() -> None:
    for title, calls in prediction_races():
        race(title, calls, partial(digits, exact=np.asarray(calls["statsmodels"]())), _TARGETS)


def run() -> None:
    warnings.filterwarnings("ignore", module="pyfixest")
    fits()
    predictions()
