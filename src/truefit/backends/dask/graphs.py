"""`Partitions` on Dask: a task for each partition, and a tree of tasks that combine results."""

import functools
import itertools
import operator
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask.threaded
from dask.base import get_scheduler
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from truefit.backends.dask.worker import PersistedBlocks, Pickled, run, run_with_polars
from truefit.base.partitions import with_offsets

_FAN_IN = 16
# A function this small goes inside each task. As a shared input it would draw them to one worker.
_INLINE_BYTES = 2**18


def _itself(value: Any) -> Any:
    return value


def _alone(block: Any) -> list[Any]:
    return [block]


@dataclass(frozen=True)
class DaskPartitions:
    """Every task is pure, so Dask can run it again if a worker is lost."""

    inputs: Sequence[tuple[Any, ...]]  # for each partition: values, or references into `graphs`
    graphs: Sequence[HighLevelGraph] = ()
    client: Any = None  # None leaves the choice of scheduler to Dask
    read: Callable[..., Iterable[Any]] = _alone  # from a partition's inputs to its blocks
    runner: Callable[..., Any] = run
    lengths: Sequence[int] | None = None  # if known, and every row is one observation

    @classmethod
    def of(cls, values: Iterable[Any], client: Any) -> "DaskPartitions":
        """A partition for each value, which may name a file to read."""
        return cls([(Pickled(each),) for each in values], client=client, runner=run_with_polars)

    def expanded(self, function: Callable[[Any], Iterable[Any]]) -> "DaskPartitions":
        """With any number of blocks in place of each of these, made afresh in every pass."""
        return replace(self, read=functools.partial(_expand, self.read, function))

    def mapped(self, function: Callable[[Any], Any]) -> "DaskPartitions":
        return self.expanded(lambda block: [function(block)])

    def numbered(
        self, size: Callable[[Any], int], function: Callable[[int, Any], Any]
    ) -> "DaskPartitions":
        """Without `lengths`, this takes a pass."""
        tasks: dict[Any, Any] = {}
        count = functools.partial(_fold_partition, self.read, size, operator.add)
        sizes = self.lengths or map(
            sum, self._run(tasks, self._add_tasks(tasks, "count", count, self.inputs))
        )
        firsts, read = itertools.accumulate(sizes, initial=0), self.read
        return replace(
            self,
            inputs=[(first, *own) for first, own in zip(firsts, self.inputs, strict=False)],
            read=lambda first, *own: with_offsets(size, function, first, read(*own)),
        )

    def prefixes(self) -> Iterator["DaskPartitions"]:
        """The first partition, then ever more, and lastly all."""
        count = 1
        while count < len(self.inputs):
            yield replace(self, inputs=self.inputs[:count])
            count *= 16
        yield self

    def fold(
        self,
        function: Callable[[Any], Any],
        combine: Callable[[Any, Any], Any],
        finish: Callable[[Any], Any] = _itself,
    ) -> Any:
        """As the protocol's, with `finish` applied on a worker. None if there are no blocks."""
        tasks: dict[Any, Any] = {}
        work = functools.partial(_fold_partition, self.read, function, combine)
        keys = self._add_tasks(tasks, "read", work, self.inputs)
        while True:
            groups = [keys[start : start + _FAN_IN] for start in range(0, len(keys), _FAN_IN)]
            work = functools.partial(_combine, combine, finish if len(groups) == 1 else _itself)
            keys = self._add_tasks(tasks, "merge", work, [tuple(map(TaskRef, g)) for g in groups])
            if len(keys) == 1:
                return next(iter(self._run(tasks, keys)[0]), None)

    def gather(self, function: Callable[[Any], Any]) -> list[Any]:
        """A small result for every block, in order."""
        return self.fold(lambda block: [function(block)], operator.add) or []

    def prepared(self, function: Callable[[Any], Any]) -> "DaskPartitions":
        tasks: dict[Any, Any] = {}
        keys = self._add_tasks(
            tasks, "persist", functools.partial(_persist, self.read, function), self.inputs
        )
        client, read = active_client(self.client), operator.attrgetter("blocks")
        if client is None:
            return DaskPartitions([(own,) for own in self._run(tasks, keys)], read=read)
        futures = self._run(tasks, keys, sync=False)
        return DaskPartitions([(future,) for future in futures], client=client, read=read)

    def _add_tasks(
        self,
        tasks: dict[Any, Any],
        label: str,
        work: Callable[..., Any],
        inputs: Sequence[tuple[Any, ...]],
    ) -> list[Any]:
        name, pickled = f"truefit-{label}-{uuid.uuid4().hex}", Pickled(work)
        function: Any = pickled
        if len(pickled.payload) > _INLINE_BYTES and len(inputs) > 1:
            shared = f"function-{name}"
            tasks[shared], function = DataNode(shared, pickled), TaskRef(shared)
        keys = [(name, number) for number in range(len(inputs))]
        tasks |= {
            key: Task(key, self.runner, function, *each)
            for key, each in zip(keys, inputs, strict=True)
        }
        return keys

    def _run(self, tasks: dict[Any, Any], keys: list[Any], **options: Any) -> Any:
        whole = with_tasks(self.graphs, keys[0][0], tasks)
        schedule = get_scheduler(scheduler=self.client) or dask.threaded.get
        return schedule(whole.cull(keys) if self.graphs else whole, keys, **options)


def with_tasks(
    graphs: Iterable[HighLevelGraph], name: str, tasks: dict[Any, Any]
) -> HighLevelGraph:
    """One graph, with tasks that may refer to anything in the others."""
    base = HighLevelGraph.merge(*graphs)
    return HighLevelGraph(
        {**base.layers, name: tasks}, {**base.dependencies, name: set(base.layers)}
    )


def active_client(client: Any) -> Any:
    """The client that Dask would use, or None for a local scheduler."""
    owner = getattr(get_scheduler(scheduler=client), "__self__", None)
    return owner if hasattr(owner, "scheduler_info") else None


# Results travel in lists, which are empty for partitions with no blocks.


def _fold_partition(
    read: Callable[..., Iterable[Any]],
    function: Callable[[Any], Any],
    combine: Callable[[Any, Any], Any],
    *inputs: Any,
) -> list[Any]:
    results = map(function, read(*inputs))
    return [functools.reduce(combine, results, first) for first in results]


def _combine(
    combine: Callable[[Any, Any], Any], finish: Callable[[Any], Any], *parts: list[Any]
) -> list[Any]:
    results = [result for part in parts for result in part]
    return [finish(functools.reduce(combine, results))] if results else []


def _expand(
    read: Callable[..., Iterable[Any]], function: Callable[[Any], Iterable[Any]], *inputs: Any
) -> Iterable[Any]:
    return (made for block in read(*inputs) for made in function(block))


def _persist(
    read: Callable[..., Iterable[Any]], function: Callable[[Any], Any], *inputs: Any
) -> PersistedBlocks:
    return PersistedBlocks(map(function, read(*inputs)))
