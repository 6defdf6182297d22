"""truefit leaves its inputs, its host's threads and its host's imports alone."""

import multiprocessing
import os
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import truefit

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200_000, 8))
Y = X @ np.arange(8) + RNG.normal(size=len(X))


def bits(_=None):
    return truefit.fit(X, Y, cov="HC3").se.tobytes()


def run(script, **environment):
    command, variables = [sys.executable, "-c", script], os.environ | environment
    return subprocess.run(
        command, env=variables, check=True, capture_output=True, text=True
    ).stdout.split()


def test_read_only_inputs_are_enough():
    weights, frozen = np.ones(len(X)), [X.view(), Y.view()]
    for array in weights, *frozen:
        array.flags.writeable = False
    before = X.tobytes() + Y.tobytes() + weights.tobytes()
    truefit.fit(*frozen, weights=weights).diagnostics(*frozen, weights=weights)
    assert X.tobytes() + Y.tobytes() + weights.tobytes() == before


@pytest.mark.parametrize("dtype", ["f4", "i2", ">f8"])
def test_large_inputs_are_not_copied(dtype):
    large = np.tile((X * 100).astype(dtype), (20, 1))
    y = np.tile(Y, 20)
    truefit.fit(large[:100_000], y[:100_000])
    tracemalloc.start()
    truefit.fit(large, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < large.nbytes / 4


def test_many_threads_get_the_same_bits():
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(bits, range(12))) == {bits()}


def test_one_accumulator_shared_by_threads():
    accumulator = truefit.Accumulator()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(accumulator.add, np.split(X, 100), np.split(Y, 100)))
    assert accumulator.nobs == len(X)
    np.testing.assert_allclose(
        accumulator.fit().params, np.linalg.lstsq(np.c_[np.ones(len(X)), X], Y)[0], atol=1e-12
    )


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_gets_the_same_bits():
    expected, context = bits(), multiprocessing.get_context("fork")
    queue = context.Queue()
    child = context.Process(target=lambda: queue.put(bits()), daemon=True)
    child.start()
    assert queue.get(timeout=60) == expected
    child.join()


FIT = """
import sys, threading, numpy as np, truefit
X = np.random.default_rng(0).normal(size=(400_000, 8))
truefit.fit(X, X[:, 0] + X[::-1, 1]).p
print(threading.active_count())
"""


def test_omp_num_threads_and_light_imports():
    heavy = {"polars", "matplotlib", "sklearn", "scipy.stats", "pandas"}
    assert run(FIT + f"print(*{heavy} & set(sys.modules))", OMP_NUM_THREADS="1") == ["1"]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_cpu_affinity():
    assert run("import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])" + FIT) == ["1"]


def test_a_fit_is_immutable_small_and_picklable():
    fit = truefit.fit(X, Y)
    with pytest.raises(AttributeError):
        fit.se = None
    for array in fit.params, fit.slopes, fit.se, fit.vcov:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    assert len(pickle.dumps(fit)) < 10_000
    assert pickle.loads(pickle.dumps(fit)).summary() == fit.summary()
