"""Cluster labels, as codes that mean the same in every partition.

There may be nearly as many labels as rows, so a partition only ever looks up its own.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from truefit.backends.dask.alignment import Argument, Lazy
from truefit.backends.dask.graphs import DaskPartitions
from truefit.backends.dask.places import within_partition
from truefit.base.errors import DataError
from truefit.sources.clusters import distinct_labels, label_columns, read_clusters
from truefit.sources.labels import Encoder
from truefit.sources.placement import is_on_dask

Encoders = Sequence[Encoder]  # one for each way of clustering


def union(first: Encoders, second: Encoders) -> Encoders:
    return [mine.merge(theirs) for mine, theirs in zip(first, second, strict=True)]


def look_up(known: Encoder, labels: Sequence[Any]) -> np.ndarray:
    try:
        return known.look_up(labels).astype(np.int64)
    except KeyError:
        raise DataError("The cluster labels changed between two readings.") from None


def arguments(cluster: Any, x: Lazy) -> list[Argument]:
    if is_on_dask(cluster):
        return [Lazy(cluster, "cluster")]
    if isinstance(cluster, list | tuple) and any(map(is_on_dask, cluster[:3])):
        return [argument for column in cluster for argument in arguments(column, x)]
    return [column.__getitem__ for column in read_clusters(cluster, x.edges[-1])]


def levels(partitions: DaskPartitions) -> Encoders:
    """Of each column. X, the second of the inputs, is not computed."""
    inputs = [(number, *clusters) for number, _, *clusters in partitions.inputs]
    return replace(partitions, inputs=inputs, read=_found).fold(list, union) or ()


def codes(blocks: Sequence[Any], known: Encoders, length: int) -> list[np.ndarray]:
    if not blocks or not (length or any(map(len, blocks))):
        return []
    ways = _distinct(blocks, length)
    return [look_up(own, labels)[which] for own, (labels, which) in zip(known, ways, strict=False)]


def _found(number: int, *blocks: Any) -> list[Encoders]:
    if not (length := len(blocks[0])):
        return []
    with within_partition(number):
        return [[Encoder(labels) for labels, _ in _distinct(blocks, length)]]


def _distinct(blocks: Sequence[Any], length: int) -> list[tuple[list[Any], np.ndarray]]:
    """For each column, its different labels and each row's place among them."""
    columns = [column for block in blocks for column in _columns(block)]
    return list(map(_encoded, label_columns(dict(enumerate(columns)), length)))


def _encoded(labels: np.ndarray) -> tuple[list[Any], np.ndarray]:
    keys, which = distinct_labels(labels)
    # pandas' times are equal whatever their unit, which may differ between partitions.
    if labels.dtype.kind in "mM":
        return pd.Index(keys).tolist(), which
    return keys.tolist() if isinstance(keys, np.ndarray) else keys, which


def _columns(block: Any) -> list[Any]:
    if block.ndim == 1:
        return [block]
    return [column for _, column in block.items()] if hasattr(block, "iloc") else list(block.T)
