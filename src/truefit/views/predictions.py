"""Predictions for a table, streamed as CSV with one row for each of its rows."""

import functools
import io
from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np
import polars as pl

from truefit.errors import DataError, listed
from truefit.formula.gaps import complete_rows
from truefit.inference.intervals import interval_function
from truefit.result import Fit
from truefit.rows import Rows
from truefit.sources.arrays import ArrayDesign
from truefit.tables.table import Table


def write_predictions(
    fit: Fit, table: Table, out: BinaryIO, interval: str | None, level: float
) -> int:
    """Write only numbers, so nothing can run in a spreadsheet. Returns the rows left empty."""
    limits = interval_function(fit, interval, level) if interval else None
    names = ["prediction", "lower", "upper"] if limits else ["prediction"]
    design, empty = fit.design, 0
    blocks = (
        _plain_rows(design, table)
        if isinstance(design, ArrayDesign)
        else design.read((table,), observed=False)
    )
    heading = ",".join(names).encode() + b"\n"  # held back until the first block has been read
    for rows in blocks:
        values = np.column_stack(
            [fit.solution.line.predict(rows), *([limits(rows)] if limits else [])]
        )
        frame = pl.DataFrame(
            dict(zip(names, rows.aligned(values).T, strict=True)), nan_to_null=True
        )
        empty += len(frame) - rows.count
        # Many readers skip a blank line, which would shift every later row.
        frame.write_csv(
            text := io.BytesIO(), include_header=False, null_value="" if limits else '""'
        )
        out.writelines([heading, text.getbuffer()])
        heading = b""
    out.write(heading)
    return empty


def _plain_rows(design: ArrayDesign, table: Table) -> Iterator[Rows]:
    """A table's columns for a model fitted on arrays: by name, or else by position."""
    names = list(design.predictors)
    if absent := [name for name in names if name not in table.kinds]:
        if design.is_named or len(table.kinds) != len(names):
            raise DataError(f"The data has no column {listed(absent)}, which the model needs.")
        names = list(table.kinds)
    if words := [name for name in names if table.kinds[name] == "text"]:
        raise DataError(f"The model was fitted on numbers, but {listed(words)} holds text.")
    for frame, locate in table.batches(names):
        columns = {name: frame.get_column(name) for name in names}
        kept, _ = complete_rows(columns, frame.height)
        complete = (column.filter(kept) for column in columns.values())
        (rows,) = design.read(
            (dict(zip(design.predictors, complete, strict=True)),), observed=False
        )
        rows.kept, rows.locate = kept, functools.partial(_place, locate, kept)
        yield rows


def _place(locate: Callable[[int], str], kept: np.ndarray, row: int) -> str:
    return locate(int(np.flatnonzero(kept)[row]))
