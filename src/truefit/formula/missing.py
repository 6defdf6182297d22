"""Finding the missing values among columns, and taking the rows that have none."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import polars as pl

from truefit.base import threads
from truefit.tables.columns.values import Values, plain

Result = TypeVar("Result")

_SHORT = 2000  # rows for which one call on all the columns beats a call on each
_LONG = 100_000  # rows for which threads gain more than they lose in passing the GIL about


def doubtful_columns(columns: Mapping[str, Values], height: int) -> list[str]:
    """Those that may hold a null, NaN or infinity."""
    floats, doubtful = {}, set()
    for name, values in columns.items():
        if not isinstance(values, np.ndarray):
            if values.has_nulls():
                doubtful.add(name)
        elif values.dtype.kind == "f":
            floats[name] = values
    arrays = list(floats.values())
    if arrays and (height > _SHORT or not np.isfinite(np.concatenate(arrays)).all()):
        are_finite = each_in_threads(_has_finite_sum, arrays, height)
        doubtful.update(
            name for name, is_finite in zip(floats, are_finite, strict=True) if not is_finite
        )
    return [name for name in columns if name in doubtful] if doubtful else []


def complete_rows(columns: Mapping[str, Values], height: int) -> tuple[np.ndarray, dict[str, int]]:
    """A mask of the rows with no missing value, and how many rows each column lacks."""
    masks = dict(
        zip(columns, each_in_threads(_present, list(columns.values()), height), strict=True)
    )
    complete, missing = np.ones(height, bool), {}
    for name, mask in masks.items():
        if isinstance(mask, np.ndarray):
            complete &= mask
        present = np.count_nonzero(mask) if isinstance(mask, np.ndarray) else int(mask.sum())
        if present < height:
            missing[name] = height - int(present)
    # Polars' masks are bits, which are far quicker to combine than to unpack.
    if packed := [mask for mask in masks.values() if not isinstance(mask, np.ndarray)]:
        complete &= reduce(operator.and_, packed).fill_null(False).to_numpy()
    return complete, missing


def taken(columns: Mapping[str, Values], mask: np.ndarray, rows: np.ndarray) -> dict[str, Values]:
    """The columns on the `rows` where `mask` is true."""
    doubles = [n for n, x in columns.items() if isinstance(x, np.ndarray) and x.dtype == float]
    # The system clears fresh pages for many middling arrays, but reuses those of one large one.
    room = dict(zip(doubles, np.empty((len(doubles), len(rows))), strict=True))
    is_all_arrays = all(isinstance(values, np.ndarray) for values in columns.values())
    chosen = None if is_all_arrays else pl.Series(mask)

    def take(name: str) -> Values:
        if isinstance(values := columns[name], np.ndarray):
            return values.take(rows, out=room.get(name), mode="clip")
        assert chosen is not None
        return plain(values.filter(chosen))

    return dict(zip(columns, each_in_threads(take, list(columns), len(mask)), strict=True))


def _has_finite_sum(values: np.ndarray) -> bool:
    return math.isfinite(np.einsum("i->", values))


def _present(values: Values) -> Values:
    """True where there is a value, and otherwise false or null."""
    if isinstance(values, np.ndarray):
        return values == values
    if values.dtype.is_float():
        return values <= math.inf  # Polars puts NaN above infinity
    return values.alias("").is_not_null()


def each_in_threads(
    function: Callable[[Any], Result], items: Sequence[Any], height: int
) -> list[Result]:
    if height < _LONG or len(items) < 2 or threads.is_alone():
        return list(map(function, items))
    step = -(-len(items) // threads.thread_count())
    spans = [(start, start + step) for start in range(0, len(items), step)]
    shares = threads.in_order(lambda start, stop: list(map(function, items[start:stop])), spans)
    return list(chain.from_iterable(shares))
