"""Columns mean the same on Dask as they do here."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import truefit
from truefit import DataError

dd = pytest.importorskip("dask.dataframe")

X = np.arange(60) * 12.5
FRAME = pd.DataFrame(
    {
        "x": [":" if k % 10 == 9 else f"${x:,.2f}" for k, x in enumerate(X)],
        "code": ["01.1", "01.10", "011", "11", "6", "6.0"] * 10,
        "n": [1, 2, -999] * 20,
        "y": 1 + 2 * X,
        "noise": np.random.default_rng(0).normal(size=60),
    }
)


def test_marks_amounts_and_text_in_a_frame():
    lazy = dd.from_pandas(FRAME, npartitions=4)
    with pytest.raises(DataError, match=r"':' at row . of partition ..*missing=\[':'\]"):
        truefit.lm("y ~ x", lazy)
    fit = truefit.lm("y ~ x + n", lazy, missing=[":", -999], text=["n"])
    assert fit.names == ["Intercept", "x", "n[2]"]
    assert_allclose(fit.params, [1, 2, 0], atol=1e-9)
    expected = FRAME["y"].where((FRAME["x"] != ":") & (FRAME["n"] > 0))
    assert_allclose(fit.predict(lazy).compute(), expected)


def test_marks_given_to_predict_reach_the_partitions():
    fit = truefit.lm("y ~ n", {"n": [1, 2, 4], "y": [3, 5, 9]})
    predicted = fit.predict(dd.from_pandas(FRAME, npartitions=4), missing=[-999])
    assert_allclose(predicted.compute(), [3, 5, np.nan] * 20)


def test_labels_are_the_same_in_every_partition():
    lazy = dd.from_pandas(FRAME.sort_values("code", ignore_index=True), npartitions=6)
    expected = truefit.fit(X, FRAME["noise"].to_numpy(), cluster=[0, 1, 2, 3, 4, 4] * 10).se[1] / 2
    assert_allclose(truefit.lm("noise ~ y", lazy, cluster="code").se[1], expected)
    assert_allclose(truefit.fit(lazy[["y"]], lazy["noise"], cluster=lazy["code"]).se[1], expected)
    assert len(truefit.lm("noise ~ 0 + factor(code)", lazy).names) == 5


def test_lazy_series_in_a_dict_are_not_gathered():
    lazy = dd.from_pandas(FRAME, npartitions=4)
    with pytest.raises(DataError, match="'y' is on Dask's workers"):
        truefit.lm("y ~ n", {"y": lazy["y"], "n": lazy["n"]})
    with pytest.raises(DataError, match="on Dask's workers"):
        truefit.fit({"n": lazy["n"]}, FRAME["y"].to_numpy())
