"""Cluster labels for arrays, as codes from zero."""

from typing import Any

import numpy as np

from truefit.base.errors import DataError
from truefit.sources.frames import decoded, frame_columns, index_of, require_one_index
from truefit.sources.labels import Encoder, are_keys, key_of
from truefit.sources.numbers import check_count
from truefit.sources.objects import is_from, is_missing


def read_clusters(cluster: Any, count: int, index: Any = None) -> list[np.ndarray]:
    """Codes for each way of clustering. `index` is the pandas index of the rows, if any."""
    return [_codes(labels) for labels in label_columns(cluster, count, index)]


def label_columns(cluster: Any, count: int, index: Any = None) -> list[np.ndarray]:
    """From a column of labels, or two: a frame, an n×2 array, or a list of two columns."""
    if isinstance(cluster, str):
        raise DataError(
            "cluster must hold a label for each row. To give a column's name, use truefit.lm."
        )
    if (named := frame_columns(cluster)) is not None:
        columns = [column for _, column in named]
    elif (
        isinstance(cluster, list | tuple)
        and 0 < len(cluster) < min(3, count)
        and np.ndim(cluster[0])
    ):
        columns = list(cluster)
    else:
        table = _as_array(cluster)
        columns = list(table.T) if table.ndim == 2 else [table]
    if not 1 <= len(columns) <= 2:
        raise DataError(f"cluster must be one or two columns of labels, not {len(columns):,}.")
    require_one_index([("X", index), *(("cluster", index_of(x)) for x in (cluster, *columns))])
    columns = list(map(_as_array, columns))
    for labels in columns:
        if labels.ndim != 1:
            raise DataError(
                f"cluster must hold a label for each row, but its shape is {labels.shape}."
            )
        check_count(len(labels), "cluster", count)
    return columns


def _as_array(column: Any) -> np.ndarray:
    if isinstance(column, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(column), np.array(None), column.data)
    if is_from("polars", column) and str(column.dtype).endswith("Int128"):
        column = column.to_list()  # NumPy has no such integers
    if isinstance(column, list | tuple):  # in which NumPy would spell a NaN out as a label
        return np.array(column, object)
    labels = np.asarray(decoded(column))
    return labels.view(np.uint8) != 0 if labels.dtype.kind == "b" else labels


def _codes(labels: np.ndarray) -> np.ndarray:
    count = len(labels)
    if labels.dtype.kind in "iu" and count and int(labels.max()) - int(labels.min()) <= count:
        return np.subtract(labels, labels.min(), dtype=np.int64, casting="unsafe")
    return distinct_labels(labels)[1]


def distinct_labels(labels: np.ndarray) -> tuple[np.ndarray | list[Any], np.ndarray]:
    """The keys of a column of labels, and each row's position among them."""
    keys: Any
    if labels.dtype.kind in "OUST":
        spellings = Encoder()
        try:
            codes = spellings.encode(labels.tolist())
        except TypeError:
            raise DataError(
                "Cluster labels must be single values, such as numbers or text."
            ) from None
        if (keys := _keys(distinct := spellings.labels())) is not distinct:
            merged = Encoder()
            codes, keys = merged.encode(keys).take(codes), merged.labels()
        is_lacking = codes == (keys.index("") if "" in keys else -1)
    else:
        keys, codes = np.unique(labels, return_inverse=True)
        is_lacking = labels != labels
    if is_lacking.any():
        raise DataError(f"The cluster label at row {is_lacking.argmax()} is missing.")
    return keys, codes.astype(np.int64, copy=False)


def _keys(labels: list[Any]) -> list[Any]:
    """A missing label has the empty key."""
    types = set(map(type, labels))
    if not any(issubclass(each, str) for each in types):
        return ["" if is_missing(label) else label for label in labels]
    if types == {str} and are_keys(labels):
        return labels
    return ["" if is_missing(label) else key_of(str(label)) for label in labels]
