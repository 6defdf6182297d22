"""Sharing rows among threads, in pieces that stay in the cache from first step to last."""

from collections.abc import Collection

from truefit.base import threads
from truefit.base.partitions import Local
from truefit.tables.frames.memory import MemoryTable

NARROW = 64  # columns, up to which preparing them takes about as long as summing them
PIECE_ROWS = 2**18


def pieces(rows: int) -> list[threads.Span]:
    """Few rows stay on one thread, since Python's share of the work is fixed."""
    return threads.spans(rows, 200, most=PIECE_ROWS) if rows > PIECE_ROWS else [(0, rows)]


def in_pieces(table: MemoryTable, columns: Collection[str], made: int) -> Local | None:
    """A long and narrow table's pieces, if it will be copied to make columns or to drop rows."""
    if table.height <= PIECE_ROWS or len(columns) + made > NARROW:
        return None
    if not made and not any(table.head(name).has_nulls() for name in columns):
        return None
    return Local(lambda: (table.section(*span) for span in pieces(table.height)), in_threads=True)
