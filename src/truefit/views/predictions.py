"""Predictions for a table, streamed as CSV with one row for each of its rows."""

import contextlib
import functools
import io
from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np
import polars as pl

from truefit.base.errors import DataError, listed
from truefit.base.rows import Rows
from truefit.formula.missing import find_gaps
from truefit.inference.estimability import Estimability, determined
from truefit.inference.fitted import FittedModel
from truefit.inference.intervals import (
    IntervalKind,
    checked_weights,
    interval_function,
    read_new_rows,
    with_weights,
)
from truefit.inference.scales import Scale, inverse_for
from truefit.sources.arrays import ArrayDesign
from truefit.tables.table import Table


def write_predictions(
    model: FittedModel,
    table: Table,
    out: BinaryIO,
    interval: IntervalKind | None,
    level: float,
    weights: str | float | None = None,
    scale: Scale = "formula",
) -> int:
    """Write only numbers, so nothing can run in a spreadsheet. Returns the incomplete rows.

    `weights` is a column's name or a number, for a prediction interval.
    """
    limits = interval_function(model, interval, level, scale) if interval else None
    inverse = inverse_for(model.design, scale)
    names = ["prediction", "lower", "upper"] if limits else ["prediction"]
    design, solution, empty = model.design, model.solution, 0
    if weights is not None and weights not in table.kinds:
        with contextlib.suppress(ValueError):
            weights = float(weights)
    if not isinstance(design, ArrayDesign):
        blocks = read_new_rows(design, table, interval, weights)
    elif isinstance(weights, str):
        blocks = map(checked_weights, _plain_rows(design, table, weights))
    else:
        blocks = with_weights(design, _plain_rows(design, table, None), interval, weights)
    check = (Estimability.of_intervals if limits else Estimability.of_predictions)(solution)
    # The shortest slopes give a prediction where they give no interval.
    first_blank = int(solution.if_aliased != "drop")
    heading = ",".join(names).encode() + b"\n"  # held back until the first block has been read
    for rows in blocks:
        predictions = solution.line.predict(rows)
        predictions = inverse(predictions) if inverse else predictions
        values = np.column_stack([predictions, *([limits(rows)] if limits else [])])
        determined(check, rows, values[:, first_blank:])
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
    if check:
        check.report("interval" if first_blank else "prediction")
    return empty


def note_on_scale(model: FittedModel, scale: Scale) -> str:
    """What the predictions are of."""
    left = model.design.response
    if inverse := inverse_for(model.design, scale):
        return f"Predictions are medians of {inverse.response}, found by undoing {left}."
    return f"Predictions are of {left}, on the scale of the formula's left side."


def _plain_rows(design: ArrayDesign, table: Table, weights: str | None) -> Iterator[Rows]:
    """A table's columns for a model fitted on arrays: by name, or else by position."""
    names = list(design.predictors)
    extra = [] if weights is None else [weights]
    if extra and table.kinds.get(extra[0]) != "number":
        raise DataError(f"The data has no column of numbers named {weights!r}, for the weights.")
    if absent := [name for name in names if name not in table.kinds]:
        others = [name for name in table.kinds if name != weights]
        if design.is_named or len(others) != len(names):
            raise DataError(f"The data has no column {listed(absent)}, which the model needs.")
        names = others
    if words := [name for name in names if table.kinds[name] == "text"]:
        raise DataError(f"The model was fitted on numbers, but {listed(words)} holds text.")
    for frame, locate in table.batches(wanted := list(dict.fromkeys(names + extra))):
        columns = {name: frame.get_column(name) for name in wanted}
        kept = find_gaps(columns, frame.height).complete
        complete = (columns[name].filter(kept) for name in names)
        (rows,) = design.read(
            (dict(zip(design.predictors, complete, strict=True)),), observed=False
        )
        rows.kept, rows.locate = kept, functools.partial(_place, locate, kept)
        if weights is not None:
            rows.weights = columns[weights].filter(kept).to_numpy()
        yield rows


def _place(locate: Callable[[int], str], kept: np.ndarray, row: int) -> str:
    return locate(int(np.flatnonzero(kept)[row]))
