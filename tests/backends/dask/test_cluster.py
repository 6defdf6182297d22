import json
import operator
import pickle
import re
import socket
import sys
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from distributed import LocalCluster
from numpy.testing import assert_allclose

import truefit
from truefit.backends.dask.connection import connect
from truefit.backends.dask.graphs import DaskPartitions
from truefit.base import threads
from truefit.cli import main


def test_the_command_uses_a_scheduler(client, tmp_path, monkeypatch, capsys):
    (tmp_path / "a.csv").write_text("x;y\n1;3\n2;5\n")
    (tmp_path / "b.csv").write_text("y;x\n7;3\n10;4\n")
    arguments = ["fit", str(tmp_path / "*.csv"), "--json", "--scheduler", client.scheduler.address]
    monkeypatch.setattr("sys.argv", ["truefit", *arguments])
    with pytest.raises(SystemExit):
        main()
    assert_allclose(json.loads(capsys.readouterr().out)["params"], [0.5, 2.3])


@pytest.mark.parametrize("is_listening", [False, True])
def test_an_unreachable_scheduler(is_listening):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if is_listening:
            ours.listen()
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with (
            pytest.raises(truefit.Error, match=f"Cannot reach a Dask scheduler at '{address}'"),
            connect(address, seconds=0.2),
        ):
            pass


def test_a_scheduler_without_workers():
    quiet = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", **quiet) as cluster,
        pytest.raises(truefit.Error, match="has no workers"),
        connect(cluster.scheduler_address, seconds=0.3),
    ):
        pass


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(truefit.Error, match=r"truefit\[dask\]"):
        truefit.lm("y ~ x", "*.csv", client=object())


def test_workers_keep_to_their_threads(client):
    def pools(_):
        import polars

        return threads.thread_count(), polars.thread_pool_size()

    assert set(DaskPartitions.of(range(8), client).gather(pools)) == {(1, 1)}


def test_a_tree_keeps_the_order_and_skips_empty_partitions(client):
    blocks = DaskPartitions.of(range(70), client).expanded(lambda k: [str(k)] * (k % 3))
    assert blocks.fold(str, operator.add) == "".join(str(k) * (k % 3) for k in range(70))


def test_prepared_blocks_are_made_once_and_weigh_what_they_hold(client, tmp_path):
    def make(k):
        (tmp_path / str(k)).touch(exist_ok=False)
        return (np.full(10**5, k),)

    held = DaskPartitions.of(range(4), client).prepared(make)
    vector = np.ones(10**5)
    for _ in range(2):
        assert held.fold(lambda block: block[0] @ vector, operator.add) == 6e5
    sizes = client.nbytes([future.key for (future,) in held.inputs], summary=False)
    assert min(sizes.values()) >= 8e5


def test_only_moments_reach_the_client(client, on_cluster):
    X = da.random.default_rng(0).normal(size=(400_000, 3), chunks=(100_000, 3))
    results = []
    get = client.get

    def watched(*arguments, **options):
        results.append(get(*arguments, **options))
        return results[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(client, "get", watched)
        groups = [da.arange(400_000, chunks=100_000) % size for size in (499, 503)]
        truefit.fit(X[:, :2], X[:, 2], cluster=groups)
    assert 0 < len(pickle.dumps(results)) < 20_000


def test_the_manual_runs(client, tmp_path, monkeypatch):
    text = (Path(__file__).parents[3] / "docs/dask.md").read_text()
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example.replace("tcp://127.0.0.1:8786", client.scheduler.address), names)
