"""A dict's entries as columns of one length. A single value is repeated."""

from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

import numpy as np

from truefit.base.errors import DataError
from truefit.sources.frames import index_of, require_one_index
from truefit.sources.objects import is_from


def dict_columns(data: Mapping[Any, Any]) -> tuple[Iterable[tuple[object, Any]], int]:
    """The columns by name, and their length."""
    columns = {name: _as_sequence(name, values) for name, values in data.items()}
    require_one_index((repr(name), index_of(values)) for name, values in data.items())
    lengths = {name: len(values) for name, values in columns.items() if values is not None}
    first, height = next(iter(lengths.items()), (None, 1))
    for name, length in lengths.items():
        if length != height:
            raise DataError(
                f"Column {name!r} has {length:,} values, but column {first!r} has {height:,}."
            )
    for name in columns.keys() - lengths.keys():
        columns[name] = _repeated(data[name], height)
    return columns.items(), height


def _repeated(value: Any, height: int) -> Any:
    if height != 1:
        return np.broadcast_to(value, height)
    return [value] if isinstance(value, str) else np.array([value])


def _as_sequence(name: object, values: Any) -> Any:
    """A dict's column as something that can be sliced, or None if it is a single value."""
    if type(values) in (float, int, str):
        return None
    if type(values) is list or (type(values) is np.ndarray and values.ndim == 1):
        return values
    if isinstance(values, Mapping | Set | Iterator):
        raise DataError(f"Column {name!r} is a {type(values).__name__}. Give a list or an array.")
    if is_from("dask", values):
        raise DataError(
            f"Column {name!r} is on Dask's workers. Put the columns in one Dask frame, "
            "or bring them here with compute()."
        )
    shape = getattr(values, "shape", None)
    if isinstance(values, str | bytes) or shape == () or not hasattr(values, "__len__"):
        return None
    if shape is not None and len(shape) > 1:
        if tuple(shape[1:]) != (1,):
            raise DataError(f"Column {name!r} must have one dimension, but has shape {shape}.")
        return np.asanyarray(values).reshape(-1)
    return values if hasattr(values, "__array__") or isinstance(values, list) else list(values)
