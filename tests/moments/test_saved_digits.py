"""A relation that holds to the 15 digits of a saved file is aliasing, on every route."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hard_problems import check
from hypothesis import given
from hypothesis import strategies as st
from oracle import Exact, conditioned

import truefit

pytestmark = pytest.mark.filterwarnings("ignore::truefit.CollinearityWarning")


def as_text(**columns):
    text = io.StringIO()
    table = np.column_stack(list(columns.values()))
    np.savetxt(text, table, "%.15g", ",", header=",".join(columns), comments="")
    return text.getvalue()


def saved(X, by_pandas=False):
    text = as_text(**{f"x{j}": column for j, column in enumerate(X.T)})
    if by_pandas:
        return pd.read_csv(io.StringIO(text)).to_numpy()
    return np.loadtxt(io.StringIO(text), delimiter=",", skiprows=1)


def doubled():
    rng = np.random.default_rng(42)
    b = rng.normal(size=50)
    return b, b + rng.normal(size=50)


def test_a_doubled_column_in_a_file(tmp_path):
    b, y = doubled()
    (path := tmp_path / "saved.csv").write_text(as_text(y=y, b=b, c=2 * b))
    for data in path, pd.read_csv(path):
        fit = truefit.lm("y ~ b + c", data)
        assert fit.aliased == ["c"]
        assert fit.slopes[0] == pytest.approx(0.964722, abs=5e-7)


@given(
    st.integers(0, 10**6),
    st.sampled_from([4, 6, 50]),
    st.sampled_from([1e-30, 1e-7, 0.03, 1.0, 1e3, 1e17]),
    st.sampled_from([0.0, 1.02, 9.0]),
    st.booleans(),
)
def test_any_relation(seed, n, unit, mean, by_pandas):
    rng = np.random.default_rng(seed)
    parts = rng.normal(mean, 0.01 if mean else 1, (n, 2)) * unit
    multiples = [[1, 0], [2.54, 0], [1, 1], [1, -1], rng.normal(size=2)][seed % 5]
    X = saved(np.c_[parts, parts @ multiples + 32 * unit * (seed % 2)], by_pandas)
    fit = truefit.fit(X, y := rng.normal(size=n), collinear="drop")
    assert fit.aliased == ["x2"]
    assert Exact(X[:, :2], y).error(fit.slopes[:2]) < 10**-fit.digits < 1e-10


def streamed(X, y):
    return truefit.Accumulator().add(X[:9], y[:9]).add(X[9:], y[9:]).fit(collinear="drop")


def stored_as(form):
    return lambda X, y: truefit.fit(form(X), y, collinear="drop")


def on_dask(X, y):
    array = pytest.importorskip("dask.array")
    return truefit.fit(*(array.from_array(each, len(y) // 3) for each in (X, y)), collinear="drop")


def on_a_device(X, y):
    xp = pytest.importorskip("array_api_strict")
    X, y = (xp.asarray(each, device=xp.Device("device1")) for each in (X, y))
    return truefit.fit(X, y, collinear="drop")


@pytest.mark.parametrize(
    "route",
    [stored_as(np.asarray), stored_as(scipy.sparse.csr_array), streamed, on_dask, on_a_device],
)
@pytest.mark.parametrize(("p", "copies"), [(3, 1), (3, 1500), (70, 1), (70, 40)])
def test_every_route(route, p, copies):
    rng = np.random.default_rng(p)
    X, y = rng.uniform(1, 1.5, (100, p)), rng.normal(size=100)
    X[:, -1] = X[:, 0] / 3 + X[:, 1] * 0.7
    X = saved(X, True)
    fit = route(np.tile(X, (copies, 1)), np.tile(y, copies))
    assert fit.aliased == [f"x{p - 1}"]
    expected = np.linalg.lstsq(np.c_[np.ones(100), X[:, :-1]], y)[0]
    np.testing.assert_allclose(fit.params[:-1], expected, atol=1e-10)


@pytest.mark.parametrize("step", [1.0, 1e-3, 1e-5])
def test_timestamps_in_seconds_keep_their_columns(step):
    rng = np.random.default_rng(3)
    start = 1.7e9 + step * np.arange(600)
    X = np.c_[start, start + step * rng.integers(0, 30, 600)]
    y = np.arange(600) / 100 + rng.normal(size=600)
    check(truefit.fit(X, y), Exact(X, y))


def test_a_saved_table_of_the_worst_promised_condition_keeps_its_columns():
    rng = np.random.default_rng(4)
    X, y = saved(conditioned(rng, 60, 6, 1e10) + 100), rng.normal(size=60)
    check(truefit.fit(X, y), Exact(X, y))


def test_a_model_that_kept_such_a_column_still_opens():
    b, y = doubled()
    fit = truefit.load(Path(__file__).parents[1] / "fixtures/format-1-saved-digits.json")
    assert fit.aliased == []
    np.testing.assert_allclose(fit.se, Exact(saved(np.c_[b, 2 * b]), y).se, rtol=1e-2)
