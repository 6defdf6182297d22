"""Predictions that stay lazy, and in the partitions of their data."""

import sys
import uuid
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from truefit.backends.dask.alignment import Lazy, is_frame, with_headings, without_rows
from truefit.backends.dask.arrays import block_for_numpy
from truefit.backends.dask.graphs import with_tasks
from truefit.backends.dask.places import within_partition
from truefit.backends.dask.worker import Pickled, run, run_with_polars
from truefit.base.errors import DataError
from truefit.base.rows import Rows
from truefit.inference.estimability import Estimability, determined
from truefit.model.design import Design
from truefit.model.solution import Solution


class _Predictor:
    """Each copy warns once at most, as its first undetermined row is computed."""

    def __init__(self, solution: Solution) -> None:
        self._line, self._check = solution.line, Estimability.of_predictions(solution)
        self._has_warned = False

    def __call__(self, rows: Rows) -> np.ndarray:
        values = determined(self._check, rows, self._line.predict(rows))
        if self._check and self._check.count and not self._has_warned:
            self._has_warned = True
            warning = self._check.warning("prediction", counts_rows=False)
            # A worker's own warnings go only to its log, and these go to the client.
            sys.modules.get("distributed", warnings).warn(str(warning), type(warning))
        return values


def predict_lazily(design: Design, solution: Solution, data: Any, **options: Any) -> Any:
    """A Dask array for an array, and for a frame a series with its index."""
    predictor = _Predictor(solution)
    if design.formula and not (is_frame(data) and data.ndim == 2):
        raise DataError("A model with a formula predicts from a frame, whose columns have names.")
    if design.has_lags:
        raise DataError(
            "A lag needs each row's neighbours, which Dask keeps in other partitions. "
            "Predict from the frame after compute()."
        )
    lazy = None if is_frame(data) else Lazy(data, "X")
    # Wrong columns and options are refused now, not when the result is computed.
    _values(design, predictor, without_rows(data), **options)
    if lazy:
        return _over_array(partial(_of_block, design, predictor), lazy, data.chunks[0])
    if design.formula is None:
        return _over_frame(run, partial(_of_block, design, predictor), data)
    from truefit.backends.dask.frames import selected
    from truefit.tables.columns.names import name_columns

    wanted = {*design.variables, *design.weighting_columns}
    names, data = selected(data, name_columns(data.columns, []), wanted)
    return _over_frame(run_with_polars, partial(_of_table, design, predictor, names, options), data)


def _over_array(function: Callable[..., Any], lazy: Lazy, lengths: Sequence[Any]) -> Any:
    from dask.array import Array
    from dask.task_spec import Task

    name, pickled = f"truefit-predict-{uuid.uuid4().hex}", Pickled(function)
    tasks = {(name, k): Task((name, k), run, pickled, k, lazy.run(k)) for k in range(len(lengths))}
    return Array(with_tasks([lazy.graph], name, tasks), name, (lengths,), meta=np.empty(0))


def _over_frame(runner: Callable[..., Any], function: Callable[..., Any], frame: Any) -> Any:
    meta = _as_series(np.empty(0), frame._meta)
    work = Pickled(partial(_of_declared, function, frame.columns) if frame.ndim == 2 else function)
    return frame.map_partitions(_of_partition, runner, work, meta=meta, enforce_metadata=False)


def _of_partition(
    frame: Any, runner: Callable[..., Any], function: Pickled, partition_info: Any = None
) -> Any:
    return _as_series(runner(function, (partition_info or {}).get("number", 0), frame), frame)


def _of_declared(function: Callable[..., Any], headings: Any, number: int, frame: Any) -> Any:
    return function(number, with_headings(headings, number, frame))


def _as_series(values: np.ndarray, frame: Any) -> Any:
    import pandas as pd

    return pd.Series(values, frame.index, name="prediction")


def _of_block(design: Design, predictor: _Predictor, number: int, block: Any) -> np.ndarray:
    with within_partition(number):
        return _values(design, predictor, block_for_numpy(block))


def _of_table(
    design: Design,
    predictor: _Predictor,
    names: Sequence[str],
    options: dict[str, Any],
    number: int,
    frame: Any,
) -> np.ndarray:
    from truefit.backends.dask.frames import partition_table
    from truefit.tables.options import ReadOptions

    return _values(
        design, predictor, partition_table(names, {}, number, frame, ReadOptions.of(options))
    )


def _values(design: Design, predictor: _Predictor, data: Any, **options: Any) -> np.ndarray:
    blocks = design.read((data,), observed=False, **options)
    return np.concatenate([np.empty(0), *(rows.aligned(predictor(rows)) for rows in blocks)])
