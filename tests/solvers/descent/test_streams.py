"""The estimator's `partial_fit`, where it keeps no moments."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import truefit
from truefit.sklearn import GradientDescentRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3))
Y = X @ [1, 2, 3] + RNG.normal(size=200)


def streamed(model, X, y, weights, size, passes=1):
    for start in [*range(0, len(y), size)] * passes:
        rows = slice(start, start + size)
        model.partial_fit(X[rows], y[rows], weights[rows])
    return model.coef_


@pytest.mark.parametrize(("rate", "columns"), [("auto", 3), (0.01, 3), ("auto", 600)])
def test_weightless_batches_change_nothing(rate, columns):
    wide = scipy.sparse.csr_array(np.pad(X, [(0, 0), (0, columns - 3)]))
    weights = np.repeat([0.0, 1, 0, 2], 50)
    kept = weights > 0
    assert_allclose(
        streamed(GradientDescentRegressor(learning_rate=rate), wide, Y, weights, 50),
        streamed(
            GradientDescentRegressor(learning_rate=rate), wide[kept], Y[kept], weights[kept], 50
        ),
    )


def test_weights_and_alpha_hold_across_batches():
    weights = np.tile([9.0, 1], 100)
    y = np.where(weights > 1, Y, -Y)
    model = GradientDescentRegressor(learning_rate=0.01, alpha=10)
    wanted = truefit.fit(X, y, weights=weights, ridge=10).slopes
    assert_allclose(streamed(model, X, y, weights, 1, passes=3), wanted, atol=0.35)


def test_fit_forgets_the_stream():
    wide = scipy.sparse.csr_array(np.pad(X, [(0, 0), (0, 600)]))
    used, fresh = (GradientDescentRegressor(epochs=1, tol=0) for _ in range(2))
    used.partial_fit(wide * 1e6, Y)
    used, fresh = (model.fit(wide, Y).partial_fit(wide, -Y) for model in (used, fresh))
    assert_allclose(used.coef_, fresh.coef_)


@pytest.mark.parametrize(
    ("alpha", "weight", "message"), [("auto", 1.0, "alpha"), (0, np.nan, "sample_weight")]
)
def test_mistakes(alpha, weight, message):
    with pytest.raises(truefit.Error, match=message):
        GradientDescentRegressor(alpha=alpha, learning_rate=0.01).partial_fit(X, Y, weight)
