"""Wide and sparse data, on which most columns are only checked."""

import numpy as np
import polars as pl
import pytest
import scipy.sparse
from exact_lasso import ExactLasso
from hypothesis import given, settings
from hypothesis import strategies as st

import truefit
from truefit.solvers.lasso import descent, validation, working_sets

STORAGES = {
    "rows": np.asarray,
    "columns": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "int16": lambda X: X.astype(np.int16),
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "frame": lambda X: pl.DataFrame(X, orient="row"),
    "sparse": scipy.sparse.csr_array,
}


def counts(n, p, seed=0):
    rng = np.random.default_rng([seed, n, p])
    X = (rng.integers(1, 999, (n, p)) * (rng.random((n, p)) < 0.6)).astype(float)
    X[:, 3] += 5000
    return X, X[:, :5] @ [3, -2, 1, 1, 1] / 100 + rng.normal(size=n)


def with_repeated_entries(X):
    matrix = scipy.sparse.csr_array(X / 2)
    entries = matrix.data.repeat(2), matrix.indices.repeat(2), 2 * matrix.indptr
    return scipy.sparse.csr_array(entries, X.shape)


def by_moments(monkeypatch, *data, **options):
    with monkeypatch.context() as patch:
        patch.setattr(validation, "_FEW_COLUMNS", 4096)
        return truefit.fit(*data, **options)


@pytest.mark.parametrize("storage", STORAGES)
def test_the_optimum_in_any_storage(storage):
    X, y = counts(30, 150)
    ExactLasso(X, y).check(truefit.fit(STORAGES[storage](X), y, lasso=20.0))


@settings(max_examples=40)
@given(
    seed=st.integers(0, 999),
    n=st.sampled_from([20, 70, 500]),
    decades=st.floats(0.01, 3),
    ridge=st.sampled_from([0.0, 0.0, 30.0]),
    flags=st.tuples(*[st.booleans()] * 6),
)
def test_working_sets_and_descent_agree_with_all_the_moments(seed, n, decades, ridge, flags):
    intercept, standardize, positive, is_weighted, is_sparse, by_descent = flags
    X, y = counts(n, 300, seed)
    weights = np.random.default_rng(seed).lognormal(size=n) * (np.arange(n) % 9 > 0)
    options = {"intercept": intercept, "standardize": standardize, "positive": positive}
    options |= {"ridge": ridge, "weights": weights if is_weighted else None}
    options["lasso"] = (10 if standardize else 3000) * 10**-decades
    with pytest.MonkeyPatch.context() as patch:
        expected = by_moments(patch, X, y, **options)
        if by_descent:
            patch.setattr(working_sets, "_MOST_SPARSE", 1)
        fit = truefit.fit(scipy.sparse.csr_array(X) if is_sparse else X, y, **options)
    np.testing.assert_array_equal(fit.slopes != 0, expected.slopes != 0)
    gap = np.linalg.norm(fit.slopes - expected.slopes)
    assert gap <= 2e-10 * np.linalg.norm(expected.slopes) and fit.digits >= 10
    assert fit.intercept == pytest.approx(expected.intercept, rel=1e-7)
    assert (fit.loss, fit.r2) == pytest.approx((expected.loss, expected.r2), rel=1e-9, abs=1e-12)


@pytest.mark.parametrize("ridge", [0.0, 1e4])
@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array, with_repeated_entries])
def test_descent_alone_is_honest_and_bounds_its_gap(monkeypatch, ridge, store):
    monkeypatch.setattr(working_sets, "MAX_COLUMNS", 1)
    X, y = counts(60, 140)
    exact, fit = ExactLasso(X, y), truefit.fit(store(X), y, lasso=8, ridge=ridge)
    optimum = exact.check(fit, ridge)
    assert 0 < fit.solution.gap < 1e-10 * fit.loss and fit.converged
    assert abs(fit.loss - exact.loss(optimum, 8, ridge)) <= fit.solution.gap
    assert "Duality gap" in fit.summary()


def test_descent_claims_no_digits_where_the_optimum_is_not_unique(monkeypatch):
    monkeypatch.setattr(working_sets, "_MOST_SPARSE", 1)
    monkeypatch.setattr(working_sets, "MAX_COLUMNS", 1)
    X, y = counts(60, 140)
    X[:, 9] = (X[:, 0] + X[:, 2]) / 2
    fit = truefit.fit(scipy.sparse.csr_array(X), y, lasso=8)
    least = truefit.fit(scipy.sparse.csr_array(np.delete(X, 9, 1)), y, lasso=8).loss
    assert fit.digits == 0 and fit.converged and fit.loss == pytest.approx(least, rel=1e-10)


