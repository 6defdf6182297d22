"""Correct digits as the condition grows, against exact rational arithmetic."""

import warnings

import numpy as np
import scipy.linalg

import truefit
from benchmarks.dense import by_hand, libraries
from benchmarks.problems import regression
from tests.oracle import Exact

CONDITIONS = 1, 1e2, 1e4, 1e6, 1e8, 1e10


def run() -> None:
    warnings.simplefilter("ignore")
    table: dict[str, list[float]] = {}
    for condition in CONDITIONS:
        X, y = regression(5000, 10, condition)
        exact, A = Exact(X, y), np.column_stack([np.ones(len(X)), X])
        others = libraries(X, y)
        answers = {
            "truefit": truefit.fit(X, y).slopes,
            **{name: call() for name, call in others.items()},
        }
        answers |= {"LAPACK gelsd": scipy.linalg.lstsq(A, y)[0][1:], "by hand": by_hand(X, y)}
        for name, slopes in answers.items():
            error = exact.error(slopes) if np.isfinite(slopes).all() else 1
            table.setdefault(name, []).append(-np.log10(np.clip(error, 1e-16, 1)) + 0.0)
    print(
        f"\n{'Digits on 5,000 × 10, by condition':<36}"
        + "".join(f"{each:>8.0e}" for each in CONDITIONS)
    )
    for name, row in table.items():
        print(f"  {name:<34}" + "".join(f"{each:>8.1f}" for each in row))
    assert min(table["truefit"]) >= 10
