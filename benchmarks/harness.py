"""Timing, checking and reporting, shared by every suite."""

import math
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np

from truefit.base.threads import thread_count

_SECONDS_EACH = 1.0
_LONG = 10.0  # seconds, past which one run of a peer is enough
_SETTLE = 0.25  # BLAS and OpenMP threads spin for a while after a call, and would slow the next


class Target(NamedTuple):
    """truefit should be `ratio` times as fast as the fastest of `peers`, or of all of them."""

    ratio: float
    label: str
    peers: Sequence[str] = ()
    if_right: bool = False  # count only the peers whose answers pass


class Timed(NamedTuple):
    """What an entrant returns if it keeps its own time, as one in another process does."""

    seconds: float
    result: Any


RATIOS: list[tuple[float, str]] = []


def machine() -> str:
    packages = ", ".join(
        f"{name} {version(name)}" for name in ("numpy", "numba", "polars", "scikit-learn")
    )
    python = f"Python {platform.python_version()}"
    return f"{platform.machine()}, {thread_count()} threads, {python}, {packages}"


def best_time(call: Callable[[], Any], is_ours: bool = True) -> tuple[float, Any]:
    """The least of several timings after a first call, and the call's result."""
    time.sleep(_SETTLE)
    start = time.perf_counter()
    result, times = call(), []
    if isinstance(result, Timed):
        return result
    if (first := time.perf_counter() - start) > _LONG and not is_ours:
        return first, result
    while len(times) < 2 or (sum(times) < _SECONDS_EACH and len(times) < 3000):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times), result


def race(
    title: str,
    entrants: Mapping[str, Callable[[], Any]],
    score: Callable[[Any], float],
    targets: Sequence[Target],
    *,
    passes: Callable[[float], bool] = lambda digits: digits >= 10,
    unit: str = "digits",
) -> None:
    """Time each entrant and score its result. The first is truefit, whose score must pass."""
    print(f"\n{title}", flush=True)
    seconds, right = dict[str, float](), set[str]()
    for name, call in entrants.items():
        seconds[name], result = best_time(call, not seconds)
        ours, quality = next(iter(seconds.values())), score(result)
        timing = f"{seconds[name] * 1e3:>11.3f} ms{seconds[name] / ours:>9.2f}×"
        print(f"  {name:<28}{timing}{quality:>10.3g} {unit}", flush=True)
        if passes(quality):
            right.add(name)
        elif len(seconds) == 1:
            sys.exit(f"truefit's answer is wrong: {quality} {unit}")
    for target in targets:
        peers = target.peers or list(seconds)[1:]
        if target.if_right:
            peers = [peer for peer in peers if peer in right] or peers
        ratio = min(seconds[peer] for peer in peers) / ours
        RATIOS.append((ratio, f"{title}, against {target.label}"))
        verdict(f"{target.ratio:g}× {target.label}", f"{ratio:.2f}×", ratio >= target.ratio)


def print_worst(count: int = 8) -> None:
    print("\nThe lowest ratios:")
    for ratio, title in sorted(RATIOS)[:count]:
        print(f"  {ratio:6.2f}×  {title}")


def verdict(target: str, measured: str, met: bool) -> None:
    print(f"  target {target}: {measured}, {'met' if met else 'MISSED'}", flush=True)


def digits(values: Any, exact: np.ndarray, scales: Any = 1.0) -> float:
    """Correct digits of a vector, each entry weighted by its scale."""
    error = np.linalg.norm((np.ravel(values) - exact) * scales) / np.linalg.norm(exact * scales)
    return -math.log10(max(error, 1e-16)) if error < 1 else 0.0


def peak_megabytes(setup: str, work: str) -> tuple[float, float]:
    """A fresh process's peak resident memory after `setup`, and after `work`. Linux only."""
    report = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    script = "\n".join([setup, report, work, report])
    output = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout
    before, after = (int(kilobytes) * 1024 / 1e6 for kilobytes in output.split()[-2:])
    return before, after
