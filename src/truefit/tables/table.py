"""The one shape that frames and files take before a formula reads them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

import polars as pl

Kind = Literal["number", "text", "boolean", "date", "other"]


class Batch(NamedTuple):
    """Consecutive rows. A missing value is null, or NaN in a float column."""

    frame: pl.DataFrame
    locate: Callable[[int], str]  # "line 12 of 'sales.csv'" or "row 11", from a row of `frame`


class Table(Protocol):
    @property
    def kinds(self) -> Mapping[str, Kind]:
        """Every column, by its stripped name, in order."""

    @property
    def notes(self) -> Sequence[str]:
        """Sentences on choices made in reading that the user should know of."""

    def sample(self) -> pl.DataFrame:
        """Up to the first few thousand rows of every column, never failing on a stray value."""

    def batches(self, columns: Sequence[str], labels: Collection[str] = ()) -> Iterator[Batch]:
        """One pass over `columns`, in bounded memory. It can be called again.

        Numbers keep a frame's own dtype. From text they are Float64, or Int64 in a batch where
        that alone is exact. Text is String, Categorical or Enum, and dates are Date or Datetime.
        Columns in `labels` only name groups, so a file gives them as stripped text, whatever
        they hold, except that numbers are respelt with a decimal point and no thousands marks.
        """
