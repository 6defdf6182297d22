"""A level that only rows of weight 0 have is no part of the fit, and gets no prediction."""

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest

import truefit
from truefit.formula import cases


def sample():
    random = np.random.default_rng(0)
    k = random.integers(0, 300, 900)
    columns = {"y": random.normal(size=900), "k": k, "w": random.integers(0, 3, 900)}
    data = pl.DataFrame(columns).with_columns(g="g" + pl.col("k").cast(pl.String))
    return data.with_columns(pl.when(pl.int_range(900) % 50 > 0).then(pl.col("k", "g")))


@pytest.mark.parametrize("role", ["weights", "frequencies"])
@pytest.mark.parametrize("term", ["g", "factor(k + 1)"])
@pytest.mark.parametrize("form", ["frame", "file", "dask"])
def test_the_fits_own_table_can_be_predicted(role, term, form, tmp_path, monkeypatch):
    monkeypatch.setattr(cases, "_MOST_MADE_VALUES", 1)  # blocks of 256 rows
    data = frame = sample()
    fit = truefit.lm(f"y ~ {term}", frame, **{role: "w"})
    if form == "file":
        frame.write_csv(data := tmp_path / "data.csv")
    elif form == "dask":
        data = dd.from_pandas(frame.to_pandas(), npartitions=3)
    means = ((pl.col("y") * pl.col("w")).sum() / pl.col("w").sum()).over("g")
    expected = frame.select(pl.when(pl.col("g").is_not_null()).then(means)).to_series().to_numpy()
    assert np.isnan(expected).sum() > frame["g"].null_count()
    np.testing.assert_allclose(np.asarray(fit.predict(data)), expected, atol=1e-12)


def test_an_unseen_level_is_still_refused_in_a_row_that_counts():
    fit = truefit.lm("y ~ g", sample(), weights="w")
    for more in {}, {"w": [1, 1]}, {"w": [None, 0]}:
        with pytest.raises(truefit.DataError, match="level 'new' in row 0"):
            fit.predict({"g": ["new", "other"]} | more)
    with pytest.raises(truefit.DataError, match="level 'other' in row 1"):
        fit.predict({"g": ["new", "other"], "w": [0, 1]})
