"""Cluster labels beside a Dask array, as codes that mean the same in every partition."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from truefit.distributed.alignment import Argument, Lazy
from truefit.distributed.graphs import DaskPartitions
from truefit.distributed.refusals import within_partition
from truefit.errors import DataError
from truefit.sources.clusters import read_clusters
from truefit.sources.numbers import check_count


def is_lazy(value: Any) -> bool:
    return hasattr(type(value), "__dask_graph__")


def arguments(cluster: Any, x: Lazy) -> list[Argument]:
    if is_lazy(cluster):
        return [Lazy(cluster, "cluster")]
    if isinstance(cluster, list | tuple) and any(map(is_lazy, cluster[:3])):
        return [argument for column in cluster for argument in arguments(column, x)]
    return [column.__getitem__ for column in read_clusters(cluster, x.edges[-1])]


def levels(partitions: DaskPartitions) -> list[np.ndarray]:
    """The different labels in each column. X, the second of the inputs, is not computed."""
    inputs = [(number, *clusters) for number, _, *clusters in partitions.inputs]
    found = replace(partitions, inputs=inputs, read=_checked).fold(_distinct, _union)
    return found or []


def codes(blocks: Sequence[Any], known: Sequence[np.ndarray], count: int) -> list[np.ndarray]:
    columns = _columns(blocks)
    for column in columns:
        check_count(len(column), "cluster", count)
    if not count:
        return [np.zeros(0, np.int64) for _ in columns]
    found = [pd.Index(own).get_indexer(column) for own, column in zip(known, columns, strict=True)]
    if any(each.min() < 0 for each in found):
        raise DataError("The cluster labels changed between two readings.")
    return found


def _columns(blocks: Sequence[Any]) -> list[np.ndarray]:
    columns = []
    for block in blocks:
        if block.ndim == 1:
            columns.append(block)
        else:
            columns += [c for _, c in block.items()] if hasattr(block, "iloc") else list(block.T)
    return [np.asanyarray(column) for column in columns]


def _checked(number: int, *blocks: Any) -> list[list[np.ndarray]]:
    columns = _columns(blocks)
    if not len(columns[0]):
        return []
    with within_partition(number):
        read_clusters(dict(enumerate(columns)), len(columns[0]))
    return [columns]


def _distinct(columns: list[np.ndarray]) -> list[np.ndarray]:
    return [pd.Index(column).unique().to_numpy() for column in columns]


def _union(first: list[np.ndarray], second: list[np.ndarray]) -> list[np.ndarray]:
    return _distinct([np.concatenate(pair) for pair in zip(first, second, strict=True)])
