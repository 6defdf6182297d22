"""The estimators against their namesakes and scikit-learn's own checks."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from oracle import Exact, conditioned
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import truefit
from truefit import schedules
from truefit import sklearn as ours

pytestmark = pytest.mark.filterwarnings("ignore::truefit.CollinearityWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(50, 6)) * [1, 2, 3, 1, 1, 5] + 2
Y = X[:, :2] * [1, 0.1] + RNG.normal(size=(50, 2))
WEIGHTS = RNG.uniform(0.5, 3, 50)
ALPHAS = np.logspace(-2, 4, 25)


def excused(estimator):
    if not isinstance(estimator, ours.GradientDescentRegressor):
        return {}
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(names, "descent stops at a tolerance")


@parametrize_with_checks(
    [getattr(ours, name)() for name in ours.__all__], expected_failed_checks=excused
)
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("y", [Y[:, 0], Y[:, :1], Y], ids=["flat", "column", "two"])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("name", "settings", "attributes"),
    [
        ("LinearRegression", {}, "rank_ singular_"),
        ("LinearRegression", {"fit_intercept": False}, "rank_ singular_"),
        ("LinearRegression", {"positive": True}, ""),
        ("Ridge", {"alpha": 7}, ""),
        ("RidgeCV", {"alphas": ALPHAS, "store_cv_results": True}, "alpha_ best_score_ cv_results_"),
        (
            "RidgeCV",
            {"alphas": ALPHAS, "alpha_per_target": True, "fit_intercept": False},
            "alpha_ best_score_",
        ),
        (
            "RidgeCV",
            {"alphas": ALPHAS[::4], "scoring": "neg_mean_absolute_error"},
            "alpha_ best_score_",
        ),
        ("RidgeCV", {"cv": 3}, "alpha_ best_score_"),
    ],
)
def test_same_as_the_namesake(name, settings, attributes, weights, y):
    found, expected = (
        getattr(home, name)(**settings).fit(X, y, weights) for home in (ours, linear_model)
    )
    for attribute in ["coef_", "intercept_", *attributes.split()]:
        shapes = [np.shape(getattr(model, attribute)) for model in (found, expected)]
        assert shapes[0] == shapes[1] or attribute == "best_score_"
        np.testing.assert_allclose(
            getattr(found, attribute), getattr(expected, attribute), rtol=1e-8
        )
    np.testing.assert_allclose(found.predict(X), expected.predict(X), strict=True)


@pytest.mark.parametrize("width", [80, 700])
def test_ridge_cv_with_more_columns_than_rows(width):
    wide = RNG.normal(size=(50, width)) + X[:, :1]
    found, expected = (
        home.RidgeCV(ALPHAS, store_cv_results=True).fit(wide, Y[:, 0])
        for home in (ours, linear_model)
    )
    np.testing.assert_allclose(found.cv_results_, expected.cv_results_, rtol=1e-6)
    np.testing.assert_allclose(found.coef_, expected.coef_)


@pytest.mark.parametrize(
    ("name", "settings"), [("LinearRegression", {}), ("Ridge", {"alpha": np.array([1, 30])})]
)
def test_partial_fit_is_exact(name, settings):
    expected, model = (
        getattr(linear_model, name)(**settings).fit(X, Y, WEIGHTS),
        getattr(ours, name)(**settings),
    )
    for rows in np.split(np.arange(50), [1, 20]):
        model = pickle.loads(pickle.dumps(model.partial_fit(X[rows], Y[rows], WEIGHTS[rows])))
    np.testing.assert_allclose(model.coef_, expected.coef_)


def test_partial_fit_goes_on_from_fit():
    model = ours.Ridge(3).fit(X[:20], Y[:20]).partial_fit(scipy.sparse.csr_array(X[20:]), Y[20:])
    np.testing.assert_allclose(model.coef_, linear_model.Ridge(3).fit(X, Y).coef_)


def test_frames_pipelines_and_the_fit():
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model = ours.LinearRegression().fit(frame, Y[:, 0])
    assert model.fit_.names[1:] == list(model.feature_names_in_) == list("abcdef")
    assert model.fit_.p[1] < 1e-4
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[list("fedcba")])
    searches = [
        GridSearchCV(
            make_pipeline(StandardScaler(), home.Ridge()), {"ridge__alpha": ALPHAS[::6]}
        ).fit(frame, Y[:, 1])
        for home in (ours, linear_model)
    ]
    assert searches[0].best_score_ == pytest.approx(searches[1].best_score_)


def test_coefficients_set_by_hand_are_used():
    model = ours.LinearRegression().fit(X, Y[:, 0])
    model.coef_[:] = 0
    np.testing.assert_array_equal(model.predict(X), np.full(50, model.intercept_))
    restored = ours.Ridge()
    restored.coef_, restored.intercept_ = np.ones(6), 2.0
    np.testing.assert_allclose(restored.predict(X), 2 + X.sum(axis=1))
    with pytest.raises(ValueError, match="NaN"):
        restored.predict(X * np.nan)


@pytest.mark.parametrize("cv", [None, 3])
def test_ridge_cv_passes_over_an_alpha_with_no_score(cv):
    def scorer(model, X, y):
        return spread if (spread := np.std(model.predict(X))) > 0.3 else np.nan

    model = ours.RidgeCV([1e9, 30, 1], cv=cv, scoring=scorer).fit(X, Y[:, 0])
    assert model.alpha_ == 1 and model.best_score_ > 0.3


def test_ridge_cv_on_awkward_input():
    with pytest.raises(ValueError, match="inconsistent numbers"):
        ours.RidgeCV(cv=3).fit(X, Y, WEIGHTS[:5])
    deviations = (Y[:, 0] - Y[:, 0].mean()) * 50 / 49
    model = ours.RidgeCV().fit(X * 1e-200, Y[:, 0])
    assert model.best_score_ == pytest.approx(-np.mean(deviations**2))


def test_descent_in_sorted_batches_and_warm():
    order, y = np.argsort(Y[:, 0]), Y[:, 0]
    least = np.mean((linear_model.LinearRegression().fit(X, y).predict(X) - y) ** 2)
    streamed = ours.GradientDescentRegressor()
    for rows in np.split(order, 10):
        streamed.partial_fit(X[rows] * 1000, y[rows])
    assert np.mean((streamed.predict(X * 1000) - y) ** 2) <= 1.001 * least
    settings = {"batch_size": None, "learning_rate": 0.002, "tol": 0}
    warm = ours.GradientDescentRegressor(epochs=5, warm_start=True, **settings).fit(X, y).fit(X, y)
    np.testing.assert_allclose(
        warm.coef_, ours.GradientDescentRegressor(epochs=10, **settings).fit(X, y).coef_
    )


def test_textbook_partial_fit_is_sgd_regressor_s():
    found = ours.GradientDescentRegressor(
        learning_rate=0.001, schedule=schedules.inverse_time(1, 0.25), shuffle=False
    )
    expected = linear_model.SGDRegressor(penalty=None, eta0=0.001, shuffle=False)
    for rows in np.split(np.arange(50), [1, 20]):
        for model in found, expected:
            model.partial_fit(X[rows], Y[rows, 0])
    np.testing.assert_allclose(found.coef_, expected.coef_)


def test_partial_fit_on_many_sparse_columns():
    sparse = scipy.sparse.random(4000, 600, density=0.02, format="csr", random_state=0)
    y, model = sparse @ RNG.normal(size=600) + 5, ours.GradientDescentRegressor()
    for start in [*range(0, 4000, 100)] * 3:
        model.partial_fit(sparse[start : start + 100], y[start : start + 100])
    assert model.score(sparse, y) > 0.8


def test_sparse_frames_and_exact_timestamps():
    dummies = pd.get_dummies(pd.Series(list("abcab")), sparse=True, drop_first=True, dtype=float)
    assert ours.LinearRegression().fit(dummies, [1, 2, 5, 1, 2]).predict(dummies) == pytest.approx(
        [1, 2, 5, 1, 2]
    )
    frame = pl.DataFrame({"t": 1_700_000_000_000_000_000 + np.arange(50), "a": X[:, 0]})
    frame = frame.with_columns(flag=X[:, 1] > 2)
    for each in frame, frame.to_pandas().convert_dtypes():
        model = ours.LinearRegression().fit(each, np.arange(50) + X[:, 0])
        assert model.coef_ == pytest.approx([1, 1, 0])


def test_dropping_a_ridge_gives_ten_digits_or_an_error():
    rng = np.random.default_rng(0)
    X = conditioned(rng, 3000, 5, 1e6)
    y = X @ rng.normal(size=5) + rng.normal(size=3000)
    model = ours.Ridge(alpha=100).partial_fit(X[:-2], y[:-2])
    model.set_params(alpha=0).partial_fit(X[-2:], y[-2:])
    assert Exact(X, y).error(model.coef_) < 1e-10
    close = rng.normal(size=(3000, 5))
    with pytest.raises(truefit.DataError, match="more precise moments"):
        truefit.Accumulator.resume(truefit.fit(close, close[:, 0] + 1e-9 * y, ridge=100.0)).fit()
    resumed = truefit.Accumulator.resume(truefit.fit(X, y, ridge=100.0))
    assert Exact(X, y, ridge=200).error(resumed.fit(ridge=200.0).slopes) < 1e-10
    with pytest.raises(truefit.DataError, match="more precise moments"):
        resumed.fit()


@pytest.mark.parametrize("gap", [1e-3, 1e-4, 1e-7])
def test_partial_fit_goes_on_from_many_nearly_collinear_rows(gap):
    rng = np.random.default_rng(1)
    X, counts = rng.normal(size=(60, 8)), np.full(60, 5000)
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    y, counts[-1] = rng.normal(size=60), 1
    model = ours.LinearRegression().fit(np.tile(X[:-1], (5000, 1)), np.tile(y[:-1], 5000))
    model.partial_fit(X[-1:], y[-1:])
    assert Exact(X, y, counts).error(model.coef_) < 1e-10
