"""What Parquet and statistical files share: typed columns, in files that must not change."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack

from truefit.tables.frames import LazyTable
from truefit.tables.source import Source
from truefit.tables.table import Batch


class StoredTable(LazyTable):
    sources: Sequence[Source]

    def batches(self, columns: Sequence[str], labels: Collection[str] = ()) -> Iterator[Batch]:
        with ExitStack() as stack:
            for source in self.sources:
                stack.enter_context(source.unchanged())
            yield from super().batches(columns, labels)
