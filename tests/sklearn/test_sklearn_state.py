"""What the estimators keep from one call to the next."""

import numpy as np
import pandas as pd
import pytest

import truefit
from truefit.sklearn import GradientDescentRegressor, LinearRegression, Ridge, RidgeCV

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3))
Y = X @ [1, 2, 3] + RNG.normal(size=60)


@pytest.mark.parametrize(
    ("model", "bad"),
    [(Ridge(), {"positive": "yes"}), (GradientDescentRegressor(alpha=1, tol=1e-12), {"alpha": -1})],
)
def test_a_refused_batch_is_not_counted(model, bad):
    good = model.partial_fit(X[:30], Y[:30]).get_params()
    with pytest.raises(truefit.Error):
        model.set_params(**bad).partial_fit(X[30:], Y[30:])
    model.set_params(**good).partial_fit(X[30:], Y[30:])
    centred = X - X.mean(axis=0)
    exact = np.linalg.solve(centred.T @ centred + np.eye(3), centred.T @ Y)
    assert model.fit_.nobs == 60
    np.testing.assert_allclose(model.coef_, exact, rtol=1e-5)


@pytest.mark.parametrize("kind", [LinearRegression, RidgeCV, GradientDescentRegressor])
def test_columns_with_numbers_as_labels_go_by_position(kind):
    model = kind().fit(pd.DataFrame(X, columns=[2020, 2021, 2022]), Y)
    for labels in [2022, 2020, 2021], [2, 0, 1], [7, 8, 9]:
        predictions = model.predict(pd.DataFrame(X, columns=labels))
        np.testing.assert_allclose(predictions, model.intercept_ + X @ model.coef_)
