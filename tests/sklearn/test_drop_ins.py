"""The estimators inside scikit-learn's own machinery, on many targets, and in pickles."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from oracle import Exact
from sklearn import linear_model
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import truefit
from truefit import sklearn as ours
from truefit.sklearn import targets
from truefit.solvers import automatic
from truefit.solvers.ridge import solver

HOMES = ours, linear_model
RNG = np.random.default_rng(0)
X = RNG.normal(size=(240, 210)) + RNG.normal(size=210)
Y = X[:, :3] @ RNG.normal(size=(3, 40)) + RNG.normal(size=(240, 40)) * np.logspace(-1, 1, 40)
WEIGHTS, GROUPS = RNG.lognormal(0, 1.5, 240), np.arange(240) % 7
ALPHAS = np.logspace(0, 4, 9)


def assert_same(found, expected, attributes=""):
    for name in ["coef_", "intercept_", *attributes.split()]:
        own, theirs = getattr(found, name), getattr(expected, name)
        assert np.shape(own) == np.shape(theirs)
        np.testing.assert_allclose(own, theirs, rtol=1e-7, atol=1e-9)


def test_ransac():
    found, expected = (
        linear_model.RANSACRegressor(home.LinearRegression(), random_state=0).fit(X[:, :3], Y[:, 0])
        for home in HOMES
    )
    assert_same(found.estimator_, expected.estimator_)


@pytest.mark.parametrize("name", ["Ridge", "Lasso", "ElasticNet"])
def test_a_bias_column_gives_no_warning(name):
    pipeline = make_pipeline(PolynomialFeatures(), getattr(ours, name)())
    search = GridSearchCV(pipeline, {f"{name.lower()}__alpha": [0.1, 1]}, error_score="raise")
    assert search.fit(X[:, :3], Y[:, 0]).best_estimator_[-1].coef_[0] == 0


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("is_wanted", [True, False])
def test_the_scorer_gets_the_weights_that_it_asks_for(cv, is_wanted):
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = make_scorer(mean_absolute_error, greater_is_better=False)
        scorer.set_score_request(sample_weight=is_wanted)
        models = [home.RidgeCV(ALPHAS, scoring=scorer, cv=cv) for home in HOMES]
        fitted = [each.fit(X[:, :20], Y[:, 30], WEIGHTS) for each in models]
    assert_same(*fitted, "alpha_ best_score_")


@pytest.mark.parametrize(("name", "settings"), [("RidgeCV", {}), ("LassoCV", {"tol": 1e-13})])
def test_groups(name, settings):
    data = X[:, :20], Y[:, 30], WEIGHTS
    models = [
        getattr(home, name)(alphas=ALPHAS / 90, cv=GroupKFold(3), **settings) for home in HOMES
    ]
    with sklearn.config_context(enable_metadata_routing=True):
        assert_same(*(each.fit(*data, groups=GROUPS) for each in models), "alpha_")
    assert_same(models[0].fit(*data, groups=GROUPS), models[1], "alpha_")
    with pytest.raises(ValueError, match="grups"):
        models[0].fit(*data, grups=GROUPS)


def test_groups_are_not_ignored():
    with pytest.raises(truefit.Error, match="GroupKFold"):
        ours.RidgeCV().fit(X, Y, groups=GROUPS)


def test_a_scorer_that_takes_no_weights():
    model = ours.RidgeCV(ALPHAS, cv=3, scoring=lambda model, X, y: -abs(model.alpha - 99))
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        assert model.fit(X[:, :3], Y[:, 0], WEIGHTS).alpha_ == 100


@pytest.mark.parametrize("count", [240, 60])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("name", "settings", "attributes"),
    [
        ("Ridge", {}, ""),
        ("Ridge", {"alpha": np.logspace(0, 3, 40), "fit_intercept": False}, ""),
        ("RidgeCV", {"alphas": ALPHAS}, "alpha_ best_score_"),
        ("RidgeCV", {"alphas": ALPHAS, "alpha_per_target": True}, "alpha_ best_score_"),
        ("RidgeCV", {"store_cv_results": True, "scoring": "r2"}, "best_score_ cv_results_"),
        ("RidgeCV", {"cv": 2}, "alpha_ best_score_"),
    ],
)
def test_many_targets(name, settings, attributes, weights, count):
    x, weights = (
        pd.DataFrame(X[:count]).add_prefix("c"),
        weights if weights is None else weights[:count],
    )
    found, expected = (getattr(home, name)(**settings).fit(x, Y[:count], weights) for home in HOMES)
    assert_same(found, expected, attributes)
    predictions = found.predict(x)
    np.testing.assert_allclose(predictions, expected.predict(x), atol=1e-8, strict=True)
    np.testing.assert_allclose(found.fit_[7].predict(x), predictions[:, 7], atol=1e-11)
    assert found.fit_[7].r2 < 1 and found.fit_[7].names[-1] == "c209"


def test_predictions_for_many_targets_keep_their_digits_and_their_checks():
    x = X[:, :20] + 2.0**40
    model = ours.Ridge().fit(x, Y)
    near = ours.Ridge().fit(x - 2.0**40, Y)
    np.testing.assert_allclose(model.predict(x), near.predict(x - 2.0**40), atol=1e-11)
    for each in model, near:
        with pytest.raises(ValueError, match="NaN"):
            each.predict(x * np.nan)
        each.coef_[:] = 0
        np.testing.assert_array_equal(each.predict(x)[5], each.intercept_)
        assert each.fit_[0].slopes.all()


@pytest.mark.parametrize("shape", [(60, 210), (240, 150)])
def test_leave_one_out_past_the_other_solvers(shape, monkeypatch):
    monkeypatch.setattr(targets, "MAX_COLUMNS", 50)
    monkeypatch.setattr(automatic, "held_for_dual", lambda source: None)
    x, y = np.where(X > 1.5, X, 0)[: shape[0], : shape[1]], Y[: shape[0], 0]
    found = ours.RidgeCV(ALPHAS).fit(scipy.sparse.csr_array(x), y)
    assert_same(found, linear_model.RidgeCV(ALPHAS).fit(x, y), "alpha_ best_score_")
    assert found.fit_.digits > 10
    x[3, 3] = np.inf
    with pytest.raises(ValueError, match="row 3"):
        ours.RidgeCV().fit(x, y)


@pytest.mark.parametrize("order", "CF")
def test_float32_products_give_ten_digits(order, monkeypatch):
    monkeypatch.setattr(solver, "_FLOAT32_COLUMNS", 5)
    monkeypatch.setattr(targets, "BULKY_COLUMNS", 5)
    x = np.array(np.c_[X[:, :9] + 100, np.ones(240)], "f4", order=order)
    model, exact = ours.Ridge().fit(x, Y[:, 0], WEIGHTS), Exact(x, Y[:, 0], WEIGHTS, ridge=1)
    assert model.solver_ == "iterative" and exact.error(model.coef_) < 1e-10
    np.testing.assert_allclose(
        Y[:, 0] - model.predict(x), model.fit_.residuals(x, Y[:, 0]), 0, 1e-12
    )
    assert "ridge" in str(model.fit_.summary()).lower()
    with pytest.raises(truefit.Error, match="from the first batch"):
        model.partial_fit(x, Y[:, 0])


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (ours.Ridge(), Y[:, 0]),
        (ours.Ridge(), Y),
        (ours.Ridge(np.logspace(0, 3, 40)), Y),
        (ours.Ridge([1, 2], positive=True), Y[:, :2]),
        (ours.RidgeCV(), Y[:, 0]),
        (ours.ElasticNet(l1_ratio=0), Y[:, 0]),
    ],
)
def test_pickles_are_small(model, y):
    data = pickle.dumps(model.fit(X, y))
    assert len(data) < 5000 + 8 * model.coef_.nbytes
    restored = pickle.loads(data)
    np.testing.assert_array_equal(restored.predict(X), model.predict(X))
    assert repr(restored.fit_) == repr(model.fit_)


@pytest.mark.parametrize("y", [Y[:, 0], Y], ids=["one", "many"])
def test_what_partial_fit_goes_on_from(y):
    def unpickled(model):
        return pickle.loads(pickle.dumps(model))

    expected, model = linear_model.Ridge().fit(X, y), ours.Ridge().fit(X[:220], y[:220])
    with pytest.raises(truefit.Error, match="from the first batch"):
        unpickled(model).partial_fit(X[220:], y[220:])
    model = unpickled(model.partial_fit(X[220:230], y[220:230]))
    assert_same(model.partial_fit(X[230:], y[230:]), expected)
    narrow = unpickled(ours.Ridge().fit(X[:220, :50], y[:220])).partial_fit(X[220:, :50], y[220:])
    assert_same(narrow, linear_model.Ridge().fit(X[:, :50], y))


def test_partial_fit_goes_on_from_the_rows_as_they_were():
    x = np.c_[X, X[:, :9]]  # whose repeats need finer sums than `fit` has
    first = x[:230].copy()
    model = ours.Ridge(1e-3).fit(first, Y[:230, 0])
    first[:] = 0
    assert len(pickle.dumps(model)) < 30_000
    model.partial_fit(x[230:], Y[230:, 0])
    assert model.fit_.digits > 10
    assert_same(model, linear_model.Ridge(1e-3, solver="svd").fit(x, Y[:, 0]))


@pytest.mark.parametrize("weights", [None, WEIGHTS[:239]], ids=["plain", "weighted"])
@pytest.mark.parametrize("width", [20, 210])
def test_the_chosen_fit_is_that_of_its_alpha(width, weights):
    data, alphas = (X[:239, :width], Y[:239, 30], weights), [0.1, 0.3, 1]
    found, expected = (home.ElasticNetCV(alphas=alphas, tol=1e-13).fit(*data) for home in HOMES)
    assert_same(found, expected, "alpha_ mse_path_")
    alone = ours.ElasticNet(found.alpha_).fit(*data).fit_
    for name in "lasso", "ridge", "loss", "r2", "nobs":
        assert getattr(found.fit_, name) == pytest.approx(getattr(alone, name), rel=1e-9)


def test_few_rows_of_many_columns():
    model = pickle.loads(pickle.dumps(ours.Ridge().fit(X[:8], Y[:8, 0])))
    variances = np.linalg.svd(X[:8] - X[:8].mean(axis=0), compute_uv=False) ** 2
    assert model.fit_.df_resid == pytest.approx(7 - np.sum(variances / (variances + 1)))


def test_many_threads_fit_at_once():
    def slopes(count):
        return ours.RidgeCV(ALPHAS, alpha_per_target=True).fit(X[:count], Y[:count]).coef_

    expected = [slopes(60), slopes(240)] * 4
    with ThreadPoolExecutor(8) as pool:
        for found, alone in zip(pool.map(slopes, [60, 240] * 4), expected, strict=True):
            np.testing.assert_allclose(found, alone, atol=1e-12)
