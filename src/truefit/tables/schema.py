"""The columns that several files have between them."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from truefit.tables.cell_table import CellTable
from truefit.tables.frames import LazyTable
from truefit.tables.table import Kind

FileTable = CellTable | LazyTable


class Heading(NamedTuple):
    kind: Kind
    file: str  # the first with values in the column
    is_empty: bool


class Schema(NamedTuple):
    headings: Mapping[str, Heading]
    # Dates must not count in days in one file and in seconds in the next.
    date_dtypes: Mapping[str, pl.DataType]

    @classmethod
    def of(cls, file: FileTable) -> "Schema":
        dates = [name for name, kind in file.kinds.items() if kind == "date"]
        dtypes = file.sample().schema if dates else {}
        return cls(
            {n: Heading(kind, file.name, is_empty(file, n)) for n, kind in file.kinds.items()},
            {name: dtypes[name] for name in dates},
        )

    def merge(self, later: "Schema") -> "Schema":
        headings, dtypes = dict(self.headings), dict(self.date_dtypes)
        for name, heading in later.headings.items():
            if headings.setdefault(name, heading).is_empty and not heading.is_empty:
                headings[name] = heading
        for name, dtype in later.date_dtypes.items():
            dtypes[name] = max(dtypes.get(name, dtype), dtype, key=_fineness)
        return Schema(headings, dtypes)

    @property
    def kinds(self) -> dict[str, Kind]:
        return {name: heading.kind for name, heading in self.headings.items()}


def is_empty(file: FileTable, name: str) -> bool:
    return isinstance(file, CellTable) and name in file.empty_columns


def _fineness(dtype: pl.DataType) -> int:
    return ("ms", "us", "ns").index(dtype.time_unit) if isinstance(dtype, pl.Datetime) else -1
