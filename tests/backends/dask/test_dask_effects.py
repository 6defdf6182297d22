"""Absorbed effects on a cluster's workers."""

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from exact_effects import exact_fit, panel
from numpy.testing import assert_allclose

import truefit


@pytest.mark.parametrize("gap", [1, 1e-8])
def test_workers_that_read_files_give_the_exact_fit(client, tmp_path, gap):
    table, factors = panel("disconnected", n=120)
    table["z"] = table["x"] + gap * table["z"]
    for k, part in enumerate(pl.DataFrame(table).iter_slices(25)):
        part.write_parquet(tmp_path / f"{k}.parquet")
    files, (exact, rows) = str(tmp_path / "*.parquet"), exact_fit(table, factors, "w")
    fit = truefit.lm("y ~ x + z | a + b", files, weights="w", cluster="a", client=client)
    assert exact.error(fit.params) < 1e-10
    assert fit.df_resid == exact.df
    assert_allclose(fit.se, exact.clustered_se([table["a"][rows]]), 1e-8)


def test_a_wide_category_is_absorbed_and_predicts_lazily(on_cluster):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 20_000))
    frame = pl.DataFrame({"g": rng.integers(0, 5000, 20_000), "x": x, "y": y}).to_pandas()
    parts = dd.from_pandas(frame, npartitions=3)
    fit, whole = (truefit.lm("y ~ x + factor(g)", data, cov="HC1") for data in (parts, frame))
    assert_allclose([*fit.params, fit.se[1]], [*whole.params, whole.se[1]], 0, 1e-11)
    assert_allclose(fit.predict(parts).compute(), whole.predict(frame), 0, 1e-11)
