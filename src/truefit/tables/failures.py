"""What goes wrong in reading, as errors that name the data."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import polars as pl

from truefit.base.errors import DataError

FAILURES: tuple[type[BaseException], ...] = (
    OSError,
    EOFError,
    OverflowError,
    UnicodeEncodeError,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)


class StrayValue(Exception):
    """A value that cannot be read, found by code that knows neither its column nor its place."""

    def __init__(self, row: int, value: object, complaint: str, is_data: bool = False) -> None:
        self.row, self.value, self.complaint = row, value, complaint
        self.is_data = is_data  # as others are written like it, so it is no heading or footer

    def error(self, column: str, locate: Callable[[int], str]) -> DataError:
        value = repr(self.value)
        value = value if len(value) <= 60 else f"{value[:60]}..."
        return DataError(f"In column {column!r}, {value} at {locate(self.row)} {self.complaint}")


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
