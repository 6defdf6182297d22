"""A Dask frame as a table."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from dask.task_spec import Task, TaskRef

from truefit.backends.dask.alignment import with_headings
from truefit.backends.dask.graphs import DaskPartitions
from truefit.backends.dask.parted import DaskTable
from truefit.backends.dask.worker import run_with_polars
from truefit.tables.columns.notation import stated_notations
from truefit.tables.frames.memory import MemoryTable
from truefit.tables.frames.series import ObjectColumn, column_of, commonest_kind
from truefit.tables.options import ReadOptions
from truefit.tables.table import SAMPLE_ROWS, Kind


class FrameTable(DaskTable):
    def __init__(self, frame: Any, client: Any, options: ReadOptions) -> None:
        self._frame, self._client = frame, client
        blank = MemoryTable(frame._meta.items(), 0)
        self.kinds, self.notes = blank.kinds, blank.notes
        columns = zip(blank.kinds, frame._meta.items(), strict=True)
        untyped = [name for name, (_, c) in columns if isinstance(column_of(c), ObjectColumn)]
        self.kinds = blank.kinds | self._kinds_of_objects(untyped)
        self.notations = stated_notations(options, self.kinds)

    def parts(self, columns: Collection[str]) -> DaskPartitions:
        names, partitions = self._partitions(columns)
        kinds = {name: self.kinds[name] for name in names}
        return replace(partitions, read=lambda *inputs: [partition_table(names, kinds, *inputs)])

    def _partitions(self, columns: Collection[str]) -> tuple[list[str], DaskPartitions]:
        names, frame = selected(self._frame, list(self.kinds), columns)
        # A full optimisation would join partitions, and errors would then name the wrong one.
        parts = frame.simplify().to_delayed(optimize_graph=False)
        inputs = [
            (number, Task(None, with_headings, frame.columns, number, TaskRef(part.key)))
            for number, part in enumerate(parts)
        ]
        return names, DaskPartitions(inputs, [parts[0].dask], self._client, runner=run_with_polars)

    def _kinds_of_objects(self, columns: Sequence[str]) -> dict[str, Kind]:
        """A column of Python objects is of the kind that most of its first values are."""
        if not columns:
            return {}
        names, partitions = self._partitions(columns)
        for first in replace(partitions, read=_object_columns).prefixes():
            counts = first.fold(_count_kinds, _add_kinds)
            if all(each.total() >= SAMPLE_ROWS for each in counts):
                break
        found = dict(zip(names, map(commonest_kind, counts), strict=True))
        return {name: found[name] for name in columns}


def selected(frame: Any, names: Sequence[str], wanted: Collection[str]) -> tuple[list[str], Any]:
    """The frame's wanted columns, so that Dask need not load the rest. `names` are all of them."""
    # Even a model with no columns needs to know how many rows there are.
    positions = [position for position, name in enumerate(names) if name in wanted] or [0]
    if not frame.columns.is_unique or len(positions) >= len(names):
        return list(names), frame
    return [names[each] for each in positions], frame[list(frame.columns[positions])]


def partition_table(
    names: Sequence[str],
    kinds: Mapping[str, Kind],
    number: int,
    frame: Any,
    options: ReadOptions | None = None,
) -> MemoryTable:
    columns = zip(names, (column for _, column in frame.items()), strict=True)
    return MemoryTable(columns, len(frame), f"partition {number}", kinds, options)


def _object_columns(number: int, frame: Any) -> list[list[ObjectColumn]]:
    return [[ObjectColumn(column.to_numpy(object)) for _, column in frame.items()]]


def _count_kinds(columns: list[ObjectColumn]) -> list[Counter[Kind]]:
    return [column.first_kinds() for column in columns]


def _add_kinds(first: list[Counter[Kind]], second: list[Counter[Kind]]) -> list[Counter[Kind]]:
    pairs = zip(first, second, strict=True)
    return [mine if mine.total() >= SAMPLE_ROWS else mine + theirs for mine, theirs in pairs]
