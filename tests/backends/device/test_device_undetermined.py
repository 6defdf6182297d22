"""Predictions on a device are NaN where the data do not determine them."""

import numpy as np
import pytest

import truefit


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rows_that_break_a_relation(device, put, dtype):
    rng = np.random.default_rng(38)
    a, b, y = rng.normal(size=(3, 9000))
    X = np.c_[a + 50, b, (a + 50) / 3 - b, np.zeros(9000)]
    with pytest.warns(truefit.CollinearityWarning):
        fit = truefit.fit(X, y, collinear="drop")
    expected = fit.intercept + X[:, :2] @ fit.slopes[:2]
    np.testing.assert_allclose(device.fetch(fit.predict(put(X.astype(dtype)))), expected, atol=1e-6)
    X[5000, 2], X[8999, 3], expected[[5000, 8999]] = 0, 1e6, np.nan
    with pytest.warns(truefit.CollinearityWarning, match="2 rows, first row 5000") as caught:
        found = device.fetch(fit.predict(put(X.astype(dtype))))
    np.testing.assert_allclose(found, expected, atol=1e-6)
    assert len(caught) == 1
