"""Stochastic descent reads any layout, and tables of any size."""

import tempfile
import tracemalloc

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import truefit
from truefit import GradientDescent
from truefit.formula.compiled import Roles
from truefit.formula.source import TableSource
from truefit.model.penalties import Ridge
from truefit.solvers.descent import sampler, shuffling
from truefit.solvers.descent.engine import descend
from truefit.tables import open_table

IN_ORDER = GradientDescent(3, 1e-4, epochs=2, tol=0, shuffle=False)
LAYOUTS = {
    "by column": np.asfortranarray,
    "reversed": lambda X: X[::-1].copy()[::-1],
    "every other": lambda X: X.repeat(2, axis=1)[:, ::2],
    "between NaN": lambda X: np.pad(X, 1, constant_values=np.nan)[1:-1, 1:-1],
    "frame": pl.DataFrame,
    **{
        dtype: lambda X, dtype=dtype: X.astype(dtype)
        for dtype in ["f2", "f4", ">f8", "g", "i1", "u2", "i8"]
    },
}


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(sampler, "HELD_BYTES", 20_000)


@pytest.fixture(scope="module")
def sorted_table():
    random = np.random.default_rng(0)
    x, group = np.sort(random.uniform(0, 3, 4000)), np.sort(random.integers(0, 60, 4000))
    y = 2 * x + np.sin(group) + random.normal(size=4000)
    extra = {"w": random.uniform(0.5, 2, 4000), "n": random.integers(0, 3, 4000)}
    return pl.DataFrame({"y": y, "g": [f"g{each:02}" for each in group], "x": x, **extra})


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("is_large", [False, True])
def test_layouts_give_the_same_steps(layout, is_large, request):
    random = np.random.default_rng(0)
    X, y = random.integers(0, 9, (500, 10)).astype(float), random.normal(size=500)
    solvers = [IN_ORDER, GradientDescent(1, epochs=2, tol=0, shuffle=False)]
    wanted = [truefit.fit(X, y, solver=solver).params for solver in solvers]
    if is_large:
        request.getfixturevalue("little_memory")
    given = LAYOUTS[layout](X.copy())
    for solver, params in zip(solvers, wanted, strict=True):
        assert_allclose(truefit.fit(given, y, solver=solver).params, params, rtol=1e-9)
    assert (np.asarray(given) == X).all()


@pytest.mark.parametrize("layout", ["by column", "f4", "i1", "f2", "reversed"])
def test_large_arrays_are_not_copied(layout, monkeypatch):
    monkeypatch.setattr(sampler, "HELD_BYTES", 2 << 20)
    random = np.random.default_rng(0)
    X = LAYOUTS[layout](random.integers(0, 9, (150_000, 30)).astype(float))
    y = X[:, 0] + random.normal(size=len(X))
    truefit.fit(X[:5000], y[:5000], solver="sgd")
    tracemalloc.start()
    try:
        assert truefit.fit(X, y, solver="sgd").converged
        assert tracemalloc.get_traced_memory()[1] < X.size * 8 / 2
    finally:
        tracemalloc.stop()


@given(st.integers(64, 3000), st.integers(1, 1000), st.sampled_from([16, 64]))
def test_every_order_visits_each_row_once(rows, at_once, run):
    order, random = np.arange(rows, dtype=np.int32), np.random.default_rng(rows)
    runs = [part[mixing] for part, mixing in shuffling.by_runs(order, run, at_once, random)]
    for parts in runs, list(shuffling.singly(order.copy(), at_once, random, False)):
        assert (np.sort(np.concatenate(parts)) == order).all()


def test_sorted_rows_are_no_noisier_than_shuffled_ones():
    """At a constant rate, SGD's excess loss settles near rate·columns/2 of the least."""
    random = np.random.default_rng(0)
    X, y = random.normal(size=(100_000, 7)), random.normal(size=100_000)
    X[:, 0] += y
    for order in slice(None), np.argsort(y), np.argsort(y - X[:, 0] / 2):
        fit = truefit.fit(X[order], y[order], solver=GradientDescent(1, 1e-3, epochs=20, tol=0))
        assert 0.002 < fit.history.mean() / truefit.fit(X, y).loss - 1 < 0.007


@pytest.mark.parametrize("method", ["sgd", "minibatch"])
@pytest.mark.parametrize("options", [{}, {"weights": "w", "frequencies": "n"}], ids=str)
def test_sorted_files_too_large_to_hold(method, options, sorted_table, tmp_path, little_memory):
    paths = [tmp_path / f"{k}.csv" for k in range(4)]
    for path, part in zip(paths, sorted_table.iter_slices(1000), strict=True):
        part.write_csv(path)
    fit, again = (truefit.lm("y ~ g + x", paths, solver=method, **options) for _ in range(2))
    assert fit.loss <= 1.001 * truefit.lm("y ~ g + x", sorted_table, **options).loss
    assert len(fit.history) < 150 and (fit.params == again.params).all()


@pytest.mark.parametrize("is_large", [False, True])
def test_categories_take_the_steps_of_their_dummies(sorted_table, is_large, request):
    table = sorted_table
    X = np.c_[table["g"].to_dummies().to_numpy()[:, 1:], table["x"]]
    wanted = truefit.fit(X, table["y"], solver=IN_ORDER, weights=table["w"], frequencies=table["n"])
    if is_large:
        request.getfixturevalue("little_memory")
    fit = truefit.lm("y ~ g + x", table, solver=IN_ORDER, weights="w", frequencies="n")
    assert_allclose(fit.params, wanted.params, rtol=1e-9)


def test_a_table_is_read_once_for_all_the_epochs(sorted_table, monkeypatch):
    source, passes = TableSource("y ~ g + x", open_table(sorted_table), Roles()), []
    blocks = source.blocks
    monkeypatch.setattr(source, "blocks", lambda: passes.append(1) or blocks())
    (solution,) = descend(source, GradientDescent(1, epochs=5, tol=0), Ridge())
    assert (len(solution.history), len(passes)) == (5, 1)


def test_no_room_for_the_temporary_file(sorted_table, little_memory, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(truefit.Error, match="TMPDIR"):
        truefit.lm("y ~ g + x", sorted_table, solver="sgd")
