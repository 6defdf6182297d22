"""Small inputs that other tools get wrong. The right values come from exact arithmetic."""

import numpy as np
import pytest
from numpy.random import default_rng

import truefit


def close(*values):
    return pytest.approx(list(values), rel=6e-6, nan_ok=True)


def test_a_small_unit_keeps_its_slope():
    r = default_rng(1)
    X = r.normal(size=(200, 2)) * [1e6, 1e-2]
    assert truefit.fit(X, X @ [2e-6, 300] + r.normal(size=200)).slopes == close(
        2.02598e-06, 301.272
    )


def test_many_float32_rows_lose_no_feature():
    r = default_rng(2)
    X = (r.normal(size=(100_000, 2)) * [1e3, 1] + [5e3, 20]).astype("f4")
    y = (X.astype("f8") @ [0.002, 3] + r.normal(size=100_000)).astype("f4")
    assert truefit.fit(X, y).slopes == close(0.00199666, 3.00167)


def test_a_timestamp_is_not_the_constant():
    x = 1.7e9 + np.arange(600.0)
    y = 20 + 0.01 * (x - x[0]) + default_rng(3).normal(size=600)
    assert truefit.fit(x, y).slopes == pytest.approx([0.010253], abs=5e-7)


def test_celsius_and_kelvin():
    r = default_rng(5)
    c = r.normal(15, 1, 50).round(1)
    with pytest.warns(
        truefit.CollinearityWarning, match="'x1' is a linear combination of 'Intercept', 'x0'"
    ):
        fit = truefit.fit(np.c_[c, c + 273.15], 2 * c + r.normal(size=50))
    assert fit.aliased == ["x1"]
    assert fit.slopes == close(2.24996 / 2, 2.24996 / 2)


@pytest.mark.filterwarnings("ignore::truefit.CollinearityWarning")
def test_every_dummy_beside_an_intercept():
    X, y = np.eye(3)[np.arange(60) % 3], 100 + default_rng(6).normal(size=60)
    dropped = truefit.fit(X, y, collinear="drop")
    assert [dropped.intercept] == close(100.205)
    assert dropped.t[1:] == close(-0.516323, -0.19455, np.nan)
    assert np.isnan(truefit.fit(X, y).t).all()


@pytest.mark.filterwarnings("ignore::truefit.CollinearityWarning")
@pytest.mark.parametrize("option", ["weights", "frequencies"])
def test_weights_with_more_columns_than_rows(option):
    r = default_rng(9)
    X, y, w = r.normal(size=(8, 12)), r.normal(size=8), np.array([2, 0, 1, 3, 0, 1, 1, 2.0])
    assert truefit.fit(X, y, **{option: w}).slopes[:3] == close(-0.00932426, -0.0410551, 0.224164)


def test_rows_of_weight_zero_are_not_observations():
    r = default_rng(10)
    x = r.normal(size=30)
    fit = truefit.fit(x, 1 + x + r.normal(size=30), weights=1.0 * (np.arange(30) < 10))
    assert [fit.df_resid, fit.se[1]] == close(8, 0.383377)


def test_r2_is_about_the_weighted_mean():
    r = default_rng(11)
    x = r.uniform(0, 4, 50)
    y = 30 + 0.5 * x + r.normal(size=50)
    assert [truefit.fit(x, y, weights=r.integers(1, 40, 50) * 1.0).r2] == close(0.201985)


def test_ridge_with_huge_weights():
    r = default_rng(12)
    X = r.normal(size=(40, 3))
    y = 4 + X @ [1, -2, 3] + r.normal(size=40)
    fit = truefit.fit(X, y, weights=r.uniform(1, 9, 40) * 1e12, ridge=0.01)
    assert fit.slopes == close(1.02912, -1.87769, 2.89779)


def test_a_weightless_batch_changes_nothing():
    r = default_rng(15)
    x = r.normal(size=40)
    y, w = 1 + 2 * x + r.normal(size=40), np.repeat([1.0, 0.0], 20)
    for order in (slice(20), slice(20, 40)), (slice(20, 40), slice(20)):
        accumulator = truefit.Accumulator()
        for part in order:
            accumulator.add(x[part], y[part], w[part])
        assert accumulator.fit().params == close(1.00185, 2.15115)


def test_an_unseen_level():
    fit = truefit.lm("y ~ g", {"g": list("aabbcc"), "y": [1, 3, 10, 12, 20, 22]})
    with pytest.raises(truefit.DataError, match="'g' has the level 'z'"):
        fit.predict({"g": ["z"]})


def test_a_missing_response():
    x, y = np.arange(6.0), [1, 3, np.nan, 7, 9, 12]
    with pytest.raises(truefit.DataError, match="'y' is NaN .* at row 2"):
        truefit.fit(x, y)
    fit = truefit.lm("y ~ x", {"x": x, "y": y})
    assert [*fit.slopes, fit.n_dropped] == close(2.13953, 1)
    assert "Dropped 1 row with missing values in y (1)" in fit.summary()


def test_r2_without_an_intercept_is_labelled():
    fit = truefit.fit(np.arange(1, 7.0), [10, 11, 10, 12, 11, 13], intercept=False)
    assert "R-squared (uncentred): 0.859457" in fit.summary()


@pytest.mark.parametrize(("mode", "slope"), [("min_norm", 0), ("drop", np.nan)])
def test_a_constant_column_is_set_aside(mode, slope):
    X = np.c_[np.arange(6.0), np.full(6, 5.0)]
    with pytest.warns(truefit.CollinearityWarning, match="'x1' is constant"):
        fit = truefit.fit(X, [10, 12, 15, 16, 18, 21], collinear=mode)
    assert fit.params == close(10.0476, 2.11429, slope)
    assert np.isnan(fit.se).tolist() == [False, False, True]


def test_ridge_leaves_the_intercept_alone():
    r = default_rng(24)
    x = r.uniform(0, 10, 50)
    assert truefit.fit(x, 200 + 3 * x + r.normal(size=50), ridge=10).params == close(
        199.861, 2.9414
    )


def test_as_many_parameters_as_rows():
    fit = truefit.fit([[1, 4], [2, 1], [5, 3]], [0.7, 1.9, 3.1])
    assert fit.slopes == close(0.545455, -0.218182)
    assert np.isnan([*fit.se, *fit.p, *fit.conf_int().flat, fit.sigma, fit.f.value]).all()
    assert "passes through every row" in fit.summary()


def test_hc3_at_leverage_one():
    r = default_rng(29)
    X = np.c_[r.normal(size=20), np.arange(20) == 0]
    fit = truefit.fit(X, X @ [1, 3] + r.normal(size=20), cov="HC3")
    assert fit.se[1:] == close(0.443321, np.nan)
    assert "leverage 1" in fit.summary()


@pytest.mark.parametrize("intercept", [True, False])
def test_vif_is_centred(intercept):
    X = default_rng(32).normal([170, 40], [8, 5], (100, 2))
    assert list(truefit.fit(X, np.arange(100), intercept=intercept).vif().values()) == close(
        1.00316, 1.00316
    )


def test_frequencies_are_counts():
    fit = truefit.fit(np.arange(5.0), [1, 3, 2, 5, 4], frequencies=[10, 30, 20, 25, 15])
    assert [fit.df_resid, fit.se[1]] == close(98, 0.071544)


def test_a_misspelt_keyword():
    with pytest.raises(TypeError, match="covtype"):
        truefit.fit([1, 2, 3], [1, 2, 4], covtype="HC3")
