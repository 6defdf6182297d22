import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from many_fits import quietly

import truefit


@pytest.fixture
def frame():
    rng, n = np.random.default_rng(0), 600
    x = 1.7e9 + rng.normal(size=n)
    shop = np.where(np.arange(n) < 500, rng.choice(list("abc"), n), rng.choice(list("cde"), n))
    data = pd.DataFrame({"shop": shop, "x": x, "y": x % 7 + rng.normal(size=n), "w": rng.random(n)})
    data.loc[3, "y"], data.loc[599, "shop"] = np.nan, "alone"
    return data


def assert_alike(fits, expected):
    assert list(fits) == list(expected)
    assert fits.n_dropped == expected.n_dropped
    np.testing.assert_array_equal(fits.nobs, expected.nobs)
    np.testing.assert_allclose(fits.params, expected.params, rtol=1e-10)
    np.testing.assert_allclose(fits.se, expected.se, rtol=1e-9)
    assert fits["c"].loglik == pytest.approx(expected["c"].loglik)


@pytest.mark.parametrize("cov", ["classical", "HC3"])
def test_frames_and_arrays(frame, cov):
    options = {"by": "shop", "weights": "w", "cov": cov}
    expected = quietly(truefit.by_group, "y ~ x", frame, **options)
    parted = dd.from_pandas(frame, npartitions=5)
    parted = dd.concat([parted[parted.w < 0].partitions[0], parted])
    assert_alike(quietly(truefit.by_group, "y ~ x", parted, **options), expected)
    options |= {"by": parted.shop, "weights": parted.w}
    assert_alike(quietly(truefit.by_group, parted[["x"]], parted.y, **options), expected)
    options |= {"by": frame.shop, "weights": frame.w}
    x = da.from_array(frame.x.to_numpy(), 170)
    assert_alike(quietly(truefit.by_group, x, frame.y, **options), expected)


def test_files_on_a_cluster(frame, client, tmp_path):
    frame.loc[10, "x"] = 1e22
    for k in range(3):
        frame[200 * k : 200 * k + 200].to_csv(tmp_path / f"{k}.csv", index=False)
    options = {"by": "shop", "cov": "HC3"}
    fits = quietly(truefit.by_group, "y ~ x", str(tmp_path / "*.csv"), client=client, **options)
    assert_alike(fits, quietly(truefit.by_group, "y ~ x", frame, **options))


def test_rolling_is_refused(frame):
    with pytest.raises(truefit.Error, match="compute"):
        truefit.rolling("y ~ x", dd.from_pandas(frame, npartitions=2), window=5)
