"""Interruptions, unusual machines and long runs. Each test uses a process of its own."""

import gzip
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import truefit

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")

START = """
import numpy as np, truefit
rng = np.random.default_rng(0)
X, y = rng.normal(size=(100_000, 8)), rng.normal(size=100_000)
"""


def start(script, **environment):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", script], env=os.environ | environment, **pipes)


def output(process):
    out, err = process.communicate(timeout=200)
    assert not process.returncode, err
    return out.split()


def test_ctrl_c_stops_a_long_fit_and_the_next_one_works():
    # One row repeated with a stride of zero is hours of work in no memory.
    process = start(
        START
        + """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
before = truefit.fit(X, y).params
endless = np.broadcast_to(X[0], (10**11, 8))
try:
    print(flush=True)
    truefit.fit(endless, endless[:, 0])
except KeyboardInterrupt:
    print((truefit.fit(X, y).params == before).all())
"""
    )
    process.stdout.readline()
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.5)
    process.send_signal(signal.SIGINT)
    assert output(process) == ["True"]


def test_ctrl_c_stops_the_command_quietly_and_keeps_the_old_output(tmp_path):
    truefit.lm("y ~ x", {"x": [1, 2], "y": [2, 4]}).save(tmp_path / "model.json")
    (tmp_path / "long.gz").write_bytes(
        gzip.compress(b"x\n") + gzip.compress(b"1.5\n" * 10**6) * 2000
    )
    (tmp_path / "out.csv").write_text("old")
    process = start(
        f"""
import os, signal, sys, truefit.cli
signal.signal(signal.SIGINT, signal.default_int_handler)
os.chdir({str(tmp_path)!r})
sys.argv[1:] = "predict model.json long.gz -o out.csv".split()
truefit.cli.main()
"""
    )
    while process.poll() is None and not any(p.stat().st_size for p in tmp_path.glob(".*")):
        time.sleep(0.02)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=30)[1] and process.returncode == 130
    assert (tmp_path / "out.csv").read_text() == "old" and not list(tmp_path.glob(".*"))


def test_ctrl_c_in_a_finaliser_and_again_in_the_clean_up():
    process = start("""
import signal, time
from truefit.cli.console import reporting
signal.signal(signal.SIGINT, signal.default_int_handler)
class Reader:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)
with reporting():
    try:
        Reader()
        for _ in range(2000):
            time.sleep(0.01)
    finally:
        signal.raise_signal(signal.SIGINT)
        print("cleaned")
""")
    assert process.communicate(timeout=30) == ("cleaned\n", "") and process.returncode == 130


def test_spawned_and_joblib_workers_agree():
    script = """
import joblib, multiprocessing
expected = truefit.fit(X, y).params
with multiprocessing.get_context("spawn").Pool(1) as pool:
    fits = [pool.apply(truefit.fit, (X, y))]
table = {f"x{j}": column for j, column in enumerate(X.T)} | {"y": y}
calls = joblib.delayed(truefit.fit)(X, y), joblib.delayed(truefit.lm)("y ~ .", table)
fits += joblib.Parallel(2)(calls)
print(*(np.allclose(fit.params, expected, rtol=1e-11, atol=0) for fit in fits))
"""
    assert output(start(START + script)) == ["True"] * 3


def test_many_small_fits_hold_their_memory():
    script = """
import gc, sys
def run(count):
    for _ in range(count):
        truefit.fit(X[:20, :2], y[:20])
    sys._clear_type_cache()  # which keeps a bounded number of attributes' names
    gc.collect()
    return sys.getallocatedblocks(), int(open("/proc/self/statm").read().split()[1])
before, after = run(2000), run(20_000)
print(after[0] - before[0], after[1] - before[1])
"""
    blocks, pages = map(int, output(start(START + script)))
    assert blocks < 200 and pages < 250


def test_limits_refuse_before_they_allocate(tmp_path):
    (tmp_path / "line.gz").write_bytes(
        gzip.compress(b"x,y\n1,2\n") + gzip.compress(b"1" * 2**20) * 4000
    )
    with open(tmp_path / "model.json", "wb") as model:
        model.write(b"{")
        model.truncate(2**30 + 1)
    script = (
        f"""
import os
os.chdir({str(tmp_path)!r})
"""
        + """
import resource, scipy.sparse
truefit.lm("y ~ x", {"x": X[:9, 0], "y": y[:9]})
wide, tall = scipy.sparse.eye_array(1000, 10**6, format="csr"), np.broadcast_to(1.0, (10**5, 10**5))
table = {"y": y, "a": np.arange(100_000), "b": np.arange(100_000) // 2}
attempts = [
    lambda: truefit.fit(wide, y[:1000], solver="direct"),
    lambda: truefit.fit(wide, y[:1000], cov="HC1"),
    lambda: truefit.fit(tall, y, solver="dual"),
    lambda: truefit.Accumulator().add(wide, y[:1000]),
    lambda: truefit.lm("y ~ factor(a):factor(b)", table),
    lambda: truefit.lm("y ~ " + "(" * 10**5 + "a" + ")" * 10**5, table),
    lambda: truefit.load("/dev/zero"),
    lambda: truefit.load("model.json"),
    lambda: truefit.lm("y ~ x", "line.gz"),
]
used = int(open("/proc/self/status").read().split("VmData:")[1].split()[0]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + 500_000_000,) * 2)
for attempt in attempts:
    try:
        attempt()
    except truefit.Error:
        print("refused")
"""
    )
    assert output(start(START + script)) == ["refused"] * 9


def test_two_first_runs_at_once_on_a_generic_cpu_and_with_nowhere_to_cache(tmp_path):
    """A generic CPU has no fused multiply-add. A file where a folder should be stops even root."""
    shutil.copytree(
        Path(truefit.__file__).parent,
        tmp_path / "truefit",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    blocked = tmp_path / "truefit/kernels/__pycache__"
    blocked.touch()
    script = """
from oracle import Exact, conditioned
for condition in 10, 1e10:
    X = conditioned(rng, 3000, 4, condition)
    print(Exact(X, y[:3000]).error(truefit.fit(X, y[:3000]).slopes) < 1e-10)
"""
    common = {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(Path(__file__).parents[1])])}
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    homeless = {"NUMBA_CACHE_DIR": "", "HOME": str(blocked), "XDG_CACHE_HOME": str(blocked)}
    runs = [start(START + script, **common, **each) for each in (generic, generic, homeless)]
    assert [output(run) for run in runs] == [["True", "True"]] * 3
    assert list((tmp_path / "cache").rglob("*.kernel"))
