"""Absorbed effects on four kinds of panel, beside pyfixest and fixest."""

import warnings
from collections.abc import Callable
from functools import partial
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

_MOST_ITERATIONS = 300  # of pyfixest's default demeaner, which on some panels takes thousands


def slopes_by_scipy(frame: pl.DataFrame, kind: str) -> np.ndarray:
    """With the workers eliminated, and the rest by SciPy's conjugate gradients."""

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
        effects, _ = cg(complement, others.T @ within, rtol=1e-10, M=sparse.diags_array(1 / counts))
        fitted = others @ effects
        return within - fitted + workers @ (means @ (workers.T @ fitted))

    return np.linalg.lstsq(np.column_stack(list(map(demeaned, PREDICTORS))), demeaned("y"))[0]


def by_pyfixest(formula: str, frame: Any, demeaner: Any) -> np.ndarray:
    """Zeros if it has not converged."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            fit = pyfixest.feols(formula, frame, vcov={"CRV1": "worker"}, demeaner=demeaner)
        except ValueError:
            return np.zeros(len(PREDICTORS))
    return fit.coef().to_numpy()


def by_fixest(formula: str, frame: pl.DataFrame, has_text: bool) -> Timed:
    setup = (
        f"library(fixest); setFixest_nthreads(threads); d <- data.frame({', '.join(frame.columns)})"
    )
    if has_text:
        setup += '; d$worker <- paste("worker", worker); d$firm <- paste("firm", firm)'
    call = f"coef(feols({formula}, d, cluster = ~worker, notes = FALSE))"
    return timed_in_r({column.name: column.to_numpy() for column in frame}, setup, call)


def compare(
    kind: str, rows: int, target: Target, *, is_shuffled: bool = False, has_text: bool = False
) -> None:
    numbered, formula = panel(kind, rows), formula_of(kind)
    exact = slopes_by_scipy(numbered, kind)
    if is_shuffled:
        numbered = numbered.sample(fraction=1, shuffle=True, seed=0)
    frame = with_text(numbered) if has_text else numbered
    peers = partial(by_pyfixest, formula, frame.to_pandas())

    def ours() -> np.ndarray:
        fit = truefit.lm(formula, frame, cluster="worker")
        assert np.isfinite(fit.se).all()
        return fit.params

    entrants: dict[str, Callable[[], Any]] = {
        "truefit": ours,
        "pyfixest": partial(peers, pyfixest.MapDemeaner(fixef_maxiter=_MOST_ITERATIONS)),
        "pyfixest, LSMR": partial(peers, pyfixest.LsmrDemeaner()),
    }
    if has_package("fixest"):
        entrants["fixest"] = partial(by_fixest, formula, numbered, has_text)
    variant = ", shuffled" * is_shuffled + ", identifiers as text" * has_text
    title = f"The {kind} panel, {rows:,} rows{variant}"
    race(title, entrants, partial(digits, exact=exact), [target])


def run() -> None:
    for kind in PANELS:
        compare(kind, 10_000, Target(3, "pyfixest", ["pyfixest", "pyfixest, LSMR"]))
    for kind in PANELS:
        compare(kind, 2_000_000, Target(5, "the fastest peer"))
