import logging

import dask
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="module")
def client():
    """Two one-thread workers in processes of their own, on loopback."""
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def on_cluster(client):
    with dask.config.set(scheduler=client):
        yield client


@pytest.fixture(params=["cluster", "threads"])
def on_either(request):
    if request.param == "cluster":
        request.getfixturevalue("on_cluster")
