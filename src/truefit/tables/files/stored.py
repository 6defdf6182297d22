"""What Parquet and statistical files share: typed columns, in files that must not change."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack

from truefit.tables.files.input_file import InputFile
from truefit.tables.frames.lazy import LazyTable
from truefit.tables.table import Batch


class StoredTable(LazyTable):
    inputs: Sequence[InputFile]

    def batches(self, columns: Sequence[str], labels: Collection[str] = ()) -> Iterator[Batch]:
        with ExitStack() as stack:
            for file in self.inputs:
                stack.enter_context(file.unchanged())
            yield from super().batches(columns, labels)
