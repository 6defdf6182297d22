"""Dense arrays in memory: the headline shapes, ill-conditioned data, and memory."""

import logging
from collections.abc import Callable

import numpy as np
import polars as pl
import polars_ds
import scipy.linalg
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

import truefit
from benchmarks.harness import Target, digits, peak_megabytes, race, verdict
from benchmarks.problems import regression, right_slopes

try:
    from sklearnex.linear_model import LinearRegression as IntelRegression

    logging.getLogger("sklearnex").setLevel(logging.ERROR)
except ImportError:  # it is built for x86-64 only
    IntelRegression = None


def by_polars_ds(X: np.ndarray, y: np.ndarray) -> Callable:
    frame = pl.DataFrame(X).with_columns(y=y)
    expression = polars_ds.lin_reg(*frame.columns[:-1], target="y", add_bias=True)

    def slopes() -> np.ndarray:
        found = frame.select(expression).item()  # None where it judges the columns collinear
        return np.full(X.shape[1], np.nan) if found is None else found.to_numpy()[:-1]

    return slopes


def libraries(X: np.ndarray, y: np.ndarray) -> dict[str, Callable]:
    """Each gets the data in the form that suits it, prepared outside the timing."""
    with_ones = sm.add_constant(X)
    peers = {
        "scikit-learn": lambda: LinearRegression().fit(X, y).coef_,
        "statsmodels": lambda: sm.OLS(y, with_ones).fit().params[1:],
        "polars-ds": by_polars_ds(X, y),
    }
    if IntelRegression:
        peers["scikit-learn-intelex"] = lambda: IntelRegression().fit(X, y).coef_
    return peers


def by_hand(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    A = np.column_stack([np.ones(len(X)), X])
    return np.linalg.solve(A.T @ A, A.T @ y)[1:]


def contest(
    title: str, X: np.ndarray, y: np.ndarray, peers: dict[str, Callable], targets: list[Target]
) -> None:
    exact, scales = right_slopes(X, y), X.std(axis=0)
    entrants = {"truefit": lambda: truefit.fit(X, y).slopes, **peers}
    race(title, entrants, lambda slopes: digits(slopes, exact, scales), targets)


def shape(n: int, p: int, library: float, hand: float) -> None:
    X, y = regression(n, p)
    peers = libraries(X, y)
    targets = [
        Target(library, "the fastest library", list(peers)),
        Target(hand, "by hand", ["by hand"]),
    ]
    if (n, p) == (100, 3):
        targets = [Target(library, "scikit-learn", ["scikit-learn"])]
    contest(f"{n:,} × {p}", X, y, peers | {"by hand": lambda: by_hand(X, y)}, targets)


def ill_conditioned(n: int, p: int) -> None:
    X, y = regression(n, p, condition=1e6)
    A = np.column_stack([np.ones(n), X])
    peers = {
        driver: lambda driver=driver: scipy.linalg.lstsq(
            A, y, lapack_driver=driver, check_finite=False
        )[0][1:]
        for driver in ("gelsd", "gelsy")
    }
    contest(f"{n:,} × {p}, condition 1e6", X, y, peers, [Target(2, "the faster LAPACK driver")])


def memory(n: int, p: int) -> None:
    setup = (
        f"import numpy as np, truefit; X = np.random.default_rng(0).random(({n}, {p} + 1))\n"
        "truefit.fit(X[:9000, :70][:, :-1], X[:9000, -1])"
    )
    before, after = peak_megabytes(setup, "truefit.fit(X[:, :-1], X[:, -1])")
    print(f"\n{n:,} × {p}, an 800 MB array")
    verdict("under 80 MB more", f"{after - before:.1f} MB", after - before < 80)


def run() -> None:
    shape(100, 3, 5, 0)
    shape(10_000, 10, 1.5, 1.5)
    for n, p in (
        (10_000_000, 1),
        (4_000_000, 4),
        (2_000_000, 10),
        (1_000_000, 30),
        (700_000, 57),
        (500_000, 100),
    ):
        shape(n, p, 2, 2)
    shape(20_000, 1000, 1.5, 1.2)
    ill_conditioned(2_000_000, 10)
    ill_conditioned(200_000, 100)
    for n, p in (10_000_000, 10), (1_000_000, 100), (100_000, 1000):
        memory(n, p)
