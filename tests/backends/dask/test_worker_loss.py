"""This sorts last in its folder, because the shared cluster is a worker short afterwards."""

import os

import dask.array as da
import numpy as np
from numpy.testing import assert_allclose

import truefit


def test_a_worker_that_dies_loses_nothing(on_cluster, tmp_path):
    r = np.random.default_rng(5)
    X, y, marker = r.normal(size=(2400, 2)), r.normal(size=2400), tmp_path / "died"

    def die_once(block, block_id=None):
        (tmp_path / f"read-{block_id[0]}").touch()
        if len(list(tmp_path.iterdir())) > 16 and not marker.exists():
            marker.touch()
            os._exit(1)
        return block

    lazy = da.from_array(X, chunks=(100, 2)).map_blocks(die_once, meta=X[:0])
    fit = truefit.fit(lazy, y)
    assert (marker.exists(), fit.nobs) == (True, 2400)
    assert_allclose(fit.params, truefit.fit(X, y).params, rtol=1e-11)
