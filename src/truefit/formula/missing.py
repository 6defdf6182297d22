"""Finding the missing values among columns, and taking the rows that have none."""

import math
import operator
from collections.abc import Callable, Container, Mapping, Sequence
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


def doubtful_columns(columns: Mapping[str, Values], height: int) -> dict[str, bool]:
    """Those that may hold a null, NaN or infinity, each with whether only nulls are amiss."""
    arrays = {name: x for name, x in columns.items() if isinstance(x, np.ndarray)}
    gapped = {n for n, x in columns.items() if not isinstance(x, np.ndarray) and x.has_nulls()}
    floats = [x for x in arrays.values() if x.dtype.kind == "f"]
    if not floats or (height <= _SHORT and np.isfinite(np.concatenate(floats)).all()):
        arrays = {}
    suspects = {name: x for name, x in columns.items() if name in gapped or name in arrays}
    are_finite = each_in_threads(_has_finite_sum, list(suspects.values()), height)
    return {
        name: is_finite
        for name, is_finite in zip(suspects, are_finite, strict=True)
        if name in gapped or not is_finite
    }


def complete_rows(
    columns: Mapping[str, Values], height: int, without_nan: Container[str] = ()
) -> tuple[np.ndarray, dict[str, int]]:
    """A mask of the rows with no missing value, and how many rows each column lacks."""
    arrays = {name: x for name, x in columns.items() if isinstance(x, np.ndarray)}
    masks = each_in_threads(lambda x: x == x, list(arrays.values()), height)
    lacking = {n: height - int(np.count_nonzero(x)) for n, x in zip(arrays, masks, strict=True)}
    series = {
        name: x.alias("") if name in without_nan else _with_nulls_for_nan(x.alias(""))
        for name, x in columns.items()
        if not isinstance(x, np.ndarray)
    }
    if series:  # whose nulls are bits, which are far quicker to combine than to unpack
        lacking |= {name: x.null_count() for name, x in series.items()}
        are_present = pl.all_horizontal(pl.lit(x).is_not_null() for x in series.values())
        masks.append(pl.select(are_present).to_series().to_numpy(writable=True))
    complete = reduce(operator.iand, masks) if masks else np.ones(height, bool)
    return complete, {name: lacking[name] for name in columns if lacking[name]}


def taken(
    columns: Mapping[str, Values], mask: np.ndarray, rows: Callable[[], np.ndarray]
) -> dict[str, Values]:
    """The columns where `mask` is true. `rows` gives those positions, which may not be needed."""
    chosen = pl.Series(mask)

    def take(values: Values) -> Values:
        if not isinstance(values, np.ndarray):
            return plain(values.filter(chosen))
        if len(values) > _SHORT and values.dtype == float and values.flags.c_contiguous:
            return pl.Series(values).filter(chosen).to_numpy()  # several times NumPy's speed
        return values.take(rows())

    return dict(zip(columns, each_in_threads(take, list(columns.values()), len(mask)), strict=True))


def _has_finite_sum(values: Values) -> bool:
    """Of the values that are not null."""
    if isinstance(values, np.ndarray):
        return values.dtype.kind != "f" or math.isfinite(np.einsum("i->", values))
    return not values.dtype.is_float() or math.isfinite(values.sum())


def _with_nulls_for_nan(values: pl.Series) -> pl.Series:
    return values.fill_nan(None) if values.dtype.is_float() else values


def each_in_threads(
    function: Callable[[Any], Result], items: Sequence[Any], height: int
) -> list[Result]:
    if height < _LONG or len(items) < 2 or threads.is_alone():
        return list(map(function, items))
    step = -(-len(items) // threads.thread_count())
    spans = [(start, start + step) for start in range(0, len(items), step)]
    shares = threads.in_order(lambda start, stop: list(map(function, items[start:stop])), spans)
    return list(chain.from_iterable(shares))
