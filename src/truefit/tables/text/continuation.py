"""Small text files that start with the same header as the one before, read as its further rows.

To work out how a file is written costs as much as to parse ten thousand rows. So the first file
serves as the model for the rest, and one that may mean something else is opened for itself.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, groupby

import numpy as np
import polars as pl

from truefit.tables.columns.notation import PLAIN, Notations, merged_notations
from truefit.tables.files.input_file import InputFile
from truefit.tables.files.schema import Schema
from truefit.tables.files.stacked import StackedTable, stack_samples
from truefit.tables.table import SAMPLE_ROWS, Batch, Table
from truefit.tables.text.differences import are_written_otherwise, have_other_rows
from truefit.tables.text.joined import join
from truefit.tables.text.table import CHUNK_BYTES, HEAD_BYTES, TextTable

_SMALL_BYTES = CHUNK_BYTES
_LEAST_BYTES = 2**12  # that a file counts for, as the tests take room for each
Opener = Callable[[InputFile], Table]


def with_continuations(files: Sequence[InputFile], open_alone: Opener) -> Iterator[Table]:
    """A table for each file, or for several that continue the one before."""
    start = 0
    while start < len(files):
        yield (model := open_alone(files[start]))
        start = stop = start + 1
        if isinstance(model, TextTable) and (heading := _heading(model)):
            while stop < len(files) and _continues(files[stop], heading):
                stop += 1
            if stop > start:
                yield Continuation(model, len(heading), files[start:stop], open_alone)
        start = stop


def _heading(model: TextTable) -> bytes | None:
    """The lines above the rows, if a file that starts with the same has the same columns."""
    layout, options = model.layout, model.options
    styles = [reader.dates for reader in model.readers.values() if reader.dates]
    shows_all = (
        {*layout.positions.values()} >= {1, *range(1, layout.width)}
        and "V2" not in model.kinds  # as with no header
        and "number" in model.kinds.values()
        and not model.empty_columns
        and not any(style.alternatives or "%y" in style.format for style in styles)
        and not (options.skipped and options.skipped[-1] >= layout.first_line)
        and model.encoding in (None, "utf-8", options.encoding)
    )
    if not (shows_all and model.file.is_stored_plainly()):
        return None
    lines = model.file.stored_bytes(0, HEAD_BYTES).splitlines(keepends=True)
    heading = b"".join(lines[: layout.first_line - 1])
    is_whole = len(lines) >= layout.first_line and heading.endswith(b"\n")
    return heading if is_whole and b"\0" not in heading else None


def _continues(file: InputFile, heading: bytes) -> bool:
    is_small = len(heading) < file.size <= _SMALL_BYTES
    return bool(file.path) and is_small and file.stored_bytes(0, len(heading)) == heading


class Continuation(Table):
    """Each file means here what it would alone."""

    def __init__(
        self, model: TextTable, heading_size: int, files: Sequence[InputFile], open_alone: Opener
    ) -> None:
        self.name, self.kinds, self.notations = files[0].name, model.kinds, model.notations
        self.notes = []
        self._model, self._heading_size = model, heading_size
        self._files, self._open_alone = files, open_alone
        self._alone: dict[InputFile, Table] = {}
        self._checked: set[str] | None = None  # the columns that a whole pass has looked into
        self._followed: list[Notations] = []

    def follow(self, learnt: Notations) -> None:
        self._followed.append(learnt)
        for table in self._model, *self._alone.values():
            table.follow(learnt)

    def heads(self, names: Iterable[str]) -> Mapping[str, pl.Series]:
        wanted, frames = list(names), list[pl.DataFrame]()
        for part in self._parts(wanted, (), (), 2 * HEAD_BYTES):
            frame = part.frame if isinstance(part, Batch) else pl.DataFrame(part.heads(wanted))
            frames.append(frame.cast({pl.Categorical: pl.String}))
            if sum(map(len, frames)) >= SAMPLE_ROWS:
                break
        return stack_samples(*frames).to_dict()

    def batches(self, columns: Sequence[str], labels: Collection[str] = ()) -> Iterator[Batch]:
        summed = self._model.summed() if self._checked is None else []
        for part in self._parts(columns, labels, summed, CHUNK_BYTES):
            yield from [part] if isinstance(part, Batch) else part.batches(columns, labels)
        self._refuse_doubts([name for name in self._unchecked(columns) if name not in labels])
        self._checked = {*(self._checked or ()), *columns}
        self._model.note_remarks(columns)
        self.notes = [note for table in self._alone.values() for note in table.notes]

    def _unchecked(self, columns: Sequence[str]) -> list[str]:
        return [name for name in columns if name not in (self._checked or ())]

    def _parts(
        self, columns: Sequence[str], labels: Collection[str], summed: Sequence[str], size: int
    ) -> Iterator[Batch | Table]:
        """In order, batches from about `size` bytes of files, and the files that stand alone.

        Totals are looked for in the columns that are `summed`, if any.
        """
        ends = accumulate(max(file.size, _LEAST_BYTES) for file in self._files)
        for (is_alone, _), files in groupby(
            self._files, lambda file: (file in self._alone, next(ends) // size)
        ):
            if is_alone:
                yield from map(self._table_of, files)
            else:
                yield from self._together(list(files), columns, labels, summed)

    def _together(
        self,
        files: Sequence[InputFile],
        columns: Sequence[str],
        labels: Collection[str],
        summed: Sequence[str],
    ) -> Iterator[Batch | Table]:
        model, wanted = self._model, dict.fromkeys(columns)
        if summed:
            wanted |= dict.fromkeys([*summed, *list(model.kinds)[: len(model.label_positions)]])
        if joined := join(model, files, self._heading_size, list(wanted), labels):
            differs = have_other_rows(joined, summed) if summed else np.zeros(len(files), bool)
            if unchecked := self._unchecked(columns):
                differs |= are_written_otherwise(joined, unchecked)
            for is_alone, numbers in groupby(range(len(files)), differs.__getitem__):
                if is_alone:
                    yield from (self._table_of(files[number]) for number in numbers)
                else:
                    yield joined.batch(list(numbers), columns, labels)
        elif half := len(files) // 2:  # until the file at fault is alone
            yield from self._together(files[:half], columns, labels, summed)
            yield from self._together(files[half:], columns, labels, summed)
        else:
            yield self._table_of(files[0])

    def _table_of(self, file: InputFile) -> Table:
        if file not in self._alone:
            table = StackedTable([self._open_alone(file)], Schema.of(self._model))
            # A column with no notation so far has no symbol.
            table.follow({name: PLAIN for name, own in table.notations.items() if own.symbols})
            for learnt in self._followed:
                table.follow(learnt)
            self._alone[file] = table
        return self._alone[file]

    def _refuse_doubts(self, columns: Sequence[str]) -> None:
        """A file with marks or dates of its own puts in doubt what others took from the model."""

        def ways(notations: Notations) -> list[tuple[object, ...]]:
            each = (notations.get(name, PLAIN) for name in columns)
            return [(x.decimal == ",", x.thousands_sign, x.has_mixed_dates) for x in each]

        merged = merged_notations(table.notations for table in (self, *self._alone.values()))
        if ways(merged) != ways(self.notations):
            table = StackedTable(list(map(self._open_alone, (self._model.file, *self._files))))
            for learnt in self._followed:
                table.follow(merged_notations([learnt, merged]))
            deque(table.batches(columns), maxlen=0)