@pytest.mark.parametrize("storage", ["rows", "sparse"])
def test_copies_are_named_and_the_first_has_the_slope(storage):
    X, y = counts(40, 400)
    X[:, 399], X[:, 200], X[:, 100] = X[:, 0], -X[:, 1], X[:, 50]
    with pytest.warns(truefit.CollinearityWarning, match="'x200', 'x399'"):
        fit = truefit.fit(STORAGES[storage](X), y, lasso=300.0)
    alone = truefit.fit(np.delete(X, [100, 200, 399], 1), y, lasso=300.0)
    np.testing.assert_allclose(np.delete(fit.slopes, [100, 200, 399]), alone.slopes, rtol=1e-10)
    assert fit.aliased == ["x200", "x399"]


def test_units_and_offsets_cost_no_digits():
    X, y = counts(40, 300)
    fit = truefit.fit(X, y, lasso=0.2, standardize=True)
    units = 10.0 ** np.random.default_rng(0).integers(-200, 200, 300)
    for storage in np.asarray, scipy.sparse.csr_array:
        scaled = truefit.fit(storage(X * units), y, lasso=0.2, standardize=True)
        np.testing.assert_allclose(scaled.slopes * units, fit.slopes, rtol=1e-9)
    shifted = truefit.fit(X.astype(np.int64) + 2**60, y, lasso=0.2, standardize=True)
    np.testing.assert_allclose(shifted.slopes, fit.slopes, rtol=1e-9)


def test_a_million_columns():
    rng = np.random.default_rng(0)
    places = rng.integers(0, 500, 20_000), (10**6) ** rng.random(20_000) - 1
    entries = rng.uniform(1, 2, 20_000), (places[0], places[1].astype(int))
    X = scipy.sparse.csr_array(entries, shape=(500, 10**6))
    y = X[:, :20] @ rng.normal(size=20) + rng.normal(size=500)
    fit = truefit.fit(X, y, lasso=0.02)
    correlations, is_active = X.T @ fit.residuals(X, y) / 500, fit.slopes != 0
    np.testing.assert_allclose(
        correlations[is_active], 0.02 * np.sign(fit.slopes[is_active]), rtol=1e-10
    )
    assert (
        np.abs(correlations[~is_active]).max() < 0.02 and is_active.sum() > 20 and fit.digits > 10
    )


def test_a_standardised_ridge_on_more_columns_than_the_moments_take():
    X, y = counts(25, 5000)
    fit = truefit.fit(X, y, ridge=300.0, standardize=True)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    slopes = Z.T @ np.linalg.solve(Z @ Z.T + 300 * np.eye(25), y - y.mean())
    np.testing.assert_allclose(fit.slopes * X.std(axis=0), slopes, atol=1e-11)
    assert fit.digits > 10


@pytest.mark.parametrize("weights", [None, np.arange(300) != 211])
def test_a_missing_value_is_named_wherever_it_is(weights):
    X, y = counts(300, 200)
    X[211, 150] = np.nan
    with pytest.raises(truefit.DataError, match="'x150' is NaN .* row 211"):
        truefit.fit(X, y, lasso=1000.0, weights=weights)


def weakly_penalised():
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((200, 5000), density=0.01, format="csr", rng=rng)
    return X, X @ rng.normal(size=5000) / 10 + rng.normal(size=200) / 10


def test_a_weak_elastic_net_on_few_rows_reaches_its_optimum():
    (X, y), lasso, ridge = weakly_penalised(), 5e-9, 1.9e-5
    fit = truefit.fit(X, y, lasso=lasso, ridge=ridge)
    # At given signs the optimum solves a linear system, which must keep them and admit no column.
    A, b, is_active = X.toarray() - X.mean(axis=0), y - y.mean(), fit.slopes != 0
    own, signs = A[:, is_active], np.sign(fit.slopes[is_active])
    gram = own.T @ own + ridge * np.eye(len(signs))
    expected = np.linalg.solve(gram, own.T @ b - len(y) * lasso * signs)
    assert (np.sign(expected) == signs).all()
    assert np.abs(A[:, ~is_active].T @ (b - own @ expected)).max() < len(y) * lasso
    np.testing.assert_allclose(fit.slopes[is_active], expected, atol=1e-8)
    path = truefit.lasso_path(X, y, l1_ratio=0.05, penalties=[1, 1e-7], folds=2)
    np.testing.assert_allclose(path.params[1], fit.params, atol=1e-9)


def test_a_path_and_its_folds_warn_where_descent_falls_short(monkeypatch):
    monkeypatch.setattr(descent, "_ROUNDS", 1)
    monkeypatch.setattr(working_sets, "_PRECISE_ROUNDS", 0)
    with pytest.warns(truefit.ConvergenceWarning) as caught:
        truefit.lasso_path(*weakly_penalised(), l1_ratio=0.05, penalties=[0.1, 1e-5], folds=2)
    messages = " ".join(str(each.message) for each in caught)
    assert "At 1 of the penalties a training set's optimum could not" in messages
    assert "At 1 of the penalties the optimum could not" in messages
