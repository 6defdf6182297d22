"""The lasso's estimators against their namesakes, run to a tight tolerance."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import linear_model
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit

import truefit
from truefit import sklearn as ours

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 8)) * (RNG.random((60, 8)) < 0.6) * np.arange(1, 9)
Y = X[:, :3] @ RNG.normal(size=(3, 2)) + RNG.normal(size=(60, 2)) + 4
WEIGHTS = RNG.uniform(1, 50, 60)


def compare(name, settings, attributes, x, y, weights):
    found, expected = (
        getattr(home, name)(tol=1e-14, max_iter=100_000, **settings).fit(x, y, weights)
        for home in (ours, linear_model)
    )
    for attribute in ["coef_", "intercept_", *attributes.split()]:
        own, theirs = getattr(found, attribute), getattr(expected, attribute)
        assert np.shape(own) == np.shape(theirs)
        np.testing.assert_allclose(own, theirs, rtol=1e-6, atol=1e-12)
    for attribute in "n_iter_", "dual_gap_":
        assert np.shape(getattr(found, attribute)) == np.shape(getattr(expected, attribute))
    np.testing.assert_allclose(found.predict(x), expected.predict(x), rtol=1e-6, strict=True)


@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csc_array])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("y", [Y[:, 0], Y[:, :1], Y], ids=["flat", "column", "two"])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Lasso", {"alpha": 0.3}),
        ("Lasso", {"alpha": 0.1, "positive": True, "fit_intercept": False}),
        ("ElasticNet", {"alpha": 2, "l1_ratio": 0.2}),
        ("ElasticNet", {"l1_ratio": 0}),
    ],
)
def test_one_penalty(name, settings, y, weights, store):
    compare(name, settings, "", store(X), y, weights)


@pytest.mark.parametrize("store", [pd.DataFrame, scipy.sparse.csc_array])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("LassoCV", {"alphas": 12}),
        ("LassoCV", {"alphas": 5, "eps": 0.1, "positive": True, "cv": TimeSeriesSplit(2)}),
        ("LassoCV", {"alphas": [0.1, 3, 0.4], "cv": ShuffleSplit(3, random_state=0)}),
        ("ElasticNetCV", {"alphas": 7, "l1_ratio": [0.2, 1], "fit_intercept": False}),
        ("ElasticNetCV", {"alphas": [1, 0.1], "l1_ratio": [0, 0.9], "cv": 3}),
    ],
)
def test_cross_validation(name, settings, weights, store):
    attributes = "alpha_ alphas_ mse_path_" + " l1_ratio_" * ("l1_ratio" in settings)
    compare(name, settings, attributes, store(X), Y[:, 0], weights)


def test_more_columns_than_rows():
    wide = np.c_[X, RNG.normal(size=(60, 70))]
    compare("LassoCV", {"alphas": 6, "eps": 0.1, "cv": 2}, "alpha_ mse_path_", wide, Y[:, 0], None)


def test_the_grid_follows_the_units():
    usual, tiny = (ours.LassoCV(alphas=9).fit(X, Y[:, 0] * unit) for unit in (1, 1e-30))
    np.testing.assert_allclose(tiny.coef_, usual.coef_ * 1e-30, rtol=1e-10)


def test_no_penalty_and_no_signal():
    plain = linear_model.LinearRegression().fit(X, Y[:, 0]).coef_
    for model in ours.Lasso(0), ours.LassoCV(alphas=[0, 99]):
        np.testing.assert_allclose(model.fit(X, Y[:, 0]).coef_, plain)
    flat = ours.ElasticNetCV().fit(X, np.full(60, 3.0))
    assert flat.intercept_ == 3 and not flat.coef_.any()


def test_selection_takes_the_columns_with_slopes():
    model = SelectFromModel(ours.Lasso(0.3)).fit(X, Y[:, 0])
    assert model.get_support().tolist() == (model.estimator_.coef_ != 0).tolist()
    assert 0 < model.estimator_.sparse_coef_.nnz == model.get_support().sum() < 8


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ours.Lasso(-1), "alpha"),
        (ours.ElasticNet(l1_ratio=1.5), "l1_ratio"),
        (ours.ElasticNetCV(l1_ratio=[]), "l1_ratio"),
        (ours.ElasticNetCV(l1_ratio=0), "list of alphas"),
        (ours.LassoCV(alphas=0), "alphas"),
        (ours.LassoCV(alphas=[1, -1]), "alphas"),
        (ours.LassoCV(eps=0), "eps"),
        (ours.LassoCV(cv=[]), "splits"),
    ],
)
def test_bad_parameters(model, message):
    with pytest.raises(truefit.Error, match=message):
        model.fit(X, Y[:, 0])
