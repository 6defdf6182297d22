"""Ridge, its automatic choice, and positive slopes."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import Exact, conditioned, to_float

import truefit


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("ridge", [1e-14, 1e-3, 1e8])
@pytest.mark.parametrize(("n", "p", "condition"), [(30, 4, 1e9), (3000, 5, 1e4), (3000, 5, 1)])
def test_ridge_is_exact(n, p, condition, ridge, intercept):
    rng = np.random.default_rng(0)
    X, weights = (
        conditioned(rng, n, p, condition) * np.logspace(-3, 3, p) + 1,
        rng.lognormal(size=n),
    )
    y = X[:, -1] + rng.normal(size=n)
    fit = truefit.fit(X, y, weights=weights, ridge=ridge, intercept=intercept)
    exact = Exact(X, y, weights, intercept, ridge)
    assert exact.error(fit.slopes) < min(1e-10, 10**-fit.digits)
    penalty = ridge * np.sum(exact.params[int(intercept) :] ** 2)
    assert fit.loss == pytest.approx(
        (to_float(exact.rss) + penalty) / (2 * weights.sum()), rel=1e-9
    )
    assert fit.df_resid == pytest.approx(n - to_float(sum(exact.leverages)))


def test_ridge_with_duplicates_more_columns_than_rows_and_tiny_units():
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(5, 8)), rng.normal(size=5)
    X[:, 1], X[:, 2] = X[:, 0], X[:, 2] * 1e-200
    np.testing.assert_allclose(
        truefit.fit(X, y, ridge=0.5).params, Exact(X, y, ridge=0.5).params, rtol=1e-12
    )


@pytest.mark.parametrize(("n", "p"), [(60, 8), (12, 30)])
def test_auto_minimises_generalised_cross_validation(n, p):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(n, p)) * np.logspace(0, 1, p) + 5
    y, weights = X[:, -1] / 4 + rng.normal(size=n) * 3, rng.uniform(1, 3, n)
    A, b = np.c_[np.ones(n), X] * weights[:, None] ** 0.5, y * weights**0.5

    def score(ridge):
        hat = A @ np.linalg.solve(A.T @ A + np.diag([0] + [ridge] * p), A.T)
        return np.sum((b - hat @ b) ** 2) / (n - np.trace(hat)) ** 2

    fit = truefit.Accumulator().add(X, y, weights).fit(ridge="auto")
    assert score(fit.ridge) <= min(map(score, np.logspace(-2, 7, 400))) * (1 + 1e-9)
    np.testing.assert_allclose(fit.params, Exact(X, y, weights, ridge=fit.ridge).params)


@given(
    st.integers(0, 10**6),
    st.sampled_from([1, 1e4, 1e9]),
    st.sampled_from([0.0, 0.3]),
    st.booleans(),
)
def test_positive_is_the_best_of_all_subsets(seed, condition, ridge, intercept):
    rng = np.random.default_rng(seed)
    X = conditioned(rng, 15, 4, condition) * rng.choice([-1e5, 1e-5, 1], 4)
    y = X @ (rng.normal(size=4) / X.std(axis=0)) + rng.normal(size=15)
    best, least = np.zeros(4), None
    for chosen in itertools.product([False, True], repeat=4):
        if any(chosen):
            exact = Exact(X[:, chosen], y, None, intercept, ridge)
            slopes = exact.beta.entries()[int(intercept) :]
            explained = (exact.beta.transpose() * exact.WA.transpose() * exact.y)[0, 0]
            if min(slopes) > 0 and (least is None or -explained < least):
                best, least = np.zeros(4), -explained
                best[list(chosen)] = exact.params[int(intercept) :]
    fit = truefit.fit(X, y, positive=True, ridge=ridge, intercept=intercept)
    scales = X.std(axis=0)
    assert (fit.slopes >= 0).all()
    assert np.linalg.norm((fit.slopes - best) * scales) <= 1e-11 * np.linalg.norm(best * scales)


def test_positive_uses_an_aliased_column_if_its_sign_suits():
    x = np.arange(5.0)
    with pytest.warns(truefit.CollinearityWarning):
        assert truefit.fit(np.c_[x, -x], 7 - 2 * x, positive=True).params == pytest.approx(
            [7, 0, 2]
        )


@pytest.mark.parametrize("options", [{"ridge": 1}, {"positive": True}, {"solver": "bgd"}])
def test_no_standard_errors(options):
    fit = truefit.fit([1, 2, 3, 5], [1, 2, 4, 4], **options)
    for ask in (
        lambda: fit.se,
        lambda: fit.p,
        fit.conf_int,
        fit.table,
        fit.anova,
        lambda: fit.test("x0"),
    ):
        with pytest.raises(truefit.Error, match="standard errors"):
            ask()
    assert "std. error" not in fit.summary()


@pytest.mark.parametrize("seed", range(5))
def test_positive_settles_on_an_exact_fit(seed):
    X = np.random.default_rng(seed).integers(0, 9, (200, 30))
    assert truefit.fit(X, X[:, 0] + X[:, 1], positive=True).slopes.tolist() == [1, 1] + [0] * 28
