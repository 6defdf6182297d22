"""A table in parts, each of which is read where it lives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from typing import TypeVar

import polars as pl

from truefit.base.partitions import Local, Partitions
from truefit.tables.columns.notation import Notations
from truefit.tables.table import Kind, Table

Result = TypeVar("Result")
Sample = Mapping[str, pl.Series]


class PartedTable(ABC):
    kinds: Mapping[str, Kind]
    notations: Notations

    @abstractmethod
    def parts(self, columns: Collection[str]) -> Partitions:
        """Partitions whose blocks are tables, with at least these columns."""

    @abstractmethod
    def on_sample(self, columns: Collection[str], function: Callable[[Sample], Result]) -> Result:
        """Apply a function to some columns of the whole table's sample, wherever that is."""


class OnePart(PartedTable):
    def __init__(self, table: Table) -> None:
        self._table, self.kinds, self.notations = table, table.kinds, table.notations

    def parts(self, columns: Collection[str]) -> Partitions:
        return Local(lambda: [self._table])

    def on_sample(self, columns: Collection[str], function: Callable[[Sample], Result]) -> Result:
        return function(self._table.heads(columns))
