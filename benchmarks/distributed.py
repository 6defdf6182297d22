"""Dask, on two one-thread workers in processes of their own."""

import logging
import tempfile
from importlib.util import find_spec
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import polars as pl
from distributed import Client, LocalCluster, wait

import truefit
from benchmarks.harness import Target, best_time, digits, race, verdict
from truefit.backends.dask.graphs import DaskPartitions


def run() -> None:
    with local_cluster() as cluster, Client(cluster) as client:
        persisted_array()
        task_cost(client)
        with tempfile.TemporaryDirectory() as folder:
            parquet_files(client, Path(folder))


def local_cluster() -> LocalCluster:
    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.ERROR,
    )


def persisted_array(rows: int = 4_000_000, columns: int = 20, chunks: int = 16) -> None:
    random = da.random.default_rng(0)
    X = random.normal(size=(rows, columns), chunks=(rows // chunks, columns))
    y = X @ np.arange(1.0, columns + 1) + random.normal(size=rows, chunks=rows // chunks)
    X, y = dask.persist(X, y)
    wait([X, y])
    exact = truefit.fit(X.compute(), y.compute(), intercept=False).slopes
    solvers = {"dask.array.linalg.lstsq": lambda: da.linalg.lstsq(X, y)[0].compute()}
    if find_spec("dask_ml"):
        from dask_ml.linear_model import LinearRegression

        # Newton is quicker here than L-BFGS, and the default penalty is not zero.
        model = LinearRegression(solver="newton", fit_intercept=False, C=1e12)
        solvers["dask-ml"] = lambda: model.fit(X, y).coef_

    def bare() -> np.ndarray:
        (X.T @ X).compute()
        return np.zeros(columns)

    race(
        f"A persisted {rows:,}×{columns} array in {chunks} chunks",
        {"truefit": lambda: truefit.fit(X, y, intercept=False).slopes, **solvers, "X.T @ X": bare},
        lambda slopes: digits(slopes, exact),
        [
            Target(5, "the faster solver", list(solvers)),
            Target(0.67, "a bare X.T @ X", ["X.T @ X"]),
        ],
    )


def task_cost(client: Client, tasks: int = 500) -> None:
    partitions = DaskPartitions.of(range(tasks), client)
    seconds, _ = best_time(lambda: partitions.fold(abs, max))
    print(f"\nAn empty task, with its share of the tree: {seconds / tasks * 1e3:.2f} ms")


def parquet_files(
    client: Client, folder: Path, files: int = 8, rows: int = 500_000, columns: int = 100
) -> None:
    values = np.random.default_rng(0).normal(size=(columns + 1, rows))
    values[-1] += values[:-1].sum(axis=0)
    frame = pl.DataFrame({f"x{j}": values[j] for j in range(columns)} | {"y": values[-1]})
    frame.write_parquet(folder / "0.parquet", compression="snappy")
    for number in range(1, files):
        (folder / f"{number}.parquet").hardlink_to(folder / "0.parquet")
    exact = truefit.lm("y ~ .", frame).slopes
    del values, frame

    print(f"\n{files} Parquet files of {rows:,}×{columns}")
    seconds = {}
    for workers in 2, 1:
        client.cluster.scale(workers)
        client.cluster.sync(client.cluster._correct_state)
        seconds[workers], fit = best_time(
            lambda: truefit.lm("y ~ .", folder / "*.parquet", client=client)
        )
        pace = f"{files * rows / seconds[workers] / 1e6:.2f}M rows/s"
        quality = f"{digits(fit.slopes, exact):.3g} digits"
        print(f"  {workers} of the workers {seconds[workers]:>8.2f} s   {pace}   {quality}")
    ratio = seconds[1] / seconds[2]
    verdict("1.7× one worker", f"{ratio:.2f}×", ratio >= 1.7)
