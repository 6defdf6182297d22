"""Calls that read tables, from a process that was forked after Polars had run.

Polars' threads do not survive a fork, nothing restarts them, and work sent to them never returns.
Such a process hands these calls to a fresh interpreter, which it keeps for as long as it lives.
"""

import functools
import inspect
import io
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Seconds. Living threads that are slower than this cost only time: the subprocess is as right.
_PATIENCE = 0.2
_FORKED_WITHOUT_EXEC = 0x40  # among Linux's flags for a process
_HOME = os.getpid()


def fork_safe(
    uses_polars: Callable[[Any], bool] = lambda first: True,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Decorates a function that uses Polars: always, or if a test of its first argument says so."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        first_name = next(iter(inspect.signature(function).parameters))

        @functools.wraps(function)
        def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
            if _is_forked(os.getpid()):
                first = arguments[0] if arguments else options.get(first_name)
                if uses_polars(first) and _has_lost_polars():
                    from truefit.base.subprocess_calls import call_in_subprocess

                    return call_in_subprocess(call, arguments, options)
            return function(*arguments, **options)

        return call

    return decorate


def _has_lost_polars() -> bool:
    probe = _probe(os.getpid())
    return probe is not None and probe.is_alive()


@functools.cache
def _is_forked(process: int) -> bool:
    """Linux knows, even where truefit was first imported after the fork."""
    try:
        with open("/proc/self/stat", "rb") as status:
            if int(status.read().rpartition(b")")[2].split()[6]) & _FORKED_WITHOUT_EXEC:
                return True
    except OSError:
        pass
    workers = sys.modules.get("multiprocessing")
    is_worker = workers and workers.parent_process() and workers.get_start_method(True) == "fork"
    return process != _HOME or bool(is_worker)


@functools.cache
def _probe(process: int) -> threading.Thread | None:
    """A thread that ends if Polars works here."""
    if "polars" not in sys.modules:
        return None
    probe = threading.Thread(target=_use_every_pool, daemon=True)
    probe.start()
    probe.join(_PATIENCE)
    return probe


def _use_every_pool() -> None:
    """Polars starts one for eager work, one for queries and one for files, each when needed."""
    import polars as pl

    stored = io.BytesIO()
    pl.DataFrame({"a": pl.Series(["b", "a"]).arg_sort()}).write_parquet(stored)
    pl.scan_parquet(stored.getvalue()).collect(engine="streaming")
