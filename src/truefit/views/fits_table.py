"""Very many fits as a table with a row for each, and as CSV."""

from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from truefit.inference.many import ManyFitted
from truefit.tables.columns.values import kind_of
from truefit.views.spreadsheets import as_text_cell, as_text_cells

_WRITTEN_ROWS = 2**16  # at once


def keys_of(fits: ManyFitted) -> pl.DataFrame:
    labels = [] if fits.labels is None else fits.labels.get_columns()
    if fits.window is None:
        return pl.DataFrame(labels)
    *_, name = _distinct([*(own.name for own in labels), "row"])
    return pl.DataFrame([pl.Series(name, np.arange(len(fits))), *labels])


def fits_table(fits: ManyFitted, tests: bool) -> pl.DataFrame:
    statistics = {"": fits.params}
    if not fits.ridge:
        statistics |= {"se_": fits.se} | ({"t_": fits.t, "p_": fits.p} if tests else {})
    columns: list[tuple[str, Any]] = [(own.name, own) for own in keys_of(fits).get_columns()]
    for prefix, values in statistics.items():
        columns += zip([prefix + name for name in fits.names], values.T, strict=True)
    columns += [("nobs", fits.nobs), ("r2", fits.r2), ("sigma", fits.sigma)]
    if fits.window is not None:
        columns.append(("forecast", fits.forecast))
    names = _distinct(name for name, _ in columns)
    return pl.DataFrame({name: own for name, (_, own) in zip(names, columns, strict=True)})


def write_csv(table: pl.DataFrame, out: BinaryIO) -> None:
    """NaN is an empty field. Names and labels stay text in a spreadsheet."""
    names = _distinct(map(as_text_cell, table.columns))
    for number, part in enumerate(table.iter_slices(_WRITTEN_ROWS)):
        cells = pl.DataFrame(dict(zip(names, map(_cells, part.get_columns()), strict=True)))
        out.write(cells.write_csv(include_header=not number).encode())


def _cells(column: pl.Series) -> pl.Series:
    column = column.alias("")
    if kind_of(column.dtype) == "text":
        return as_text_cells(column)
    if kind_of(column.dtype) == "duration":
        return column.dt.to_string()
    return column.fill_nan(None) if column.dtype.is_float() else column


def _distinct(names: Iterable[str]) -> list[str]:
    """A name that is taken gets an underscore after it."""
    found: dict[str, None] = {}
    for name in names:
        while name in found:
            name += "_"
        found[name] = None
    return list(found)
