"""Frames and files, opened as one kind of table."""

from truefit.tables.opening import open_table
from truefit.tables.table import Batch, Kind, Table

__all__ = ["Batch", "Kind", "Table", "open_table"]
