"""A table in parts, each of which is read where it lives."""

from collections.abc import Callable, Collection, Mapping
from typing import Protocol, TypeVar, runtime_checkable

import polars as pl

from truefit.tables.columns.notation import Notations
from truefit.tables.table import Kind, Table

Result = TypeVar("Result")


@runtime_checkable
class PartedTable(Protocol):
    """The functions given may run in other processes, and must not change their arguments."""

    @property
    def kinds(self) -> Mapping[str, Kind]: ...

    @property
    def notations(self) -> Notations: ...

    def fold(
        self,
        columns: Collection[str],
        function: Callable[[Table], Result],
        combine: Callable[[Result, Result], Result],
    ) -> Result:
        """Apply a function that reads `columns` to every part, and combine neighbours' results."""

    def glance(self, function: Callable[[pl.DataFrame], Result]) -> Result:
        """Apply a function to the sample of the whole table."""


class OnePart:
    def __init__(self, table: Table) -> None:
        self._table, self.kinds, self.notations = table, table.kinds, table.notations

    def fold(
        self,
        columns: Collection[str],
        function: Callable[[Table], Result],
        combine: Callable[[Result, Result], Result],
    ) -> Result:
        return function(self._table)

    def glance(self, function: Callable[[pl.DataFrame], Result]) -> Result:
        return function(self._table.sample())
