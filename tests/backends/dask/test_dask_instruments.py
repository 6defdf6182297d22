"""Two-stage least squares on Dask."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import truefit


@pytest.mark.parametrize(
    ("strength", "effects", "options"),
    [(1, "", {"cluster": "g"}), (1e-7, "", {"cov": "HC1"}), (1, "| g", {"cluster": "g"})],
)
def test_partitions_give_the_fit_of_the_whole(on_cluster, strength, effects, options):
    rng, n = np.random.default_rng(0), 6000
    x, z, other, shock = rng.normal(size=(4, n))
    columns = np.c_[np.ones(n), x, z, other]
    shock -= columns @ np.linalg.lstsq(columns, shock)[0]
    p = strength * z + shock
    frame = pd.DataFrame({"y": x + p + shock + other / 9, "x": x, "p": p, "z": z, "other": other})
    frame["g"] = rng.integers(0, 50, n)
    formula, parts = f"y ~ x {effects} | p ~ z + other", dd.from_pandas(frame, npartitions=3)
    fit, whole = truefit.lm(formula, parts, **options), truefit.lm(formula, frame, **options)
    assert fit.digits >= 10
    assert_allclose([fit.params, fit.se], [whole.params, whole.se], rtol=1e-8)
    assert_allclose(fit.iv_tests()["value"], whole.iv_tests()["value"], rtol=1e-7)
    assert_allclose(fit.predict(parts).compute(), whole.predict(frame), atol=1e-6)
