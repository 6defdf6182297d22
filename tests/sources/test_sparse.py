"""Sparse input gives what dense input gives, under every solver."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from oracle import Exact

import truefit

pytestmark = pytest.mark.filterwarnings("ignore::truefit.CollinearityWarning")


def awkward(seed, n=120, p=7):
    """Mixed units, widely spread weights, empty rows, an empty column and a timestamp."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < 0.3)
    X[:5], X[:, 2] = 0, 0
    y, weights = X @ rng.normal(size=p) + rng.normal(size=n), 10 ** rng.uniform(-3, 3, n)
    weights[::9] = 0
    X *= 10.0 ** rng.integers(-100, 100, p)
    if seed % 2:
        X[:, 4] = 1.7e9 + rng.permutation(n)
    return X, y, weights


@given(st.integers(0, 10**6), st.booleans())
def test_direct_and_iterative_agree_with_the_oracle(seed, intercept):
    X, y, weights = awkward(seed)
    used = np.arange(7) != 2
    exact = Exact(X[:, used], y, weights, intercept)
    options = {"weights": weights, "intercept": intercept}
    direct = truefit.fit(sp.csr_array(X), y, **options)
    assert (direct.solver, direct.aliased) == ("direct", ["x2"])
    assert exact.error(direct.slopes[used]) < 1e-14
    np.testing.assert_allclose(direct.se[~np.isnan(direct.se)], exact.se, rtol=1e-9)
    for data in X, sp.csc_array(X):
        fit = truefit.fit(data, y, solver="iterative", **options)
        assert fit.converged and fit.slopes[2] == 0
        assert exact.error(fit.slopes[used]) < min(1e-10, 10**-fit.digits)
        np.testing.assert_allclose(fit.predict(data), direct.predict(X), atol=1e-8)
        assert fit.loss == pytest.approx(direct.loss, rel=1e-12)


def test_mixed_units_case():
    r, s = np.random.default_rng(7), np.logspace(0, 5, 12)
    X = r.normal(size=(200, 12)) * (r.random((200, 12)) < 0.3) * s
    y = X @ (1 / s) + 0.1 * r.normal(size=200)
    for solver in "auto", "iterative":
        assert truefit.fit(sp.csr_matrix(X), y, solver=solver).slopes[0] == pytest.approx(
            1.0289, abs=5e-5
        )


WHOLE = np.random.default_rng(0).integers(1, 9, (60, 4)) * (
    np.random.default_rng(1).random((60, 4)) < 0.4
)
Y = np.random.default_rng(2).normal(size=60)


@pytest.mark.parametrize(
    "matrix",
    [
        sp.csr_matrix(WHOLE).asformat(form)
        for form in ("csr", "csc", "coo", "bsr", "lil", "dok", "dia")
    ]
    + [sp.csr_array(WHOLE.astype(dtype)) for dtype in ("i1", "u8", "f4", "g")],
)
def test_formats_and_dtypes(matrix):
    exact = Exact(WHOLE, Y)
    fit = truefit.fit(matrix, Y, cov="HC0")
    np.testing.assert_allclose(fit.params, exact.params, rtol=1e-13)
    np.testing.assert_allclose(fit.se, truefit.fit(WHOLE, Y, cov="HC0").se)
    np.testing.assert_allclose(
        fit.residuals(matrix, Y), Y - exact.params[0] - WHOLE @ exact.params[1:]
    )
    halves = truefit.Accumulator().add(matrix.tocsr()[:25], Y[:25]).add(WHOLE[25:], Y[25:])
    np.testing.assert_allclose(halves.fit().params, exact.params, rtol=1e-13)


def test_duplicates_and_long_indices_leave_the_input_alone():
    tidy = sp.csr_array(WHOLE.astype(float))
    parts = (
        np.repeat(tidy.data / 2, 2),
        np.repeat(tidy.indices, 2).astype("i8"),
        2 * tidy.indptr.astype("i8"),
    )
    matrix = sp.csr_array(parts, shape=WHOLE.shape)
    np.testing.assert_allclose(truefit.fit(matrix, Y).params, Exact(WHOLE, Y).params, rtol=1e-13)
    assert matrix.nnz == 2 * tidy.nnz
    np.testing.assert_allclose(
        truefit.fit(sp.csr_array(WHOLE > 3), Y).params, Exact(WHOLE > 3, Y).params
    )


def test_a_sparse_nanosecond_timestamp():
    X = np.c_[WHOLE, 1_700_000_000_000_000_001 + np.arange(60)]
    for solver in "direct", "iterative":
        assert Exact(X, Y).error(truefit.fit(sp.csr_array(X), Y, solver=solver).slopes) < 1e-12


@pytest.mark.parametrize(
    "solver", ["bgd", "sgd", "minibatch", truefit.GradientDescent(1, 0.001, epochs=3, tol=0)]
)
def test_descent(solver):
    sparse, dense = (
        truefit.fit(X, Y, solver=solver, ridge=0.5) for X in (sp.csr_array(WHOLE), WHOLE)
    )
    assert sparse.loss == pytest.approx(dense.loss, rel=1e-3 if isinstance(solver, str) else 1e-12)


def spoilt(form, name, at, value):
    matrix = sp.csr_array(WHOLE.astype(float)).asformat(form)
    getattr(matrix, name)[at] = value
    return matrix


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (
            spoilt("csr", "data", 0, np.nan),
            f"'x{WHOLE.nonzero()[1][0]}' is NaN at row {WHOLE.nonzero()[0][0]}",
        ),
        (spoilt("csc", "data", 3, np.inf), "'x0' is infinite"),
        (spoilt("csr", "indices", 5, 4), "malformed"),
        (spoilt("csc", "indices", 5, -1), "malformed"),
        (spoilt("csr", "indptr", 5, 10**6), "malformed"),
        (spoilt("csr", "indptr", -1, 10**6), "malformed"),
        (spoilt("csr", "indptr", 0, -3), "malformed"),
        (spoilt("coo", "row", 5, 10**6), "malformed"),
        (spoilt("lil", "rows", 5, [9] * 9), "malformed"),
        (sp.csr_array(WHOLE * 1j), "real numbers only"),
    ],
)
def test_bad_matrices(matrix, message):
    with pytest.raises(truefit.DataError, match=message):
        truefit.fit(matrix, Y)
    with pytest.raises(truefit.DataError, match=message):
        truefit.fit(WHOLE, Y).predict(matrix)
