"""Descent past the size at which it forms moments, on rows that are hard for it."""

import numpy as np
import pytest
import scipy.sparse as sp

import truefit
from truefit import GradientDescent
from truefit.solvers.descent.wide import engine as descent

P = 600


def random_rows(rng, count=3000):
    return sp.random(
        count, P, 0.01, "csr", random_state=rng, data_rvs=lambda k: rng.normal(1, 1, k)
    )


def two_factors(rng, count=3000):
    """Sorted by the first, so that neighbouring rows share a column."""
    levels = np.c_[np.sort(rng.integers(P // 2, size=count)), rng.integers(P // 2, P, size=count)]
    return sp.csr_array((np.ones(2 * count), (np.arange(count).repeat(2), levels.ravel())))


def response(rng, X):
    return X @ rng.normal(size=P) + rng.normal(size=X.shape[0])


def least_loss(X, y, weights=1.0):
    roots = np.sqrt(np.broadcast_to(weights, len(y)))
    A = np.c_[np.ones(len(y)), X.toarray()] * roots[:, None]
    residuals = A @ np.linalg.lstsq(A, y * roots)[0] - y * roots
    return residuals @ residuals / (2 * roots @ roots)


def check(fit, X, y, least, weights=None):
    assert fit.converged and fit.loss <= 1.001 * least
    loss = np.average((y - fit.intercept - X @ fit.slopes) ** 2, weights=weights) / 2
    assert fit.history[-1] == pytest.approx(fit.loss) == pytest.approx(loss, rel=1e-9)
    assert (np.diff(fit.history) <= 0).all()


@pytest.mark.parametrize("kind", ["predictors", "rows", "weights"])
def test_cauchy_scaled_rows(kind):
    rng = np.random.default_rng(1)
    X, scales, weights = random_rows(rng), rng.standard_cauchy(3000), None
    y = response(rng, X)
    if kind == "weights":
        weights = scales**2
    else:
        X = sp.csr_array(X.multiply(scales[:, None]))
        y = response(rng, X) if kind == "predictors" else y * scales
    least = least_loss(X, y, 1.0 if weights is None else weights)
    for solver in "sgd", "minibatch":
        check(truefit.fit(X, y, weights=weights, solver=solver), X, y, least, weights)


def test_sorted_categories_in_their_own_order():
    rng = np.random.default_rng(2)
    y = response(rng, X := two_factors(rng))
    least = least_loss(X, y)
    for batch in 1, 32, 500:
        check(truefit.fit(X, y, solver=GradientDescent(batch, shuffle=False)), X, y, least)


def test_epochs_past_convergence_leave_collinear_slopes_alone():
    rng = np.random.default_rng(3)
    y = response(rng, X := two_factors(rng))
    soon, late = (truefit.fit(X, y, solver=GradientDescent(1, epochs=k, tol=0)) for k in (60, 600))
    np.testing.assert_allclose(late.params, soon.params, atol=1e-6)


def test_a_run_that_cannot_be_judged_has_not_converged(monkeypatch):
    rng = np.random.default_rng(4)
    y = response(rng, X := random_rows(rng))
    monkeypatch.setattr(descent, "least_squares_from", lambda *_: 0.0)
    check(truefit.fit(X, y, solver="sgd"), X, y, least_loss(X, y))  # by the direct solver
    monkeypatch.setattr(descent, "MAX_COLUMNS", P - 1)
    with pytest.warns(truefit.ConvergenceWarning, match="the least is not known"):
        assert not truefit.fit(X, y, solver=GradientDescent(1, epochs=30)).converged


@pytest.mark.parametrize("batch", [None, 1, 8])
def test_divergence_is_as_on_dense_rows(batch):
    rng = np.random.default_rng(5)
    y = response(rng, X := random_rows(rng, 1000))
    errors = []
    for rows in X, X.toarray():
        with pytest.raises(truefit.DivergenceError) as caught:
            truefit.fit(rows, y, solver=GradientDescent(batch, 3.0, keep_path=True))
        errors.append(caught.value)
    assert errors[0].stable_rate == pytest.approx(errors[1].stable_rate, rel=1e-5)
    assert str(errors[0]) == str(errors[1]) or batch  # whose orders differ


def test_a_rate_just_too_large_diverges_within_few_epochs():
    rng = np.random.default_rng(6)
    y = response(rng, X := random_rows(rng, 1000)) + 1
    limit = 2 * 1000 / np.linalg.norm(np.c_[np.ones(1000), X.toarray()], 2) ** 2
    truefit.fit(X, y, solver=GradientDescent(learning_rate=0.99 * limit, epochs=20, tol=0))
    with pytest.raises(truefit.DivergenceError):
        truefit.fit(X, y, solver=GradientDescent(learning_rate=1.01 * limit, epochs=20, tol=0))


def test_settings_compare_by_value():
    start = np.array([1.0, 2.0])
    assert GradientDescent(start=start) == GradientDescent(start=[1, 2]) != GradientDescent()
