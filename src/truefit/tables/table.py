"""The one shape that frames and files take before a formula reads them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

import polars as pl

from truefit.base.errors import DataError
from truefit.sources.objects import Kind as Kind

if TYPE_CHECKING:
    from truefit.tables.columns.notation import Notations

SAMPLE_ROWS = 4000
FAILURES: tuple[type[BaseException], ...] = (
    OSError,
    EOFError,
    OverflowError,
    UnicodeEncodeError,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)


class Batch(NamedTuple):
    """Consecutive rows. A missing value is null, or NaN in a float column."""

    frame: pl.DataFrame
    locate: Callable[[int], str]  # "line 12 of 'sales.csv'" or "row 11", from a row of `frame`


@runtime_checkable
class Table(Protocol):
    @property
    def kinds(self) -> Mapping[str, Kind]:
        """Every column, by its stripped name, in order."""

    @property
    def notes(self) -> Sequence[str]:
        """Sentences on choices made in reading that the user should know of."""

    @property
    def notations(self) -> "Notations":
        """How columns are written, where the options or the values show anything unusual."""

    def follow(self, learnt: "Notations") -> None:
        """Read as a fit did from now on. Only cells that the table itself converts are affected."""

    def sample(self) -> pl.DataFrame:
        """Up to the first few thousand rows of every column, never failing on a stray value."""

    def batches(self, columns: Sequence[str], labels: Collection[str] = ()) -> Iterator[Batch]:
        """One pass over `columns`, in bounded memory. It can be called again.

        Numbers keep a frame's own dtype. From text they are Float64, or Int64 in a batch where
        that alone is exact. Text is String, Categorical or Enum, and dates are Date or Datetime.
        Columns in `labels` only name groups, so a file gives them as stripped text, whatever
        they hold, except that numbers are respelt with a decimal point and no thousands marks.
        """


class StrayValue(Exception):
    """A value that cannot be read, found by code that knows neither its column nor its place."""

    def __init__(self, row: int, value: object, complaint: str) -> None:
        self.row, self.value, self.complaint = row, value, complaint

    def error(self, column: str, locate: Callable[[int], str]) -> DataError:
        value = repr(self.value)
        value = value if len(value) <= 60 else f"{value[:60]}..."
        return DataError(f"In column {column!r}, {value} at {locate(self.row)} {self.complaint}")


def add_note(notes: list[str], note: str) -> None:
    """Once, however many passes come upon it."""
    if note not in notes:
        notes.append(note)


@contextmanager
def reading(name: str, *others: type[Exception]) -> Iterator[None]:
    """Report a failure of the system or a library as a short error that names the data."""
    try:
        yield
    except FAILURES + others as error:
        raise unreadable(name, error) from error


def unreadable(name: str, error: BaseException) -> DataError:
    cause = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0][:200]
    cause = cause if cause.isprintable() else repr(cause)
    return DataError(f"Cannot read {name}: {cause.rstrip('.')}.")
