"""Cluster labels for arrays, as codes from zero."""

import itertools
from collections.abc import Hashable
from typing import Any

import numpy as np

from truefit.errors import DataError
from truefit.sources.numbers import check_count, frame_columns


def read_clusters(cluster: Any, count: int) -> list[np.ndarray]:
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
        table = _labels(cluster)
        columns = list(table.T) if table.ndim == 2 else [table]
    if not 1 <= len(columns) <= 2:
        raise DataError(f"cluster must be one or two columns of labels, not {len(columns):,}.")
    return [_codes(_labels(column), count) for column in columns]


def _labels(column: Any) -> np.ndarray:
    if isinstance(column, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(column), np.array(None), column.data)
    # In a list of text, NumPy would spell a NaN out as a label.
    return np.array(column, object) if isinstance(column, list | tuple) else np.asarray(column)


def _codes(labels: np.ndarray, count: int) -> np.ndarray:
    if labels.ndim != 1:
        raise DataError(f"cluster must hold a label for each row, but its shape is {labels.shape}.")
    check_count(len(labels), "cluster", count)
    if labels.dtype.kind == "O" and not all(
        issubclass(each, Hashable) for each in set(map(type, labels))
    ):
        raise DataError("Cluster labels must be single values, such as numbers or text.")
    if labels.dtype.kind in "iu" and count and int(labels.max()) - int(labels.min()) <= count:
        return np.subtract(labels, labels.min(), dtype=np.int64, casting="unsafe")
    if labels.dtype.kind in "OUST":
        values = labels.tolist()
        seen = dict(zip(dict.fromkeys(values), itertools.count()))
        codes = np.fromiter(map(seen.__getitem__, values), np.int64, count)
        missing = np.array([_is_missing(label) for label in seen])[codes]
    else:
        codes, missing = np.unique(labels, return_inverse=True)[1], labels != labels
    if missing.any():
        raise DataError(f"The cluster label at row {missing.argmax()} is missing.")
    return codes


def _is_missing(label: Any) -> bool:
    equal = label == label  # pandas' NA gives NA here, and NaN and NaT give False
    return label is None or not (isinstance(equal, bool | np.bool_) and equal)
