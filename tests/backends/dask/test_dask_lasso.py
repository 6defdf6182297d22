"""Cross-validation on workers in other processes."""

import dask.array as da
import numpy as np
import polars as pl

import truefit


def test_workers_number_the_rows_of_their_files(client, tmp_path):
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"x": rng.normal(size=90), "g": rng.choice(list("abc"), 90)})
    table = table.with_columns(y=pl.col("x") + rng.normal(size=90))
    for k, part in enumerate(table.iter_slices(37)):
        part.write_csv(tmp_path / f"{k}.csv")
    path = truefit.lasso_path("y ~ x + g", tmp_path / "*.csv", penalties=5, client=client)
    expected = truefit.lasso_path("y ~ x + g", table, penalties=5)
    np.testing.assert_allclose(path.cv_error, expected.cv_error, rtol=1e-9)


def test_working_sets_stay_on_the_workers(on_cluster):
    X = np.random.default_rng(0).normal(size=(40, 4200))
    fit = truefit.fit(da.from_array(X, chunks=(25, 4200)), X[:, 0] - X[:, 7], lasso=0.3)
    np.testing.assert_allclose(fit.params, truefit.fit(X, X[:, 0] - X[:, 7], lasso=0.3).params)
