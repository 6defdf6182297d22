"""What the data do not determine is NaN with one warning, and all else is a number."""

import io
import pickle
import warnings
from contextlib import contextmanager
from dataclasses import replace

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from oracle import Exact

import truefit
from truefit.inference.fitted import FittedModel
from truefit.model.combination import Combinations
from truefit.model.solution import NullSpace
from truefit.moments.scaling import Scaling
from truefit.sklearn import LinearRegression
from truefit.tables import open_table
from truefit.views.predictions import write_predictions

x = np.arange(6.0)
TABLE = {"x": x, "z": 2 * x, "y": np.array([1.0, 3, 2, 5, 4, 7])}
NEW = {"x": [3.0, 3.0, 100.0], "z": [0.0, 6.0, 200.0]}
EXPECTED = [np.nan, *(np.array([[1, 3], [1, 100]]) @ Exact(x, TABLE["y"]).params)]


def quietly(function, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", truefit.CollinearityWarning)
        return function(*arguments, **options)


@contextmanager
def one_warning(match="do not determine"):
    with pytest.warns(truefit.CollinearityWarning, match=match) as caught:
        yield
    assert len(caught) == 1


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-10)


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ z + x"])
def test_a_row_that_breaks_the_relation(formula, tmp_path):
    fit = quietly(truefit.lm, formula, TABLE)
    fit.save(tmp_path / "model.json")
    for each in fit, truefit.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit)):
        with one_warning(f"prediction for row 0.*'{formula[-1]}' was a linear combination"):
            close(each.predict(NEW), EXPECTED)
    with one_warning("interval"):
        close(fit.predict_interval(NEW).mean(axis=1), EXPECTED)
    observed = NEW | {"y": [0, 0, 0]}
    with one_warning("residual"):
        close(-fit.residuals(observed), EXPECTED)
    with one_warning("fitted value"):
        close(fit.diagnostics(observed)["fitted"], EXPECTED)


@pytest.mark.parametrize("levels", [2, 7])
@pytest.mark.parametrize("empty", [(0, 0), (0, 1), (1, 1)])
def test_an_empty_cell(levels, empty):
    cells = pd.DataFrame(np.ndindex(levels, levels), columns=["a", "b"])
    is_empty = (cells.to_numpy() == empty).all(axis=1)
    frame = pd.concat([cells[~is_empty]] * 2)
    frame["y"] = np.random.default_rng(0).normal(size=len(frame))
    fit = quietly(truefit.lm, "y ~ factor(a) * factor(b)", frame, cov="HC1")
    means = frame.groupby(["a", "b"]).y.mean().reindex(pd.MultiIndex.from_frame(cells))
    with one_warning():
        close(fit.predict(cells), means)
    with one_warning():
        close(fit.predict_interval(cells, "confidence").mean(axis=1), means)


def test_columns_that_never_varied():
    X = np.c_[x, np.full(6, 5.0), np.zeros(6)]
    fit = quietly(truefit.fit, X, TABLE["y"], collinear="drop")
    with one_warning("3 rows, first row 1.*'x2' was 0 and 'x1' was constant"):
        found = fit.predict([[3, 5, 0], [3, 6, 0], [3, 5, 1e-200], [3, 5, 1e200]])
    close(found, [EXPECTED[1], np.nan, np.nan, np.nan])


@given(
    seed=st.integers(0, 999),
    rows=st.sampled_from([8, 300, 30_000]),
    dtype=st.sampled_from([np.float64, np.float32]),
    offset=st.sampled_from([0, 273.15]),
    unit=st.sampled_from([1e-20, 1, 1e20]),
    is_weighted=st.booleans(),
    intercept=st.booleans(),
)
def test_rows_that_keep_the_relation_are_numbers(
    seed, rows, dtype, offset, unit, is_weighted, intercept
):
    rng = np.random.default_rng(seed)

    def made(count, reach=1):
        a, b, c = rng.standard_t(3, (3, count)) * reach
        return np.c_[a + offset, b * unit, (a + offset) / 3 - 0.7 * b, c]

    X, weights = made(rows).astype(dtype), rng.lognormal(0, 3, rows) if is_weighted else None
    options = {"weights": weights, "intercept": intercept, "collinear": "drop"}
    fit = quietly(truefit.fit, X, rng.normal(size=rows), **options)
    assert len(fit.aliased) == 1
    new = np.r_[made(20), made(20, 1e4)]
    saved = np.char.mod("%.15g", new).astype(float)
    for each in X, X.astype(float), new, saved, new.astype("f4"), scipy.sparse.csr_array(saved):
        assert np.isfinite(fit.predict(each)).all()
    new[:20, 2] += (1 + offset) * (1e-9 if dtype is np.float64 else 0.1)
    with one_warning():
        assert np.isnan(fit.predict(new[:20])).all()


def test_timestamps_are_judged_to_the_nanosecond():
    rng = np.random.default_rng(1)
    start, length = 1_700_000_000 * 10**9 + rng.integers(0, 10**9, 50), rng.integers(0, 10**6, 50)
    X = np.c_[start, length, start + length]
    fit = quietly(truefit.fit, X, rng.normal(size=50), collinear="drop")
    with one_warning():
        assert np.isnan(fit.predict(X[:2] + [[0, 0, 0], [0, 0, 1]])).tolist() == [False, True]


def test_the_shortest_slopes_a_ridge_and_the_estimators_predict_numbers():
    X, new = np.c_[x, 2 * x], [[3.0, 0.0]]
    for model in (
        quietly(truefit.fit, X, TABLE["y"]),
        quietly(truefit.fit, X * [1, 0], TABLE["y"], ridge=1, collinear="drop"),
        quietly(LinearRegression().fit, X, TABLE["y"]),
    ):
        assert np.isfinite(model.predict(np.add(new, 1))).all()


def test_dask():
    formula = quietly(truefit.lm, "y ~ x + z", TABLE)
    arrays = quietly(truefit.fit, np.c_[x, 2 * x], TABLE["y"], collinear="drop")
    new = pd.concat([pd.DataFrame(NEW)] * 3, ignore_index=True)
    for fit, lazy in (
        (formula, dd.from_pandas(new, npartitions=3)),
        (arrays, da.from_array(new.to_numpy(), (3, 2))),
    ):
        with one_warning("some rows"):
            close(fit.predict(lazy).compute(scheduler="synchronous"), EXPECTED * 3)


@pytest.mark.parametrize("interval", [None, "prediction"])
def test_written_predictions(interval):
    fit, out = quietly(truefit.lm, "y ~ x + z", TABLE), io.BytesIO()
    with one_warning():
        assert write_predictions(fit.record, open_table(NEW), out, interval, 0.95) == 0
    close(pd.read_csv(io.BytesIO(out.getvalue())).mean(axis=1, skipna=False), EXPECTED)


def test_a_null_space_from_a_solver_with_no_factor(tmp_path):
    fit = quietly(truefit.lm, "y ~ x + z", TABLE)
    matrix = np.array([[[0.0, 2, -1]], [[0, 0, 0]]])
    null_space = NullSpace(Combinations(matrix, Scaling.identity(3)), np.array([1e-9]))
    changes = {"factor": None, "without_inference": "None.", "notes": ("z is twice x.",)}
    solution = replace(fit.solution, null_space=null_space, **changes)
    truefit.Fit(FittedModel(fit.design, solution, None, fit.dropped)).save(tmp_path / "model.json")
    loaded = truefit.load(tmp_path / "model.json")
    assert loaded.aliased == ["z"] and "z is twice x." in loaded.summary()
    with one_warning():
        close(loaded.predict(NEW), EXPECTED)
