"""One pool of threads for every kernel, safe to share between callers and across a fork."""

import functools
import itertools
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")
Span = tuple[int, int]

# Work is counted in multiply-adds. Less than this is not worth waking a thread for.
_LEAST_SHARED_WORK = 4e6
# A few milliseconds: short enough to balance the threads and to answer Ctrl-C.
_TASK_WORK = 8e7
# What the caller gets done while another thread wakes. By ending last, it is not woken in turn.
_HEAD_START = 1.8e6

_pool: ThreadPoolExecutor
_this_thread = threading.local()


def _start_pool() -> None:
    global _pool
    # Its threads start only when they are needed.
    _pool = ThreadPoolExecutor(
        os.cpu_count(), "truefit", setattr, (_this_thread, "is_worker", True)
    )


_start_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_pool)


def is_alone() -> bool:
    """Whether this thread is one of several workers, ours or a host's."""
    return getattr(_this_thread, "is_worker", False)


def thread_count() -> int:
    """The CPUs that this process may use, or its quota or OMP_NUM_THREADS if that is fewer."""
    if is_alone():  # waiting on the pool from inside it could deadlock
        return 1
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cpus = min(cpus, cpu_quota() or cpus)
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cpus, int(limit)) if limit.isdecimal() and int(limit) else cpus


@functools.cache
def cpu_quota(root: str = "/") -> int | None:
    """The CPUs' worth of time that Linux's control groups allow, as in a container, rounded up."""
    try:
        lines = os.fsdecode(Path(root, "proc/self/cgroup").read_bytes()).splitlines()
    except OSError:
        return None
    quotas = []
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if not controllers:  # version 2
            mount, files = "", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # A parent's quota binds too, and a container may see its own group as the top one.
        own = Path(group.lstrip("/"))
        for folder in own, *own.parents:
            with suppress(OSError, ValueError):  # no such file, or a quota of "max"
                texts = [Path(root, "sys/fs/cgroup", mount, folder, f).read_bytes() for f in files]
                quota, period = map(int, b" ".join(texts).split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return min(quotas, default=None)


@contextmanager
def alone() -> Iterator[None]:
    """Keep this thread's work on this thread, for a host that shares out the CPUs itself."""
    was_worker, _this_thread.is_worker = is_alone(), True
    try:
        yield
    finally:
        _this_thread.is_worker = was_worker


def spans(rows: int, row_work: float, least: float = 1, most: int | None = None) -> list[Span]:
    """Cut rows into like tasks, of `least` rows or more unless a thread would then be idle."""
    work = rows * row_work
    count, threads = -(-rows // most) if most else 1, 1
    if work > _LEAST_SHARED_WORK:
        threads = min(thread_count(), int(2 * work / _LEAST_SHARED_WORK))
        rounds = min(work / _TASK_WORK, rows / least) // threads
        count = max(count, threads * max(1, int(rounds)))
    if count <= 1:
        return [(0, rows)]
    lead = int(_HEAD_START / row_work) if count == threads else 0
    lead = min(lead, most - rows // count) if most else lead
    # In multiples of 32, so that no two tasks write to one run of vectors.
    step, lead = -(-(rows - lead) // (32 * count)) * 32, lead // 32 * 32
    return list(itertools.pairwise([0, *range(lead + step, rows, step)][:count] + [rows]))


def in_order(
    task: Callable[[int, int], Result], spans: Sequence[Span], at_once: int | None = None
) -> Iterator[Result]:
    """Run a task on each span. Results come in order, so timing never changes a sum."""
    threads = min(thread_count(), at_once or len(spans)) if len(spans) > 1 else 1
    if threads == 1:
        yield from (task(*span) for span in spans)
        return
    running: deque[Future[Result]] = deque()
    try:
        # With one task each, this thread need not be woken for its own. Tasks that are large
        # enough to be rationed would keep it from answering Ctrl-C.
        if len(spans) == threads and not at_once:
            running.extend(_pool.submit(task, *span) for span in spans[1:])
            with alone():
                result = task(*spans[0])
            yield result
        else:
            # A task may wait in the queue only if the pool is too small to start it early.
            window = threads + 1 if threads == os.cpu_count() and not at_once else threads
            for span in spans:
                if len(running) == window:
                    result = running.popleft().result()
                    running.append(_pool.submit(task, *span))
                    yield result
                else:
                    running.append(_pool.submit(task, *span))
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()


def run(task: Callable[[int, int], None], spans: Sequence[Span]) -> None:
    """Run a task on each span for its effects."""
    if len(spans) == 1:
        task(*spans[0])
    else:
        deque(in_order(task, spans), maxlen=0)
