"""`by_group` and `rolling` from several threads, and on files far larger than their sums."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

import truefit


def test_calls_from_several_threads_agree():
    rng, n = np.random.default_rng(0), 100_000
    X, y, by = rng.normal(size=(n, 3)), rng.normal(size=n), rng.integers(0, 50, n)
    calls = [
        lambda: truefit.rolling(X, y, window=30, by=by).se,
        lambda: truefit.by_group(X, y, by=by, cov="HC3").se,
    ]
    expected = [call() for call in calls]
    with ThreadPoolExecutor(6) as pool:
        for k, found in enumerate(pool.map(lambda call: call(), calls * 6)):
            np.testing.assert_array_equal(found, expected[k % 2])


def test_arrays_do_not_pile_up_as_files_are_read(tmp_path):
    rng, n = np.random.default_rng(1), 50_000
    data = pl.DataFrame({"x": rng.random(n), "y": rng.random(n), "g": rng.integers(0, 9, n)})
    data.write_parquet(path := tmp_path / "part.parquet")
    paths = [tmp_path / f"{k}.parquet" for k in range(60)]
    for own in paths:
        own.hardlink_to(path)
    peaks = []
    for count in 20, 20, 60:
        tracemalloc.start()
        fits = truefit.by_group("y ~ I(x^2)", paths[:count], by="g", cov="HC1")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert fits.nobs.sum() == count * n
    assert peaks[2] < 1.5 * peaks[1]
