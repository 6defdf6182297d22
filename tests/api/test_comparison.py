import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import truefit
from truefit import GradientDescent, compare

X, Y = np.arange(1.0, 7), np.array([2.0, 4, 7, 9, 10, 11])


def test_the_default_solvers_agree():
    comparison = compare(X, Y, keep_path=True)
    assert list(comparison.fits) == ["direct", "bgd", "sgd", "minibatch", "scikit-learn"]
    record = json.loads(json.dumps(comparison.to_dict(), allow_nan=False))
    for label, fit in comparison.fits.items():
        assert_allclose(fit.predict(X), 2 / 3 + 13 / 7 * X, rtol=0.02)
        distance = abs(fit.slopes[0] / (13 / 7) - 1)
        assert record["fits"][label]["distance"] == pytest.approx(distance, rel=1e-4, abs=1e-14)
        assert comparison.seconds[label] > 0 and "Intercept" in fit.summary()
    assert len(comparison.fits["sgd"].path) == len(comparison.fits["sgd"].history) + 1


def test_textbook_runs():
    fits = compare(X, Y, learning_rate=0.01, epochs=50).fits
    assert_allclose(fits["bgd"].params, [0.465037481, 1.903906737], atol=1e-9)
    assert [len(fit.history) for fit in fits.values()] == [0, 50, 50, 50, 0]
    assert len({fit.loss for label, fit in fits.items() if fit.history.size}) == 3


def test_divergence_is_reported_and_the_others_run():
    comparison = compare(X, Y, {"wild": GradientDescent(learning_rate=1), "tame": "bgd"})
    assert list(comparison.fits) == ["tame"] and "0.125" in comparison.failures["wild"]
    assert "failed" in comparison.summary() and "0.125" in comparison.summary()


def test_labels_are_distinct():
    solvers = ["bgd", GradientDescent(tol=1e-6), GradientDescent(2)]
    assert list(compare(X, Y, solvers).fits) == ["bgd", "bgd 2", "minibatch"]


@pytest.mark.parametrize("ridge", [0.0, 4.0])
def test_a_formula_with_categories_weights_and_gaps(ridge):
    random = np.random.default_rng(0)
    data = {f"a_rather_long_name_for_column_{k}": random.normal(size=300) / 1e5**k for k in (0, 1)}
    data |= {"g": [f"g{k % 30}" for k in range(300)], "w": random.uniform(1, 2, 300)}
    data["y"] = np.r_[np.nan, random.normal(size=299)]
    comparison = compare("y ~ . - w", data, weights="w", ridge=ridge)
    least = truefit.lm("y ~ . - w", data, weights="w", ridge=ridge).loss
    assert not comparison.failures
    for fit in comparison.fits.values():
        assert fit.n_dropped == 1 and fit.loss == pytest.approx(least, rel=1e-3)
    assert max(map(len, comparison.summary().splitlines())) <= 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solvers": "sgd"}, "solvers must be a list"),
        ({"solvers": ["newton"]}, "solver must be one of"),
        ({"solvers": ["direct"], "epochs": 5}, "apply to"),
        ({"learning_rate": -1}, "learning_rate"),
        ({"separator": ";"}, "formula"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(truefit.Error, match=message):
        compare(X, Y, **options)


def test_solvers_that_need_no_moments():
    random = np.random.default_rng(0)
    wide, y = random.normal(size=(8, 12)), random.normal(size=8)
    comparison = compare(wide, y, ["dual", "iterative", truefit.Iterative(0.1)], ridge=2.0)
    assert [fit.solver for fit in comparison.fits.values()] == ["dual", "iterative", "iterative"]
    dual, tight, loose = comparison.distances.values()
    assert max(dual, tight) < 1e-12 < loose and "iterative 2" in comparison.summary()


def test_a_response_in_several_chunks():
    x, y = np.arange(9.0) ** 2, np.array([1.0, 2, 3, 4, 5, 7, 7, 8, 9])
    chunks = pl.concat([pl.Series(y[:4]), pl.Series(y[4:])], rechunk=False)
    for label, fit in truefit.compare(x, chunks).fits.items():
        assert_allclose(fit.params, truefit.compare(x, y).fits[label].params, rtol=1e-12)
