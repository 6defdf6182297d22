"""Lining up the rows of arguments that are cut in different places, or not cut at all."""

import bisect
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from dask.task_spec import DataNode, Task, TaskRef

from truefit.backends.dask.graphs import DaskPartitions
from truefit.base.errors import DataError, listed
from truefit.sources.numbers import check_count


class Lazy:
    """A Dask array, frame or series, as runs of rows."""

    def __init__(self, data: Any, label: str) -> None:
        self.label, self.stated_lengths, self._headings = label, None, None
        if hasattr(type(data), "chunks"):
            check_shape(data, label)
            self.graph = data.__dask_graph__()
            self.keys = [key if data.ndim == 2 else [key] for key in data.__dask_keys__()]
            if not math.isnan(data.shape[0]):
                self.stated_lengths = list(data.chunks[0])
        elif is_frame(data):
            # Optimised apart, X and y would each read the source, and might regroup its parts.
            parts = data.to_delayed(optimize_graph=False)
            self.graph, self.keys = parts[0].dask, [[part.key] for part in parts]
            self._headings = data.columns if data.ndim == 2 else None
        else:
            raise DataError(f"{label} must be a Dask array or frame, not {type(data).__name__}.")

    @cached_property
    def edges(self) -> list[int]:
        """Where each run starts, and the last stops. Finding out may cost a pass."""
        firsts = DaskPartitions([(TaskRef(keys[0]),) for keys in self.keys], [self.graph])
        return [0, *accumulate(self.stated_lengths or firsts.gather(lambda run: run.shape[0]))]

    def run(self, number: int) -> Any:
        blocks = [TaskRef(key) for key in self.keys[number]]
        if self._headings is not None:
            return Task(None, with_headings, self._headings, number, *blocks)
        return blocks[0] if len(blocks) == 1 else Task(None, _joined, 1, *blocks)

    def rows(self, start: int, stop: int) -> Any:
        edges, pieces = self.edges, []
        first = min(bisect.bisect_right(edges, start), len(self.keys)) - 1
        for number in range(first, max(bisect.bisect_left(edges, stop), first + 1)):
            own = slice(max(start - edges[number], 0), stop - edges[number])
            pieces.append(Task(None, _sliced, self.run(number), own))
        return pieces[0] if len(pieces) == 1 else Task(None, _joined, 0, *pieces)


Argument = Lazy | Callable[[slice], Any] | None  # a function gives rows of what is in memory here


def aligned(x: Lazy, others: Sequence[Argument]) -> DaskPartitions:
    """Partitions whose inputs are a number, a run of `x`, and the same rows of the others."""
    columns = [list(map(x.run, range(len(x.keys)))), *(_beside(x, other) for other in others)]
    inputs = [(number, *row) for number, row in enumerate(zip(*columns, strict=True))]
    return DaskPartitions(inputs, [each.graph for each in (x, *others) if isinstance(each, Lazy)])


def is_frame(data: Any) -> bool:
    """Or a series. The scalar that a frame reduces to has divisions as well, but no rows."""
    return hasattr(type(data), "divisions") and np.ndim(data._meta) > 0


def with_headings(headings: Any, number: int, partition: Any) -> Any:
    """A partition with the columns that its frame declares, which Dask does not always enforce."""
    if partition.columns.equals(headings):
        return partition
    if not len(partition):
        return type(partition)(columns=headings, dtype=float)
    if absent := [str(each) for each in headings if each not in partition.columns]:
        raise DataError(f"Partition {number} lacks {listed(absent)}, which its frame declares.")
    return partition[headings]


def check_shape(array: Any, label: str) -> None:
    if array.ndim not in (1, 2):
        raise DataError(f"{label} must have one or two dimensions, but its shape is {array.shape}.")
    if array.ndim == 2 and math.isnan(array.shape[1]):
        raise DataError(f"The width of {label} is unknown. Call its compute_chunk_sizes() first.")


def without_rows(data: Any) -> Any:
    """Something in memory with the same columns, and no rows."""
    return data._meta if is_frame(data) else np.empty((0, *data.shape[1:]), data.dtype)


def _beside(x: Lazy, other: Argument) -> list[Any]:
    if other is None:
        return [None] * len(x.keys)
    if not isinstance(other, Lazy):
        return [DataNode(None, other(slice(*span))) for span in pairwise(x.edges)]
    # Where neither's lengths are known, a pass to find them is saved: each task checks its own.
    if x.stated_lengths == other.stated_lengths and len(x.keys) == len(other.keys):
        return list(map(other.run, range(len(x.keys))))
    check_count(other.edges[-1], other.label, x.edges[-1])
    return [other.rows(*span) for span in pairwise(x.edges)]


def _sliced(run: Any, rows: slice) -> Any:
    if hasattr(run, "iloc"):
        return run.iloc[rows]
    return run.tocsr()[rows] if hasattr(run, "tocsr") else run[rows]


def _joined(axis: int, *blocks: Any) -> Any:
    if hasattr(blocks[0], "iloc"):
        import pandas as pd

        return pd.concat(blocks)
    if any(hasattr(block, "tocsr") for block in blocks):
        from scipy import sparse

        matrices = [sparse.csr_array(b.tocsr() if hasattr(b, "tocsr") else b) for b in blocks]
        return (sparse.hstack if axis else sparse.vstack)(matrices, format="csr")
    is_masked = any(isinstance(block, np.ma.MaskedArray) for block in blocks)
    return (np.ma.concatenate if is_masked else np.concatenate)(blocks, axis)
