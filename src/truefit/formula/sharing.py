"""Sharing rows among threads, in pieces that stay in the cache from first step to last."""

from collections.abc import Callable, Collection, Iterator
from functools import reduce
from typing import TypeVar

from truefit.base import threads
from truefit.tables.frames.memory import MemoryTable
from truefit.tables.parted import OnePart
from truefit.tables.table import Table

Result = TypeVar("Result")

NARROW = 64  # columns, up to which preparing them takes about as long as summing them
PIECE_ROWS = 2**18


def in_pieces(task: Callable[[int, int], Result], rows: int) -> Iterator[Result]:
    """Results in order. Few rows stay on this thread, since Python's share of the work is fixed."""
    if rows <= PIECE_ROWS:
        return iter([task(0, rows)])
    return threads.in_order(task, threads.spans(rows, 200, most=PIECE_ROWS))


def suits_pieces(table: MemoryTable, columns: Collection[str], made: int) -> bool:
    """Whether a long and narrow table will be copied, to make columns or to drop rows."""
    if table.height <= PIECE_ROWS or len(columns) + made > NARROW:
        return False
    return bool(made) or any(table.head(name).has_nulls() for name in columns)


class Pieces:
    """A table in memory, whose pieces are each checked, transformed and summed by one thread."""

    def __init__(self, table: MemoryTable) -> None:
        self._memory, self.kinds, self.glance = table, table.kinds, OnePart(table).glance
        self.notations = table.notations

    def fold(
        self,
        columns: Collection[str],
        function: Callable[[Table], Result],
        combine: Callable[[Result, Result], Result],
    ) -> Result:
        table = self._memory
        return reduce(
            combine, in_pieces(lambda *span: function(table.section(*span)), table.height)
        )
