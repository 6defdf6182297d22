"""From whatever a user gives as `data` to the table that reads it."""

from functools import partial
from typing import Any

from truefit.base.errors import DataError
from truefit.base.paths import as_patterns, matches
from truefit.tables.files.input_file import InputFile
from truefit.tables.files.parquet import ParquetTable, in_runs
from truefit.tables.files.readstat import ReadstatTable, format_of
from truefit.tables.files.stacked import StackedTable
from truefit.tables.frames.opening import open_frame
from truefit.tables.options import FOR_ANY_TABLE, ReadOptions
from truefit.tables.table import Table
from truefit.tables.text.continuation import with_continuations
from truefit.tables.text.table import TextTable

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_KEPT_BYTES = 2**24  # of small files, whose cells are then kept rather than split again
_FOR_CELLS = *FOR_ANY_TABLE, "header", "skip", "rows"


def open_table(data: Any, **overrides: Any) -> Table:
    """Open a frame, a dict of columns, a path, a glob, a list of paths or a stream.

    `overrides` are the fields of `ReadOptions`. One that does not apply to the data is an error.
    """
    options = ReadOptions.of(overrides)
    if (frame := open_frame(data, options)) is not None:
        options.allow_only(*FOR_ANY_TABLE, data="data in memory")
        return frame
    if isinstance(data, Table):
        options.allow_only(data="a table that is already open")
        return data
    if patterns := as_patterns(data):
        inputs = [InputFile(path) for each in patterns for path in matches(each)]
        keeps_head = sum(file.size for file in inputs) <= _KEPT_BYTES or len(inputs) == 1
        open_alone = partial(open_file, options=options, keeps_head=keeps_head)
        if len(inputs) == 1:
            return open_alone(inputs[0])
        if options.rows:
            options.are_shared = True
            return StackedTable(list(map(open_alone, inputs)))
        return StackedTable(list(in_runs(with_continuations(inputs, open_alone))))
    if hasattr(type(data), "__dask_graph__"):
        raise DataError(
            "The data is on Dask's workers, where only fits and predict work, and this call needs "
            "it here. Give it a sample, such as data.sample(frac=0.01).compute()."
        )
    if hasattr(data, "read"):
        return open_file(InputFile(data), options, keeps_head=True)
    raise DataError(
        "data must be a frame, a dict of columns, a path, a list of paths or a stream, "
        f"not {type(data).__name__}."
    )


def open_file(file: InputFile, options: ReadOptions, keeps_head: bool = False) -> Table:
    """The first bytes tell the format, since a stream has no extension and a name can be wrong."""
    if file.start.startswith(b"PAR1\x15"):
        options.allow_only(*FOR_ANY_TABLE, "rows", data=f"the Parquet file {file.name}")
        return ParquetTable(file, options)
    if form := format_of(file.start):
        usable = *FOR_ANY_TABLE, "rows", *["encoding"] * (form.function != "read_por")
        options.allow_only(*usable, data=f"the {form.program} file {file.name}")
        return ReadstatTable(file, form, options)
    if file.start.startswith(_WORKBOOK_STARTS):
        from truefit.tables.sheets.table import SheetTable

        options.allow_only(*_FOR_CELLS, "sheet", data=f"the spreadsheet {file.name}")
        return SheetTable(file, options)
    if file.was_text:
        options.allow_only(*_FOR_CELLS, "separator", data="a stream of text")
    options.allow_only(*_FOR_CELLS, "separator", "encoding", data=f"the text file {file.name}")
    return TextTable(file, options, keeps_head)
