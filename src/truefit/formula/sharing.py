"""Sharing rows among threads, in pieces that stay in the cache from first step to last."""

from collections.abc import Collection

from truefit.base import threads
from truefit.base.partitions import Local
from truefit.tables.frames.memory import MemoryTable

NARROW = 64  # columns, up to which preparing them takes about as long as summing them
PIECE_ROWS = 2**18


def pieces(rows: int, width: int = NARROW) -> list[threads.Span]:
    """Python's share of a piece's work is fixed. So few rows stay on one thread, and a piece of
    few columns may be twice as long."""
    if rows <= PIECE_ROWS:
        return [(0, rows)]
    return threads.spans(rows, 100, most=PIECE_ROWS * (2 if width <= NARROW // 4 else 1))


def in_pieces(table: MemoryTable, columns: Collection[str], made: int) -> Local | None:
    """A long and narrow table's pieces, if it will be copied to make columns or to drop rows."""
    if table.height <= PIECE_ROWS or (width := len(columns) + made) > NARROW:
        return None
    if not made and not any(table.head(name).has_nulls() for name in columns):
        return None
    spans = pieces(table.height, width)
    return Local(lambda: (table.section(*span) for span in spans), in_threads=True)
