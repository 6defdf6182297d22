"""Absorbed effects on four kinds of panel, beside pyfixest and fixest.

A peer that is stopped before it converges has an infinite time.
"""

import math
import time
import warnings
from collections.abc import Callable, Collection
from functools import lru_cache, partial
from typing import Any

import numpy as np
import polars as pl
import pyfixest
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator, cg

import truefit
from benchmarks.harness import Target, Timed, digits, race
from benchmarks.panels import PANELS, PREDICTORS, formula_of, panel, with_text
from benchmarks.r import has_package, timed_in_r

_MAP, _LSMR, _FIXEST = PEERS = "pyfixest", "pyfixest, LSMR", "fixest"
# Each limit is well past the time that LSMR takes on the panels where it applies.
_MOST_ITERATIONS = 150  # of pyfixest's default demeaner, which on some panels takes thousands
_FIXEST_SECONDS = 2.5e-6  # for each row


def slopes_by_scipy(frame: pl.DataFrame, kind: str) -> np.ndarray:
    """With the workers eliminated, and the rest by SciPy's conjugate gradients.

    Their error enters the slopes only squared.
    """

    def dummies(name: str) -> sparse.csr_array:
        codes = frame[name].to_numpy()
        return sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))

    workers, others = dummies("worker"), dummies(PANELS[kind])
    means, pairs = sparse.diags_array(1 / workers.sum(axis=0)), (workers.T @ others).tocsr()
    counts = np.maximum(others.sum(axis=0), 1)
    # Where firms mix well, the complement itself would not fit in memory.
    held = aslinearoperator if kind == "mixed" else sparse.csr_array
    complement = held(sparse.diags_array(counts)) - held(pairs.T) @ held(means @ pairs)

    def demeaned(name: str) -> np.ndarray:
        column = frame[name].to_numpy()
        within = column - workers @ (means @ (workers.T @ column))
        effects, _ = cg(complement, others.T @ within, rtol=1e-7, M=sparse.diags_array(1 / counts))
        fitted = others @ effects
        return within - fitted + workers @ (means @ (workers.T @ fitted))

    return np.linalg.lstsq(np.column_stack(list(map(demeaned, PREDICTORS))), demeaned("y"))[0]


@lru_cache(1)
def problem(kind: str, rows: int) -> tuple[pl.DataFrame, np.ndarray]:
    frame = panel(kind, rows)
    return frame, slopes_by_scipy(frame, kind)


def by_pyfixest(formula: str, frame: pl.DataFrame, demeaner: Any) -> Timed:
    """The least time of ten runs, or for a large frame of one."""
    data, times = frame.to_pandas(), list[float]()
    for _ in range(10 if frame.height < 100_000 else 1):
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            try:
                fit = pyfixest.feols(formula, data, vcov={"CRV1": "worker"}, demeaner=demeaner)
            except ValueError:
                return Timed(math.inf, math.nan)
        times.append(time.perf_counter() - start)
    return Timed(min(times), fit.coef().to_numpy())


def by_fixest(formula: str, frame: pl.DataFrame, has_text: bool) -> Timed:
    setup = (
        f"library(fixest); setFixest_nthreads(threads); d <- data.frame({', '.join(frame.columns)})"
    )
    if has_text:
        setup += '; d$worker <- paste("worker", worker); d$firm <- paste("firm", firm)'
    call = f"coef(feols({formula}, d, cluster = ~worker, notes = FALSE))"
    limit = None if has_text else 1 + _FIXEST_SECONDS * frame.height
    return timed_in_r({column.name: column.to_numpy() for column in frame}, setup, call, limit)


def fastest_peer(kind: str) -> str:
    """As this suite finds on two million rows. The others race that peer alone."""
    if kind in ("sticky", "ring"):
        return _LSMR
    return _FIXEST if has_package("fixest") else _MAP


def compare(
    kind: str,
    rows: int,
    target: Target,
    peers: Collection[str],
    *,
    is_shuffled: bool = False,
    has_text: bool = False,
) -> None:
    (numbered, exact), formula = problem(kind, rows), formula_of(kind)
    if is_shuffled:
        numbered = numbered.sample(fraction=1, shuffle=True, seed=0)
    frame = with_text(numbered) if has_text else numbered

    def ours() -> np.ndarray:
        fit = truefit.lm(formula, frame, cluster="worker")
        assert np.isfinite(fit.se).all()
        return fit.params

    default = pyfixest.MapDemeaner(fixef_maxiter=_MOST_ITERATIONS)
    calls: dict[str, Callable[[], Any]] = {
        _MAP: partial(by_pyfixest, formula, frame, default),
        _LSMR: partial(by_pyfixest, formula, frame, pyfixest.LsmrDemeaner()),
    }
    if has_package("fixest"):
        calls[_FIXEST] = partial(by_fixest, formula, numbered, has_text)
    entrants = {"truefit": ours} | {name: call for name, call in calls.items() if name in peers}
    variant = ", shuffled" * is_shuffled + ", identifiers as text" * has_text
    title = f"The {kind} panel, {rows:,} rows{variant}"
    race(title, entrants, partial(digits, exact=exact), [target])


def run() -> None:
    for kind in PANELS:
        compare(kind, 10_000, Target(3, "pyfixest"), [_MAP, _LSMR])
    for kind in PANELS:
        compare(kind, 2_000_000, Target(5, "the fastest peer"), PEERS)
