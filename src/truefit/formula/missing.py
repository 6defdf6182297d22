"""Finding the missing values among columns, and taking the rows that have none."""

import math
from collections.abc import Callable, Container, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from truefit.base import threads
from truefit.kernels.columns import SCRATCH, Columns, aligned
from truefit.kernels.gaps import mark_gaps
from truefit.tables.columns.values import Values, plain

Result = TypeVar("Result")

_SHORT = 2000  # rows for which one call on all the columns beats a call on each
_LONG = 100_000  # rows for which threads gain more than they lose in passing the GIL about
_FILTERED = set(map(np.dtype, ("f8", "f4", "i8", "i4")))  # which Polars takes without a copy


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


class Gaps(NamedTuple):
    complete: np.ndarray  # a mask of the rows with no missing value
    lacking: dict[str, int]  # rows, by the column that they lack
    finite: set[str]  # columns that were found to have no infinity


def find_gaps(columns: Mapping[str, Values], height: int, without_nan: Container[str] = ()) -> Gaps:
    series = {
        name: x.alias("") if name in without_nan else _with_nulls_for_nan(x.alias(""))
        for name, x in columns.items()
        if not isinstance(x, np.ndarray)
    }
    lacking = {name: x.null_count() for name, x in series.items()}
    if series:  # whose nulls are bits, which are far quicker to combine than to unpack
        are_present = pl.all_horizontal(pl.lit(x).is_not_null() for x in series.values())
        complete = pl.select(are_present).to_series().to_numpy(writable=True)
    else:
        complete = np.ones(height, bool)
    arrays = {name: x for name, x in columns.items() if isinstance(x, np.ndarray)}
    nans, infinities = _mark_nans(list(arrays.values()), complete) if arrays else ((), ())
    lacking |= zip(arrays, nans, strict=True)
    finite = {name for name, count in zip(arrays, infinities, strict=True) if not count}
    return Gaps(complete, {name: lacking[name] for name in columns if lacking[name]}, finite)


def _mark_nans(arrays: Sequence[np.ndarray], complete: np.ndarray) -> list[list[int]]:
    """Clear the mask where any has a NaN. Returns each one's count of NaNs, and of infinities."""

    def mark(start: int, stop: int) -> np.ndarray:
        columns, counts = Columns(arrays, start, stop), np.empty((len(arrays), 2), np.int64)
        mark_gaps(columns.table, aligned(SCRATCH), complete[start:stop], counts)
        return counts

    spans = threads.spans(len(complete), 8 * len(arrays))
    return np.sum(list(threads.in_order(mark, spans)), axis=0).T.tolist()


def taken(
    columns: Mapping[str, Values], mask: np.ndarray, rows: Callable[[], np.ndarray]
) -> dict[str, Values]:
    """The columns where `mask` is true. `rows` gives those positions, which may not be needed."""
    chosen = pl.Series(mask)

    def take(values: Values) -> Values:
        if not isinstance(values, np.ndarray):
            return plain(values.filter(chosen))
        if len(values) > _SHORT and values.dtype in _FILTERED and values.flags.c_contiguous:
            return pl.Series(values).filter(chosen).to_numpy()  # several times NumPy's speed
        return values.take(rows())

    return dict(zip(columns, each_in_threads(take, list(columns.values()), len(mask)), strict=True))


def _has_finite_sum(values: Values) -> bool:
    """Of the values that are not null."""
    if isinstance(values, np.ndarray):
        # Where any value is missing, one near the start usually is.
        parts = [values[:_SHORT], values] if len(values) > _LONG else [values]
        return values.dtype.kind != "f" or all(math.isfinite(np.einsum("i->", x)) for x in parts)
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
