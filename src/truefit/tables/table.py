"""The one shape that frames and files take before a formula reads them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from truefit.sources.objects import Kind as Kind
from truefit.tables.columns.notation import Notations
from truefit.tables.columns.values import Slice, plain

SAMPLE_ROWS = 4000


class Batch(NamedTuple):
    """Consecutive rows. A missing value is null, or NaN in a float column."""

    frame: pl.DataFrame
    locate: Callable[[int], str]  # "line 12 of 'sales.csv'" or "row 11", from a row of `frame`


class Table(ABC):
    name: str  # as messages give it
    kinds: Mapping[str, Kind]  # of every column, by its stripped name, in order
    notations: Notations  # how columns are written, where anything is unusual
    notes: list[str]  # on choices that the user should know of. A pass may add some.
    empty_columns: Collection[str] = ()  # that showed no value, and so agree with any kind

    @cached_property
    def held(self) -> dict[Any, Any]:
        """Whole columns, and what was worked out from them, which one pass keeps for the next."""
        return {}

    @abstractmethod
    def heads(self, names: Iterable[str]) -> Mapping[str, pl.Series]:
        """Up to the first few thousand rows of some columns, never failing on a stray value."""

    @abstractmethod
    def batches(self, columns: Sequence[str], labels: Collection[str] = ()) -> Iterator[Batch]:
        """One pass over `columns`, in bounded memory. It can be called again.

        Numbers keep a frame's own dtype. From text they are Float64, or Int64 in a batch where
        that alone is exact. Text is String, Categorical or Enum, and dates are Date or Datetime.
        Columns in `labels` only name groups, so a file gives them as stripped text, whatever
        they hold, except that numbers are respelt with a decimal point and no thousands marks.
        """

    def sample(self) -> pl.DataFrame:
        """The heads of all the columns."""
        return pl.DataFrame(self.heads(self.kinds))

    def slices(self, columns: Sequence[str], labels: Collection[str]) -> Iterator[Slice]:
        """As `batches`, with numbers in NumPy."""
        for frame, locate in self.batches(columns, labels):
            yield Slice({name: plain(frame[name]) for name in columns}, frame.height, locate)

    def follow(self, learnt: Notations) -> None:  # noqa: B027
        """Read as a fit did from now on. This matters only to a table that converts its text."""


def add_note(notes: list[str], note: str) -> None:
    """Once, however many passes come upon it."""
    if note not in notes:
        notes.append(note)
