"""A table whose parts are read by Dask's workers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from functools import partial
from operator import methodcaller
from typing import Any

import polars as pl

from truefit.backends.dask.graphs import DaskPartitions
from truefit.tables.columns.notation import Notations
from truefit.tables.files.stacked import stack_samples
from truefit.tables.table import SAMPLE_ROWS, Kind, Table

Noted = tuple[Any, dict[str, None]]


class DaskTable(ABC):
    kinds: Mapping[str, Kind]
    notes: dict[str, None]  # in order and once each; every pass may add some
    notations: Notations

    @abstractmethod
    def parts(self, columns: Collection[str]) -> DaskPartitions:
        """Partitions whose blocks are tables, with at least these columns."""

    def heads(self) -> DaskPartitions:
        """Like `parts`, with tables whose samples follow one another."""
        return self.parts(self.kinds)

    def fold(
        self,
        columns: Collection[str],
        function: Callable[[Table], Any],
        combine: Callable[[Any, Any], Any],
    ) -> Any:
        result, notes = self.parts(columns).fold(
            partial(_with_notes, function), partial(_combine_noted, combine)
        )
        self.notes |= notes
        return result

    def glance(self, function: Callable[[pl.DataFrame], Any]) -> Any:
        heads, count = self.heads(), 1
        while True:
            height, result = heads.first(count).fold(
                methodcaller("sample"), stack_samples, lambda rows: (rows.height, function(rows))
            )
            if height >= SAMPLE_ROWS or count >= len(heads.inputs):
                return result
            count *= 16


def _with_notes(function: Callable[[Table], Any], table: Table) -> Noted:
    return function(table), dict.fromkeys(table.notes)


def _combine_noted(combine: Callable[[Any, Any], Any], first: Noted, second: Noted) -> Noted:
    return combine(first[0], second[0]), first[1] | second[1]
