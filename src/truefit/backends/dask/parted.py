"""A table whose parts are read by Dask's workers."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from operator import methodcaller

from truefit.backends.dask.graphs import DaskPartitions
from truefit.tables.files.stacked import stack_samples
from truefit.tables.parted import PartedTable, Result, Sample
from truefit.tables.table import SAMPLE_ROWS


class DaskTable(PartedTable):
    notes: Sequence[str]  # from opening it; each part has more once it is read

    @abstractmethod
    def parts(self, columns: Collection[str]) -> DaskPartitions: ...

    def heads(self) -> DaskPartitions:
        """Like `parts`, with tables whose samples follow one another."""
        return self.parts(self.kinds)

    def on_sample(self, columns: Collection[str], function: Callable[[Sample], Result]) -> Result:
        for first in self.heads().prefixes():
            height, result = first.fold(
                methodcaller("sample"),
                stack_samples,
                lambda rows: (rows.height, function(rows.to_dict())),
            )
            if height >= SAMPLE_ROWS:
                break
        return result
