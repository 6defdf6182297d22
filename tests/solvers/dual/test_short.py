"""With no more rows than columns, the slopes are the shortest however the data is stored."""

import dask.array as da
import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp

import truefit
from truefit import CollinearityWarning


def shortest(X, y, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    roots = np.sqrt(weights)
    centred = (X - np.average(X, 0, weights)) * roots[:, None]
    return np.linalg.lstsq(centred, (y - np.average(y, 0, weights)) * roots, rcond=1e-11)[0]


def words(n, p, seed=36):
    r = np.random.default_rng(seed)
    return r.normal(size=(n, p)) * (r.random((n, p)) < 0.05) * r.lognormal(size=p), r.normal(size=n)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array, sp.csc_matrix, sp.coo_array])
def test_every_storage_gives_the_same_slopes_and_warning(store):
    X, y = words(40, 3000)
    with pytest.warns(
        CollinearityWarning, match="only 40 of 3,001 parameters. These are the short"
    ):
        fit = truefit.fit(store(X), y)
    assert np.linalg.norm(fit.slopes) == pytest.approx(0.25814, abs=5e-6)
    np.testing.assert_allclose(fit.slopes, shortest(X, y), atol=1e-12)


@pytest.mark.parametrize("width", [2000, 2001, 4096, 4097])
def test_on_either_side_of_each_limit(width):
    X, y = words(20, width)
    X[:, 7], X[3], weights = 1e3 + X[:, :50].sum(axis=1), X[2], np.arange(20.0)
    with pytest.warns(CollinearityWarning):
        fit = truefit.fit(sp.csr_array(X), y, weights=weights)
    np.testing.assert_allclose(fit.slopes, shortest(X, y, weights), atol=1e-10)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_on_dask_with_repeated_rows(store):
    X, y = words(30, 5000)
    X[3] = X[2]
    with pytest.warns(CollinearityWarning, match="These are the shortest"):
        fit = truefit.fit(da.from_array(store(X), (20, -1), asarray=False), y)
    assert fit.solver == "iterative" and fit.converged
    np.testing.assert_allclose(fit.slopes, shortest(X, y), atol=1e-10)


def test_too_many_rows_for_the_dual_solver_to_be_quick():
    r = np.random.default_rng(0)
    X = sp.random_array((1200, 8000), density=0.005, format="csr", rng=r) * r.lognormal(size=8000)
    X, y = X.tocsr(), r.normal(size=1200)
    with pytest.warns(CollinearityWarning, match="These are the shortest"):
        fit = truefit.fit(X, y, intercept=False)
    assert fit.solver == "iterative"
    np.testing.assert_allclose(fit.slopes, X.T @ np.linalg.solve((X @ X.T).toarray(), y), atol=1e-7)


@pytest.mark.filterwarnings("ignore::truefit.CollinearityWarning")
@pytest.mark.parametrize("ridge", [0.0, 3.0, "auto"])
def test_a_formula_as_arrays(ridge, tmp_path):
    r = np.random.default_rng(46)
    X, g = r.normal(size=(30, 5000)), np.arange(30) % 27
    y = X[:, :40].sum(axis=1) + r.normal(size=30)
    frame = pl.DataFrame(X).with_columns(y=y, g=g)
    frame.write_parquet(tmp_path / "wide.parquet")
    expected = truefit.fit(np.c_[X, np.eye(27)[g][:, 1:]], y, ridge=ridge)
    for data in frame, tmp_path / "wide.parquet":
        fit = truefit.lm("y ~ . - g + factor(g)", data, ridge=ridge)
        assert fit.solver == "dual" and fit.ridge == pytest.approx(expected.ridge, rel=1e-6)
        np.testing.assert_allclose(fit.params, expected.params, atol=1e-10)


def test_a_matrix_with_no_entries():
    fit = truefit.fit(sp.csr_array((4, 5000)), [1, 2, 3, 6], ridge=1.0)
    assert fit.intercept == 3 and not fit.slopes.any()
