"""Containers and processors other than the one that runs the tests."""

import subprocess
import sys

import pytest

from truefit.base import threads

V1 = "4:memory:/other\n3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n0::/\n"


def v1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "quota"),
    [
        ("0::/\n", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "5000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "max 100000\n"}, None),
        ("0::/pod/a:b\n", {"pod/cpu.max": "3000 1000", "pod/a:b/cpu.max": "max 1000"}, 3),
        ("0::/pod/job\n", {"pod/cpu.max": "3000 1000", "pod/job/cpu.max": "8000 1000"}, 3),
        (V1, v1("cpu", 400000), 4),
        (V1, v1("cpu", -1) | v1("cpu/docker/abc", 250000), 3),
        (V1, v1("cpu", -1), None),
        (V1, {}, None),
        (None, {}, None),
    ],
)
def test_cpu_quota(tmp_path, groups, files, quota):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert threads.cpu_quota(str(tmp_path)) == quota


def test_a_quota_limits_the_threads(monkeypatch):
    monkeypatch.setattr(threads, "cpu_quota", lambda: 1)
    assert threads.thread_count() == 1


@pytest.mark.parametrize(("architecture", "has_fma"), [("arm64", True), ("x86_64", False)])
def test_fused_multiply_add_where_no_features_are_reported(architecture, has_fma):
    script = f"""
from truefit.kernels import internals
internals.processor = lambda: ({architecture!r}, {{""}})
from truefit.kernels.lanes import HAS_FMA
print(HAS_FMA)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == f"{has_fma}\n"
