"""Predictions and intervals on the response's own scale."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import truefit


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 60)
    return pl.DataFrame({"x": x, "y": 0.3 + 0.3 * x + rng.normal(0, 0.01, 60), "n": 1 + x})


INVERSES = {
    "y": lambda z: z,
    "log(y)": np.exp,
    "np.log10(y + 1)": lambda z: 10**z - 1,
    "log(y, base = 0.5)": lambda z: 0.5**z,
    "log1p(100 * y)": lambda z: np.expm1(z) / 100,
    "sqrt(y)": np.square,
    "cbrt(-y)": lambda z: -(z**3),
    "I(1 / y)": lambda z: 1 / z,
    "-1/y^0.5": lambda z: z**-2,
    "(y + 1)^-3": lambda z: 1 / np.cbrt(z) - 1,
    "(y^0.3 - 1) / 0.3": lambda z: (0.3 * z + 1) ** (1 / 0.3),
    "log(y / (1 - y))": expit,
    "asin(sqrt(y))": lambda z: np.sin(z) ** 2,
    "2^y": np.log2,
    "asinh(y * pi)": lambda z: np.sinh(z) / np.pi,
    "exp(-y)": lambda z: -np.log(z),
}


@pytest.mark.parametrize("left", INVERSES)
def test_the_left_side_is_undone(left, data):
    fit, inverse = truefit.lm(f"{left} ~ x", data), INVERSES[left]
    np.testing.assert_allclose(fit.predict(data, scale="response"), inverse(fit.predict(data)))
    limits = fit.predict_interval(data, scale="response")
    np.testing.assert_allclose(limits, np.sort(inverse(fit.predict_interval(data))))


def test_what_scale_learnt_is_undone(data):
    scaled, plain = (truefit.lm(f"{left} ~ x", data) for left in ("scale(log(y))", "log(y)"))
    np.testing.assert_allclose(scaled.predict(data, scale="response"), np.exp(plain.predict(data)))


def test_an_offset_is_added_first_and_a_missing_row_stays_missing(data):
    fit = truefit.lm("log(y) ~ x + offset(log(n))", data)
    found = fit.predict({"x": [0.5, None], "n": [3, 1]}, scale="response")
    np.testing.assert_allclose(found, [3 * np.exp(fit.params @ [1, 0.5]), np.nan])


def test_a_limit_that_the_left_side_cannot_take_goes_to_the_end_of_the_range():
    data = {"x": [1, 2, 3, 4], "y": [0.1, 9.0, 0.2, 8.0]}
    root, reciprocal = (truefit.lm(f"{left} ~ x", data) for left in ("sqrt(y)", "1/y"))
    ((_, upper),) = root.predict_interval([2])
    np.testing.assert_allclose(root.predict_interval([2], scale="response"), [[0, upper**2]])
    ((_, upper),) = reciprocal.predict_interval([2])
    found = reciprocal.predict_interval([2], scale="response")
    np.testing.assert_allclose(found, [[1 / upper, np.inf]])


@pytest.mark.parametrize(
    "left", ["abs(y)", "y^2", "y * y", "log(y/n)", "y + log(y)", "I(y > 0.4)", "sin(y)", "y^n"]
)
def test_a_left_side_that_cannot_be_undone_is_named(left, data):
    fit = truefit.lm(f"{left} ~ x", data)
    for call in fit.predict, fit.predict_interval, fit.score:
        with pytest.raises(truefit.FormulaError, match="cannot be undone") as caught:
            call(data, scale="response")
        assert repr(left) in str(caught.value)


def test_arrays_are_on_both_scales_and_no_other():
    fit = truefit.fit([1, 2, 3], [2, 4, 6])
    assert fit.predict([4], scale="response") == pytest.approx([8])
    with pytest.raises(truefit.Error, match="scale"):
        fit.predict([4], scale="link")


def test_dask_predictions_stay_lazy(data):
    frame = pytest.importorskip("dask.dataframe").from_pandas(data.to_pandas(), npartitions=3)
    fit = truefit.lm("log(y) ~ x", data)
    found = fit.predict(frame, scale="response").compute()
    np.testing.assert_allclose(found, np.exp(fit.predict(data)))
