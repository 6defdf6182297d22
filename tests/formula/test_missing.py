"""Gaps in long tables, which are found in pieces and on several threads."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import truefit

ROWS = 600_001


def columns():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(ROWS, 2)).T  # strided
    z = rng.normal(size=ROWS).astype(np.float32)
    x[3::97], z[3::1001], y[-1] = np.nan, np.nan, np.nan
    return {"x": x, "z": z, "k": rng.integers(0, 9, ROWS), "y": y}


@pytest.mark.parametrize("store", [dict, lambda data: pl.DataFrame(data, nan_to_null=True)])
def test_gaps_are_dropped_and_counted(store):
    data = columns()
    values = np.column_stack([np.ones(ROWS), *data.values()])
    complete = values[~np.isnan(values).any(axis=1)]
    fit = truefit.lm("y ~ x + z + k", store(data))
    assert_allclose(fit.params, np.linalg.lstsq(complete[:, :-1], complete[:, -1])[0], 1e-9)
    assert fit.nobs == len(complete)
    assert fit.dropped.by_variable == {name: np.isnan(data[name]).sum() for name in "xzy"}


def test_an_infinity_among_gaps_is_refused_only_in_a_row_that_is_used():
    data = columns()
    data["z"][100] = np.inf  # where x is missing
    truefit.lm("y ~ x + z", data)
    data["x"][500_000] = -np.inf
    with pytest.raises(truefit.DataError, match="'x' is infinite in row 500000"):
        truefit.lm("y ~ x + z", data)
