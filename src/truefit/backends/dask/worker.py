"""What a task runs. A scheduler unpickles tasks too, so this imports nothing heavy."""

import os
import pickle
import sys
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np

from truefit.base import threads
from truefit.base.forks import fork_safe


class Pickled:
    """A value that is pickled once for all its tasks, and unpickled only where it is used."""

    def __init__(self, value: Any) -> None:
        self.payload: bytes = cloudpickle.dumps(value)
        self.value = value

    @cached_property
    def value(self) -> Any:
        return pickle.loads(self.payload)

    def __getstate__(self) -> dict[str, Any]:
        return {"payload": self.payload}

    def __sizeof__(self) -> int:
        return len(self.payload)


class PersistedBlocks:
    """Blocks kept on a worker. Dask goes by their size when it moves or spills data."""

    def __init__(self, blocks: Iterable[Any]) -> None:
        self.blocks = list(blocks)

    def __sizeof__(self) -> int:
        return _array_bytes(self.blocks, set())


def run(function: Pickled, *arguments: Any) -> Any:
    """Call a function on this thread alone: Dask gives each of a worker's threads a task."""
    task: Callable[..., Any] = function.value
    with threads.alone():
        return task(*(each.value if isinstance(each, Pickled) else each for each in arguments))


@fork_safe()
def run_with_polars(function: Pickled, *arguments: Any) -> Any:
    """As `run`, for a function that reads tables. Dask can be told to fork its workers."""
    _size_polars_pool()
    return run(function, *arguments)


def _size_polars_pool() -> None:
    """Polars starts a thread for every CPU as it is imported, unless it is told otherwise."""
    if "polars" in sys.modules or "POLARS_MAX_THREADS" in os.environ:
        return
    if distributed := sys.modules.get("distributed"):
        try:
            worker = distributed.get_worker()
        except ValueError:  # a local scheduler, which has the whole machine
            return
        os.environ["POLARS_MAX_THREADS"] = str(worker.state.nthreads)


def _array_bytes(value: Any, seen: set[int]) -> int:
    if id(value) in seen or callable(value):
        return 0
    seen.add(id(value))
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, list | tuple):
        parts = () if value and isinstance(value[0], str) else value  # names, perhaps millions
    else:
        fields = (*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ()))
        parts = [getattr(value, field, None) for field in fields]
    return sum(_array_bytes(part, seen) for part in parts)
