"""Small text files that start with the same header as the one before, read as its further rows.

To work out how a file is written costs as much as to parse ten thousand rows. So the first file
serves as the model for the rest, and one that may mean something else is opened for itself.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, groupby

import numpy as np
import polars as pl

from truefit.tables.columns.notation import PLAIN, Notations, merged_notations, require_one_symbol
from truefit.tables.files.input_file import InputFile
from truefit.tables.files.schema import Schema
from truefit.tables.files.stacked import StackedTable, stack_samples
from truefit.tables.options import ReadOptions
from truefit.tables.table import SAMPLE_ROWS, Batch, Table
from truefit.tables.text.joined import JoinedFiles
from truefit.tables.text.lines import Chunk, whole_lines
from truefit.tables.text.table import CHUNK_BYTES, HEAD_BYTES, TextTable

_SMALL_BYTES = CHUNK_BYTES // 2
_ends_with_one_line_end = re.compile(rb"[^\r\n]\r?\n\Z").search
Opener = Callable[[InputFile], Table]


def with_continuations(
    files: Sequence[InputFile], open_alone: Opener, options: ReadOptions
) -> Iterator[Table]:
    """A table for each file, or for several that continue the one before."""
    start = 0
    while start < len(files):
        yield (model := open_alone(files[start]))
        start = stop = start + 1
        if isinstance(model, TextTable) and (heading := _heading(model, files[start - 1], options)):
            while stop < len(files) and _continues(files[stop], heading):
                stop += 1
            if stop > start:
                yield Continuation(model, len(heading), files[start:stop], open_alone, options)
        start = stop


def _heading(model: TextTable, file: InputFile, options: ReadOptions) -> bytes | None:
    """The lines above the rows, if a file that starts with the same has the same columns."""
    layout, readers = model.layout, model.readers.values()
    shows_all = (
        {*layout.positions.values()} >= {1, *range(1, layout.width)}
        and "V2" not in model.kinds
        and "number" in model.kinds.values()
        and not model.empty_columns
        and not any(reader.dates and "%y" in reader.dates.format for reader in readers)
        and not (options.skipped and options.skipped[-1] >= layout.first_line)
        and model.encoding in (None, "utf-8", options.encoding)
    )
    if not (shows_all and file.is_stored_plainly()):
        return None
    lines = file.stored_bytes(0, HEAD_BYTES).splitlines(keepends=True)
    heading = b"".join(lines[: layout.first_line - 1])
    is_whole = len(lines) >= layout.first_line and heading.endswith(b"\n")
    return heading if is_whole and b"\0" not in heading else None


def _continues(file: InputFile, heading: bytes) -> bool:
    is_small = len(heading) < file.size <= _SMALL_BYTES
    return bool(file.path) and is_small and file.stored_bytes(0, len(heading)) == heading


class Continuation(Table):
    """Each file means here what it would alone."""

    def __init__(
        self,
        model: TextTable,
        heading_size: int,
        files: Sequence[InputFile],
        open_alone: Opener,
        options: ReadOptions,
    ) -> None:
        self.name, self.kinds, self.notations = files[0].name, model.kinds, model.notations
        self._model, self._heading_size, self._files = model, heading_size, files
        self._open_alone, self._options = open_alone, options
        self._alone: dict[InputFile, StackedTable] = {}
        self._checked: set[str] | None = None  # the columns that a whole pass has looked into
        self._learnt: Notations | None = None
        self.notes = []

    def follow(self, learnt: Notations) -> None:
        self._learnt = learnt
        for table in self._model, *self._alone.values():
            table.follow(learnt)

    def heads(self, names: Iterable[str]) -> Mapping[str, pl.Series]:
        wanted, frames = list(names), list[pl.DataFrame]()
        for part in self._parts(wanted, (), 2 * HEAD_BYTES):
            frames.append(
                part.frame if isinstance(part, Batch) else pl.DataFrame(part.heads(wanted))
            )
            if sum(map(len, frames)) >= SAMPLE_ROWS:
                break
        return stack_samples(
            *(frame.cast({pl.Categorical: pl.String}) for frame in frames)
        ).to_dict()

    def batches(self, columns: Sequence[str], labels: Collection[str] = ()) -> Iterator[Batch]:
        for part in self._parts(columns, labels, CHUNK_BYTES):
            if isinstance(part, Batch):
                yield part
                continue
            notations = merged_notations([self.notations, part.notations])
            for name in columns if self._learnt is None else ():
                if name not in labels:
                    require_one_symbol(name, notations.get(name, PLAIN))
            yield from part.batches(columns, labels)
        self._checked = {*(self._checked or ()), *columns}
        self._model.note_remarks(columns)
        self.notes = [note for table in self._alone.values() for note in table.notes]

    def _parts(
        self, columns: Sequence[str], labels: Collection[str], size: int
    ) -> Iterator[Batch | StackedTable]:
        """In order, batches from about `size` bytes of files, and the files that stand alone."""
        ends = accumulate(file.size for file in self._files)
        for (is_alone, _), files in groupby(
            self._files, lambda file: (file in self._alone, next(ends) // size)
        ):
            if is_alone:
                yield from map(self._table_of, files)
            else:
                yield from self._together(list(files), columns, labels)

    def _together(
        self, files: Sequence[InputFile], columns: Sequence[str], labels: Collection[str]
    ) -> Iterator[Batch | StackedTable]:
        model, is_first_pass = self._model, self._checked is None
        summed = model.summed() if is_first_pass else []
        names = [x for x, i in model.layout.positions.items() if i in model.label_positions]
        wanted = list(dict.fromkeys([*columns, *summed, *(names if is_first_pass else ())]))
        bodies = list(filter(None, map(self._body, files)))
        joined = (
            JoinedFiles.of(model, bodies, wanted, labels) if len(bodies) == len(files) else None
        )
        if joined is None:  # so halve them until the fault is alone
            half = len(files) // 2
            for some in (files[:half], files[half:]) if half else ():
                yield from self._together(some, columns, labels)
            yield from () if half else map(self._table_of, files)
            return
        differs = joined.have_other_rows(summed) if summed else np.zeros(len(files), bool)
        if unchecked := set(columns).difference(self._checked or ()):
            differs |= joined.are_written_otherwise(unchecked, self._options)
        frame = joined.frame(columns, labels)
        for is_alone, group in groupby(range(len(files)), differs.__getitem__):
            numbers = list(group)
            if is_alone:
                yield from (self._table_of(files[number]) for number in numbers)
            else:
                start, stop = joined.bounds[[numbers[0], numbers[-1] + 1]].tolist()
                locate = partial(self._locate, files, joined.bounds, joined.records.lines, start)
                yield Batch(frame[start:stop], locate)

    def _body(self, file: InputFile) -> Chunk | None:
        """Its rows, unless they are in an encoding of their own."""
        text, encoding = file.stored_bytes(self._heading_size, file.size), self._options.encoding
        if encoding or not text.isascii():
            try:
                text = text.decode(encoding or "utf-8").encode()
            except UnicodeError:
                return None
        if not _ends_with_one_line_end(text[-3:]):
            text = text.rstrip(b"\r\n\x1a") + b"\n"
        return whole_lines(text, self._model.layout.first_line)

    def _table_of(self, file: InputFile) -> StackedTable:
        if file not in self._alone:
            table = StackedTable([self._open_alone(file)], Schema.of(self._model))
            table.follow(self._learnt or {})
            self._alone[file] = table
        return self._alone[file]

    def _locate(
        self,
        files: Sequence[InputFile],
        bounds: np.ndarray,
        lines: Sequence[int],
        start: int,
        row: int,
    ) -> str:
        number = bisect_right(bounds, start + row) - 1
        line = self._model.layout.first_line + lines[start + row] - lines[bounds[number]]
        return f"line {line} of {files[number].name}"
